/* Promise 6: what a write accepted is kept, however the disk runs out. */
#include <linux/falloc.h>

#include "tests/core/rig.h"

#define DISK (32 * DFS_MIB)

enum { CHUNK = DFS_DEFAULT_CHUNK_SIZE, PIECE = 100000 };

static int setup(void **state)
{
    struct rig *rig = *state = malloc(sizeof *rig);
    if (!rig)
        return -1;
    rig_format(rig, dfs_cipher_at(0), CHUNK);
    rig->options.sizes = (struct dfs_sizes){0};
    rig->threads = true;
    sim_set_space(rig->sim, DISK, 0);
    rig_open(rig);
    return 0;
}

#define small_disk_test(test) cmocka_unit_test_setup_teardown(test, setup, rig_teardown)

/* Appends pieces, each seeded with its offset, until one is refused. Returns the size then. */
static uint64_t append_until_full(struct rig *rig, uint64_t ino, uint64_t size)
{
    int err;
    while (!(err = rig_write(rig, ino, PIECE, size, size)))
        assert_true((size += PIECE) < DISK);
    assert_int_equal(err, -ENOSPC);
    return size;
}

static void assert_pieces(struct rig *rig, const char *path, uint64_t size)
{
    uint8_t *bytes = malloc(size + 1);
    assert_non_null(bytes);
    for (uint64_t off = 0; off < size; off += PIECE)
        rig_fill(bytes + off, PIECE, off);
    assert_contents(rig, rig_stat(rig, path).ino, bytes, size);
    free(bytes);
}

static void survive_power_cut(struct rig *rig)
{
    rig_sync(rig);
    rig_cut_power(rig, SIM_LOSE_ALL);
    rig_open(rig);
}

static void a_writer_meets_enospc_keeps_all_and_resumes_when_there_is_room(void **state)
{
    struct rig *rig = *state;
    rig_put(rig, "other", 4 * DFS_MIB, 1);
    uint64_t ino = rig_make(rig, "file", S_IFREG), size = append_until_full(rig, ino, 0);
    assert_true(size > DISK / 2);
    assert_ok(rig_unlink(rig, "other"));
    uint64_t larger = append_until_full(rig, ino, size);
    assert_true(larger > size + 3 * DFS_MIB);
    assert_int_equal(rig_status(rig).health.condition, DFS_HEALTHY);
    rig_remount(rig);
    assert_pieces(rig, "file", larger);
}

static int claim_empty_disk(struct dfs_storage *storage, struct dfs_space *space)
{
    (void)storage;
    *space = (struct dfs_space){.total = DISK, .free = DISK};
    return 0;
}

static void a_quota_that_the_disk_does_not_show_refuses_writes_and_loses_none(void **state)
{
    struct rig *rig = *state;
    static struct dfs_storage_ops ops;
    rig_close(rig);
    ops = *sim_storage(rig->sim)->ops;
    ops.space = claim_empty_disk;
    sim_storage(rig->sim)->ops = &ops;
    sim_set_space(rig->sim, DISK / 2, 0);
    rig_open(rig);
    rig_put(rig, "other", 4 * DFS_MIB, 1);
    uint64_t ino = rig_make(rig, "file", S_IFREG), size = append_until_full(rig, ino, 0);
    assert_true(size > DISK / 5);
    rig_sync(rig);
    assert_ok(rig_unlink(rig, "other"));
    uint64_t larger = append_until_full(rig, ino, size);
    assert_true(larger > size + 2 * DFS_MIB);
    sim_set_space(rig->sim, DISK, 0);
    size = append_until_full(rig, ino, larger);
    assert_true(size > larger + 4 * DFS_MIB);
    survive_power_cut(rig);
    assert_pieces(rig, "file", size);
}

static void what_was_accepted_before_another_program_filled_the_disk_is_stored(void **state)
{
    struct rig *rig = *state;
    rig->threads = false;
    rig_remount(rig);
    uint64_t ino = rig_make(rig, "file", S_IFREG);
    for (uint64_t off = 0; off < 5 * PIECE; off += PIECE)
        assert_ok(rig_write(rig, ino, PIECE, off, off));
    assert_int_equal(rig_stored(rig->sim, "data/"), 0);
    sim_set_space(rig->sim, DISK, DISK - sim_used(rig->sim));
    survive_power_cut(rig);
    assert_pieces(rig, "file", 5 * PIECE);
}

static void a_file_of_the_size_that_statfs_offers_fits(void **state)
{
    struct rig *rig = *state;
    for (unsigned round = 0; round < 3; round++) {
        uint64_t ino = rig_make(rig, "file", S_IFREG), offered = rig_status(rig).space.free;
        assert_true(offered > DISK * 2 / 3);
        if (round == 1)
            assert_ok(dfs_file_allocate(rig->fs, ino, 0, 0, offered));
        assert_ok(rig_write(rig, ino, offered, 0, round));
        survive_power_cut(rig);
        assert_holds(rig, "file", offered, round);
        assert_ok(rig_unlink(rig, "file"));
    }
}

static void fallocate_reserves_until_the_range_is_written_or_given_up(void **state)
{
    struct rig *rig = *state;
    enum { LEN = 40 * PIECE };
    uint64_t ino = rig_make(rig, "reserved", S_IFREG), offered = rig_status(rig).space.free;
    assert_int_equal(dfs_file_allocate(rig->fs, ino, 0, 0, DISK), -ENOSPC);
    assert_int_equal(rig_stat(rig, "reserved").size, 0);
    for (unsigned again = 0; again < 2; again++)
        assert_ok(dfs_file_allocate(rig->fs, ino, FALLOC_FL_KEEP_SIZE, 0, 2 * LEN));
    assert_int_equal(rig_stat(rig, "reserved").promised, 2 * LEN);
    assert_in_range(offered - rig_status(rig).space.free, 2 * LEN - PIECE, 2 * LEN + PIECE);
    assert_ok(dfs_file_truncate(rig->fs, ino, 2 * LEN));
    assert_ok(dfs_file_truncate(rig->fs, ino, LEN));
    assert_int_equal(rig_stat(rig, "reserved").promised, LEN);

    append_until_full(rig, rig_make(rig, "filler", S_IFREG), 0);
    for (uint64_t off = LEN; off; off -= PIECE)
        assert_ok(rig_write(rig, ino, PIECE, off - PIECE, off - PIECE));
    rig_drain(rig);
    assert_int_equal(rig_stat(rig, "reserved").promised, 0);
    /* What the file holds already is no reason to grant room beyond its end. */
    assert_int_equal(dfs_file_allocate(rig->fs, ino, 0, LEN, LEN), -ENOSPC);
    assert_int_equal(dfs_file_allocate(rig->fs, ino, FALLOC_FL_ZERO_RANGE, 0, 2 * LEN), -ENOSPC);
    survive_power_cut(rig);
    assert_pieces(rig, "reserved", LEN);

    dfs_cleaner_stop(&rig->upkeep.cleaner);
    assert_ok(rig_unlink(rig, "filler"));
    rig_settle(rig, DFS_TIDY_IDLE);
    offered = rig_status(rig).space.free;
    assert_ok(dfs_file_allocate(rig->fs, rig_make(rig, "brief", S_IFREG), 0, 0, LEN));
    assert_ok(rig_unlink(rig, "brief"));
    assert_true(rig_status(rig).space.free + PIECE > offered);
}

static void overwriting_goes_on_for_ever_on_a_full_disk(void **state)
{
    struct rig *rig = *state;
    uint64_t ino = rig_make(rig, "file", S_IFREG), size = append_until_full(rig, ino, 0), dice = 1;
    uint8_t *model = malloc(size);
    assert_non_null(model);
    assert_int_equal(dfs_file_read(model, size, rig->fs, ino, 0), size);
    for (uint64_t done = 0; done < size / RIG_STRIDE; done += CHUNK) {
        uint64_t off = rig_roll(&dice) % (size / CHUNK) * CHUNK;
        rig_fill(model + off, CHUNK, done);
        assert_ok(dfs_file_write(rig->fs, ino, model + off, CHUNK, off));
    }
    survive_power_cut(rig);
    assert_contents(rig, ino, model, size);
    free(model);
}

static void stores_through_a_mapping_have_room_of_their_own_and_a_loss_is_told(void **state)
{
    struct rig *rig = *state;
    uint64_t mapped = rig_make(rig, "mapped", S_IFREG), size = 0;
    append_until_full(rig, rig_make(rig, "filler", S_IFREG), 0);
    uint8_t bytes[PIECE];
    for (int err = 0; !err; size += err ? 0 : PIECE) {
        assert_int_equal(rig_status(rig).health.condition, DFS_HEALTHY);
        rig_fill(bytes, PIECE, size);
        err = dfs_file_write_mapped(rig->fs, mapped, bytes, PIECE, size);
    }
    assert_true(size >= DISK / 32);
    assert_int_equal(rig_status(rig).health.condition, DFS_DROPPED);
    assert_true(rig_logged("memory mapping"));
    survive_power_cut(rig);
    assert_pieces(rig, "mapped", size);
}

static void renames_on_a_full_disk_are_refused_before_a_deletion_would_be(void **state)
{
    struct rig *rig = *state;
    enum { FILES = 6000 };
    char from[16], to[DFS_NAME_MAX];
    for (unsigned i = 0; i < FILES; i++) {
        snprintf(from, sizeof from, "%u", i);
        rig_make(rig, from, S_IFREG);
    }
    append_until_full(rig, rig_make(rig, "filler", S_IFREG), 0);
    int err = 0;
    for (unsigned i = 0; !err && i < FILES; i++) {
        snprintf(from, sizeof from, "%u", i);
        snprintf(to, sizeof to, "%0250u", i);
        err = rig_rename(rig, from, to, 0);
    }
    assert_int_equal(err, -ENOSPC);
    survive_power_cut(rig);
    assert_ok(rig_unlink(rig, "filler"));
    survive_power_cut(rig);
    assert_false(rig_exists(rig, "filler"));
    assert_ok(rig_rename(rig, from, to, 0));
}

static void while_nothing_can_be_appended_accepted_bytes_read_back_and_deleting_works(void **state)
{
    struct rig *rig = *state;
    rig->threads = false;
    rig_remount(rig);
    rig_put(rig, "kept", 9000, 1);
    uint64_t cut = rig_put(rig, "cut", 9000, 2);
    rig_put(rig, "gone", 9000, 3);
    sim_set_space(rig->sim, DISK, DISK);
    assert_int_equal(dfs_volume_sync(rig->volume), -ENOSPC);
    assert_int_equal(rig_status(rig).health.condition, DFS_FULL);
    assert_holds(rig, "kept", 9000, 1);
    assert_int_equal(rig_rename(rig, "kept", "held", 0), -ENOSPC);
    assert_ok(rig_unlink(rig, "gone"));
    assert_ok(dfs_file_truncate(rig->fs, cut, CHUNK));
    sim_set_space(rig->sim, DISK, 0);
    rig_sync(rig);
    rig_cut_power(rig, SIM_LOSE_ALL);
    assert_clean(rig);
    rig_open(rig);
    assert_holds(rig, "kept", 9000, 1);
    assert_holds(rig, "cut", CHUNK, 2);
    assert_false(rig_exists(rig, "gone"));
}

static void remake_with_chunks(struct rig *rig, uint32_t chunk_size)
{
    rig_free(rig);
    rig_format(rig, dfs_cipher_at(0), chunk_size);
    rig->options.sizes = (struct dfs_sizes){0};
    rig->threads = true;
    sim_set_space(rig->sim, DISK, 0);
    rig_open(rig);
}

static void small_holes_and_cuts_on_a_full_disk_wait_for_the_cleaner_as_overwrites_do(void **state)
{
    enum { LARGE = 512 * 1024 };
    struct rig *rig = *state;
    remake_with_chunks(rig, LARGE);
    uint64_t ino = rig_make(rig, "file", S_IFREG), size = 0, dice = 1;
    while (rig_write(rig, ino, LARGE, size, size) == 0)
        size += LARGE;
    assert_true(size > LARGE);
    for (unsigned i = 0; i < 30; i++) {
        assert_ok(dfs_file_allocate(rig->fs, ino, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                    rig_roll(&dice) % dfs_max(size, 1), 1));
        assert_ok(dfs_file_truncate(rig->fs, ino, --size));
    }
    assert_ok(rig_unlink(rig, "file"));
    survive_power_cut(rig);
    assert_false(rig_exists(rig, "file"));
}

static void a_write_that_is_refused_half_way_says_how_far_it_got(void **state)
{
    struct rig *rig = *state;
    uint64_t ino = rig_make(rig, "file", S_IFREG);
    uint8_t *bytes = rig_bytes(DISK, 1);
    size_t done;
    assert_int_equal(dfs_file_write_counted(&done, rig->fs, ino, bytes, DISK, 0), -ENOSPC);
    assert_true(done > DISK / 2);
    assert_contents(rig, ino, bytes, done);
    free(bytes);
}

static void a_disk_that_failed_and_is_now_only_full_allows_deleting(void **state)
{
    struct rig *rig = *state;
    rig->threads = false;
    rig_remount(rig);
    rig_put(rig, "gone", 9000, 1);
    sim_set_fault(rig->sim, (struct sim_fault){SIM_ANY, .err = -EIO, .lasting = true});
    assert_int_equal(dfs_volume_sync(rig->volume), -EIO);
    sim_set_fault(rig->sim, (struct sim_fault){0});
    sim_set_space(rig->sim, DISK, DISK);
    assert_int_equal(dfs_volume_sync(rig->volume), -ENOSPC);
    assert_int_equal(rig_status(rig).health.condition, DFS_FULL);
    assert_ok(rig_unlink(rig, "gone"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        small_disk_test(a_writer_meets_enospc_keeps_all_and_resumes_when_there_is_room),
        small_disk_test(a_quota_that_the_disk_does_not_show_refuses_writes_and_loses_none),
        small_disk_test(what_was_accepted_before_another_program_filled_the_disk_is_stored),
        small_disk_test(a_file_of_the_size_that_statfs_offers_fits),
        small_disk_test(fallocate_reserves_until_the_range_is_written_or_given_up),
        small_disk_test(overwriting_goes_on_for_ever_on_a_full_disk),
        small_disk_test(stores_through_a_mapping_have_room_of_their_own_and_a_loss_is_told),
        small_disk_test(renames_on_a_full_disk_are_refused_before_a_deletion_would_be),
        small_disk_test(while_nothing_can_be_appended_accepted_bytes_read_back_and_deleting_works),
        small_disk_test(small_holes_and_cuts_on_a_full_disk_wait_for_the_cleaner_as_overwrites_do),
        small_disk_test(a_write_that_is_refused_half_way_says_how_far_it_got),
        small_disk_test(a_disk_that_failed_and_is_now_only_full_allows_deleting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
