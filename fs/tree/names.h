/* Steps that creating, removing and renaming share. All need the filesystem's lock. */
#pragma once

#include "fs/node/node.h"
#include "fs/tree/tree.h"

#define DFS_LINK_MAX INT32_MAX

/* A name in a directory, whether or not it is taken. */
struct dfs_name {
    struct dfs_entry entry;
    struct dfs_node *dir;
    struct dfs_node *node; /* NULL if the name is free. */
};

int dfs_name_resolve(struct dfs_name *name, struct dfs_fs *fs, uint64_t parent, const char *text);

/* Returns -ENOTEMPTY if the directory has entries. */
int dfs_name_check_empty(struct dfs_fs *fs, const struct dfs_node *dir);

/* Points the name at `node`, or with NULL removes it. Mends the link counts and times of the directory, of
 * `node` and of what the name stood for before. The entry keeps its cookie, if it has one. */
int dfs_name_bind(struct dfs_fs *fs, struct dfs_name *name, struct dfs_node *node);

/* Makes an inode that has no name yet, with what it inherits from `dir`. */
int dfs_name_make_inode(struct dfs_node **node, struct dfs_fs *fs, const struct dfs_node *dir,
                        const struct dfs_new_inode *what);
