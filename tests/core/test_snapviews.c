/* The views of snapshots that a mount keeps open. */
#include "fs/fuse/snapviews.h"
#include "fs/volume/state.h"
#include "tests/core/rig.h"

enum { SNAPSHOTS = 20, MAX_VIEWS = 8 };

static void every_snapshot_can_be_read_through_a_few_views(void **state)
{
    struct rig *rig = *state;
    struct dfs_snapviews *views;
    struct dfs_snapview view;
    struct dfs_inode inode;
    char name[] = "a";
    for (unsigned i = 0; i < SNAPSHOTS; i++, ++*name) {
        rig_put(rig, name, i, i);
        rig_snapshot(rig, name);
    }
    assert_ok(dfs_snapviews_new(&views));
    assert_ok(dfs_snapviews_refresh(views, rig->volume));
    for (unsigned i = 0; i < SNAPSHOTS; i++) {
        *name = (char)('a' + i);
        assert_ok(dfs_snapviews_find(&view, &inode, views, name));
        assert_ok(dfs_snapviews_take(&view, views, view.label));
        assert_ok(dfs_dir_lookup(&inode, view.fs, DFS_ROOT_INO, name));
        assert_int_equal(view.fs->nodes.counters.inodes, i + 2);
        dfs_snapviews_give(views, &view);
        assert_in_range(rig->volume->tethered.count, 1, MAX_VIEWS);
    }

    /* A view that is in use when its snapshot is deleted is closed as soon as it is given back. */
    assert_ok(dfs_snapviews_take(&view, views, view.label));
    dfs_snapviews_close_idle(views);
    rig_delete_snapshot(rig, name);
    assert_ok(dfs_snapviews_refresh(views, rig->volume));
    assert_ok(dfs_dir_lookup(&inode, view.fs, DFS_ROOT_INO, name));
    dfs_snapviews_give(views, &view);
    assert_int_equal(rig->volume->tethered.count, 0);
    assert_int_equal(dfs_snapviews_take(&view, views, view.label), -ESTALE);
    dfs_snapviews_free(views);
}

int main(void)
{
    const struct CMUnitTest tests[] = {rig_test(every_snapshot_can_be_read_through_a_few_views)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
