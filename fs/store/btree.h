/* Reading SQLite's file format without SQLite, which gives up at the first page that is lost. */
#pragma once

#include "fs/store/ddl.h"

struct dfs_column {
    char type;            /* 'i' for an integer, 'b' for a blob, 'n' for NULL and '?' for anything else. */
    int64_t number;       /* A blob's length. */
    const uint8_t *bytes; /* A blob's bytes, or else NULL. */
};

/* A table's row, or an index's entry. Where a column is the rowid's alias, it holds the rowid. */
struct dfs_record {
    bool in_index;
    unsigned count; /* 0 if it cannot be parsed. Only the first DFS_MAX_COLUMNS are kept. */
    struct dfs_column columns[DFS_MAX_COLUMNS];
};

/* Which of the shapes from dfs_ddl_shapes() a record has, or NULL. */
const struct dfs_shape *dfs_btree_shape(const struct dfs_array *shapes, const struct dfs_record *record);

/* The column of that name in a row of `table`, which must have one. */
const struct dfs_column *dfs_btree_column(const struct dfs_record *record, const struct dfs_table_spec *table,
                                          const char *name);

/* Visits each record of each b-tree page that is in use, but for the schema's and those that run on into a
 * lost page. The trees' roots are the pages from 3 to `last_root`. A nonzero answer ends the scan and becomes
 * its result. */
int dfs_btree_scan(struct dfs_pages *pages, uint32_t last_root,
                   int (*visit)(void *context, const struct dfs_record *record), void *context);

/* Visits the records of the b-tree pages in which two stores differ: those of `pages` as gained, and those of
 * `base` as not. `page_nos` comes from dfs_pages_compare(), and is changed. Neither may have lost a page. */
int dfs_btree_compare(struct dfs_pages *pages, struct dfs_pages *base, struct dfs_array *page_nos,
                      int (*visit)(void *context, const struct dfs_record *record, bool gained),
                      void *context);
