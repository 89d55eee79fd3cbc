/* The connection and its transaction. */
#include <errno.h>
#include <stdlib.h>

#include "fs/pages/vfs.h"
#include "fs/store/sql.h"

enum { WRITES_PER_SPILL = 64, MIN_FREE_PAGES = 256 };

/* No journal: nothing reaches the log before a commit is frozen, so going back is forgetting the pages. */
static const char settings[] =
    "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
    "PRAGMA temp_store = MEMORY; PRAGMA secure_delete = FAST; PRAGMA cache_size = -49152;";

static void disconnect(struct dfs_store *store)
{
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(&store->statements, cell));)
        sqlite3_finalize(cell->item);
    dfs_table_clear(&store->statements, NULL);
    dfs_usage_unload(store);
    sqlite3_close(store->db);
    store->db = NULL;
    store->in_transaction = false;
}

static int connect_to_pages(struct dfs_store *store, bool writable)
{
    bool empty = dfs_pages_count(store->pages) == 0;
    int code = dfs_vfs_open(&store->db, store->pages, writable);
    if (code == SQLITE_OK && empty)
        code = sqlite3_exec(
            store->db, "PRAGMA page_size = 4096; PRAGMA journal_mode = OFF; PRAGMA auto_vacuum = INCREMENTAL",
            NULL, NULL, NULL);
    if (code == SQLITE_OK)
        code = sqlite3_exec(store->db, settings, NULL, NULL, NULL);
    if (code == SQLITE_OK && empty)
        code = sqlite3_exec(store->db, dfs_schema, NULL, NULL, NULL);
    if (code == SQLITE_OK)
        return 0;
    disconnect(store);
    return dfs_sql_failed(store, code);
}

int dfs_store_open(struct dfs_store **out, struct dfs_pages *pages, bool writable)
{
    struct dfs_store *store = calloc(1, sizeof *store);
    if (!store)
        return -ENOMEM;
    store->pages = pages;
    int err = connect_to_pages(store, writable);
    /* Files can be read without the table of segments, so only a writer is refused for the lack of it. */
    int load_err = err ? 0 : dfs_usage_load(store);
    if (writable && !err)
        err = load_err;
    if (err)
        dfs_store_close(store);
    else
        *out = store;
    return err;
}

void dfs_store_close(struct dfs_store *store)
{
    if (store)
        disconnect(store);
    free(store);
}

int dfs_store_commit(struct dfs_store *store)
{
    int err = store->broken ? -EIO : dfs_usage_flush(store);
    if (!err && store->in_transaction)
        err = dfs_sql_run(store, "COMMIT", DFS_NO_ARGS);
    if (err)
        return err;
    store->in_transaction = false;
    store->dirty_pages = store->writes_since_spill = 0;
    return dfs_pages_freeze(store->pages);
}

/* SQLite does not say how many pages it has changed, but the page store can count them once it has them. */
static void spill(struct dfs_store *store)
{
    int code = sqlite3_db_cacheflush(store->db);
    store->broken |= code != SQLITE_OK && dfs_sql_failed(store, code);
    struct dfs_pages_status status;
    dfs_pages_status(&status, store->pages);
    store->dirty_pages = status.dirty_pages;
    store->writes_since_spill = 0;
}

bool dfs_store_end_operation(struct dfs_store *store, int err)
{
    store->broken |= err < 0 && store->writes;
    store->writes = 0;
    if (!store->broken && store->writes_since_spill >= WRITES_PER_SPILL)
        spill(store);
    if (store->broken && store->in_transaction) {
        disconnect(store);
        dfs_pages_discard(store->pages);
        connect_to_pages(store, false);
    }
    return !store->broken;
}

unsigned dfs_store_operation_writes(const struct dfs_store *store)
{
    return store->writes;
}

bool dfs_store_has_erred(const struct dfs_store *store)
{
    return store->errors_logged != 0;
}

size_t dfs_store_dirty_pages(const struct dfs_store *store)
{
    return store->dirty_pages + store->writes_since_spill;
}

int dfs_store_shrink(struct dfs_store *store)
{
    uint64_t free_pages;
    int err = dfs_sql_numbers(&free_pages, store, "PRAGMA freelist_count", DFS_NO_ARGS);
    if (err || free_pages < MIN_FREE_PAGES + dfs_pages_count(store->pages) / 8)
        return err;
    err = dfs_sql_run(store, "PRAGMA incremental_vacuum(1024)", DFS_NO_ARGS);
    return err ? err : 1;
}

int dfs_counters_get(struct dfs_counters *counters, struct dfs_store *store)
{
    uint64_t row[3];
    int err = dfs_sql_numbers(row, store, "SELECT next_ino, next_cookie, inodes FROM counters", DFS_NO_ARGS);
    if (!err)
        *counters = (struct dfs_counters){row[0], row[1], row[2]};
    return err;
}

int dfs_counters_put(struct dfs_store *store, const struct dfs_counters *counters)
{
    return dfs_sql_run(
        store, "UPDATE counters SET next_ino = ?, next_cookie = ?, inodes = ?",
        DFS_ARGS(DFS_INT(counters->next_ino), DFS_INT(counters->next_cookie), DFS_INT(counters->inodes)));
}
