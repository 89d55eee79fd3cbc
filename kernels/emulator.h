/* A GPU emulated on the host, for tests. It runs the kernels' own block and thread code, and puts off all
 * that a stream is given until someone waits for it, as a slow GPU would. */
#pragma once

#include "kernels/device.h"

/* NULL without memory. */
struct dfs_device *dfs_emulator_new(void);

enum dfs_emulator_fault {
    DFS_FAULT_NONE,
    DFS_FAULT_ERROR,  /* Every call fails, and copies that were queued write rubbish. */
    DFS_FAULT_SILENT, /* Every call succeeds, but kernels see a wrong first byte. */
};

/* The fault sets in after `calls` more calls on streams, and lasts. */
void dfs_emulator_fail_after(struct dfs_device *device, enum dfs_emulator_fault fault, unsigned calls);

/* Whether all device memory holds zeros. No stream may be in use. */
bool dfs_emulator_is_blank(struct dfs_device *device);
