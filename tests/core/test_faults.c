/* A disk that answers EIO or ENOSPC, at any call: nothing answered as durable is lost, and nothing is wrong.
 */
#include "fs/volume/commit.h"
#include "tests/core/workload.h"

struct trial {
    struct workload workload;
    struct sim_fault fault;
};

static void require(const struct trial *trial, bool holds, const char *what, const char *detail)
{
    if (!holds)
        fail_msg("%s, error %d%s at call %llu of kinds %x, step %zu (%s): %s %s",
                 trial->workload.rig.identity.cipher->name, trial->fault.err,
                 trial->fault.lasting ? " for good" : "", (unsigned long long)trial->fault.after,
                 trial->fault.kinds, trial->workload.next, workload_step_name(&trial->workload), what,
                 detail);
}

/* An error that has passed leaves a volume that works, and that has lost nothing which it accepted. */
static void carry_on(struct trial *trial)
{
    struct rig *rig = &trial->workload.rig;
    uint64_t digest;
    int err = workload_try_digest(&digest, rig);
    require(trial, !err && digest == workload_tree(&trial->workload), "the failed step left a trace", "");
    require(trial, dfs_volume_commit(rig->volume, DFS_COMMIT_QUICK) == 0, "it does not get over the error",
            "");
    struct dfs_diagnosis health = rig_status(rig).health;
    require(trial, health.condition == DFS_HEALTHY, "it is not healthy:", health.cause);
}

static void examine(struct trial *trial, bool synced, uint64_t seed)
{
    struct workload *workload = &trial->workload;
    struct rig *rig = &workload->rig;
    rig_kill(rig);
    rig->options.engine = rig_cpu();
    /* A mount without a reboot still sees what a failed sync has lost, and must not build on it. */
    if (seed % 2)
        require(trial, rig_try_open(rig) == 0, "it does not mount again:", rig->error.text);
    rig_cut_power(rig, seed % 4 < 2 ? SIM_LOSE_ALL : seed);
    require(trial, workload_unlocks(workload, rig->sim), "no password opens it", "");
    if (workload_is_damaged(workload))
        require(trial, rig_try_repair(rig) == 0, "a second repair fails:", rig->error.text);
    require(trial, rig_checks_clean(rig), "it does not check clean:", rig->error.text);
    require(trial, rig_try_open(rig) == 0, "it does not mount after a power cut:", rig->error.text);
    uint64_t digest;
    require(trial, workload_try_digest(&digest, rig) == 0, "the tree cannot be read", "");
    require(trial, synced ? digest == workload_tree(workload) : workload_may_leave(workload, digest),
            "the tree is not that of a due commit", "");
}

/* Returns whether the fault struck before the volume was closed again. The workload stops a few steps after
 * that, if it has not failed. */
static bool run_with(struct sim_fault fault, const struct workload *start)
{
    struct trial trial = {.fault = fault};
    struct workload *workload = &trial.workload;
    workload_copy(workload, start);
    struct sim *sim = workload->rig.sim;
    sim_set_fault(sim, fault);
    int err;
    unsigned since = 0;
    do {
        err = workload_step(workload);
        since += sim_fault_hits(sim) != 0;
    } while (!err && !workload_done(workload) && (since ? since < 4 : workload->rig.volume != NULL));
    require(&trial, since || !err, "it fails by itself", "");
    sim_set_fault(sim, (struct sim_fault){0});
    if (since && workload->rig.volume)
        carry_on(&trial);
    if (since)
        examine(&trial, workload->rig.volume != NULL, fault.after + 2);
    workload_free(workload);
    return since;
}

/* Each run begins at the last point where the volume was closed. */
static void fail_every_call(enum workload_kind kind, struct sim_fault fault, unsigned stride)
{
    unsigned runs = 0;
    struct workload start;
    workload_new(&start, kind, dfs_cipher_by_id(DFS_CIPHER_GCM));
    while (!workload_done(&start)) {
        for (fault.after = 0; run_with(fault, &start); fault.after += stride * RIG_STRIDE)
            runs++;
        do
            assert_ok(workload_step(&start));
        while (start.rig.volume);
    }
    workload_free(&start);
    print_message("%u calls failed\n", runs);
    assert_true(runs * RIG_STRIDE > 50);
}

static void one_eio_at_any_change_loses_nothing_durable(void **state)
{
    (void)state;
    fail_every_call(WORKLOAD_PLAIN, (struct sim_fault){SIM_CHANGES, .err = -EIO}, 1);
}

static void one_enospc_at_any_change_loses_nothing_durable(void **state)
{
    (void)state;
    fail_every_call(WORKLOAD_PLAIN, (struct sim_fault){SIM_CHANGES, .err = -ENOSPC}, 1);
}

static void a_disk_that_stays_full_loses_nothing_durable(void **state)
{
    (void)state;
    fail_every_call(WORKLOAD_PLAIN,
                    (struct sim_fault){SIM_CREATE | SIM_APPEND | SIM_MKDIR, .err = -ENOSPC, .lasting = true},
                    1);
}

static void one_eio_at_any_read_loses_nothing_durable(void **state)
{
    (void)state;
    fail_every_call(WORKLOAD_PLAIN, (struct sim_fault){SIM_ANY & ~SIM_CHANGES, .err = -EIO}, 1);
}

static void a_disk_that_dies_loses_nothing_durable(void **state)
{
    (void)state;
    fail_every_call(WORKLOAD_PLAIN, (struct sim_fault){SIM_ANY, .err = -EIO, .lasting = true}, 5);
}

static void no_fault_leaves_half_a_snapshot_or_half_a_rollback(void **state)
{
    (void)state;
    fail_every_call(WORKLOAD_SNAPSHOTS, (struct sim_fault){SIM_CHANGES, .err = -EIO}, 7);
    fail_every_call(WORKLOAD_SNAPSHOTS, (struct sim_fault){SIM_ANY & ~SIM_CHANGES, .err = -EIO}, 13);
    fail_every_call(WORKLOAD_SNAPSHOTS, (struct sim_fault){SIM_CHANGES, .err = -ENOSPC, .lasting = true}, 7);
}

static void put_two_files(struct rig *rig)
{
    rig_new(rig);
    rig_make(rig, "dir", S_IFDIR | 0755);
    rig_put(rig, "dir/old", 9000, 1);
    uint64_t changed = rig_put(rig, "dir/changed", 9000, 2);
    rig_remount(rig);
    assert_ok(rig_write(rig, changed, 9000, 0, 3));
}

static void a_sync_that_fails_once_costs_nothing(void **state)
{
    (void)state;
    /* The data segment's sync, and then the store's. */
    for (unsigned after = 0; after < 2; after++) {
        struct rig rig;
        put_two_files(&rig);
        sim_set_fault(rig.sim, (struct sim_fault){SIM_SYNC, after, -EIO, false});
        rig_sync(&rig);
        assert_int_equal(sim_fault_hits(rig.sim), 1);
        assert_int_equal(rig_status(&rig).health.condition, DFS_HEALTHY);
        rig_cut_power(&rig, SIM_LOSE_ALL);
        assert_clean(&rig);
        rig_open(&rig);
        assert_holds(&rig, "dir/changed", 9000, 3);
        rig_free(&rig);
    }
}

static void while_syncs_fail_changes_wait_and_no_more_are_accepted(void **state)
{
    (void)state;
    struct rig rig;
    put_two_files(&rig);
    sim_set_fault(rig.sim, (struct sim_fault){SIM_SYNC, .err = -ETIMEDOUT, .lasting = true});
    assert_int_equal(dfs_volume_sync(rig.volume), -EIO);
    assert_true(rig_logged("a commit failed: Connection timed out"));
    assert_int_equal(rig_status(&rig).health.condition, DFS_STALLED);
    assert_int_equal(rig_write(&rig, rig_stat(&rig, "dir/old").ino, 1, 0, 4), -EIO);
    assert_int_equal(rig_unlink(&rig, "dir/old"), -EIO);
    assert_holds(&rig, "dir/changed", 9000, 3);

    sim_set_fault(rig.sim, (struct sim_fault){0});
    rig_sync(&rig);
    assert_int_equal(rig_status(&rig).health.condition, DFS_HEALTHY);
    rig_cut_power(&rig, SIM_LOSE_ALL);
    rig_open(&rig);
    assert_holds(&rig, "dir/old", 9000, 1);
    assert_holds(&rig, "dir/changed", 9000, 3);
    rig_free(&rig);
}

static void once_a_volume_has_failed_what_changed_fails_and_the_rest_reads(void **state)
{
    (void)state;
    struct rig rig;
    put_two_files(&rig);
    uint64_t changed = rig_stat(&rig, "dir/changed").ino, old = rig_stat(&rig, "dir/old").ino;
    dfs_health_report(&rig.fs->health, DFS_FAILED, "a test says so");
    uint64_t calls = sim_count(rig.sim, SIM_UNLINK | SIM_RENAME | SIM_SYNC);
    uint8_t byte;
    assert_int_equal(dfs_volume_sync(rig.volume), -EIO);
    assert_int_equal(dfs_file_read(&byte, 1, rig.fs, changed, 0), -EIO);
    assert_int_equal(rig_write(&rig, old, 1, 0, 4), -EIO);
    assert_int_equal(rig_unlink(&rig, "dir/old"), -EIO);
    assert_holds(&rig, "dir/old", 9000, 1);
    assert_int_equal(rig_try_close(&rig), -EIO);
    assert_int_equal(sim_count(rig.sim, SIM_UNLINK | SIM_RENAME | SIM_SYNC), calls);
    rig_open(&rig);
    assert_holds(&rig, "dir/changed", 9000, 2);
    rig_free(&rig);
}

static void refuse_to_unlink(void *name, struct sim *sim, enum sim_call call, const char *path)
{
    if (call == SIM_UNLINK && strncmp(path, name, strlen(name)) == 0)
        sim_set_fault(sim, (struct sim_fault){SIM_UNLINK, .err = -EBUSY});
}

/* As when a scanner holds it open on a share. */
static void a_dead_twin_that_cannot_be_deleted_costs_only_room(void **state)
{
    struct rig *rig = *state;
    sim_set_hook(rig->sim, refuse_to_unlink, "meta/");
    for (unsigned round = 0; round < 3; round++) {
        rig_put(rig, (const char[]){(char)('a' + round), 0}, 100, round);
        rig_kill(rig);
        rig_open(rig);
        rig_settle(rig, DFS_TIDY_IDLE);
    }
    assert_true(rig_logged("cannot delete meta/"));
    rig_put(rig, "last", 100, 1);
    rig_close(rig);
    uint64_t stored = rig_stored(rig->sim, "meta/");
    sim_set_hook(rig->sim, NULL, NULL);
    rig_open(rig);
    assert_true(rig_stored(rig->sim, "meta/") < stored);
    assert_holds(rig, "last", 100, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sync_that_fails_once_costs_nothing),
        cmocka_unit_test(while_syncs_fail_changes_wait_and_no_more_are_accepted),
        cmocka_unit_test(once_a_volume_has_failed_what_changed_fails_and_the_rest_reads),
        rig_test(a_dead_twin_that_cannot_be_deleted_costs_only_room),
        cmocka_unit_test(no_fault_leaves_half_a_snapshot_or_half_a_rollback),
        cmocka_unit_test(one_eio_at_any_change_loses_nothing_durable),
        cmocka_unit_test(one_enospc_at_any_change_loses_nothing_durable),
        cmocka_unit_test(a_disk_that_stays_full_loses_nothing_durable),
        cmocka_unit_test(one_eio_at_any_read_loses_nothing_durable),
        cmocka_unit_test(a_disk_that_dies_loses_nothing_durable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
