#include "fs/store/segments.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/store/sql.h"

/* Nearly every write changes the same one or two rows, so the changes gather here until a row is needed. */
struct change {
    struct dfs_segment_id id;
    int64_t live;
    uint64_t end;
};

int dfs_usage_add(struct dfs_store *store, struct dfs_segment_id id, int64_t live_change, uint64_t end)
{
    struct dfs_cell *cell = dfs_table_put(&store->usage, id.seq);
    if (!cell)
        return -ENOMEM;
    if (!cell->item && !(cell->item = calloc(1, sizeof(struct change)))) {
        dfs_table_remove(&store->usage, cell);
        return -ENOMEM;
    }
    struct change *change = cell->item;
    *change = (struct change){id, change->live + live_change, dfs_max(change->end, end)};
    return 0;
}

static int merge(struct dfs_store *store, const struct change *change, enum dfs_segment_state state)
{
    return dfs_sql_run(store,
                       "INSERT INTO segment VALUES(?1, ?2, ?3, ?4, ?5) ON CONFLICT(seq) DO UPDATE"
                       " SET size = max(size, ?3), live = live + ?4, state = max(state, ?5)",
                       DFS_ARGS(DFS_INT(change->id.seq), DFS_INT(change->id.mount), DFS_INT(change->end),
                                DFS_INT(change->live), DFS_INT(state)));
}

int dfs_usage_flush(struct dfs_store *store)
{
    int err = 0;
    for (struct dfs_cell *cell = NULL; !err && (cell = dfs_table_next(&store->usage, cell));)
        err = merge(store, cell->item, DFS_SEGMENT_OPEN);
    dfs_table_clear(&store->usage, free);
    store->broken |= err != 0;
    return err;
}

int dfs_usage_close(struct dfs_store *store, const struct dfs_closed_segment *segment)
{
    return merge(store, &(struct change){segment->id, 0, segment->size},
                 segment->finished ? DFS_SEGMENT_FINISHED : DFS_SEGMENT_ABANDONED);
}

static int add_usage(void *context, sqlite3_stmt *row)
{
    struct dfs_usage usage = {{sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1)},
                              sqlite3_column_int64(row, 2),
                              sqlite3_column_int64(row, 3),
                              sqlite3_column_int(row, 4)};
    return dfs_array_push((struct dfs_array *)context, &usage);
}

int dfs_usage_list(struct dfs_array *segments, struct dfs_store *store)
{
    int err = dfs_usage_flush(store);
    return err ? err
               : dfs_sql_each(store, "SELECT * FROM segment ORDER BY seq", DFS_NO_ARGS, add_usage, segments);
}

int dfs_usage_forget(struct dfs_store *store, uint64_t seq)
{
    return dfs_sql_run(store, "DELETE FROM segment WHERE seq = ?", DFS_ARGS(DFS_INT(seq)));
}

uint64_t dfs_usage_released(const struct dfs_store *store)
{
    return store->released;
}
