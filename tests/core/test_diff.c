/* Comparing a snapshot with the files, where the cleaner and the clock could mislead. */
#include "fs/store/segments.h"
#include "fs/volume/commit.h"
#include "fs/volume/snapshot_diff.h"
#include "tests/core/rig.h"

#define CHUNK (4 * KIB)
enum { TEXT_MAX = 256 };

static int add_line(void *text, enum dfs_difference change, const char *path)
{
    size_t len = strlen(text);
    snprintf((char *)text + len, TEXT_MAX - len, "%c %s\n", change, path);
    return 0;
}

static int go_on(void *context, uint64_t done, uint64_t total)
{
    (void)context;
    assert_true(done <= total);
    return 0;
}

/* Returns how many bytes of contents it opened. */
static uint64_t assert_diff(struct rig *rig, const char *expected)
{
    char text[TEXT_MAX] = "";
    struct dfs_engine_status before, after;
    dfs_engine_status(&before, rig->fs->engine);
    assert_ok(
        dfs_snapshot_diff(rig->volume, "old", NULL, &(struct dfs_diff_visitor){add_line, go_on, text}, NULL));
    dfs_engine_status(&after, rig->fs->engine);
    assert_string_equal(text, expected);
    return after.cpu_opened - before.cpu_opened;
}

/* Its second window is in so many pieces that the cleaner would seal it again. */
static uint64_t put_in_pieces(struct rig *rig, const char *path)
{
    uint64_t ino = rig_put(rig, path, 3 * DFS_MIB, 1);
    for (uint64_t i = 0; i < 20; i++) {
        rig_drain(rig);
        assert_ok(rig_write(rig, ino, CHUNK, DFS_MIB + 3 * i * CHUNK, i));
    }
    assert_ok(dfs_inode_set(&(struct dfs_inode){.ctime = {1, 0}}, rig->fs, ino, DFS_SET_CTIME));
    return ino;
}

/* The cleaner seals nothing again that lies in a snapshot's segments, so the chunks first move out of them.
 */
static void reseal(struct rig *rig, uint64_t ino)
{
    struct dfs_array usages = {0};
    rig_drain(rig);
    assert_ok(dfs_fs_enter(rig->fs, DFS_TO_READ));
    assert_ok(dfs_fs_leave(rig->fs, dfs_usage_list(&usages, rig->fs->store)));
    dfs_volume_finish_segment(rig->volume, 0);
    const struct dfs_usage *all = usages.items;
    for (size_t i = 0; i < usages.count; i++)
        assert_ok(dfs_volume_evacuate(rig->volume, (struct dfs_place){all[i].id, 0}));
    free(usages.items);
    assert_int_equal(dfs_file_rejoin(rig->fs, ino, &(uint64_t){DFS_MIB}), 1);
}

static void chunks_that_were_moved_or_sealed_again_are_no_change(void **state)
{
    struct rig *rig = *state;
    for (unsigned i = 0; i < 8; i++) {
        rig_put(rig, (char[]){(char)('a' + i), 0}, CHUNK, i);
        rig_put(rig, "junk", 100 * KIB, i);
        rig_drain(rig);
        assert_ok(rig_unlink(rig, "junk"));
    }
    uint64_t ino = put_in_pieces(rig, "file");
    rig_snapshot(rig, "old");
    reseal(rig, ino);
    rig_remount(rig);
    rig_settle(rig, DFS_TIDY_URGENT);
    assert_int_equal(assert_diff(rig, ""), 0);
    assert_ok(dfs_inode_set(&(struct dfs_inode){.mode = 0751}, rig->fs, ino, DFS_SET_MODE));
    assert_int_equal(assert_diff(rig, "U file\n"), 2 * DFS_MIB);
}

static void a_write_that_looks_like_the_cleaners_is_a_change(void **state)
{
    struct rig *rig = *state;
    uint64_t whole = put_in_pieces(rig, "whole"), hidden = put_in_pieces(rig, "hidden");
    rig_snapshot(rig, "old");
    struct dfs_inode before[] = {rig_stat(rig, "whole"), rig_stat(rig, "hidden")};
    assert_ok(rig_write(rig, whole, DFS_MIB, DFS_MIB, 99));
    assert_ok(rig_write(rig, hidden, 1, DFS_MIB + CHUNK, 99));
    reseal(rig, hidden);
    assert_ok(dfs_inode_set(&before[0], rig->fs, whole, DFS_SET_MTIME));
    assert_ok(dfs_inode_set(&before[1], rig->fs, hidden, DFS_SET_MTIME));
    assert_diff(rig, "M hidden\nM whole\n");
}

/* A write in the same tick of the clock as the one before the snapshot leaves every time as it was. */
static void a_write_that_changes_no_time_is_a_change(void **state)
{
    struct rig *rig = *state;
    uint64_t ino = rig_put(rig, "file", 3 * DFS_MIB, 1);
    rig_snapshot(rig, "old");
    struct dfs_inode before = rig_stat(rig, "file");
    assert_ok(rig_write(rig, ino, 10, 3 * DFS_MIB - 10, 2));
    assert_ok(dfs_inode_set(&before, rig->fs, ino, DFS_SET_MTIME | DFS_SET_CTIME));
    assert_int_equal(assert_diff(rig, "M file\n"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(chunks_that_were_moved_or_sealed_again_are_no_change),
        rig_test(a_write_that_looks_like_the_cleaners_is_a_change),
        rig_test(a_write_that_changes_no_time_is_a_change),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
