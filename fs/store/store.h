/* The sidecar store: SQLite on sealed pages, with one transaction open from the first change to the commit.
 * It has no lock. Whatever goes wrong inside SQLite is logged and returned as -EIO. */
#pragma once

#include "fs/pages/pages.h"

struct dfs_store;

/* Makes the schema if the pages are empty. */
int dfs_store_open(struct dfs_store **out, struct dfs_pages *pages, bool writable);
/* Commits nothing. */
void dfs_store_close(struct dfs_store *store);

/* Ends the transaction, and freezes its pages for dfs_pages_commit(). */
int dfs_store_commit(struct dfs_store *store);

/* Call this after each operation, with its result. There are no savepoints: an operation checks everything
 * before its first write, so only a fault can stop it halfway. Returns false if that has happened. The store
 * has then gone back to its last commit, and takes no more changes. */
bool dfs_store_end_operation(struct dfs_store *store, int err);

/* How many statements of the operation under way have written. */
unsigned dfs_store_operation_writes(const struct dfs_store *store);

/* Has any statement failed since it was opened? */
bool dfs_store_has_erred(const struct dfs_store *store);

/* Roughly how many pages the open transaction has changed. The count is exact but for the last 64 or so
 * statements and the operation under way, which count as one page each. */
size_t dfs_store_dirty_pages(const struct dfs_store *store);

/* Gives some of SQLite's free pages back, if there are many. Returns 1 if it did, or else 0 or an error. */
int dfs_store_shrink(struct dfs_store *store);

struct dfs_counters {
    uint64_t next_ino, next_cookie;
    uint64_t inodes;
};

int dfs_counters_get(struct dfs_counters *counters, struct dfs_store *store);
int dfs_counters_put(struct dfs_store *store, const struct dfs_counters *counters);
