/* A GPU emulated on the host, for tests. It runs the kernels' own block and thread code, and puts off all
 * that a stream is given until someone waits for it, as a slow GPU would.
 *
 * Its clock stands still unless a fault or a test moves it. So it never times out on a busy machine, and the
 * `auto` engine finds it no slower than the CPU. */
#pragma once

#include "kernels/device.h"

/* NULL without memory. */
struct dfs_device *dfs_emulator_new(void);

enum dfs_emulator_fault {
    DFS_FAULT_NONE,
    DFS_FAULT_ERROR,    /* Every call on a stream fails, and copies that were queued write rubbish. */
    DFS_FAULT_UNUSABLE, /* It does not open. */
    DFS_FAULT_HANG,     /* Every call blocks until the fault is changed, and meanwhile the clock races. */
    DFS_FAULT_SLOW,     /* Every kernel takes 10 ms by the clock. */

    /* Under these, every call succeeds. */
    DFS_FAULT_SILENT,          /* Kernels see a wrong first byte. */
    DFS_FAULT_WRONG_BYTE,      /* The first byte of a kernel's output is changed afterwards. */
    DFS_FAULT_SKIPPED_BLOCK,   /* The first block of each kernel does not run. */
    DFS_FAULT_WRONG_PAD,       /* The paper's cipher works from wrong seeds. */
    DFS_FAULT_WRONG_KEYSTREAM, /* AES works from a wrong round key. */
};

/* The fault sets in after `calls` more calls on streams, and lasts. */
void dfs_emulator_fail_after(struct dfs_device *device, enum dfs_emulator_fault fault, unsigned calls);

/* From now on, only this stream meets faults. */
void dfs_emulator_confine_faults(struct dfs_device *device, unsigned stream);

void dfs_emulator_pass_time(struct dfs_device *device, unsigned seconds);

struct dfs_emulator_status {
    bool open;
    unsigned openings, blocked_calls;
    size_t pinned_len;
};

struct dfs_emulator_status dfs_emulator_status(struct dfs_device *device);

/* Whether all device memory holds zeros, or did when it was released. No stream may be in use. */
bool dfs_emulator_is_blank(struct dfs_device *device);
