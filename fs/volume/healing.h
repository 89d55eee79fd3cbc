/* Healing the twins of meta segments, for a volume that has a writer. These are safe from any thread. */
#pragma once

#include "fs/volume/volume.h"

/* Says that a twin of that segment is damaged. If snapshots hold it, both twins are whole again when this
 * returns 0. Any other is left to the cleaner, which empties it. Returns -EBADMSG if a block that is needed
 * is lost from both twins, and -ENOSPC if a twin has no room. */
int dfs_volume_heal(struct dfs_volume *volume, struct dfs_segment_id id);

/* Does that for each closed segment that snapshots hold and that has been distrusted. Returns the first error
 * that may pass. */
int dfs_volume_heal_pinned(struct dfs_volume *volume);
