/* A mount's status, which status.c gathers, and the three forms in which it is printed. */
#pragma once

#include "fs/base/json.h"
#include "fs/fuse/mount.h"

struct dfs_status {
    const struct dfs_mount_request *request;
    const struct dfs_identity *identity;
    struct dfs_volume_status volume;
    struct dfs_engine_status engine;
    struct dfs_health_summary health;
    const char *state;

    /* Only if the request has a bucket. */
    struct dfs_bucket_status bucket;
    struct dfs_error trouble; /* The bucket's, or what to do about having been fenced. */

    /* The files that have lost bytes. Only the mount's owner and root learn their paths. */
    bool with_paths, more_paths;
    char *paths[DFS_MAX_AFFECTED];
    size_t path_count;
};

/* Each returns 0 or -ENOMEM. */
int dfs_status_print(FILE *out, const struct dfs_status *status);
int dfs_status_print_json(FILE *out, const struct dfs_status *status);
int dfs_status_print_prometheus(FILE *out, const struct dfs_status *status);

/* Parts of the first two. The JSON is null for a volume in a folder. */
void dfs_status_print_bucket(FILE *out, const struct dfs_status *status);
json_t *dfs_status_bucket_json(const struct dfs_status *status);
