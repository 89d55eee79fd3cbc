/* Directory entries. An entry that is absent is -ENOENT. */
#pragma once

#include "fs/store/store.h"

enum { DFS_NAME_MAX = 255 };

struct dfs_entry {
    uint64_t parent;
    const char *name;
    uint64_t ino;
    uint64_t cookie; /* Its place in a listing, which no other change disturbs. */
};

/* Fills in the rest from `parent` and `name`. */
int dfs_entry_find(struct dfs_entry *entry, struct dfs_store *store);
/* Adds it, or replaces the one of that name. */
int dfs_entry_put(struct dfs_store *store, const struct dfs_entry *entry);
int dfs_entry_delete(struct dfs_store *store, const struct dfs_entry *entry);

/* Returns 0 for the next entry. Any other value ends the listing and becomes its result. */
typedef int dfs_entry_fn(void *context, const struct dfs_entry *entry);

/* Visits a directory's entries whose cookies are below `cookie`, highest first. */
int dfs_entry_list(struct dfs_store *store, uint64_t parent, uint64_t cookie, dfs_entry_fn *visit,
                   void *context);

/* Visits the entries of all directories that come after `after` in the order of parents and cookies. */
int dfs_entry_scan(struct dfs_store *store, const struct dfs_entry *after, dfs_entry_fn *visit,
                   void *context);
