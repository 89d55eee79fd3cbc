/* The page map: a tree of sealed pages that holds a reference to each page of the store. Its nodes are loaded
 * when first needed. It keeps every meta segment's count of live blocks. It has no lock. */
#pragma once

#include "fs/pages/twins.h"

enum {
    DFS_MAP_FANOUT = DFS_PAGE_SIZE / DFS_REF_LEN,
    DFS_MAP_DEPTH = 4,
    DFS_MAX_PAGES = DFS_MAP_FANOUT * DFS_MAP_FANOUT * DFS_MAP_FANOUT * DFS_MAP_FANOUT,
};

struct dfs_map_node;

struct dfs_map {
    struct dfs_twins *twins;
    uint8_t top_ref[DFS_REF_LEN];
    struct dfs_map_node *top;
    size_t loaded; /* Nodes in memory. */
};

/* Drops all that is in memory, and starts again from a checkpoint's top, or from nothing for NULL. */
void dfs_map_reset(struct dfs_map *map, const struct dfs_ref *top);

/* A page that was never written has a reference that is not set. */
int dfs_map_get(struct dfs_ref *ref, struct dfs_map *map, uint32_t page_no);
int dfs_map_set(struct dfs_map *map, uint32_t page_no, const struct dfs_ref *ref);

/* How many nodes dfs_map_flush() would write now. */
size_t dfs_map_dirty(const struct dfs_map *map);

typedef int dfs_map_write_fn(void *context, struct dfs_ref *ref, const uint8_t page[DFS_PAGE_SIZE]);

/* Writes each changed node, children first. They stay changed until dfs_map_settle(), so that a commit
 * that fails can be made again. */
int dfs_map_flush(struct dfs_ref *top, struct dfs_map *map, dfs_map_write_fn *write, void *context);
void dfs_map_settle(struct dfs_map *map);

enum dfs_walk { DFS_WALK_ON, DFS_WALK_SKIP, DFS_WALK_REWRITE };

struct dfs_map_item {
    struct dfs_ref ref;
    unsigned level;   /* 0 for a page of the store, and up to DFS_MAP_DEPTH for the nodes above it. */
    uint32_t page_no; /* The first beneath it. */
};

/* Visits each node before what lies beneath it. For a node, the answer may be DFS_WALK_SKIP, to stay out
 * unless it has changed, or DFS_WALK_REWRITE, to mark it changed. A negative answer ends the walk. */
int dfs_map_walk(struct dfs_map *map, int (*visit)(void *context, const struct dfs_map_item *item),
                 void *context);
