/* Waiting for a mount's commits to reach its bucket, and saying why they have not. */
#pragma once

#include "fs/fuse/mount.h"

/* Waits until the bucket, if there is one, has all that is committed. `done` begins the message of a failure,
 * and says what has happened all the same. Returns -ECANCELED if dfs_interrupt_asked(). */
int dfs_publish(const struct dfs_mount_request *request, const char *done, struct dfs_error *error);

/* Says why a writer that has been fenced can publish no more, and how to get at what it had not. */
void dfs_explain_fenced(struct dfs_error *text, const struct dfs_bucket_status *status, const char *cache);

/* Once the volume is closed: publishes the rest and gives up the claim. `err` is the mount's result so far.
 * Returns that, or the failure to publish. After it, the bucket waits for nothing any more. */
int dfs_publish_last(struct dfs_bucket *bucket, const char *url, const char *cache, int err,
                     struct dfs_error *error);
