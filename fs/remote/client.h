/* Signs one request to a bucket, sends it, and turns a refusal into an error. */
#pragma once

#include "fs/remote/credentials.h"
#include "fs/remote/refusal.h"

struct dfs_s3_client {
    struct dfs_s3_settings settings;
    struct dfs_s3_address address;
    struct dfs_credentials *credentials;
    struct dfs_http *http;
    atomic_bool cancelled;
};

/* `client` begins zeroed. Close it even if this fails. */
int dfs_s3_client_open(struct dfs_s3_client *client, const struct dfs_s3_url *url, struct dfs_error *error);
void dfs_s3_client_close(struct dfs_s3_client *client);

struct dfs_s3_call {
    enum dfs_s3_action action;
    const char *key;   /* Relative to the place. A listing has none. */
    const char *query; /* Only of a listing: encoded, and sorted by name. */
    const void *data;  /* What a put sends. */
    void *out;         /* Where a get puts what it finds from `off` on. */
    size_t len;
    uint64_t off;
};

/* Returns 0 for a success, or for the status 416 to a get. The caller frees the reply's text either way. */
int dfs_s3_client_call(struct dfs_http_reply *reply, struct dfs_s3_client *client,
                       const struct dfs_s3_call *call, struct dfs_error *error);

/* Returns -EAGAIN, for a reply that makes no sense. */
int dfs_s3_client_garbled(const struct dfs_s3_client *client, const char *what, struct dfs_error *error);
