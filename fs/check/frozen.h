/* The folder of a mounted volume as it was at a hold, for the checker, which expects one that does not
 * change. It is a storage that only reads: from the disk and not from the kernel's cache, and at a limited
 * rate. */
#pragma once

#include "fs/volume/hold.h"

/* Waits for as long as that, which may be 0. An error ends the wait, and fails the read that was waiting. It
 * may be called on several threads at once. */
typedef int dfs_pause_fn(void *context, unsigned ms);

struct dfs_frozen_options {
    uint64_t rate; /* In bytes a second, or 0 for no limit. */
    dfs_pause_fn *pause;
    void *context;
};

/* The hold must outlive the result, which is freed as any storage is. */
int dfs_frozen_new(struct dfs_storage **out, struct dfs_volume *volume, const struct dfs_hold *hold,
                   const struct dfs_frozen_options *options);

/* Until this is called, the rate counts each file's length only once. From then on it counts every read. */
void dfs_frozen_count_all(struct dfs_storage *storage);
