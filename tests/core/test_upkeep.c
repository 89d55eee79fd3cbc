/* Promise 7: upkeep does no harm. Nor does it hold users up, or run when nobody has changed anything. */
#include <stdatomic.h>
#include <unistd.h>

#include "fs/store/extents.h"
#include "tests/core/rig.h"

#define SEGMENT (256 * KIB)

enum { CHUNK = DFS_DEFAULT_CHUNK_SIZE, KEPT = 5 * CHUNK };

static int keep_place(void *context, const struct dfs_extent *extent)
{
    *(struct dfs_place *)context = extent->place;
    return 0;
}

/* Leaves a file in a segment that is otherwise dead, and returns where. */
static struct dfs_place put_among_dead(struct rig *rig, const char *path, uint64_t seed)
{
    rig_put(rig, path, KEPT, seed);
    rig_drain(rig);
    rig_put(rig, "junk", SEGMENT, 0);
    rig_drain(rig);
    assert_ok(rig_unlink(rig, "junk"));
    struct dfs_inode inode = rig_stat(rig, path);
    struct dfs_place place;
    assert_ok(dfs_extent_each(rig->fs->store, &inode, 0, 0, keep_place, &place));
    return place;
}

static bool exists(struct rig *rig, struct dfs_place place)
{
    return sim_exists(rig->sim, dfs_segment_path(place.segment, DFS_DATA).text);
}

static void the_cleaner_leaves_rot_in_place_and_a_backup_still_cures_it(void **state)
{
    struct rig *rig = *state;
    struct dfs_place rotten = put_among_dead(rig, "secret-name", 1), sound = put_among_dead(rig, "sound", 2);
    struct dfs_path path = dfs_segment_path(rotten.segment, DFS_DATA);
    rig_sync(rig);
    struct sim *backup = sim_clone(rig->sim);
    sim_flip(rig->sim, path.text, rotten.off + CHUNK, 0);
    rig_settle(rig, DFS_TIDY_IDLE);
    assert_false(exists(rig, sound));
    assert_true(exists(rig, rotten));
    struct dfs_diagnosis health = rig_status(rig).health;
    assert_int_equal(health.condition, DFS_DAMAGED);
    assert_non_null(strstr(health.cause, path.text));

    uint8_t bytes[KEPT];
    assert_int_equal(dfs_file_read(bytes, KEPT, rig->fs, rig_stat(rig, "secret-name").ino, 0), -EIO);
    assert_false(rig_logged("secret-name"));
    uint64_t reads = sim_count(rig->sim, SIM_READ);
    for (unsigned round = 0; round < 200; round++)
        assert_ok(dfs_upkeep_tidy(&rig->upkeep, DFS_TIDY_IDLE));
    assert_int_equal(sim_count(rig->sim, SIM_READ), reads);
    rig_close(rig);
    assert_false(rig_checks_clean(rig));
    sim_copy_file(rig->sim, backup, path.text);
    sim_free(backup);
    assert_clean(rig);
    rig_open(rig);
    assert_holds(rig, "secret-name", KEPT, 1);
}

static void a_read_error_that_passes_is_no_damage_and_holds_back_no_other_segment(void **state)
{
    struct rig *rig = *state;
    struct dfs_place unreadable = put_among_dead(rig, "first", 1), sound = put_among_dead(rig, "second", 2);
    struct dfs_path path = dfs_segment_path(unreadable.segment, DFS_DATA);
    rig_sync(rig);
    sim_break(rig->sim, path.text, unreadable.off, 1);
    rig_settle(rig, DFS_TIDY_IDLE);
    assert_true(exists(rig, unreadable));
    assert_false(exists(rig, sound));
    assert_int_equal(rig_status(rig).health.condition, DFS_HEALTHY);
    sim_break(rig->sim, path.text, 0, 0);
    for (unsigned round = 0; round < 200 && exists(rig, unreadable); round++)
        assert_true(dfs_upkeep_tidy(&rig->upkeep, DFS_TIDY_IDLE) >= 0);
    assert_false(exists(rig, unreadable));
    assert_holds(rig, "first", KEPT, 1);
}

static void jobs_that_only_mount_copy_and_unmount_keep_the_bounds(void **state)
{
    struct rig *rig = *state;
    enum { LEN = 64 << 10 };
    rig->threads = true;
    uint64_t dump = rig_make(rig, "dump", S_IFREG);
    for (unsigned job = 0; job < 60; job++) {
        char name[16];
        snprintf(name, sizeof name, "log%u", job);
        rig_remount(rig);
        assert_ok(dfs_file_truncate(rig->fs, dump, 0));
        assert_ok(rig_write(rig, dump, LEN, 0, job));
        rig_put(rig, name, 10, job);
    }
    rig_close(rig);
    assert_in_range(rig_stored(rig->sim, "data/"), LEN, LEN * 9 / 4 + 3 * SEGMENT);
    size_t count;
    free(sim_files(rig->sim, &count));
    assert_in_range(count, 1, 60);
    assert_clean(rig);
}

static void a_mount_in_which_nobody_changes_anything_changes_no_stored_byte(void **state)
{
    struct rig *rig = *state;
    put_among_dead(rig, "file", 1);
    rig_close(rig);
    sim_delete(rig->sim, "ballast/0");
    uint64_t changes = sim_count(rig->sim, SIM_CHANGES);
    rig->threads = true;
    rig_open(rig);
    struct dfs_inode inode;
    assert_ok(dfs_dir_lookup(&inode, rig->fs, DFS_ROOT_INO, "file"));
    assert_holds(rig, "file", KEPT, 1);
    assert_ok(dfs_inode_forget(rig->fs, inode.ino, 1));
    pthread_mutex_lock(&rig->fs->lock);
    assert_ok(dfs_rounds_await(&rig->fs->pace.cleaning, &rig->fs->lock, -1));
    pthread_mutex_unlock(&rig->fs->lock);
    rig_sync(rig);
    rig_close(rig);
    assert_int_equal(sim_count(rig->sim, SIM_CHANGES), changes);
}

static void bursts_of_overwrites_cost_little_more_with_pauses(void **state)
{
    struct rig *rig = *state;
    enum { CHUNKS = 2048, BURSTS = 10, EACH = 190 };
    uint64_t ino = rig_make(rig, "file", S_IFREG), dice = 1, written = 0;
    for (uint64_t off = 0; off < CHUNKS * CHUNK; off += SEGMENT)
        assert_ok(rig_write(rig, ino, SEGMENT, off, off));
    rig_settle(rig, DFS_TIDY_IDLE);
    struct dfs_array before = {0}, after = {0};
    assert_ok(dfs_volume_segments(&before, rig->volume));
    for (unsigned burst = 0; burst < BURSTS; burst++) {
        for (unsigned i = 0; i < EACH; i++, written += CHUNK)
            assert_ok(rig_write(rig, ino, CHUNK, rig_roll(&dice) % CHUNKS * CHUNK, i));
        while (dfs_cleaner_round(&rig->upkeep.cleaner, DFS_TIDY_IDLE, false) > 0)
            continue;
    }
    assert_ok(dfs_volume_segments(&after, rig->volume));
    uint64_t segments_made = ((struct dfs_usage *)after.items)[after.count - 1].id.seq -
                             ((struct dfs_usage *)before.items)[before.count - 1].id.seq;
    assert_in_range(segments_made * SEGMENT, written / 2, 2 * written);
    free(before.items);
    free(after.items);
}

/* Holds the first thread that makes a certain call, until the test lets it go. */
struct trap {
    enum sim_call call;
    const char *prefix;
    atomic_bool sprung, open;
};

static void spring(void *context, struct sim *sim, enum sim_call call, const char *path)
{
    (void)sim;
    struct trap *trap = context;
    if (call != trap->call || strncmp(path, trap->prefix, strlen(trap->prefix)) != 0 ||
        atomic_exchange(&trap->sprung, true))
        return;
    while (!trap->open)
        usleep(1000);
}

static bool survives_power_cut(struct rig *rig, const char *path)
{
    struct rig after;
    rig_like(&after, rig, sim_power_cut(rig->sim, SIM_LOSE_ALL));
    after.threads = false;
    rig_open(&after);
    bool found = rig_exists(&after, path);
    rig_free(&after);
    return found;
}

static void a_cleaner_that_hangs_delays_no_commit_and_no_lookup(void **state)
{
    struct rig *rig = *state;
    struct trap trap = {.call = SIM_UNLINK, .prefix = "data/"};
    rig_put(rig, "junk", 2 * SEGMENT, 1);
    rig->threads = true;
    rig_remount(rig);
    sim_set_hook(rig->sim, spring, &trap);
    assert_ok(rig_unlink(rig, "junk"));
    while (!trap.sprung)
        usleep(1000);
    rig_put(rig, "marker", 100, 1);
    while (!survives_power_cut(rig, "marker"))
        usleep(10000);
    assert_false(rig_exists(rig, "junk"));
    trap.open = true;
    rig_close(rig);
    sim_set_hook(rig->sim, NULL, NULL);
}

static void count_answer(void *answers, int err)
{
    *(atomic_uint *)answers += !err;
}

static void *sync_first(void *rig)
{
    static atomic_uint answers;
    dfs_committer_sync(&((struct rig *)rig)->upkeep.committer, count_answer, &answers);
    return NULL;
}

static void any_number_of_fsyncs_wait_for_a_slow_disk_without_a_thread_each(void **state)
{
    struct rig *rig = *state;
    enum { SYNCS = 500 };
    struct trap trap = {.call = SIM_SYNC, .prefix = "meta/"};
    rig->threads = true;
    rig_remount(rig);
    rig_make(rig, "awake", S_IFREG);
    rig_sync(rig);
    sim_set_hook(rig->sim, spring, &trap);
    rig_make(rig, "first", S_IFREG);
    while (!trap.sprung)
        usleep(1000);
    pthread_t leader;
    assert_ok(pthread_create(&leader, NULL, sync_first, rig));
    for (bool leading = false; !leading; usleep(1000)) {
        pthread_mutex_lock(&rig->fs->lock);
        leading = rig->upkeep.committer.has_leader;
        pthread_mutex_unlock(&rig->fs->lock);
    }
    atomic_uint answers = 0;
    rig_put(rig, "second", 100, 1);
    for (unsigned i = 0; i < SYNCS; i++)
        dfs_committer_sync(&rig->upkeep.committer, count_answer, &answers);
    assert_true(rig_exists(rig, "first"));
    assert_int_equal(answers, 0);
    trap.open = true;
    dfs_committer_await_answers(&rig->upkeep.committer);
    assert_int_equal(answers, SYNCS);
    assert_true(survives_power_cut(rig, "second"));
    pthread_join(leader, NULL);
    rig_close(rig);
    sim_set_hook(rig->sim, NULL, NULL);
}

static void watch_unsynced(void *context, struct sim *sim, enum sim_call call, const char *path)
{
    (void)sim, (void)path;
    struct rig *rig = context;
    /* The bins that were accepted before the limit was met may still follow. */
    if (dfs_datalog_unsynced(rig->fs->log) > 40 * DFS_MIB)
        abort();
    if (call == SIM_SYNC)
        usleep(20000);
}

static void a_bulk_writer_leaves_little_unsynced(void **state)
{
    struct rig *rig = *state;
    rig->options.sizes = (struct dfs_sizes){0};
    rig->threads = true;
    rig_remount(rig);
    uint64_t ino = rig_make(rig, "bulk", S_IFREG);
    sim_set_hook(rig->sim, watch_unsynced, rig);
    assert_ok(rig_write(rig, ino, 128 * DFS_MIB, 0, 1));
    rig_sync(rig);
    assert_int_equal(dfs_datalog_unsynced(rig->fs->log), 0);
    sim_set_hook(rig->sim, NULL, NULL);
    dfs_cleaner_stop(&rig->upkeep.cleaner);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(the_cleaner_leaves_rot_in_place_and_a_backup_still_cures_it),
        rig_test(a_read_error_that_passes_is_no_damage_and_holds_back_no_other_segment),
        rig_test(jobs_that_only_mount_copy_and_unmount_keep_the_bounds),
        rig_test(a_mount_in_which_nobody_changes_anything_changes_no_stored_byte),
        rig_test(bursts_of_overwrites_cost_little_more_with_pauses),
        rig_test(a_cleaner_that_hangs_delays_no_commit_and_no_lookup),
        rig_test(any_number_of_fsyncs_wait_for_a_slow_disk_without_a_thread_each),
        rig_test(a_bulk_writer_leaves_little_unsynced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
