/* The commands that act on a mount that exists. They take a path from dfs_control_resolve(). */
#pragma once

#include <stdbool.h>

#include "fs/base/report.h"

int dfs_command_status(FILE *out, const char *mountpoint, bool json, struct dfs_error *error);

/* Commits, unmounts, and waits until the daemon has finished with the volume. For a live mount, success is
 * the daemon's own word that it has committed all that it accepted. */
int dfs_command_unmount(const char *mountpoint, struct dfs_error *error);
