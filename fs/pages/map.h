/* The page map says where each page of the store lies. It is the last checkpoint's tree of sealed nodes, with
 * the changes of the commits since then laid over it. A node never changes, so whoever has copied the top can
 * go down the tree without a lock. */
#pragma once

#include "fs/base/table.h"
#include "fs/pages/roster.h"
#include "fs/pages/twins.h"

enum {
    DFS_MAP_FANOUT = DFS_PAGE_SIZE / DFS_REF_LEN,
    DFS_MAP_DEPTH = 4,
    DFS_MAX_PAGES = DFS_MAP_FANOUT * DFS_MAP_FANOUT * DFS_MAP_FANOUT * DFS_MAP_FANOUT,
};

/* A page of the store, or a node. */
struct dfs_map_item {
    struct dfs_ref ref;
    unsigned level;   /* 0 for a page of the store, and up to DFS_MAP_DEPTH for the nodes above it. */
    uint32_t page_no; /* The first beneath it. */
};

/* How many pages lie beneath an item of that level. */
static inline uint32_t dfs_map_span(unsigned level)
{
    uint32_t count = 1;
    while (level--)
        count *= DFS_MAP_FANOUT;
    return count;
}

/* Stands for an item's position in the tree, as a key of a table. */
static inline uint64_t dfs_map_key(unsigned level, uint32_t page_no)
{
    return ((uint64_t)level << 32 | page_no) + 1;
}

static inline struct dfs_map_item dfs_map_child(const struct dfs_map_item *parent,
                                                const uint8_t node[DFS_PAGE_SIZE], unsigned index)
{
    return (struct dfs_map_item){dfs_ref_decode(node + index * DFS_REF_LEN), parent->level - 1,
                                 parent->page_no + index * dfs_map_span(parent->level - 1)};
}

/* The nodes that were used lately. Every call is safe from any thread, and reads the disk without a lock. */
struct dfs_map_nodes {
    struct dfs_twins *twins;
    pthread_mutex_t lock; /* Guards the table. No other lock is taken under it. */
    struct dfs_table cached;
};

void dfs_map_nodes_init(struct dfs_map_nodes *nodes, struct dfs_twins *twins);
void dfs_map_nodes_destroy(struct dfs_map_nodes *nodes);

/* A node whose reference is not set reads as zeros. */
int dfs_map_nodes_read(uint8_t node[DFS_PAGE_SIZE], struct dfs_map_nodes *nodes,
                       const struct dfs_map_item *item);
/* Keeps a node that was just written, if there is memory for it. */
void dfs_map_nodes_keep(struct dfs_map_nodes *nodes, const struct dfs_map_item *item,
                        const uint8_t node[DFS_PAGE_SIZE]);

/* Sets the reference of the item at that position in the tree. It is not set if nothing was written there. */
int dfs_map_nodes_find(struct dfs_map_item *item, struct dfs_map_nodes *nodes, const struct dfs_ref *top);

/* It has no lock. */
struct dfs_map {
    struct dfs_ref top;
    struct dfs_array changes; /* struct dfs_change, in the order of their pages. */
};

/* NULL unless the page has changed since the checkpoint. */
const struct dfs_ref *dfs_map_changed(const struct dfs_map *map, uint32_t page_no);

/* Reserves memory, so that the next `count` calls of dfs_map_change() cannot fail. */
int dfs_map_reserve(struct dfs_map *map, size_t count);
/* Lays a change over the map, and keeps the roster's counts. */
int dfs_map_change(struct dfs_map *map, struct dfs_array *roster, const struct dfs_change *change);

enum dfs_walk { DFS_WALK_ON, DFS_WALK_SKIP };

/* `replaced` says that the item is a page of the tree with a change laid over it. For a node, the answer
 * DFS_WALK_SKIP keeps the walk out of it. A negative answer ends the walk. */
typedef int dfs_map_visit_fn(void *context, const struct dfs_map_item *item, bool replaced);

/* Visits each node before what lies beneath it, and then the changes. */
int dfs_map_walk(const struct dfs_map *map, struct dfs_map_nodes *nodes, dfs_map_visit_fn *visit,
                 void *context);
