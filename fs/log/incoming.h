/* What a copy leaves in a folder besides the volume, while it is under way or still keeps files for readers.
 *
 * No order of renames can change several meta segments and the heads at once. So for that time the folder has
 * an empty file, `incoming`, which says that the volume is just the commit that its heads name, and that any
 * other segment is the copy's business. */
#pragma once

#include "fs/log/segment.h"

#define DFS_INCOMING_FILE "incoming"
/* Files in which a copy keeps state for its next run have names with this prefix. */
#define DFS_INCOMING_PREFIX "incoming."
/* A segment has the first suffix while it is written. A meta segment then has the second until it is
 * published. */
#define DFS_DRAFT_SUFFIX ".new"
#define DFS_READY_SUFFIX ".ready"

/* Returns 1 or 0, or an error if the disk would not say. A reader must ask after it has listed the
 * segments. */
int dfs_incoming_exists(struct dfs_storage *storage);

/* Makes the file, durably. */
int dfs_incoming_begin(struct dfs_storage *storage);

/* Removes the segments that were being written. */
int dfs_incoming_drop_drafts(struct dfs_storage *storage);

/* Removes these segments, each a struct dfs_segment_file, once the heads are durable. */
int dfs_incoming_remove(struct dfs_storage *storage, const struct dfs_array *files);

/* After that, removes all else that a copy has left, and last of all the file. */
int dfs_incoming_end(struct dfs_storage *storage);
