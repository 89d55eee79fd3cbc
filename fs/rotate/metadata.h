/* Bringing what belongs to an inode, other than a file's contents, from one tree to the next. */
#pragma once

#include "fs/rotate/scope.h"

struct dfs_inode_change {
    struct dfs_fs *new;
    const struct dfs_tree *tree, *base; /* Of the old volume. */
    struct dfs_inode inode, was;        /* In those two. Either may be absent. */
    bool continues;                     /* Otherwise the new volume's inode begins with nothing of `was`. */
};

/* Changes a directory's entries that have those cookies, a symlink's target, and the extended attributes. */
int dfs_metadata_replay(const struct dfs_inode_change *change, struct dfs_spans cookies);
