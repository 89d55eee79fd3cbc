/* Changing the new volume row by row. Unlike the calls of fs/tree, these keep inode numbers, times and the
 * order of listings as they are given, and apply no rule such as an ACL's inheritance. So the tree is sound
 * only once all of its rows are there. Each call may be repeated, which is what lets a rotation resume. */
#pragma once

#include "fs/node/node.h"
#include "fs/store/entries.h"

/* Deletes an inode with all that it holds but a directory's entries. One that is absent is no error. */
int dfs_edit_delete_inode(struct dfs_fs *fs, uint64_t ino);

/* Makes the inode look like `model`, and adds it if it is absent. With `keep_size` a file does not shrink,
 * since the chunks past its new end have to be cut first. */
int dfs_edit_put_inode(struct dfs_fs *fs, const struct dfs_inode *model, bool keep_size);

int dfs_edit_put_target(struct dfs_fs *fs, uint64_t ino, const char *target);

/* With a NULL value it deletes the attribute. */
int dfs_edit_put_xattr(struct dfs_fs *fs, uint64_t ino, const char *name, const void *value, size_t len);

int dfs_edit_put_entry(struct dfs_fs *fs, const struct dfs_entry *entry);
int dfs_edit_delete_entry(struct dfs_fs *fs, const struct dfs_entry *entry);

/* Returns 1 if there is such a file and it has a chunk, or else 0 or an error. */
int dfs_edit_has_chunks(struct dfs_fs *fs, uint64_t ino);

/* Makes a hole of whole chunks within one window. */
int dfs_edit_cut(struct dfs_fs *fs, uint64_t ino, uint64_t off, size_t len);

/* Fills such a hole with the chunks that a snapshot of the same volume has there, without copying them. */
int dfs_edit_share(struct dfs_fs *fs, struct dfs_fs *snapshot, uint64_t ino, uint64_t off, size_t len);

/* Has the volume go on numbering inodes and entries from where `model` would. */
int dfs_edit_set_counters(struct dfs_fs *fs, const struct dfs_counters *model);
