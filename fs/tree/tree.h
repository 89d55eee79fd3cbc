/* Names and attributes. Every call is safe from any thread, and atomic unless it says otherwise.
 *
 * These calls check no permission: the kernel has. A call that fills in an inode for a name also holds it,
 * and a held inode outlives its last name until dfs_inode_forget(). */
#pragma once

#include "fs/node/fs.h"
#include "fs/store/entries.h"
#include "fs/store/inodes.h"

enum { DFS_TARGET_MAX = 4095, DFS_XATTR_MAX = 65536 };

struct dfs_new_inode {
    uint32_t mode; /* With its type. */
    uint32_t umask, uid, gid;
    uint64_t rdev;
    const char *target; /* Of a symlink. */
};

/* For a new volume. */
int dfs_tree_plant(struct dfs_fs *fs, uint32_t uid, uint32_t gid);

int dfs_dir_lookup(struct dfs_inode *inode, struct dfs_fs *fs, uint64_t parent, const char *name);

/* With a NULL name the inode has none, as for O_TMPFILE. */
int dfs_dir_create(struct dfs_inode *inode, struct dfs_fs *fs, uint64_t parent, const char *name,
                   const struct dfs_new_inode *what);
int dfs_dir_link(struct dfs_inode *inode, struct dfs_fs *fs, uint64_t ino, uint64_t parent, const char *name);
int dfs_dir_unlink(struct dfs_fs *fs, uint64_t parent, const char *name);
int dfs_dir_rmdir(struct dfs_fs *fs, uint64_t parent, const char *name);

struct dfs_rename {
    uint64_t from_parent, to_parent;
    const char *from, *to;
    unsigned flags;    /* RENAME_NOREPLACE, RENAME_EXCHANGE or RENAME_WHITEOUT. */
    uint32_t uid, gid; /* A whiteout's owner. */
};

int dfs_dir_rename(struct dfs_fs *fs, const struct dfs_rename *rename);

enum dfs_listed { DFS_LIST_ON, DFS_LIST_HOLD, DFS_LIST_STOP };

/* Runs under the filesystem's lock. `next` resumes the listing after this entry. If the entry's inode cannot
 * be read, its mode is 0. */
typedef enum dfs_listed dfs_listing_fn(void *context, const char *name, const struct dfs_inode *inode,
                                       uint64_t next);

/* From position 0: ".", "..", and then the entries, newest first. So a listing always ends, however many
 * entries are made meanwhile. */
int dfs_dir_list(struct dfs_fs *fs, uint64_t ino, uint64_t position, dfs_listing_fn *visit, void *context);

int dfs_inode_get(struct dfs_inode *inode, struct dfs_fs *fs, uint64_t ino);

/* Fills in an inode by its number, and holds it. Returns -ENOENT if it has neither a name nor a hold. */
int dfs_inode_hold(struct dfs_inode *inode, struct dfs_fs *fs, uint64_t ino);

enum dfs_attribute {
    DFS_SET_MODE = 1 << 0,
    DFS_SET_UID = 1 << 1,
    DFS_SET_GID = 1 << 2,
    DFS_SET_SIZE = 1 << 3,
    DFS_SET_ATIME = 1 << 4,
    DFS_SET_MTIME = 1 << 5,
    DFS_SET_CTIME = 1 << 6, /* Otherwise it becomes now. */
};

/* Takes the attributes named in `which` from `inode`, then fills it in. The size changes first, on its
 * own. */
int dfs_inode_set(struct dfs_inode *inode, struct dfs_fs *fs, uint64_t ino, unsigned which);

int dfs_inode_readlink(char target[static DFS_TARGET_MAX + 1], struct dfs_fs *fs, uint64_t ino);

/* Gives up `count` holds, and deletes the inode if it has neither a hold nor a name left. If that fails, the
 * cleaner tries again. */
int dfs_inode_forget(struct dfs_fs *fs, uint64_t ino, uint64_t count);

/* Under the filesystem's lock: one step in deleting an inode, if it has neither a name nor a hold. Returns 1
 * if there is more to do. A crash between steps leaves an orphan, which the next writer finishes. */
int dfs_inode_reap_step(struct dfs_fs *fs, uint64_t ino);

/* These two return the length. With `capacity` 0 they copy nothing; with too little they return -ERANGE. */
ssize_t dfs_xattr_get(void *value, size_t capacity, struct dfs_fs *fs, uint64_t ino, const char *name);
ssize_t dfs_xattr_list(char *names, size_t capacity, struct dfs_fs *fs, uint64_t ino, bool with_trusted);

/* Beside XATTR_CREATE and XATTR_REPLACE: the caller is not in the file's group, so a new ACL clears
 * setgid. */
enum { DFS_XATTR_DROP_SETGID = 1 << 8 };

int dfs_xattr_set(struct dfs_fs *fs, uint64_t ino, const char *name, const void *value, size_t len,
                  int flags);
int dfs_xattr_remove(struct dfs_fs *fs, uint64_t ino, const char *name);
