/* Stands between SQLite and the page store, to count its calls and make them fail. */
#pragma once

#include "fs/store/sql.h"
#include "tests/core/rig.h"

struct probe {
    uint64_t reads, writes, failures;
    const struct dfs_pages *victim; /* Only this page store fails. */
    int read_err, write_err;
    unsigned one_in;  /* If not 0, a read fails only so often, at random. */
    uint32_t page_no; /* If not 0, only reads of this page fail. */
    uint64_t seed;
};

extern struct probe probe;

/* Empties SQLite's cache, and lets it hold only so many pages from now on. */
void probe_shrink_cache(struct dfs_store *store, unsigned pages);

/* Does the last commit have this feature? */
bool probe_has_feature(struct rig *rig, const struct dfs_feature *feature);

/* The one number that a query gives. */
uint64_t probe_number(struct dfs_store *store, const char *sql);

/* The root of a table or an index, as the page store counts. */
uint32_t probe_root(struct dfs_store *store, const char *name);

/* Stands for all that a query gives. */
uint64_t probe_digest(struct dfs_store *store, const char *sql);
