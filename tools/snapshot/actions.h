/* What each of dynafs-snapshot's commands does, and prints on standard output. */
#pragma once

#include "tools/snapshot/keeper.h"
#include "tools/snapshot/policy.h"

struct dfs_snapshot_request {
    const char *names[2]; /* NULL unless given. */
    const char *prefix;   /* Empty unless given. */
    struct dfs_policy policy;
    bool dry_run, json;
};

typedef int dfs_action_fn(struct dfs_snapshot_keeper *keeper, const struct dfs_snapshot_request *request,
                          struct dfs_error *error);

dfs_action_fn dfs_action_create, dfs_action_list, dfs_action_delete, dfs_action_prune, dfs_action_diff,
    dfs_action_rollback;
