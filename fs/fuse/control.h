/* A mount as seen from outside its daemon: finding it, asking after it and ending it. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "fs/base/report.h"

/* Attributes of a mount's root that no listing shows. */
#define DFS_XATTR_PREFIX "system.dynafs."
#define DFS_STATUS_XATTR DFS_XATTR_PREFIX "status"
#define DFS_STATUS_JSON_XATTR DFS_XATTR_PREFIX "status.json"
#define DFS_PID_XATTR DFS_XATTR_PREFIX "pid"

/* Makes a path absolute and free of symlinks, without needing an answer from what is mounted on it. */
int dfs_control_resolve(char resolved[static PATH_MAX], const char *path);

/* The rest take such a path. */

/* Finds the volume that is mounted topmost there. Returns -EINVAL if that is no dynafs mount. */
int dfs_control_find(char source[static PATH_MAX], const char *mountpoint, struct dfs_error *error);

/* The device of what is mounted topmost there, or 0. It asks nothing of a daemon and wakes no automounter,
 * which would mount again what has just been unmounted. */
dev_t dfs_control_device(const char *path);

/* Finds the first place where that volume is mounted now: on that device and uncovered, or anywhere for 0. */
bool dfs_control_locate(char mountpoint[static PATH_MAX], const char *source, dev_t device);

/* Returns -ENOTCONN, with the command that clears it, if the daemon of what is mounted there is gone. */
int dfs_control_check_alive(const char *mountpoint, struct dfs_error *error);

int dfs_control_print_status(FILE *out, const char *mountpoint, bool json, struct dfs_error *error);

/* Has the kernel write back and the daemon commit. Fails only with -EIO or -ENOSPC, if the daemon could not.
 */
int dfs_control_commit(const char *mountpoint);

/* Has the kernel unmount it. A lazy unmount succeeds while files are open, and ends when they are closed. */
int dfs_control_detach(const char *mountpoint, bool lazy, struct dfs_error *error);

/* Commits, unmounts, and waits until the daemon has finished with the volume. */
int dfs_control_unmount(const char *mountpoint, struct dfs_error *error);
