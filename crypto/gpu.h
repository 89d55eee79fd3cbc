/* The engine's GPU: streams with their buffers, and the pipeline that feeds them. Safe from any thread. */
#pragma once

#include "crypto/paper.h"
#include "kernels/device.h"

enum {
    DFS_GPU_PIECE_LEN = 2 << 20, /* The most that a stream takes at once. */
    DFS_GPU_TILE_SHIFT = 12,     /* The smallest chunk. Small tiles spread one piece over the whole GPU. */
    DFS_GPU_PIECE_TILES = DFS_GPU_PIECE_LEN >> DFS_GPU_TILE_SHIFT,
    DFS_GPU_TABLES_LEN = DFS_BOXES_LEN + DFS_SEEDS * DFS_WORD_LEN, /* Of MEAA or PLBC. */
    DFS_GPU_PIECE_TABLES = 32,
};

/* What goes to the GPU beside a piece's data. */
struct dfs_gpu_control {
    struct dfs_gpu_keys keys;
    uint8_t tables[DFS_GPU_PIECE_TABLES * DFS_GPU_TABLES_LEN];
};

struct dfs_gpu_piece {
    /* The pipeline sets these. The buffers are pinned host memory. */
    size_t off;
    struct dfs_gpu_control *control;
    uint8_t *staging;
    const struct dfs_gpu_sums *sums; /* One for each tile, once the piece has run. */

    /* `prepare` sets these, which start as zeros. It finds `job.len` at the most it may take, and leaves the
     * job's pointers and tile size alone. */
    struct dfs_gpu_job job;
    enum dfs_gpu_kernel kernels[2];
    size_t kernel_count, tables_len;
};

/* Something to run in pieces. They are prepared in order, and finished in order. */
struct dfs_gpu_work {
    uint8_t *out; /* Without these two, `prepare` fills the piece's staging buffer and `finish` empties it. */
    const uint8_t *in;
    size_t len;
    int (*prepare)(struct dfs_gpu_work *work, struct dfs_gpu_piece *piece);
    int (*finish)(struct dfs_gpu_work *work, const struct dfs_gpu_piece *piece);
    size_t done; /* The bytes finished. Beyond them `in` is intact, even if it is `out`. */
};

struct dfs_gpu;

/* Takes over the device, whatever the result. Returns NULL, or why it failed. */
const char *dfs_gpu_new(struct dfs_gpu **gpu, struct dfs_device *device);
void dfs_gpu_free(struct dfs_gpu *gpu);
struct dfs_device *dfs_gpu_device(struct dfs_gpu *gpu);

/* NULL while the GPU is in service, and afterwards the first reason given for retiring it. */
const char *dfs_gpu_failure(struct dfs_gpu *gpu);
void dfs_gpu_retire(struct dfs_gpu *gpu, const char *reason);

/* Copies reach pinned memory directly, and any other through a staging buffer. Returns whether it is pinned.
 */
bool dfs_gpu_pin(struct dfs_gpu *gpu, void *memory, size_t len);
void dfs_gpu_unpin(struct dfs_gpu *gpu, void *memory);

/* Returns -EBUSY if no stream is free and `patient` is not set, -ENODEV if the GPU is or gets retired, or an
 * error of the work's own. In every case the GPU has let go of the work's memory. */
DFS_MUST_CHECK int dfs_gpu_run(struct dfs_gpu *gpu, struct dfs_gpu_work *work, bool patient);

/* Lends a caller `count` streams, waiting for them. */
void dfs_gpu_take_streams(struct dfs_gpu *gpu, unsigned *streams, unsigned count);
void dfs_gpu_return_streams(struct dfs_gpu *gpu, const unsigned *streams, unsigned count);
