/* The command line of dynafs, which also runs as mount(8)'s helper mount.fuse.dynafs. */
#pragma once

#include "crypto/engine.h"
#include "fs/fuse/options.h"
#include "tools/cli/bucket_options.h"
#include "tools/cli/source.h"
#include "tools/mount/commands.h"

enum dfs_action {
    DFS_ACTION_MOUNT,
    DFS_ACTION_UNMOUNT,
    DFS_ACTION_STATUS,
    DFS_ACTION_COMPACT,
    DFS_ACTION_NONE
};

struct dfs_arguments {
    enum dfs_action action;
    const char *volume, *mountpoint;
    struct dfs_key_source key;
    char *key_option; /* What `key` borrows, if it came from a mount option. Free it. */
    enum dfs_engine_mode engine;
    struct dfs_mount_options options;
    struct dfs_bucket_settings bucket;
    const char *namespace;   /* The file of a mount namespace to mount in, or NULL. */
    char unknown_option[64]; /* The first, which is wrong usage unless `sloppy`. */
    bool sloppy, foreground;
    bool force, all; /* For unmounting. With `all` there is no mount point. */
    enum dfs_form form;
};

/* Returns an exit code, having printed any complaint. After --help or --version the action is none. */
int dfs_arguments_parse(struct dfs_arguments *arguments, int argc, char **argv);
