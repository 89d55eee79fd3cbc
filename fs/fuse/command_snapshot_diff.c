#include <stdlib.h>

#include "fs/base/clock.h"
#include "fs/fuse/commands.h"
#include "fs/fuse/snapshot_orders.h"
#include "fs/volume/snapshot_diff.h"

#define SEND_EVERY_NS (20 * DFS_MS)

/* Records go out in batches, since a message for each would cost more than finding it. */
struct stream {
    struct dfs_order *order;
    struct dfs_array unsent;
    uint64_t sent_ns;
};

static int send_records(struct stream *stream)
{
    int err = dfs_order_output(stream->order, stream->unsent.items, stream->unsent.count);
    stream->unsent.count = 0;
    stream->sent_ns = dfs_now_ns();
    return err;
}

static int add_record(void *context, enum dfs_difference change, const char *path)
{
    struct stream *stream = context;
    int err = dfs_array_push(&stream->unsent, &(char){(char)change});
    if (!err)
        err = dfs_array_append(&stream->unsent, path, strlen(path) + 1, 1);
    return err || stream->unsent.count < DFS_OUTPUT_MAX ? err : send_records(stream);
}

static int pass_on_progress(void *context, uint64_t done, uint64_t total)
{
    struct stream *stream = context;
    if (dfs_now_ns() - stream->sent_ns < SEND_EVERY_NS)
        return 0;
    int err = send_records(stream);
    return err ? err : dfs_order_progress(stream->order, done, total);
}

static int run(void *context, struct dfs_order *order, struct dfs_error *reply)
{
    const struct dfs_daemon *daemon = context;
    const char *older, *newer = NULL;
    int err = dfs_order_snapshot_name(&older, order, 0, reply);
    if (err || (order->count > 1 && (err = dfs_order_snapshot_name(&newer, order, 1, reply))))
        return err;
    struct stream stream = {.order = order};
    err = dfs_snapshot_diff(daemon->request->volume, older, newer,
                            &(struct dfs_diff_visitor){add_record, pass_on_progress, &stream}, reply);
    int send_err = send_records(&stream);
    free(stream.unsent.items);
    return err ? err : send_err;
}

const struct dfs_command dfs_snapshot_diff_command = {
    .name = DFS_COMMAND_SNAPSHOT_DIFF, .min_arguments = 1, .max_arguments = 2, .run = run};
