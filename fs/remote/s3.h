/* A place in an S3 bucket as a remote. Credentials, region and endpoint come from AWS's usual variables and
 * files. No instance metadata service is ever asked. */
#pragma once

#include <string.h>

#include "fs/remote/remote.h"

#define DFS_S3_SCHEME "s3://"

static inline bool dfs_is_s3_url(const char *text)
{
    return strncmp(text, DFS_S3_SCHEME, strlen(DFS_S3_SCHEME)) == 0;
}

struct dfs_s3_url {
    char text[1024]; /* s3://BUCKET or s3://BUCKET/PATH. Every spelling of one place gives the same text. */
};

/* Returns -EINVAL, with the cause, for a URL that cannot name a volume. */
int dfs_s3_url_parse(struct dfs_s3_url *url, const char *text, struct dfs_error *error);

/* Reads the settings and the credentials, and makes no request. Call it after any fork, and before a chdir:
 * it makes the paths that it will need again absolute. */
int dfs_s3_open(struct dfs_remote **out, const struct dfs_s3_url *url, struct dfs_error *error);

/* Reads only the settings, and gives what dfs_s3_endpoint() would. */
int dfs_s3_find_endpoint(char *out, size_t size, struct dfs_error *error);

/* The endpoint that was configured, or "" for AWS's own. With the URL it identifies the place. */
const char *dfs_s3_endpoint(const struct dfs_remote *remote);
