#include "tests/core/rig.h"

void rig_snapshot(struct rig *rig, const char *name)
{
    if (dfs_snapshot_create(NULL, rig->volume, name, &rig->error))
        fail_msg("%s", rig->error.text);
}

void rig_delete_snapshot(struct rig *rig, const char *name)
{
    if (dfs_snapshot_delete(rig->volume, name, &rig->error))
        fail_msg("%s", rig->error.text);
}

struct dfs_snapshot rig_find_snapshot(struct rig *rig, const char *name)
{
    struct dfs_snapshot snapshot;
    assert_ok(dfs_snapshot_find(&snapshot, rig->volume, name, NULL));
    return snapshot;
}

int rig_try_view(struct rig *view, struct rig *rig, const char *name)
{
    struct dfs_snapshot snapshot;
    rig_like(view, rig, rig->sim);
    int err = dfs_snapshot_find(&snapshot, rig->volume, name, &view->error);
    if (!err && !(err = dfs_snapshot_open(&view->volume, rig->volume, snapshot.id, &view->error)))
        view->fs = dfs_volume_fs(view->volume);
    return err;
}

int rig_try_snapshot_digest(uint64_t *digest, struct rig *rig, const char *name)
{
    struct rig view;
    int err = rig_try_view(&view, rig, name);
    if (!err)
        err = rig_try_digest(digest, &view);
    dfs_snapshot_close(view.volume);
    return err;
}

uint64_t rig_snapshot_digest(struct rig *rig, const char *name)
{
    uint64_t digest = 0;
    assert_ok(rig_try_snapshot_digest(&digest, rig, name));
    return digest;
}
