/* What snapshots cost in room, and what they mean on a disk that is full. */
#include "fs/pages/state.h"
#include "fs/volume/commit.h"
#include "tests/core/rig.h"

#define DISK (32 * DFS_MIB)

enum { CHUNK = DFS_MIN_CHUNK_SIZE, PIECE = 16 * CHUNK };

struct name {
    char text[16];
};

static struct name name_of(unsigned number)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "%u", number);
    return name;
}

static uint64_t stored(struct rig *rig)
{
    return rig_stored(rig->sim, "data/") + rig_stored(rig->sim, "meta/");
}

static void thirty_snapshots_take_little_more_than_was_written(void **state)
{
    enum { FILES = 200, FILE_LEN = 256 << 10 };
    struct rig *rig = *state;
    rig->options.sizes = (struct dfs_sizes){2 * DFS_MIB, 512 * KIB, 16 * KIB};
    rig_remount(rig);
    uint64_t dice = 1, written = 0;
    for (unsigned i = 0; i < FILES; i++, written += FILE_LEN)
        rig_put(rig, name_of(i).text, FILE_LEN, i);
    for (unsigned round = 0; round < 30; round++) {
        rig_snapshot(rig, name_of(round).text);
        for (unsigned i = 0; i < FILES / 100; i++, written += FILE_LEN) {
            struct name name = name_of(rig_roll(&dice) % FILES);
            assert_ok(rig_unlink(rig, name.text));
            rig_put(rig, name.text, FILE_LEN, dice);
        }
        rig_settle(rig, DFS_TIDY_IDLE);
    }
    print_message("%.3f times what was written\n", (double)stored(rig) / (double)written);
    assert_in_range(stored(rig), written, written + written / 4);

    struct dfs_space_split split = rig_status(rig).split;
    uint64_t sum = split.files + split.snapshots + split.reclaimable + split.metadata;
    assert_int_equal(split.files, FILES * (uint64_t)FILE_LEN);
    assert_in_range(sum, stored(rig) - 64 * KIB, stored(rig));
    assert_int_equal(split.reserve, rig_stored(rig->sim, "ballast/"));
}

/* Each round leaves a segment of each log with a little that stays live for ever. */
static void rolling_snapshots_do_not_hold_old_segments_for_ever(void **state)
{
    enum { ROUNDS = 60, KEPT = 3 };
    static const uint8_t value[3000];
    struct rig *rig = *state;
    uint64_t churn = rig_make(rig, "churn", S_IFREG | 0600);
    for (unsigned round = 0; round < ROUNDS; round++) {
        uint64_t ino = rig_put(rig, name_of(round).text, CHUNK, round);
        assert_ok(dfs_xattr_set(rig->fs, ino, "user.lasting", value, sizeof value, 0));
        assert_ok(rig_write(rig, churn, 256 * KIB, 0, round));
        rig_snapshot(rig, name_of(round).text);
        if (round >= KEPT)
            rig_delete_snapshot(rig, name_of(round - KEPT).text);
        assert_true(dfs_upkeep_tidy(&rig->upkeep, DFS_TIDY_BUSY) >= 0);
    }
    print_message("%llu KiB of data, and %llu of metadata\n",
                  (unsigned long long)(rig_stored(rig->sim, "data/") / KIB),
                  (unsigned long long)(rig_stored(rig->sim, "meta/") / KIB));
    assert_in_range(rig_stored(rig->sim, "data/"), 1, 256 * KIB * ROUNDS / 5);
    assert_in_range(rig_stored(rig->sim, "meta/"), 1, 6 * DFS_MIB);
}

static void no_checkpoint_and_no_mount_pays_for_each_snapshot(void **state)
{
    enum { COUNT = 500 };
    struct rig *rig = *state;
    rig->options.sizes.meta_segment = 8 * DFS_MIB;
    rig_remount(rig);
    rig_put(rig, "file", 100, 1);
    for (unsigned i = 0; i < COUNT; i++)
        rig_snapshot(rig, name_of(i).text);
    struct dfs_page_view *view = &rig->fs->pages->view;
    struct dfs_catalog_record record = view->shelf.record;
    assert_true(view->shelf.sheaves[DFS_CATALOG_ENTRIES].pages.count > 1 + DFS_PAGE_SIZE / DFS_PAIR_LEN);
    assert_ok(dfs_volume_commit(rig->volume, DFS_COMMIT_HEAD));
    for (unsigned part = 0; part < DFS_CATALOG_PARTS; part++)
        assert_true(dfs_ref_same(record.parts[part].top.refs, view->shelf.record.parts[part].top.refs));

    uint64_t before = stored(rig);
    rig_snapshot(rig, "one more");
    assert_in_range(stored(rig) - before, 1, 2 * 20 * DFS_PAGE_SIZE);
    rig_close(rig);
    uint64_t reads = sim_count(rig->sim, SIM_READ);
    rig_open(rig);
    assert_in_range(sim_count(rig->sim, SIM_READ) - reads, 1, COUNT / 2);
    assert_int_equal(dfs_snapshot_count(rig->volume), COUNT + 1);
}

/* Making them one by one would take too long, so the catalog gets copies of one entry. */
static void a_snapshot_beyond_the_limit_is_refused(void **state)
{
    struct rig *rig = *state;
    uint64_t tree = rig_digest(rig);
    rig_snapshot(rig, "0");
    struct dfs_catalog *old = dfs_pages_catalog(rig->fs->pages), *full;
    struct dfs_array entries = {0}, runs = {0};
    struct dfs_catalog_entry entry = *dfs_catalog_by_name(old, "0");
    for (unsigned i = 0; i < DFS_MAX_SNAPSHOTS; i++, entry.id++) {
        snprintf(entry.name, sizeof entry.name, "%u", i);
        assert_ok(dfs_array_push(&entries, &entry));
    }
    assert_ok(dfs_array_append(&runs, old->runs.items, old->runs.count, sizeof(struct dfs_catalog_run)));
    assert_ok(dfs_catalog_new(&full, entries, runs));
    assert_ok(dfs_volume_commit_catalog(rig->volume, full, false));
    dfs_catalog_release(old);
    dfs_catalog_release(full);
    rig_remount(rig);
    assert_int_equal(dfs_snapshot_create(NULL, rig->volume, "more", &rig->error), -EMLINK);
    assert_says(&rig->error, "up to 4096 snapshots");
    assert_int_equal(rig_snapshot_digest(rig, name_of(DFS_MAX_SNAPSHOTS - 1).text), tree);
}

static void a_snapshot_is_refused_before_the_table_of_meta_segments_overflows(void **state)
{
    struct rig *rig = *state;
    rig_snapshot(rig, "first");
    struct dfs_array *roster = &rig->fs->pages->view.roster;
    uint64_t seq = 1000;
    while (roster->count < DFS_MAX_BLOB_PAGES_BESIDE_CATALOG * DFS_PAGE_SIZE / DFS_ROSTER_ROW_LEN - 3000)
        assert_non_null(dfs_roster_add(roster, (struct dfs_segment_id){seq++, 1}));
    assert_int_equal(dfs_snapshot_create(NULL, rig->volume, "more", &rig->error), -EMLINK);
    assert_says(&rig->error, "as many segments");
    rig_delete_snapshot(rig, "first");
}

static int setup_small_disk(void **state)
{
    struct rig *rig = *state = malloc(sizeof *rig);
    if (!rig)
        return -1;
    rig_format(rig, dfs_cipher_by_id(DFS_CIPHER_GCM), CHUNK);
    rig->options.sizes = (struct dfs_sizes){0};
    rig->threads = true;
    sim_set_space(rig->sim, DISK, 0);
    rig_open(rig);
    return 0;
}

#define small_disk_test(test) cmocka_unit_test_setup_teardown(test, setup_small_disk, rig_teardown)

/* Returns how much it could write from the start of the file. */
static uint64_t write_until_full(struct rig *rig, uint64_t ino)
{
    int err;
    uint64_t off = 0;
    while (!(err = rig_write(rig, ino, PIECE, off, off)))
        assert_true((off += PIECE) < DISK);
    assert_int_equal(err, -ENOSPC);
    return off;
}

static uint64_t offered(struct rig *rig)
{
    rig_sync(rig);
    return rig_status(rig).space.free;
}

static void overwriting_what_a_snapshot_holds_takes_the_room_that_statfs_offers(void **state)
{
    struct rig *rig = *state;
    uint64_t ino = rig_put(rig, "file", 16 * DFS_MIB, 1), tree = rig_digest(rig);
    rig_snapshot(rig, "then");
    uint64_t room = offered(rig), overwritten = write_until_full(rig, ino);
    assert_in_range(overwritten, room - PIECE, room + 2 * DFS_MIB);
    assert_int_equal(offered(rig), 0);
    assert_ok(rig_unlink(rig, "file"));
    assert_in_range(offered(rig), overwritten - 2 * DFS_MIB, room);
    assert_int_equal(rig_status(rig).health.condition, DFS_HEALTHY);
    assert_int_equal(rig_snapshot_digest(rig, "then"), tree);
}

/* Deleting these files frees nothing, and each commit on the way takes room that the snapshot then holds. */
static void a_snapshot_can_be_deleted_however_full_the_disk_is(void **state)
{
    struct rig *rig = *state;
    for (unsigned i = 0; i < 300; i++)
        rig_put(rig, name_of(i).text, 100, i);
    uint64_t size = write_until_full(rig, rig_make(rig, "large", S_IFREG | 0600));
    assert_ok(dfs_file_truncate(rig->fs, rig_stat(rig, "large").ino, size - DFS_MIB));
    rig_snapshot(rig, "then");
    assert_ok(rig_unlink(rig, "large"));
    assert_in_range(offered(rig), 0, DFS_MIB);
    sim_set_space(rig->sim, DISK, DISK - sim_used(rig->sim));
    for (unsigned i = 0; i < 300; i++) {
        int err = rig_unlink(rig, name_of(i).text);
        assert_true(!err || err == -ENOSPC);
        rig_sync(rig);
    }
    assert_int_equal(dfs_snapshot_create(NULL, rig->volume, "more", &rig->error), -ENOSPC);
    assert_says(&rig->error, "the disk is full");
    rig_remount(rig);
    rig_delete_snapshot(rig, "then");
    assert_true(write_until_full(rig, rig_make(rig, "again", S_IFREG | 0600)) > size / 2);
    assert_int_equal(rig_status(rig).health.condition, DFS_HEALTHY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(thirty_snapshots_take_little_more_than_was_written),
        rig_test(rolling_snapshots_do_not_hold_old_segments_for_ever),
        rig_test(no_checkpoint_and_no_mount_pays_for_each_snapshot),
        rig_test(a_snapshot_beyond_the_limit_is_refused),
        rig_test(a_snapshot_is_refused_before_the_table_of_meta_segments_overflows),
        small_disk_test(overwriting_what_a_snapshot_holds_takes_the_room_that_statfs_offers),
        small_disk_test(a_snapshot_can_be_deleted_however_full_the_disk_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
