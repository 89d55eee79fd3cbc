/* A mount as seen from outside its daemon: asking for its status, and detaching it. */
#pragma once

#include "fs/base/mounts.h"

#define DFS_STATUS_XATTR DFS_XATTR_PREFIX "status"
#define DFS_STATUS_JSON_XATTR DFS_XATTR_PREFIX "status.json"
#define DFS_STATUS_PROMETHEUS_XATTR DFS_XATTR_PREFIX "status.prometheus"

/* Its argument is "text" or "json", and its output is the report in that form. */
#define DFS_COMMAND_COMPACT "compact"

/* Commits, and ends the daemon although files are open. Its mounts stay, locked as fs/base/locked.h says. If
 * it fails, the daemon goes on serving. */
#define DFS_COMMAND_FORCE "force"

/* Has the kernel unmount it. A lazy unmount succeeds while files are open, and ends when they are closed. */
int dfs_control_detach(const char *mountpoint, bool lazy, struct dfs_error *error);

/* For a daemon that acts on its own mount: runs `action` in a child process, and returns its result. */
int dfs_control_in_child(int (*action)(const char *mountpoint), const char *mountpoint);
