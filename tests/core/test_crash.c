/* Promise 3: after a kill or a power cut the volume mounts, at a commit, with all that was fsynced. */
#include <inttypes.h>

#include "tests/core/workload.h"

enum {
    WANTED_STATES = 10000 / RIG_STRIDE,
    CUTS_PER_CALL = 2,
    SECOND_CRASH_EVERY = 149, /* Of the states, one in so many has its recovery interrupted at every call. */
};

struct trial {
    const struct workload *workload;
    const struct dfs_cipher *cipher;
    uint64_t dice;
    unsigned stride; /* It crashes at one in so many calls. */
    unsigned long states, second_states, calls;
    char where[512];
};

static void require(const struct trial *trial, bool holds, const char *what, const char *detail)
{
    if (!holds)
        fail_msg("%s, step %zu (%s), %s: %s %s", trial->cipher->name, trial->workload->next,
                 workload_step_name(trial->workload), trial->where, what, detail);
}

static uint64_t open_and_digest(const struct trial *trial, struct rig *rig)
{
    uint64_t digest;
    require(trial, rig_try_open(rig) == 0, "it does not mount:", rig->error.text);
    require(trial, workload_try_digest(&digest, rig) == 0, "the tree cannot be read", "");
    return digest;
}

/* The checker reads as a read-only mount does, so only some states get both. Returns 0 for the others. */
static uint64_t look_without_writing(const struct trial *trial, struct rig *rig, bool mount)
{
    uint64_t digest = 0;
    sim_set_read_only(rig->sim, true);
    rig->options.read_only = true;
    if (mount) {
        digest = open_and_digest(trial, rig);
        rig_close(rig);
    }
    require(trial, workload_unlocks(trial->workload, rig->sim), "no password opens it", "");
    if (!workload_is_damaged(trial->workload))
        require(trial, rig_checks_clean(rig), "it does not check clean:", rig->error.text);
    require(trial, sim_refused(rig->sim) == 0, "a reader tried to write", "");
    rig->options.read_only = false;
    sim_set_read_only(rig->sim, false);
    return digest;
}

static void crash_again(void *context, struct sim *sim, enum sim_call call, const char *path);

/* Takes over `sim`. */
static void examine(struct trial *trial, struct sim *sim, bool interrupt)
{
    struct rig rig;
    rig_like(&rig, &trial->workload->rig, sim);
    rig.options.engine = rig_cpu();
    bool thorough = interrupt || rig_roll(&trial->dice) % 8 == 0;
    uint64_t seen = look_without_writing(trial, &rig, thorough);
    if (workload_is_damaged(trial->workload)) {
        require(trial, rig_try_repair(&rig) == 0, "a second repair fails:", rig.error.text);
        require(trial, rig_checks_clean(&rig), "a second repair leaves damage:", rig.error.text);
    }
    if (interrupt)
        sim_set_hook(sim, crash_again, trial);
    uint64_t digest = open_and_digest(trial, &rig);
    sim_set_hook(sim, NULL, NULL);
    require(trial, workload_may_leave(trial->workload, digest), "the tree is not that of a due commit", "");
    require(trial, !thorough || digest == seen, "a writer sees another tree than a reader", "");
    /* What a mount has shown, it has made durable: also what a killed one had left unsynced. */
    if (thorough) {
        rig_cut_power(&rig, SIM_LOSE_ALL);
        require(trial, open_and_digest(trial, &rig) == digest, "the recovered tree was not durable", "");
        rig_put(&rig, "afterwards", 100, 1);
        rig_close(&rig);
        require(trial, rig_checks_clean(&rig), "it does not check clean after use:", rig.error.text);
    }
    rig_free(&rig);
    trial->states++;
}

static void crash_again(void *context, struct sim *sim, enum sim_call call, const char *path)
{
    struct trial *trial = context;
    size_t len = strlen(trial->where);
    uint64_t seed = trial->second_states++ % 4 ? rig_roll(&trial->dice) : SIM_LOSE_ALL;
    snprintf(trial->where + len, sizeof trial->where - len, ", then seed %" PRIu64 " before call %d on %s",
             seed, call, path);
    examine(trial, sim_power_cut(sim, seed), false);
    trial->where[len] = '\0';
}

static void crash_here(void *context, struct sim *sim, enum sim_call call, const char *path)
{
    struct trial *trial = context;
    if (++trial->calls % trial->stride != trial->cipher->id % trial->stride)
        return;
    /* The ciphers take turns at the kill and at the cut that loses everything. */
    for (unsigned cut = 0; cut < CUTS_PER_CALL; cut++) {
        unsigned turn = cut ? 0 : 1 + (trial->cipher->id + trial->calls) % 2;
        uint64_t seed = turn ? SIM_LOSE_ALL : rig_roll(&trial->dice);
        snprintf(trial->where, sizeof trial->where, "%s with seed %" PRIu64 " before call %d on %s",
                 turn == 1 ? "kill" : "cut", seed, call, path);
        examine(trial, turn == 1 ? sim_clone(sim) : sim_power_cut(sim, seed),
                rig_roll(&trial->dice) % SECOND_CRASH_EVERY == 0);
    }
}

static void every_crash_leaves_a_commit_with_all_that_was_synced(void **state)
{
    (void)state;
    struct workload workload;
    struct trial trial = {.workload = &workload, .dice = 1, .stride = RIG_STRIDE};
    for (size_t i = 0; dfs_cipher_at(i) || trial.states < WANTED_STATES; i++) {
        i = dfs_cipher_at(i) ? i : 0;
        trial.cipher = dfs_cipher_at(i);
        trial.calls = 0;
        workload_new(&workload, WORKLOAD_PLAIN, trial.cipher);
        sim_set_hook(workload.rig.sim, crash_here, &trial);
        while (!workload_done(&workload))
            assert_ok(workload_step(&workload));
        crash_here(&trial, workload.rig.sim, 0, "nothing");
        workload_free(&workload);
        assert_true(trial.calls > 300);
    }
    print_message("%lu crash states, %lu of them during recovery; %lu calls in a run\n", trial.states,
                  trial.second_states, trial.calls);
    assert_true(trial.states >= WANTED_STATES);
    assert_true(trial.second_states >= WANTED_STATES / 10);
}

static void every_crash_leaves_each_snapshot_whole_or_absent(void **state)
{
    (void)state;
    struct workload workload;
    struct trial trial = {.workload = &workload,
                          .cipher = dfs_cipher_by_id(DFS_CIPHER_GCM),
                          .dice = 2,
                          .stride = 3 * RIG_STRIDE};
    workload_new(&workload, WORKLOAD_SNAPSHOTS, trial.cipher);
    sim_set_hook(workload.rig.sim, crash_here, &trial);
    while (!workload_done(&workload))
        assert_ok(workload_step(&workload));
    workload_free(&workload);
    print_message("%lu crash states with snapshots\n", trial.states);
    assert_true(trial.calls > 300);
}

static void count_data_syncs(void *context, struct sim *sim, enum sim_call call, const char *path)
{
    (void)sim;
    *(unsigned *)context += call == SIM_SYNC && strncmp(path, "data/", 5) == 0;
}

static void a_small_fsync_survives_without_a_sync_of_its_data_segment(void **state)
{
    struct rig *rig = *state;
    rig_put(rig, "first", 100, 1);
    rig_sync(rig);
    unsigned data_syncs = 0;
    sim_set_hook(rig->sim, count_data_syncs, &data_syncs);
    rig_put(rig, "second", 9000, 2);
    rig_sync(rig);
    assert_int_equal(data_syncs, 0);
    rig_cut_power(rig, SIM_LOSE_ALL);
    rig_open(rig);
    rig_cut_power(rig, SIM_LOSE_ALL);
    rig_open(rig);
    assert_holds(rig, "first", 100, 1);
    assert_holds(rig, "second", 9000, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(a_small_fsync_survives_without_a_sync_of_its_data_segment),
        cmocka_unit_test(every_crash_leaves_each_snapshot_whole_or_absent),
        cmocka_unit_test(every_crash_leaves_a_commit_with_all_that_was_synced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
