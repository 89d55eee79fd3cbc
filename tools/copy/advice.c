#include "tools/copy/advice.h"

#include <errno.h>
#include <getopt.h>
#include <string.h>

#include "fs/base/mounts.h"
#include "tools/cli/recognise.h"
#include "tools/cli/suggest.h"

int dfs_copy_check_order(char **argv, struct dfs_error *error)
{
    const char *source = argv[optind], *dest = argv[optind + 1];
    char mountpoint[PATH_MAX], volume[PATH_MAX], resolved[PATH_MAX];
    uint8_t copied[DFS_VOLUME_ID_LEN], mounted[DFS_VOLUME_ID_LEN];
    if (dfs_mounts_resolve(mountpoint, dest) || dfs_mounts_find(volume, mountpoint, NULL) ||
        dfs_mounts_resolve(resolved, source) || strcmp(resolved, volume) == 0 ||
        !dfs_folder_volume_id(copied, source) || !dfs_folder_volume_id(mounted, volume) ||
        memcmp(copied, mounted, sizeof copied) != 0)
        return 0;
    dfs_words_move(argv, optind + 1, optind);
    dfs_suggest(error, argv,
                "%s: it is a mount of the volume that %s is a copy of; to restore that copy, give a new "
                "folder as the destination; to update it, put the mount point first",
                dest, source);
    return -EEXIST;
}

/* A backup job meets this too when its source is not mounted, so that cause is named first. */
void dfs_copy_advise(char **argv, struct dfs_error *error)
{
    const char *source = argv[optind], *dest = argv[optind + 1];
    if (!dfs_is_no_volume(source) || !(dfs_is_volume_folder(dest) || dfs_is_mount_point(dest)))
        return;
    dfs_words_move(argv, optind + 1, optind);
    dfs_suggest(error, argv,
                "%s: it is not a dynafs volume, and none is mounted on it; if it is the source, mount it; to "
                "copy %s, put that first",
                source, dest);
}
