/* Holds: one commit as a set of files that stay while the volume goes on. */
#include "fs/volume/hold.h"
#include "fs/volume/view.h"
#include "tests/core/rig.h"

static struct dfs_hold *take(struct rig *rig)
{
    struct dfs_hold *hold;
    assert_ok(dfs_hold_take(&hold, rig->volume));
    return hold;
}

/* Returns how many of the hold's segments are there. Each must pass its checksum. */
static size_t count_sound(struct rig *rig, const struct dfs_array *rows)
{
    size_t count = 0;
    for (size_t i = 0; i < rows->count; i++) {
        const struct dfs_manifest_row *row = (struct dfs_manifest_row *)rows->items + i;
        int err = dfs_segment_verify(sim_storage(rig->sim),
                                     &(struct dfs_segment_file){row->id, row->data ? DFS_DATA : DFS_TWIN_B});
        assert_true(row->finished && (!err || err == -ENOENT));
        count += !err;
    }
    return count;
}

static void a_held_commit_outlasts_cleaning_until_it_is_released(void **state)
{
    struct rig *rig = *state;
    rig_put(rig, "large", 900 * KIB, 1);
    rig_put(rig, "small", 100, 2);
    struct dfs_hold *hold = take(rig), *second = take(rig);
    assert_ok(rig_unlink(rig, "large") || rig_unlink(rig, "small"));
    rig_settle(rig, DFS_TIDY_URGENT);
    dfs_hold_release(second, rig->volume);
    rig_settle(rig, DFS_TIDY_URGENT);
    assert_int_equal(count_sound(rig, &hold->manifest.rows), hold->manifest.rows.count);

    struct rig view = *rig;
    assert_ok(
        dfs_view_find(&view.volume, sim_storage(rig->sim), &rig->identity, rig_cpu(), hold->where, NULL));
    assert_ok(dfs_view_load(view.volume));
    view.fs = dfs_volume_fs(view.volume);
    assert_holds(&view, "large", 900 * KIB, 1);
    assert_holds(&view, "small", 100, 2);
    dfs_volume_abandon(view.volume);

    dfs_hold_release(hold, rig->volume);
    rig_settle(rig, DFS_TIDY_URGENT);
    assert_int_equal(rig_stored(rig->sim, "data/"), 0);
    rig_close(rig);
    assert_clean(rig);
}

static void a_hold_with_nothing_changed_writes_nothing(void **state)
{
    struct rig *rig = *state;
    rig_put(rig, "file", 10 * KIB, 1);
    dfs_hold_release(take(rig), rig->volume);
    for (unsigned round = 0; round < 3; round++) {
        uint64_t stored = rig_stored_digest(rig->sim);
        struct dfs_hold *hold = take(rig);
        assert_int_equal(hold->manifest.generation, rig_status(rig).pages.generation);
        assert_int_equal(hold->manifest.ancestors.count, 1);
        assert_int_equal(count_sound(rig, &hold->manifest.rows), hold->manifest.rows.count);
        dfs_hold_release(hold, rig->volume);
        assert_int_equal(rig_stored_digest(rig->sim), stored);
        rig_close(rig);
        rig->options.read_only = round == 0;
        rig->threads = round == 1;
        rig_open(rig);
    }
}

static void a_power_cut_after_a_hold_loses_nothing(void **state)
{
    struct rig *rig = *state;
    rig_put(rig, "before", 10 * KIB, 1);
    dfs_hold_release(take(rig), rig->volume);
    rig_put(rig, "after", 100, 2);
    rig_sync(rig);
    rig_cut_power(rig, SIM_LOSE_ALL);
    rig->options.read_only = true;
    rig_open(rig);
    assert_holds(rig, "before", 10 * KIB, 1);
    assert_holds(rig, "after", 100, 2);
    struct dfs_hold *hold = take(rig);
    assert_int_equal(hold->head.count, 0);
    dfs_hold_release(hold, rig->volume);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(a_held_commit_outlasts_cleaning_until_it_is_released),
        rig_test(a_hold_with_nothing_changed_writes_nothing),
        rig_test(a_power_cut_after_a_hold_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
