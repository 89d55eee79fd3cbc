/* The one way from plaintext to extents: seal, append, and only then record. The ciphertext is thus in the
 * data log before any row names it. */
#pragma once

#include "fs/file/shared.h"

/* Consecutive chunks of one file, at most a window of them. All are full but the last. */
struct dfs_piece {
    struct dfs_extent extent; /* Set its `ino`, `first` and `len`. Sealing and appending set the rest. */
    uint32_t chunk_size;
    struct dfs_file_nonce file_nonce;
    const uint8_t *bytes;
    bool pinned;
};

/* Pieces that are sealed as one job of the engine's. Set the first four fields, and zero the rest. */
struct dfs_emission {
    struct dfs_fs *fs;
    struct dfs_piece *pieces;
    size_t count;
    enum dfs_class who;

    struct dfs_area *sealed; /* The pieces, end to end. */
    uint8_t *tags;
    unsigned failed_syncs;
};

struct dfs_piece dfs_piece_of(const struct dfs_inode *inode, uint64_t first, const uint8_t *bytes,
                              size_t len);

int dfs_emit_seal(struct dfs_emission *emission);
/* Returns 0, -ENOSPC or -EIO. */
int dfs_emit_append(struct dfs_emission *emission, enum dfs_appender appender);

/* Under the filesystem's lock: has a sync failed since the append? The commit that met that failure moves
 * what rows name, and these bytes have no row yet, so they must be emitted again. */
bool dfs_emit_is_stale(const struct dfs_emission *emission);

/* Follow dfs_emit_seal() with it either way, once the extents are recorded or given up. */
void dfs_emit_end(struct dfs_emission *emission);

/* Appends bytes that are sealed already, and leaves their segment pinned. A full disk takes the ballast that
 * `who` may use, and any other error gets a second try in a new segment. */
int dfs_emit_bytes(struct dfs_place *place, struct dfs_fs *fs, const uint8_t *sealed, size_t len,
                   enum dfs_class who, enum dfs_appender appender);
