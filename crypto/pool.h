/* Threads that help a caller with its own work when a core seems free. Safe from any thread. */
#pragma once

#include "crypto/keys.h"

struct dfs_pool;

/* `threads` counts the caller; 0 means one for each core. */
DFS_MUST_CHECK int dfs_pool_new(struct dfs_pool **pool, unsigned threads);
void dfs_pool_free(struct dfs_pool *pool);

/* Calls `work` here, and on up to `helpers` other threads at the same time. Each call must take pieces from
 * `arg` until none is left. Returns once every call that began has ended; it never waits for one to begin. */
void dfs_pool_run(struct dfs_pool *pool, void (*work)(void *arg), void *arg, size_t helpers);
