/* A GPU's life: the keeper opens the device when an exam is wanted, and closes it when idle or retired. */
#pragma once

#include "crypto/gpu.h"

/* Takes over the device, whatever the result. In DFS_ENGINE_GPU, it waits for the exam of the default suite,
 * and returns -ENODEV with the reason in `why` if that is not passed. */
DFS_MUST_CHECK int dfs_gpu_new(struct dfs_gpu **gpu, char *why, size_t why_len, struct dfs_device *device,
                               const struct dfs_engine_options *options);

/* If a thread is stuck in the driver, this returns all the same, and the keeper frees the rest if it ever
 * can. Accepts NULL. */
void dfs_gpu_free(struct dfs_gpu *gpu);

/* Returns whether the GPU is in use, and gives its name if so, or else the reason. */
bool dfs_gpu_describe(struct dfs_gpu *gpu, char *text, size_t text_len);

/* Has the keeper of a DFS_ENGINE_GPU call `errand`, which may use the device and its streams. No work or
 * other errand may be in flight. `arg` is from malloc. Returns false if the GPU is or gets retired, and then
 * frees `arg` when the errand can no longer touch it. */
bool dfs_gpu_run_errand(struct dfs_gpu *gpu, void (*errand)(struct dfs_device *device, void *arg), void *arg);
