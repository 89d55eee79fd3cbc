/* The connection and its transaction. */
#include <errno.h>
#include <stdlib.h>

#include "fs/store/ddl.h"
#include "fs/store/rows.h"

enum {
    /* SQLite does not say how many pages it has changed, but the page store counts them after a spill. So
     * spills come often while that count is small, where a wrong guess would matter most. */
    MIN_PAGES_PER_SPILL = 64,
    MAX_PAGES_PER_SPILL = 512,
    MIN_FREE_PAGES = 32,
};

/* The page store makes commits atomic and durable, so SQLite need not. Its journal serves only to roll back
 * after a failed statement. */
static const char settings[] =
    "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF;"
    "PRAGMA temp_store = MEMORY; PRAGMA secure_delete = FAST; PRAGMA cache_size = -45056;";

static void disconnect(struct dfs_store *store)
{
    dfs_sql_forget(store);
    dfs_usage_unload(store);
    dfs_redo_free(&store->redo);
    sqlite3_close(store->db);
    store->db = NULL;
    memset(store->list_lens, 0, sizeof store->list_lens);
    store->completed = store->spilled_pages = store->guessed_pages = 0;
}

static int create(struct dfs_store *store)
{
    int err = dfs_rows_create(store);
    return err ? err
               : dfs_sql_each(store, "INSERT INTO counters(next_ino, next_cookie, inodes) VALUES(1, 3, 0)",
                              DFS_NO_ARGS, NULL, NULL);
}

static int connect_to_pages(struct dfs_store *store, bool writable)
{
    bool empty = dfs_pages_count(store->pages) == 0;
    store->io = (struct dfs_vfs_errors){0};
    int code = dfs_vfs_open(&store->db, &store->io, store->pages, writable);
    if (code == SQLITE_OK && empty)
        code = sqlite3_exec(
            store->db, "PRAGMA page_size = 4096; PRAGMA journal_mode = OFF; PRAGMA auto_vacuum = INCREMENTAL",
            NULL, NULL, NULL);
    if (code == SQLITE_OK)
        code = sqlite3_exec(store->db, settings, NULL, NULL, NULL);
    if (code != SQLITE_OK)
        return dfs_sql_failed(store, code);
    store->transaction = DFS_TRANSACTION_NONE;
    store->stage = store->stage_before = store->frozen_stage;
    int err = empty ? create(store) : 0;
    if (err)
        return err;
    /* Files can be read without the table of segments, so only a writer is refused for the lack of it. */
    err = dfs_usage_load(store);
    return writable ? err : 0;
}

int dfs_store_open(struct dfs_store **out, struct dfs_pages *pages, bool writable, struct dfs_health *health)
{
    return dfs_store_open_as(out, &dfs_schema, pages, writable, health);
}

int dfs_store_open_as(struct dfs_store **out, const struct dfs_schema *schema, struct dfs_pages *pages,
                      bool writable, struct dfs_health *health)
{
    struct dfs_store *store = dfs_sql_new(schema, pages, health);
    if (!store)
        return -ENOMEM;
    struct dfs_pages_status status;
    dfs_pages_status(&status, pages);
    store->frozen_stage = dfs_ddl_stage(schema, &status.features);
    int err = connect_to_pages(store, writable);
    if (err && store->trouble == DFS_STORE_DAMAGED)
        err = -EUCLEAN;
    if (err)
        dfs_store_close(store);
    else
        *out = store;
    return err;
}

void dfs_store_close(struct dfs_store *store)
{
    if (!store)
        return;
    disconnect(store);
    dfs_rows_free(store);
    dfs_health_destroy(&store->own_health);
    free(store);
}

void dfs_store_limit_cache(struct dfs_store *store, unsigned kib)
{
    char sql[48];
    snprintf(sql, sizeof sql, "PRAGMA cache_size = -%u", kib);
    sqlite3_exec(store->db, sql, NULL, NULL, NULL); /* A failure costs only memory. */
}

int dfs_store_commit(struct dfs_store *store)
{
    int err = dfs_health_has(store->health, DFS_FAILED) ? -EIO : dfs_usage_flush(store);
    if (err || (err = dfs_sql_spill(store)))
        return err;
    dfs_usage_flushed(store);
    dfs_usage_end_operation(store, false);
    store->stage_before = store->stage;
    if ((err = dfs_pages_freeze(store->pages)))
        return err;
    store->spilled_pages = 0;
    /* A feature's bit goes with the first commit that has its part of the schema, and never with an earlier
     * one. */
    while (store->frozen_stage < store->stage)
        dfs_pages_set_feature(store->pages, store->schema->features[++store->frozen_stage], true);
    return 0;
}

/* No query is under way between operations, so the connection can be replaced. */
static void return_to_last_commit(struct dfs_store *store)
{
    disconnect(store);
    dfs_pages_discard(store->pages);
    connect_to_pages(store, false);
}

void dfs_store_end_operation(struct dfs_store *store, int err)
{
    dfs_usage_end_operation(store, err < 0);
    if (err < 0 && store->writes) {
        dfs_sql_undo(store, 0);
        store->stage = store->stage_before;
        memset(store->list_lens, 0, sizeof store->list_lens);
    }
    store->stage_before = store->stage;
    store->completed = dfs_redo_count(&store->redo);
    store->writes = 0;
    size_t due = dfs_min(dfs_max(store->spilled_pages, MIN_PAGES_PER_SPILL), MAX_PAGES_PER_SPILL);
    if (store->transaction == DFS_TRANSACTION_OPEN && store->guessed_pages >= due)
        dfs_sql_spill(store); /* If this fails, the redo list still has every change. */
    if (store->transaction == DFS_TRANSACTION_LOST)
        return_to_last_commit(store);
}

enum dfs_store_trouble dfs_store_worst_trouble(const struct dfs_store *store)
{
    return store->trouble;
}

bool dfs_store_met_damage(const struct dfs_store *store)
{
    return store->met_damage;
}

size_t dfs_store_dirty_pages(const struct dfs_store *store)
{
    return store->spilled_pages + store->guessed_pages;
}

void dfs_store_recount(struct dfs_store *store, size_t limit)
{
    if (store->transaction != DFS_TRANSACTION_OPEN || store->spilled_pages > limit ||
        dfs_store_dirty_pages(store) <= limit)
        return;
    dfs_sql_spill(store);
    dfs_store_end_operation(store, 0); /* This recovers from a spill that has failed. */
}

int dfs_store_shrink(struct dfs_store *store, bool all)
{
    uint64_t free_pages;
    int err = dfs_sql_numbers(&free_pages, store, "PRAGMA freelist_count", DFS_NO_ARGS);
    if (err || free_pages < (all ? 1 : MIN_FREE_PAGES + dfs_pages_count(store->pages) / 8))
        return err;
    err = dfs_sql_run(store, "PRAGMA incremental_vacuum(64)", DFS_NO_ARGS);
    if (err)
        return err;
    /* One statement has moved many pages, and this has the operation end in a spill. */
    store->guessed_pages += MAX_PAGES_PER_SPILL;
    return 1;
}

int dfs_counters_get(struct dfs_counters *counters, struct dfs_store *store)
{
    return dfs_rows_get(counters, store, DFS_TABLE_COUNTERS, "SELECT * FROM counters", DFS_NO_ARGS);
}

int dfs_counters_put(struct dfs_store *store, const struct dfs_counters *counters)
{
    return dfs_rows_put(store, DFS_TABLE_COUNTERS, counters);
}
