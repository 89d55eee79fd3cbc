#include "fs/fuse/commands.h"
#include "fs/fuse/publishing.h"
#include "fs/fuse/snapdir.h"
#include "fs/fuse/snapshot_orders.h"

static int run(void *context, struct dfs_order *order, struct dfs_error *reply)
{
    struct dfs_daemon *daemon = context;
    struct dfs_snapshot made;
    const char *name;
    int err = dfs_order_snapshot_name(&name, order, 0, reply);
    if (err)
        return err;
    err = dfs_snapshot_create(&made, daemon->request->volume, name, reply);
    dfs_snapdir_refresh(daemon);
    if (!err)
        err = dfs_publish(daemon->request, "the snapshot is", reply);
    return err ? err : dfs_order_output_snapshot(order, &made);
}

const struct dfs_command dfs_snapshot_create_command = {
    .name = DFS_COMMAND_SNAPSHOT_CREATE, .min_arguments = 1, .max_arguments = 1, .run = run};
