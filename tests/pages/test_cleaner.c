/* The cleaner of the meta log frees segments, and does no harm. */
#include "tests/pages/rig.h"

static const struct dfs_meta_cleaning thorough = {100, 50, false};

/* Leaves ten closed segments, each with a few live pages from 100 on among many dead ones. */
static int setup(void **state)
{
    struct rig *rig = *state = rig_new(1);
    rig_fill(rig, 0, 200);
    rig_commit(rig, DFS_COMMIT_HEAD);
    for (uint32_t round = 0; round <= 10; round++) {
        rig_fill(rig, 0, 70);
        rig_fill(rig, 100 + 4 * round, 104 + 4 * round);
        rig_commit(rig, DFS_COMMIT_HEAD);
    }
    rig_commit(rig, DFS_COMMIT_LAST);
    rig_open(rig);
    return 0;
}

#define cleaner_test(test) cmocka_unit_test_setup_teardown(test, setup, rig_teardown)

static bool is_stored(struct rig *rig, struct dfs_ref ref)
{
    return sim_exists(rig->sim, rig_path(ref.addr, DFS_TWIN_B).text);
}

static void a_write_after_the_cleaners_read_is_not_undone(void **state)
{
    struct rig *rig = *state;
    rig_commit(rig, DFS_COMMIT_QUICK);
    assert_int_equal(dfs_pages_clean(rig->pages, &thorough), 1);
    /* One page is committed whole, one as a patch, one along with the moves, and one is written in vain. */
    struct dfs_ref undone = rig_ref(rig, 0, 103);
    rig_change(rig, 100, 50);
    rig_change(rig, 101, 50);
    assert_ok(rig_try_note(rig, 10));
    rig_change(rig, 101, 50);
    assert_ok(rig_try_note(rig, 10));
    assert_ok(dfs_pages_write(rig->pages, 103, rig->now.pages[0]));
    dfs_pages_discard(rig->pages);
    rig_change(rig, 102, 50);
    rig_commit(rig, DFS_COMMIT_HEAD);
    rig_unlink_unneeded(rig);
    assert_false(is_stored(rig, undone));
    rig_open(rig);
    assert_sound(rig);
}

static void a_small_commit_does_not_carry_the_cleaners_pages(void **state)
{
    struct rig *rig = *state;
    rig_commit(rig, DFS_COMMIT_QUICK);
    assert_int_equal(dfs_pages_clean(rig->pages, &thorough), 1);
    rig_change(rig, 1, 50);
    uint64_t before = rig_status(rig).log_bytes;
    assert_ok(rig_try_note(rig, 10));
    assert_int_equal(rig_status(rig).log_bytes - before, 2 * 2 * DFS_PAGE_SIZE);
}

static void a_lost_block_keeps_only_its_own_segments_and_then_all_is_quiet(void **state)
{
    (void)state;
    for (unsigned level = 0; level < 2; level++) {
        struct rig *rig;
        setup((void **)&rig);
        /* The leaf above the pages from 170 on was last written with them, in the first large segment. */
        struct dfs_ref lost = rig_ref(rig, level, level ? 2 * DFS_MAP_FANOUT : 104),
                       other = rig_ref(rig, 0, 108);
        rig_lose_block(rig, lost.addr);
        assert_ok(rig_try_view(rig, (struct dfs_pages_options){0}));
        assert_ok(rig_try_attach(rig));
        rig_settle(rig, 50);
        assert_int_equal(dfs_health_get(&rig->health).condition, DFS_DAMAGED);
        assert_true(is_stored(rig, lost));
        assert_false(is_stored(rig, other));
        uint64_t calls = sim_count(rig->sim, SIM_ANY);
        assert_ok(dfs_pages_clean(rig->pages, &thorough));
        assert_int_equal(sim_count(rig->sim, SIM_ANY), calls);
        rig_free(rig);
    }
}

static void an_error_that_passes_is_no_damage_and_the_work_is_done_later(void **state)
{
    struct rig *rig = *state;
    struct dfs_ref ref = rig_ref(rig, 0, 104);
    rig_settle(rig, 0);
    sim_set_fault(rig->sim, (struct sim_fault){SIM_OPEN | SIM_READ, .err = -ETIMEDOUT, .lasting = true});
    assert_int_equal(dfs_pages_clean(rig->pages, &thorough), -ETIMEDOUT);
    sim_set_fault(rig->sim, (struct sim_fault){0});
    assert_int_equal(dfs_pages_clean(rig->pages, &thorough), 1);
    sim_set_fault(rig->sim, (struct sim_fault){SIM_APPEND, .err = -ENOSPC});
    assert_int_equal(rig_try_commit(rig, DFS_COMMIT_HEAD), -ENOSPC);
    rig_settle(rig, 50);
    assert_false(is_stored(rig, ref));
    assert_int_equal(dfs_health_get(&rig->health).condition, DFS_HEALTHY);
}

static void one_walk_of_the_map_serves_many_rounds(void **state)
{
    struct rig *rig = *state;
    struct dfs_page_view *view = &rig->pages->view;
    const struct dfs_meta_cleaning little = {4, 25, false};
    assert_int_equal(dfs_pages_clean(rig->pages, &little), 1);
    for (unsigned round = 0; round < 5; round++) {
        rig_commit(rig, DFS_COMMIT_HEAD);
        /* A walk would bring all six nodes back, and the pages to move lie beneath one leaf of the three. */
        dfs_table_clear(&view->nodes.cached, free);
        assert_int_equal(dfs_pages_clean(rig->pages, &little), 1);
        assert_int_equal(view->nodes.cached.count, DFS_MAP_DEPTH);
    }
}

struct race {
    struct rig *rig;
    const struct model *before;
    atomic_bool over, wrong;
};

static void *keep_cleaning(void *context)
{
    struct race *race = context;
    while (!race->over) {
        int answer = dfs_pages_clean(race->rig->pages, &(struct dfs_meta_cleaning){40, 70, false});
        race->wrong |= answer < 0 && answer != -EAGAIN;
    }
    return NULL;
}

static void *keep_reading(void *context)
{
    struct race *race = context;
    for (uint32_t page_no = 100; !race->over; page_no = 100 + (page_no + 1) % 100) {
        uint8_t page[DFS_PAGE_SIZE];
        race->wrong |= dfs_pages_read(page, race->rig->pages, page_no) ||
                       memcmp(page, race->before->pages[page_no], sizeof page) != 0;
    }
    return NULL;
}

static void cleaning_and_reading_may_overlap_commits_and_unlinking(void **state)
{
    struct rig *rig = *state;
    static struct model before;
    before = rig->now;
    struct race race = {.rig = rig, .before = &before};
    pthread_t cleaner, reader;
    assert_ok(pthread_create(&cleaner, NULL, keep_cleaning, &race));
    assert_ok(pthread_create(&reader, NULL, keep_reading, &race));
    for (unsigned round = 0; round < 400; round++) {
        for (unsigned count = 0; count < 10; count++)
            rig_change(rig, rig_roll(rig, 100), 50);
        if (round % 2 || rig_try_note(rig, 10))
            rig_commit(rig, DFS_COMMIT_HEAD);
        rig_unlink_unneeded(rig);
    }
    race.over = true;
    pthread_join(cleaner, NULL);
    pthread_join(reader, NULL);
    assert_false(race.wrong);
    assert_int_equal(dfs_health_get(&rig->health).condition, DFS_HEALTHY);
    rig_open(rig);
    assert_sound(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cleaner_test(a_write_after_the_cleaners_read_is_not_undone),
        cleaner_test(a_small_commit_does_not_carry_the_cleaners_pages),
        cmocka_unit_test(a_lost_block_keeps_only_its_own_segments_and_then_all_is_quiet),
        cleaner_test(an_error_that_passes_is_no_damage_and_the_work_is_done_later),
        cleaner_test(one_walk_of_the_map_serves_many_rounds),
        cleaner_test(cleaning_and_reading_may_overlap_commits_and_unlinking),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
