/* Tethers: segments that snapshots hold, and that must stay for someone even if those are deleted. A tether
 * is an array that starts empty, and must be ended even after an error. */
#pragma once

#include "fs/volume/volume.h"

/* Ties all of a snapshot's segments, or none if the catalog lacks it. */
int dfs_tether_snapshot(struct dfs_array *tether, struct dfs_volume *volume, uint64_t id);
/* Ties that segment if a snapshot holds it. */
int dfs_tether_meta_segment(struct dfs_array *tether, struct dfs_volume *volume, struct dfs_segment_id id);
void dfs_tether_end(struct dfs_array *tether, struct dfs_volume *volume);

/* Under the filesystem's lock. To learn whether a segment is held, look at the catalog first and here second.
 * In the other order, a tether could be tied and its snapshot deleted between the two looks. */
bool dfs_tether_has(const struct dfs_volume *volume, struct dfs_segment_id id, bool data);
