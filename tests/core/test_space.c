/* Space: dead bytes stay bounded and come back, and a full disk harms nothing. Segments are 1/128 of their
 * real size here, and the bounds' constant parts with them. */
#include "tests/core/rig.h"

#define SEGMENT (256 * KIB)
#define BUSY_SLACK (8 * SEGMENT)
#define IDLE_SLACK (2 * SEGMENT)
#define DISK (32 * DFS_MIB)

enum { CHUNK = DFS_DEFAULT_CHUNK_SIZE };

static void format(struct rig *rig, bool manual)
{
    rig_format(rig, dfs_cipher_by_id(DFS_CIPHER_GCM), CHUNK);
    rig->threads = !manual;
}

static void watch_peak(void *context, struct sim *sim, enum sim_call call, const char *path)
{
    (void)call, (void)path;
    _Atomic uint64_t *peak = context;
    for (uint64_t used = sim_used(sim), seen = *peak; used > seen; seen = *peak)
        *peak = used;
}

static void overwrite_at_random(struct rig *rig, uint64_t ino, uint8_t *model, size_t len, uint64_t total)
{
    uint64_t dice = len;
    for (uint64_t done = 0, step; done < total; done += step) {
        step = 1 + rig_roll(&dice) % (4 * CHUNK);
        size_t off = rig_roll(&dice) % (len - step);
        rig_fill(model + off, step, done);
        assert_ok(dfs_file_write(rig->fs, ino, model + off, step, off));
    }
}

static void endless_overwrites_stay_in_bounds_and_settle(void **state)
{
    (void)state;
    for (size_t live = 128 * KIB; live <= 8 * DFS_MIB; live *= 8) {
        struct rig rig;
        format(&rig, false);
        rig.options.sizes = (struct dfs_sizes){SEGMENT, SEGMENT / 4, SEGMENT / 8};
        rig_open(&rig);
        uint8_t *model = rig_bytes(live, 1);
        uint64_t ino = rig_put(&rig, "file", live, 1);
        _Atomic uint64_t peak = 0;
        sim_set_hook(rig.sim, watch_peak, &peak);
        overwrite_at_random(&rig, ino, model, live, 8 * live + 16 * DFS_MIB);
        rig_close(&rig);
        sim_set_hook(rig.sim, NULL, NULL);

        rig.threads = false;
        rig_open(&rig);
        rig_settle(&rig, DFS_TIDY_IDLE);
        print_message("%zu KiB live: at most %zu KiB stored, and %zu KiB when settled\n", live >> 10,
                      (size_t)peak >> 10, (size_t)sim_used(rig.sim) >> 10);
        /* The ballast and the store's least size do not shrink with the segments. */
        uint64_t fixed = rig_stored(rig.sim, "ballast/") + 256 * KIB;
        assert_in_range(peak, live, live * 5 / 2 + BUSY_SLACK + fixed);
        assert_in_range(sim_used(rig.sim), live, live * 13 / 10 + IDLE_SLACK + fixed);
        assert_contents(&rig, ino, model, live);
        free(model);
        rig_free(&rig);
    }
}

static const char *numbered(char name[static 64], const char *stem, unsigned number)
{
    snprintf(name, 64, "%s-with-a-name-of-ordinary-length-%u", stem, number);
    return name;
}

static void deleting_returns_the_space_of_data_and_store(void **state)
{
    struct rig *rig = *state;
    char name[64];
    enum { COUNT = 12000 };
    rig_put(rig, "kept", 1000, 1);
    for (unsigned i = 0; i < COUNT; i++)
        rig_put(rig, numbered(name, "file", i), 300, i);
    rig_put(rig, "large", 4 * DFS_MIB, 2);
    rig_settle(rig, DFS_TIDY_IDLE);
    assert_true(rig_stored(rig->sim, "meta/") > 6 * DFS_MIB);

    for (unsigned i = 0; i < COUNT; i++)
        assert_ok(rig_unlink(rig, numbered(name, "file", i)));
    assert_ok(rig_unlink(rig, "large"));
    rig_settle(rig, DFS_TIDY_IDLE);
    assert_in_range(rig_stored(rig->sim, "data/"), 1000, SEGMENT / 4);
    assert_in_range(rig_stored(rig->sim, "meta/"), 1, 4 * SEGMENT);
    assert_int_equal(rig_status(rig).live_bytes, 1000);
    rig_close(rig);
    assert_clean(rig);
}

static void many_short_mounts_do_not_pile_up_segments(void **state)
{
    (void)state;
    struct rig rig;
    format(&rig, true);
    rig.options.sizes = (struct dfs_sizes){.ballast_piece = 512};
    char name[64];
    for (unsigned i = 0; i < 60; i++) {
        rig_open(&rig);
        rig_put(&rig, numbered(name, "file", i), 3000, i);
        rig_settle(&rig, DFS_TIDY_IDLE);
        rig_close(&rig);
    }
    size_t count;
    free(sim_files(rig.sim, &count));
    assert_in_range(count, 1, 50);
    assert_clean(&rig);
    rig_free(&rig);
}

static void a_volume_at_rest_is_left_alone(void **state)
{
    struct rig *rig = *state;
    rig_put(rig, "file", DFS_MIB, 1);
    rig_settle(rig, DFS_TIDY_IDLE);
    uint64_t changes = sim_count(rig->sim, SIM_CHANGES);
    assert_ok(dfs_upkeep_tidy(&rig->upkeep, DFS_TIDY_BUSY));
    assert_ok(dfs_upkeep_tidy(&rig->upkeep, DFS_TIDY_IDLE));
    rig_sync(rig);
    assert_int_equal(sim_count(rig->sim, SIM_CHANGES), changes);
}

static void open_on_small_disk(struct rig *rig, bool manual)
{
    format(rig, manual);
    rig->options.sizes = (struct dfs_sizes){0};
    sim_set_space(rig->sim, DISK, 0);
    rig_open(rig);
}

/* Returns how many files it wrote whole. */
static unsigned fill_volume(struct rig *rig, size_t file_len)
{
    char name[64];
    for (unsigned count = 0;; count++) {
        uint64_t ino;
        int err = rig_try_make(&ino, rig, numbered(name, "fill", count),
                               &(struct dfs_new_inode){.mode = S_IFREG | 0600});
        if (!err && (err = rig_write(rig, ino, file_len, 0, count)))
            assert_ok(rig_unlink(rig, name));
        if (err) {
            assert_int_equal(err, -ENOSPC);
            return count;
        }
    }
}

static void a_full_disk_gives_enospc_and_recovers_when_files_are_removed(void **state)
{
    (void)state;
    const size_t lens[] = {200 * KIB, 3000, 0};
    for (size_t i = 0; i < DFS_COUNT(lens); i++) {
        struct rig rig;
        char name[64];
        open_on_small_disk(&rig, false);
        unsigned first_count = 0;
        for (unsigned round = 0; round < 2; round++) {
            unsigned count = fill_volume(&rig, lens[i]);
            first_count = round ? first_count : count;
            assert_true(count >= first_count * 3 / 4 && count * (lens[i] + 2 * KIB) > DISK * 2 / 3);
            rig_sync(&rig);
            rig_cut_power(&rig, SIM_LOSE_ALL);
            rig_open(&rig);
            for (unsigned file = 0; file < count; file++) {
                /* In an order that empties no segment or page early. */
                unsigned number = file * UINT64_C(1000003) % count;
                assert_holds(&rig, numbered(name, "fill", number), lens[i], number);
                assert_ok(rig_unlink(&rig, name));
                if (file % 1024 == 0)
                    rig_sync(&rig);
            }
            rig_sync(&rig);
        }
        rig_close(&rig);
        assert_clean(&rig);
        rig_free(&rig);
    }
}

static void room_that_is_freed_in_every_segment_can_be_written_again(void **state)
{
    (void)state;
    struct rig rig;
    char name[64];
    open_on_small_disk(&rig, false);
    unsigned count = fill_volume(&rig, 32 * KIB);
    for (unsigned file = 0; file < count; file += 4)
        assert_ok(rig_unlink(&rig, numbered(name, "fill", file)));
    rig_put(&rig, "new", count / 8 * 32 * KIB, 1);
    rig_remount(&rig);
    for (unsigned file = 1; file < count; file += 4)
        assert_holds(&rig, numbered(name, "fill", file), 32 * KIB, file);
    rig_free(&rig);
}

static void fill_from_outside(struct rig *rig)
{
    sim_set_space(rig->sim, DISK, DISK - sim_used(rig->sim));
    if (rig->volume)
        rig_status(rig); /* The ledger looks at the disk. */
}

static void a_disk_that_another_program_keeps_filling_still_allows_opening_and_removal(void **state)
{
    (void)state;
    enum { FILES = 8, LEN = 2 << 20 };
    struct rig rig;
    char name[64];
    open_on_small_disk(&rig, true);
    uint64_t kept = rig_put(&rig, "kept", 5000, 99);
    for (unsigned file = 0; file < FILES; file++)
        rig_put(&rig, numbered(name, "file", file), LEN, file);
    rig_sync(&rig);
    for (unsigned file = 0; file < FILES; file++) {
        fill_from_outside(&rig);
        assert_int_equal(rig_write(&rig, kept, 5000, 0, 1), -ENOSPC);
        if (file % 2)
            rig_close(&rig);
        else
            rig_cut_power(&rig, file + 2);
        fill_from_outside(&rig);
        rig_open(&rig);
        fill_from_outside(&rig);
        assert_holds(&rig, numbered(name, "file", file), LEN, file);
        assert_ok(rig_unlink(&rig, name));
        rig_sync(&rig);
        rig_settle(&rig, DFS_TIDY_URGENT);
        assert_holds(&rig, "kept", 5000, 99);
    }
    sim_set_space(rig.sim, DISK, 0);
    rig_put(&rig, "new", LEN, 1);
    rig_settle(&rig, DFS_TIDY_IDLE);
    assert_int_equal(rig_stored(rig.sim, "ballast/"), DISK / 16);
    rig_close(&rig);
    assert_clean(&rig);
    rig_free(&rig);
}

static void room_that_is_reserved_for_root_serves_commits_but_not_users(void **state)
{
    (void)state;
    struct rig rig;
    open_on_small_disk(&rig, true);
    uint64_t ino = rig_put(&rig, "file", 5000, 1);
    rig_sync(&rig);
    sim_set_space(rig.sim, DISK, DISK - sim_used(rig.sim) - DISK / 20);
    sim_set_reserve(rig.sim, DISK / 10);
    rig_settle(&rig, DFS_TIDY_URGENT);
    assert_int_equal(rig_write(&rig, ino, 5000, 0, 2), -ENOSPC);
    assert_ok(rig_unlink(&rig, "file"));
    rig_close(&rig);
    assert_int_equal(rig_stored(rig.sim, "ballast/"), DISK / 16);
    rig_free(&rig);
}

static void changes_that_find_no_room_are_committed_when_there_is_some(void **state)
{
    (void)state;
    struct rig rig;
    open_on_small_disk(&rig, true);
    rig_put(&rig, "early", 5000, 1);
    rig_sync(&rig);
    rig_put(&rig, "late", 5000, 2);
    sim_set_space(rig.sim, DISK, DISK);
    /* As many as the committer tries in half an hour. */
    for (unsigned i = 0; i < 4500; i++)
        assert_int_equal(dfs_volume_sync(rig.volume), -ENOSPC);
    assert_true(rig_logged("too full to commit"));
    assert_holds(&rig, "late", 5000, 2);
    sim_set_space(rig.sim, DISK, 0);
    rig_sync(&rig);
    rig_cut_power(&rig, SIM_LOSE_ALL);

    sim_set_space(rig.sim, DISK, DISK);
    assert_int_equal(rig_try_open(&rig), -ENOSPC);
    assert_says(&rig.error, "-o ro");
    sim_set_space(rig.sim, DISK, 0);
    assert_clean(&rig);
    rig_open(&rig);
    assert_holds(&rig, "early", 5000, 1);
    assert_holds(&rig, "late", 5000, 2);
    rig_free(&rig);
}

struct refusal {
    enum sim_call call;
    const char *prefix;
    int err;
};

static void refuse(void *context, struct sim *sim, enum sim_call call, const char *path)
{
    const struct refusal *refusal = context;
    bool fails = call == refusal->call && strncmp(path, refusal->prefix, strlen(refusal->prefix)) == 0;
    sim_set_fault(sim, (struct sim_fault){fails ? call : 0, .err = refusal->err});
}

/* As under a quota, which statfs does not show. */
static void a_cleaner_that_cannot_write_tries_seldom_until_something_is_deleted(void **state)
{
    struct rig *rig = *state;
    char name[64];
    for (unsigned file = 0; file < 64; file++)
        rig_put(rig, numbered(name, "file", file), 32 * KIB, file);
    for (unsigned file = 0; file < 64; file += 2)
        assert_ok(rig_unlink(rig, numbered(name, "file", file)));
    rig_put(rig, "large", 2 * DFS_MIB, 1);
    assert_ok(rig_unlink(rig, "large"));
    rig_drain(rig);
    sim_set_hook(rig->sim, refuse, &(struct refusal){SIM_APPEND, "data/", -ENOSPC});
    rig_settle(rig, DFS_TIDY_IDLE);
    unsigned busy_rounds = 0;
    for (unsigned round = 0; round < 500; round++)
        busy_rounds += dfs_upkeep_tidy(&rig->upkeep, DFS_TIDY_IDLE) != 0;
    assert_in_range(busy_rounds, 1, 40);

    sim_set_hook(rig->sim, NULL, NULL);
    assert_ok(rig_unlink(rig, numbered(name, "file", 1)));
    rig_settle(rig, DFS_TIDY_IDLE);
    assert_in_range(rig_stored(rig->sim, "data/"), 1, DFS_MIB * 13 / 10);
}

static void a_segment_that_cannot_be_deleted_holds_back_no_other(void **state)
{
    struct rig *rig = *state;
    rig_put(rig, "file", 4 * DFS_MIB, 1);
    assert_ok(rig_unlink(rig, "file"));
    sim_set_hook(rig->sim, refuse, &(struct refusal){SIM_UNLINK, "data/00/0000000000000001-", -EPERM});
    rig_settle(rig, DFS_TIDY_IDLE);
    assert_true(rig_logged("cannot delete data/00/0000000000000001-"));
    assert_int_equal(rig_stored(rig->sim, "data/"), DFS_MIB + DFS_TRAILER_LEN);

    sim_set_hook(rig->sim, NULL, NULL);
    rig_put(rig, "file", DFS_MIB, 2);
    assert_ok(rig_unlink(rig, "file"));
    rig_settle(rig, DFS_TIDY_IDLE);
    assert_int_equal(rig_stored(rig->sim, "data/"), 0);
    rig_close(rig);
    assert_clean(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(endless_overwrites_stay_in_bounds_and_settle),
        rig_test(deleting_returns_the_space_of_data_and_store),
        cmocka_unit_test(many_short_mounts_do_not_pile_up_segments),
        rig_test(a_volume_at_rest_is_left_alone),
        cmocka_unit_test(a_full_disk_gives_enospc_and_recovers_when_files_are_removed),
        cmocka_unit_test(room_that_is_freed_in_every_segment_can_be_written_again),
        cmocka_unit_test(a_disk_that_another_program_keeps_filling_still_allows_opening_and_removal),
        cmocka_unit_test(room_that_is_reserved_for_root_serves_commits_but_not_users),
        cmocka_unit_test(changes_that_find_no_room_are_committed_when_there_is_some),
        rig_test(a_cleaner_that_cannot_write_tries_seldom_until_something_is_deleted),
        rig_test(a_segment_that_cannot_be_deleted_holds_back_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
