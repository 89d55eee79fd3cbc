#include "tools/mount/locate.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "fs/base/call.h"
#include "fs/base/mounts.h"
#include "tools/cli/recognise.h"
#include "tools/cli/suggest.h"
#include "tools/cli/target.h"

static int locate_volume(char mountpoint[static PATH_MAX], const char *path, struct dfs_error *error)
{
    struct dfs_target target;
    int err = dfs_target_find(&target, path, error);
    if (err)
        return err;
    memcpy(mountpoint, target.mountpoint, sizeof target.mountpoint);
    if (*mountpoint)
        return 0;
    /* A writer that was passed over has the same URL at another endpoint. */
    unsigned count = dfs_mounts_locate_writer(mountpoint, target.volume)
                         ? 0
                         : dfs_mounts_locate_all(mountpoint, target.volume);
    if (count > 1)
        return dfs_fail(
            error, -EINVAL,
            "the volume is mounted in %u places; name one of those that findmnt -t fuse.dynafs lists", count);
    if (!count && !dfs_call_describe(error, DFS_CHANNEL_VOLUME, target.volume))
        dfs_error_set(error, "this volume is not mounted; findmnt -t fuse.dynafs lists those that are");
    return count ? 0 : -EINVAL;
}

/* It does not leave the filesystem that `inner` is on, since another may be mounted inside a dynafs mount. */
static bool locate_enclosing(char mountpoint[static PATH_MAX], const char *inner)
{
    char path[PATH_MAX], source[PATH_MAX];
    snprintf(path, sizeof path, "%s", inner);
    dev_t device = dfs_mounts_device(inner);
    for (char *folder = path; folder[1]; folder = dirname(folder)) {
        if (dfs_mounts_device(folder) != device)
            return false;
        if (dfs_mounts_find(source, folder, NULL) == 0) {
            snprintf(mountpoint, PATH_MAX, "%s", folder);
            return true;
        }
    }
    return false;
}

/* Mounting is root's work, even through fusermount3, so nothing is mounted in a mount that keeps root out. */
static bool may_hold_mounts(const char *mountpoint)
{
    struct dfs_array list = {0};
    bool may = true;
    int err = dfs_mounts_list(&list);
    const struct dfs_listed_mount *mounts = list.items;
    for (size_t i = 0; !err && i < list.count; i++) {
        if (strcmp(mounts[i].mountpoint, mountpoint) == 0)
            may = mounts[i].admits_root;
    }
    free(list.items);
    return may;
}

/* An empty folder may be the mount point of another volume, which is not mounted just now. A script that asks
 * about that one, or unmounts it a second time, must not get the outer mount instead. */
static int check_means_enclosing(const char *path, char *enclosing, struct dfs_error *error)
{
    if (!may_hold_mounts(enclosing) || dfs_folder_has_entries(path) != 0)
        return 0;
    dfs_error_set(error, "no dynafs volume is mounted on this empty folder");
    dfs_suggest_append(
        error, "; if you mean the mount that it lies in, name that instead:", (char *[]){enclosing, NULL});
    return -EINVAL;
}

/* Inside a mount that is dead or locked, no name can be looked up. */
static int resolve_what_answers(char resolved[static PATH_MAX], const char *given)
{
    char copy[PATH_MAX], *path = copy;
    int err = dfs_mounts_resolve(resolved, given);
    snprintf(copy, sizeof copy, "%s", given);
    while ((err == -ENOTCONN || err == -ECONNABORTED) && strcmp(path, ".") != 0 && strcmp(path, "/") != 0)
        err = dfs_mounts_resolve(resolved, path = dirname(path));
    return err;
}

int dfs_locate_mount(char mountpoint[static PATH_MAX], const char *path, struct dfs_error *error)
{
    if (dfs_address_is_url(path))
        return locate_volume(mountpoint, path, error);
    char resolved[PATH_MAX];
    int err = resolve_what_answers(resolved, path);
    if (err)
        return dfs_fail(error, err, "%s; check the path", strerror(-err));
    memcpy(mountpoint, resolved, sizeof resolved);
    if (dfs_is_mount_point(resolved))
        return 0;
    /* Neither a volume nor a daemon's former mount point stands for a mount in which it happens to lie. */
    if (dfs_is_volume_folder(resolved))
        return locate_volume(mountpoint, resolved, error);
    char enclosing[PATH_MAX];
    if (!locate_enclosing(enclosing, resolved) || dfs_call_describe(NULL, DFS_CHANNEL_MOUNTPOINT, resolved))
        return 0;
    memcpy(mountpoint, enclosing, sizeof enclosing);
    return check_means_enclosing(resolved, enclosing, error);
}
