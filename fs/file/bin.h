/* A bin of the write buffer: accepted plaintext, of any files, that is sealed as one job. Its lots are in the
 * order of their writes, so a later one takes the place of an earlier. The filesystem's lock guards all. */
#pragma once

#include "fs/file/emit.h"

enum { DFS_BIN_LOTS = DFS_WINDOW_CHUNKS };

/* Consecutive chunks of one file, at most a window of them. Each holds all of its chunk's contents. */
struct dfs_lot {
    struct dfs_node *node; /* Pinned. NULL once the lot is recorded, or cut away. */
    uint64_t first;
    uint8_t *bytes;
    size_t len, capacity; /* The length is 0 while its writer is still copying. */
    uint64_t growth;      /* What recording it adds to the file's stored bytes. */
    size_t piece;         /* Its index in the emission. */
};

enum dfs_bin_state { DFS_BIN_FILLING, DFS_BIN_CLOSED, DFS_BIN_EMITTING, DFS_BIN_APPENDED, DFS_BIN_RECORDING };

struct dfs_bin {
    enum dfs_bin_state state;
    uint64_t number;
    struct dfs_bin *next; /* The next younger one. */
    struct dfs_area *area;
    size_t used;
    unsigned copiers;       /* Writers that are copying into it outside the lock. */
    struct dfs_claim claim; /* The room that its writes have reserved. */
    struct dfs_emission emission;
    size_t count;
    struct dfs_lot lots[DFS_BIN_LOTS];
    struct dfs_piece pieces[DFS_BIN_LOTS];
};

/* NULL if memory ran out. */
struct dfs_bin *dfs_bin_new(struct dfs_fs *fs, size_t len);
/* Releases its claim. */
void dfs_bin_free(struct dfs_fs *fs, struct dfs_bin *bin);

/* A lot that can take these chunks where it lies, because they overwrite or continue it; or NULL. */
struct dfs_lot *dfs_bin_reuse(struct dfs_bin *bin, const struct dfs_node *node, uint64_t first, size_t len);

bool dfs_bin_fits(const struct dfs_bin *bin, size_t len);
/* Adds an empty lot for `len` bytes, which must fit. */
struct dfs_lot *dfs_bin_add(struct dfs_bin *bin, struct dfs_node *node, uint64_t first, size_t len);

/* Points `chunks[k]` at the bytes of chunk `first + k` wherever the bin holds them. */
void dfs_bin_find(struct iovec *chunks, const struct dfs_bin *bin, const struct dfs_node *node,
                  uint64_t first, uint64_t last);

/* Forgets a file's chunks from `first` on. */
void dfs_bin_cut(struct dfs_bin *bin, struct dfs_node *node, uint64_t first);

/* Sets up the emission, for the lots that are left. */
void dfs_bin_prepare(struct dfs_bin *bin, struct dfs_fs *fs);

/* Outside the lock, once the emission is appended: puts the lots' extents in the store. After an error, the
 * lots that are left can be tried again. -ERESTART means that they must be emitted again first. */
int dfs_bin_record(struct dfs_bin *bin, struct dfs_fs *fs);
