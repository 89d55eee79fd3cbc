/* A file's bytes as they are now: what the write buffer holds, and elsewhere what its extents hold. */
#pragma once

#include "fs/file/fetch.h"

struct dfs_load {
    uint64_t ino;
    uint64_t off;    /* On a chunk boundary. */
    size_t len;      /* At most a window. */
    uint8_t *bytes;  /* Must have room for every chunk that the range touches. */
    uint8_t *sealed; /* As much room for the ciphertext. NULL: it is opened in place. */
    bool quiet;      /* Log no failure. */

    size_t stored_len; /* Result: up to the end of the last stored byte. */
};

/* Reads and verifies. Holes, and what follows a short chunk, are zeros as far as `len`. */
int dfs_load(struct dfs_fs *fs, struct dfs_load *load);

/* The first half of that, so that several loads can share a fetch. They are done once it has run. */
int dfs_load_plan(struct dfs_fetch *fetch, struct dfs_load *load);

/* Under the filesystem's lock: counts the bytes that chunks `first` to `last`, at most a window, hold. */
int dfs_load_measure(uint64_t *len, struct dfs_fs *fs, const struct dfs_node *node, uint64_t first,
                     uint64_t last);
/* The same for those of them that lie in segments which snapshots hold. */
int dfs_load_measure_pinned(uint64_t *len, struct dfs_fs *fs, const struct dfs_node *node, uint64_t first,
                            uint64_t last);
