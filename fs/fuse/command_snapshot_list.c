#include <stdlib.h>

#include "fs/fuse/commands.h"
#include "fs/fuse/snapshot_orders.h"

static int run(void *context, struct dfs_order *order, struct dfs_error *reply)
{
    (void)reply;
    const struct dfs_daemon *daemon = context;
    struct dfs_array snapshots = {0};
    int err = dfs_snapshot_list(&snapshots, daemon->request->volume);
    for (size_t i = 0; !err && i < snapshots.count; i++)
        err = dfs_order_output_snapshot(order, (struct dfs_snapshot *)snapshots.items + i);
    free(snapshots.items);
    return err;
}

const struct dfs_command dfs_snapshot_list_command = {.name = DFS_COMMAND_SNAPSHOT_LIST, .run = run};
