/* A command's TARGET: a mount point, or a volume's folder or URL. */
#pragma once

#include <limits.h>

#include "fs/base/call.h"

struct dfs_target {
    /* If so, give orders through `call`, which needs no key. If not, pass `volume` to dfs_cli_unlock(). */
    bool mounted;
    bool named_mount; /* The user gave the mount point itself. */
    struct dfs_call call;
    char volume[PATH_MAX], mountpoint[PATH_MAX]; /* Absolute and free of symlinks, or a canonical URL. */
};

/* The folder or URL of a volume that is mounted for writing on this machine stands for its mount point.
 * Mounts that only read do not count, since they may be behind. A failure leaves nothing to close; pass it,
 * with `path`, to dfs_cli_fail(). */
int dfs_target_open(struct dfs_target *target, const char *path, struct dfs_error *error);

/* Only sets the paths, and needs no closing. `mountpoint` is empty if there is none, and may be a dead
 * mount. */
int dfs_target_find(struct dfs_target *target, const char *path, struct dfs_error *error);

/* Hands the daemon what programs have stored through memory mappings, so that the next commit holds it. Does
 * nothing for a volume that is not mounted. */
void dfs_target_flush(const struct dfs_target *target);

/* Cancels any order that is still under way, or lingers. */
void dfs_target_close(struct dfs_target *target);
