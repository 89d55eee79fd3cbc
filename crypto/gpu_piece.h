/* Work for the GPU comes in parts, each of which one launch can run. A piece is the parts that go through a
 * stream together. This is a piece's way there and back. */
#pragma once

#include "crypto/gpu_memory.h"

enum {
    DFS_GPU_PIECE_SHIFT = 21,
    DFS_GPU_PIECE_LEN = 1 << DFS_GPU_PIECE_SHIFT,
    DFS_GPU_PIECE_PARTS = 32,
    DFS_GPU_TILE_SHIFT = 12, /* The smallest chunk. Small tiles spread one piece over the whole GPU. */
    DFS_GPU_TILE_LEN = 1 << DFS_GPU_TILE_SHIFT,
    DFS_GPU_PIECE_TILES = DFS_GPU_PIECE_LEN / DFS_GPU_TILE_LEN,
    DFS_GPU_TABLES_LEN = DFS_BOXES_LEN + DFS_SEEDS * DFS_WORD_LEN, /* Of MEAA or PLBC. */
    DFS_GPU_PART_TABLES = 32,                                      /* The most that a part may bring. */
    DFS_GPU_CONTROL_ALIGN = 256,
    DFS_GPU_CONTROL_LEN =
        DFS_GPU_PIECE_PARTS * (sizeof(struct dfs_gpu_keys) + DFS_GPU_TABLES_LEN + DFS_GPU_CONTROL_ALIGN),
    DFS_GPU_MAX_KERNELS = 2,

    /* A stream's device memory: keys and tables, then the input, then each kernel's output. */
    DFS_GPU_DEVICE_BUFFER_LEN = DFS_GPU_CONTROL_LEN + (1 + DFS_GPU_MAX_KERNELS) * DFS_GPU_PIECE_LEN,
};

struct dfs_gpu_part {
    uint8_t *out; /* Without these two, `prepare` fills `staged_in` and `finish` empties `result`. */
    const uint8_t *in;
    size_t len;        /* From 1 to DFS_GPU_PIECE_LEN. */
    size_t tables_len; /* The room that its tables need. */
    size_t index, off; /* For the work's own use. */
    bool done;         /* Until this is set, `in` is intact, even if it is `out`. */
    bool rejected;     /* The GPU found a tag to be wrong. */
};

/* What a work's functions see of a part on its way. The pointers are the host's. */
struct dfs_gpu_launch {
    struct dfs_gpu_keys *keys;
    uint8_t *tables, *staged_in;

    /* `prepare` sets these, which start as zeros. It leaves the job's pointers, length, direction and tile
     * size alone. */
    struct dfs_gpu_job job;
    enum dfs_gpu_kernel kernels[DFS_GPU_MAX_KERNELS];
    size_t kernel_count;

    /* For `finish`. */
    const uint8_t *result;
    const struct dfs_gpu_sums *sums; /* One for each tile. */
    uint8_t *scratch;                /* DFS_MAX_CHUNK_SIZE bytes. */
};

/* Parts to run in any order. The feeders call the two functions, for several parts at once. If either returns
 * an error, the part is not done. */
struct dfs_gpu_work {
    struct dfs_gpu *gpu;
    struct dfs_gpu_part *parts;
    size_t count;
    bool open;
    unsigned streams; /* A bit for each that may take it; 0: all. */
    int (*prepare)(struct dfs_gpu_work *work, const struct dfs_gpu_part *part, struct dfs_gpu_launch *launch);
    int (*finish)(struct dfs_gpu_work *work, const struct dfs_gpu_part *part,
                  const struct dfs_gpu_launch *launch);

    /* The queue's, under the lock. */
    TAILQ_ENTRY(dfs_gpu_work) link;
    size_t taken, ended;
};

/* A stream's pinned memory. Plaintext is never staged where ciphertext is, so a copy that does not happen
 * cannot leave any to be stored. */
struct dfs_gpu_staging {
    uint8_t plain[DFS_GPU_PIECE_LEN], sealed[DFS_GPU_PIECE_LEN];
    _Alignas(DFS_GPU_CONTROL_ALIGN) uint8_t control[DFS_GPU_CONTROL_LEN];
    struct dfs_gpu_sums sums[DFS_GPU_PIECE_TILES];
    uint32_t ran[DFS_GPU_MAX_KERNELS][DFS_GPU_PIECE_TILES];
    uint8_t scratch[DFS_MAX_CHUNK_SIZE];
};

/* Where a part lies in its piece, and which of its bytes need no staging. */
struct dfs_gpu_route {
    size_t control_off, data_off;
    const struct dfs_gpu_region *from, *to; /* NULL: staged. */
    const uint8_t *alias_in;
    uint8_t *alias_out;
    size_t direct_len; /* The GPU writes this much of `out` itself: whole pages, which can be taken back. */
    bool prepared;
    struct dfs_gpu_launch launch;
};

struct dfs_gpu_piece {
    /* These belong to the stream, and last while the device is open. */
    struct dfs_device *device;
    unsigned stream;
    struct dfs_gpu_staging *host, *mapped; /* At the host's address, and at the device's. */
    uint8_t *buffer;                       /* The device's, which holds zeros between pieces. */

    struct dfs_gpu_part *parts;
    size_t count, control_len, data_len;
    bool open;
    struct dfs_gpu_route routes[DFS_GPU_PIECE_PARTS];
};

/* The steps, in order. This one needs the lock, and takes as many of the work's next parts as fit. */
void dfs_gpu_piece_plan(struct dfs_gpu_piece *piece, struct dfs_gpu_work *work);
void dfs_gpu_piece_prepare(struct dfs_gpu_piece *piece, struct dfs_gpu_work *work);

/* The only step that calls the driver. It touches neither the work nor its parts, which may be gone by the
 * time that it returns. Returns NULL, or why it failed. */
const char *dfs_gpu_piece_run(struct dfs_gpu_piece *piece);

/* Checks that every block ran, finishes the parts, and delivers those that are good. */
void dfs_gpu_piece_deliver(struct dfs_gpu_piece *piece, struct dfs_gpu_work *work);

/* Wipes the keys, and what was made from them, on the host. */
void dfs_gpu_piece_wipe(struct dfs_gpu_piece *piece);

/* In place of delivery, for a piece that the device may still be running. Afterwards the device can change no
 * byte that the work's owner sees. */
void dfs_gpu_piece_take_back(const struct dfs_gpu_piece *piece);
