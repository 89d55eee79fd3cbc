#include <errno.h>

#include "fs/fuse/commands.h"
#include "fs/fuse/publishing.h"
#include "fs/volume/hold.h"

static int run(void *context, struct dfs_order *order, struct dfs_error *reply)
{
    const struct dfs_daemon *daemon = context;
    struct dfs_hold *hold;
    int err = dfs_hold_take(&hold, daemon->request->volume);
    if (err) {
        struct dfs_diagnosis diagnosis = dfs_health_get(&daemon->fs->health);
        return dfs_fail(reply, err, "the volume cannot commit: %s; see dynafs --status, and the log",
                        *diagnosis.cause ? diagnosis.cause : strerror(-err));
    }
    struct dfs_hold_preface preface = {.damaged = dfs_health_has(&daemon->fs->health, DFS_DAMAGED)};
    memcpy(preface.volume_id, daemon->fs->identity->id, sizeof preface.volume_id);
    err = dfs_publish(daemon->request, "the commit to copy is", reply);
    if (!err)
        err = dfs_order_output(order, &preface, sizeof preface);
    if (!err && hold->head.count)
        err = dfs_order_output(order, hold->head.items, hold->head.count);
    if (!err)
        err = dfs_order_linger(order);
    dfs_hold_release(hold, daemon->request->volume);
    return err;
}

const struct dfs_command dfs_hold_command = {.name = DFS_COMMAND_HOLD, .run = run};
