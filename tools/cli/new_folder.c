#include "tools/cli/new_folder.h"

#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/log/folder.h"

static int cannot_make_folder(int err, struct dfs_error *error)
{
    return dfs_fail(error, err, "cannot make the folder: %s; check that its parent exists and is writable",
                    strerror(-err));
}

static char *parent_of(char buffer[static PATH_MAX], const char *path)
{
    snprintf(buffer, PATH_MAX, "%s", path);
    return dirname(buffer);
}

int dfs_new_folder_check_parent(const char *path, struct dfs_error *error)
{
    char buffer[PATH_MAX];
    return access(parent_of(buffer, path), W_OK | X_OK) ? cannot_make_folder(-errno, error) : 0;
}

int dfs_new_folder_make(bool *made, const char *path, struct dfs_error *error)
{
    *made = mkdir(path, 0700) == 0;
    if (!*made)
        return errno == EEXIST ? 0 : cannot_make_folder(-errno, error);
    struct dfs_storage *parent;
    char buffer[PATH_MAX];
    int err = dfs_folder_open(&parent, parent_of(buffer, path), DFS_FOLDER_PEEK, NULL);
    if (!err) {
        err = parent->ops->sync_dir(parent, ".");
        parent->ops->free(parent);
    }
    return err ? cannot_make_folder(err, error) : 0;
}
