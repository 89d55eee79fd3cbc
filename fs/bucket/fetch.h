/* Reading published bytes: from the cache, or else from the bucket, in blocks and ahead of a stream. Threads
 * of its own make the requests, so that a caller can stop waiting. */
#pragma once

#include "fs/bucket/state.h"

/* Without the lock. Returns how many bytes from `off` on it has read, which is at least one. The file is
 * published that far, and was opened under `path`. */
ssize_t dfs_fetchers_read(struct dfs_bucket *bucket, void *out, size_t len, struct dfs_bucket_file *file,
                          const char *path, uint64_t off);

/* Ends the threads, after dfs_bucket_give_up(). */
void dfs_fetchers_stop(struct dfs_bucket *bucket);
