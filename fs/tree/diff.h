/* The paths that differ between two states of one volume. */
#pragma once

#include "fs/node/fs.h"

enum dfs_difference {
    DFS_ADDED = '+',
    DFS_REMOVED = '-',
    DFS_CHANGED = 'M',  /* Written, or replaced by another of its type. */
    DFS_METADATA = 'U', /* Only its mode, owners, extended attributes or, unless it is a directory, mtime. */
};

/* These run under no lock. An error from either ends the comparison and becomes its result. */
struct dfs_diff_visitor {
    /* `path` starts below the root, which is "./". A directory's ends in a slash. */
    int (*change)(void *context, enum dfs_difference change, const char *path);
    /* Called often, even while nothing differs. */
    int (*progress)(void *context, uint64_t done, uint64_t total);
    void *context;
};

/* Visits each directory before what it holds, and names in the order of their bytes. A path whose type has
 * changed is removed and added. Either filesystem may be in use: its lock is taken only for short steps, so
 * what changes meanwhile may be seen before or after. */
int dfs_tree_diff(struct dfs_fs *older, struct dfs_fs *newer, const struct dfs_diff_visitor *visitor);
