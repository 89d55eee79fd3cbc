/* A snapshot keeps the tree that it was made of, whatever happens to the live files, until it is deleted. */
#include "tests/core/rig.h"

static bool has_feature(struct rig *rig)
{
    struct dfs_features features = rig_status(rig).pages.features;
    return dfs_features_has(&features, &dfs_known_features[DFS_FEATURE_SNAPSHOTS]);
}

static void settle(struct rig *rig)
{
    rig_settle(rig, DFS_TIDY_URGENT);
    rig_settle(rig, DFS_TIDY_IDLE);
}

static void a_snapshot_outlasts_deletion_cleaning_and_a_power_cut(void **state)
{
    struct rig *rig = *state;
    rig_make(rig, "dir", S_IFDIR | 0755);
    rig_put(rig, "dir/large", 900 * KIB, 1);
    uint64_t small = rig_put(rig, "small", 100, 2), then = rig_digest(rig);
    rig_snapshot(rig, "then");
    rig_cut_power(rig, SIM_LOSE_ALL);
    rig_open(rig);
    assert_ok(rig_unlink(rig, "dir/large"));
    assert_ok(rig_write(rig, small, 100, 0, 3));
    settle(rig);
    assert_int_equal(rig_snapshot_digest(rig, "then"), then);
    rig_close(rig);
    assert_clean(rig);
    rig->options.read_only = true;
    rig_open(rig);
    assert_int_equal(rig_snapshot_digest(rig, "then"), then);
    assert_holds(rig, "small", 100, 3);
    assert_int_equal(dfs_snapshot_create(NULL, rig->volume, "now", &rig->error), -EROFS);
    assert_says(&rig->error, "read-only");
    assert_int_equal(dfs_snapshot_delete(rig->volume, "then", NULL), -EROFS);
}

static void the_last_deletion_gives_back_the_room_and_clears_the_feature(void **state)
{
    struct rig *rig = *state;
    assert_false(has_feature(rig));
    rig_put(rig, "large", 900 * KIB, 1);
    rig_snapshot(rig, "first");
    uint64_t first_id = rig_find_snapshot(rig, "first").id;
    rig_snapshot(rig, "second");
    assert_ok(rig_unlink(rig, "large"));
    rig_remount(rig);
    assert_true(has_feature(rig));
    assert_in_range(rig_find_snapshot(rig, "second").exclusive_bytes, 0, 200 * KIB);
    rig_delete_snapshot(rig, "first");
    struct dfs_snapshot second = rig_find_snapshot(rig, "second");
    assert_int_equal(second.file_bytes, 900 * KIB);
    assert_int_equal(second.exclusive_bytes, rig_status(rig).split.snapshots);
    assert_true(second.exclusive_bytes > 900 * KIB && rig_stored(rig->sim, "data/") > 900 * KIB);
    rig_delete_snapshot(rig, "second");
    assert_int_equal(rig_stored(rig->sim, "data/"), 0);
    rig_remount(rig);
    assert_false(has_feature(rig));
    rig_snapshot(rig, "first");
    assert_true(rig_find_snapshot(rig, "first").id > second.id && second.id > first_id);
}

static void names_are_checked(void **state)
{
    struct rig *rig = *state;
    static const char *const refused[][2] = {
        {"", "empty"},       {".", "every folder"}, {"..", "every folder"},  {"a/b", "slash"},
        {"a\nb", "control"}, {"\x7f", "control"},   {"\xc2\x9b", "control"}, {"\xff", "not UTF-8"},
    };
    for (size_t i = 0; i < DFS_COUNT(refused); i++) {
        assert_int_equal(dfs_snapshot_create(NULL, rig->volume, refused[i][0], &rig->error), -EINVAL);
        assert_says(&rig->error, refused[i][1]);
    }
    char longest[DFS_MAX_SNAPSHOT_NAME + 2] = "";
    memset(longest, 'x', sizeof longest - 1);
    assert_int_equal(dfs_snapshot_create(NULL, rig->volume, longest, NULL), -ENAMETOOLONG);
    const char *const accepted[] = {longest + 1, "...", "-x 'y' %s", "d\xc3\xa9j\xc3\xa0"};
    for (size_t i = 0; i < DFS_COUNT(accepted); i++)
        rig_snapshot(rig, accepted[i]);
    assert_int_equal(dfs_snapshot_create(NULL, rig->volume, "...", &rig->error), -EEXIST);
    assert_says(&rig->error, "already");
    assert_int_equal(dfs_snapshot_delete(rig->volume, "other", &rig->error), -ENOENT);
    assert_says(&rig->error, "no snapshot is named 'other'");
    rig_remount(rig);
    struct dfs_array list = {0};
    assert_ok(dfs_snapshot_list(&list, rig->volume));
    assert_int_equal(list.count, DFS_COUNT(accepted));
    for (size_t i = 0; i < list.count; i++)
        assert_string_equal(((struct dfs_snapshot *)list.items)[i].name, accepted[i]);
    free(list.items);
}

static void a_view_outlasts_its_snapshot_and_takes_no_change(void **state)
{
    struct rig *rig = *state, view;
    uint64_t ino = rig_put(rig, "large", 900 * KIB, 1), then = rig_digest(rig);
    rig_snapshot(rig, "then");
    assert_ok(rig_unlink(rig, "large"));
    rig_remount(rig);
    assert_ok(rig_try_view(&view, rig, "then"));
    rig_delete_snapshot(rig, "then");
    settle(rig);
    assert_int_equal(rig_digest(&view), then);
    assert_int_equal(rig_write(&view, ino, 1, 0, 2), -EROFS);
    assert_int_equal(rig_unlink(&view, "large"), -EROFS);
    dfs_snapshot_close(view.volume);
    settle(rig);
    assert_int_equal(rig_stored(rig->sim, "data/"), 0);
}

static void a_dormant_writer_begins_for_a_snapshot(void **state)
{
    struct rig *rig = *state;
    rig_put(rig, "file", 100, 1);
    uint64_t then = rig_digest(rig);
    rig_close(rig);
    rig->threads = true;
    rig_open(rig);
    rig_snapshot(rig, "by the committer");
    rig_close(rig);
    rig->options.lazy = true;
    assert_ok(dfs_volume_open(&rig->volume, sim_storage(rig->sim), &rig->identity, &rig->options, NULL));
    dfs_upkeep_init(&rig->upkeep, rig->volume);
    rig_snapshot(rig, "alone");
    rig_cut_power(rig, SIM_LOSE_ALL);
    rig_open(rig);
    assert_int_equal(rig_snapshot_digest(rig, "by the committer"), then);
    assert_int_equal(rig_snapshot_digest(rig, "alone"), then);
}

static void roll_back(struct rig *rig, const char *name, const char *saved_name)
{
    if (dfs_snapshot_rollback(NULL, rig->volume, name, saved_name, &rig->error))
        fail_msg("%s", rig->error.text);
    rig_close(rig);
    assert_clean(rig);
    rig_open(rig);
}

static bool has_large_xattrs(struct rig *rig)
{
    struct dfs_features features = rig_status(rig).pages.features;
    return dfs_features_has(&features, &dfs_known_features[DFS_FEATURE_LARGE_XATTRS]);
}

static void a_rollback_keeps_the_present_and_later_snapshots(void **state)
{
    static const uint8_t value[9000];
    struct rig *rig = *state;
    rig_put(rig, "old", 600 * KIB, 1);
    uint64_t first = rig_digest(rig), inodes = rig_status(rig).inodes;
    rig_snapshot(rig, "first");
    assert_ok(rig_unlink(rig, "old"));
    rig_put(rig, "later", 300 * KIB, 2);
    uint64_t second = rig_digest(rig);
    rig_snapshot(rig, "second");
    rig_remount(rig);
    uint64_t newest = rig_put(rig, "newest", 100, 3);
    assert_ok(dfs_xattr_set(rig->fs, newest, "user.large", value, sizeof value, 0));
    rig_remount(rig);
    uint64_t present = rig_digest(rig), generation = rig_status(rig).pages.contents_generation;

    assert_int_equal(dfs_snapshot_rollback(NULL, rig->volume, "none", "saved", NULL), -ENOENT);
    assert_int_equal(dfs_snapshot_rollback(NULL, rig->volume, "first", "second", NULL), -EEXIST);
    rig->options.min_generation = generation;
    roll_back(rig, "first", "saved");
    assert_int_equal(rig_digest(rig), first);
    assert_int_equal(rig_status(rig).inodes, inodes);
    assert_false(has_large_xattrs(rig));
    assert_int_equal(rig_snapshot_digest(rig, "second"), second);
    assert_true(rig_put(rig, "fresh", 100, 4) > newest);
    assert_ok(rig_unlink(rig, "fresh"));

    /* The restored files no longer depend on their snapshot. */
    rig_delete_snapshot(rig, "first");
    settle(rig);
    assert_int_equal(rig_digest(rig), first);
    roll_back(rig, "saved", "undone");
    assert_int_equal(rig_digest(rig), present);
    assert_true(has_large_xattrs(rig));
}

static void an_orphan_in_a_snapshot_is_not_seen_and_does_not_come_back(void **state)
{
    struct rig *rig = *state;
    struct dfs_inode held;
    rig_put(rig, "orphan", 600 * KIB, 1);
    assert_ok(dfs_dir_lookup(&held, rig->fs, DFS_ROOT_INO, "orphan"));
    assert_ok(rig_unlink(rig, "orphan"));
    uint64_t then = rig_digest(rig);
    rig_snapshot(rig, "then");
    rig_remount(rig);
    assert_int_equal(rig_snapshot_digest(rig, "then"), then);
    roll_back(rig, "then", "saved");
    assert_int_equal(rig_status(rig).live_bytes, 0);
    assert_int_equal(rig_status(rig).inodes, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(a_snapshot_outlasts_deletion_cleaning_and_a_power_cut),
        rig_test(the_last_deletion_gives_back_the_room_and_clears_the_feature),
        rig_test(names_are_checked),
        rig_test(a_view_outlasts_its_snapshot_and_takes_no_change),
        rig_test(a_dormant_writer_begins_for_a_snapshot),
        rig_test(a_rollback_keeps_the_present_and_later_snapshots),
        rig_test(an_orphan_in_a_snapshot_is_not_seen_and_does_not_come_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
