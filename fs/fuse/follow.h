/* The main thread's part in -o follow: it steps the follower, points the daemon at each new commit, and tells
 * the kernel what to drop from its caches. A notice may wait for a request, and no request waits for this
 * thread while it sends one. */
#pragma once

#include "fs/fuse/daemon.h"

/* Set `daemon`, and zero the rest. */
struct dfs_follow {
    struct dfs_daemon *daemon;
    uint64_t due_ns;     /* When the next step is. */
    bool telling, moved; /* A move is being told to the kernel; and has not been to the snapshot directory. */
    struct dfs_array
        missed; /* uint64_t: held inodes that the kernel did not know when it was told of them. */
};

/* Sets the daemon's follower, if the mount is to follow. Call it before any request is served. */
int dfs_follow_begin(struct dfs_follow *follow);
void dfs_follow_end(struct dfs_follow *follow);

/* Does what is due, and returns the milliseconds until more is, or -1 if the mount does not follow. */
int dfs_follow_attend(struct dfs_follow *follow);
