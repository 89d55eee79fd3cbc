/* Opening a folder as the destination of a copy. */
#pragma once

#include "tools/copy/origin.h"

/* Returns -EEXIST if the folder is the source or lies inside it, or the source inside the folder. */
int dfs_destination_check(const char *path, const struct dfs_origin *origin, struct dfs_error *error);

/* Makes the folder if it is absent, and then sets `made`. Returns -EBUSY if a writer has it. */
int dfs_destination_open(struct dfs_copy_dest *dest, bool *made, const char *path, struct dfs_error *error);

void dfs_destination_close(struct dfs_copy_dest *dest);
