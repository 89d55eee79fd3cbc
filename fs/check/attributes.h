/* Giving an extracted file its owner, extended attributes, mode and times. */
#pragma once

#include "fs/store/inodes.h"

enum dfs_restored {
    DFS_RESTORED_OWNER,
    DFS_RESTORED_XATTRS,
    DFS_RESTORED_MODE,
    DFS_RESTORED_TIMES,
    DFS_RESTORED_KINDS
};

/* Applies them to the open file `fd`, or if `name` is not NULL to that entry of the folder `fd`, which is not
 * followed. Sets in `errs` what the target refused. Fails only if the store cannot be read. */
int dfs_attributes_apply(int errs[DFS_RESTORED_KINDS], int fd, const char *name, struct dfs_store *store,
                         const struct dfs_inode *inode);
