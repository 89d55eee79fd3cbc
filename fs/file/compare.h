/* Telling whether a file has been written between two states of a volume, from its extents. */
#pragma once

#include "fs/node/node.h"

/* One state of a file. */
struct dfs_version {
    struct dfs_fs *fs;
    struct dfs_inode inode;
};

enum dfs_likeness { DFS_ALIKE_SO_FAR, DFS_ALIKE, DFS_UNLIKE };

/* Compares the next window from `*off` on that holds data, and moves `*off` past it. The two versions are of
 * one regular file, and have one size. Returns an enum dfs_likeness, or an error.
 *
 * It reads contents in one case only: the cleaner may have sealed the window again, and the file's ctime does
 * not settle whether it did. */
int dfs_file_compare(uint64_t *off, const struct dfs_version versions[static 2]);
