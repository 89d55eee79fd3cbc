/* Loading a checkpoint that may have lost parts, for DFS_START_RESCUE. */
#pragma once

#include "fs/pages/view.h"

/* Builds the map and the roster anew from what can be read of a checkpoint. The map then has no tree, and a
 * change for every page. Pages beneath a lost node stay lost: reading one gives -EBADMSG. Returns -EBADMSG if
 * no page at all can be found. */
int dfs_rescue_checkpoint(struct dfs_page_view *view, const struct dfs_root *root);

/* Makes a page lost. A gap in the map would read as zeros, so it gets a reference that is like `ref`, but
 * fails even if that block's file comes back. */
int dfs_rescue_give_up(struct dfs_page_view *view, uint32_t page_no, struct dfs_ref ref);
