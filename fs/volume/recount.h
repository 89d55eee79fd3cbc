/* Making the catalog's runs anew from the snapshots themselves, after some were lost. */
#pragma once

#include "fs/volume/volume.h"

/* For a writer, before its opening commit, which then stores the result. Unless it is `forced`, it does
 * nothing if no run is lost. */
int dfs_recount_snapshots(struct dfs_volume *volume, bool forced);
