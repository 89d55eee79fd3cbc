/* Volumes that users copy, sync and roll back. */
#include <inttypes.h>
#include <unistd.h>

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

static void assert_newest_wins(struct rig *rig, const char *name, uint64_t seed)
{
    assert_clean(rig);
    open_to_read(rig);
    assert_holds(rig, name, 20000, seed);
    rig_close(rig);
    work(rig, "afterwards", 9);
    rig_open(rig);
    assert_holds(rig, name, 20000, seed);
    rig_close(rig);
    assert_clean(rig);
}

static void an_older_copy_laid_over_a_newer_volume_is_no_fork(void **state)
{
    struct rig *rig = *state, backup;
    for (unsigned crashes = 0; crashes < 2; crashes++) {
        copy_volume(&backup, rig);
        const char *names[][3] = {{"a", "b", "c"}, {"d", "e", "f"}};
        work(rig, names[crashes][0], 3);
        work(rig, names[crashes][1], 4);
        rig_open(rig);
        rig_put(rig, names[crashes][2], 20000, 5);
        rig_sync(rig);
        (crashes ? rig_kill : rig_close)(rig);
        copy_files(rig->sim, backup.sim, "");
        assert_newest_wins(rig, names[crashes][2], 5);
        rig_open(rig);
        assert_ok(rig_unlink(rig, "afterwards"));
        rig_close(rig);
        rig_free(&backup);
    }
}

/* The writer went on, and deleted the segments between the copy's last commit and its own. */
static void an_older_copy_of_a_live_mount_is_no_fork_either(void **state)
{
    struct rig *rig = *state, backup;
    rig_open(rig);
    rig_put(rig, "early", 5000, 3);
    rig_settle(rig, DFS_TIDY_IDLE);
    copy_volume(&backup, rig);
    for (unsigned round = 0; round < 20; round++) {
        assert_ok(rig_write(rig, rig_stat(rig, "early").ino, 300 * KIB, 0, round));
        rig_settle(rig, DFS_TIDY_IDLE);
    }
    rig_put(rig, "late", 20000, 4);
    rig_close(rig);
    /* As rsync --update, which leaves the files that have grown since. */
    copy_files(backup.sim, rig->sim, "meta/");
    copy_files(backup.sim, rig->sim, "data/");
    assert_newest_wins(&backup, "late", 4);
    rig_free(&backup);
}

static void a_newer_state_that_has_only_partly_arrived_does_not_win(void **state)
{
    struct rig *rig = *state, copy;
    copy_volume(&copy, rig);
    work(rig, "new", 3);
    copy_files(copy.sim, rig->sim, "meta/");
    assert_refused(&copy, -ENOTUNIQ, "let it finish");
    open_to_read(&copy);
    assert_holds(&copy, "base", 300 * KIB, 1);
    rig_close(&copy);
    copy_files(copy.sim, rig->sim, "data/");
    assert_newest_wins(&copy, "new", 3);
    rig_free(&copy);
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

static uint64_t line_of(struct rig *rig)
{
    open_to_read(rig);
    uint64_t line = rig_status(rig).pages.mount;
    rig_close(rig);
    return line;
}

static void a_fork_is_described_and_either_side_opens_read_only(void **state)
{
    struct rig *rig = *state, copy;
    copy_volume(&copy, rig);
    work(rig, "here", 3);
    work(rig, "here-too", 5);
    work(&copy, "there", 4);
    const uint64_t lines[] = {line_of(rig), line_of(&copy)};
    copy_files(rig->sim, copy.sim, "");
    assert_refused(rig, -ENOTUNIQ, "--keep");
    rig->options.degraded = true;
    assert_refused(rig, -ENOTUNIQ, "--keep");

    char host[DFS_MAX_HOST_LEN + 1], words[128];
    assert_ok(gethostname(host, sizeof host));
    snprintf(words, sizeof words, " UTC on %s)", host);
    assert_says(&rig->error, words);
    for (unsigned side = 0; side < 2; side++) {
        snprintf(words, sizeof words, "%016" PRIx64 " (generation ", lines[side]);
        assert_says(&rig->error, words);
    }
    assert_int_equal(line_of(rig), lines[1]);
    for (unsigned side = 0; side < 2; side++) {
        rig->options.line = lines[side];
        open_to_read(rig);
        assert_holds(rig, side ? "there" : "here", 20000, 3 + side);
        assert_false(rig_exists(rig, side ? "here" : "there"));
        rig_close(rig);
    }
    rig->options.line = ~lines[0];
    rig->options.read_only = true;
    assert_refused(rig, -ENOLINK, "no usable branch");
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
    struct rig other_way;
    copy_volume(&other_way, &copy);
    copy_files(other_way.sim, rig->sim, "");
    assert_refused(&other_way, -ENOTUNIQ, "diverge");
    rig_free(&other_way);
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
    uint64_t generation = rig_status(rig).pages.contents_generation;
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

static void no_repair_gets_old_contents_past_min_generation(void **state)
{
    struct rig *rig = *state, old;
    for (unsigned new_heads = 0; new_heads < 2; new_heads++) {
        copy_volume(&old, rig);
        rig_open(rig);
        rig_put(rig, new_heads ? "new" : "newer", 100, 3);
        rig_sync(rig);
        old.options.min_generation = rig_status(rig).pages.contents_generation;
        rig_close(rig);
        if (new_heads)
            copy_files(old.sim, rig->sim, "head");
        for (unsigned repairs = 0; repairs < 4; repairs++) {
            sim_delete(old.sim, "head.bak");
            assert_ok(rig_try_repair(&old));
            assert_refused(&old, -ESTALE, "min_generation");
        }
        rig_free(&old);
    }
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
        copy_test(an_older_copy_laid_over_a_newer_volume_is_no_fork),
        copy_test(an_older_copy_of_a_live_mount_is_no_fork_either),
        copy_test(a_newer_state_that_has_only_partly_arrived_does_not_win),
        copy_test(a_copy_without_its_data_is_refused_but_opens_read_only_and_degraded),
        copy_test(a_copy_with_new_heads_but_an_old_store_is_refused),
        copy_test(data_that_arrives_before_its_store_is_never_deleted),
        copy_test(only_the_machine_that_crashed_removes_the_leftovers),
        copy_test(a_fork_is_described_and_either_side_opens_read_only),
        copy_test(a_fork_within_one_mount_is_refused),
        copy_test(min_generation_refuses_a_volume_that_was_rolled_back),
        copy_test(no_repair_gets_old_contents_past_min_generation),
        copy_test(another_volumes_key_opens_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
