/* Comparing a snapshot with another, or with the live files. */
#pragma once

#include "fs/tree/diff.h"
#include "fs/volume/volume.h"

/* Does dfs_tree_diff() on the snapshots with those names. NULL for `newer` stands for the live files. */
int dfs_snapshot_diff(struct dfs_volume *volume, const char *older, const char *newer,
                      const struct dfs_diff_visitor *visitor, struct dfs_error *error);
