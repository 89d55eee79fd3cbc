/* The shelf: a catalog as a checkpoint stores it, in one sheaf of entries and one of runs. It has no lock. */
#pragma once

#include "fs/pages/catalog.h"
#include "fs/pages/sheaf.h"

/* A zeroed shelf holds no snapshot. */
struct dfs_shelf {
    struct dfs_catalog *catalog;
    struct dfs_catalog_record record;
    struct dfs_sheaf sheaves[DFS_CATALOG_PARTS];
    bool lost[DFS_CATALOG_PARTS]; /* Some of that part's rows are lost, so the catalog lacks them. */
    bool worn;                    /* Some page is not in both of its blocks. */
};

/* These fill a zeroed shelf, which must be cleared even if they fail. Reading returns -EPROTO if the rows are
 * malformed. */
int dfs_shelf_read(struct dfs_shelf *shelf, struct dfs_twins *twins, const struct dfs_catalog_record *record);
int dfs_shelf_write(struct dfs_shelf *shelf, const struct dfs_shelf *old, struct dfs_catalog *catalog,
                    const struct dfs_sheaf_sink *sink);
void dfs_shelf_clear(struct dfs_shelf *shelf);

/* Visits the reference to each block, with its page. A negative answer ends the visits. */
int dfs_shelf_each_block(const struct dfs_shelf *shelf,
                         int (*visit)(void *context, const struct dfs_ref *ref,
                                      const struct dfs_sheaf_page *page),
                         void *context);

/* The most blocks that writing that catalog can take. */
uint64_t dfs_shelf_max_blocks(const struct dfs_catalog *catalog);

/* Adds one part's rows, as a page holds them, to an array of struct dfs_catalog_entry or of struct
 * dfs_catalog_run. */
int dfs_shelf_decode(struct dfs_array *rows, enum dfs_catalog_part part, const uint8_t *in, size_t count);
size_t dfs_shelf_row_len(enum dfs_catalog_part part);
