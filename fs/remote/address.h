/* Where the requests for a place in a bucket go. url.c has these, with dfs_s3_url_parse(). */
#pragma once

#include "fs/remote/s3.h"
#include "fs/remote/settings.h"

/* A key has at most 1,024 bytes in S3, and ours come after the path. */
enum { DFS_S3_MAX_PATH_LEN = 900, DFS_S3_MAX_BUCKET_LEN = 63 };

struct dfs_s3_address {
    char bucket[DFS_S3_MAX_BUCKET_LEN + 1];
    char prefix[DFS_S3_MAX_PATH_LEN + 2]; /* Of every key: "PATH/", or empty. It is not encoded. */
    const char *scheme;                   /* "http" or "https" */
    char host[DFS_S3_MAX_ENDPOINT_LEN + DFS_S3_MAX_BUCKET_LEN + 2]; /* With the port, if it is unusual. */
    /* The bucket's path on that host, with no slash at its end. It needs no encoding. */
    char root[DFS_S3_MAX_ENDPOINT_LEN + DFS_S3_MAX_BUCKET_LEN + 2];
};

void dfs_s3_address_make(struct dfs_s3_address *address, const struct dfs_s3_url *url,
                         const struct dfs_s3_settings *settings);
