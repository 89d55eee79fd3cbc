/* A draft: the blocks of one commit. They are its pages, then either a note or the changed nodes and the
 * table of segments, and then its root. Writing it changes nothing in the view, so a failure leaves nothing
 * to undo. */
#pragma once

#include "fs/log/writer.h"
#include "fs/pages/dirty.h"
#include "fs/pages/moves.h"

struct dfs_draft {
    struct dfs_page_view *view;
    struct dfs_dirty *dirty;
    const struct dfs_writer_keys *keys;
    struct dfs_segment_writer *segment;
    struct dfs_block_addr start;
    const struct dfs_table *moves[2]; /* For a checkpoint. Either may be NULL. */
    struct dfs_catalog *catalog;      /* For a checkpoint. */
    const void *note;
    size_t note_len;
    struct dfs_root root; /* The caller fills in all that is not about pages. */

    /* The rest starts as zeros, and is draft.c's. */
    struct dfs_array blocks; /* Sealed, and not appended yet. */
    uint32_t appended;
    struct dfs_nonce nonce;
    struct dfs_array edits;  /* A checkpoint's, for struct dfs_remap. */
    struct dfs_array roster; /* As it will be after a checkpoint. */
    struct dfs_shelf shelf;  /* If `reshelved`, it takes the place of the view's. */
    bool reshelved;
    bool touched_disk;
};

/* Appends the commit to both twins, in one call unless it is large. Returns -EBADMSG if a node of the map
 * that has to change is lost. */
int dfs_draft_write(struct dfs_draft *draft);

/* Once the commit is durable: moves the view on to it, and drops the frozen pages. */
void dfs_draft_publish(struct dfs_draft *draft);

void dfs_draft_free(struct dfs_draft *draft);
