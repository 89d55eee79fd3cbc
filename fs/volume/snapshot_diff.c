#include "fs/volume/snapshot_diff.h"

#include <errno.h>

#include "fs/volume/snapshots.h"

static int open_named(struct dfs_volume **view, struct dfs_volume *volume, const char *name,
                      struct dfs_error *error)
{
    struct dfs_snapshot snapshot;
    int err = dfs_snapshot_find(&snapshot, volume, name, error);
    return err ? err : dfs_snapshot_open(view, volume, snapshot.id, error);
}

int dfs_snapshot_diff(struct dfs_volume *volume, const char *older, const char *newer,
                      const struct dfs_diff_visitor *visitor, struct dfs_error *error)
{
    struct dfs_volume *older_view = NULL, *newer_view = NULL;
    int err = open_named(&older_view, volume, older, error);
    if (!err && newer)
        err = open_named(&newer_view, volume, newer, error);
    if (!err &&
        (err = dfs_tree_diff(dfs_volume_fs(older_view), dfs_volume_fs(newer ? newer_view : volume), visitor)))
        dfs_error_set(error, "the comparison is not complete: %s%s", strerror(-err),
                      err == -EIO || err == -EUCLEAN ? "; run dynafs-fsck" : "");
    dfs_snapshot_close(newer_view);
    dfs_snapshot_close(older_view);
    return err;
}
