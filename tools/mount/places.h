/* What can be known to be wrong with a mount before anyone is asked for a password. */
#pragma once

#include <limits.h>

#include "tools/mount/arguments.h"

struct dfs_places {
    char volume[PATH_MAX], mountpoint[PATH_MAX]; /* Absolute, and free of symlinks. */
};

/* These return an exit code, having printed any complaint. The second first enters the namespace, if any. */
int dfs_places_resolve(char resolved[static PATH_MAX], const char *path);
int dfs_places_check(struct dfs_places *places, const struct dfs_arguments *arguments);

/* Files under the mount point were most likely meant for the volume, and saved while it was not mounted. */
void dfs_places_warn_of_files(const struct dfs_places *places);
