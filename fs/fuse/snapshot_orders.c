#include "fs/fuse/snapshot_orders.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

int dfs_order_output_snapshot(struct dfs_order *order, const struct dfs_snapshot *snapshot)
{
    char record[sizeof snapshot->name + 160];
    int len =
        snprintf(record, sizeof record, "%" PRIu64 " %" PRIu64 " %ld %" PRIu64 " %" PRIu64 " %" PRIu64 " /%s",
                 snapshot->id, (uint64_t)snapshot->time.tv_sec, snapshot->time.tv_nsec, snapshot->generation,
                 snapshot->file_bytes, snapshot->exclusive_bytes, snapshot->name);
    return dfs_order_output(order, record, len + 1);
}

int dfs_snapshot_from_record(struct dfs_snapshot *snapshot, const char *record)
{
    uint64_t figures[6];
    for (size_t i = 0; i < DFS_COUNT(figures); i++) {
        char *end;
        figures[i] = strtoull(record, &end, 10);
        if (end == record)
            return -EPROTO;
        record = end;
    }
    const char *slash = strchr(record, '/');
    if (!slash || dfs_snapshot_check_name(slash + 1, NULL))
        return -EPROTO;
    *snapshot = (struct dfs_snapshot){.id = figures[0],
                                      .time = {(time_t)figures[1], (long)figures[2]},
                                      .generation = figures[3],
                                      .file_bytes = figures[4],
                                      .exclusive_bytes = figures[5]};
    snprintf(snapshot->name, sizeof snapshot->name, "%s", slash + 1);
    return 0;
}

int dfs_order_snapshot_name(const char **name, const struct dfs_order *order, size_t index,
                            struct dfs_error *error)
{
    *name = order->arguments[index].data;
    if (strlen(*name) != order->arguments[index].len)
        return dfs_fail(error, -EINVAL, "a snapshot's name cannot contain a zero byte; choose another name");
    return dfs_snapshot_check_name(*name, error);
}
