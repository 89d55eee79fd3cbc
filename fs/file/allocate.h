/* Room that fallocate(2) reserves. A log cannot set blocks aside, so the ledger keeps a claim for the holes
 * in the ranges that were asked for, and writes into them draw on it. */
#pragma once

#include "fs/file/shared.h"

/* The caller has locked the range, in these two. Dropping comes before the range's contents are cut. */
int dfs_allocation_add(struct dfs_fs *fs, const struct dfs_inode *inode, struct dfs_interval bytes);
void dfs_allocation_drop(struct dfs_fs *fs, const struct dfs_inode *inode, struct dfs_interval bytes);

/* The rest need the filesystem's lock. */

/* How much of a write's growth is reserved already. */
uint64_t dfs_allocation_covers(const struct dfs_node *node, struct dfs_interval bytes, uint64_t growth);

/* Takes up to `len` from the file's reserve. Returns how much, which is the caller's to release as growth. */
uint64_t dfs_allocation_take(struct dfs_node *node, uint64_t len);
