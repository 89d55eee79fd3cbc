/* Serving a volume through FUSE. */
#pragma once

#include "fs/fuse/options.h"
#include "fs/volume/volume.h"

struct dfs_mount_request {
    struct dfs_volume *volume;
    const char *source, *mountpoint; /* Absolute, and free of symlinks. */
    struct dfs_mount_options options;
    void (*ready)(void *context); /* Called once the mount answers. */
    void *context;
};

/* Call it before any thread starts: the signals that end a mount are taken by dfs_mount_serve() alone. */
void dfs_mount_block_signals(void);

/* Mounts, and serves until the mount is gone. The volume is left open. */
int dfs_mount_serve(const struct dfs_mount_request *request, struct dfs_error *error);
