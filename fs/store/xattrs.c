/* Extended attributes. SQLite loads a whole row of `xattr` to compare its key, so a large value there would
 * slow every search that passes it. Those lie in `large_xattr`, whose index holds only names. That table is
 * made when the first one is set. A store of format 1 may have large values in `xattr`, which move when they
 * are next set. */
#include <errno.h>

#include "fs/store/rows.h"

enum {
    /* This takes at most one page beyond its leaf, and nothing that ext4 holds by default is longer. */
    MAX_SMALL_VALUE = 4096,
    MIN_REMEMBERED_LIST = 1024,
    /* Deleting an inode's attributes takes steps of this many pages. */
    PAGES_PER_STEP = 256,
    STOP = 1,
};

#define BY_NAME " WHERE ino = ? AND name = ?"

static bool has_large(const struct dfs_store *store)
{
    return store->stage >= DFS_STAGE_LARGE_XATTRS;
}

static ssize_t value_len(struct dfs_store *store, struct dfs_args key)
{
    uint64_t len;
    int err = dfs_sql_numbers(&len, store, "SELECT length(value) FROM xattr" BY_NAME, key);
    if (err == -ENOENT && has_large(store))
        err = dfs_sql_numbers(&len, store, "SELECT length(value) FROM large_xattr" BY_NAME, key);
    return err ? err : (ssize_t)len;
}

ssize_t dfs_xattr_row_get(void *out, size_t capacity, struct dfs_store *store, uint64_t ino, const char *name)
{
    struct dfs_args key = DFS_ARGS(DFS_INT(ino), DFS_NAME(name));
    if (!capacity)
        return value_len(store, key);
    ssize_t len = dfs_sql_blob(out, capacity, store, "SELECT value FROM xattr" BY_NAME, key);
    if (len == -ENOENT && has_large(store))
        len = dfs_sql_blob(out, capacity, store, "SELECT value FROM large_xattr" BY_NAME, key);
    return len;
}

static struct dfs_list_len *slot_of(struct dfs_store *store, uint64_t ino)
{
    return &store->list_lens[ino % DFS_COUNT(store->list_lens)];
}

static int delete_from(struct dfs_store *store, enum dfs_table_id table, uint64_t ino, const char *name)
{
    struct dfs_args key = DFS_ARGS(DFS_INT(ino), DFS_NAME(name));
    if (table == DFS_TABLE_LARGE_XATTR && !has_large(store))
        return 0;
    int err = dfs_sql_run(
        store, table == DFS_TABLE_XATTR ? "DELETE FROM xattr" BY_NAME : "DELETE FROM large_xattr" BY_NAME,
        key);
    if (!err && sqlite3_changes(store->db) && slot_of(store, ino)->ino == ino)
        slot_of(store, ino)->len -= strlen(name) + 1;
    return err;
}

int dfs_xattr_row_delete(struct dfs_store *store, uint64_t ino, const char *name)
{
    int err = delete_from(store, DFS_TABLE_XATTR, ino, name);
    return err ? err : delete_from(store, DFS_TABLE_LARGE_XATTR, ino, name);
}

int dfs_xattr_row_put(struct dfs_store *store, uint64_t ino, const char *name, const void *value, size_t len)
{
    bool large = len > MAX_SMALL_VALUE;
    struct dfs_list_len *slot = slot_of(store, ino);
    /* Replacing a row would not tell whether the name is new, which a remembered length depends on. */
    int err = slot->ino == ino
                  ? dfs_xattr_row_delete(store, ino, name)
                  : delete_from(store, large ? DFS_TABLE_XATTR : DFS_TABLE_LARGE_XATTR, ino, name);
    if (!err)
        err = dfs_rows_put(store, large ? DFS_TABLE_LARGE_XATTR : DFS_TABLE_XATTR,
                           &(struct dfs_xattr_row){0, ino, DFS_NAME(name), DFS_BLOB(value, len)});
    if (!err && slot->ino == ino)
        slot->len += strlen(name) + 1;
    return err;
}

struct walk {
    uint64_t ino;
    int (*visit)(void *context, const char *name, size_t value_len);
    void *context;
    int result;
};

static int visit_name(void *context, sqlite3_stmt *row)
{
    struct walk *walk = context;
    char name[DFS_NAME_MAX + 1];
    if ((uint64_t)sqlite3_column_int64(row, 0) != walk->ino)
        return STOP;
    if (!dfs_blob_name(name, dfs_sql_column(row, 1)))
        return DFS_MALFORMED;
    walk->result = walk->visit(walk->context, name, sqlite3_column_int64(row, 2));
    return walk->result ? STOP : 0;
}

/* These queries have no upper bound on `ino`, since SQLite would load each whole row in order to test one.
 * visit_name() stops at the next inode instead. A value in `large_xattr` is given the greatest possible
 * length, so that only the index need be read. */
#define SMALL_NAMES "SELECT ino, name, length(value) FROM xattr WHERE ino >= ?1"
#define LARGE_NAMES "SELECT ino, name, 65536 FROM large_xattr WHERE ino >= ?1"

/* Visits an inode's names in order. A nonzero answer ends the walk and becomes its result. */
static int each_name(struct dfs_store *store, uint64_t ino,
                     int (*visit)(void *context, const char *name, size_t value_len), void *context)
{
    struct walk walk = {ino, visit, context, 0};
    const char *sql = has_large(store) ? SMALL_NAMES " UNION ALL " LARGE_NAMES " ORDER BY 1, 2"
                                       : SMALL_NAMES " ORDER BY 1, 2";
    int result = dfs_sql_each(store, sql, DFS_ARGS(DFS_INT(ino)), visit_name, &walk);
    return result == STOP ? walk.result : result;
}

static int add_name(void *names, const char *name, size_t len)
{
    (void)len;
    return dfs_array_append(names, name, strlen(name) + 1, 1);
}

int dfs_xattr_row_names(struct dfs_array *names, struct dfs_store *store, uint64_t ino)
{
    return each_name(store, ino, add_name, names);
}

static int count_name(void *total, const char *name, size_t len)
{
    (void)len;
    *(size_t *)total += strlen(name) + 1;
    return 0;
}

ssize_t dfs_xattr_row_names_len(struct dfs_store *store, uint64_t ino)
{
    struct dfs_list_len *slot = slot_of(store, ino);
    if (slot->ino == ino)
        return (ssize_t)slot->len;
    size_t len = 0;
    int err = each_name(store, ino, count_name, &len);
    if (!err && len >= MIN_REMEMBERED_LIST)
        *slot = (struct dfs_list_len){ino, len};
    return err ? err : (ssize_t)len;
}

struct step {
    size_t rows, pages;
    char last[DFS_NAME_MAX + 1];
};

static int add_to_step(void *context, const char *name, size_t len)
{
    struct step *step = context;
    if (step->pages >= PAGES_PER_STEP)
        return 1;
    step->rows++;
    step->pages += 1 + len / DFS_PAGE_SIZE;
    memcpy(step->last, name, strlen(name) + 1);
    return 0;
}

int dfs_xattr_row_clear(struct dfs_store *store, uint64_t ino)
{
    struct step step = {0};
    int more = each_name(store, ino, add_to_step, &step);
    if (more < 0 || !step.rows)
        return more;
    if (slot_of(store, ino)->ino == ino)
        *slot_of(store, ino) = (struct dfs_list_len){0};
    struct dfs_args args = DFS_ARGS(DFS_INT(ino), DFS_NAME(step.last));
    int err = dfs_sql_run(store, "DELETE FROM xattr WHERE ino = ? AND name <= ?", args);
    if (!err && has_large(store))
        err = dfs_sql_run(store, "DELETE FROM large_xattr WHERE ino = ? AND name <= ?", args);
    if (err)
        return err;
    /* Two statements have done the work of many, and the caller paces itself by these counts. */
    store->writes += step.pages - 1;
    store->guessed_pages += step.rows - 1;
    return more;
}

int dfs_xattr_row_labelled(uint64_t *ino, struct dfs_store *store)
{
    int err = dfs_sql_numbers(ino, store, "SELECT ino FROM xattr INDEXED BY labelled WHERE " DFS_IS_LABEL,
                              DFS_NO_ARGS);
    if (err == -ENOENT && has_large(store))
        err = dfs_sql_numbers(ino, store,
                              "SELECT ino FROM large_xattr INDEXED BY large_labelled WHERE " DFS_IS_LABEL,
                              DFS_NO_ARGS);
    return err;
}
