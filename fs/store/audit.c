#include "fs/store/audit.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/store/ddl.h"
#include "fs/store/rows.h"
#include "fs/store/rules.h"

static int take_verdict(void *error, sqlite3_stmt *row)
{
    const char *verdict = (const char *)sqlite3_column_text(row, 0);
    if (!verdict)
        return -ENOMEM;
    return strcmp(verdict, "ok") == 0 ? 0 : dfs_fail(error, -EUCLEAN, "%s", verdict);
}

int dfs_audit_integrity(struct dfs_store *store, struct dfs_error *error)
{
    int err = dfs_sql_each(store, "PRAGMA integrity_check(1)", DFS_NO_ARGS, take_verdict, error);
    /* A page that the disk would not give is among SQLite's complaints, but it proves no damage. */
    if (err == -EUCLEAN && store->io.read && !dfs_is_loss(store->io.read))
        return dfs_sql_failed(store, SQLITE_IOERR);
    if (err == -EIO && store->trouble == DFS_STORE_DAMAGED)
        return dfs_fail(error, -EUCLEAN, "%s", sqlite3_errmsg(store->db));
    return err;
}

static int run_script(struct dfs_store *store, const char *script)
{
    int code = sqlite3_exec(store->db, script, NULL, NULL, NULL);
    return code == SQLITE_OK ? 0 : dfs_sql_failed(store, code);
}

static void sql_tags_len(sqlite3_context *call, int count, sqlite3_value **args)
{
    (void)count;
    sqlite3_result_int64(call, (int64_t)dfs_suite_tags_len(sqlite3_value_int(args[0])));
}

static void sql_user_id(sqlite3_context *call, int count, sqlite3_value **args)
{
    (void)count, (void)args;
    sqlite3_result_int64(call, geteuid());
}

static void sql_group_id(sqlite3_context *call, int count, sqlite3_value **args)
{
    (void)count, (void)args;
    sqlite3_result_int64(call, getegid());
}

/* The rules' SQL names every table, but a store gets some tables only when it first needs them. An empty
 * temporary table stands in for each that is missing. */
static int add_stand_ins(struct dfs_store *store)
{
    int err = 0;
    for (size_t i = 0; !err && i < DFS_TABLES; i++) {
        const struct dfs_table_spec *table = &store->schema->tables[i];
        if (table->stage <= store->stage)
            continue;
        char *sql = dfs_ddl_create(table, table->stage, true);
        err = sql ? run_script(store, sql) : -ENOMEM;
        sqlite3_free(sql);
    }
    return err;
}

int dfs_audit_index(struct dfs_store *store)
{
    return run_script(store, dfs_rules_index);
}

static int begin(struct dfs_store *store)
{
    sqlite3 *db = store->db;
    if (sqlite3_create_function(db, "tags_len", 1, SQLITE_UTF8, NULL, sql_tags_len, NULL, NULL) ||
        sqlite3_create_function(db, "user_id", 0, SQLITE_UTF8, NULL, sql_user_id, NULL, NULL) ||
        sqlite3_create_function(db, "group_id", 0, SQLITE_UTF8, NULL, sql_group_id, NULL, NULL))
        return -ENOMEM;
    int err = add_stand_ins(store);
    return err ? err : dfs_audit_index(store);
}

static int refuse(void *context, sqlite3_stmt *row)
{
    (void)context, (void)row;
    return -EUCLEAN;
}

int dfs_audit_check(struct dfs_store *store, const struct dfs_auditor *auditor)
{
    int err = begin(store);
    for (size_t i = 0; !err && i < dfs_rule_count; i++) {
        auditor->progress(auditor->context, i, dfs_rule_count);
        if (dfs_rules[i].when == DFS_RULE_ALWAYS)
            err = dfs_sql_each(store, dfs_rules[i].find, DFS_NO_ARGS, refuse, NULL);
    }
    return err;
}

struct application {
    const struct dfs_rule *rule;
    const struct dfs_auditor *auditor;
    bool found;
};

static int report_flaw(void *context, sqlite3_stmt *row)
{
    struct application *application = context;
    struct dfs_flaw flaw = {.kind = application->rule->kind,
                            .text = application->rule->text,
                            .ino = sqlite3_column_int64(row, 0)};
    char name[256];
    if (sqlite3_column_count(row) == 2 && dfs_blob_name(name, dfs_sql_column(row, 1)))
        flaw.name = name;
    if (sqlite3_column_count(row) == 3) {
        flaw.off = sqlite3_column_int64(row, 1);
        flaw.len = sqlite3_column_int64(row, 2);
    }
    application->found = true;
    return application->auditor->flaw(application->auditor->context, &flaw);
}

int dfs_audit_mend(struct dfs_store *store, const struct dfs_auditor *auditor)
{
    int err = begin(store);
    for (size_t i = 0; !err && i < dfs_rule_count; i++) {
        struct application application = {&dfs_rules[i], auditor, false};
        auditor->progress(auditor->context, i, dfs_rule_count);
        if (auditor->after_loss || dfs_rules[i].when == DFS_RULE_ALWAYS)
            err = dfs_sql_each(store, dfs_rules[i].find, DFS_NO_ARGS, report_flaw, &application);
        if (!err && application.found && dfs_rules[i].mend && !(err = run_script(store, dfs_rules[i].mend)))
            err = dfs_audit_index(store);
    }
    /* The rules have changed the table of segments behind the back of its copy in memory. */
    dfs_usage_unload(store);
    return err ? err : dfs_usage_load(store);
}

struct step {
    uint64_t parent;
    char name[256];
};

static int take_step(void *context, sqlite3_stmt *row)
{
    struct step *step = context;
    step->parent = sqlite3_column_int64(row, 0);
    return dfs_blob_name(step->name, dfs_sql_column(row, 1));
}

char *dfs_audit_path(struct dfs_store *store, uint64_t ino)
{
    struct dfs_table passed = {0}; /* The tree may still have cycles. */
    char *path = strdup(ino == DFS_ROOT_INO ? "/" : "");
    while (path && ino != DFS_ROOT_INO) {
        struct step step;
        bool named = ino && !dfs_table_find(&passed, ino) && dfs_table_put(&passed, ino) &&
                     dfs_sql_each(store,
                                  "SELECT parent, name FROM named CROSS JOIN entry INDEXED BY entry_by_cookie"
                                  " USING (parent, cookie, ino) WHERE ino = ?",
                                  DFS_ARGS(DFS_INT(ino)), take_step, &step) > 0;
        char *longer;
        int len = named ? asprintf(&longer, "/%s%s", step.name, path)
                        : asprintf(&longer, "(inode %" PRIu64 ")%s", ino, path);
        free(path);
        path = len < 0 ? NULL : longer;
        ino = named ? step.parent : DFS_ROOT_INO;
    }
    dfs_table_clear(&passed, NULL);
    return path;
}

struct extent_scan {
    const struct dfs_store *store;
    uint64_t *cursor;
    int (*visit)(void *context, const struct dfs_inode *inode, const struct dfs_extent *extent);
    void *context;
};

/* The audit has already checked every column, so decoding can fail only for lack of memory. */
static int visit_extent(void *context, sqlite3_stmt *found)
{
    const struct extent_scan *scan = context;
    struct dfs_extent_row row;
    struct dfs_extent extent;
    if (dfs_rows_decode(&row, scan->store, DFS_TABLE_EXTENT, found) || dfs_extent_decode(&extent, &row, 0))
        return -ENOMEM;
    int last = sqlite3_column_count(found) - 1;
    struct dfs_inode inode = {.ino = extent.ino, .chunk_size = sqlite3_column_int64(found, last - 1)};
    if (!dfs_blob_fixed(&inode.nonce, sizeof inode.nonce, dfs_sql_column(found, last)))
        return -ENOMEM;
    int result = scan->visit(scan->context, &inode, &extent);
    if (!result)
        *scan->cursor = row.id;
    return result;
}

int dfs_audit_extents(uint64_t *cursor, struct dfs_store *store, uint64_t seq,
                      int (*visit)(void *context, const struct dfs_inode *inode,
                                   const struct dfs_extent *extent),
                      void *context)
{
    return dfs_sql_each(store,
                        "SELECT extent.*, chunk_size, inode.nonce FROM extent INDEXED BY extent_by_segment"
                        " CROSS JOIN inode USING (ino) WHERE segment = ? AND id > ? ORDER BY id",
                        DFS_ARGS(DFS_INT(seq), DFS_INT(*cursor)), visit_extent,
                        &(struct extent_scan){store, cursor, visit, context});
}
