/* A bucket's calls of struct dfs_storage_ops, except `free`. It stores no folders: a folder exists only as
 * the beginning of its files' paths. */
#pragma once

#include "fs/bucket/state.h"

void dfs_bucket_add_file_calls(struct dfs_storage_ops *ops);
void dfs_bucket_add_name_calls(struct dfs_storage_ops *ops);

static inline struct dfs_bucket *dfs_bucket_at(struct dfs_storage *storage)
{
    return (struct dfs_bucket *)storage;
}

/* The ballast holds room on the cache's disk, so calls for it go straight there, and it is never
 * published. */
bool dfs_bucket_is_local(const char *path);

/* Under the lock: makes a path lead to `file`, which may be NULL, as a change that is to be published. */
int dfs_bucket_rebind(struct dfs_bucket *bucket, struct dfs_bucket_entry *entry,
                      struct dfs_bucket_file *file);
