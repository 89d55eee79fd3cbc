/* Gives the engine a request as a mount would: in batches of 1 MiB, several of which make a job, with several
 * jobs in flight. */
#pragma once

#include "crypto/engine.h"

enum { DFS_JOBS_BATCH_LEN = 1 << 20 };

size_t dfs_jobs_batch_count(size_t len);

/* Points each batch at its part of `whole`. The batches keep their nonces, so that they can open what they
 * sealed. */
void dfs_jobs_cut(struct dfs_batch *batches, const struct dfs_batch *whole);

/* Seals the batches under `cipher`, or opens them if it is NULL. Returns the first error, once no job is in
 * flight. */
DFS_MUST_CHECK int dfs_jobs_run(struct dfs_engine *engine, struct dfs_batch *batches, size_t count,
                                const struct dfs_cipher *cipher);
