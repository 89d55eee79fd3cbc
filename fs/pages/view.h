/* A view: the store's pages as of one commit. It only reads, and knows nothing of a writer. A writer that is
 * attached to it moves it on to each new commit. */
#pragma once

#include "fs/base/health.h"
#include "fs/pages/head.h"
#include "fs/pages/hot.h"
#include "fs/pages/map.h"
#include "fs/pages/shelf.h"

struct dfs_page_view {
    struct dfs_twins twins;
    struct dfs_map_nodes nodes;
    struct dfs_health *health; /* Or NULL. */
    bool of_snapshot;          /* Its roster's counts of live blocks are then only near the truth. */

    /* Guards the rest, and is never held while the disk is used. Once a view is open, only the thread that
     * commits changes these, so it may read them without the lock. The roster is the exception: any thread
     * may mark a segment as damaged, or forget one. */
    pthread_mutex_t lock;
    struct dfs_map map;
    struct dfs_table hot;
    struct dfs_array roster;
    uint64_t log_blocks; /* In one twin of all the roster's segments. */
    struct dfs_shelf shelf;
    /* At the last checkpoint: the live blocks, and the dead ones in segments that snapshots hold. */
    uint64_t live_blocks, pinned_blocks;

    struct dfs_head tip; /* The commit that it shows. These fields are its root's: */
    uint32_t page_count;
    uint64_t discount;
    struct dfs_features features;
    struct dfs_stamp stamp;
    bool noted, closing;

    uint64_t checkpoint_generation; /* Of the last checkpoint up to the tip. */
    struct dfs_head head;           /* Both twins are durable up to here. Generation 0 if no head says so. */
    uint64_t fallback_generation;   /* Of the checkpoint before the head's, or 0 if that is not known. */
};

/* A view of a store with no page and no commit. */
void dfs_page_view_init(struct dfs_page_view *view, struct dfs_handles *handles,
                        const struct dfs_identity *identity, struct dfs_health *health);
void dfs_page_view_destroy(struct dfs_page_view *view);

/* Sets the reference of the item at that position, as the map has it now. */
int dfs_page_view_find(struct dfs_map_item *item, struct dfs_page_view *view);

/* A page that was never written reads as zeros. Returns -EBADMSG if neither twin holds it whole. */
int dfs_page_view_read(uint8_t page[DFS_PAGE_SIZE], struct dfs_page_view *view, uint32_t page_no);

/* Reports to the volume's health that a page or a node is lost from both twins. */
void dfs_page_view_report_loss(struct dfs_page_view *view);

/* Marks a segment as damaged. Returns true if that is news, and the segment is finished. */
bool dfs_page_view_distrust(struct dfs_page_view *view, struct dfs_segment_id id);

/* Adds a struct dfs_meta_segment for each segment, in order, with `needed` set. */
int dfs_page_view_segments(struct dfs_array *segments, struct dfs_page_view *view);

/* Fills an empty manifest for the tip, with the rows and ancestors of `more` unless that is NULL. No commit
 * may be made meanwhile. */
int dfs_page_view_manifest(struct dfs_manifest *manifest, struct dfs_page_view *view,
                           const struct dfs_manifest *more);

/* Under the lock, once the shelf or the roster has been replaced: sets `pinned` and `shelved` in the roster.
 * It cannot fail if the roster has every segment that the shelf names. */
int dfs_page_view_mark_pins(struct dfs_page_view *view);

/* Under the lock: makes a root the tip, and lays its changes over the map. The caller sees to a checkpoint's
 * map and roster first, and to the hot pages. It cannot fail if the roster has the root's segment and
 * dfs_map_reserve() has covered the changes. */
int dfs_page_view_advance(struct dfs_page_view *view, const struct dfs_root *root);
