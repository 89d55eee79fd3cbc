/* Serving a volume through FUSE. */
#pragma once

#include "fs/base/channel.h"
#include "fs/bucket/bucket.h"
#include "fs/fuse/options.h"
#include "fs/fuse/signals.h"
#include "fs/upkeep/upkeep.h"

struct dfs_mount_request {
    /* Under -o follow, the mount closes the volume when it moves on, and puts the next in both of these. */
    struct dfs_volume *volume;
    struct dfs_upkeep *upkeep;
    const char *source, *mountpoint; /* Absolute, and free of symlinks. The source may be a URL. */
    struct dfs_mount_options options;
    struct dfs_signals *signals;
    struct dfs_channel *channel;
    void (*ready)(void *context); /* Called once the mount answers. */
    void *context;
    /* These are NULL for a volume in a folder. */
    struct dfs_bucket *bucket;
    const char *cache;
};

/* Mounts, serves until the mount is gone, and commits. It also fails if changes were accepted and then lost.
 * The volume and the channel are left open. */
int dfs_mount_serve(struct dfs_mount_request *request, struct dfs_error *error);
