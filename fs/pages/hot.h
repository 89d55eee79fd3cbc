/* The hot pages: the committed contents of the few pages that commits with notes have changed lately. A later
 * change to one of them can be stored as patches. It is a table of struct dfs_hot_page, and has no lock. */
#pragma once

#include "fs/base/table.h"
#include "fs/pages/ref.h"

struct dfs_hot_page {
    uint32_t page_no;
    bool patched;        /* The page that the map refers to is older, so this copy must stay. */
    uint64_t generation; /* Of the commit that last changed it. */
    uint8_t bytes[DFS_PAGE_SIZE];
};

struct dfs_hot_page *dfs_hot_find(const struct dfs_table *hot, uint32_t page_no);

/* Adds a page, with its contents left to the caller. NULL if memory ran out. */
struct dfs_hot_page *dfs_hot_add(struct dfs_table *hot, uint32_t page_no);

/* The same within the table's bound, for which it drops the oldest page that is not patched. NULL if it
 * cannot. */
struct dfs_hot_page *dfs_hot_admit(struct dfs_table *hot, uint32_t page_no);

void dfs_hot_drop(struct dfs_table *hot, uint32_t page_no);

size_t dfs_hot_patched(const struct dfs_table *hot);
