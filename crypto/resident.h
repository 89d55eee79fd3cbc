/* Times the GPU on data that is already in its memory, and the link that takes data there. */
#pragma once

#include "crypto/engine.h"

enum dfs_resident_work {
    DFS_RESIDENT_COPY, /* From device memory to device memory: the ceiling for any kernel. */
    DFS_RESIDENT_LINK, /* From pinned host memory and back to it, `len` bytes each way at the same time. */
    DFS_RESIDENT_MEAA, /* With its MAC. */
    DFS_RESIDENT_ORSCA,
    DFS_RESIDENT_PLBC,
    DFS_RESIDENT_GCM,
    DFS_RESIDENT_MEAA_GCM,
    DFS_RESIDENT_ORSCA_GCM,
    DFS_RESIDENT_PLBC_GCM,
    DFS_RESIDENT_COUNT,
};

/* "copy", "link", "meaa", ..., "plbc+gcm". */
const char *dfs_resident_name(enum dfs_resident_work work);

/* Gives the mean time of `repeats` runs on `len` bytes in chunks of a valid size, after one run to warm up.
 * It takes twice `len` of device memory while it runs. The time leaves out the host's part, which is to join
 * each chunk's sums into its tags. Nothing else may use the engine meanwhile. Returns -ENODEV unless it is a
 * DFS_ENGINE_GPU with its GPU in service, -EINVAL for no work, -ENOMEM, or -EIO. */
DFS_MUST_CHECK int dfs_resident_time(struct dfs_engine *engine, double *seconds, enum dfs_resident_work work,
                                     size_t len, uint32_t chunk_size, unsigned repeats);
