/* The seam between the engine and a GPU: CUDA, or its emulation on the host. Compiles as C and as CUDA.
 *
 * Operations on a stream are queued and run in order, and one thread uses a stream at a time. A call returns
 * NULL, or why it failed in a string that lasts as long as the device. Every call but `clock` and `abandon`
 * may block for ever, as a driver's do during a suspend. */
#pragma once

#include "kernels/gpu_job.h"

enum { DFS_DEVICE_STREAMS = 8 };

struct dfs_device {
    const struct dfs_device_ops *ops;
    char name[256]; /* Set by `open`. */

    /* The engine measures its trials of the device in this many bytes: a power of two from 64 KiB to 2 MiB.
     * The emulator is a thousand times slower than a GPU, and so gets smaller ones. */
    size_t trial_len;
};

struct dfs_device_ops {
    /* Make and give up the context, which all the calls from `alloc` to `drain` need. A device may be opened
     * again. If `open` fails, its reason names the remedy. */
    const char *(*open)(struct dfs_device *device);
    void (*close)(struct dfs_device *device);

    /* Device memory, aligned to 256 bytes. */
    const char *(*alloc)(struct dfs_device *device, void **memory, size_t len);
    void (*release)(struct dfs_device *device, void *memory);

    /* Makes host memory fit for copies. Kernels can then reach it too, at `mapped`. */
    const char *(*pin)(struct dfs_device *device, void **mapped, void *memory, size_t len);
    void (*unpin)(struct dfs_device *device, void *memory);

    /* A copy's host side lies within what one call has pinned. */
    const char *(*copy)(struct dfs_device *device, unsigned stream, void *to, const void *from, size_t len);
    const char *(*clear)(struct dfs_device *device, unsigned stream, void *memory, size_t len);
    const char *(*launch)(struct dfs_device *device, unsigned stream, enum dfs_gpu_kernel kernel,
                          unsigned blocks, const struct dfs_gpu_job *job);

    /* `wait` sleeps until the stream reaches its last mark, and `drain` until it is empty. */
    const char *(*mark)(struct dfs_device *device, unsigned stream);
    const char *(*wait)(struct dfs_device *device, unsigned stream);
    const char *(*drain)(struct dfs_device *device, unsigned stream);

    /* Nanoseconds, on the clock by which the engine times the device and limits its waits. */
    uint64_t (*clock)(struct dfs_device *device);

    /* Says that a thread is being left behind inside a call, which must not keep the process from exiting. */
    void (*abandon)(struct dfs_device *device);

    /* Frees a device that is not open. */
    void (*destroy)(struct dfs_device *device);
};

#ifdef __cplusplus
extern "C" {
#endif

/* Gives a device for the first GPU that CUDA will show, or else says that there is no driver. It makes no
 * call to the driver, so it neither blocks nor wakes the GPU. */
const char *dfs_cuda_find(struct dfs_device **device);

#ifdef __cplusplus
}
#endif
