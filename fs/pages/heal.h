/* Healing a meta segment in place. Moving its live pages would not help the snapshots that hold it, since
 * their maps cannot change. So a damaged twin is replaced by a new file with the good copy of each block. */
#pragma once

#include "fs/pages/view.h"

/* For a closed segment that nobody deletes or heals meanwhile. It never writes over the only good copy of a
 * block. Returns -EBADMSG, having healed the rest, if a block that is needed is lost from both twins. */
int dfs_heal_segment(struct dfs_page_view *view, const struct dfs_meta_segment *segment);
