/* The region, the endpoint and the certificates to trust, ranked as AWS's command line ranks them: a variable
 * comes before the profile, and a setting for S3 before one for all services. */
#pragma once

#include "fs/remote/profile.h"

enum { DFS_S3_MAX_ENDPOINT_LEN = 400, DFS_S3_MAX_REGION_LEN = 63 };

/* Whether the bucket's name goes in the host's name ("virtual") or in the path. */
enum dfs_s3_style { DFS_S3_STYLE_AUTO, DFS_S3_STYLE_PATH, DFS_S3_STYLE_VIRTUAL };

struct dfs_s3_settings {
    char region[DFS_S3_MAX_REGION_LEN + 1];
    /* SCHEME://HOST[:PORT][/PATH] in one spelling, or empty for AWS's own. */
    char endpoint[DFS_S3_MAX_ENDPOINT_LEN + 1];
    char ca_bundle[PATH_MAX]; /* Empty for the system's. */
    enum dfs_s3_style style;
    bool fips, dualstack; /* These choose among AWS's own endpoints. */
};

/* Returns -EACCES, with the cause, for a setting that cannot be used. */
int dfs_s3_settings_read(struct dfs_s3_settings *settings, const struct dfs_aws_files *files,
                         struct dfs_error *error);
