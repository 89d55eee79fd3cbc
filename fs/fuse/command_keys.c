#include <errno.h>

#include "fs/fuse/commands.h"
#include "fs/fuse/publishing.h"
#include "fs/volume/headers.h"

static int report_header(void *context, struct dfs_order *order, struct dfs_error *reply)
{
    const struct dfs_daemon *daemon = context;
    struct dfs_headers headers;
    int err = dfs_volume_read_headers(&headers, daemon->request->volume, reply);
    if (err)
        return err;
    struct dfs_header_report report;
    dfs_header_report_make(&report, &headers, !daemon->fs->read_only);
    return dfs_order_output(order, &report, sizeof report);
}

static int change_keys(void *context, struct dfs_order *order, struct dfs_error *reply)
{
    const struct dfs_daemon *daemon = context;
    if (order->arguments[0].len != sizeof(struct dfs_header_offer))
        return dfs_fail(
            reply, -EPROTO,
            "the daemon is from another version of dynafs; unmount the volume, and mount it again");
    if (daemon->fs->read_only)
        return dfs_fail(reply, -EROFS, "the mount is read-only; give the volume instead");
    int err = dfs_volume_change_keys(daemon->request->volume, order->arguments[0].data, reply);
    if (err)
        return err;
    dfs_log(LOG_NOTICE, "%s: the keys were changed", daemon->request->source);
    return dfs_publish(daemon->request, "the change of keys is", reply);
}

const struct dfs_command dfs_header_command = {.name = DFS_COMMAND_HEADER, .run = report_header};

const struct dfs_command dfs_keys_command = {
    .name = DFS_COMMAND_KEYS, .min_arguments = 1, .max_arguments = 1, .run = change_keys};
