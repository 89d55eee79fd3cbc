/* Attaching a writer to a view, and its first and last commits. */
#pragma once

#include "fs/volume/volume.h"

/* Between dfs_view_find() and dfs_view_load(). It changes no stored byte. */
int dfs_writing_attach(struct dfs_volume *volume, struct dfs_error *error);

/* After dfs_view_load(): records this writer, and whether the last one crashed, in memory. The writer is then
 * dormant. Returns 1 if the last one crashed. */
int dfs_writing_prepare(struct dfs_volume *volume);

/* Makes the opening commit of a writer that is dormant. One thread at a time may call it. */
int dfs_writing_begin(struct dfs_volume *volume);

/* Replaces the contents of an array of uint64_t with the inodes that have no name, held or not. */
int dfs_writing_list_orphans(struct dfs_array *orphans, struct dfs_volume *volume);

/* Deletes these inodes, which have no name, if nobody holds them. It commits on the way. */
int dfs_writing_reap(struct dfs_volume *volume, const struct dfs_array *inos);

/* Deletes every inode that has no name, held or not: for when no user is left. */
int dfs_writing_reap_all(struct dfs_volume *volume);

/* Deletes the inodes that were let go while the volume was stalled or had no room to delete them. */
void dfs_writing_reap_left(struct dfs_volume *volume);

/* Records that the writer has ended cleanly, and makes its last commit. */
int dfs_writing_end(struct dfs_volume *volume);
