/* The callers' memory that the GPU reaches directly. Each region is mapped twice, and the GPU is told only of
 * the alias, so a region can be taken back from a GPU that has not finished with it. */
#pragma once

#include "crypto/gpu.h"

struct dfs_gpu_region {
    LIST_ENTRY(dfs_gpu_region) link;
    uint8_t *memory; /* NULL once the owner has released it. */
    uint8_t *alias;
    size_t len;
    enum { DFS_REGION_LOOSE, DFS_REGION_PINNING, DFS_REGION_PINNED, DFS_REGION_REFUSED } state;
};

/* As dfs_engine_alloc(). The keeper pins it soon if the device is open, or else when it opens. */
void *dfs_gpu_alloc(struct dfs_gpu *gpu, size_t len);

/* Wipes and unmaps memory from dfs_gpu_alloc(), without waiting for the driver. */
void dfs_gpu_release(struct dfs_gpu *gpu, void *memory, size_t len);

/* Waits until the keeper has tried to pin it. The device must be open or retired. */
void dfs_gpu_await_pin(struct dfs_gpu *gpu, const void *memory);

/* The rest need the lock. */

/* The pinned region that holds all these bytes, or NULL. */
const struct dfs_gpu_region *dfs_gpu_find_pinned(struct dfs_gpu *gpu, const void *memory, size_t len);

/* For the keeper. Pins one new region or frees one that was released, and returns whether there was one. */
bool dfs_gpu_tend_memory(struct dfs_gpu *gpu);

/* For the keeper, once no stream has work. */
void dfs_gpu_unpin_all(struct dfs_gpu *gpu);
