/* The pages that are written and not committed yet. Every call is safe from any thread. */
#pragma once

#include <pthread.h>

#include "fs/base/table.h"
#include "fs/pages/scratch.h"

struct dfs_dirty {
    /* Guards the rest. Only the thread that commits changes what is frozen, so it may read that without the
     * lock. No other lock is taken under it. */
    pthread_mutex_t lock;
    struct dfs_table pending, frozen; /* Pages, by their number plus one. */
    const struct dfs_scratch *base;   /* If not NULL, frozen pages too, beneath those. */
    uint32_t page_count, frozen_count;
};

void dfs_dirty_init(struct dfs_dirty *dirty, uint32_t page_count);
void dfs_dirty_destroy(struct dfs_dirty *dirty);

/* Returns 1 if it has the page, 0 if not, or an error. */
int dfs_dirty_read(uint8_t page[DFS_PAGE_SIZE], struct dfs_dirty *dirty, uint32_t page_no);

/* These are what the calls of pages.h with the same verbs do. */
int dfs_dirty_write(struct dfs_dirty *dirty, uint32_t page_no, const uint8_t page[DFS_PAGE_SIZE]);
void dfs_dirty_truncate(struct dfs_dirty *dirty, uint32_t page_count);
void dfs_dirty_discard(struct dfs_dirty *dirty);
void dfs_dirty_replace(struct dfs_dirty *dirty, const struct dfs_scratch *scratch);
int dfs_dirty_freeze(struct dfs_dirty *dirty);

/* The length in pages. Sets how many are written and not frozen, unless `pending` is NULL. */
uint32_t dfs_dirty_count(size_t *pending, struct dfs_dirty *dirty);

/* For the thread that commits. NULL if that page is not in the table of frozen ones. */
static inline const uint8_t *dfs_dirty_frozen(const struct dfs_dirty *dirty, uint32_t page_no)
{
    return dfs_table_item(&dirty->frozen, page_no + UINT64_C(1));
}

/* Drops the frozen pages, once the view has them. */
void dfs_dirty_committed(struct dfs_dirty *dirty);
