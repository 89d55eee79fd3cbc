/* A new store, from the rows that survive in a damaged one. */
#pragma once

#include "fs/store/store.h"

/* Takes rows only from pages that are provably in use, since a free page may hold a row that was deleted
 * or overwritten. The result lies in `scratch`, which must be empty and outlive it. Its rows may contradict
 * each other until dfs_audit_mend() has run.
 *
 * `malformed` counts the records that are left out because they are garbled or have a column of the wrong
 * type. Returns -ENOTSUP if the store has a feature or a shape of record that only a newer dynafs would
 * write. */
int dfs_store_salvage(struct dfs_store **out, uint64_t *malformed, struct dfs_scratch *scratch,
                      struct dfs_pages *pages);
