#include "tools/copy/destination.h"

#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/log/folder.h"
#include "fs/log/readers.h"

/* Folders are compared by identity, since a bind mount gives one a second path. `inner` need not exist. */
static bool lies_in(const char *inner, const char *outer)
{
    char given[PATH_MAX], resolved[PATH_MAX];
    snprintf(given, sizeof given, "%s", inner);
    struct stat wanted, st;
    if (stat(outer, &wanted) || (!realpath(given, resolved) && !realpath(dirname(given), resolved)))
        return false;
    for (char *path = resolved;; path = dirname(path)) {
        if (stat(path, &st) == 0 && st.st_dev == wanted.st_dev && st.st_ino == wanted.st_ino)
            return true;
        if (strcmp(path, "/") == 0)
            return false;
    }
}

int dfs_destination_check(const char *path, const struct dfs_origin *origin, struct dfs_error *error)
{
    if (lies_in(path, origin->folder) || (*origin->mountpoint && lies_in(path, origin->mountpoint)))
        return dfs_fail(error, -EEXIST, "it is the source, or lies inside it; copy to a folder elsewhere");
    if (lies_in(origin->folder, path))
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

int dfs_destination_open(struct dfs_copy_dest *dest, bool *made, const char *path, struct dfs_error *error)
{
    *dest = (struct dfs_copy_dest){path, NULL, dfs_readers_exclude_copies, dfs_readers_list};
    *made = mkdir(path, 0700) == 0;
    /* A folder that is there may have just been made too. A parent that this user may not read cannot be
     * synced. */
    int err = *made || errno == EEXIST ? sync_parent(path) : -errno;
    if (err && !(err == -EACCES && access(path, F_OK) == 0))
        return dfs_fail(error, err,
                        "cannot make the folder: %s; check that its parent exists and is writable",
                        strerror(-err));
    err = dfs_folder_open(&dest->storage, path, DFS_FOLDER_RECEIVE, error);
    if (err == -EBUSY)
        dfs_error_set(error,
                      "it is mounted for writing, or being repaired; unmount it, or mount it with -o ro");
    return err;
}

void dfs_destination_close(struct dfs_copy_dest *dest)
{
    if (dest->storage)
        dest->storage->ops->free(dest->storage);
}
