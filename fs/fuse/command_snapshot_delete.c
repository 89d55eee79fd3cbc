#include "fs/fuse/commands.h"
#include "fs/fuse/publishing.h"
#include "fs/fuse/snapdir.h"
#include "fs/fuse/snapshot_orders.h"
#include "fs/fuse/snapviews.h"

static int run(void *context, struct dfs_order *order, struct dfs_error *reply)
{
    struct dfs_daemon *daemon = context;
    const char *name;
    int err = dfs_order_snapshot_name(&name, order, 0, reply);
    if (err)
        return err;
    /* On a full disk the deletion waits for its room, which an open view would keep. */
    dfs_snapviews_close_idle(daemon->snapviews);
    err = dfs_snapshot_delete(daemon->request->volume, name, reply);
    dfs_snapdir_refresh(daemon);
    if (!err)
        err = dfs_publish(daemon->request, "the deletion is", reply);
    return err;
}

const struct dfs_command dfs_snapshot_delete_command = {
    .name = DFS_COMMAND_SNAPSHOT_DELETE, .min_arguments = 1, .max_arguments = 1, .run = run};
