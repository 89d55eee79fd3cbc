/* Batches and bare messages on the CPU. Without a pool, all runs on the calling thread. */
#pragma once

#include "crypto/paper.h"
#include "crypto/pool.h"

/* Seals or opens under the batch's own suite and nonce. After an error, `out` may hold unverified bytes. */
DFS_MUST_CHECK int dfs_cpu_run_batch(struct dfs_pool *pool, const struct dfs_batch *batch, bool open);

/* dfs_stream_run() on a whole message. */
void dfs_cpu_run_message(struct dfs_pool *pool, uint64_t sums[DFS_GROUP_WORDS],
                         const struct dfs_tables *tables, const struct dfs_span *message);
