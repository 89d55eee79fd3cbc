#include <errno.h>

#include "fs/fuse/commands.h"
#include "fs/fuse/publishing.h"

int dfs_commit_pending(const struct dfs_daemon *daemon)
{
    int err = dfs_volume_sync(daemon->request->volume);
    const struct dfs_health *health = &daemon->fs->health;
    bool may_pass = err == -ENOSPC || dfs_health_has(health, DFS_FULL) || dfs_health_has(health, DFS_STALLED);
    return may_pass && !dfs_health_has(health, DFS_FAILED) ? err : 0;
}

int dfs_explain_pending(struct dfs_error *text, const struct dfs_daemon *daemon, int err)
{
    struct dfs_diagnosis diagnosis = dfs_health_get(&daemon->fs->health);
    return dfs_fail(text, err, "recent changes are only in memory: %s; %s",
                    diagnosis.condition >= DFS_FULL ? diagnosis.cause : strerror(-err),
                    err == -ENOSPC ? "free space on the volume's disk"
                                   : "get the volume's disk working again");
}

/* Waits until the bucket has the commit. It is no error if the writer has been fenced, since it never will
 * publish, or if an unmount has begun, since that publishes by itself. */
static int publish(const struct dfs_daemon *daemon, struct dfs_error *reply)
{
    struct dfs_error why;
    int err = daemon->last_commit_err ? 0 : dfs_publish(daemon->request, "recent changes are", &why);
    if (!err || err == -EROFS || err == -ECANCELED)
        return 0;
    return dfs_fail(reply, err,
                    "%s; try again, or leave them in the cache by sending the daemon SIGTERM twice",
                    why.text);
}

static int run(void *context, struct dfs_order *order, struct dfs_error *reply)
{
    (void)order;
    int err = dfs_commit_pending(context);
    if (!err)
        return publish(context, reply);
    struct dfs_error why;
    dfs_explain_pending(&why, context, err);
    return dfs_fail(reply, err,
                    "%s and try again, or discard the changes by sending the daemon SIGTERM twice", why.text);
}

static bool has_bucket(void *context)
{
    const struct dfs_daemon *daemon = context;
    return daemon->request->bucket;
}

/* It is immediate because an unmount must be able to ask for it while another is ending the daemon. */
const struct dfs_command dfs_commit_command = {
    .name = DFS_COMMAND_COMMIT, .run = run, .immediate = true, .takes_long = has_bucket};
