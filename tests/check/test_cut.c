/* A repair that is killed, loses power or meets an error, at each call to the storage. A second one must
 * reach the tree that an undisturbed repair does, and a third must find nothing. */
#include "tests/check/harm.h"

static uint64_t repaired_digest(const struct rig *rig, uint64_t keep, unsigned kinds, uint64_t *calls)
{
    struct rig copy;
    rig_like(&copy, rig, sim_clone(rig->sim));
    assert_ok(run_repair(&copy, keep));
    assert_true(found.result.repaired && !found.result.remaining);
    *calls = sim_count(copy.sim, kinds);
    uint64_t digest = digest_of(&copy);
    rig_free(&copy);
    return digest;
}

static void assert_finishes(struct rig *cut, uint64_t keep, uint64_t digest)
{
    assert_repairs(cut, keep);
    assert_int_equal(digest_of(cut), digest);
    rig_free(cut);
}

/* The other calls change nothing, so a cut at one of them is a cut at the next change. */
static void keep_states(void *states, struct sim *sim, enum sim_call call, const char *path)
{
    (void)path;
    /* A kill before a sync leaves the same bytes as one after it. */
    size_t count = call & (SIM_SYNC | SIM_SYNC_DIR) ? 1 : 2;
    struct sim *pair[] = {sim_power_cut(sim, ((struct dfs_array *)states)->count),
                          count == 2 ? sim_clone(sim) : NULL};
    assert_ok(dfs_array_append(states, pair, count, sizeof(struct sim *)));
}

static void cut_everywhere(struct rig *rig, uint64_t keep)
{
    struct dfs_array states = {0};
    sim_set_hook(rig->sim, keep_states, &states);
    assert_repairs(rig, keep);
    sim_set_hook(rig->sim, NULL, NULL);
    assert_true(states.count > 25);
    uint64_t digest = digest_of(rig);
    for (size_t i = 0; i < states.count; i++) {
        struct rig cut;
        rig_like(&cut, rig, ((struct sim **)states.items)[i]);
        if (getenv("RIG_LOG"))
            fprintf(stderr, "state %zu\n", i);
        assert_finishes(&cut, keep, digest);
    }
    free(states.items);
}

static void fail_everywhere(const struct rig *rig, unsigned kinds, int err, unsigned stride)
{
    uint64_t calls, digest = repaired_digest(rig, 0, kinds, &calls);
    for (uint64_t after = 0; after < calls; after += stride) {
        struct rig cut;
        rig_like(&cut, rig, sim_clone(rig->sim));
        if (getenv("RIG_LOG"))
            fprintf(stderr, "call %u\n", (unsigned)after);
        sim_set_fault(cut.sim, (struct sim_fault){kinds, after, err, false});
        run_repair(&cut, 0);
        sim_set_fault(cut.sim, (struct sim_fault){0});
        if (found.result.repaired)
            assert_finishes(&cut, 0, digest);
        else
            rig_free(&cut); /* It is as it was. */
    }
}

static void spoil_copies_and_chunks(struct rig *rig)
{
    spoil_chunk(rig, "twin", 0);
    struct dfs_map_item page = page_of(rig, "inode");
    spoil_twin(rig->sim, &page, DFS_TWIN_A);
    sim_delete(rig->sim, "header");
    sim_flip(rig->sim, "head.bak", 20, 0);
    sim_replace(rig->sim, "data/77/0000000000000077-0123456789abcdef", "unknown", 7);
}

static void healing_and_making_holes_may_be_cut_anywhere(void **state)
{
    spoil_copies_and_chunks(*state);
    cut_everywhere(*state, 0);
}

static void a_salvage_may_be_cut_anywhere(void **state)
{
    struct rig *rig = *state;
    run_sql(rig, "DELETE FROM entry WHERE name = CAST('sub' AS BLOB)");
    struct dfs_map_item page = page_of(rig, "segment");
    lose_page(rig->sim, &page);
    cut_everywhere(rig, 0);
}

static void a_rescue_without_heads_after_a_crash_may_be_cut_anywhere(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    rig_put(rig, "synced", SMALL_LEN, 3);
    rig_sync(rig);
    rig_cut_power(rig, SIM_LOSE_ALL);
    sim_delete(rig->sim, "head");
    sim_delete(rig->sim, "head.bak");
    cut_everywhere(rig, 0);
    rig_open(rig);
    assert_holds(rig, "synced", SMALL_LEN, 3);
}

static void keeping_the_heads_line_may_be_cut_anywhere(void **state)
{
    cut_everywhere(*state, make_fork(*state).lines[1]);
}

static void keeping_the_other_line_may_be_cut_anywhere(void **state)
{
    cut_everywhere(*state, make_fork(*state).lines[0]);
}

static void a_failed_change_costs_nothing(void **state)
{
    spoil_copies_and_chunks(*state);
    fail_everywhere(*state, SIM_CHANGES, -EIO, 1);
    fail_everywhere(*state, SIM_CREATE | SIM_APPEND, -ENOSPC, 1);
}

/* An error that may pass is no reason to give up data. Most reads are like their neighbours, so every fifth
 * fails. */
static void a_failed_read_costs_nothing(void **state)
{
    spoil_chunk(*state, "twin", 0);
    fail_everywhere(*state, SIM_ANY & ~SIM_CHANGES, -EIO, 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sample_test(healing_and_making_holes_may_be_cut_anywhere),
        sample_test(a_salvage_may_be_cut_anywhere),
        sample_test(a_rescue_without_heads_after_a_crash_may_be_cut_anywhere),
        sample_test(keeping_the_heads_line_may_be_cut_anywhere),
        sample_test(keeping_the_other_line_may_be_cut_anywhere),
        sample_test(a_failed_change_costs_nothing),
        sample_test(a_failed_read_costs_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
