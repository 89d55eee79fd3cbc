/* Writing a checkpoint's tree: new nodes along the paths that changed, which share the rest with the old. */
#pragma once

#include "fs/pages/map.h"

struct dfs_remap {
    struct dfs_map_nodes *nodes;
    /* struct dfs_map_item, in the order of `page_no`: each page that has a new reference, which the roster
     * counts already, and each node that should be written again even if nothing beneath it has changed. */
    const struct dfs_array *edits;
    uint32_t old_page_count, page_count; /* The pages between them are dropped. */
    struct dfs_array *roster;            /* Its counts follow the tree. */
    int (*write)(void *context, struct dfs_ref *ref, const uint8_t node[DFS_PAGE_SIZE]);
    void *context;
};

/* Replaces `top`. Returns -EBADMSG if a node that has to change is lost. */
int dfs_remap_write(struct dfs_ref *top, const struct dfs_remap *remap);
