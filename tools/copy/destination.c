#include "tools/copy/destination.h"

#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/log/folder.h"
#include "fs/log/readers.h"
#include "fs/remote/s3.h"
#include "tools/cli/nesting.h"

static int check_url(const char *path, const char *source, struct dfs_error *error)
{
    struct dfs_s3_url url;
    int err = dfs_s3_url_parse(&url, path, error);
    if (!err && (dfs_path_lies_in(url.text, source) || dfs_path_lies_in(source, url.text)))
        return dfs_fail(error, -EEXIST,
                        "it is the source, or one lies inside the other; copy to a path elsewhere");
    return err;
}

int dfs_destination_check(const char *path, const struct dfs_origin *origin, struct dfs_error *error)
{
    const char *source = origin->target.volume, *mountpoint = origin->target.mountpoint;
    if (dfs_is_s3_url(path))
        return check_url(path, source, error);
    if ((!dfs_is_s3_url(source) && dfs_folder_lies_in(path, source)) ||
        (*mountpoint && dfs_folder_lies_in(path, mountpoint)))
        return dfs_fail(error, -EEXIST, "it is the source, or lies inside it; copy to a folder elsewhere");
    if (!dfs_is_s3_url(source) && dfs_folder_lies_in(source, path))
        return dfs_fail(error, -EEXIST, "the source lies inside it; copy to a new or empty folder");
    return 0;
}

static int sync_parent(const char *path)
{
    char resolved[PATH_MAX];
    if (!realpath(path, resolved))
        return -errno;
    struct dfs_storage *parent;
    int err = dfs_folder_open(&parent, dirname(resolved), DFS_FOLDER_PEEK, NULL);
    if (!err) {
        err = parent->ops->sync_dir(parent, ".");
        parent->ops->free(parent);
    }
    return err;
}

static int make_folder(bool *made, const char *path, struct dfs_error *error)
{
    *made = mkdir(path, 0700) == 0;
    /* A folder that is there may have just been made too. A parent that this user may not read cannot be
     * synced. */
    int err = *made || errno == EEXIST ? sync_parent(path) : -errno;
    if (!err || (err == -EACCES && access(path, F_OK) == 0))
        return 0;
    return dfs_fail(error, err, "cannot make the folder: %s; check that its parent exists and is writable",
                    strerror(-err));
}

/* In a bucket the claim keeps other copies out, and the grace keeps files for readers. */

static int exclude_nothing(struct dfs_storage *storage, const char *path)
{
    (void)storage, (void)path;
    return 0;
}

static int list_nobody(struct dfs_array *generations, struct dfs_storage *storage)
{
    (void)generations, (void)storage;
    return 0;
}

static int claim(void *volume, struct dfs_error *error)
{
    return dfs_cli_admit(volume, error);
}

int dfs_destination_open(struct dfs_destination *destination, const char *path,
                         const struct dfs_bucket_settings *settings, struct dfs_error *error)
{
    *destination = (struct dfs_destination){.dest.name = path};
    struct dfs_unlocked *volume = &destination->volume;
    int err = dfs_is_s3_url(path) ? 0 : make_folder(&destination->made, path, error);
    if (!err)
        err = dfs_cli_open(volume, &(struct dfs_opening){path, DFS_FOLDER_RECEIVE, settings, DFS_TO_SWEEP},
                           error);
    if (err == -EBUSY && !dfs_is_s3_url(path))
        dfs_error_set(error,
                      "it is mounted for writing, or being repaired; unmount it, or mount it with -o ro");
    destination->dest =
        volume->bucket
            ? (struct dfs_copy_dest){path, volume->storage, exclude_nothing, list_nobody, claim, volume}
            : (struct dfs_copy_dest){
                  path, volume->storage, dfs_readers_exclude_copies, dfs_readers_list, NULL, NULL};
    return err;
}

int dfs_destination_close(struct dfs_destination *destination, int err, struct dfs_error *error)
{
    err = dfs_cli_close(&destination->volume, err, error);
    if (err && destination->made)
        rmdir(destination->dest.name);
    return err;
}
