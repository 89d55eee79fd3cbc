/* Decides what a store's refusal means, and words the remedy. */
#pragma once

#include "fs/remote/address.h"
#include "fs/remote/http.h"
#include "fs/remote/replies.h"
#include "fs/remote/sources.h"

enum dfs_s3_action { DFS_S3_GET, DFS_S3_LIST, DFS_S3_PUT, DFS_S3_CREATE, DFS_S3_DELETE };

struct dfs_s3_refusal {
    enum dfs_s3_action action;
    const struct dfs_http_reply *reply;
    const struct dfs_s3_fault *fault;
    const struct dfs_s3_address *address;
    const char *region;
    const struct dfs_aws_found *credentials;
};

/* Returns one of a remote's errors: -ENOENT only for a get or a delete, and -EEXIST and -ENOTSUP only for a
 * create. Sets `key_may_help` if other credentials could change the answer. */
int dfs_s3_refusal_judge(bool *key_may_help, const struct dfs_s3_refusal *refusal, struct dfs_error *error);
