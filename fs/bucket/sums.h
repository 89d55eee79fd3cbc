/* Checksums of the files in a cache, one for each unit of 4 KiB.
 *
 * The volume verifies all that it reads, but it would take damage in the cache for damage to the volume, and
 * a damaged latest commit for one that a crash cut short. These let the cache notice first, and fetch
 * again. */
#pragma once

#include "fs/base/array.h"
#include "fs/log/storage.h"

enum { DFS_UNIT_LEN = 4096, DFS_SUM_LEN = 8 };

/* Adds the bytes of a sum for each unit of `data`, the last of which may be short. `off` is where `data` lies
 * in the file with that id. */
int dfs_sums_add(struct dfs_array *sums, const void *data, size_t len, uint64_t file_id, uint64_t off);

/* A local file that holds `len` bytes of a published one, from `off` on. */
struct dfs_summed {
    struct dfs_storage *storage;
    const char *path;
    uint64_t file_id, off, len;
};

/* The sums that a read of this range of a local file needs, as a range of the bytes of all its sums. */
struct dfs_sum_range {
    uint64_t off, len;
};

struct dfs_sum_range dfs_sums_for(uint64_t len, uint64_t off);

/* Reads a range of the local file, and checks it against those sums. Returns -EBADMSG if they fail. */
int dfs_summed_read(const struct dfs_summed *local, void *out, size_t len, uint64_t off, const uint8_t *sums);

/* Reads a range of any local file. Returns -ENODATA if that is too short. */
int dfs_local_read(struct dfs_storage *storage, void *out, size_t len, const char *path, uint64_t off);
