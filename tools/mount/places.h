/* What can be known to be wrong with a mount before anyone is asked for a password. */
#pragma once

#include <limits.h>

#include "tools/mount/arguments.h"

struct dfs_places {
    /* Absolute, and free of symlinks. The volume may be a URL. */
    char volume[PATH_MAX], mountpoint[PATH_MAX];
};

/* Returns an exit code, having printed any complaint. It first enters the namespace, if any. */
int dfs_places_check(struct dfs_places *places, const struct dfs_arguments *arguments);

/* Where a bucket's cache lies is known only once it is open. */
int dfs_places_check_cache(const struct dfs_places *places, const char *cache, struct dfs_error *error);

/* Just before mounting: clears a locked mount from the mount point, and with `warn` warns of files there. */
int dfs_places_uncover(const struct dfs_places *places, bool warn, struct dfs_error *error);
