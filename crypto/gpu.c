#include "crypto/gpu.h"

#include "kernels/bytes.h"

#include <stdio.h>
#include <time.h>

/* How often a waiting thread looks at the limits. */
enum { TICK_NS = 50000000, SECOND_NS = 1000000000 };

void dfs_gpu_retire_as(struct dfs_gpu *gpu, const char *preface, const char *reason)
{
    if (gpu->retired)
        return;
    snprintf(gpu->failure, sizeof gpu->failure, "%s%s", preface, reason);
    gpu->retired = true;
    gpu->job_len = 0;
    if (gpu->warn) {
        char line[sizeof gpu->failure + 64];
        snprintf(line, sizeof line, "%s; the CPU does all the work from now on", gpu->failure);
        gpu->warn(line);
    }
    pthread_cond_broadcast(&gpu->for_callers);
    pthread_cond_broadcast(&gpu->for_feeders);
    pthread_cond_broadcast(&gpu->for_keeper);
}

void dfs_gpu_retire(struct dfs_gpu *gpu, const char *reason)
{
    pthread_mutex_lock(&gpu->lock);
    dfs_gpu_retire_as(gpu, DFS_GPU_FAILED, reason);
    pthread_mutex_unlock(&gpu->lock);
}

void dfs_gpu_enter_driver(struct dfs_gpu *gpu, unsigned thread, uint64_t limit_ms)
{
    gpu->calls[thread] = (struct dfs_gpu_call){dfs_gpu_now(gpu), limit_ms};
    pthread_mutex_unlock(&gpu->lock);
}

void dfs_gpu_leave_driver(struct dfs_gpu *gpu, unsigned thread)
{
    pthread_mutex_lock(&gpu->lock);
    gpu->calls[thread].limit_ms = 0;
}

bool dfs_gpu_watch(struct dfs_gpu *gpu)
{
    uint64_t now = dfs_gpu_now(gpu);
    for (const struct dfs_gpu_call *call = gpu->calls; call < gpu->calls + DFS_GPU_THREAD_COUNT; call++) {
        uint64_t limit_ms = gpu->stopping ? dfs_min(call->limit_ms, DFS_GPU_STOP_LIMIT_MS) : call->limit_ms;
        if (!limit_ms || now <= call->entered_ns + dfs_gpu_ms_to_ns(limit_ms))
            continue;
        char reason[128];
        snprintf(reason, sizeof reason, "it did not answer within %u ms, so it is hung, busy or suspended",
                 (unsigned)limit_ms);
        dfs_gpu_retire_as(gpu, DFS_GPU_FAILED, reason);
        return true;
    }
    return false;
}

bool dfs_gpu_wait(struct dfs_gpu *gpu, pthread_cond_t *cond)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += (until.tv_nsec + TICK_NS) / SECOND_NS;
    until.tv_nsec = (until.tv_nsec + TICK_NS) % SECOND_NS;
    pthread_cond_timedwait(cond, &gpu->lock, &until);
    return dfs_gpu_watch(gpu);
}
