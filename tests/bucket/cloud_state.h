/* What cloud.c, which keeps the objects, offers client.c. All is guarded by the cloud's lock. */
#pragma once

#include <pthread.h>

#include "tests/bucket/cloud.h"

struct cloud_blob;

/* A put, or without a blob a removal. */
struct cloud_change {
    char key[DFS_MAX_KEY_LEN + 1];
    struct cloud_blob *blob;
    enum dfs_put_mode mode;
    uint64_t due; /* For a late one: the count of requests at which it lands. */
};

struct cloud {
    pthread_mutex_t lock;
    pthread_cond_t resumed;
    struct dfs_array objects; /* Sorted by key. */
    struct dfs_array late;    /* struct cloud_change */
    struct dfs_array clients; /* Pointers, to be freed with the cloud. */
    unsigned connected;
    enum cloud_conditions conditions;
    uint64_t now_ms, requests, overwrites;
};

/* `data` is NULL for a removal. Both calls that take a change take over its blob. */
struct cloud_change cloud_change_new(const char *key, const void *data, size_t len, enum dfs_put_mode mode);
int cloud_apply(struct cloud *cloud, struct cloud_change change);
void cloud_delay(struct cloud *cloud, struct cloud_change change, uint64_t requests);

/* Counts a request, and lands the late ones that are due. */
void cloud_tick(struct cloud *cloud);

ssize_t cloud_get(struct cloud *cloud, void *out, size_t len, const char *key, uint64_t off);
int cloud_list(struct cloud *cloud, struct dfs_array *objects, const struct dfs_list_query *query);
