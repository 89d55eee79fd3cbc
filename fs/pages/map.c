#include "fs/pages/map.h"

#include <stdlib.h>

/* About 16 MiB, which covers a store of 1.3 GiB. */
enum { MAX_CACHED = 4096 };

struct cached_node {
    struct dfs_ref ref;
    uint8_t bytes[DFS_PAGE_SIZE];
};

void dfs_map_nodes_init(struct dfs_map_nodes *nodes, struct dfs_twins *twins)
{
    *nodes = (struct dfs_map_nodes){.twins = twins};
    pthread_mutex_init(&nodes->lock, NULL);
}

void dfs_map_nodes_destroy(struct dfs_map_nodes *nodes)
{
    dfs_table_clear(&nodes->cached, free);
    pthread_mutex_destroy(&nodes->lock);
}

void dfs_map_nodes_keep(struct dfs_map_nodes *nodes, const struct dfs_map_item *item,
                        const uint8_t node[DFS_PAGE_SIZE])
{
    struct cached_node *spare = malloc(sizeof *spare);
    if (!spare)
        return;
    spare->ref = item->ref;
    memcpy(spare->bytes, node, DFS_PAGE_SIZE);
    struct dfs_table evicted = {0};
    pthread_mutex_lock(&nodes->lock);
    if (nodes->cached.count >= MAX_CACHED) {
        evicted = nodes->cached;
        nodes->cached = (struct dfs_table){0};
    }
    struct dfs_cell *cell = dfs_table_put(&nodes->cached, dfs_map_key(item->level, item->page_no));
    if (cell) {
        struct cached_node *former = cell->item;
        cell->item = spare;
        spare = former;
    }
    pthread_mutex_unlock(&nodes->lock);
    free(spare);
    dfs_table_clear(&evicted, free);
}

/* Copies `len` bytes from `off` in a node. */
static int read_part(uint8_t *out, size_t len, size_t off, struct dfs_map_nodes *nodes,
                     const struct dfs_map_item *item)
{
    if (!dfs_ref_is_set(&item->ref)) {
        memset(out, 0, len);
        return 0;
    }
    pthread_mutex_lock(&nodes->lock);
    const struct cached_node *cached =
        dfs_table_item(&nodes->cached, dfs_map_key(item->level, item->page_no));
    bool hit = cached && dfs_ref_same(&cached->ref, &item->ref);
    if (hit)
        memcpy(out, cached->bytes + off, len);
    pthread_mutex_unlock(&nodes->lock);
    if (hit)
        return 0;
    uint8_t node[DFS_PAGE_SIZE];
    int err = dfs_twins_read_page(node, nodes->twins, &item->ref);
    if (err)
        return err;
    dfs_map_nodes_keep(nodes, item, node);
    memcpy(out, node + off, len);
    return 0;
}

int dfs_map_nodes_read(uint8_t node[DFS_PAGE_SIZE], struct dfs_map_nodes *nodes,
                       const struct dfs_map_item *item)
{
    return read_part(node, DFS_PAGE_SIZE, 0, nodes, item);
}

int dfs_map_nodes_find(struct dfs_map_item *item, struct dfs_map_nodes *nodes, const struct dfs_ref *top)
{
    if (item->page_no >= DFS_MAX_PAGES)
        return -EFBIG;
    struct dfs_map_item at = {*top, DFS_MAP_DEPTH, 0};
    while (at.level > item->level) {
        uint32_t span = dfs_map_span(at.level - 1), index = item->page_no / span % DFS_MAP_FANOUT;
        uint8_t ref[DFS_REF_LEN];
        int err = read_part(ref, sizeof ref, index * sizeof ref, nodes, &at);
        if (err)
            return err;
        at = (struct dfs_map_item){dfs_ref_decode(ref), at.level - 1, at.page_no + index * span};
    }
    item->ref = at.ref;
    return 0;
}

/* The index of the first change to that page or a later one. */
static size_t search(const struct dfs_map *map, uint32_t page_no)
{
    const struct dfs_change *changes = map->changes.items;
    size_t low = 0;
    for (size_t high = map->changes.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (changes[middle].page_no < page_no)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct dfs_ref *dfs_map_changed(const struct dfs_map *map, uint32_t page_no)
{
    const struct dfs_change *changes = map->changes.items;
    size_t at = search(map, page_no);
    return at < map->changes.count && changes[at].page_no == page_no ? &changes[at].ref : NULL;
}

int dfs_map_reserve(struct dfs_map *map, size_t count)
{
    size_t used = map->changes.count;
    int err = 0;
    while (!err && map->changes.capacity < used + count)
        err = dfs_array_push(&map->changes, &(struct dfs_change){0});
    map->changes.count = used;
    return err;
}

int dfs_map_change(struct dfs_map *map, struct dfs_array *roster, const struct dfs_change *change)
{
    int err = dfs_map_reserve(map, 1);
    if (err)
        return err;
    size_t at = search(map, change->page_no);
    struct dfs_change *slot = (struct dfs_change *)map->changes.items + at;
    if (at < map->changes.count && slot->page_no == change->page_no)
        dfs_roster_refer(roster, slot->ref.addr.segment, -1);
    else
        memmove(slot + 1, slot, (map->changes.count++ - at) * sizeof *slot);
    *slot = *change;
    dfs_roster_refer(roster, change->ref.addr.segment, 1);
    return 0;
}

struct walk {
    const struct dfs_map *map;
    struct dfs_map_nodes *nodes;
    dfs_map_visit_fn *visit;
    void *context;
};

static int walk_item(const struct walk *walk, const struct dfs_map_item *item)
{
    if (!dfs_ref_is_set(&item->ref))
        return 0;
    int answer = walk->visit(walk->context, item, !item->level && dfs_map_changed(walk->map, item->page_no));
    if (answer != DFS_WALK_ON || !item->level)
        return answer < 0 ? answer : 0;
    uint8_t node[DFS_PAGE_SIZE];
    int err = dfs_map_nodes_read(node, walk->nodes, item);
    for (unsigned i = 0; !err && i < DFS_MAP_FANOUT; i++) {
        struct dfs_map_item child = dfs_map_child(item, node, i);
        err = walk_item(walk, &child);
    }
    return err;
}

int dfs_map_walk(const struct dfs_map *map, struct dfs_map_nodes *nodes, dfs_map_visit_fn *visit,
                 void *context)
{
    struct dfs_map_item top = {map->top, DFS_MAP_DEPTH, 0};
    int err = walk_item(&(struct walk){map, nodes, visit, context}, &top);
    const struct dfs_change *changes = map->changes.items;
    for (size_t i = 0; err >= 0 && i < map->changes.count; i++)
        err = visit(context, &(struct dfs_map_item){changes[i].ref, 0, changes[i].page_no}, false);
    return err < 0 ? err : 0;
}
