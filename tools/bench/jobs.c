#include "tools/bench/jobs.h"

#include "kernels/bytes.h"

/* One job each to be copied in, worked on, copied out and finished by the host. */
enum { JOBS_IN_FLIGHT = 4, BATCH_LEN = DFS_JOBS_BATCH_LEN };
_Static_assert(BATCH_LEN % DFS_MAX_CHUNK_SIZE == 0, "a batch holds whole chunks");

size_t dfs_jobs_batch_count(size_t len)
{
    return dfs_div_up(len, BATCH_LEN);
}

void dfs_jobs_cut(struct dfs_batch *batches, const struct dfs_batch *whole)
{
    for (size_t off = 0; off < whole->len; off += BATCH_LEN, batches++) {
        struct dfs_batch part = *whole;
        part.out += off;
        part.in += off;
        part.len = dfs_min(BATCH_LEN, whole->len - off);
        part.first_chunk += off / whole->chunk_size;
        part.tags += off / whole->chunk_size * DFS_MAX_TAGS_LEN;
        part.nonce = batches->nonce;
        *batches = part;
    }
}

int dfs_jobs_run(struct dfs_engine *engine, struct dfs_batch *batches, size_t count,
                 const struct dfs_cipher *cipher)
{
    const size_t per_job = dfs_jobs_batch_count(dfs_engine_job_len(engine)),
                 total = dfs_div_up(count, per_job);
    struct dfs_job jobs[JOBS_IN_FLIGHT];
    int first_err = 0;
    for (size_t submitted = 0, completed = 0; completed < total; completed++) {
        for (; submitted < dfs_min(completed + JOBS_IN_FLIGHT, total); submitted++) {
            struct dfs_job *job = &jobs[submitted % JOBS_IN_FLIGHT];
            size_t first = submitted * per_job;
            *job = (struct dfs_job){
                .batches = batches + first, .count = dfs_min(per_job, count - first), .cipher = cipher};
            dfs_engine_submit(engine, job);
        }
        int err = dfs_engine_complete(engine, &jobs[completed % JOBS_IN_FLIGHT]);
        first_err = first_err ? first_err : err;
    }
    return first_err;
}
