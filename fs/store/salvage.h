/* A new store in memory, from the rows that survive in a damaged one. */
#pragma once

#include "fs/store/store.h"

/* Takes rows only from pages that are provably in use, since a free page may hold a row that was deleted
 * or overwritten. The result has no pages of its own, and its rows may contradict each other until
 * dfs_audit_mend() has run. */
int dfs_store_salvage(struct dfs_store **out, struct dfs_pages *pages);

/* Replaces all of `pages` with such a store. No other store may be open on them. */
int dfs_store_install(struct dfs_store *store, struct dfs_pages *pages);
