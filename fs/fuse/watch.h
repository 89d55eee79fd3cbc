/* What the daemon's main thread does while others serve requests: it heeds signals, idleness, commands and
 * new commits, and sees to it that the daemon does not leave with changes uncommitted. */
#pragma once

#include "fs/fuse/follow.h"
#include "fs/fuse/idle.h"

struct dfs_watch {
    struct dfs_daemon *daemon;
    struct dfs_follow follow;
    struct dfs_idle idle;
    bool idle_put_off; /* The log has said why an idle unmount waits. */
};

/* Returns when `ended_fd` becomes readable, after a forced unmount, or on a second signal. */
void dfs_watch_mount(struct dfs_watch *watch, int ended_fd);

/* When nothing is served any more: commits, and tries again for as long as that may yet work, or until a
 * second signal. Fails if anything that was accepted is already lost. */
int dfs_watch_last_commit(struct dfs_watch *watch, struct dfs_error *error);
