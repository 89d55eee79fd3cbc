/* The thread that commits and publishes for those who sync a mount of a bucket. All who come while one record
 * is on its way share the next, and none of them keeps a request thread or the committer waiting. */
#pragma once

#include "fs/bucket/bucket.h"
#include "fs/upkeep/committer.h"

struct dfs_syncer;

int dfs_syncer_start(struct dfs_syncer **out, struct dfs_committer *committer, struct dfs_bucket *bucket);
/* Answers every waiter first, but waits no longer for the bucket. Accepts NULL. */
void dfs_syncer_stop(struct dfs_syncer *syncer);

/* As dfs_committer_sync(), but `done` runs only once the commit is published, unless fsync is local. It waits
 * through any outage. It gets -EIO if the commit never will be published. */
void dfs_syncer_add(struct dfs_syncer *syncer, dfs_synced_fn *done, void *context);

/* The same for a caller that waits itself. Returns -EINTR if dfs_interrupt_asked(). */
int dfs_syncer_wait(struct dfs_syncer *syncer);
