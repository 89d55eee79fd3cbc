/* Inodes in memory. Their rows are written only at a commit or when many are dirty, since a busy file or
 * directory changes with every operation. Every call needs the filesystem's lock. */
#pragma once

#include "fs/node/fs.h"
#include "fs/store/inodes.h"

struct dfs_node {
    struct dfs_inode inode;
    bool dirty, deleted;
    struct dfs_node *next_dirty;
};

/* Returns -ENOENT if there is no such inode, and -EIO if its last change has been lost. */
int dfs_node_get(struct dfs_node **node, struct dfs_fs *fs, uint64_t ino);

/* Gives `inode` a number that has never been used, and makes its node. */
int dfs_node_new(struct dfs_node **node, struct dfs_fs *fs, const struct dfs_inode *inode);

/* Says that the node, or anything in the store that belongs to it, has changed. */
void dfs_node_touch(struct dfs_fs *fs, struct dfs_node *node);
/* The same, and sets its ctime to now. */
void dfs_node_stamp(struct dfs_fs *fs, struct dfs_node *node);

/* Its extents must be gone. */
int dfs_node_delete(struct dfs_fs *fs, struct dfs_node *node);

/* An inode that has lost its last name lives on while anyone holds it. */
int dfs_node_hold(struct dfs_fs *fs, uint64_t ino);
void dfs_node_drop(struct dfs_fs *fs, uint64_t ino, uint64_t count);
bool dfs_node_is_held(const struct dfs_fs *fs, uint64_t ino);

/* Returns a path of the inode from the volume's root, for the caller to free, or NULL. */
char *dfs_node_path(struct dfs_fs *fs, uint64_t ino);

/* Writes the dirty rows and the counters. */
int dfs_node_flush(struct dfs_fs *fs);
/* Keeps the cache within its bounds. It may free any node. */
int dfs_node_trim_cache(struct dfs_fs *fs);

/* The changes so far have been frozen for a commit; and then, that commit is durable. */
void dfs_node_frozen(struct dfs_fs *fs);
void dfs_node_durable(struct dfs_fs *fs);

struct timespec dfs_wall_time(void);
