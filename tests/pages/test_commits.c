/* Commits of the page store: whatever the disk does, what was acknowledged stays, and a later commit works.
 */
#include "tests/pages/rig.h"

static int commit_somehow(struct rig *rig)
{
    unsigned roll = rig_roll(rig, 10);
    int err = roll < 7 ? rig_try_note(rig, rig_roll(rig, roll ? 5000 : 40000)) : -EMSGSIZE;
    return err == -EMSGSIZE ? rig_try_commit(rig, roll == 9 ? DFS_COMMIT_HEAD : DFS_COMMIT_QUICK) : err;
}

static void change_somehow(struct rig *rig)
{
    unsigned roll = rig_roll(rig, 40);
    if (!roll) {
        rig->now.count = 1 + rig_roll(rig, rig->now.count);
        dfs_pages_truncate(rig->pages, rig->now.count);
    }
    for (unsigned count = rig_roll(rig, roll < 4 ? 60 : 7); count; count--) {
        uint32_t page_no = rig_roll(rig, roll < 8 ? dfs_min(MODEL_PAGES, rig->now.count + 30) : 8);
        rig_change(rig, page_no, 1 + rig_roll(rig, rig_roll(rig, 4) ? 60 : DFS_PAGE_SIZE));
    }
}

/* A commit that failed may have reached the disk whole, and is then as good as the one before. */
static void reopen_after_failure(struct rig *rig)
{
    rig_cut_power(rig, rig_roll(rig, 6));
    assert_ok(rig_try_view(rig, (struct dfs_pages_options){0}));
    if (!rig_holds(rig, &rig->acknowledged))
        rig->acknowledged = rig->now;
    assert_true(rig_holds(rig, &rig->acknowledged));
    rig->now = rig->acknowledged;
    assert_ok(rig_try_attach(rig));
    rig_commit(rig, DFS_COMMIT_QUICK);
}

static void random_commits_faults_and_power_cuts_keep_to_the_model(void **state)
{
    (void)state;
    unsigned failures = 0;
    for (uint64_t seed = 1; seed <= 6; seed++) {
        struct rig *rig = rig_new(seed);
        for (unsigned step = 0; step < 400; step++) {
            change_somehow(rig);
            if (!rig_roll(rig, 4))
                assert_true(dfs_pages_clean(rig->pages,
                                            &(struct dfs_meta_cleaning){rig_roll(rig, 80), 50, false}) >= 0);
            if (!rig_roll(rig, 5))
                sim_set_fault(rig->sim,
                              (struct sim_fault){SIM_CHANGES, rig_roll(rig, 12), -EIO, rig_roll(rig, 2)});
            int err = commit_somehow(rig);
            sim_set_fault(rig->sim, (struct sim_fault){0});
            rig_unlink_unneeded(rig);
            assert_true(!err || err == -EIO);
            failures += err != 0;
            if (err && rig_roll(rig, 3)) {
                assert_true(rig_holds(rig, &rig->now) && dfs_pages_need_commit(rig->pages));
                rig_commit(rig, DFS_COMMIT_QUICK);
            } else if (err) {
                reopen_after_failure(rig);
            }
            if (rig_roll(rig, 12))
                continue;
            assert_true(rig_holds(rig, &rig->now));
            rig_cut_power(rig, rig_roll(rig, 6));
            rig_open(rig);
            assert_sound(rig);
        }
        assert_int_equal(dfs_health_get(&rig->health).condition, DFS_HEALTHY);
        rig_free(rig);
    }
    assert_true(failures > 50);
}

static void make_small_commits(struct rig *rig)
{
    for (uint32_t page_no = 0; page_no < 6; page_no++) {
        rig_change(rig, page_no, 50);
        rig_change(rig, 10, 50);
        assert_ok(rig_try_note(rig, 100));
    }
}

/* Once the heads name a commit, all that is live must be durable in both twins. */
static void assert_survives_in_both_twins(struct rig *rig)
{
    assert_false(rig_status(rig).head_behind);
    rig_unlink_unneeded(rig);
    rig_cut_power(rig, SIM_LOSE_ALL);
    rig_open(rig);
    assert_sound(rig);
}

static void each_call_of_each_kind_of_commit_may_fail(void **state)
{
    (void)state;
    static const int errs[] = {-EIO, -ENOSPC, -EAGAIN};
    for (unsigned variant = 0; variant < 6; variant++) {
        enum dfs_commit_kind kind = variant % 3;
        bool struck = true;
        for (uint64_t after = 0; struck; after++) {
            struct rig *rig = rig_new(after);
            make_small_commits(rig);
            if (variant >= 3) {
                rig_close(rig);
                rig_open(rig);
            }
            rig_change(rig, 15, 50);
            sim_set_fault(rig->sim, (struct sim_fault){SIM_CHANGES, after, errs[after % 3], false});
            int err = rig_try_commit(rig, kind);
            struck = sim_fault_hits(rig->sim);
            assert_int_equal(err, struck ? errs[after % 3] : 0);
            sim_set_fault(rig->sim, (struct sim_fault){0});
            if (struck) {
                rig_unlink_unneeded(rig);
                rig_commit(rig, kind == DFS_COMMIT_LAST ? kind : DFS_COMMIT_HEAD);
                assert_survives_in_both_twins(rig);
            }
            rig_free(rig);
        }
    }
}

static void twins_that_another_program_replaces_lose_nothing(void **state)
{
    (void)state;
    for (unsigned twins = 1; twins <= 3; twins++) {
        struct rig *rig = rig_new(twins);
        make_small_commits(rig);
        struct dfs_block_addr addr = rig_ref(rig, 0, 0).addr;
        for (enum dfs_segment_kind twin = DFS_TWIN_A; twin <= DFS_TWIN_B; twin++) {
            if (twins >> twin & 1)
                sim_supplant(rig->sim, rig_path(addr, twin).text, DFS_PAGE_SIZE);
        }
        rig_change(rig, 15, 50);
        assert_int_equal(rig_try_commit(rig, DFS_COMMIT_HEAD), -ESTALE);
        assert_true(rig_holds(rig, &rig->now));
        assert_int_equal(rig_try_note(rig, 10), -EMSGSIZE);
        rig_commit(rig, DFS_COMMIT_QUICK);
        assert_survives_in_both_twins(rig);
        rig_free(rig);
    }
}

static void refuse_heads(void *context, struct sim *sim, enum sim_call call, const char *path)
{
    (void)context;
    if (call == SIM_CREATE && strncmp(path, "head", 4) == 0)
        sim_set_fault(sim, (struct sim_fault){SIM_CREATE, .err = -ENOSPC});
}

static void trying_a_failing_disk_again_and_again_takes_no_room(void **state)
{
    struct rig *rig = *state;
    rig_change(rig, 1, 50);
    sim_set_hook(rig->sim, refuse_heads, NULL);
    assert_int_equal(rig_try_commit(rig, DFS_COMMIT_HEAD), -ENOSPC);
    uint64_t used = sim_used(rig->sim);
    for (unsigned tries = 0; tries < 10; tries++)
        assert_int_equal(rig_try_commit(rig, DFS_COMMIT_HEAD), -ENOSPC);
    sim_set_hook(rig->sim, NULL, NULL);
    rig_change(rig, 2, 50);
    sim_set_fault(rig->sim, (struct sim_fault){SIM_APPEND, .err = -EIO, .lasting = true});
    for (unsigned tries = 0; tries < 10; tries++) {
        assert_int_equal(rig_try_commit(rig, DFS_COMMIT_QUICK), -EIO);
        rig_unlink_unneeded(rig);
    }
    /* The first failed append may have left a part of its commit. */
    assert_in_range(sim_used(rig->sim), used, used + 8 * (uint64_t)DFS_PAGE_SIZE);
}

static void attaching_a_writer_changes_nothing_before_its_first_commit(void **state)
{
    struct rig *rig = *state;
    rig_commit(rig, DFS_COMMIT_LAST);
    sim_set_read_only(rig->sim, true);
    rig_open(rig);
    assert_ok(dfs_pages_freeze(rig->pages));
    assert_false(dfs_pages_need_commit(rig->pages));
    assert_int_equal(sim_refused(rig->sim), 0);
}

/* An opening root does not count as a fork, so it must not be the only one to hold a user's change. */
static void a_writers_first_acknowledged_commit_shows_as_a_line_of_its_own(void **state)
{
    struct rig *rig = *state;
    for (enum dfs_commit_kind kind = DFS_COMMIT_QUICK; kind <= DFS_COMMIT_LAST; kind++) {
        rig_open(rig);
        rig_change(rig, 1, 50);
        rig_commit(rig, kind);
        struct dfs_newest_root newest;
        assert_ok(dfs_pages_newest_root(&newest, rig->pages, rig_ref(rig, 0, 1).addr.segment));
        assert_int_equal(newest.generation, rig_status(rig).generation);
        assert_true(newest.stamp.time > 0 && newest.stamp.host[0]);
    }
}

/* The hook runs on the committing thread, so it would wait for ever for a lock that the commit holds. */
static void use_the_store(void *context, struct sim *sim, enum sim_call call, const char *path)
{
    (void)sim, (void)call, (void)path;
    struct rig *rig = context;
    assert_true(rig_holds(rig, &rig->now));
    assert_int_equal(rig_status(rig).page_count, rig->now.count);
    assert_ok(dfs_pages_write(rig->pages, 0, rig->now.pages[0]));
    assert_true(dfs_pages_clean(rig->pages, &(struct dfs_meta_cleaning){10, 50, false}) >= 0);
}

static void nothing_waits_for_a_commit_that_is_using_the_disk(void **state)
{
    struct rig *rig = *state;
    sim_set_hook(rig->sim, use_the_store, rig);
    for (unsigned round = 0; round < 3; round++) {
        rig_fill(rig, 10, 100);
        rig_commit(rig, DFS_COMMIT_HEAD);
    }
    assert_sound(rig);
}

static void a_lost_node_that_must_change_fails_the_volume(void **state)
{
    struct rig *rig = *state;
    rig_fill(rig, 0, 200);
    rig_commit(rig, DFS_COMMIT_HEAD);
    struct dfs_ref node = rig_ref(rig, 1, DFS_MAP_FANOUT);
    rig_lose_block(rig, node.addr);
    assert_ok(rig_try_view(rig, (struct dfs_pages_options){0}));
    assert_ok(rig_try_attach(rig));
    rig_change(rig, 1, 50);
    rig_commit(rig, DFS_COMMIT_HEAD);
    assert_false(dfs_health_has(&rig->health, DFS_FAILED));
    rig_change(rig, DFS_MAP_FANOUT, 50);
    assert_int_equal(rig_try_commit(rig, DFS_COMMIT_HEAD), -EBADMSG);
    assert_true(dfs_health_has(&rig->health, DFS_FAILED));
}

static void pages_far_apart_use_every_level_of_the_map(void **state)
{
    struct rig *rig = *state;
    const uint32_t far[] = {dfs_map_span(2), dfs_map_span(3) - 1, dfs_map_span(3), DFS_MAX_PAGES - 1};
    uint8_t page[DFS_PAGE_SIZE];
    for (size_t i = 0; i < DFS_COUNT(far); i++)
        assert_ok(dfs_pages_write(rig->pages, far[i], rig->now.pages[i]));
    assert_int_equal(dfs_pages_write(rig->pages, DFS_MAX_PAGES, rig->now.pages[0]), -EFBIG);
    rig_commit(rig, DFS_COMMIT_HEAD);
    assert_ok(rig_try_view(rig, (struct dfs_pages_options){0}));
    for (size_t i = 0; i < DFS_COUNT(far); i++) {
        assert_ok(dfs_pages_read(page, rig->pages, far[i]));
        assert_memory_equal(page, rig->now.pages[i], sizeof page);
    }
    assert_ok(rig_try_attach(rig));
    dfs_pages_truncate(rig->pages, rig->now.count);
    rig_commit(rig, DFS_COMMIT_HEAD);
    rig_open(rig);
    assert_sound(rig);
}

static void feature_bits_are_carried_and_unknown_ones_act_by_their_class(void **state)
{
    (void)state;
    for (enum dfs_feature_class class = 0; class < DFS_FEATURE_CLASSES; class ++) {
        struct rig *rig = rig_new(1);
        const struct dfs_feature kept = {"kept", class, 7}, cleared = {"cleared", class, 3};
        dfs_pages_set_feature(rig->pages, &kept, true);
        dfs_pages_set_feature(rig->pages, &cleared, true);
        assert_true(dfs_pages_need_commit(rig->pages));
        rig_commit(rig, DFS_COMMIT_QUICK);
        dfs_pages_set_feature(rig->pages, &cleared, false);
        rig_commit(rig, DFS_COMMIT_HEAD);
        assert_int_equal(rig_status(rig).features.bits[class], 1 << 7);

        int err = rig_try_view(rig, (struct dfs_pages_options){0});
        assert_int_equal(err, class == DFS_INCOMPATIBLE ? -ENOTSUP : 0);
        if (!err)
            assert_int_equal(err = rig_try_attach(rig), class == DFS_READ_ONLY ? -ENOTSUP : 0);
        if (err) {
            assert_non_null(strstr(rig->error.text, "feature 7"));
        } else {
            rig_commit(rig, DFS_COMMIT_QUICK);
            assert_int_equal(rig_status(rig).features.bits[class], 0);
        }
        rig_free(rig);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_commits_faults_and_power_cuts_keep_to_the_model),
        cmocka_unit_test(each_call_of_each_kind_of_commit_may_fail),
        cmocka_unit_test(twins_that_another_program_replaces_lose_nothing),
        rig_test(trying_a_failing_disk_again_and_again_takes_no_room),
        rig_test(attaching_a_writer_changes_nothing_before_its_first_commit),
        rig_test(a_writers_first_acknowledged_commit_shows_as_a_line_of_its_own),
        rig_test(nothing_waits_for_a_commit_that_is_using_the_disk),
        rig_test(a_lost_node_that_must_change_fails_the_volume),
        rig_test(pages_far_apart_use_every_level_of_the_map),
        cmocka_unit_test(feature_bits_are_carried_and_unknown_ones_act_by_their_class),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
