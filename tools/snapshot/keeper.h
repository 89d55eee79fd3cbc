/* A keeper is whoever has a volume's snapshots: its daemon, or this process if the volume is not mounted. */
#pragma once

#include "fs/tree/diff.h"
#include "fs/volume/snapshots.h"
#include "tools/cli/opening.h"
#include "tools/cli/source.h"
#include "tools/cli/target.h"

struct dfs_snapshot_keeper;

/* These do as their namesakes in fs/volume do. */
struct dfs_keeper_ops {
    int (*list)(struct dfs_array *snapshots, struct dfs_snapshot_keeper *keeper, struct dfs_error *error);
    int (*create)(struct dfs_snapshot *made, struct dfs_snapshot_keeper *keeper, const char *name,
                  struct dfs_error *error);
    int (*remove)(struct dfs_snapshot_keeper *keeper, const char *name, struct dfs_error *error);
    int (*diff)(struct dfs_snapshot_keeper *keeper, const char *older, const char *newer,
                const struct dfs_diff_visitor *visitor, struct dfs_error *error);
    /* NULL for a daemon. Unless it returns -EEXIST, only `close` may follow it. */
    int (*rollback)(struct dfs_snapshot *saved, struct dfs_snapshot_keeper *keeper, const char *name,
                    const char *saved_name, struct dfs_error *error);
    /* Frees the keeper, even if it fails. Returns `err`, the result so far, or else its own. */
    int (*close)(struct dfs_snapshot_keeper *keeper, int err, struct dfs_error *error);
};

struct dfs_snapshot_keeper {
    const struct dfs_keeper_ops *ops;
};

/* `target` must outlive the keeper. */
int dfs_keeper_open_mounted(struct dfs_snapshot_keeper **out, const struct dfs_target *target,
                            struct dfs_error *error);

/* Asks for the key. No stored byte changes until a call that changes a snapshot has passed its checks. */
int dfs_keeper_open_unmounted(struct dfs_snapshot_keeper **out, const struct dfs_opening *opening,
                              const struct dfs_key_source *key, struct dfs_error *error);
