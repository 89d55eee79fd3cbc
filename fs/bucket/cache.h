/* The room in a cache, and the published bytes that it keeps while there is any. Those are ranges of files,
 * each in a local file of its own with its checksums beside it, and the least recently used go first. None of
 * them is synced, since any can be fetched again.
 *
 * Every call is safe from any thread. All but dfs_cache_has() and dfs_cache_use() may wait for the disk. */
#pragma once

#include "fs/base/array.h"
#include "fs/log/storage.h"

struct dfs_cache;

struct dfs_cache_use {
    uint64_t size;
    uint64_t reserved, kept; /* What cannot be dropped, and what can. */
    uint64_t damaged;        /* How many ranges have failed their checksums. */
};

/* Finds what the folder has kept. `storage` must outlive the result. `size` is as in bucket.h. */
int dfs_cache_open(struct dfs_cache **out, struct dfs_storage *storage, uint64_t size);
void dfs_cache_free(struct dfs_cache *cache);

struct dfs_cache_use dfs_cache_use(struct dfs_cache *cache);

/* Sets room aside, and drops kept bytes to make it. Returns false, and reserves nothing, if that is not
 * enough, unless `anyway`. */
bool dfs_cache_reserve(struct dfs_cache *cache, uint64_t len, bool anyway);
void dfs_cache_unreserve(struct dfs_cache *cache, uint64_t len);

/* For a disk that is full before the cache is: drops about that much, and returns whether there was any. */
bool dfs_cache_shed(struct dfs_cache *cache, uint64_t len);

bool dfs_cache_has(struct dfs_cache *cache, uint64_t file_id, uint64_t off);

/* Returns how many bytes from `off` on it could give, which is 0 if it lacks them or they were damaged. */
size_t dfs_cache_read(struct dfs_cache *cache, void *out, size_t len, uint64_t file_id, uint64_t off);

/* Keeps a copy, if there is room. Two calls for the same byte must not overlap. */
void dfs_cache_keep(struct dfs_cache *cache, const void *data, size_t len, uint64_t file_id, uint64_t off);

/* Keeps a whole file by renaming the local one that holds it. On success, `len` bytes are no longer
 * reserved. */
int dfs_cache_adopt(struct dfs_cache *cache, const char *path, uint64_t len, uint64_t file_id,
                    const struct dfs_array *sums);

void dfs_cache_drop(struct dfs_cache *cache, uint64_t file_id);

/* Adds a uint64_t for each file of which something is kept. */
int dfs_cache_list(struct dfs_array *file_ids, struct dfs_cache *cache);
