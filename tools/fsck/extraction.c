#include "tools/fsck/extraction.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/cli/nesting.h"
#include "tools/cli/recognise.h"

int dfs_extraction_check_folder(const char *target, const char *volume, struct dfs_error *error)
{
    char copy[PATH_MAX], place[PATH_MAX], folder[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", target);
    int has_entries = dfs_folder_has_entries(target);
    bool absent = has_entries == -ENOENT;
    if ((has_entries < 0 && !absent) || !realpath(absent ? dirname(copy) : target, place))
        return dfs_fail(error, -EINVAL, "cannot extract to '%s': %s; choose an empty or new folder", target,
                        strerror(errno));

    if (realpath(volume, folder) && dfs_path_lies_in(place, folder))
        return dfs_fail(error, -EINVAL, "'%s' is inside the volume; extract to a folder outside it", target);
    if (has_entries > 0)
        return dfs_fail(error, -ENOTEMPTY, "'%s' is not empty; extract to an empty or new folder", target);
    return 0;
}

int dfs_extraction_run(struct dfs_check_result *result, const char *target, struct dfs_unlocked *volume,
                       const struct dfs_check_options *options, struct dfs_error *error)
{
    umask(077);
    bool made = mkdir(target, 0700) == 0;
    int dir = made || errno == EEXIST ? open(target, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (dir < 0)
        return dfs_fail(error, -EIO, "cannot extract to '%s': %s; choose another folder", target,
                        strerror(errno));
    int err = dfs_check_extract(result, dir, volume->storage, &volume->identity, options, error);
    close(dir);
    if (err && made)
        rmdir(target);
    return err;
}
