/* What a GPU kernel is given and what it gives back. Compiles as C and as CUDA.
 *
 * A job is a run of chunks in device memory, cut into tiles, and a warp runs each tile. The kernels make each
 * tile's share of the MAC and of GHASH; the host joins the shares into tags, a few operations for each. */
#pragma once

#include "kernels/rounds.h"

enum {
    DFS_GPU_WARP = 32,
    DFS_GPU_THREADS = 128, /* In a block. */
    DFS_GPU_ROUND_KEYS = 60,
    DFS_GPU_FIELD_BITS = 128,
    DFS_GPU_HASH_STRIDE = 2 * DFS_GPU_WARP,      /* A warp takes this many AES blocks at a time. */
    DFS_GPU_HASH_LEAP = 4 * DFS_GPU_HASH_STRIDE, /* The blocks in 4 KiB. */
};

enum dfs_gpu_kernel {
    DFS_GPU_MEAA,
    DFS_GPU_PLBC,
    DFS_GPU_ORSCA,
    DFS_GPU_GCM,
    DFS_GPU_MEAA_GCM,
    DFS_GPU_KERNELS,
};

/* Aligned so that one instruction moves it. */
struct __attribute__((aligned(16))) dfs_gpu_pair {
    uint64_t low, high;
};

/* The envelope's key, expanded. The hash key H is in POLYVAL's field. */
struct dfs_gpu_keys {
    uint32_t round_keys[DFS_GPU_ROUND_KEYS];
    uint32_t columns[DFS_BOX_LEN];                   /* MixColumns of each S-box byte in row 0. */
    struct dfs_gpu_pair basis[DFS_GPU_FIELD_BITS];   /* x^i times H^DFS_GPU_HASH_STRIDE. */
    struct dfs_gpu_pair powers[DFS_GPU_HASH_STRIDE]; /* H^(i + 1). */
    struct dfs_gpu_pair leap;                        /* H^DFS_GPU_HASH_LEAP, for the host. */
};

/* A tile's shares: the MAC's accumulators, then the hash of the tile as if nothing came before it. */
enum { DFS_GPU_HASH_SUM = DFS_GROUP_WORDS, DFS_GPU_SUM_WORDS = DFS_GPU_HASH_SUM + 2 };

struct dfs_gpu_sums {
    uint64_t words[DFS_GPU_SUM_WORDS];
};

struct dfs_gpu_job {
    uint8_t *out; /* Both are 16-byte aligned and padded to a whole group. They may be equal. */
    const uint8_t *in;
    const struct dfs_gpu_keys *keys;
    const uint8_t *tables; /* The boxes, then the words for this job's epoch. */
    struct dfs_gpu_sums *sums;
    uint32_t
        *ran; /* Each block sets its own word to 1 at its end, so that the host sees one that did not run. */
    uint64_t len;
    uint64_t first_word; /* A multiple of four. */
    uint64_t nonce_low;  /* The first chunk's. */
    uint32_t nonce_high;
    uint32_t tables_stride; /* If not 0, each chunk is a message with tables of its own, this far apart. */
    uint32_t chunk_shift, tile_shift; /* Sizes as powers of two. A tile is no larger than a chunk. */
    bool open;
};

#ifndef __CUDACC__
static inline uint64_t dfs_gpu_tiles(const struct dfs_gpu_job *job)
{
    return ((job->len - 1) >> job->tile_shift) + 1;
}

/* ORSCA has a thread for each lane of each chunk, and the others a warp for each tile. */
static inline unsigned dfs_gpu_blocks(const struct dfs_gpu_job *job, enum dfs_gpu_kernel kernel)
{
    uint64_t threads =
        kernel == DFS_GPU_ORSCA ? dfs_orsca_lanes(job->len) : dfs_gpu_tiles(job) * DFS_GPU_WARP;
    return (unsigned)((threads + DFS_GPU_THREADS - 1) / DFS_GPU_THREADS);
}
#endif
