/* A locked mount is what `dynafs --unmount --force` leaves behind: a mount without a daemon, which stays in
 * place so that nothing can be saved in the folder beneath it.
 *
 * The daemon's last act is to have the kernel cache unusual attributes for the mount's root. That mark tells
 * such a mount from one whose daemon died. It needs no file, and lasts just as long as the mount does. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* The mark is a directory without permissions that has this size, which no directory of a volume shows. */
enum { DFS_LOCKED_SIZE = 1 };

/* Has the kernel ask the daemon for the attributes of the root, and cache them. */
int dfs_locked_fetch_mark(const char *mountpoint);

/* Does the mount that is topmost there, and that this user and group made, have the mark? It asks no daemon.
 * Most callers want dfs_mounts_is_locked(). */
bool dfs_locked_at(const char *mountpoint, uid_t uid, gid_t gid);
