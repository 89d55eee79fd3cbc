/* An engine on a device other than CUDA's. With the emulator of tests/emulator and DFS_ENGINE_GPU, a test
 * gets the GPU's suites and failures on any machine. */
#pragma once

#include "crypto/engine.h"
#include "kernels/device.h"

/* As dfs_engine_new(), which passes NULL for CUDA's. The engine takes over the device, whatever the
 * result. */
DFS_MUST_CHECK int dfs_engine_new_on(struct dfs_engine **engine, char *why, size_t why_len,
                                     const struct dfs_engine_options *options, struct dfs_device *device);

/* NULL unless the GPU takes work now. */
struct dfs_gpu *dfs_engine_gpu(struct dfs_engine *engine);
