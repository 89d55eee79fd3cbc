#include "fs/store/entries.h"

#include <errno.h>

#include "fs/store/rows.h"

int dfs_entry_find(struct dfs_entry *entry, struct dfs_store *store)
{
    uint64_t row[2];
    int err = dfs_sql_numbers(row, store, "SELECT ino, cookie FROM entry WHERE parent = ? AND name = ?",
                              DFS_ARGS(DFS_INT(entry->parent), DFS_NAME(entry->name)));
    if (!err) {
        entry->ino = row[0];
        entry->cookie = row[1];
    }
    return err;
}

int dfs_entry_put(struct dfs_store *store, const struct dfs_entry *entry)
{
    return dfs_rows_put(store, DFS_TABLE_ENTRY, &(struct dfs_entry_row){*entry, DFS_NAME(entry->name)});
}

int dfs_entry_delete(struct dfs_store *store, const struct dfs_entry *entry)
{
    return dfs_sql_run(store, "DELETE FROM entry WHERE parent = ? AND name = ?",
                       DFS_ARGS(DFS_INT(entry->parent), DFS_NAME(entry->name)));
}

struct listing {
    dfs_entry_fn *visit;
    void *context;
};

static int visit_row(void *context, const void *found)
{
    const struct listing *listing = context;
    const struct dfs_entry_row *row = found;
    char name[DFS_NAME_MAX + 1];
    struct dfs_entry entry = row->entry;
    entry.name = name;
    return dfs_blob_name(name, row->name) ? listing->visit(listing->context, &entry) : DFS_MALFORMED;
}

int dfs_entry_list(struct dfs_store *store, uint64_t parent, uint64_t cookie, dfs_entry_fn *visit,
                   void *context)
{
    return dfs_rows_each(
        store, DFS_TABLE_ENTRY,
        "SELECT * FROM entry INDEXED BY entry_by_cookie WHERE parent = ? AND cookie < ? ORDER BY cookie DESC",
        DFS_ARGS(DFS_INT(parent), DFS_INT(cookie)), visit_row, &(struct listing){visit, context});
}

int dfs_entry_scan(struct dfs_store *store, const struct dfs_entry *after, dfs_entry_fn *visit, void *context)
{
    return dfs_rows_each(store, DFS_TABLE_ENTRY,
                         "SELECT * FROM entry INDEXED BY entry_by_cookie WHERE (parent, cookie) > (?, ?) "
                         "ORDER BY parent, cookie",
                         DFS_ARGS(DFS_INT(after->parent), DFS_INT(after->cookie)), visit_row,
                         &(struct listing){visit, context});
}
