/* The seam between the engine and a GPU: CUDA, or its emulation on the host. Compiles as C and as CUDA.
 *
 * Operations on a stream are queued and run in order, and one thread uses a stream at a time. A call returns
 * NULL, or a static string that says why it failed. */
#pragma once

#include "kernels/gpu_job.h"

enum { DFS_DEVICE_STREAMS = 8 };

struct dfs_device {
    const struct dfs_device_ops *ops;
    char name[256];
};

struct dfs_device_ops {
    /* Device memory, aligned to 256 bytes. */
    const char *(*alloc)(struct dfs_device *device, void **memory, size_t len);
    void (*release)(struct dfs_device *device, void *memory);

    /* Makes host memory fit for copies. Kernels can then reach it too, at `mapped`. */
    const char *(*pin)(struct dfs_device *device, void **mapped, void *memory, size_t len);
    void (*unpin)(struct dfs_device *device, void *memory);

    const char *(*copy)(struct dfs_device *device, unsigned stream, void *to, const void *from, size_t len);
    const char *(*clear)(struct dfs_device *device, unsigned stream, void *memory, size_t len);
    const char *(*launch)(struct dfs_device *device, unsigned stream, enum dfs_gpu_kernel kernel,
                          unsigned blocks, const struct dfs_gpu_job *job);

    /* `wait` sleeps until the stream reaches its last mark, and `drain` until it is empty. After `drain`,
     * even one that fails, the stream touches no host memory. */
    const char *(*mark)(struct dfs_device *device, unsigned stream);
    const char *(*wait)(struct dfs_device *device, unsigned stream);
    const char *(*drain)(struct dfs_device *device, unsigned stream);

    void (*close)(struct dfs_device *device);
};

#ifdef __cplusplus
extern "C" {
#endif

/* Opens the first GPU that CUDA shows. */
const char *dfs_cuda_open(struct dfs_device **device);

#ifdef __cplusplus
}
#endif
