/* Every change to a file's contents replaces a range of chunks, under that range's lock, with one newly
 * sealed extent or with none. */
#pragma once

#include "fs/file/state.h"

#define DFS_NO_SIZE UINT64_MAX

struct dfs_replacement {
    struct dfs_inode inode;
    struct dfs_range range; /* The chunks that are replaced. */
    const uint8_t *data;    /* What takes their place, from the first on. */
    size_t len;
    uint64_t size; /* The file's new size, or DFS_NO_SIZE: as large as the data needs. */
    bool upkeep;   /* The volume's own work, which leaves every byte as it was. */
};

/* Fetches the inode, and fails unless that range of it may be changed. */
int dfs_replace_check(struct dfs_inode *inode, struct dfs_fs *fs, uint64_t ino, uint64_t off, uint64_t len);

/* Locks the chunks that hold bytes `from` up to `to`, and fetches the inode again, since it may have changed.
 * Unlock the range afterwards, even if this fails. */
int dfs_replace_begin(struct dfs_replacement *change, struct dfs_fs *fs, const struct dfs_inode *inode,
                      uint64_t from, uint64_t to);

int dfs_replace(struct dfs_fs *fs, const struct dfs_replacement *change);
