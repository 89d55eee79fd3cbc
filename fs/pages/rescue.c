#include "fs/pages/rescue.h"

#include <stdlib.h>

struct rescue {
    struct dfs_page_view *view;
    uint32_t page_count;
    bool found_any;
};

static int adopt(struct dfs_page_view *view, const struct dfs_change *change)
{
    struct dfs_meta_segment *segment = dfs_roster_add(&view->roster, change->ref.addr.segment);
    if (!segment)
        return -ENOMEM;
    segment->blocks = dfs_max(segment->blocks, change->ref.addr.block + 1);
    return dfs_map_change(&view->map, &view->roster, change);
}

int dfs_rescue_give_up(struct dfs_page_view *view, uint32_t page_no, struct dfs_ref ref)
{
    memset(ref.tag, 0, sizeof ref.tag);
    return adopt(view, &(struct dfs_change){page_no, ref});
}

static int adopt_item(void *context, const struct dfs_map_item *item, bool replaced)
{
    (void)replaced;
    struct rescue *rescue = context;
    if (item->page_no >= rescue->page_count)
        return DFS_WALK_SKIP;
    if (!item->level) {
        rescue->found_any = true;
        return adopt(rescue->view, &(struct dfs_change){item->page_no, item->ref});
    }
    uint8_t node[DFS_PAGE_SIZE];
    int err = dfs_map_nodes_read(node, &rescue->view->nodes, item);
    if (err != -EBADMSG)
        return err;
    uint32_t end = dfs_min(item->page_no + dfs_map_span(item->level), rescue->page_count);
    err = 0;
    for (uint32_t page_no = item->page_no; !err && page_no < end; page_no++)
        err = dfs_rescue_give_up(rescue->view, page_no, item->ref);
    return err ? err : DFS_WALK_SKIP;
}

int dfs_rescue_checkpoint(struct dfs_page_view *view, const struct dfs_root *root)
{
    struct dfs_array table = {0};
    int err = dfs_twins_read_blob(&table, &view->twins, root);
    /* Without the table, the line knows just the segments that the map refers to. */
    if (!err || err == -EBADMSG)
        err = dfs_roster_decode(&view->roster, table.items, err ? 0 : table.count);
    free(table.items);
    if (err)
        return err;
    for (size_t i = 0; i < view->roster.count; i++)
        dfs_roster_at(&view->roster, i)->live = 0;
    view->map.top = (struct dfs_ref){0};
    view->map.changes.count = 0;
    struct rescue rescue = {view, root->page_count, false};
    err = dfs_map_walk(&(struct dfs_map){.top = root->top}, &view->nodes, adopt_item, &rescue);
    return err || rescue.found_any ? err : -EBADMSG;
}
