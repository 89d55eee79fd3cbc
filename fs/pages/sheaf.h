/* A sheaf: pages outside the map that a checkpoint's root leads to, by way of a tree of index pages. Each
 * page is written to two blocks, so the sheaf survives a block that is lost from both twins. A new version
 * shares the pages that have not changed with the old. It has no lock. */
#pragma once

#include "fs/pages/twins.h"

struct dfs_sheaf_page {
    struct dfs_ref_pair pair;
    enum { DFS_BOTH_BLOCKS, DFS_ONE_BLOCK, DFS_NO_BLOCK } found; /* With none, the bytes are zeros. */
    uint8_t bytes[DFS_PAGE_SIZE];
};

/* A zeroed sheaf is empty. */
struct dfs_sheaf {
    size_t count;           /* Pages of contents. */
    struct dfs_array pages; /* struct dfs_sheaf_page: those, then each level of the index up to the top. */
};

static inline struct dfs_sheaf_page *dfs_sheaf_at(const struct dfs_sheaf *sheaf, size_t index)
{
    return (struct dfs_sheaf_page *)sheaf->pages.items + index;
}

/* All zeros if the sheaf is empty. */
struct dfs_ref_pair dfs_sheaf_top(const struct dfs_sheaf *sheaf);

/* Fills an empty sheaf. A page that is lost is marked, and is no error. */
int dfs_sheaf_read(struct dfs_sheaf *sheaf, struct dfs_twins *twins, const struct dfs_ref_pair *top,
                   size_t count);

struct dfs_sheaf_sink {
    int (*write)(void *context, struct dfs_ref *ref, const uint8_t page[DFS_PAGE_SIZE]);
    bool (*must_leave)(void *context, struct dfs_segment_id id); /* No page is to stay in that segment. */
    void *context;
};

/* Fills an empty sheaf with `count` pages, and writes those that `old` does not have. */
int dfs_sheaf_write(struct dfs_sheaf *sheaf, const struct dfs_sheaf *old, const uint8_t *pages, size_t count,
                    const struct dfs_sheaf_sink *sink);

void dfs_sheaf_clear(struct dfs_sheaf *sheaf);
