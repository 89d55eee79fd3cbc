/* Work that grows with a file or a volume is done in bounded steps. */
#include <linux/falloc.h>
#include <unistd.h>

#include "fs/file/move.h"
#include "fs/store/sql.h"
#include "fs/volume/commit.h"
#include "tests/core/rig.h"
#include "tests/sim/state.h"

enum {
    CHUNK = DFS_MIN_CHUNK_SIZE,
    MAX_DIRTY_PAGES = DFS_MAX_COMMIT_LEN / DFS_PAGE_SIZE,
    ROWS = 2 * MAX_DIRTY_PAGES
};

static void open_rig(struct rig *rig, uint64_t segment_size)
{
    rig_format(rig, dfs_cipher_by_id(DFS_CIPHER_GCM), CHUNK);
    rig->options.sizes.data_segment = segment_size;
    rig_open(rig);
}

static void run_sql(struct rig *rig, const char *sql)
{
    assert_ok(dfs_fs_enter(rig->fs, DFS_TO_TIDY));
    assert_ok(dfs_fs_leave(rig->fs, dfs_sql_run(rig->fs->store, sql, DFS_NO_ARGS)));
}

/* Each chunk holds a byte, and its row shares a page with no other of the file's. So it is with a file of
 * many GiB that has been overwritten at random, for whose other rows the padding stands. */
static uint64_t put_scattered(struct rig *rig)
{
    uint64_t ino = rig_make(rig, "file", S_IFREG | 0600);
    for (uint64_t row = 0; row < ROWS; row++) {
        assert_ok(dfs_file_write(rig->fs, ino, "x", 1, row * CHUNK));
        rig_drain(rig);
        run_sql(rig, "INSERT INTO extent(ino, tags) VALUES(0, zeroblob(3950))");
    }
    rig_remount(rig);
    return ino;
}

static void assert_clean_without_padding(struct rig *rig)
{
    run_sql(rig, "DELETE FROM extent WHERE ino = 0");
    rig_close(rig);
    assert_clean(rig);
}

/* A large commit fills its meta segment, so the largest such file tells of the largest commit. */
static void watch_commits(void *context, struct sim *sim, enum sim_call call, const char *path)
{
    _Atomic uint64_t *largest = context;
    if (call == SIM_SYNC && strstr(path, ".a"))
        *largest = dfs_max(*largest, rig_stored(sim, path) / DFS_PAGE_SIZE);
}

static void assert_small_commits(struct rig *rig, const _Atomic uint64_t *largest)
{
    assert_ok(dfs_volume_commit(rig->volume, DFS_COMMIT_QUICK));
    sim_set_hook(rig->sim, NULL, NULL);
    assert_in_range(*largest, MAX_DIRTY_PAGES / 4, MAX_DIRTY_PAGES * 3 / 2);
}

static void assert_marks(struct rig *rig, uint64_t ino, uint64_t rows, uint64_t hole_from, uint64_t hole_to)
{
    for (uint64_t row = 0; row < rows; row++) {
        char byte;
        assert_int_equal(dfs_file_read(&byte, 1, rig->fs, ino, row * CHUNK), 1);
        assert_int_equal(byte, row >= hole_from && row < hole_to ? 0 : 'x');
    }
}

static void cutting_a_long_file_makes_no_large_commit(void **state)
{
    (void)state;
    struct rig model;
    open_rig(&model, DFS_MIB);
    uint64_t ino = put_scattered(&model);
    rig_close(&model);
    for (unsigned punch = 0; punch < 2; punch++) {
        struct rig rig;
        rig_like(&rig, &model, sim_clone(model.sim));
        rig.threads = true;
        rig_open(&rig);
        _Atomic uint64_t largest = 0;
        sim_set_hook(rig.sim, watch_commits, &largest);
        if (punch)
            assert_ok(dfs_file_allocate(rig.fs, ino, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 3 * CHUNK,
                                        (ROWS - 6) * CHUNK));
        else
            assert_ok(dfs_file_truncate(rig.fs, ino, 3 * CHUNK - 5));
        assert_small_commits(&rig, &largest);
        assert_int_equal(rig_stat(&rig, "file").size, punch ? (ROWS - 1) * CHUNK + 1 : 3 * CHUNK - 5);
        assert_int_equal(rig_stat(&rig, "file").stored, punch ? 6 : 3);
        assert_marks(&rig, ino, punch ? ROWS : 3, 3, ROWS - 3);
        assert_clean_without_padding(&rig);
        rig_free(&rig);
    }
    rig_free(&model);
}

static void keep_crash(void *context, struct sim *sim, enum sim_call call, const char *path)
{
    struct sim **crash = context;
    if (!*crash && call == SIM_SYNC && strstr(path, ".a"))
        *crash = sim_clone(sim);
}

static void a_truncation_that_is_cut_off_leaves_the_start_of_the_file(void **state)
{
    (void)state;
    struct rig rig, after;
    struct sim *crash = NULL;
    open_rig(&rig, DFS_MIB);
    uint64_t ino = put_scattered(&rig);
    rig.threads = true;
    rig_remount(&rig);
    sim_set_hook(rig.sim, keep_crash, &crash);
    assert_ok(dfs_file_truncate(rig.fs, ino, 0));
    rig_close(&rig);
    rig_like(&after, &rig, crash);
    after.threads = false;
    rig_open(&after);
    struct dfs_inode inode = rig_stat(&after, "file");
    assert_in_range(inode.stored, 1, ROWS);
    assert_int_equal(dfs_div_up(inode.size, CHUNK), inode.stored);
    assert_marks(&after, ino, inode.stored, 0, 0);
    assert_clean_without_padding(&after);
    rig_free(&after);
    rig_free(&rig);
}

static void moving_many_pieces_makes_no_large_commit(void **state)
{
    (void)state;
    struct rig rig;
    open_rig(&rig, DFS_MIB);
    uint64_t ino = put_scattered(&rig);
    struct dfs_array segments = {0};
    assert_ok(dfs_volume_segments(&segments, rig.volume));
    assert_int_equal(segments.count, 1);
    _Atomic uint64_t largest = 0;
    sim_set_hook(rig.sim, watch_commits, &largest);
    struct dfs_place place = {((struct dfs_usage *)segments.items)->id, 0};
    struct dfs_move move = {.fs = rig.fs, .who = DFS_FOR_CLEANER, .places = &place, .count = 1};
    while (dfs_move_step(&move) > 0)
        assert_ok(dfs_volume_catch_up(rig.volume));
    assert_int_equal(move.moved, ROWS);
    dfs_move_end(&move);
    assert_small_commits(&rig, &largest);
    assert_marks(&rig, ino, ROWS, 0, 0);
    assert_clean_without_padding(&rig);
    free(segments.items);
    rig_free(&rig);
}

static void a_long_file_that_a_crash_left_nameless_goes_in_small_commits(void **state)
{
    (void)state;
    struct rig rig;
    struct dfs_inode held;
    open_rig(&rig, DFS_MIB);
    put_scattered(&rig);
    assert_ok(dfs_dir_lookup(&held, rig.fs, DFS_ROOT_INO, "file"));
    assert_ok(rig_unlink(&rig, "file"));
    rig_sync(&rig);
    rig_kill(&rig);
    _Atomic uint64_t largest = 0;
    sim_set_hook(rig.sim, watch_commits, &largest);
    rig.threads = true;
    rig_open(&rig);
    while (rig_status(&rig).inodes > 1)
        usleep(1000);
    assert_small_commits(&rig, &largest);
    assert_int_equal(rig_status(&rig).live_bytes, 0);
    assert_clean_without_padding(&rig);
    rig_free(&rig);
}

static void a_file_with_more_windows_than_a_round_has_pieces_is_joined(void **state)
{
    (void)state;
    enum { WINDOWS = 48, LEN = WINDOWS * DFS_WINDOW, SEGMENT = 128 * KIB };
    struct rig rig;
    open_rig(&rig, SEGMENT);
    uint64_t ino = rig_make(&rig, "file", S_IFREG | 0600), dice = 1;
    for (uint64_t off = 0; off < LEN; off += SEGMENT)
        assert_ok(rig_write(&rig, ino, SEGMENT, off, off));
    for (unsigned i = 0; i < LEN / CHUNK / 4; i++)
        assert_ok(rig_write(&rig, ino, CHUNK, rig_roll(&dice) % (LEN / CHUNK) * CHUNK, i));
    rig_settle(&rig, DFS_TIDY_IDLE);
    assert_in_range(rig_pieces(&rig, ino), 1, 2 * WINDOWS);
    rig_free(&rig);
}

/* One read of a scattered window can pin 256 segments, and many reads run at once. */
static void pinned_segments_do_not_use_up_descriptors(void **state)
{
    (void)state;
    enum { SEGMENTS = 1100 };
    struct rig rig;
    open_rig(&rig, CHUNK);
    uint64_t ino = rig_make(&rig, "file", S_IFREG | 0600);
    for (uint64_t i = 0; i < SEGMENTS; i++) {
        assert_ok(dfs_file_write(rig.fs, ino, (char[CHUNK]){'x'}, CHUNK, i * CHUNK));
        rig_drain(&rig);
    }
    rig_remount(&rig);
    struct dfs_array segments = {0};
    assert_ok(dfs_volume_segments(&segments, rig.volume));
    assert_int_equal(segments.count, SEGMENTS);
    const struct dfs_usage *usages = segments.items;
    for (size_t i = 0; i < SEGMENTS; i++)
        assert_ok(dfs_datalog_pin(rig.fs->log, usages[i].id));
    assert_marks(&rig, ino, SEGMENTS, 0, 0);
    assert_in_range(rig.sim->open_files, 0, 300);
    for (size_t i = 0; i < SEGMENTS; i++)
        dfs_datalog_unpin(rig.fs->log, usages[i].id);
    free(segments.items);
    rig_free(&rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cutting_a_long_file_makes_no_large_commit),
        cmocka_unit_test(a_truncation_that_is_cut_off_leaves_the_start_of_the_file),
        cmocka_unit_test(moving_many_pieces_makes_no_large_commit),
        cmocka_unit_test(a_long_file_that_a_crash_left_nameless_goes_in_small_commits),
        cmocka_unit_test(a_file_with_more_windows_than_a_round_has_pieces_is_joined),
        cmocka_unit_test(pinned_segments_do_not_use_up_descriptors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
