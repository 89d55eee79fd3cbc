#include "fs/pages/rescue.h"

#include <errno.h>
#include <stdlib.h>

struct rescue {
    struct dfs_pages *pages;
    uint32_t page_count;
    bool found_any;
};

static int adopt(const struct rescue *rescue, uint32_t page_no, const struct dfs_ref *ref)
{
    struct dfs_meta_segment *segment = dfs_twins_add(&rescue->pages->twins, ref->spot.segment);
    if (!segment)
        return -ENOMEM;
    segment->blocks = dfs_max(segment->blocks, ref->spot.block + 1);
    return dfs_map_set(&rescue->pages->map, page_no, ref);
}

/* `ref` is to a node above `span` pages from `first` on, or with a span of 1 to that page. */
static int adopt_tree(struct rescue *rescue, struct dfs_ref ref, uint32_t first, uint32_t span)
{
    if (!dfs_ref_is_set(&ref) || first >= rescue->page_count)
        return 0;
    if (span == 1) {
        rescue->found_any = true;
        return adopt(rescue, first, &ref);
    }
    uint8_t node[DFS_PAGE_SIZE];
    int err = dfs_twins_read_page(node, &rescue->pages->twins, &ref);
    if (err != -EBADMSG) {
        span /= DFS_MAP_FANOUT;
        for (unsigned i = 0; !err && i < DFS_MAP_FANOUT; i++)
            err = adopt_tree(rescue, dfs_ref_decode(node + i * DFS_REF_LEN), first + i * span, span);
        return err;
    }
    /* A gap in the map would read as zeros. This reference fails, even if the node's file comes back. */
    ref.tag[0] ^= 1;
    err = 0;
    for (uint32_t page_no = first; !err && page_no < dfs_min(first + span, rescue->page_count); page_no++)
        err = adopt(rescue, page_no, &ref);
    return err;
}

int dfs_rescue_checkpoint(struct dfs_pages *pages, const struct dfs_root *root)
{
    struct dfs_array table = {0};
    int err = dfs_twins_read_blob(&table, &pages->twins, root);
    /* Without the table, the line knows just the segments that the map refers to. */
    if (!err || err == -EBADMSG)
        err = dfs_twins_table_decode(&pages->twins, table.items, err ? 0 : table.count);
    free(table.items);
    if (err)
        return err;
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(&pages->twins.segments, cell));)
        ((struct dfs_meta_segment *)cell->item)->live = 0;
    dfs_map_reset(&pages->map, NULL);
    pages->need_checkpoint = true;
    struct rescue rescue = {pages, root->page_count, false};
    err = adopt_tree(&rescue, root->top, 0, DFS_MAX_PAGES);
    return err || rescue.found_any ? err : -EBADMSG;
}
