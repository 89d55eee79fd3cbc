#include "fs/store/sql.h"

#include <errno.h>

#include "fs/pages/vfs.h"

enum { MAX_ERRORS_LOGGED = 10, FOUND = 1 };

int dfs_sql_failed(struct dfs_store *store, int code)
{
    store->broken |= store->in_transaction && sqlite3_get_autocommit(store->db);
    if (store->errors_logged++ >= MAX_ERRORS_LOGGED)
        return -EIO;
    if (code == DFS_SQLITE_LOST_PAGE)
        dfs_log(LOG_ERR, "a page of the store cannot be read from either twin; run dynafs-fsck");
    else
        dfs_log(LOG_ERR, "the store failed: %s; run dynafs-fsck", sqlite3_errstr(code));
    return -EIO;
}

static int prepare(sqlite3_stmt **statement, struct dfs_store *store, const char *sql, struct dfs_args args)
{
    struct dfs_cell *cell = dfs_table_put(&store->statements, (uintptr_t)sql);
    if (!cell)
        return SQLITE_NOMEM;
    *statement = cell->item;
    int code = SQLITE_OK;
    if (!*statement)
        code = sqlite3_prepare_v3(store->db, sql, -1, SQLITE_PREPARE_PERSISTENT, statement, NULL);
    cell->item = *statement;
    for (int i = 0; code == SQLITE_OK && i < args.count; i++) {
        const struct dfs_arg *arg = &args.items[i];
        code = arg->bytes ? sqlite3_bind_blob(*statement, i + 1, arg->bytes, (int)arg->number, SQLITE_STATIC)
                          : sqlite3_bind_int64(*statement, i + 1, arg->number);
    }
    return code;
}

int dfs_sql_each(struct dfs_store *store, const char *sql, struct dfs_args args, dfs_row_fn *visit,
                 void *context)
{
    if (!store->db)
        return -EIO;
    sqlite3_stmt *statement;
    int code = prepare(&statement, store, sql, args);
    if (code != SQLITE_OK)
        return dfs_sql_failed(store, code);
    int result = 0;
    while (!result && (code = sqlite3_step(statement)) == SQLITE_ROW)
        result = visit ? visit(context, statement) : 0;
    sqlite3_reset(statement);
    return result || code == SQLITE_DONE ? result : dfs_sql_failed(store, code);
}

static int copy_numbers(void *context, sqlite3_stmt *row)
{
    uint64_t *out = context;
    for (int i = 0; i < sqlite3_column_count(row); i++)
        out[i] = sqlite3_column_int64(row, i);
    return FOUND;
}

int dfs_sql_numbers(uint64_t *out, struct dfs_store *store, const char *sql, struct dfs_args args)
{
    int result = dfs_sql_each(store, sql, args, copy_numbers, out);
    return result == FOUND ? 0 : result ? result : -ENOENT;
}

struct blob {
    void *out;
    size_t capacity, len;
};

static int copy_blob(void *context, sqlite3_stmt *row)
{
    struct blob *blob = context;
    const void *bytes = sqlite3_column_blob(row, 0);
    blob->len = sqlite3_column_bytes(row, 0);
    if (blob->len && !bytes)
        return -ENOMEM;
    if (blob->len && blob->len <= blob->capacity)
        memcpy(blob->out, bytes, blob->len);
    return FOUND;
}

ssize_t dfs_sql_blob(void *out, size_t capacity, struct dfs_store *store, const char *sql,
                     struct dfs_args args)
{
    struct blob blob = {out, capacity, 0};
    int result = dfs_sql_each(store, sql, args, copy_blob, &blob);
    return result == FOUND ? (ssize_t)blob.len : result ? result : -ENOENT;
}

int dfs_sql_run(struct dfs_store *store, const char *sql, struct dfs_args args)
{
    if (store->broken)
        return -EIO;
    int err = store->in_transaction ? 0 : dfs_sql_each(store, "BEGIN", DFS_NO_ARGS, NULL, NULL);
    if (err)
        return err;
    store->in_transaction = true;
    store->writes++;
    store->writes_since_spill++;
    for (int i = 0; i < args.count; i++)
        store->writes_since_spill += args.items[i].bytes ? args.items[i].number / 1024 : 0;
    err = dfs_sql_each(store, sql, args, NULL, NULL);
    store->broken |= err != 0;
    return err;
}

bool dfs_sql_fixed(void *out, size_t len, sqlite3_stmt *row, int column)
{
    const void *bytes = sqlite3_column_blob(row, column);
    if (!bytes || (size_t)sqlite3_column_bytes(row, column) != len)
        return false;
    memcpy(out, bytes, len);
    return true;
}

bool dfs_sql_name(char out[static 256], sqlite3_stmt *row, int column)
{
    size_t len = sqlite3_column_bytes(row, column);
    if (len > 255 || !dfs_sql_fixed(out, len, row, column))
        return false;
    out[len] = '\0';
    return strlen(out) == len;
}
