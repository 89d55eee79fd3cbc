/* Changing the catalog of snapshots. snapshots.h has the calls for users. */
#pragma once

#include "fs/volume/snapshots.h"

/* As dfs_snapshot_create(), but a full disk does not refuse it while a commit still fits. */
int dfs_pinning_save(struct dfs_snapshot *made, struct dfs_volume *volume, const char *name,
                     struct dfs_error *error);
