/* Inodes in memory. Their rows are written only at a commit or when many are dirty, since a busy file or
 * directory changes with every operation. Every call needs the filesystem's lock. */
#pragma once

#include "fs/base/intervals.h"
#include "fs/node/fs.h"
#include "fs/store/inodes.h"

/* The room that fallocate(2) has set aside for a file. It lasts as long as the mount. */
struct dfs_allocation {
    struct dfs_intervals bytes; /* Those that were asked for, whether or not they have been written since. */
    uint64_t len;               /* What the ledger still keeps for the holes among them. */
};

struct dfs_node {
    struct dfs_inode inode;
    bool dirty, deleted, saved;
    struct dfs_node *next_dirty;

    /* The fields from here on exist only in memory, so a node that uses any of them stays in the cache. */
    /* If `lost_end` is not 0, writes between these offsets could not be recorded. Reads there fail, since
     * they would give the bytes from before. */
    uint64_t lost_begin, lost_end;
    unsigned buffered; /* Its lots in the write buffer. */
    struct dfs_allocation allocation;
};

/* Returns -ENOENT if there is no such inode, and -EIO if its last change has been lost. */
int dfs_node_get(struct dfs_node **node, struct dfs_fs *fs, uint64_t ino);

/* Gives `inode` a number that has never been used, and makes its node. */
int dfs_node_new(struct dfs_node **node, struct dfs_fs *fs, const struct dfs_inode *inode);

/* Says that a user has changed the node, or anything in the store that belongs to it. */
void dfs_node_touch(struct dfs_fs *fs, struct dfs_node *node);
/* The same, and sets its ctime to now. */
void dfs_node_stamp(struct dfs_fs *fs, struct dfs_node *node);
/* The same, and its mtime too. */
void dfs_node_stamp_contents(struct dfs_fs *fs, struct dfs_node *node);

/* Its contents must be gone. */
int dfs_node_delete(struct dfs_fs *fs, struct dfs_node *node);

/* An inode that has lost its last name lives on while anyone holds it. */
int dfs_node_hold(struct dfs_fs *fs, uint64_t ino);
void dfs_node_drop(struct dfs_fs *fs, uint64_t ino, uint64_t count);
bool dfs_node_is_held(const struct dfs_fs *fs, uint64_t ino);

/* Writes the dirty rows and the counters. It ends the store's operation, so what came before it stands. */
int dfs_nodes_flush(struct dfs_fs *fs);

/* The changes so far have been frozen for a commit; and then, that commit is durable. */
void dfs_nodes_frozen(struct dfs_fs *fs);
void dfs_nodes_durable(struct dfs_fs *fs);

/* For fs.c, around each operation. The end also keeps the cache within its bounds. */
void dfs_nodes_begin(struct dfs_nodes *nodes, bool changing);
void dfs_nodes_end(struct dfs_fs *fs, bool undo);
void dfs_nodes_clear(struct dfs_nodes *nodes);

struct timespec dfs_wall_time(void);
