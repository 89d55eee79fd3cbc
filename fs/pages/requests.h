/* What a caller can ask of the page store. pages.h has the calls, and its parts carry them out. */
#pragma once

#include "fs/pages/manifest.h"

enum dfs_pages_start {
    DFS_START_AT_HEAD,
    DFS_START_EMPTY,  /* For a new volume. */
    DFS_START_RESCUE, /* Takes the newest checkpoint that was written whole, with what is left of it. */
};

enum dfs_commit_kind {
    DFS_COMMIT_QUICK, /* Durable in one twin. */
    /* A checkpoint with the cleaner's pages, durable in both twins and named by the heads. */
    DFS_COMMIT_HEAD,
    /* The same, as the last of its segment, which is finished. The heads get a manifest. A writer may go
     * on. */
    DFS_COMMIT_LAST,
    DFS_COMMIT_CHECKPOINT, /* As DFS_COMMIT_HEAD, but the heads need not move. */
};

struct dfs_commit {
    enum dfs_commit_kind kind;
    const void
        *note; /* NULL, or up to DFS_MAX_NOTE_PAGES of bytes that the next dfs_pages_open() gets back. */
    size_t note_len;
    /* For DFS_COMMIT_LAST: NULL, or the ancestors, and the rows that the page store does not know of. */
    const struct dfs_manifest *manifest;
};

struct dfs_meta_cleaning {
    size_t max_pages;      /* The most that may wait for a commit, those of earlier rounds included. */
    unsigned live_percent; /* A sound segment is emptied if less of it than this is live. */
    bool leave_pinned;     /* So is a sparse one that snapshots hold, although that frees nothing yet. */
};
