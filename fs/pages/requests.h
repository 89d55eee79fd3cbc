/* What a caller can ask of the page store. pages.h has the calls, and its parts carry them out. */
#pragma once

#include "fs/base/array.h"

enum dfs_pages_start {
    DFS_START_AT_HEAD,
    DFS_START_EMPTY,  /* For a new volume. */
    DFS_START_RESCUE, /* Takes the newest checkpoint that was written whole, with what is left of it. */
};

enum dfs_commit_kind {
    DFS_COMMIT_QUICK, /* Durable in one twin. */
    DFS_COMMIT_HEAD,  /* A checkpoint with the cleaner's pages, durable in both twins and named by the heads.
                       */
    DFS_COMMIT_LAST,  /* The same, its segment is finished, and the heads get a manifest. */
};

struct dfs_commit {
    enum dfs_commit_kind kind;
    const void
        *note; /* NULL, or up to DFS_MAX_NOTE_PAGES of bytes that the next dfs_pages_open() gets back. */
    size_t note_len;
    /* For DFS_COMMIT_LAST: NULL, or a struct dfs_manifest_row for each data segment. */
    const struct dfs_array *manifest;
};

struct dfs_meta_cleaning {
    size_t max_pages;      /* The most that may wait for a commit, those of earlier rounds included. */
    unsigned live_percent; /* A sound segment is emptied if less of it than this is live. */
};
