/* The commands that act on a mount that exists. They take a path from dfs_mounts_resolve(). */
#pragma once

#include <stdbool.h>

#include "fs/base/call.h"

enum dfs_form { DFS_FORM_TEXT, DFS_FORM_JSON, DFS_FORM_PROMETHEUS };

int dfs_command_status(FILE *out, const char *mountpoint, enum dfs_form form, struct dfs_error *error);

/* It prints its report even if it then fails because old segments remain. */
int dfs_command_compact(FILE *out, const char *mountpoint, enum dfs_form form, struct dfs_error *error);

/* Commits, unmounts, and waits until the daemon has finished with the volume. For a live mount, success is
 * the daemon's own word that it has committed all that it accepted. */
int dfs_command_unmount(const char *mountpoint, struct dfs_error *error);

/* The same although files are open, but it leaves the mount in place, locked. A failure to commit leaves it
 * working. The second is for a daemon that has been called already, and does not wait for a bucket before it
 * locks. */
int dfs_command_force(const char *mountpoint, struct dfs_error *error);
int dfs_command_force_daemon(const struct dfs_call *call, struct dfs_error *error);
