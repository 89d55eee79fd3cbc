#include "fs/store/salvage.h"

#include <errno.h>

#include "fs/store/btree.h"
#include "fs/store/sql.h"

/* No two trees of the schema that hold anything of their own have records of the same shape, so a leaf tells
 * whose it is even when the pages above it are gone. */
static const struct shape {
    bool in_index;
    const char *types;
    const char *insert;
} shapes[] = {
    {false, "iii", "INSERT INTO counters VALUES(?, ?, ?)"},
    {false, "iiiiiiiiiiiiiiiiib",
     "INSERT OR IGNORE INTO inode VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"},
    {false, "ib", "INSERT OR IGNORE INTO symlink VALUES(?, ?)"},
    {true, "ibb", "INSERT OR IGNORE INTO xattr VALUES(?, ?, ?)"},
    {true, "ibii", "INSERT OR IGNORE INTO entry VALUES(?, ?, ?, ?)"},
    /* entry_by_cookie is a second copy of every entry. */
    {true, "iiib", "INSERT OR IGNORE INTO entry VALUES(?1, ?4, ?3, ?2)"},
    {false, "iiiiiiiiibb", "INSERT OR IGNORE INTO extent VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"},
    {false, "iiiii", "INSERT OR IGNORE INTO segment VALUES(?, ?, ?, ?, ?)"},
    {false, "iiii", "INSERT OR IGNORE INTO mount VALUES(?, ?, ?, ?)"},
};

static int insert_record(void *store, const struct dfs_record *record)
{
    char types[DFS_MAX_COLUMNS + 1] = "";
    struct dfs_arg args[DFS_MAX_COLUMNS];
    for (unsigned i = 0; i < record->count; i++) {
        types[i] = record->columns[i].type;
        args[i] = (struct dfs_arg){record->columns[i].number, record->columns[i].bytes};
    }
    for (size_t i = 0; i < DFS_COUNT(shapes); i++) {
        if (shapes[i].in_index == record->in_index && strcmp(shapes[i].types, types) == 0)
            return dfs_sql_each(store, shapes[i].insert, (struct dfs_args){args, (int)record->count}, NULL,
                                NULL);
    }
    return 0;
}

static int fill(struct dfs_store *store, struct dfs_scratch *scratch, struct dfs_pages *pages)
{
    int code = dfs_vfs_open_scratch(&store->db, &store->io, scratch);
    const char *const scripts[] = {
        "PRAGMA page_size = 4096; PRAGMA journal_mode = OFF; PRAGMA auto_vacuum = INCREMENTAL;"
        "PRAGMA locking_mode = EXCLUSIVE; PRAGMA temp_store = MEMORY; PRAGMA secure_delete = ON;"
        "PRAGMA cache_size = -49152",
        dfs_schema, "DELETE FROM counters; BEGIN"};
    for (size_t i = 0; code == SQLITE_OK && i < DFS_COUNT(scripts); i++)
        code = sqlite3_exec(store->db, scripts[i], NULL, NULL, NULL);
    if (code != SQLITE_OK)
        return dfs_sql_failed(store, code);
    /* The same schema puts its roots on the same pages, so the old store's first page is not needed. */
    uint64_t last_root;
    int err = dfs_sql_numbers(&last_root, store, "SELECT max(rootpage) FROM sqlite_schema", DFS_NO_ARGS);
    if (!err)
        err = dfs_btree_scan(pages, last_root, insert_record, store);
    return err ? err : dfs_sql_each(store, "COMMIT", DFS_NO_ARGS, NULL, NULL);
}

int dfs_store_salvage(struct dfs_store **out, struct dfs_scratch *scratch, struct dfs_pages *pages)
{
    struct dfs_store *store = dfs_sql_new(NULL, NULL);
    int err = store ? fill(store, scratch, pages) : -ENOMEM;
    if (err)
        dfs_store_close(store);
    else
        *out = store;
    return err;
}
