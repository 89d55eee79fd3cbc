#include "fs/pages/compare.h"

#include "fs/pages/state.h"

static int compare_items(struct dfs_array *page_nos, struct dfs_page_view *views[2],
                         const struct dfs_map_item items[2])
{
    if (dfs_ref_same(&items[0].ref, &items[1].ref))
        return 0;
    if (!items->level)
        return dfs_array_push(page_nos, &items->page_no);
    uint8_t nodes[2][DFS_PAGE_SIZE];
    int err = 0;
    for (unsigned side = 0; !err && side < 2; side++)
        err = dfs_map_nodes_read(nodes[side], &views[side]->nodes, &items[side]);
    for (unsigned i = 0; !err && i < DFS_MAP_FANOUT; i++) {
        struct dfs_map_item children[2] = {dfs_map_child(&items[0], nodes[0], i),
                                           dfs_map_child(&items[1], nodes[1], i)};
        err = compare_items(page_nos, views, children);
    }
    return err;
}

/* The pages that commits since the checkpoint have replaced or patched. */
static int add_overlaid(struct dfs_array *page_nos, const struct dfs_page_view *view)
{
    int err = 0;
    for (size_t i = 0; !err && i < view->map.changes.count; i++)
        err = dfs_array_push(page_nos, &((struct dfs_change *)view->map.changes.items)[i].page_no);
    for (struct dfs_cell *cell = NULL; !err && (cell = dfs_table_next(&view->hot, cell));)
        err = dfs_array_push(page_nos, &((struct dfs_hot_page *)cell->item)->page_no);
    return err;
}

int dfs_pages_compare(struct dfs_array *page_nos, struct dfs_pages *one, struct dfs_pages *other)
{
    struct dfs_page_view *views[2] = {&one->view, &other->view};
    struct dfs_map_item tops[2] = {{views[0]->map.top, DFS_MAP_DEPTH, 0},
                                   {views[1]->map.top, DFS_MAP_DEPTH, 0}};
    int err = compare_items(page_nos, views, tops);
    for (unsigned side = 0; !err && side < 2; side++)
        err = add_overlaid(page_nos, views[side]);
    uint32_t end = dfs_max(views[0]->page_count, views[1]->page_count);
    for (uint32_t page_no = dfs_min(views[0]->page_count, views[1]->page_count); !err && page_no < end;
         page_no++)
        err = dfs_array_push(page_nos, &page_no);
    return err;
}
