#include "crypto/gpu_choice.h"

#include "crypto/batch.h"
#include "crypto/gpu_trial.h"

#include <errno.h>

/* `auto` starts the GPU when the CPU has done this many trial lengths of bulk work, 64 MiB on a GPU, within
 * this time. */
enum { DEMAND_TRIALS = 32, DEMAND_MS = 10000 };

static enum dfs_suite_id gpu_suite_of(const struct dfs_job *job, const struct dfs_batch *batch)
{
    return job->cipher ? job->cipher->gpu_suite : batch->suite;
}

/* The record that applies to a batch, or NULL if the GPU would not get the batch whatever its record. */
static struct dfs_gpu_record *record_of(struct dfs_gpu *gpu, const struct dfs_job *job,
                                        const struct dfs_batch *batch)
{
    size_t least_len = gpu->mode == DFS_ENGINE_GPU ? 1 : dfs_gpu_least_bulk_len(gpu);
    const struct dfs_suite *suite =
        batch->len >= least_len ? dfs_suite_by_id(gpu_suite_of(job, batch)) : NULL;
    if (!suite || !suite->on_gpu || !dfs_chunk_size_is_valid(batch->chunk_size))
        return NULL;
    return dfs_gpu_record_for(gpu, suite->id, batch->chunk_size);
}

static void ask_for_exam(struct dfs_gpu *gpu, struct dfs_gpu_record *record)
{
    record->wanted = true;
    pthread_cond_signal(&gpu->for_keeper);
}

bool dfs_gpu_await_exam(struct dfs_gpu *gpu, struct dfs_gpu_record *record)
{
    if (!record->passed)
        ask_for_exam(gpu, record);
    while (!record->passed && !gpu->retired)
        dfs_gpu_wait(gpu, &gpu->for_callers);
    return !gpu->retired;
}

static void count_demand(struct dfs_gpu *gpu, struct dfs_gpu_record *record, size_t len, uint64_t now)
{
    if (now > gpu->demand_since_ns + dfs_gpu_ms_to_ns(DEMAND_MS)) {
        gpu->demand_since_ns = now;
        gpu->demand_len = 0;
    }
    gpu->demand_len += len;
    if (gpu->demand_len >= DEMAND_TRIALS * gpu->device->trial_len) {
        gpu->demand_len = 0;
        ask_for_exam(gpu, record);
    }
}

static void choose_none(struct dfs_job *job)
{
    for (size_t i = 0; i < job->count; i++)
        job->batches[i].err = 0;
}

/* The GPU was timed on pinned memory with the output apart from the input, so it gets nothing else. */
static bool lies_as_timed(struct dfs_gpu *gpu, const struct dfs_batch *batch)
{
    return batch->out != batch->in && dfs_gpu_find_pinned(gpu, batch->in, batch->len) &&
           dfs_gpu_find_pinned(gpu, batch->out, batch->len);
}

/* Returns whether any batch was chosen. */
static bool choose_by_timing(struct dfs_gpu *gpu, uint64_t *cpu_ns, struct dfs_job *job)
{
    uint64_t now = dfs_gpu_now(gpu);
    if (dfs_gpu_watch(gpu) || now < gpu->rests_until_ns)
        return false;
    size_t chosen_len = 0, least_len = 1;
    for (struct dfs_batch *batch = job->batches; batch < job->batches + job->count; batch++) {
        struct dfs_gpu_record *record = record_of(gpu, job, batch);
        if (record && !record->passed && !record->wanted)
            count_demand(gpu, record, batch->len, now);
        const struct dfs_gpu_terms *terms = record && record->passed ? &record->terms[!job->cipher] : NULL;
        if (!terms || !terms->least_job_len || batch->len < terms->least_batch_len ||
            !lies_as_timed(gpu, batch))
            continue;
        batch->err = -EINPROGRESS;
        chosen_len += batch->len;
        least_len = dfs_max(least_len, terms->least_job_len);
        *cpu_ns += terms->cpu_ns_per_mib * batch->len >> 20;
    }
    return chosen_len >= least_len;
}

static bool choose_all(struct dfs_gpu *gpu, struct dfs_job *job)
{
    for (struct dfs_batch *batch = job->batches; batch < job->batches + job->count; batch++) {
        struct dfs_gpu_record *record = record_of(gpu, job, batch);
        if (record && dfs_gpu_await_exam(gpu, record))
            batch->err = -EINPROGRESS;
    }
    return !gpu->retired;
}

static struct dfs_gpu_run *start_run(struct dfs_gpu *gpu, struct dfs_job *job)
{
    for (struct dfs_batch *batch = job->batches; job->cipher && batch < job->batches + job->count; batch++) {
        if (batch->err && dfs_batch_begin_sealing(batch, job->cipher->gpu_suite))
            batch->err = 0;
    }
    struct dfs_gpu_run *run = dfs_gpu_run_new(gpu, job->batches, job->count, !job->cipher,
                                              gpu->confirm_all ? DFS_GPU_ALL : DFS_GPU_BY_RECORD);
    if (run)
        dfs_gpu_submit(&run->work);
    return run;
}

struct dfs_gpu_run *dfs_gpu_take_job(struct dfs_gpu *gpu, struct dfs_job *job)
{
    /* Most jobs of a mount are small, and should not meet at the lock. */
    bool possible = false;
    for (size_t i = 0; !possible && i < job->count; i++)
        possible = record_of(gpu, job, &job->batches[i]);
    if (!possible || gpu->retired)
        return NULL;

    uint64_t cpu_ns = 0;
    pthread_mutex_lock(&gpu->lock);
    bool chosen = gpu->mode == DFS_ENGINE_GPU ? choose_all(gpu, job) : choose_by_timing(gpu, &cpu_ns, job);
    gpu->users += chosen; /* The device must not be closed, and its records lost, before the job is queued. */
    gpu->served |= chosen;
    pthread_mutex_unlock(&gpu->lock);

    struct dfs_gpu_run *run = chosen ? start_run(gpu, job) : NULL;
    if (run)
        run->cpu_ns = cpu_ns;
    else
        choose_none(job);
    if (chosen) {
        pthread_mutex_lock(&gpu->lock);
        if (--gpu->users == 0)
            pthread_cond_broadcast(&gpu->for_callers);
        pthread_mutex_unlock(&gpu->lock);
    }
    return run;
}

/* If another program starts to use the GPU, it still answers within the time limit, but later than the CPU
 * would. So we add up the time that callers lose by waiting for it. Once that equals one timeout, `auto`
 * leaves the GPU alone for a while. */
void dfs_gpu_await_job(struct dfs_gpu_run *run)
{
    struct dfs_gpu *gpu = run->work.gpu;
    uint64_t waited_ns = dfs_gpu_await(&run->work);
    if (gpu->mode != DFS_ENGINE_AUTO)
        return;
    pthread_mutex_lock(&gpu->lock);
    gpu->lost_ns += waited_ns;
    gpu->lost_ns -= dfs_min(gpu->lost_ns, run->cpu_ns);
    if (gpu->lost_ns > dfs_gpu_ms_to_ns(DFS_GPU_PIECE_LIMIT_MS)) {
        gpu->rests_until_ns = dfs_gpu_now(gpu) + dfs_gpu_ms_to_ns(DFS_GPU_REST_MS);
        gpu->lost_ns = 0;
        gpu->job_len = 0;
    }
    pthread_mutex_unlock(&gpu->lock);
}
