/* A spool is the local file that holds a file from its creation until it is closed and wholly published. It
 * is named for the file's id, so a rename does not touch it. Its bytes are reserved in the cache.
 *
 * Appends must not overlap each other. Every other call is safe from any thread, and may wait for the
 * disk. */
#pragma once

#include "fs/bucket/cache.h"

#define DFS_SPOOL_FOLDER "files"

struct dfs_spool;

/* Creates it, with one reference. `writer` is a handle of `disk`, for the caller to sync and to close. */
int dfs_spool_create(struct dfs_spool **out, struct dfs_handle **writer, struct dfs_storage *disk,
                     struct dfs_cache *cache, uint64_t file_id);

/* Takes up one that an earlier writer left. It has no checksums. */
int dfs_spool_resume(struct dfs_spool **out, struct dfs_storage *disk, struct dfs_cache *cache,
                     uint64_t file_id, uint64_t len);

/* These three do no I/O. The last reference frees the memory, and leaves the local file. */
struct dfs_spool *dfs_spool_share(struct dfs_spool *spool);
void dfs_spool_release(struct dfs_spool *spool);
uint64_t dfs_spool_len(struct dfs_spool *spool);

/* The caller has reserved `len`. Sets `*done` to the count that was added, which stays reserved, even after
 * an error. Another append may then bring the rest. */
int dfs_spool_append(struct dfs_spool *spool, size_t *done, struct dfs_handle *writer, const void *data,
                     size_t len);

/* The range must lie within it. Returns -EBADMSG if the bytes are damaged, or if it has no checksums. */
int dfs_spool_read(struct dfs_spool *spool, void *out, size_t len, uint64_t off);
/* For bytes of which there is no other copy. The volume verifies them. */
int dfs_spool_read_unchecked(struct dfs_spool *spool, void *out, size_t len, uint64_t off);

/* Gives up its room, once no append can come. With `keep` its bytes become kept ones if they can, and
 * otherwise the local file is removed. Reads that come later fail with -ENOENT. */
void dfs_spool_end(struct dfs_spool *spool, bool keep);

/* Visits the spools that are on the disk. `visit` returns 0 to go on. */
int dfs_spool_list(struct dfs_storage *disk, int (*visit)(void *context, uint64_t file_id, uint64_t len),
                   void *context);
/* Returns -ENOENT if it is not on the disk. */
int dfs_spool_find(struct dfs_storage *disk, uint64_t file_id);
int dfs_spool_remove(struct dfs_storage *disk, uint64_t file_id);
