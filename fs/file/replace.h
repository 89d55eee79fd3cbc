/* Every change to a file's contents replaces a range of chunks, under that range's lock, with one newly
 * sealed extent or with none. Most writes do so by way of the write buffer. The calls here do it at once. */
#pragma once

#include "fs/file/shared.h"

#define DFS_NO_SIZE UINT64_MAX

struct dfs_replacement {
    struct dfs_inode inode;
    struct dfs_range range; /* The chunks that are replaced. */
    const uint8_t *data;    /* What takes their place, from the first on. */
    size_t len;
    uint64_t size; /* The file's new size, or DFS_NO_SIZE: as large as the data needs. */

    enum dfs_class who; /* Whose room the data takes. DFS_FOR_CLEANER leaves every byte and time as it was. */
    enum dfs_intent intent;
    uint64_t allocated; /* How much of the growth fallocate(2) has reserved. */
};

/* Fetches the inode, and fails unless that range of it may be changed. */
int dfs_replace_check(struct dfs_inode *inode, struct dfs_fs *fs, uint64_t ino, uint64_t off, uint64_t len);

/* Locks the chunks that hold bytes `from` up to `to`, and fetches the inode again, since it may have changed.
 * Unlock the range afterwards, even if this fails. */
int dfs_replace_begin(struct dfs_replacement *change, struct dfs_fs *fs, const struct dfs_inode *inode,
                      uint64_t from, uint64_t to);

/* The write buffer must hold none of the range, unless the change sets the size. */
int dfs_replace(struct dfs_fs *fs, const struct dfs_replacement *change);

/* Under the filesystem's lock: all that a user's change means for the file beside its extents. Returns the
 * growth that it has taken over from the file's allocation, for the caller to release. */
uint64_t dfs_replace_accept(struct dfs_fs *fs, const struct dfs_replacement *change, struct dfs_node *node);
