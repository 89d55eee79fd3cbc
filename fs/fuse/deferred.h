/* Requests that wait for a thread, in the order in which they came. It has no lock. */
#pragma once

#include <linux/fuse.h>

struct dfs_wait;

struct dfs_deferred {
    struct dfs_deferred *next;
    struct dfs_wait *wait;
    struct fuse_in_header request; /* The rest of its bytes follow. */
};

/* A zeroed one is empty. */
struct dfs_deferrals {
    struct dfs_deferred *first, *last;
};

/* Copies the request. Returns 0 or -ENOMEM. */
int dfs_deferrals_add(struct dfs_deferrals *deferrals, const struct fuse_in_header *request,
                      struct dfs_wait *wait);

/* Returns the oldest for the caller to free, or NULL. */
struct dfs_deferred *dfs_deferrals_take(struct dfs_deferrals *deferrals);
