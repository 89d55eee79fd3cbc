/* The snapshots that a mount shows, and the few views of them that it keeps open. Every call is safe from any
 * thread. A view is opened when a request needs it, and may be closed between any two requests. */
#pragma once

#include "fs/store/inodes.h"
#include "fs/volume/snapshots.h"

/* A label stands for a snapshot in inode numbers. It is not 0, no other snapshot has it at the same time, and
 * it nearly always stays the same from mount to mount. */
enum { DFS_LABEL_BITS = 23 };

struct dfs_snapviews;

/* Shows no snapshot until the first refresh. */
int dfs_snapviews_new(struct dfs_snapviews **out);
/* Closes the views. Accepts NULL. */
void dfs_snapviews_free(struct dfs_snapviews *views);

/* Takes the list of snapshots from `volume` anew, and closes the views of those that are gone. */
int dfs_snapviews_refresh(struct dfs_snapviews *views, struct dfs_volume *volume);

/* Closes the views that no request is using. */
void dfs_snapviews_close_idle(struct dfs_snapviews *views);

struct dfs_snapviews_status {
    bool ever_any; /* There is a snapshot, or has been one during this mount. */
    size_t count;
    struct timespec changed; /* Later after each refresh. */
};

struct dfs_snapviews_status dfs_snapviews_status(struct dfs_snapviews *views);

/* Runs under a lock. Returns false to end the listing. */
typedef bool dfs_snapviews_fn(void *context, const char *name, uint64_t id, uint32_t label);

/* Visits the snapshots whose ids are above `after`, the oldest first. */
void dfs_snapviews_list(struct dfs_snapviews *views, uint64_t after, dfs_snapviews_fn *visit, void *context);

/* A snapshot in use. */
struct dfs_snapview {
    uint64_t id;
    uint32_t label;
    struct dfs_fs *fs;
};

/* Finds a snapshot and its root, or returns -ENOENT. It sets no `fs`, so there is nothing to give back. */
int dfs_snapviews_find(struct dfs_snapview *view, struct dfs_inode *root, struct dfs_snapviews *views,
                       const char *name);

/* Returns -ESTALE if the snapshot has been deleted. It may wait for another thread to give a view back, so
 * take one at a time. */
int dfs_snapviews_take(struct dfs_snapview *view, struct dfs_snapviews *views, uint32_t label);
void dfs_snapviews_give(struct dfs_snapviews *views, const struct dfs_snapview *view);
