#include <errno.h>

#include "fs/base/mounts.h"
#include "fs/fuse/commands.h"

int dfs_tell_state(struct dfs_error *text, const struct dfs_daemon *daemon)
{
    const struct dfs_mount_request *request = daemon->request;
    if (daemon->last_commit_err) {
        struct dfs_error why;
        dfs_explain_pending(&why, daemon, daemon->last_commit_err);
        return dfs_fail(text, daemon->last_commit_err,
                        "the volume is no longer mounted, but %s, and the daemon will commit them and exit",
                        why.text);
    }
    char mountpoint[PATH_MAX];
    int err = request->options.read_only ? 0 : -EBUSY;
    if (dfs_mounts_locate(mountpoint, request->source, daemon->device))
        return dfs_fail(text, err, "the volume is already mounted on %s; use it there, or unmount it first",
                        mountpoint);
    return dfs_fail(text, err,
                    "the volume is no longer mounted, but its daemon still serves files that are open; "
                    "close them, or send it SIGTERM %s",
                    daemon->signal_count ? "again" : "twice");
}

static int run(void *context, struct dfs_order *order, struct dfs_error *reply)
{
    (void)order;
    return dfs_tell_state(reply, context);
}

const struct dfs_command dfs_state_command = {.name = DFS_COMMAND_STATE, .run = run, .immediate = true};
