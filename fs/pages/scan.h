/* Finding the roots in a meta segment. Nothing marks a root in the clear, so every block is tried. */
#pragma once

#include "fs/pages/twins.h"

typedef int dfs_root_fn(void *context, const struct dfs_root *root);

/* Visits each root from `from` to the end of its segment. A nonzero answer ends the scan. Fails if the disk
 * would not read a block that may be a root. */
int dfs_scan_roots(struct dfs_twins *twins, struct dfs_block_addr from, dfs_root_fn *visit, void *context);
