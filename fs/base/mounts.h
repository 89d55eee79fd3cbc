/* A mount as any command sees it: finding it in the kernel's table, and flushing it. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "fs/base/address.h"
#include "fs/base/array.h"
#include "fs/base/report.h"

/* Attributes of a mount's root that no listing shows. */
#define DFS_XATTR_PREFIX "system.dynafs."
#define DFS_CHANNEL_XATTR DFS_XATTR_PREFIX "channel" /* The name of the control channel. */
/* How many writes of mapped pages have been answered. Fails with EAGAIN while one is under way. */
#define DFS_MAPPED_XATTR DFS_XATTR_PREFIX "mapped"

/* Makes a path absolute and free of symlinks, without needing an answer from what is mounted on it. */
int dfs_mounts_resolve(char resolved[static PATH_MAX], const char *path);

/* The rest take such a path. */

/* Finds the volume that is mounted topmost there. Returns -EINVAL if that is no dynafs mount. */
int dfs_mounts_find(char source[static PATH_MAX], const char *mountpoint, struct dfs_error *error);

/* The device of what is mounted topmost there, or 0. It asks nothing of a daemon and wakes no automounter,
 * which would mount again what has just been unmounted. */
dev_t dfs_mounts_device(const char *path);

/* Finds the first place where that volume is mounted now: on that device and uncovered, or anywhere for 0. */
bool dfs_mounts_locate(char mountpoint[static PATH_MAX], const char *source, dev_t device);

/* Finds an uncovered, writable mount of the volume at that address, made by root, this user or the folder's
 * owner. A URL alone matches a mount from any endpoint. A locked mount does not count. */
bool dfs_mounts_locate_writer(char mountpoint[static PATH_MAX], const char *address);

/* Counts the uncovered mounts of that source by the same users, of any kind, and finds one of them. */
unsigned dfs_mounts_locate_all(char mountpoint[static PATH_MAX], const char *source);

/* The user who made the FUSE mount that is topmost there, as the kernel has it, or -1. */
uid_t dfs_mounts_owner(const char *mountpoint);

/* Is the mount that is topmost there one that a forced unmount has left? See locked.h. */
bool dfs_mounts_is_locked(const char *mountpoint);

struct dfs_listed_mount {
    char source[PATH_MAX], mountpoint[PATH_MAX];
    uid_t owner;
    bool admits_root; /* Root made it, or it has allow_other or allow_root. */
};

/* Adds a struct dfs_listed_mount for each dynafs mount, the oldest first. */
int dfs_mounts_list(struct dfs_array *list);

/* Returns -ENOTCONN, with the command that clears it, if the daemon of what is mounted there is gone. */
int dfs_mounts_check_alive(const char *mountpoint, struct dfs_error *error);

/* Has the kernel write back what was stored through mappings, and waits until the daemon has all of it.
 * Returns -EBUSY if such stores keep coming. */
int dfs_mounts_write_back(const char *mountpoint);
