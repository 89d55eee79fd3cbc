/* Monotonic time, and waits that a change of the wall clock does not disturb. */
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <time.h>

#define DFS_MS UINT64_C(1000000)
#define DFS_SECOND (1000 * DFS_MS)

static inline uint64_t dfs_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * DFS_SECOND + now.tv_nsec;
}

static inline void dfs_cond_init(pthread_cond_t *cond)
{
    pthread_condattr_t attr;
    pthread_condattr_init(&attr);
    pthread_condattr_setclock(&attr, CLOCK_MONOTONIC);
    pthread_cond_init(cond, &attr);
    pthread_condattr_destroy(&attr);
}

/* For a condition from dfs_cond_init(). */
static inline void dfs_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, uint64_t deadline_ns)
{
    struct timespec deadline = {deadline_ns / DFS_SECOND, deadline_ns % DFS_SECOND};
    pthread_cond_timedwait(cond, lock, &deadline);
}
