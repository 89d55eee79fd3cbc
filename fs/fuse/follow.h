/* The main thread's part in -o follow: it steps the follower, points the daemon at each new commit, and has
 * the kernel told what to drop from its caches. */
#pragma once

#include "fs/fuse/daemon.h"

/* Set `daemon`, and zero the rest. */
struct dfs_follow {
    struct dfs_daemon *daemon;
    struct dfs_notices *notices;
    uint64_t due_ns; /* When the next step is. */
    /* `telling`: the kernel has yet to hear all that the last move changed. `moved`: the snapshot directory
     * has yet to be refreshed after it. */
    bool telling, moved;
};

/* Sets the daemon's follower, if the mount is to follow. Call the first before any request is served, the
 * second while they still are, and the third when none is any more. Call those two even if the first
 * fails. */
int dfs_follow_begin(struct dfs_follow *follow);
void dfs_follow_stop(struct dfs_follow *follow);
void dfs_follow_end(struct dfs_follow *follow);

/* Becomes readable when something is due sooner than was said, or is -1. */
int dfs_follow_fd(const struct dfs_follow *follow);

/* Does what is due, and returns the milliseconds until more is, or -1 if the mount does not follow. */
int dfs_follow_attend(struct dfs_follow *follow);
