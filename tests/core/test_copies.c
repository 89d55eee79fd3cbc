/* Volumes that users copy, sync and roll back. */
#include "tests/core/rig.h"

enum { ELSEWHERE = 2 };

/* As rsync without --delete. */
static void copy_files(struct sim *to, struct sim *from, const char *prefix)
{
    size_t count;
    struct sim_file *files = sim_files(from, &count);
    for (size_t i = 0; i < count; i++) {
        if (strncmp(files[i].path, prefix, strlen(prefix)) == 0)
            sim_copy_file(to, from, files[i].path);
    }
    free(files);
}

static void copy_volume(struct rig *copy, const struct rig *rig)
{
    rig_like(copy, rig, sim_new());
    sim_storage(copy->sim)->origin = ELSEWHERE;
    copy_files(copy->sim, rig->sim, "");
}

/* One mount's work, which leaves some segments of both logs dead. */
static void work(struct rig *rig, const char *name, uint64_t seed)
{
    rig_open(rig);
    assert_ok(rig_write(rig, rig_stat(rig, "base").ino, 300 * KIB, 0, seed));
    rig_put(rig, name, 20000, seed);
    rig_sync(rig);
    rig_settle(rig, DFS_TIDY_IDLE);
    rig_close(rig);
}

static int setup(void **state)
{
    if (rig_setup(state))
        return -1;
    rig_put(*state, "base", 300 * KIB, 1);
    rig_put(*state, "steady", 300 * KIB, 2);
    rig_close(*state);
    return 0;
}

static void assert_refused(struct rig *rig, int err, const char *words)
{
    uint64_t before = rig_stored_digest(rig->sim);
    assert_int_equal(rig_try_open(rig), err);
    assert_says(&rig->error, words);
    assert_int_equal(rig_stored_digest(rig->sim), before);
}

static void open_to_read(struct rig *rig)
{
    rig->options.read_only = true;
    rig_open(rig);
    rig->options.read_only = false;
}

static void assert_has_all_files_of(struct sim *sim, struct sim *model, const char *prefix)
{
    size_t count;
    struct sim_file *files = sim_files(model, &count);
    for (size_t i = 0; i < count; i++)
        assert_true(strncmp(files[i].path, prefix, strlen(prefix)) != 0 || sim_exists(sim, files[i].path));
    free(files);
}

static void a_whole_copy_mounts_even_without_its_empty_folders(void **state)
{
    (void)state;
    struct rig rig, copy;
    rig_new(&rig);
    rig_make(&rig, "base", S_IFREG | 0600);
    rig_close(&rig);
    copy_volume(&copy, &rig);
    work(&copy, "new", 3);
    rig_cut_power(&copy, SIM_LOSE_ALL);
    assert_clean(&copy);
    rig_open(&copy);
    assert_holds(&copy, "new", 20000, 3);
    rig_free(&copy);
    rig_free(&rig);
}

static void a_backup_that_is_synced_without_deletions_mounts_at_the_newest_commit(void **state)
{
    struct rig *rig = *state, backup;
    copy_volume(&backup, rig);
    for (unsigned round = 0; round < 3; round++) {
        work(rig, (const char *[]){"a", "b", "c"}[round], 10 + round);
        copy_files(backup.sim, rig->sim, "");
    }
    assert_true(sim_used(backup.sim) > sim_used(rig->sim));
    rig_open(&backup);
    assert_holds(&backup, "base", 300 * KIB, 12);
    assert_holds(&backup, "c", 20000, 12);
    rig_free(&backup);
}

static void a_backup_that_once_caught_a_crashed_mount_mounts(void **state)
{
    struct rig *rig = *state, backup;
    rig_open(rig);
    rig_put(rig, "synced", 5000, 3);
    rig_sync(rig);
    rig_put(rig, "lost", 600 * KIB, 4);
    rig_kill(rig);
    copy_volume(&backup, rig);
    work(rig, "later", 5);
    copy_files(backup.sim, rig->sim, "");
    rig_open(&backup);
    assert_holds(&backup, "synced", 5000, 3);
    assert_holds(&backup, "later", 20000, 5);
    rig_free(&backup);
}

static void stale_files_synced_over_a_newer_volume_never_pass_for_it(void **state)
{
    struct rig *rig = *state, backup;
    copy_volume(&backup, rig);
    work(rig, "new", 3);
    copy_files(rig->sim, backup.sim, "");
    assert_refused(rig, -ENOTUNIQ, "diverge");
    rig_free(&backup);
}

static void a_copy_without_its_data_is_refused_but_opens_read_only_and_degraded(void **state)
{
    struct rig *rig = *state, copy;
    copy_volume(&copy, rig);
    work(rig, "new", 3);
    copy_files(copy.sim, rig->sim, "meta/");
    copy_files(copy.sim, rig->sim, "head");
    assert_refused(&copy, -ENXIO, "finish copying");

    uint8_t byte;
    open_to_read(&copy);
    assert_holds(&copy, "steady", 300 * KIB, 2);
    assert_int_equal(dfs_file_read(&byte, 1, copy.fs, rig_stat(&copy, "new").ino, 0), -EIO);
    rig_close(&copy);
    copy.options.degraded = true;
    rig_open(&copy);
    rig_put(&copy, "meanwhile", 5000, 4);
    rig_settle(&copy, DFS_TIDY_IDLE);
    rig_close(&copy);

    /* When the rest arrives, nothing has been lost. */
    copy_files(copy.sim, rig->sim, "data/");
    copy.options.degraded = false;
    rig_open(&copy);
    assert_holds(&copy, "new", 20000, 3);
    assert_holds(&copy, "meanwhile", 5000, 4);
    rig_free(&copy);
}

static void a_copy_with_new_heads_but_an_old_store_is_refused(void **state)
{
    struct rig *rig = *state, copy;
    copy_volume(&copy, rig);
    work(rig, "new", 3);
    copy_files(copy.sim, rig->sim, "head");
    assert_refused(&copy, -ENOLINK, "finish copying");
    rig_free(&copy);
}

static void data_that_arrives_before_its_store_is_never_deleted(void **state)
{
    struct rig *rig = *state, copy;
    copy_volume(&copy, rig);
    work(rig, "new", 3);
    copy_files(copy.sim, rig->sim, "data/");
    rig_open(&copy);
    rig_settle(&copy, DFS_TIDY_URGENT);
    rig_close(&copy);
    assert_has_all_files_of(copy.sim, rig->sim, "data/");
    rig_free(&copy);
}

static void only_the_machine_that_crashed_removes_the_leftovers(void **state)
{
    struct rig *rig = *state, copy;
    uint64_t data = rig_stored(rig->sim, "data/");
    rig_open(rig);
    rig_put(rig, "uncommitted", 600 * KIB, 3);
    rig_kill(rig);
    copy_volume(&copy, rig);
    rig_open(&copy);
    assert_has_all_files_of(copy.sim, rig->sim, "data/");
    rig_open(rig);
    assert_int_equal(rig_stored(rig->sim, "data/"), data);
    rig_free(&copy);
}

static void a_fork_is_refused_but_opens_read_only(void **state)
{
    struct rig *rig = *state, copy;
    copy_volume(&copy, rig);
    work(rig, "here", 3);
    work(&copy, "there", 4);
    copy_files(rig->sim, copy.sim, "");
    assert_refused(rig, -ENOTUNIQ, "--keep");
    rig->options.degraded = true;
    assert_refused(rig, -ENOTUNIQ, "--keep");
    open_to_read(rig);
    assert_holds(rig, "there", 20000, 4);
    rig_free(&copy);
}

/* The copy was taken of a live mount, which went on. */
static void a_fork_within_one_mount_is_refused(void **state)
{
    struct rig *rig = *state, copy;
    rig_open(rig);
    rig_put(rig, "early", 5000, 3);
    rig_sync(rig);
    copy_volume(&copy, rig);
    rig_put(rig, "late", 5000, 4);
    rig_sync(rig);
    rig_close(rig);
    work(&copy, "there", 5);
    copy_files(rig->sim, copy.sim, "");
    assert_refused(rig, -ENOTUNIQ, "diverge");
    rig_free(&copy);
}

static void min_generation_refuses_a_volume_that_was_rolled_back(void **state)
{
    struct rig *rig = *state, old;
    copy_volume(&old, rig);
    work(rig, "new", 3);
    open_to_read(rig);
    uint64_t generation = rig_status(rig).pages.generation;
    rig_close(rig);

    old.options.min_generation = generation;
    assert_refused(&old, -ESTALE, "min_generation");
    old.options.read_only = true;
    assert_refused(&old, -ESTALE, "rolled back");
    rig->options.min_generation = generation + 1;
    assert_refused(rig, -ESTALE, "min_generation");
    rig->options.min_generation = generation;
    rig_open(rig);
    rig_free(&old);
}

static void another_volumes_key_opens_nothing(void **state)
{
    struct rig *rig = *state;
    *(uint8_t *)&rig->identity.master ^= 1;
    assert_refused(rig, -ENOLINK, "head");
}

#define copy_test(test) cmocka_unit_test_setup_teardown(test, setup, rig_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_whole_copy_mounts_even_without_its_empty_folders),
        copy_test(a_backup_that_is_synced_without_deletions_mounts_at_the_newest_commit),
        copy_test(a_backup_that_once_caught_a_crashed_mount_mounts),
        copy_test(stale_files_synced_over_a_newer_volume_never_pass_for_it),
        copy_test(a_copy_without_its_data_is_refused_but_opens_read_only_and_degraded),
        copy_test(a_copy_with_new_heads_but_an_old_store_is_refused),
        copy_test(data_that_arrives_before_its_store_is_never_deleted),
        copy_test(only_the_machine_that_crashed_removes_the_leftovers),
        copy_test(a_fork_is_refused_but_opens_read_only),
        copy_test(a_fork_within_one_mount_is_refused),
        copy_test(min_generation_refuses_a_volume_that_was_rolled_back),
        copy_test(another_volumes_key_opens_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
