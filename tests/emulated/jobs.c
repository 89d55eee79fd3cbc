/* If DYNAFS_EMULATOR_JOBS holds an absolute path, each job that goes to the GPU adds a line to that file:
 *
 *   seal|open  its bytes  apart|in-place  how many jobs of DFS_GPU_JOB_LEN or more the GPU now has
 */
#include "crypto/engine.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

void __real_dfs_engine_submit(struct dfs_engine *engine, struct dfs_job *job);
void __wrap_dfs_engine_submit(struct dfs_engine *engine, struct dfs_job *job);
int __real_dfs_engine_complete(struct dfs_engine *engine, struct dfs_job *job);
int __wrap_dfs_engine_complete(struct dfs_engine *engine, struct dfs_job *job);

static atomic_uint large_jobs;

static size_t len_on_gpu(const struct dfs_job *job)
{
    size_t len = 0;
    for (size_t i = 0; job->run && i < job->count; i++)
        len += job->batches[i].len;
    return len;
}

void __wrap_dfs_engine_submit(struct dfs_engine *engine, struct dfs_job *job)
{
    __real_dfs_engine_submit(engine, job);
    size_t len = len_on_gpu(job);
    bool large = len >= DFS_GPU_JOB_LEN;
    unsigned in_flight = atomic_fetch_add(&large_jobs, large) + large;
    const char *path = getenv("DYNAFS_EMULATOR_JOBS");
    FILE *file = len && path ? fopen(path, "ae") : NULL;
    if (!file)
        return;
    fprintf(file, "%s %zu %s %u\n", job->cipher ? "seal" : "open", len,
            job->batches[0].out == job->batches[0].in ? "in-place" : "apart", in_flight);
    fclose(file);
}

int __wrap_dfs_engine_complete(struct dfs_engine *engine, struct dfs_job *job)
{
    bool large = len_on_gpu(job) >= DFS_GPU_JOB_LEN;
    int err = __real_dfs_engine_complete(engine, job);
    large_jobs -= large;
    return err;
}
