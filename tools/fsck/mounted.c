#include "tools/fsck/mounted.h"

#include <inttypes.h>

#include "fs/check/relay.h"

static int receive(void *receiver, const void *message, size_t len)
{
    return dfs_relay_receive(receiver, message, len);
}

int dfs_fsck_mounted(struct dfs_check_result *result, const struct dfs_target *target,
                     struct dfs_output *output, uint64_t rate, struct dfs_error *error)
{
    char limit[24];
    snprintf(limit, sizeof limit, "%" PRIu64, rate);
    const struct dfs_argument arguments[] = {
        dfs_argument_text(output->mode == DFS_FSCK_REPAIR ? "repair" : "check"), dfs_argument_text(limit)};
    struct dfs_relay_receiver receiver = {
        .result = result,
        .options = {.report = dfs_output_problem, .progress = dfs_output_progress, .context = output}};
    output->mounted = true;
    dfs_target_flush(target);
    int err = dfs_call_run(error, &target->call, DFS_COMMAND_CHECK, arguments, DFS_COUNT(arguments),
                           &(struct dfs_call_sink){.output = receive, .context = &receiver});
    dfs_relay_clear(&receiver);
    return err;
}
