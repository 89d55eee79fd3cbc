/* The folder that dynafs-fsck --extract copies into. */
#pragma once

#include "fs/check/check.h"
#include "tools/cli/unlock.h"

/* Refuses a folder that is not empty, or lies inside the volume. Call it before asking for the key, to spare
 * the user from typing a password in vain. */
int dfs_extraction_check_folder(const char *target, const char *volume, struct dfs_error *error);

/* Makes the folder if it is absent, and returns as dfs_check_extract() does. After a failure it removes a
 * folder that it made, if that is still empty. */
int dfs_extraction_run(struct dfs_check_result *result, const char *target, struct dfs_unlocked *volume,
                       const struct dfs_check_options *options, struct dfs_error *error);
