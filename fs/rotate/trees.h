/* A volume's trees are its snapshots, the oldest first, and then its live files. One thread reads them, so
 * this folder uses their stores without the filesystem's lock. */
#pragma once

#include "fs/store/inodes.h"
#include "fs/volume/snapshots.h"

struct dfs_trees {
    struct dfs_volume *volume;
    struct dfs_array snapshots; /* struct dfs_snapshot */
};

/* Free `snapshots.items` afterwards. */
int dfs_trees_list(struct dfs_trees *trees, struct dfs_volume *volume);

static inline size_t dfs_trees_count(const struct dfs_trees *trees)
{
    return trees->snapshots.count + 1;
}

/* NULL for the live files. */
const struct dfs_snapshot *dfs_trees_snapshot(const struct dfs_trees *trees, size_t index);

/* All zero stands for the empty tree that comes before the first. */
struct dfs_tree {
    struct dfs_fs *fs;
    struct dfs_volume *view; /* NULL for the live files. */
};

/* Returns -ENOTSUP if the tree may hold something that this version does not know, and so would drop. */
int dfs_tree_open(struct dfs_tree *tree, const struct dfs_trees *trees, size_t index);
/* Leaves the empty tree. */
void dfs_tree_close(struct dfs_tree *tree);

/* An inode that is absent has only its number. So has an orphan, which is in no directory and is not
 * copied. */
int dfs_tree_inode(struct dfs_inode *inode, const struct dfs_tree *tree, uint64_t ino);

/* Are they two versions of one inode? Only a repair ever gives a number to a second one. */
bool dfs_inode_continues(const struct dfs_inode *earlier, const struct dfs_inode *later);

/* Do they agree in all but how their contents are stored? */
bool dfs_inode_looks_the_same(const struct dfs_inode *one, const struct dfs_inode *other);

/* Fills an empty array of char with the names of the extended attributes, in order and each with its zero. */
int dfs_tree_xattr_names(struct dfs_array *names, const struct dfs_tree *tree, const struct dfs_inode *inode);
