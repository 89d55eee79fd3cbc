/* Which chunks one window of a file has in one tree. A chunk gets a new nonce whenever it is written and
 * keeps it when the cleaner moves it, so two trees of a volume share just those chunks whose nonces agree. */
#pragma once

#include "fs/file/compare.h"
#include "fs/file/shared.h"
#include "fs/rotate/scope.h"

struct dfs_laid_chunk {
    struct dfs_nonce nonce;
    uint32_t len; /* 0 for a hole. */
    struct dfs_place place;
};

struct dfs_layout {
    uint64_t window;
    uint32_t chunk_size;
    unsigned count; /* The chunks from here on are holes. */
    struct dfs_laid_chunk chunks[DFS_WINDOW_CHUNKS];
};

/* Bytes of a window, from and to a boundary between chunks. */
struct dfs_part {
    uint32_t off, len;
};

/* An inode that is absent, or no regular file, is all holes. */
int dfs_layout_read(struct dfs_layout *layout, const struct dfs_version *version, uint64_t window);

/* The offset in the window past its last chunk. */
static inline uint32_t dfs_layout_end(const struct dfs_layout *layout)
{
    return layout->count * layout->chunk_size;
}

/* How far into the part its last stored byte ends, or 0 if it is all holes. */
uint32_t dfs_layout_stored(const struct dfs_layout *layout, struct dfs_part part);

/* For two versions of a file in one volume: do they share all of the part, holes included? */
bool dfs_layout_shares(const struct dfs_layout *one, const struct dfs_layout *other, struct dfs_part part);

/* Visits, in order, those of the windows in which either version has data. */
int dfs_spans_each_window(struct dfs_spans windows, const struct dfs_version *one,
                          const struct dfs_version *other, int (*visit)(void *context, uint64_t window),
                          void *context);
