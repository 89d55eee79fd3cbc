/* Reading every live block of the meta log from each twin, for the checker. */
#pragma once

#include "fs/pages/pages.h"

struct dfs_twin_findings {
    struct dfs_meta_segment segment;
    bool needed;         /* Otherwise a mount may have been deleting it. */
    uint32_t referenced; /* The blocks that the map was seen to refer to. */
    uint32_t bad[2];     /* For each twin: blocks that it must hold, and does not. */
    uint32_t lagging[2]; /* The same for blocks newer than the head, which a crash may leave in one twin. */
};

struct dfs_page_findings {
    struct dfs_array segments;       /* struct dfs_twin_findings, in order. The caller frees them. */
    uint64_t lost_pages, lost_nodes; /* In neither twin. */
    bool miscounted;                 /* The table of segments disagrees with the map. */
};

/* Fails if a block is good in neither twin and the disk would not read one of them. No other call may be
 * under way. */
int dfs_pages_verify(struct dfs_page_findings *findings, struct dfs_pages *pages,
                     void (*progress)(void *context, uint64_t done, uint64_t total), void *context);
