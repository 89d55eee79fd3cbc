/* Deciding which pieces carry a file's new bytes, and reading those bytes for the upload. */
#pragma once

#include "fs/bucket/record.h"
#include "fs/bucket/spool.h"

/* A file that a round publishes further. */
struct dfs_growth {
    const char *path;
    struct dfs_spool *spool;
    uint64_t old_len, new_len;
    bool closed;
    struct dfs_published contents; /* First what is published, and after the plan, what will be. */
};

/* A range of such a file that becomes an object of its own. */
struct dfs_upload {
    const struct dfs_growth *growth;
    uint64_t off, len;
    struct dfs_object_id object;
};

/* What one round sends. */
struct dfs_shipment {
    uint64_t record_number;
    struct dfs_object_id next; /* The next id to give an object. */
    struct dfs_array carried;  /* The bytes that go in the record itself. */
    struct dfs_array uploads;  /* struct dfs_upload */
};

/* No plan needs more ids than this. */
uint64_t dfs_growth_max_objects(const struct dfs_growth *growth);

/* Adds to the shipment, and changes `growth->contents`. Errors are the cache's. */
int dfs_growth_plan(struct dfs_growth *growth, struct dfs_shipment *shipment);

/* Returns -EAGAIN if the plan must be made again. */
int dfs_growth_read(const struct dfs_growth *growth, void *out, size_t len, uint64_t off);
