/* Running statements, for the files of this folder. Each is prepared once, and found again by its address. */
#pragma once

#include <sqlite3.h>

#include "fs/store/store.h"

/* The table of segments in memory, which belongs to segments.c. */
struct dfs_census {
    bool loaded;
    struct dfs_array segments; /* In order of their numbers. */
    struct dfs_array dirty;    /* The numbers of those whose rows are out of date. */
    uint64_t live, size;
};

struct dfs_store {
    sqlite3 *db;
    struct dfs_pages *pages;
    struct dfs_table statements;
    bool in_transaction;
    unsigned writes; /* In this operation. */
    bool broken;     /* The transaction is lost, or holds half a statement. */
    unsigned writes_since_spill, errors_logged;
    size_t dirty_pages;
    struct dfs_census census;
    uint64_t released;
};

/* A number, or a blob if `bytes` is set. */
struct dfs_arg {
    int64_t number;
    const void *bytes;
};

struct dfs_args {
    const struct dfs_arg *items;
    int count;
};

#define DFS_INT(value)                                                                                       \
    {                                                                                                        \
        (int64_t)(value), NULL                                                                               \
    }
#define DFS_BLOB(bytes, len)                                                                                 \
    {                                                                                                        \
        (int64_t)(len), (len) ? (const void *)(bytes) : ""                                                   \
    }
#define DFS_NAME(name)                                                                                       \
    {                                                                                                        \
        (int64_t) strlen(name), name                                                                         \
    }
#define DFS_ARGS(...)                                                                                        \
    ((struct dfs_args){(const struct dfs_arg[]){__VA_ARGS__},                                                \
                       DFS_COUNT(((const struct dfs_arg[]){__VA_ARGS__}))})
#define DFS_NO_ARGS ((struct dfs_args){0})

/* Returns 0 for the next row. Any other value ends the query and becomes its result. */
typedef int dfs_row_fn(void *context, sqlite3_stmt *row);

/* `visit` may run other statements, but not this one. */
int dfs_sql_each(struct dfs_store *store, const char *sql, struct dfs_args args, dfs_row_fn *visit,
                 void *context);

/* The first row's columns as numbers, of which `out` must have room for all. -ENOENT if there is no row. */
int dfs_sql_numbers(uint64_t *out, struct dfs_store *store, const char *sql, struct dfs_args args);

/* The first row's first column. Returns its length, having copied it only if it fits. -ENOENT for no row. */
ssize_t dfs_sql_blob(void *out, size_t capacity, struct dfs_store *store, const char *sql,
                     struct dfs_args args);

/* A statement that writes. */
int dfs_sql_run(struct dfs_store *store, const char *sql, struct dfs_args args);

/* Logs SQLite's failure and returns -EIO. */
int dfs_sql_failed(struct dfs_store *store, int code);

/* Copies a column that must be exactly `len` long. */
bool dfs_sql_fixed(void *out, size_t len, sqlite3_stmt *row, int column);

/* Copies a column that holds a name, and ends it with a zero byte. */
bool dfs_sql_name(char out[static 256], sqlite3_stmt *row, int column);

/* schema.c */
extern const char dfs_schema[];
/* A query uses the index of SELinux labels only if it repeats the index's condition. */
#define DFS_IS_LABEL "name = CAST('security.selinux' AS BLOB)"

/* extents.c. Takes a row that begins with the table's columns. `chunk_size` is 0 if it is not known. */
struct dfs_extent;
int dfs_extent_decode(struct dfs_extent *extent, sqlite3_stmt *row, uint32_t chunk_size);

/* segments.c */
int dfs_usage_add(struct dfs_store *store, struct dfs_segment_id id, int64_t live_change, uint64_t end);
int dfs_usage_load(struct dfs_store *store);
void dfs_usage_unload(struct dfs_store *store);
int dfs_usage_flush(struct dfs_store *store);
