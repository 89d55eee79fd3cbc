#include "fs/store/mounts.h"

#include "fs/store/sql.h"

int dfs_mount_record_get(struct dfs_mount_record *record, struct dfs_store *store, uint64_t id)
{
    uint64_t row[3];
    int err = dfs_sql_numbers(row, store, "SELECT origin, last_generation, state FROM mount WHERE id = ?",
                              DFS_ARGS(DFS_INT(id)));
    if (!err)
        *record = (struct dfs_mount_record){id, row[0], row[1], row[2]};
    return err;
}

int dfs_mount_record_put(struct dfs_store *store, const struct dfs_mount_record *record)
{
    return dfs_sql_run(store, "REPLACE INTO mount VALUES(?, ?, ?, ?)",
                       DFS_ARGS(DFS_INT(record->id), DFS_INT(record->origin),
                                DFS_INT(record->last_generation), DFS_INT(record->state)));
}
