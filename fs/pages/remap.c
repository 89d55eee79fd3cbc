#include "fs/pages/remap.h"

struct progress {
    const struct dfs_remap *remap;
    size_t done; /* Edits. */
};

/* The next edit, if it lies beneath the item or is to the item itself. */
static const struct dfs_map_item *next_edit(const struct progress *progress, const struct dfs_map_item *item)
{
    const struct dfs_array *edits = progress->remap->edits;
    if (progress->done == edits->count)
        return NULL;
    const struct dfs_map_item *edit = (const struct dfs_map_item *)edits->items + progress->done;
    return edit->page_no < item->page_no + dfs_map_span(item->level) ? edit : NULL;
}

/* A lost node can stay as it is unless a page beneath it has changed. If pages beneath it are dropped, their
 * segments stay counted as live, which costs room until a repair. */
static int pass_lost_node(struct progress *progress, const struct dfs_map_item *item)
{
    for (const struct dfs_map_item *edit; (edit = next_edit(progress, item)); progress->done++) {
        if (!edit->level)
            return -EBADMSG;
    }
    return 0;
}

static void remap_page(struct progress *progress, struct dfs_map_item *item)
{
    struct dfs_ref old = item->ref;
    bool changed = item->page_no >= progress->remap->page_count;
    if (changed)
        item->ref = (struct dfs_ref){0};
    for (const struct dfs_map_item *edit; (edit = next_edit(progress, item)); progress->done++) {
        changed |= !edit->level;
        item->ref = edit->level ? item->ref : edit->ref;
    }
    if (changed)
        dfs_roster_refer(progress->remap->roster, old.addr.segment, -1);
}

/* Children come first, so a node is always newer than all that lies beneath it. */
static int remap_node(struct progress *progress, struct dfs_map_item *item)
{
    static const uint8_t empty[DFS_PAGE_SIZE];
    const struct dfs_remap *remap = progress->remap;
    bool cut = remap->page_count < remap->old_page_count && dfs_ref_is_set(&item->ref) &&
               remap->page_count < item->page_no + dfs_map_span(item->level);
    if (!cut && !next_edit(progress, item))
        return 0;
    uint8_t node[DFS_PAGE_SIZE];
    int err = dfs_map_nodes_read(node, remap->nodes, item);
    if (err)
        return err == -EBADMSG ? pass_lost_node(progress, item) : err;
    for (unsigned i = 0; !err && i < DFS_MAP_FANOUT; i++) {
        struct dfs_map_item child = dfs_map_child(item, node, i);
        if (child.level)
            err = remap_node(progress, &child);
        else
            remap_page(progress, &child);
        dfs_ref_encode(node + i * DFS_REF_LEN, &child.ref);
    }
    dfs_roster_refer(remap->roster, item->ref.addr.segment, -1);
    item->ref = (struct dfs_ref){0};
    if (err || memcmp(node, empty, sizeof empty) == 0 ||
        (err = remap->write(remap->context, &item->ref, node)))
        return err;
    dfs_roster_refer(remap->roster, item->ref.addr.segment, 1);
    dfs_map_nodes_keep(remap->nodes, item, node);
    return 0;
}

int dfs_remap_write(struct dfs_ref *top, const struct dfs_remap *remap)
{
    struct dfs_map_item item = {*top, DFS_MAP_DEPTH, 0};
    int err = remap_node(&(struct progress){remap, 0}, &item);
    *top = item.ref;
    return err;
}
