/* Reading every block of the meta log that the commit or its snapshots need, once from each twin. */
#pragma once

#include "fs/pages/pages.h"

struct dfs_twin_findings {
    struct dfs_meta_segment segment;
    bool needed;         /* Otherwise a mount may have been deleting it. */
    uint32_t referenced; /* The blocks that the map was seen to refer to. */
    uint32_t bad[2];     /* For each twin: blocks that it must hold, and does not. */
    uint32_t lagging[2]; /* The same for blocks newer than the head, which a crash may leave in one twin. */
    uint32_t lost;       /* Of the bad ones: blocks that snapshots need, and that neither twin has. */
};

struct dfs_snapshot_findings {
    uint64_t id;
    uint64_t lost_pages; /* In neither twin, or beneath a node that is in neither. */
    bool unreadable;     /* A block is good in neither twin, and the disk would not read one of them. */
};

struct dfs_page_findings {
    struct dfs_array segments;       /* struct dfs_twin_findings, in order. */
    uint64_t lost_pages, lost_nodes; /* In neither twin. */
    bool miscounted;                 /* The table of segments disagrees with the map. */

    struct dfs_array snapshots; /* struct dfs_snapshot_findings, for those that lack a block. */
    struct dfs_array
        unheld; /* struct dfs_segment_id: a snapshot needs it, and the catalog does not say so. */
};

/* Leaves them empty. */
void dfs_page_findings_free(struct dfs_page_findings *findings);

/* Free the findings even after an error. Fails if a live block is good in neither twin and the disk would not
 * read one of them. No other call may be under way. */
int dfs_pages_verify(struct dfs_page_findings *findings, struct dfs_pages *pages,
                     void (*progress)(void *context, uint64_t done, uint64_t total), void *context);
