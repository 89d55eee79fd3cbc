/* The keeper of a mounted volume's snapshots, which gives orders to its daemon. */
#include <errno.h>
#include <stdlib.h>

#include "fs/fuse/snapshot_orders.h"
#include "tools/snapshot/keeper.h"

struct mounted {
    struct dfs_snapshot_keeper keeper;
    const struct dfs_target *target;
};

static const struct dfs_target *target_of(const struct dfs_snapshot_keeper *keeper)
{
    return ((const struct mounted *)keeper)->target;
}

/* Puts records together again, and passes each to `take`. */
struct records {
    int (*take)(void *context, const char *record);
    void *context;
    struct dfs_array partial;
};

static int take_output(void *context, const void *data, size_t len)
{
    struct records *records = context;
    int err = 0;
    for (const char *at = data, *end = at + len; !err && at < end;) {
        const char *zero = memchr(at, '\0', end - at), *next = zero ? zero + 1 : end;
        err = dfs_array_append(&records->partial, at, next - at, 1);
        if (!err && zero) {
            records->partial.count = 0;
            err = records->take(records->context, records->partial.items);
        }
        at = next;
    }
    return err;
}

static int add_snapshot(void *snapshots, const char *record)
{
    struct dfs_snapshot snapshot;
    int err = dfs_snapshot_from_record(&snapshot, record);
    return err ? err : dfs_array_push(snapshots, &snapshot);
}

static int keep_snapshot(void *snapshot, const char *record)
{
    return dfs_snapshot_from_record(snapshot, record);
}

static int pass_on_change(void *context, const char *record)
{
    const struct dfs_diff_visitor *visitor = context;
    return *record ? visitor->change(visitor->context, (enum dfs_difference) * record, record + 1) : -EPROTO;
}

static void pass_on_progress(void *context, uint64_t done, uint64_t total)
{
    const struct dfs_diff_visitor *visitor = ((struct records *)context)->context;
    visitor->progress(visitor->context, done, total);
}

static int list(struct dfs_array *snapshots, struct dfs_snapshot_keeper *keeper, struct dfs_error *error)
{
    struct records records = {.take = add_snapshot, .context = snapshots};
    int err = dfs_call_run(error, &target_of(keeper)->call, DFS_COMMAND_SNAPSHOT_LIST, NULL, 0,
                           &(struct dfs_call_sink){take_output, NULL, &records});
    free(records.partial.items);
    return err;
}

static int create(struct dfs_snapshot *made, struct dfs_snapshot_keeper *keeper, const char *name,
                  struct dfs_error *error)
{
    struct dfs_argument argument = dfs_argument_text(name);
    struct records records = {.take = keep_snapshot, .context = made};
    *made = (struct dfs_snapshot){0};
    dfs_target_flush(target_of(keeper));
    int err = dfs_call_run(error, &target_of(keeper)->call, DFS_COMMAND_SNAPSHOT_CREATE, &argument, 1,
                           &(struct dfs_call_sink){take_output, NULL, &records});
    free(records.partial.items);
    return err;
}

static int remove_snapshot(struct dfs_snapshot_keeper *keeper, const char *name, struct dfs_error *error)
{
    struct dfs_argument argument = dfs_argument_text(name);
    return dfs_call_run(error, &target_of(keeper)->call, DFS_COMMAND_SNAPSHOT_DELETE, &argument, 1, NULL);
}

static int diff(struct dfs_snapshot_keeper *keeper, const char *older, const char *newer,
                const struct dfs_diff_visitor *visitor, struct dfs_error *error)
{
    struct dfs_argument arguments[] = {dfs_argument_text(older), dfs_argument_text(newer ? newer : "")};
    struct records records = {.take = pass_on_change, .context = (void *)visitor};
    if (!newer)
        dfs_target_flush(target_of(keeper));
    int err = dfs_call_run(error, &target_of(keeper)->call, DFS_COMMAND_SNAPSHOT_DIFF, arguments,
                           newer ? 2 : 1, &(struct dfs_call_sink){take_output, pass_on_progress, &records});
    free(records.partial.items);
    return err;
}

static int close_keeper(struct dfs_snapshot_keeper *keeper, int err, struct dfs_error *error)
{
    (void)error;
    free(keeper);
    return err;
}

int dfs_keeper_open_mounted(struct dfs_snapshot_keeper **out, const struct dfs_target *target,
                            struct dfs_error *error)
{
    static const struct dfs_keeper_ops ops = {list, create, remove_snapshot, diff, NULL, close_keeper};
    struct mounted *mounted = malloc(sizeof *mounted);
    if (!mounted)
        return dfs_fail(error, -ENOMEM, "out of memory");
    *mounted = (struct mounted){{&ops}, target};
    *out = &mounted->keeper;
    return 0;
}
