/* Single HTTP requests through libcurl, on connections that are kept for the next. It follows no redirect,
 * and verifies every certificate. Every call is safe from any thread. */
#pragma once

#include <stdatomic.h>

#include "fs/base/array.h"
#include "fs/base/report.h"
#include "fs/remote/sign.h"

struct dfs_http;

struct dfs_http_options {
    const char *host;      /* For messages. */
    const char *ca_bundle; /* Empty for the system's. */
    unsigned stall_s;      /* A request fails once nothing has moved for this long. */
    const atomic_bool *cancelled;
};

/* What the options point to must outlive it. Returns 0 or -ENOMEM. */
int dfs_http_open(struct dfs_http **out, const struct dfs_http_options *options);
void dfs_http_free(struct dfs_http *http);

struct dfs_http_request {
    const char *method, *url;
    const struct dfs_header_field *fields; /* One whose value is NULL is left out. */
    size_t field_count;
    const void *body; /* Of a PUT. */
    size_t body_len;
    void *out; /* If not NULL, takes the body of a success, and the rest of a longer one is not fetched. */
    size_t out_capacity;
};

struct dfs_http_reply {
    long status;
    size_t out_len;
    struct dfs_array text; /* The bytes of a body that did not go to `out`. The caller frees the items. */
    int64_t content_length, date_s;     /* -1 if the reply did not say. */
    char content_range[80], region[64]; /* Likewise empty. The second is x-amz-bucket-region. */
    bool has_etag;
};

/* As a remote's `silence`. A sixth of `stall_s` counts as one. */
uint64_t dfs_http_silence(struct dfs_http *http, struct dfs_error *why);

/* Returns 0 if a reply came, whatever its status, and otherwise one of a remote's errors. */
int dfs_http_send(struct dfs_http_reply *reply, struct dfs_http *http, const struct dfs_http_request *request,
                  struct dfs_error *error);
