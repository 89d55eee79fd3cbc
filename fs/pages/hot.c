#include "fs/pages/hot.h"

#include <stdlib.h>

enum { MAX_HOT_PAGES = 128 };

struct dfs_hot_page *dfs_hot_find(const struct dfs_table *hot, uint32_t page_no)
{
    return dfs_table_item(hot, page_no + UINT64_C(1));
}

struct dfs_hot_page *dfs_hot_add(struct dfs_table *hot, uint32_t page_no)
{
    struct dfs_hot_page *page = calloc(1, sizeof *page);
    struct dfs_cell *cell = page ? dfs_table_put(hot, page_no + UINT64_C(1)) : NULL;
    if (!cell) {
        free(page);
        return NULL;
    }
    page->page_no = page_no;
    cell->item = page;
    return page;
}

struct dfs_hot_page *dfs_hot_admit(struct dfs_table *hot, uint32_t page_no)
{
    const struct dfs_hot_page *oldest = NULL;
    for (struct dfs_cell *cell = NULL; hot->count >= MAX_HOT_PAGES && (cell = dfs_table_next(hot, cell));) {
        const struct dfs_hot_page *page = cell->item;
        if (!page->patched && (!oldest || page->generation < oldest->generation))
            oldest = page;
    }
    if (oldest)
        dfs_hot_drop(hot, oldest->page_no);
    return hot->count < MAX_HOT_PAGES ? dfs_hot_add(hot, page_no) : NULL;
}

void dfs_hot_drop(struct dfs_table *hot, uint32_t page_no)
{
    struct dfs_cell *cell = dfs_table_find(hot, page_no + UINT64_C(1));
    if (!cell)
        return;
    free(cell->item);
    dfs_table_remove(hot, cell);
}

size_t dfs_hot_patched(const struct dfs_table *hot)
{
    size_t count = 0;
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(hot, cell));)
        count += ((const struct dfs_hot_page *)cell->item)->patched;
    return count;
}
