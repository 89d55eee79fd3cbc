/* Reading and writing whole rows by their descriptors, and growing the schema when a row needs that. */
#pragma once

#include "fs/store/sql.h"

/* Adds or replaces a row. If its table is not there yet, or it has a value other than 0 or empty for a column
 * that is not, the schema grows first. */
int dfs_rows_put(struct dfs_store *store, enum dfs_table_id table, const void *row);

/* Takes a result that begins with all the table's columns. Blobs last until the statement moves on. */
int dfs_rows_decode(void *row, const struct dfs_store *store, enum dfs_table_id table, sqlite3_stmt *result);

/* Visits the rows of such a query, as dfs_sql_each() does. */
int dfs_rows_each(struct dfs_store *store, enum dfs_table_id table, const char *sql, struct dfs_args args,
                  int (*visit)(void *context, const void *row), void *context);

/* The first row of such a query, for a table without blobs. -ENOENT if there is none. */
int dfs_rows_get(void *row, struct dfs_store *store, enum dfs_table_id table, const char *sql,
                 struct dfs_args args);

/* Creates the schema of the store's stage in an empty database. That is not recorded in the redo list. */
int dfs_rows_create(struct dfs_store *store);

/* Frees the texts of statements, once the connection is closed. */
void dfs_rows_free(struct dfs_store *store);

/* Copies a blob that must be exactly `len` long. */
bool dfs_blob_fixed(void *out, size_t len, struct dfs_arg blob);

/* Copies a blob that holds a name, and ends it with a zero byte. */
bool dfs_blob_name(char out[static DFS_NAME_MAX + 1], struct dfs_arg blob);
