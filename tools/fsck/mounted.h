/* dynafs-fsck on a mount: the daemon does the work, and this prints what it sends. */
#pragma once

#include "tools/cli/target.h"
#include "tools/fsck/output.h"

/* `rate` is in bytes a second, or 0 for no limit. Returns as dfs_check() does. */
int dfs_fsck_mounted(struct dfs_check_result *result, const struct dfs_target *target,
                     struct dfs_output *output, uint64_t rate, struct dfs_error *error);
