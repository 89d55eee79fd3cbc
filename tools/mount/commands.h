/* The commands that act on a mount that exists. They take a path from dfs_control_resolve(). */
#pragma once

#include <stdbool.h>

#include "fs/base/report.h"

enum dfs_form { DFS_FORM_TEXT, DFS_FORM_JSON, DFS_FORM_PROMETHEUS };

int dfs_command_status(FILE *out, const char *mountpoint, enum dfs_form form, struct dfs_error *error);

/* It prints its report even if it then fails because old segments remain. */
int dfs_command_compact(FILE *out, const char *mountpoint, enum dfs_form form, struct dfs_error *error);

/* Commits, unmounts, and waits until the daemon has finished with the volume. For a live mount, success is
 * the daemon's own word that it has committed all that it accepted. */
int dfs_command_unmount(const char *mountpoint, struct dfs_error *error);
