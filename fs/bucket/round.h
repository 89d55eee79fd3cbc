/* A round of publishing takes the files as they are at one instant, uploads their new bytes, and creates the
 * next record. One thread at a time may make one. */
#pragma once

#include "fs/bucket/state.h"

enum dfs_round_kind {
    DFS_ROUND_CHANGES, /* Creates no record if that would only repeat the last. */
    DFS_ROUND_ANYWAY,
    DFS_ROUND_CLAIM, /* Reads the record back, since some stores have let every racer win. */
};

/* `terms` is the last record without its rows, and with the flags, token, host and so on that the next is to
 * have. Returns -EEXIST if another writer has created that record, and -ENODATA if a spool has been taken
 * from the cache. The spools of files that are closed and published become kept bytes. */
int dfs_round_publish(struct dfs_requester by, struct dfs_bucket *bucket, const struct dfs_record *terms,
                      enum dfs_round_kind kind);
