/* Finds how small a job, and a batch within it, can be before the GPU is slower than the CPU's threads. Each
 * side is timed from the start of a job to its end, so the GPU's time includes its copies and the samples. */
#include "crypto/gpu_trial.h"

#include "crypto/batch.h"
#include "crypto/cpu.h"

#include <errno.h>
#include <stdlib.h>

/* Sizes go down in steps. On a GPU, jobs are 12 MiB to 192 KiB, and batches 1 MiB to 64 KiB. The jobs are
 * three quarters of the sizes that callers aim for, so that one which falls a little short still counts. */
enum { LONGEST_JOB_TRIALS = 6, STEP = 4, JOB_STEPS = 4, ROUNDS = 3 };
enum { MAX_BATCHES = LONGEST_JOB_TRIALS * 32 };
enum { MAX_CHUNKS = LONGEST_JOB_TRIALS * DFS_GPU_PIECE_LEN / DFS_MIN_CHUNK_SIZE };

struct race {
    const struct dfs_gpu_trial *trial;
    struct dfs_pool *pool;
    bool open;
    uint8_t *plain, *sealed;
    size_t count;
    struct dfs_batch batches[MAX_BATCHES];
    uint8_t tags[MAX_CHUNKS * DFS_MAX_TAGS_LEN];
};

/* The suite under which the CPU would seal what the GPU seals under this one. */
static enum dfs_suite_id cpu_suite_for(enum dfs_suite_id suite)
{
    for (size_t i = 0; dfs_cipher_at(i); i++)
        if (dfs_cipher_at(i)->gpu_suite == suite)
            return dfs_cipher_at(i)->cpu_suite;
    return suite;
}

static void lay_out(struct race *race, size_t job_len, size_t batch_len, enum dfs_suite_id suite)
{
    const struct dfs_gpu_trial *trial = race->trial;
    const size_t batch_chunks = dfs_div_up(batch_len, trial->chunk_size);
    race->count = dfs_div_up(job_len, batch_len);
    for (size_t i = 0; i < race->count; i++) {
        race->batches[i] = (struct dfs_batch){
            .keys = trial->keys[0],
            .out = race->sealed + i * batch_len,
            .in = race->plain + i * batch_len,
            .len = dfs_min(batch_len, job_len - i * batch_len),
            .chunk_size = trial->chunk_size,
            .first_chunk = i * batch_chunks,
            .suite = suite,
            .tags = race->tags + i * batch_chunks * DFS_MAX_TAGS_LEN,
            .err = -EINPROGRESS,
        };
    }
}

static bool run_on_cpu(struct race *race, bool open)
{
    for (size_t i = 0; i < race->count; i++)
        if (dfs_cpu_run_batch(race->pool, &race->batches[i], open))
            return false;
    return true;
}

static bool run_on_gpu(struct race *race, bool open)
{
    struct dfs_gpu_run *run =
        dfs_gpu_run_new(race->trial->gpu, race->batches, race->count, open, DFS_GPU_SAMPLES);
    if (!run)
        return false;
    dfs_gpu_submit(&run->work);
    dfs_gpu_await(&run->work);
    bool done = true;
    for (size_t i = 0; i < run->work.count; i++)
        done = done && run->parts[i].done;
    free(run);
    return done;
}

/* Each side opens as its callers would have it: the GPU apart from the input, and the CPU in place. Returns
 * UINT64_MAX after a failure. */
static uint64_t time_once(struct race *race, size_t job_len, size_t batch_len, bool on_gpu)
{
    const struct dfs_gpu_trial *trial = race->trial;
    lay_out(race, job_len, batch_len, on_gpu || race->open ? trial->suite : cpu_suite_for(trial->suite));
    if (race->open && !run_on_cpu(race, false))
        return UINT64_MAX;
    for (size_t i = 0; race->open && i < race->count; i++) {
        struct dfs_batch *batch = &race->batches[i];
        batch->in = batch->out;
        if (on_gpu)
            batch->out = race->plain + i * batch_len;
    }
    uint64_t start = dfs_gpu_now(trial->gpu);
    bool done = (on_gpu ? run_on_gpu : run_on_cpu)(race, race->open);
    return done ? dfs_gpu_now(trial->gpu) - start : UINT64_MAX;
}

/* Compares each side's best round, since noise only ever adds time. */
static bool gpu_keeps_up(struct race *race, uint64_t *cpu_ns, size_t job_len, size_t batch_len)
{
    uint64_t gpu_ns = UINT64_MAX;
    *cpu_ns = UINT64_MAX;
    for (unsigned round = 0; round < ROUNDS && !race->trial->gpu->retired; round++) {
        *cpu_ns = dfs_min(*cpu_ns, time_once(race, job_len, batch_len, false));
        gpu_ns = dfs_min(gpu_ns, time_once(race, job_len, batch_len, true));
    }
    return *cpu_ns != UINT64_MAX && gpu_ns <= *cpu_ns;
}

static struct dfs_gpu_terms find_terms(struct race *race)
{
    const struct dfs_gpu *gpu = race->trial->gpu;
    const size_t longest_job = LONGEST_JOB_TRIALS * gpu->device->trial_len;
    const size_t longest_batch = gpu->device->trial_len / 2;
    uint64_t cpu_ns;
    if (!gpu_keeps_up(race, &cpu_ns, longest_job, longest_batch))
        return (struct dfs_gpu_terms){0};
    struct dfs_gpu_terms terms = {longest_job, longest_batch, (cpu_ns << 20) / longest_job};
    for (unsigned step = 1; step < JOB_STEPS; step++) {
        if (!gpu_keeps_up(race, &cpu_ns, terms.least_job_len / STEP, longest_batch))
            break;
        terms.least_job_len /= STEP;
    }
    while (terms.least_batch_len > dfs_gpu_least_bulk_len(gpu) &&
           gpu_keeps_up(race, &cpu_ns, longest_job, terms.least_batch_len / STEP))
        terms.least_batch_len /= STEP;
    return terms;
}

/* The keeper has a pool of its own for this, since it may outlive the engine and the engine's pool. */
void dfs_gpu_time(struct dfs_gpu_terms terms[2], const struct dfs_gpu_trial *trial)
{
    terms[0] = terms[1] = (struct dfs_gpu_terms){0};
    struct race *race = malloc(sizeof *race);
    if (race && dfs_pool_new(&race->pool, trial->gpu->cpu_threads) == 0) {
        race->trial = trial;
        race->plain = trial->room;
        race->sealed = trial->room + LONGEST_JOB_TRIALS * trial->gpu->device->trial_len;
        for (int open = 0; open <= 1; open++) {
            race->open = open;
            terms[open] = find_terms(race);
        }
        dfs_pool_free(race->pool);
    }
    free(race);
}
