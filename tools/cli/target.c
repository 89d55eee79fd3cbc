#include "tools/cli/target.h"

#include <errno.h>

#include "fs/base/mounts.h"
#include "fs/remote/profile.h"
#include "tools/cli/bucket_site.h"

/* Root, for one, may have no settings at all, and can then only mean the mount. */
static bool names_no_store(const struct dfs_site *site)
{
    struct dfs_remote *remote;
    if (*site->endpoint || dfs_aws_variable("AWS_PROFILE"))
        return false;
    if (dfs_s3_open(&remote, &site->url, NULL))
        return true;
    remote->ops->free(remote);
    return false;
}

/* The same URL at another endpoint is another volume. */
static int find_url(struct dfs_target *target, const char *path, struct dfs_error *error)
{
    struct dfs_site site;
    int err = dfs_s3_url_parse(&site.url, path, error);
    if (err)
        return err;
    memcpy(target->volume, site.url.text, sizeof site.url.text);
    bool mounted = dfs_mounts_locate_writer(target->mountpoint, target->volume);
    if (mounted && (err = dfs_s3_find_endpoint(site.endpoint, sizeof site.endpoint, error)))
        return err;
    if (!mounted || !(dfs_mounts_locate_writer(target->mountpoint, dfs_site_address(&site).text) ||
                      names_no_store(&site)))
        *target->mountpoint = '\0';
    return 0;
}

int dfs_target_find(struct dfs_target *target, const char *path, struct dfs_error *error)
{
    *target = (struct dfs_target){.call.fd = -1};
    if (dfs_is_s3_url(path))
        return find_url(target, path, error);
    char resolved[PATH_MAX];
    int err = dfs_mounts_resolve(resolved, path);
    if (err)
        return dfs_fail(error, err, "%s; name a mount point, a volume's folder, or s3://BUCKET/PATH",
                        strerror(-err));
    target->named_mount = dfs_mounts_find(target->volume, resolved, NULL) == 0;
    memcpy(target->named_mount ? target->mountpoint : target->volume, resolved, sizeof resolved);
    if (!target->named_mount && !dfs_mounts_locate_writer(target->mountpoint, resolved))
        *target->mountpoint = '\0';
    return 0;
}

int dfs_target_open(struct dfs_target *target, const char *path, struct dfs_error *error)
{
    int err = dfs_target_find(target, path, error);
    if (err || !*target->mountpoint || (err = dfs_mounts_check_alive(target->mountpoint, error)) ||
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
        dfs_mounts_write_back(target->mountpoint);
}

void dfs_target_close(struct dfs_target *target)
{
    if (target->mounted)
        dfs_call_close(&target->call);
    target->mounted = false;
}
