#include "fs/pages/map.h"

#include <errno.h>
#include <stdlib.h>

/* About 19 MiB, which covers a store of 1.3 GiB. */
enum { MAX_LOADED = 4096 };

struct dfs_map_node {
    uint8_t page[DFS_PAGE_SIZE];
    struct dfs_map_node *children[DFS_MAP_FANOUT];
    bool dirty; /* Then so are its ancestors. */
};

/* Where a node's or a page's reference is kept, and the node too once it is loaded. */
struct link {
    uint8_t *ref;
    struct dfs_map_node **node;
};

static struct link top_link(struct dfs_map *map)
{
    return (struct link){map->top_ref, &map->top};
}

static struct link child_link(struct dfs_map_node *node, unsigned index)
{
    return (struct link){node->page + index * DFS_REF_LEN, &node->children[index]};
}

static uint32_t pages_beneath(unsigned level)
{
    uint32_t count = 1;
    while (level--)
        count *= DFS_MAP_FANOUT;
    return count;
}

static void unload(struct dfs_map *map, struct dfs_map_node **slot, bool dirty_too)
{
    struct dfs_map_node *node = *slot;
    if (!node)
        return;
    for (unsigned i = 0; i < DFS_MAP_FANOUT; i++)
        unload(map, &node->children[i], dirty_too);
    if (dirty_too || !node->dirty) {
        free(node);
        *slot = NULL;
        map->loaded--;
    }
}

void dfs_map_reset(struct dfs_map *map, const struct dfs_ref *top)
{
    unload(map, &map->top, true);
    dfs_ref_encode(map->top_ref, top ? top : &(struct dfs_ref){0});
}

static int load(struct dfs_map *map, struct link link)
{
    if (*link.node)
        return 0;
    struct dfs_map_node *node = calloc(1, sizeof *node);
    if (!node)
        return -ENOMEM;
    struct dfs_ref ref = dfs_ref_decode(link.ref);
    int err = dfs_ref_is_set(&ref) ? dfs_twins_read_page(node->page, map->twins, &ref) : 0;
    if (err) {
        free(node);
        return err;
    }
    *link.node = node;
    map->loaded++;
    return 0;
}

static int descend(struct link *link, struct dfs_map *map, uint32_t page_no, bool dirty)
{
    if (page_no >= DFS_MAX_PAGES)
        return -EFBIG;
    *link = top_link(map);
    for (unsigned level = DFS_MAP_DEPTH; level--;) {
        int err = load(map, *link);
        if (err)
            return err;
        (*link->node)->dirty |= dirty;
        *link = child_link(*link->node, page_no / pages_beneath(level) % DFS_MAP_FANOUT);
    }
    return 0;
}

int dfs_map_get(struct dfs_ref *ref, struct dfs_map *map, uint32_t page_no)
{
    if (map->loaded > MAX_LOADED && map->loaded > 2 * dfs_map_dirty(map))
        unload(map, &map->top, false);
    struct link link;
    int err = descend(&link, map, page_no, false);
    if (!err)
        *ref = dfs_ref_decode(link.ref);
    return err;
}

static void replace_ref(struct dfs_map *map, uint8_t *stored, const struct dfs_ref *ref)
{
    struct dfs_meta_segment *from = dfs_twins_find(map->twins, dfs_spot_decode(stored).segment);
    struct dfs_meta_segment *to = dfs_twins_find(map->twins, ref->spot.segment);
    if (from)
        from->live--;
    if (to)
        to->live++;
    dfs_ref_encode(stored, ref);
}

int dfs_map_set(struct dfs_map *map, uint32_t page_no, const struct dfs_ref *ref)
{
    struct link link;
    int err = descend(&link, map, page_no, true);
    if (!err)
        replace_ref(map, link.ref, ref);
    return err;
}

static size_t count_dirty(const struct dfs_map_node *node)
{
    if (!node || !node->dirty)
        return 0;
    size_t count = 1;
    for (unsigned i = 0; i < DFS_MAP_FANOUT; i++)
        count += count_dirty(node->children[i]);
    return count;
}

size_t dfs_map_dirty(const struct dfs_map *map)
{
    return count_dirty(map->top);
}

static int flush(struct dfs_map *map, struct link link, dfs_map_write_fn *write, void *context)
{
    static const uint8_t empty[DFS_PAGE_SIZE];
    struct dfs_map_node *node = *link.node;
    if (!node || !node->dirty)
        return 0;
    int err = 0;
    for (unsigned i = 0; !err && i < DFS_MAP_FANOUT; i++)
        err = flush(map, child_link(node, i), write, context);
    struct dfs_ref ref = {0};
    if (!err && memcmp(node->page, empty, sizeof empty) != 0)
        err = write(context, &ref, node->page);
    if (!err)
        replace_ref(map, link.ref, &ref);
    return err;
}

int dfs_map_flush(struct dfs_ref *top, struct dfs_map *map, dfs_map_write_fn *write, void *context)
{
    int err = flush(map, top_link(map), write, context);
    *top = dfs_ref_decode(map->top_ref);
    return err;
}

static void settle(struct dfs_map_node *node)
{
    if (!node || !node->dirty)
        return;
    node->dirty = false;
    for (unsigned i = 0; i < DFS_MAP_FANOUT; i++)
        settle(node->children[i]);
}

void dfs_map_settle(struct dfs_map *map)
{
    settle(map->top);
}

struct walk {
    struct dfs_map *map;
    int (*visit)(void *context, const struct dfs_map_item *item);
    void *context;
};

static int walk_link(const struct walk *walk, struct link link, unsigned level, uint32_t page_no)
{
    struct dfs_map_item item = {dfs_ref_decode(link.ref), level, page_no};
    int answer = dfs_ref_is_set(&item.ref) ? walk->visit(walk->context, &item) : DFS_WALK_SKIP;
    if (answer < 0 || !level)
        return answer < 0 ? answer : 0;
    bool was_loaded = *link.node != NULL;
    if (answer == DFS_WALK_SKIP && !(was_loaded && (*link.node)->dirty))
        return 0;
    int err = load(walk->map, link);
    if (err)
        return err;
    struct dfs_map_node *node = *link.node;
    node->dirty |= answer == DFS_WALK_REWRITE;
    for (unsigned i = 0; !err && i < DFS_MAP_FANOUT; i++) {
        err = walk_link(walk, child_link(node, i), level - 1, page_no + i * pages_beneath(level - 1));
        node->dirty |= node->children[i] && node->children[i]->dirty;
    }
    if (!was_loaded)
        unload(walk->map, link.node, false);
    return err;
}

int dfs_map_walk(struct dfs_map *map, int (*visit)(void *context, const struct dfs_map_item *item),
                 void *context)
{
    return walk_link(&(struct walk){map, visit, context}, top_link(map), DFS_MAP_DEPTH, 0);
}
