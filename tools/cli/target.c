#include "tools/cli/target.h"

#include <errno.h>

#include "fs/base/mounts.h"
#include "tools/cli/bucket_site.h"

/* The same URL at another endpoint is another volume. A user without credentials can only mean the mount. */
static bool locate_url(struct dfs_target *target)
{
    struct dfs_site site;
    struct dfs_remote *remote;
    if (!dfs_control_locate_writer(target->mountpoint, target->volume))
        return false;
    if (dfs_site_open(&site, &remote, target->volume, NULL))
        return true;
    remote->ops->free(remote);
    return dfs_control_locate_writer(target->mountpoint, dfs_site_address(&site).text);
}

static int find_url(struct dfs_target *target, const char *path, struct dfs_error *error)
{
    struct dfs_s3_url url;
    int err = dfs_s3_url_parse(&url, path, error);
    if (err)
        return err;
    memcpy(target->volume, url.text, sizeof url.text);
    if (!locate_url(target))
        *target->mountpoint = '\0';
    return 0;
}

int dfs_target_find(struct dfs_target *target, const char *path, struct dfs_error *error)
{
    *target = (struct dfs_target){.call.fd = -1};
    if (dfs_is_s3_url(path))
        return find_url(target, path, error);
    char resolved[PATH_MAX];
    int err = dfs_control_resolve(resolved, path);
    if (err)
        return dfs_fail(error, err, "%s; name a mount point, a volume's folder, or s3://BUCKET/PATH",
                        strerror(-err));
    target->named_mount = dfs_control_find(target->volume, resolved, NULL) == 0;
    memcpy(target->named_mount ? target->mountpoint : target->volume, resolved, sizeof resolved);
    if (!target->named_mount && !dfs_control_locate_writer(target->mountpoint, resolved))
        *target->mountpoint = '\0';
    return 0;
}

int dfs_target_open(struct dfs_target *target, const char *path, struct dfs_error *error)
{
    int err = dfs_target_find(target, path, error);
    if (err || !*target->mountpoint || (err = dfs_control_check_alive(target->mountpoint, error)) ||
        (err = dfs_call_open_mount(&target->call, target->mountpoint, error)))
        return err;
    target->mounted = true;
    return 0;
}

/* A failure is ignored. It means that stores through mappings keep coming, and those were made after the
 * command began. */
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
