/* Moving the files of a bucket that has no claim on to its newest record. */
#pragma once

#include "fs/bucket/state.h"

/* Returns 1 if there was a newer record, and 0 if not. With the claim it moves nothing, and returns -ESTALE
 * if another writer has gone on. */
int dfs_refresh_files(struct dfs_bucket *bucket, enum dfs_patience patience, struct dfs_error *error);

/* Lists the bucket, and marks the files of which an object is gone or too short. */
int dfs_refresh_audit(struct dfs_bucket *bucket, struct dfs_error *error);
