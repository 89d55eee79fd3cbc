/* Ceasing to be a bucket's writer. dfs_bucket_release() is in bucket.h. */
#pragma once

#include "fs/bucket/state.h"

/* Waits for the writer's threads, once `writer.ending` or `given_up` is set. */
void dfs_release_join_threads(struct dfs_bucket *bucket);
