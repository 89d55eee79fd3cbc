#include "fs/store/writers.h"

#include "fs/store/rows.h"

int dfs_writer_record_get(struct dfs_writer_record *record, struct dfs_store *store, uint64_t id)
{
    return dfs_rows_get(record, store, DFS_TABLE_MOUNT, "SELECT * FROM mount WHERE id = ?",
                        DFS_ARGS(DFS_INT(id)));
}

int dfs_writer_record_put(struct dfs_store *store, const struct dfs_writer_record *record)
{
    return dfs_rows_put(store, DFS_TABLE_MOUNT, record);
}

static int collect(void *records, const void *row)
{
    return dfs_array_append(records, row, 1, sizeof(struct dfs_writer_record));
}

int dfs_writer_record_list(struct dfs_array *records, struct dfs_store *store)
{
    return dfs_rows_each(store, DFS_TABLE_MOUNT, "SELECT * FROM mount", DFS_NO_ARGS, collect, records);
}
