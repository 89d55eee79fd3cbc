/* A copy that is cut off at every call, by the power or by an error of either disk. */
#include "fs/log/incoming.h"
#include "tests/replica/copier.h"

struct sweep {
    struct rig *source;              /* Closed. */
    struct sim *start;               /* The destination before the copy. */
    uint64_t old_digest, new_digest; /* The first is 0 for a first copy. */
    uint64_t stored;                 /* The rig_stored_digest() that an undisturbed copy leaves. */
    struct dfs_table seen;           /* The states that have been found sound. */
    struct dfs_array cuts;           /* struct sim * */
};

static void end_sweep(struct sweep *sweep)
{
    sim_free(sweep->start);
    dfs_table_clear(&sweep->seen, NULL);
}

static void learn_result(struct sweep *sweep)
{
    struct sim *dest = sim_clone(sweep->start);
    assert_outcome(sweep->source, dest, DFS_OUTCOME_COPIED);
    assert_int_equal(sound_digest(sweep->source, dest), sweep->new_digest);
    assert_int_equal(header_serial(dest), header_serial(sweep->source->sim));
    assert_false(sim_exists(dest, DFS_INCOMING_FILE));
    sweep->stored = rig_stored_digest(dest);
    sim_free(dest);
}

/* The source goes on under the destination's writer, and then under another if `remount` is set. */
static void prepare_update(struct sweep *sweep, bool remount)
{
    struct rig *rig = sweep->source;
    rig_put(rig, "stays", 20 * KIB, 1);
    churn(rig, 2);
    sweep->old_digest = rig_digest(rig);
    sweep->start = first_copy(rig);
    for (unsigned i = 0; i < 3; i++) {
        if (remount)
            rig_remount(rig);
        churn(rig, 3 + i);
        if (i == 1)
            rig_snapshot(rig, "kept");
        sim_free(first_copy(rig));
    }
    change_keys(rig, rig->sim, 1);
    sweep->new_digest = rig_digest(rig);
    rig_close(rig);
    learn_result(sweep);
}

static void prepare_first(struct sweep *sweep)
{
    churn(sweep->source, 1);
    sweep->new_digest = rig_digest(sweep->source);
    rig_close(sweep->source);
    sweep->start = sim_new();
    learn_result(sweep);
}

/* A writer that takes the folder over must leave a volume that is sound without `incoming`. */
static void write_to(const struct sweep *sweep, struct sim *sim)
{
    struct rig rig;
    rig_like(&rig, sweep->source, sim_clone(sim));
    rig_open(&rig);
    rig_put(&rig, "more", 100, 1);
    rig_remount(&rig);
    rig_close(&rig);
    assert_false(sim_exists(rig.sim, DFS_INCOMING_FILE));
    assert_clean(&rig);
    rig_free(&rig);
}

/* Frees `sim`. */
static void assert_sound_and_resumable(struct sweep *sweep, struct sim *sim, bool write)
{
    /* Many cuts leave the same files as the one before. */
    struct dfs_cell *seen = dfs_table_put(&sweep->seen, rig_stored_digest(sim) << 2 | (1 + write));
    if (!seen->count++ && (sweep->old_digest || header_serial(sim))) {
        uint64_t digest = sound_digest(sweep->source, sim);
        assert_true(digest == sweep->old_digest || digest == sweep->new_digest);
        if (write)
            write_to(sweep, sim);
    }
    enum dfs_copy_outcome outcome = try_copy(sweep->source, sim);
    if (outcome != DFS_OUTCOME_COPIED && outcome != DFS_OUTCOME_UNCHANGED)
        fail_msg("it does not resume: %s", copier.error.text);
    struct sim *durable = sim_power_cut(sim, SIM_LOSE_ALL);
    assert_int_equal(rig_stored_digest(durable), sweep->stored);
    sim_free(durable);
    sim_free(sim);
}

static void cut_here(void *context, struct sim *sim, enum sim_call call, const char *path)
{
    (void)call, (void)path;
    struct sweep *sweep = context;
    struct sim *cuts[] = {sim_clone(sim), sim_power_cut(sim, SIM_LOSE_ALL),
                          sim_power_cut(sim, 2 + sweep->cuts.count)};
    assert_ok(dfs_array_append(&sweep->cuts, cuts, DFS_COUNT(cuts), sizeof(struct sim *)));
}

static void cut_everywhere(struct sweep *sweep)
{
    sim_set_hook(sweep->start, cut_here, sweep);
    assert_outcome(sweep->source, sweep->start, DFS_OUTCOME_COPIED);
    assert_true(sweep->cuts.count > 100);
    struct sim **cuts = sweep->cuts.items;
    for (size_t i = 0; i < sweep->cuts.count; i++) {
        if (i / 3 % RIG_STRIDE)
            sim_free(cuts[i]);
        else
            assert_sound_and_resumable(sweep, cuts[i], i % 3 == 0);
    }
    free(cuts);
    end_sweep(sweep);
}

static void an_update_survives_a_cut_at_every_call(void **state)
{
    struct sweep sweep = {.source = *state};
    prepare_update(&sweep, false);
    cut_everywhere(&sweep);
}

static void an_update_from_later_writers_does_too(void **state)
{
    struct sweep sweep = {.source = *state};
    prepare_update(&sweep, true);
    cut_everywhere(&sweep);
}

static void a_first_copy_does_too(void **state)
{
    struct sweep sweep = {.source = *state};
    prepare_first(&sweep);
    cut_everywhere(&sweep);
}

/* No error that may pass is taken for a loss or a refusal, and none leads to a success that is not durable.
 */
static void fail_everywhere(struct sweep *sweep, bool in_source)
{
    for (uint64_t after = 0, hits = 1; hits; after += RIG_STRIDE) {
        struct sim *dest = sim_clone(sweep->start), *faulty = in_source ? sweep->source->sim : dest;
        sim_set_fault(faulty, (struct sim_fault){SIM_ANY, after, after % 2 ? -EIO : -ENOSPC, after % 3 == 0});
        enum dfs_copy_outcome outcome = try_copy(sweep->source, dest);
        hits = sim_fault_hits(faulty);
        sim_set_fault(faulty, (struct sim_fault){0});
        if (outcome == DFS_OUTCOME_COPIED) {
            struct sim *durable = sim_power_cut(dest, SIM_LOSE_ALL);
            assert_int_equal(sound_digest(sweep->source, durable), sweep->new_digest);
            sim_free(durable);
        } else if (outcome != DFS_OUTCOME_FAILED) {
            fail_msg("after %u calls: %s", (unsigned)after, copier.error.text);
        }
        assert_true(hits || after > 50);
        assert_sound_and_resumable(sweep, dest, false);
    }
}

static void an_update_survives_an_error_at_every_call_of_both_sides(void **state)
{
    struct sweep sweep = {.source = *state};
    prepare_update(&sweep, true);
    fail_everywhere(&sweep, true);
    fail_everywhere(&sweep, false);
    end_sweep(&sweep);
}

static void a_first_copy_survives_an_error_at_every_call(void **state)
{
    struct sweep sweep = {.source = *state};
    prepare_first(&sweep);
    fail_everywhere(&sweep, false);
    end_sweep(&sweep);
}

static void a_hold_that_meets_an_error_loses_nothing_and_the_next_works(void **state)
{
    struct rig *model = *state, rig;
    churn(model, 1);
    rig_close(model);
    struct sim *start = first_copy(model);
    for (uint64_t after = 0, hits = 1; hits; after++) {
        rig_like(&rig, model, sim_clone(model->sim));
        rig_open(&rig);
        rig_put(&rig, "new", 20 * KIB, 2);
        uint64_t digest = rig_digest(&rig);
        struct sim *dest = sim_clone(start);
        sim_set_fault(rig.sim, (struct sim_fault){SIM_CHANGES, after, -EIO, after % 2});
        enum dfs_copy_outcome outcome = try_copy(&rig, dest);
        hits = sim_fault_hits(rig.sim);
        sim_set_fault(rig.sim, (struct sim_fault){0});
        if (outcome != DFS_OUTCOME_COPIED)
            assert_outcome(&rig, dest, DFS_OUTCOME_COPIED);
        assert_int_equal(sound_digest(&rig, dest), digest);
        rig_cut_power(&rig, after);
        assert_clean(&rig);
        rig_open(&rig);
        assert_int_equal(rig_digest(&rig), digest);
        assert_true(hits || after > 10);
        sim_free(dest);
        rig_free(&rig);
    }
    sim_free(start);
}

static void what_arrived_before_the_disk_filled_is_not_sent_again(void **state)
{
    struct rig *rig = *state;
    rig_put(rig, "large", 3000 * KIB, 1);
    struct sim *dest = sim_new();
    sim_set_space(dest, 2500 * KIB, 0);
    assert_outcome(rig, dest, DFS_OUTCOME_FAILED);
    assert_says(&copier.error, "free some space");
    sim_set_space(dest, 5000 * KIB, 0);
    assert_outcome(rig, dest, DFS_OUTCOME_COPIED);
    assert_true(copier.result.sent_bytes < 2000 * KIB);
    assert_int_equal(sound_digest(rig, dest), rig_digest(rig));
    sim_free(dest);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        copier_test(an_update_survives_a_cut_at_every_call),
        copier_test(an_update_from_later_writers_does_too),
        copier_test(a_first_copy_does_too),
        copier_test(an_update_survives_an_error_at_every_call_of_both_sides),
        copier_test(a_first_copy_survives_an_error_at_every_call),
        copier_test(a_hold_that_meets_an_error_loses_nothing_and_the_next_works),
        copier_test(what_arrived_before_the_disk_filled_is_not_sent_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
