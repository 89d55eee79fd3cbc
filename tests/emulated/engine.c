/* Takes the place of dfs_engine_new() in the test builds of the commands, and gives them the emulator for a
 * GPU. The `auto` engine takes it for a fast one, and starts it after 2 MiB of bulk work.
 *
 * DYNAFS_EMULATOR_FAULT names a fault from the table below; "slow" makes `auto` prefer the CPU. The fault is
 * there from the start, unless DYNAFS_EMULATOR_WHEN holds an absolute path: it then sets in at the first
 * kernel after that file appears. */
#include "crypto/seam.h"
#include "kernels/bytes.h"
#include "tests/emulator/emulator.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char *const fault_names[] = {
    [DFS_FAULT_NONE] = "none",
    [DFS_FAULT_ERROR] = "error",
    [DFS_FAULT_UNUSABLE] = "unusable",
    [DFS_FAULT_HANG] = "hang",
    [DFS_FAULT_SLOW] = "slow",
    [DFS_FAULT_SILENT] = "wrong-input",
    [DFS_FAULT_WRONG_BYTE] = "wrong-byte",
    [DFS_FAULT_SKIPPED_BLOCK] = "skipped-block",
    [DFS_FAULT_WRONG_PAD] = "wrong-pad",
    [DFS_FAULT_WRONG_KEYSTREAM] = "wrong-keystream",
};

static enum dfs_emulator_fault fault;
static const char *trigger;
static struct dfs_device_ops emulator_ops, triggered_ops;

static const char *launch_after_trigger(struct dfs_device *device, unsigned stream,
                                        enum dfs_gpu_kernel kernel, unsigned blocks,
                                        const struct dfs_gpu_job *job)
{
    if (access(trigger, F_OK) == 0)
        dfs_emulator_fail_after(device, fault, 0);
    return emulator_ops.launch(device, stream, kernel, blocks, job);
}

static bool parse_fault(const char *name)
{
    for (fault = 0; fault < DFS_COUNT(fault_names); fault++)
        if (strcmp(fault_names[fault], name) == 0)
            return true;
    return false;
}

int __wrap_dfs_engine_new(struct dfs_engine **engine, char *why, size_t why_len,
                          const struct dfs_engine_options *options);

int __wrap_dfs_engine_new(struct dfs_engine **engine, char *why, size_t why_len,
                          const struct dfs_engine_options *options)
{
    if (options->mode == DFS_ENGINE_CPU)
        return dfs_engine_new_on(engine, why, why_len, options, NULL);
    const char *name = getenv("DYNAFS_EMULATOR_FAULT");
    if (name && !parse_fault(name)) {
        snprintf(why, why_len, "DYNAFS_EMULATOR_FAULT names no fault: see tests/emulated/engine.c");
        return -EINVAL;
    }
    struct dfs_device *device = dfs_emulator_new();
    if (!device)
        return -ENOMEM;
    trigger = getenv("DYNAFS_EMULATOR_WHEN");
    if (trigger) {
        triggered_ops = emulator_ops = *device->ops;
        triggered_ops.launch = launch_after_trigger;
        device->ops = &triggered_ops;
    } else {
        dfs_emulator_fail_after(device, fault, 0);
    }
    return dfs_engine_new_on(engine, why, why_len, options, device);
}
