#include "fs/store/sql.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/base/clock.h"

enum { FOUND = 1, QUIET_SECONDS = 10 };

struct dfs_store *dfs_sql_new(const struct dfs_schema *schema, struct dfs_pages *pages,
                              struct dfs_health *health)
{
    struct dfs_store *store = calloc(1, sizeof *store);
    if (!store)
        return NULL;
    dfs_health_init(&store->own_health);
    store->health = health ? health : &store->own_health;
    store->schema = schema;
    store->pages = pages;
    return store;
}

void dfs_sql_forget(struct dfs_store *store)
{
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(&store->statements, cell));)
        sqlite3_finalize(cell->item);
    dfs_table_clear(&store->statements, NULL);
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

/* Runs a statement to its end, and returns SQLite's code. */
static int execute(void *store, const char *sql, struct dfs_args args)
{
    sqlite3_stmt *statement;
    int code = prepare(&statement, store, sql, args);
    if (code != SQLITE_OK)
        return code;
    while ((code = sqlite3_step(statement)) == SQLITE_ROW)
        continue;
    sqlite3_reset(statement);
    return code == SQLITE_DONE ? SQLITE_OK : code;
}

static int report_damage(struct dfs_store *store, const char *cause)
{
    store->trouble = DFS_STORE_DAMAGED;
    store->met_damage = true;
    dfs_health_report(store->health, DFS_DAMAGED, "%s", cause);
    return -EIO;
}

static void count_passing(struct dfs_store *store)
{
    store->met_damage = false;
    store->trouble = dfs_max(store->trouble, DFS_STORE_DISTURBED);
}

static void report_passing(struct dfs_store *store, const char *cause)
{
    count_passing(store);
    uint64_t now = dfs_now_ns();
    if (now < store->quiet_until_ns)
        return;
    store->quiet_until_ns = now + QUIET_SECONDS * DFS_SECOND;
    dfs_log(LOG_WARNING,
            "the metadata cannot be used at the moment: %s; requests that need it will fail until that is "
            "resolved",
            cause);
}

static void give_up(struct dfs_store *store, const char *what, const char *cause)
{
    store->transaction = DFS_TRANSACTION_LOST;
    dfs_health_report(store->health, DFS_FAILED, "%s: %s", what, cause);
}

/* Reports a failure. Returns whether it is damage, which trying again would not get past. */
static bool diagnose(struct dfs_store *store, int code)
{
    struct dfs_vfs_errors io = store->io;
    store->io = (struct dfs_vfs_errors){0};
    bool damage = io.read ? dfs_is_loss(io.read) : code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
    if (io.write) {
        /* A rollback writes pages too, so the page store may be left with half of a transaction. */
        store->trouble = dfs_max(store->trouble, DFS_STORE_DISTURBED);
        give_up(store, "a changed metadata page could not be saved", strerror(-io.write));
    } else if (damage) {
        report_damage(store, io.read ? "a metadata page cannot be read from either mirror copy"
                                     : "SQLite reports that the metadata is malformed");
    } else if (dfs_health_excuses(store->health, io.read)) {
        count_passing(store);
    } else {
        if (io.read)
            dfs_health_count(store->health, DFS_TROUBLE_READ);
        report_passing(store, io.read ? strerror(-io.read) : sqlite3_errstr(code));
    }
    return damage;
}

static int commit(struct dfs_store *store)
{
    int code = execute(store, "COMMIT", DFS_NO_ARGS);
    if (code != SQLITE_OK)
        return code;
    store->transaction = DFS_TRANSACTION_NONE;
    dfs_redo_keep(&store->redo, 0);
    store->completed = store->guessed_pages = 0;
    struct dfs_pages_status status;
    dfs_pages_status(&status, store->pages);
    store->spilled_pages = status.dirty_pages;
    return SQLITE_OK;
}

/* A rollback leaves SQLite's cache in place, so this seldom needs the disk. Queries that are under way go on
 * from where they were, since the rows end up the same. */
static int replay(struct dfs_store *store)
{
    int code = sqlite3_get_autocommit(store->db) ? SQLITE_OK : execute(store, "ROLLBACK", DFS_NO_ARGS);
    if (code == SQLITE_OK)
        code = execute(store, "BEGIN", DFS_NO_ARGS);
    if (code == SQLITE_OK)
        code = dfs_redo_each(&store->redo, execute, store);
    if (code != SQLITE_OK)
        return code;
    store->transaction = DFS_TRANSACTION_OPEN;
    /* If no operation is half done, spill at once. A bad page is likely to be asked for again, and that
     * failure then has nothing to replay. */
    return store->completed == dfs_redo_count(&store->redo) ? commit(store) : SQLITE_OK;
}

static bool is_usable(const struct dfs_store *store)
{
    return store->transaction == DFS_TRANSACTION_NONE || store->transaction == DFS_TRANSACTION_OPEN;
}

/* Builds a stale transaction again. Returns whether statements can run. */
static bool make_usable(struct dfs_store *store)
{
    int code = store->transaction == DFS_TRANSACTION_STALE ? replay(store) : SQLITE_OK;
    if (code != SQLITE_OK) {
        store->transaction = DFS_TRANSACTION_STALE;
        /* If damage stops the replay, the changes of finished operations are lost. But we give up only once
         * the list has nothing else. The operation under way may be the one that needs the bad page, and it
         * may yet be undone. */
        if (diagnose(store, code) && store->completed && store->completed == dfs_redo_count(&store->redo))
            give_up(store, "recent metadata changes could not be replayed", "a page that they need is lost");
    }
    return is_usable(store);
}

int dfs_sql_failed(struct dfs_store *store, int code)
{
    diagnose(store, code);
    if (store->transaction == DFS_TRANSACTION_OPEN) {
        store->transaction = DFS_TRANSACTION_STALE;
        make_usable(store);
    }
    return -EIO;
}

void dfs_sql_undo(struct dfs_store *store, size_t count)
{
    count += store->completed;
    if (count >= dfs_redo_count(&store->redo) || store->transaction == DFS_TRANSACTION_LOST)
        return;
    dfs_redo_keep(&store->redo, count);
    store->transaction = DFS_TRANSACTION_STALE;
    make_usable(store);
}

int dfs_sql_spill(struct dfs_store *store)
{
    if (!make_usable(store))
        return -EIO;
    int code = store->transaction == DFS_TRANSACTION_OPEN ? commit(store) : SQLITE_OK;
    if (code != SQLITE_OK)
        dfs_sql_failed(store, code);
    return store->transaction == DFS_TRANSACTION_NONE ? 0 : -EIO;
}

int dfs_sql_run(struct dfs_store *store, const char *sql, struct dfs_args args)
{
    if (dfs_health_has(store->health, DFS_FAILED) || !make_usable(store))
        return -EIO;
    int code = store->transaction == DFS_TRANSACTION_NONE ? execute(store, "BEGIN", DFS_NO_ARGS) : SQLITE_OK;
    if (code != SQLITE_OK)
        return dfs_sql_failed(store, code);
    store->transaction = DFS_TRANSACTION_OPEN;
    code = execute(store, sql, args);
    if (code == SQLITE_OK && dfs_redo_add(&store->redo, sql, args))
        code = SQLITE_NOMEM;
    if (code != SQLITE_OK)
        return dfs_sql_failed(store, code);
    store->writes++;
    store->guessed_pages++;
    for (int i = 0; i < args.count; i++)
        store->guessed_pages += args.items[i].bytes ? (size_t)args.items[i].number / DFS_PAGE_SIZE : 0;
    return 0;
}

int dfs_sql_each(struct dfs_store *store, const char *sql, struct dfs_args args, dfs_row_fn *visit,
                 void *context)
{
    if (!make_usable(store))
        return -EIO;
    sqlite3_stmt *statement;
    int code = prepare(&statement, store, sql, args);
    if (code != SQLITE_OK)
        return dfs_sql_failed(store, code);
    int result = 0;
    while (!result && (code = sqlite3_step(statement)) == SQLITE_ROW) {
        result = visit ? visit(context, statement) : 0;
        /* A statement of the visitor's may have failed and left the rows without their latest changes. */
        if (!result && !is_usable(store))
            result = -EIO;
    }
    sqlite3_reset(statement);
    if (result == DFS_MALFORMED)
        return report_damage(store, "a row of the metadata is malformed");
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

struct dfs_arg dfs_sql_column(sqlite3_stmt *row, int column)
{
    const void *bytes = sqlite3_column_blob(row, column);
    return (struct dfs_arg){sqlite3_column_bytes(row, column), bytes};
}
