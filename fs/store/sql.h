/* Running statements, for the files of this folder. Each is prepared once, and found again by its address.
 *
 * SQLite may roll the whole transaction back when any statement fails, even one that only reads. So
 * transactions are short: each ends in a "spill", a COMMIT that only moves its pages into the page store's
 * memory. Until then the statements that wrote are kept in a redo list, and after a failure they are run
 * again in a new transaction. A savepoint for each operation would not survive such a rollback, and would
 * copy every page that the operation touches. */
#pragma once

#include "fs/pages/vfs.h"
#include "fs/store/redo.h"
#include "fs/store/schema.h"

/* The table of segments in memory, which belongs to segments.c. */
struct dfs_census {
    bool loaded;
    struct dfs_array segments; /* In order of their numbers. */
    struct dfs_array dirty;    /* The numbers of those whose rows are out of date. */
    struct dfs_array undo;     /* What the operation under way has added to their live bytes. */
    uint64_t live, size;
    uint64_t pinned;                    /* The dead bytes in segments that snapshots hold. */
    uint64_t released, released_before; /* Now, and when the operation under way began. */
};

/* How long an inode's list of extended attributes is, as xattrs.c remembers it for a few long ones. */
struct dfs_list_len {
    uint64_t ino;
    size_t len;
};

enum dfs_transaction {
    DFS_TRANSACTION_NONE,  /* The page store has every change, and the redo list is empty. */
    DFS_TRANSACTION_OPEN,  /* It holds exactly the statements of the redo list. */
    DFS_TRANSACTION_STALE, /* It must be built again from the redo list before anything else runs. */
    /* It cannot be, and nothing runs until the store has gone back to its last commit. */
    DFS_TRANSACTION_LOST,
};

struct dfs_store {
    sqlite3 *db;
    struct dfs_pages *pages;
    struct dfs_vfs_errors io;
    struct dfs_table statements;

    const struct dfs_schema *schema;
    unsigned stage, stage_before; /* Now, and when the operation under way began. */
    unsigned frozen_stage;        /* That of the last commit. */
    /* The texts of statements that rows.c has made from the schema. */
    struct dfs_array growth[DFS_MAX_STAGES];
    char *puts[DFS_MAX_STAGES][DFS_TABLES];

    enum dfs_transaction transaction;
    struct dfs_redo redo;
    size_t completed;     /* So many statements of the redo list belong to operations that have ended. */
    unsigned writes;      /* In this operation. */
    size_t spilled_pages; /* Those that were dirty after the last spill. */
    size_t guessed_pages; /* A guess at how many the transaction adds to them. */

    struct dfs_health *health, own_health; /* The second stands in where the caller has none. */
    enum dfs_store_trouble trouble;
    bool met_damage;
    uint64_t quiet_until_ns; /* No error that may pass is logged before then. */

    struct dfs_census census;
    struct dfs_list_len list_lens[16];
};

/* A store without a connection, for dfs_store_close(). NULL if memory ran out. */
struct dfs_store *dfs_sql_new(const struct dfs_schema *schema, struct dfs_pages *pages,
                              struct dfs_health *health);

/* Finalizes every prepared statement. That must come before the text of any is freed. */
void dfs_sql_forget(struct dfs_store *store);

/* What a dfs_row_fn answers for a row that cannot be. That is reported as damage, and the query gives
 * -EIO. */
#define DFS_MALFORMED INT32_MIN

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

/* A statement that writes. It must do the same when it is run again on the same rows. If it fails, it has
 * changed nothing. */
int dfs_sql_run(struct dfs_store *store, const char *sql, struct dfs_args args);

/* Ends the transaction, so that its statements can no longer be undone. After a failure, they still can. */
int dfs_sql_spill(struct dfs_store *store);

/* Undoes all but the first `count` statements of the operation under way. */
void dfs_sql_undo(struct dfs_store *store, size_t count);

/* Reports SQLite's failure as what it is, puts the transaction back if it can, and returns -EIO. */
int dfs_sql_failed(struct dfs_store *store, int code);

/* A column as a blob, which lasts until the statement moves on. */
struct dfs_arg dfs_sql_column(sqlite3_stmt *row, int column);

/* store.c and salvage.c: their public calls, for any schema. */
int dfs_store_open_as(struct dfs_store **out, const struct dfs_schema *schema, struct dfs_pages *pages,
                      bool writable, struct dfs_health *health);
int dfs_store_salvage_as(struct dfs_store **out, uint64_t *malformed, const struct dfs_schema *schema,
                         struct dfs_scratch *scratch, struct dfs_pages *pages);

/* extents.c. `chunk_size` is 0 if it is not known. */
int dfs_extent_decode(struct dfs_extent *extent, const struct dfs_extent_row *row, uint32_t chunk_size);

/* xattrs.c. Deletes some of an inode's extended attributes, and returns 1 if more are left. */
int dfs_xattr_row_clear(struct dfs_store *store, uint64_t ino);

/* segments.c */
int dfs_usage_add(struct dfs_store *store, struct dfs_segment_id id, int64_t live_change, uint64_t end);
int dfs_usage_load(struct dfs_store *store);
void dfs_usage_unload(struct dfs_store *store);
/* Writes the rows that are out of date. They count as such until dfs_usage_flushed(). */
int dfs_usage_flush(struct dfs_store *store);
void dfs_usage_flushed(struct dfs_store *store);
void dfs_usage_end_operation(struct dfs_store *store, bool undo);
