#include "tools/cli/target.h"

#include <errno.h>

#include "fs/base/mounts.h"

int dfs_target_open(struct dfs_target *target, const char *path, struct dfs_error *error)
{
    *target = (struct dfs_target){.call.fd = -1};
    char resolved[PATH_MAX];
    int err = dfs_control_resolve(resolved, path);
    if (err)
        return dfs_fail(error, err, "%s; name a mount point or a volume's folder", strerror(-err));
    if (dfs_control_find(target->volume, resolved, NULL) == 0) {
        memcpy(target->mountpoint, resolved, sizeof resolved);
    } else {
        memcpy(target->volume, resolved, sizeof resolved);
        if (!dfs_control_locate_writer(target->mountpoint, resolved)) {
            *target->mountpoint = '\0';
            return 0;
        }
    }
    if ((err = dfs_control_check_alive(target->mountpoint, error)) ||
        (err = dfs_call_open_mount(&target->call, target->mountpoint, error)))
        return err;
    target->mounted = true;
    return 0;
}

/* It fails only while such stores keep coming, and those were not made before the command began. */
void dfs_target_flush(const struct dfs_target *target)
{
    if (target->mounted)
        dfs_control_write_back(target->mountpoint);
}

void dfs_target_close(struct dfs_target *target)
{
    if (target->mounted)
        dfs_call_close(&target->call);
    target->mounted = false;
}
