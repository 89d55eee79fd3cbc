/* Inodes, with their symlink targets and extended attributes. A row that is absent is -ENOENT. */
#pragma once

#include <time.h>

#include "fs/store/store.h"

enum { DFS_ROOT_INO = 1 };

struct dfs_inode {
    uint64_t ino;
    uint32_t mode, nlink, uid, gid;
    uint64_t rdev;
    uint64_t size;
    uint64_t stored;   /* The bytes in its extents. */
    uint64_t promised; /* Bytes accepted for it that are in no extent yet. No row stores it: it loads as 0. */
    uint64_t parent;   /* A directory's parent. For anything else, where it was last given a name. */
    struct timespec atime, mtime, ctime;
    bool has_xattrs;     /* False only if it has none, which spares most lookups. */
    uint32_t chunk_size; /* This and the nonce are for regular files. */
    struct dfs_file_nonce nonce;
};

int dfs_inode_row_get(struct dfs_inode *inode, struct dfs_store *store, uint64_t ino);
/* Finds the lowest inode number above `after`. */
int dfs_inode_row_next(uint64_t *ino, struct dfs_store *store, uint64_t after);
int dfs_inode_row_put(struct dfs_store *store, const struct dfs_inode *inode);
/* With its target and its extended attributes, but not its extents. Many attributes go in steps: it then
 * returns 1, and the inode stays until a call in a later operation returns 0. */
int dfs_inode_row_delete(struct dfs_store *store, const struct dfs_inode *inode);

/* Adds to an array of uint64_t each inode that has no name left. */
int dfs_inode_row_orphans(struct dfs_array *inos, struct dfs_store *store);

/* The getters return the length, and copy only what fits. */
ssize_t dfs_target_get(char *out, size_t capacity, struct dfs_store *store, uint64_t ino);
int dfs_target_put(struct dfs_store *store, uint64_t ino, const char *target);

ssize_t dfs_xattr_row_get(void *out, size_t capacity, struct dfs_store *store, uint64_t ino,
                          const char *name);
int dfs_xattr_row_put(struct dfs_store *store, uint64_t ino, const char *name, const void *value, size_t len);
int dfs_xattr_row_delete(struct dfs_store *store, uint64_t ino, const char *name);
/* Adds each name, in order and with its zero byte, to an array of char. */
int dfs_xattr_row_names(struct dfs_array *names, struct dfs_store *store, uint64_t ino);
/* The length of that list. A long one is remembered, so asking before each new name costs little. */
ssize_t dfs_xattr_row_names_len(struct dfs_store *store, uint64_t ino);
/* Finds any one inode that has an SELinux label. */
int dfs_xattr_row_labelled(uint64_t *ino, struct dfs_store *store);
