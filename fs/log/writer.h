/* Writes one segment of either log: a data segment's one file, or a meta segment's two twins.
 *
 * Appends must not overlap each other, nor may syncs, but a sync may overlap an append. Until the writer is
 * freed, dfs_handles_read() reads its files through the handles that write them. */
#pragma once

#include "fs/log/handles.h"

struct dfs_segment_writer;

enum dfs_log_kind { DFS_DATA_LOG, DFS_META_LOG };

/* Creates the segment's files, and the folders that they need. A failure may leave an empty file. */
int dfs_segment_writer_new(struct dfs_segment_writer **out, struct dfs_handles *handles,
                           struct dfs_segment_id id, enum dfs_log_kind log);
/* Closes the files. It syncs nothing and deletes nothing. */
void dfs_segment_writer_free(struct dfs_segment_writer *writer);

/* Appends to each copy. A failure leaves the files' lengths unknown, so every later append gives the same
 * error. What was appended before can still be read and synced. Returns -EFBIG beyond DFS_MAX_SEGMENT_LEN. */
int dfs_segment_writer_append(struct dfs_segment_writer *writer, const void *data, size_t len);

/* Appends the trailer with the checksum, which is the last append. */
int dfs_segment_writer_finish(struct dfs_segment_writer *writer);

/* Makes one copy durable: DFS_DATA, or either twin. The first call makes the names durable too.
 *
 * After a failed sync the kernel marks the pages clean, so that a second would succeed and prove nothing.
 * Hence every later sync of that copy gives the same error. -ESTALE means that the copy's name no longer
 * leads to the file that was written. */
int dfs_segment_writer_sync(struct dfs_segment_writer *writer, enum dfs_segment_kind copy);

/* A hint that a sync of this range will follow. It may overlap any other call. */
void dfs_segment_writer_start_sync(struct dfs_segment_writer *writer, uint64_t off, uint64_t len);
