/* From a path in the volume to what it names. */
#pragma once

#include "fs/base/report.h"
#include "fs/store/entries.h"
#include "fs/store/inodes.h"

/* Copies the next name of a path, and moves past it. It passes over slashes and ".". Returns 1 if there was a
 * name, 0 at the end, and -ENAMETOOLONG. */
int dfs_lookup_next(char name[static DFS_NAME_MAX + 1], const char **path);

/* The path begins at the root, with or without a slash, and no symlink is followed. Returns -ENOENT, and says
 * why, if it names nothing. */
int dfs_lookup(struct dfs_inode *inode, struct dfs_store *store, const char *path, struct dfs_error *error);

/* The other way round: the path of a directory's entry, by dfs_audit_path(). The caller frees it. NULL if
 * memory ran out. */
char *dfs_lookup_entry_path(struct dfs_store *store, uint64_t parent, const char *name);

/* Counts the inode with all that lies beneath it. A file counts once for each of its names. */
int dfs_lookup_measure(uint64_t *entries, uint64_t *bytes, struct dfs_store *store,
                       const struct dfs_inode *inode);
