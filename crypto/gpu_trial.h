/* The tests and timings, on made-up data, that a GPU must go through before it gets users' data of one suite
 * and chunk size. The keeper runs them. */
#pragma once

#include "crypto/gpu_work.h"

/* The memory that a trial needs, in the device's trial lengths. */
enum { DFS_GPU_TRIAL_ROOM = 20 };

struct dfs_gpu_trial {
    struct dfs_gpu *gpu;
    enum dfs_suite_id suite;
    uint32_t chunk_size;
    struct dfs_file_keys *keys[2];
    uint8_t *room; /* From dfs_gpu_alloc(), and pinned if the driver allows. */
};

/* Seals and opens on every stream at once, and has the CPU confirm every byte. Returns NULL, or why the GPU
 * must not be used. */
const char *dfs_gpu_examine(const struct dfs_gpu_trial *trial);

/* Times the GPU and the CPU's threads on the same jobs, sealing and then opening. */
void dfs_gpu_time(struct dfs_gpu_terms terms[2], const struct dfs_gpu_trial *trial);

/* The smallest batch that is timed, and so the smallest that `auto` takes for bulk work: 64 KiB on a GPU. */
static inline size_t dfs_gpu_least_bulk_len(const struct dfs_gpu *gpu)
{
    return gpu->device->trial_len / 32;
}
