#include "fs/store/rows.h"

#include <assert.h>
#include <errno.h>
#include <stdalign.h>

#include "fs/store/ddl.h"

static struct dfs_arg load_field(const uint8_t *row, const struct dfs_column_spec *column)
{
    const void *field = row + column->offset;
    struct dfs_arg arg = {0};
    uint32_t narrow;
    if (column->type == 'b') {
        arg = *(const struct dfs_arg *)field;
        return DFS_BLOB(arg.bytes, arg.number);
    }
    if (column->size == sizeof arg.number) {
        memcpy(&arg.number, field, sizeof arg.number);
    } else if (column->size == sizeof narrow) {
        memcpy(&narrow, field, sizeof narrow);
        arg.number = narrow;
    } else {
        arg.number = *(const bool *)field;
    }
    return arg;
}

static void store_number(void *field, size_t size, int64_t number)
{
    if (size == sizeof number)
        memcpy(field, &number, sizeof number);
    else if (size == sizeof(uint32_t))
        memcpy(field, &(uint32_t){number}, sizeof(uint32_t));
    else
        *(bool *)field = number != 0;
}

int dfs_rows_decode(void *row, const struct dfs_store *store, enum dfs_table_id table, sqlite3_stmt *result)
{
    const struct dfs_table_spec *spec = &store->schema->tables[table];
    memset(row, 0, spec->row_size);
    for (int i = 0; spec->columns[i].name && spec->columns[i].stage <= store->stage; i++) {
        const struct dfs_column_spec *column = &spec->columns[i];
        void *field = (uint8_t *)row + column->offset;
        if (column->type == 'i') {
            store_number(field, column->size, sqlite3_column_int64(result, i));
            continue;
        }
        struct dfs_arg blob = dfs_sql_column(result, i);
        if (blob.number && !blob.bytes)
            return -ENOMEM;
        *(struct dfs_arg *)field = blob;
    }
    return 0;
}

struct query {
    const struct dfs_store *store;
    enum dfs_table_id table;
    int (*visit)(void *context, const void *row);
    void *context;
};

static int visit_result(void *context, sqlite3_stmt *result)
{
    const struct query *query = context;
    alignas(max_align_t) uint8_t row[DFS_MAX_ROW_SIZE];
    int err = dfs_rows_decode(row, query->store, query->table, result);
    return err ? err : query->visit(query->context, row);
}

int dfs_rows_each(struct dfs_store *store, enum dfs_table_id table, const char *sql, struct dfs_args args,
                  int (*visit)(void *context, const void *row), void *context)
{
    assert(store->schema->tables[table].row_size <= DFS_MAX_ROW_SIZE);
    return dfs_sql_each(store, sql, args, visit_result, &(struct query){store, table, visit, context});
}

static int keep_result(void *context, sqlite3_stmt *result)
{
    const struct query *query = context;
    int err = dfs_rows_decode(query->context, query->store, query->table, result);
    return err ? err : 1;
}

int dfs_rows_get(void *row, struct dfs_store *store, enum dfs_table_id table, const char *sql,
                 struct dfs_args args)
{
    int found = dfs_sql_each(store, sql, args, keep_result, &(struct query){store, table, NULL, row});
    return found > 0 ? 0 : found ? found : -ENOENT;
}

static int run_growth(struct dfs_store *store, unsigned stage,
                      int (*run)(struct dfs_store *store, const char *sql, struct dfs_args args))
{
    struct dfs_array *statements = &store->growth[stage];
    int err = statements->count ? 0 : dfs_ddl_growth(statements, store->schema, stage);
    for (size_t i = 0; !err && i < statements->count; i++)
        err = run(store, ((char **)statements->items)[i], DFS_NO_ARGS);
    return err;
}

/* A stage that is half there would match no feature bit, so a failure takes all of it back. */
static int grow(struct dfs_store *store, unsigned stage)
{
    for (; store->stage < stage; store->stage++) {
        size_t before = dfs_redo_count(&store->redo) - store->completed;
        int err = run_growth(store, store->stage + 1, dfs_sql_run);
        if (err) {
            dfs_sql_undo(store, before);
            return err;
        }
    }
    return 0;
}

static int run_unrecorded(struct dfs_store *store, const char *sql, struct dfs_args args)
{
    return dfs_sql_each(store, sql, args, NULL, NULL);
}

int dfs_rows_create(struct dfs_store *store)
{
    int err = 0;
    for (unsigned stage = 0; !err && stage <= store->stage; stage++)
        err = run_growth(store, stage, run_unrecorded);
    return err;
}

int dfs_rows_put(struct dfs_store *store, enum dfs_table_id table, const void *row)
{
    const struct dfs_table_spec *spec = &store->schema->tables[table];
    const struct dfs_column_spec *columns = spec->columns + (spec->key == DFS_KEY_GENERATED);
    struct dfs_arg args[DFS_MAX_COLUMNS];
    unsigned needed = spec->stage;
    int count = 0;
    for (; columns[count].name; count++) {
        args[count] = load_field(row, &columns[count]);
        if (columns[count].stage > needed && args[count].number)
            needed = columns[count].stage;
    }
    int err = grow(store, needed);
    if (err)
        return err;
    while (columns[count - 1].stage > store->stage)
        count--;
    char **sql = &store->puts[store->stage][table];
    if (!*sql && !(*sql = dfs_ddl_put(spec, store->stage)))
        return -ENOMEM;
    return dfs_sql_run(store, *sql, (struct dfs_args){args, count});
}

void dfs_rows_free(struct dfs_store *store)
{
    for (unsigned stage = 0; stage < DFS_MAX_STAGES; stage++) {
        dfs_ddl_free(&store->growth[stage]);
        for (unsigned table = 0; table < DFS_TABLES; table++)
            sqlite3_free(store->puts[stage][table]);
    }
}

bool dfs_blob_fixed(void *out, size_t len, struct dfs_arg blob)
{
    if (!blob.bytes || (size_t)blob.number != len)
        return false;
    memcpy(out, blob.bytes, len);
    return true;
}

bool dfs_blob_name(char out[static DFS_NAME_MAX + 1], struct dfs_arg blob)
{
    size_t len = blob.number;
    if (len > DFS_NAME_MAX || !dfs_blob_fixed(out, len, blob))
        return false;
    out[len] = '\0';
    return strlen(out) == len;
}
