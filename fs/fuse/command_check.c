#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

#include "fs/base/clock.h"
#include "fs/check/online.h"
#include "fs/check/relay.h"
#include "fs/fuse/commands.h"

#define PROGRESS_EVERY_NS (100 * DFS_MS)

struct caller {
    struct dfs_order *order;
    uint64_t next_progress_ns;
    int err; /* Why a message could not be sent. */
};

static void send_message(struct caller *caller, json_t *message)
{
    char *line = dfs_json_line(message);
    int err = line ? dfs_order_output(caller->order, line, strlen(line)) : -ENOMEM;
    caller->err = caller->err ? caller->err : err;
    free(line);
}

static void send_problem(void *caller, const struct dfs_problem *problem)
{
    for (size_t i = 0; i < problem->snapshot_count; i++)
        send_message(caller, dfs_relay_snapshot(problem->snapshots[i]));
    send_message(caller, dfs_relay_problem(problem));
}

static void send_progress(void *context, const char *pass, uint64_t done, uint64_t total)
{
    struct caller *caller = context;
    uint64_t now = dfs_now_ns();
    if (now < caller->next_progress_ns)
        return;
    caller->next_progress_ns = now + PROGRESS_EVERY_NS;
    send_message(caller, dfs_relay_progress(pass, done, total));
}

static int pause_for(void *context, unsigned ms)
{
    struct caller *caller = context;
    return dfs_order_sleep(caller->order, (int)ms);
}

static int run(void *context, struct dfs_order *order, struct dfs_error *reply)
{
    const struct dfs_daemon *daemon = context;
    struct caller caller = {.order = order};
    struct dfs_online_options options = {
        .repair = strcmp(order->arguments[0].data, "repair") == 0,
        .pace = {strtoull(order->arguments[1].data, NULL, 10), pause_for, &caller},
        .report = send_problem,
        .progress = send_progress};
    struct dfs_check_result result;
    int err = dfs_check_online(&result, daemon->request->volume, &options, reply);
    malloc_trim(0); /* The check had caches of its own, and the daemon lives on. */
    send_message(&caller, dfs_relay_result(&result));
    return err ? err : caller.err;
}

const struct dfs_command dfs_check_command = {
    .name = DFS_COMMAND_CHECK, .min_arguments = 2, .max_arguments = 2, .run = run};
