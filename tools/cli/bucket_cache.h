/* The folder that caches a bucket: choosing it, locking it, and what it is bound to.
 *
 * A writer's cache may hold the only copy of changes, so every writer on a machine takes the same one, under
 * the folder for state. Readers' caches can be lost at any time, and each takes the first that is free. */
#pragma once

#include "fs/header/header.h"
#include "tools/cli/bucket_site.h"
#include "tools/cli/opening.h"

/* What the cache's file `dynafs-cache` says. */
struct dfs_binding {
    char machine[sizeof((struct dfs_site *)0)->machine];
    char url[sizeof(struct dfs_s3_url)];
    char endpoint[sizeof((struct dfs_site *)0)->endpoint];
    char volume[DFS_ID_TEXT_LEN]; /* Empty until the bucket has had a header. */
    bool writing; /* A writer has not released the bucket, so changes may be here that are not there. */
};

struct dfs_cache_folder {
    char path[PATH_MAX];
    int lock_fd; /* -1 once it is closed. */
    bool chosen; /* The user named it, so it is never bound anew, nor emptied after use. */
    struct dfs_binding binding;
};

/* Returns 1 if the folder is a cache, 0 if it is anything else, and an error if its binding is unreadable. */
int dfs_cache_folder_identify(struct dfs_binding *binding, const char *path, struct dfs_error *error);

/* Finds, makes and locks the cache for that use of a site. Returns -EBUSY if another command has it. Close it
 * even if this fails. */
int dfs_cache_folder_take(struct dfs_cache_folder *cache, const struct dfs_site *site,
                          const struct dfs_opening *opening, struct dfs_error *error);

/* The same for a cache that is to be read with its unpublished changes. It may be another machine's. */
int dfs_cache_folder_take_as_volume(struct dfs_cache_folder *cache, const struct dfs_site *site,
                                    const char *path, struct dfs_error *error);

/* Takes note of the volume that the bucket holds, which is "" for none. Returns 1 if the cache is of another
 * and may be emptied, and refuses if it may not. */
int dfs_cache_folder_bind(struct dfs_cache_folder *cache, const char *volume, struct dfs_error *error);

int dfs_cache_folder_set_writing(struct dfs_cache_folder *cache, bool writing, struct dfs_error *error);

/* Removes all that a bucket has put there, and unbinds it from its volume. No bucket may be open on it. */
int dfs_cache_folder_empty(struct dfs_cache_folder *cache, struct dfs_error *error);

void dfs_cache_folder_close(struct dfs_cache_folder *cache);
