/* What the parts of the page store share. */
#pragma once

#include <pthread.h>

#include "fs/pages/pages.h"

/* The meta segment that this mount is appending to. */
struct dfs_open_segment {
    struct dfs_meta_segment *segment; /* NULL: none. */
    struct dfs_handle *files[2];
    struct dfs_checksum *checksum;
    uint32_t blocks; /* Appended to both twins. */
    bool has_commit;
};

struct dfs_pages {
    struct dfs_storage *storage;
    const struct dfs_identity *identity;
    struct dfs_pages_options options;
    struct dfs_array notes; /* Bytes, from opening until they are taken. */
    bool broken_chain;

    /* The committer's alone. */
    struct dfs_mount_keys keys;
    struct dfs_open_segment open;
    struct dfs_array manifest; /* struct dfs_manifest_row */
    uint64_t next_seq, next_generation;
    bool opened;          /* This mount's opening commit is made. */
    bool need_checkpoint; /* The map has changes that no list of pages describes. */
    bool noted;           /* The last commit had a note. */
    int failed;           /* The error that ended all commits, or 0. */

    pthread_mutex_t
        lock; /* Guards the rest. The committer alone changes `frozen`, `base`, `tip` and `head`. */
    struct dfs_twins twins;
    struct dfs_map map;
    struct dfs_table pending, frozen; /* Pages, by their number plus one. */
    const struct dfs_scratch *base;   /* If not NULL, frozen pages too, beneath those. */
    uint32_t page_count, frozen_count;
    uint32_t mapped_count; /* The map holds no page from here on. */
    struct dfs_head tip, head;
    uint64_t log_blocks; /* In one twin. */
};

/* recover.c: sets the map, the segments, `tip` and `head` from what is stored. */
int dfs_pages_recover(struct dfs_pages *pages, struct dfs_error *error);

/* clean.c: writes again what is newer than the head, and so perhaps not durable or in one twin only. */
int dfs_pages_rewrite_recent(struct dfs_pages *pages);
/* clean.c: deletes the segments with nothing live. The heads must name the last commit. */
int dfs_pages_delete_dead(struct dfs_pages *pages);

/* Under the lock, when a segment has grown or gone: sets `log_blocks`, and the room that the store needs. */
void dfs_pages_measure(struct dfs_pages *pages);

/* Under the lock: stores a copy of a page in `pending`. */
int dfs_pages_put(struct dfs_pages *pages, uint32_t page_no, const uint8_t page[DFS_PAGE_SIZE]);

/* append.c. All but dfs_append_sync() give up the open segment if they fail, and set `failed` if even that
 * fails. */
int dfs_append_begin(struct dfs_pages *pages);
int dfs_append_blocks(struct dfs_pages *pages, const uint8_t *blocks, uint32_t count);
int dfs_append_sync(struct dfs_pages *pages, enum dfs_segment_kind twin);
int dfs_append_finish(struct dfs_pages *pages);
/* Closes the open segment's files and nothing more. */
void dfs_append_drop(struct dfs_pages *pages);
