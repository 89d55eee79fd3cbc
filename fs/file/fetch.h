/* The one way from extents to verified bytes: for reads, the cleaner, the checker and extraction. A fetch
 * gathers extents of any files, reads them in as few pieces as it can, and opens them as one job of the
 * engine's. It belongs to one thread. */
#pragma once

#include "fs/file/shared.h"

struct dfs_fetched {
    struct dfs_extent extent; /* Rows that were sealed as one batch have become one again. */
    uint32_t chunk_size;
    struct dfs_file_nonce file_nonce;
    uint8_t *plain, *sealed;
    int err; /* Its own result. dfs_is_loss() tells damage from an error that may pass. */
};

/* Set `fs`, and zero the rest. */
struct dfs_fetch {
    struct dfs_fs *fs;
    struct dfs_array items;      /* struct dfs_fetched */
    struct dfs_array tags;       /* The items' tags, end to end. */
    struct dfs_opening *opening; /* While its job is with the engine. */
};

/* Copies the extent with its tags, and pins its segment. It does no I/O, so where a cleaner may run, call it
 * under the same hold of the filesystem's lock that found the extent. `sealed` may equal `plain`; if it does
 * not, the ciphertext stays there. */
int dfs_fetch_add(struct dfs_fetch *fetch, const struct dfs_inode *inode, const struct dfs_extent *extent,
                  uint8_t *plain, uint8_t *sealed);

/* The steps of a fetch. The last returns the first error of any item. An item with an error leaves nothing in
 * `plain` that may be used. */
void dfs_fetch_read(struct dfs_fetch *fetch);
void dfs_fetch_submit(struct dfs_fetch *fetch);
int dfs_fetch_complete(struct dfs_fetch *fetch);

DFS_MUST_CHECK static inline int dfs_fetch_run(struct dfs_fetch *fetch)
{
    dfs_fetch_read(fetch);
    dfs_fetch_submit(fetch);
    return dfs_fetch_complete(fetch);
}

/* Unpins and frees all, and leaves the fetch empty. */
void dfs_fetch_clear(struct dfs_fetch *fetch);

/* In words, why an item failed. */
const char *dfs_fetch_fault(int err);
