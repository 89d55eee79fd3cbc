/* A rotation that runs to its end gives the same trees, and stores what they share once. */
#include "fs/rotate/edit.h"
#include "fs/store/sql.h"
#include "tests/rotate/rotor.h"

/* Returns how many bytes it had to encrypt. */
static uint64_t rotate_and_judge(struct rig *old, uint32_t chunk_size, size_t max_changed_pages)
{
    struct rotor rotor;
    rotor_init(&rotor, old, sim_new(), chunk_size);
    rotor.rotation.max_changed_pages = max_changed_pages;
    sim_set_read_only(old->sim, true);
    rotor_run(&rotor);
    assert_int_equal(sim_refused(old->sim), 0);
    sim_set_read_only(old->sim, false);
    assert_rotated(&rotor);
    /* Each commit may pad the data log to a whole block, but nothing is stored a second time. */
    uint64_t copied = rotor.result.copied_bytes;
    assert_true(rig_stored(rotor.new.sim, "data/") <=
                copied + copied / 32 + 8 * KIB * rotor.result.generation);
    rotor_free(&rotor);
    return copied;
}

static void seeded_histories_come_out_the_same(void **state)
{
    (void)state;
    static const uint32_t chunk_sizes[][2] = {{4096, 4096}, {4096, 16384}, {16384, 4096}, {4096, 4096}};
    for (unsigned seed = 0; seed < 8; seed += RIG_STRIDE) {
        const uint32_t *sizes = chunk_sizes[seed % DFS_COUNT(chunk_sizes)];
        struct rig rig;
        rig_format(&rig, dfs_cipher_by_name("aes-256-gcm"), sizes[0]);
        rig_open(&rig);
        make_history(&rig, seed + 1, 200);
        /* A limit of one page has nearly every tree compared inode by inode. */
        uint64_t copied = rotate_and_judge(&rig, sizes[1], seed % 5 == 3);
        assert_true(sizes[1] > sizes[0] || copied <= rig_stored(rig.sim, "data/"));
        rig_free(&rig);
    }
}

static void an_empty_volume_and_the_largest_chunks_work_too(void **state)
{
    struct rig *rig = *state;
    rig_close(rig);
    assert_int_equal(rotate_and_judge(rig, 4096, 0), 0);
    rig_open(rig);
    uint64_t ino = rig_put(rig, "file", 100, 1);
    assert_ok(rig_write(rig, ino, 10, DFS_MAX_FILE_SIZE - 10, 2));
    rig_close(rig);
    assert_int_equal(rotate_and_judge(rig, DFS_MAX_CHUNK_SIZE, 0), 100 + DFS_MAX_CHUNK_SIZE);
}

static void only_the_chunks_that_changed_are_stored_again(void **state)
{
    struct rig *rig = *state;
    uint64_t ino = rig_put(rig, "large", 3 * DFS_MIB, 1);
    rig_make(rig, "folder", S_IFDIR | 0755);
    for (unsigned i = 0; i < 10; i++) {
        char name[16];
        snprintf(name, sizeof name, "%u", i);
        rig_snapshot(rig, name);
        assert_ok(rig_write(rig, ino, 10, i * 300 * KIB, i));
        assert_ok(i % 2 ? rig_rename(rig, "folder/moved", "large", 0)
                        : rig_rename(rig, "large", "folder/moved", 0));
    }
    rig_close(rig);
    assert_int_equal(rotate_and_judge(rig, 4 * KIB, 0), 3 * DFS_MIB + 10 * (4 * KIB));
    assert_int_equal(rotate_and_judge(rig, 64 * KIB, 0), 3 * DFS_MIB + 10 * (64 * KIB));
}

/* The snapshot that was rolled back to is gone, and no other has all that it had. */
static void what_a_rollback_brings_back_is_not_stored_again(void **state)
{
    struct rig *rig = *state;
    uint64_t ino = rig_put(rig, "edited", 400 * KIB, 1);
    rig_put(rig, "deleted", 200 * KIB, 2);
    for (unsigned i = 0; i < 8; i++) {
        char name[16];
        snprintf(name, sizeof name, "%u", i);
        rig_snapshot(rig, name);
        assert_ok(rig_write(rig, ino, 8 * KIB, i * 8 * KIB, 10 + i));
    }
    /* Otherwise the cleaner would move the last edit, and the old volume would itself store it twice. */
    rig_put(rig, "filler", 200 * KIB, 4);
    rig_snapshot(rig, "target");
    assert_ok(rig_unlink(rig, "deleted"));
    rig_snapshot(rig, "after");
    assert_ok(rig_write(rig, ino, 400 * KIB, 0, 3));
    roll_back(rig, "target", "saved");
    rig_delete_snapshot(rig, "target");
    rig_snapshot(rig, "restored");
    roll_back(rig, "saved", "saved again");
    rig_close(rig);
    for (size_t max_changed_pages = 0; max_changed_pages < 2; max_changed_pages++)
        assert_int_equal(rotate_and_judge(rig, 4 * KIB, max_changed_pages),
                         (400 + 200 + 8 * 8 + 200 + 400) * KIB);
}

static void chunks_that_the_cleaner_has_moved_are_not_stored_again(void **state)
{
    struct rig *rig = *state;
    rig_put(rig, "kept", 16 * KIB, 1);
    rig_put(rig, "deleted", 200 * KIB, 2);
    rig_snapshot(rig, "before");
    uint64_t stored = rig_stored(rig->sim, "data/");
    assert_ok(rig_unlink(rig, "deleted"));
    rig_remount(rig);
    rig_settle(rig, DFS_TIDY_IDLE);
    rig_close(rig);
    assert_true(rig_stored(rig->sim, "data/") >= stored + 16 * KIB);
    assert_int_equal(rotate_and_judge(rig, 4 * KIB, 0), 216 * KIB);
}

static uint64_t reads_to_rotate(struct rig *rig)
{
    struct rotor rotor;
    rotor_init(&rotor, rig, sim_new(), 4 * KIB);
    uint64_t before = sim_count(rig->sim, SIM_READ);
    rotor_run(&rotor);
    rotor_free(&rotor);
    return sim_count(rig->sim, SIM_READ) - before;
}

static void a_snapshot_costs_what_changed_in_it(void **state)
{
    struct rig *rig = *state;
    enum { FILES = 3000, SNAPSHOTS = 4 };
    char name[128];
    for (unsigned i = 0; i < FILES; i++) {
        snprintf(name, sizeof name, "%0100u", i);
        rig_make(rig, name, S_IFREG | 0600);
    }
    rig_snapshot(rig, "first");
    uint64_t pages = rig_status(rig).pages.page_count;
    rig_close(rig);
    uint64_t with_one = reads_to_rotate(rig);
    rig_open(rig);
    for (unsigned i = 0; i < SNAPSHOTS; i++) {
        snprintf(name, sizeof name, "%u", i);
        rig_put(rig, name, 10, i);
        rig_snapshot(rig, name);
    }
    rig_close(rig);
    /* Going through every inode would read most pages twice to copy a snapshot, and again to verify it. */
    assert_in_range(reads_to_rotate(rig), 1, with_one + SNAPSHOTS * pages);
}

/* When SQLite overwrites a row with one of the same length, it leaves the pages that stay the same alone. */
static void a_change_at_the_end_of_a_long_row_is_found(void **state)
{
    struct rig *rig = *state;
    uint64_t ino = rig_make(rig, "file", S_IFREG | 0600);
    uint8_t *value = rig_bytes(DFS_XATTR_MAX, 1);
    assert_ok(dfs_xattr_set(rig->fs, ino, "user.long", value, DFS_XATTR_MAX, 0));
    rig_snapshot(rig, "before");
    value[DFS_XATTR_MAX - 1]++;
    assert_ok(dfs_fs_enter(rig->fs, DFS_TO_CHANGE));
    assert_ok(dfs_fs_leave(rig->fs, dfs_sql_run(rig->fs->store, "UPDATE large_xattr SET value = ?",
                                                DFS_ARGS(DFS_BLOB(value, DFS_XATTR_MAX)))));
    rig_snapshot(rig, "after");
    free(value);
    rig_close(rig);
    rotate_and_judge(rig, 4 * KIB, 0);
}

/* A repair that has lost the counters can give an old snapshot's inode number to a new file. */
static void an_inode_number_may_pass_to_another_file(void **state)
{
    struct rig *rig = *state;
    static const uint32_t types[] = {S_IFREG, S_IFREG, S_IFDIR, S_IFLNK, S_IFREG};
    struct dfs_counters first = rig->fs->nodes.counters;
    for (unsigned i = 0; i < DFS_COUNT(types); i++) {
        uint64_t ino;
        char name[16];
        assert_ok(dfs_edit_set_counters(rig->fs, &first));
        assert_ok(
            rig_try_make(&ino, rig, "it", &(struct dfs_new_inode){.mode = types[i], .target = "there"}));
        assert_int_equal(ino, first.next_ino);
        snprintf(name, sizeof name, "user.%u", i);
        assert_ok(dfs_xattr_set(rig->fs, ino, name, "x", 1, 0));
        if (S_ISREG(types[i]))
            assert_ok(rig_write(rig, ino, (20 - 4 * i) * KIB, 0, i));
        if (S_ISDIR(types[i]))
            rig_put(rig, "it/inside", 10, i);
        rig_snapshot(rig, name);
        if (S_ISDIR(types[i]))
            assert_ok(rig_unlink(rig, "it/inside"));
        assert_ok(S_ISDIR(types[i]) ? rig_rmdir(rig, "it") : rig_unlink(rig, "it"));
        rig_remount(rig);
    }
    rig_close(rig);
    rotate_and_judge(rig, 4 * KIB, 0);
}

static void the_new_volume_goes_on_from_the_old_numbers(void **state)
{
    struct rig *rig = *state;
    rig_put(rig, "kept", 10, 1);
    uint64_t last = rig_put(rig, "deleted", 10, 2);
    assert_ok(rig_unlink(rig, "deleted"));
    rig_close(rig);
    struct rotor rotor;
    rotor_init(&rotor, rig, sim_new(), 4 * KIB);
    rotor.cipher = dfs_cipher_by_name("aes-256-gcm-siv");
    rotor_run(&rotor);
    rig_open(&rotor.new);
    assert_int_equal(rig_put(&rotor.new, "new", 10, 3), last + 1);
    assert_holds(&rotor.new, "kept", 10, 1);
    rig_close(&rotor.new);
    assert_clean(&rotor.new);
    rotor_free(&rotor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(seeded_histories_come_out_the_same),
        rig_test(an_empty_volume_and_the_largest_chunks_work_too),
        rig_test(only_the_chunks_that_changed_are_stored_again),
        rig_test(what_a_rollback_brings_back_is_not_stored_again),
        rig_test(chunks_that_the_cleaner_has_moved_are_not_stored_again),
        rig_test(a_snapshot_costs_what_changed_in_it),
        rig_test(a_change_at_the_end_of_a_long_row_is_found),
        rig_test(an_inode_number_may_pass_to_another_file),
        rig_test(the_new_volume_goes_on_from_the_old_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
