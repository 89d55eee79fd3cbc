#include "fs/store/salvage.h"

#include <errno.h>

#include "fs/store/btree.h"
#include "fs/store/ddl.h"
#include "fs/store/rows.h"

struct salvage {
    struct dfs_store *store;
    struct dfs_array shapes;
    uint64_t malformed;
};

static bool has_known_width(const struct dfs_array *shapes, const struct dfs_record *record)
{
    const struct dfs_shape *all = shapes->items;
    for (size_t i = 0; i < shapes->count; i++) {
        if (all[i].in_index == record->in_index && strlen(all[i].types) == record->count)
            return true;
    }
    return false;
}

static int insert(struct dfs_store *store, const char *sql, const struct dfs_record *record)
{
    struct dfs_arg args[DFS_MAX_COLUMNS];
    for (unsigned i = 0; i < record->count; i++)
        args[i] = (struct dfs_arg){record->columns[i].number, record->columns[i].bytes};
    return dfs_sql_each(store, sql, (struct dfs_args){args, (int)record->count}, NULL, NULL);
}

/* No tree that holds anything of its own shares a shape with another, so a record tells whose it is even when
 * the pages above it are gone. */
static int take_record(void *context, const struct dfs_record *record)
{
    struct salvage *salvage = context;
    const struct dfs_shape *shape = dfs_btree_shape(&salvage->shapes, record);
    if (shape)
        return shape->insert ? insert(salvage->store, shape->insert, record) : 0;
    if (record->count && !has_known_width(&salvage->shapes, record))
        return -ENOTSUP;
    salvage->malformed++;
    return 0;
}

static struct dfs_features features_of(struct dfs_pages *pages)
{
    struct dfs_pages_status status;
    dfs_pages_status(&status, pages);
    return status.features;
}

static int fill(struct salvage *salvage, struct dfs_scratch *scratch, struct dfs_pages *pages)
{
    struct dfs_store *store = salvage->store;
    int code = dfs_vfs_open_scratch(&store->db, &store->io, scratch);
    if (code == SQLITE_OK)
        code = sqlite3_exec(
            store->db,
            "PRAGMA page_size = 4096; PRAGMA journal_mode = OFF; PRAGMA auto_vacuum = INCREMENTAL;"
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA temp_store = MEMORY; PRAGMA secure_delete = ON;"
            "PRAGMA cache_size = -49152; BEGIN",
            NULL, NULL, NULL);
    if (code != SQLITE_OK)
        return dfs_sql_failed(store, code);
    struct dfs_features features = features_of(pages);
    store->stage = store->stage_before = dfs_ddl_stage(store->schema, &features);
    int err = dfs_rows_create(store);
    if (!err)
        err = dfs_ddl_shapes(&salvage->shapes, store->schema, store->stage);
    /* The same schema puts its roots on the same pages, so the old store's first page is not needed. */
    uint64_t last_root;
    if (!err)
        err = dfs_sql_numbers(&last_root, store, "SELECT max(rootpage) FROM sqlite_schema", DFS_NO_ARGS);
    if (!err)
        err = dfs_btree_scan(pages, last_root, take_record, salvage);
    return err ? err : dfs_sql_each(store, "COMMIT", DFS_NO_ARGS, NULL, NULL);
}

int dfs_store_salvage_as(struct dfs_store **out, uint64_t *malformed, const struct dfs_schema *schema,
                         struct dfs_scratch *scratch, struct dfs_pages *pages)
{
    struct salvage salvage = {.store = dfs_sql_new(schema, NULL, NULL)};
    if (!salvage.store)
        return -ENOMEM;
    int err = fill(&salvage, scratch, pages);
    dfs_sql_forget(salvage.store);
    dfs_ddl_free_shapes(&salvage.shapes);
    *malformed = salvage.malformed;
    if (err)
        dfs_store_close(salvage.store);
    else
        *out = salvage.store;
    return err;
}

int dfs_store_salvage(struct dfs_store **out, uint64_t *malformed, struct dfs_scratch *scratch,
                      struct dfs_pages *pages)
{
    /* An unknown feature may have added a column that makes one table's rows look like another's. */
    struct dfs_features features = features_of(pages);
    if (dfs_features_unknown(&features, DFS_READ_ONLY))
        return -ENOTSUP;
    return dfs_store_salvage_as(out, malformed, &dfs_schema, scratch, pages);
}
