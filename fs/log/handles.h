/* The open segment files of one volume, for both logs. Every call is safe from any thread, and none holds a
 * lock while it waits for the disk.
 *
 * The files that were read lately stay open, up to a quarter of the process's limit on descriptors. A file
 * that is being written is read through the handle that writes it, whatever has become of its name. */
#pragma once

#include "fs/log/segment.h"

struct dfs_handles;

/* `storage` must outlive the result. */
int dfs_handles_new(struct dfs_handles **out, struct dfs_storage *storage);
/* Every writer must have been freed. */
void dfs_handles_free(struct dfs_handles *handles);

struct dfs_storage *dfs_handles_storage(const struct dfs_handles *handles);

/* Returns the count read, which is short only at the end of the file, or -ENOENT if there is no such file.
 *
 * A handle can go stale, and a sync client can complete a file by putting another in its place. So a handle
 * that fails or falls short is closed, and if it was an old one, the path is opened anew and read again. */
ssize_t dfs_handles_read(struct dfs_handles *handles, void *out, size_t len, struct dfs_segment_file file,
                         uint64_t off);

/* Closes the file as soon as no read uses it. Call it before unlinking, or the file's room is not freed. */
void dfs_handles_drop(struct dfs_handles *handles, struct dfs_segment_file file);

/* If `err` says that descriptors ran out, closes every idle handle. Returns true if that is a reason to make
 * the failed call again. */
bool dfs_handles_relieve(struct dfs_handles *handles, int err);

/* For the segment writer. Lending makes the file's reads use `handle`. Ending the loan closes it, as soon as
 * no read uses it. If lending fails, the handle is still the caller's to close. */
int dfs_handles_lend(struct dfs_handles *handles, struct dfs_segment_file file, struct dfs_handle *handle);
void dfs_handles_end_loan(struct dfs_handles *handles, struct dfs_segment_file file);
