/* Opening a folder or a URL as the destination of a copy. */
#pragma once

#include "tools/copy/origin.h"

struct dfs_destination {
    struct dfs_unlocked volume;
    struct dfs_copy_dest dest;
    bool made; /* The folder was absent. */
};

/* Returns -EEXIST if the folder or URL is the source or lies inside it, or the source inside that. */
int dfs_destination_check(const char *path, const struct dfs_origin *origin, struct dfs_error *error);

/* Makes the folder if it is absent. Returns -EBUSY if a writer has it. Close it even if this fails. */
int dfs_destination_open(struct dfs_destination *destination, const char *path,
                         const struct dfs_bucket_settings *settings, struct dfs_error *error);

/* As dfs_cli_close(). After a failure it removes a folder that it made, if that is still empty. */
int dfs_destination_close(struct dfs_destination *destination, int err, struct dfs_error *error);
