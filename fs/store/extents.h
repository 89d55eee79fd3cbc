/* Extents: where each run of a file's chunks lies, and the tags that it must match. These calls keep each
 * segment's count of live bytes, and the count in the inode that they are given. */
#pragma once

#include "fs/log/datalog.h"
#include "fs/store/inodes.h"

/* Chunks that were sealed together. All are full but the last. */
struct dfs_extent {
    uint64_t ino;
    uint64_t first, last;
    uint32_t len;
    struct dfs_place place;
    enum dfs_suite_id suite;
    struct dfs_nonce nonce; /* The first chunk's. */
    const uint8_t *tags;
};

static inline size_t dfs_extent_tags_len(const struct dfs_extent *extent)
{
    return (extent->last - extent->first + 1) * dfs_suite_tags_len(extent->suite);
}

/* The part of an extent that lies within chunks `first` to `last`, which must overlap it. */
struct dfs_extent dfs_extent_slice(const struct dfs_extent *extent, uint64_t first, uint64_t last,
                                   uint32_t chunk_size);

/* Were the two sealed together, and does `after` begin where `before` ends, both in the file and on disk? */
bool dfs_extent_continues(const struct dfs_extent *before, const struct dfs_extent *after,
                          uint32_t chunk_size);

/* Returns 0 for the next extent. Any other value ends the query and becomes its result. The tags last only
 * for the call. */
typedef int dfs_extent_fn(void *context, const struct dfs_extent *extent);

/* Visits, in order, the parts of extents that lie within chunks `first` to `last`. */
int dfs_extent_each(struct dfs_store *store, const struct dfs_inode *inode, uint64_t first, uint64_t last,
                    dfs_extent_fn *visit, void *context);

/* Finds the chunks of the first row that ends at or after `chunk`. Returns -ENOENT if there is none. */
int dfs_extent_next(uint64_t *first, uint64_t *last, struct dfs_store *store, const struct dfs_inode *inode,
                    uint64_t chunk);

/* Visits a segment's extents, in no order that means anything, from the row after `*cursor`. That starts at 0
 * and follows each visit that answers 0. A row that is split between two calls may leave a part behind the
 * cursor, so only the segment's count of live bytes tells whether all were seen. */
int dfs_extent_each_in(uint64_t *cursor, struct dfs_store *store, uint64_t seq, dfs_extent_fn *visit,
                       void *context);

/* Its chunks must be holes. A long extent becomes several rows. */
int dfs_extent_add(struct dfs_store *store, struct dfs_inode *inode, const struct dfs_extent *extent);

/* Makes holes of chunks `first` to `last`. Stops after `max_rows` rows, and then returns 1. */
int dfs_extent_cut(struct dfs_store *store, struct dfs_inode *inode, uint64_t first, uint64_t last,
                   size_t max_rows);

/* Finds the chunk at which the last `rows` rows that end within chunks `first` to `last` begin. Returns
 * -ENOENT if no more than that many end there. */
int dfs_extent_last_rows(uint64_t *begin, struct dfs_store *store, uint64_t ino, uint64_t first,
                         uint64_t last, size_t rows);

/* An extent's bytes have been copied to `to`. Repoints what has not been overwritten since. */
int dfs_extent_move(struct dfs_store *store, const struct dfs_extent *extent, struct dfs_place to);
