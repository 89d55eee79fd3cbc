/* Loading a checkpoint that may have lost parts, for DFS_START_RESCUE. */
#pragma once

#include "fs/pages/state.h"

/* Builds the map and the segments anew from what can be read of a checkpoint. Pages beneath a lost node stay
 * lost: reading one gives -EBADMSG. Returns -EBADMSG if no page at all can be found. */
int dfs_rescue_checkpoint(struct dfs_pages *pages, const struct dfs_root *root);
