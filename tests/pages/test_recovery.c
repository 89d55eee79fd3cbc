/* Finding a commit again: with patches, among strange files, on a disk that fails, and after losses. */
#include "fs/pages/patch.h"
#include "tests/pages/rig.h"

static const struct dfs_pages_options rescue = {.start = DFS_START_RESCUE};

static void patches_turn_any_page_into_any_other(void **state)
{
    struct rig *rig = *state;
    for (unsigned round = 0; round < 2000; round++) {
        uint8_t page[DFS_PAGE_SIZE], patches[DFS_PAGE_SIZE + 8];
        const uint8_t *wanted = rig->now.pages[0];
        memcpy(page, wanted, sizeof page);
        for (unsigned count = rig_roll(rig, 8); count; count--)
            rig_change(rig, 0, round % 100 ? 1 + rig_roll(rig, 200) : DFS_PAGE_SIZE);
        ssize_t len = dfs_patches_make(patches, sizeof patches, 7, page, wanted);
        assert_true(len >= 0);
        assert_true(!len || dfs_patches_make(patches, len - 1, 7, page, wanted) < 0);
        size_t at = 0;
        for (struct dfs_patch patch; dfs_patches_next(&patch, &at, patches, len);) {
            assert_int_equal(patch.page_no, 7);
            memcpy(page + patch.off, patch.bytes, patch.len);
        }
        assert_int_equal(at, len);
        assert_memory_equal(page, wanted, sizeof page);
    }
}

/* Returns how many blocks it added to each twin. */
static uint64_t small_commit(struct rig *rig, size_t note_len)
{
    uint64_t before = rig_status(rig).log_bytes;
    for (uint32_t page_no = 0; page_no < 5; page_no++)
        rig_change(rig, page_no, 40);
    assert_ok(rig_try_note(rig, note_len));
    return (rig_status(rig).log_bytes - before) / 2 / DFS_PAGE_SIZE;
}

static bool tip_has_patches(struct rig *rig)
{
    struct dfs_root root;
    assert_ok(dfs_twins_read_root(&root, &rig->pages->view.twins, rig->pages->view.tip.addr));
    return dfs_features_has(&root.features, &dfs_known_features[DFS_FEATURE_PATCHES]);
}

static void a_small_commit_takes_one_block_and_only_it_needs_the_feature(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(small_commit(rig, 0), 6);
    assert_false(tip_has_patches(rig));
    assert_int_equal(small_commit(rig, 3000), 1);
    assert_int_equal(small_commit(rig, 4124), 2);
    assert_true(tip_has_patches(rig));
    rig_commit(rig, DFS_COMMIT_QUICK);
    assert_false(tip_has_patches(rig));
    assert_int_equal(small_commit(rig, 100), 1);
    rig_open(rig);
    rig_commit(rig, DFS_COMMIT_LAST);
    assert_false(tip_has_patches(rig));
    rig_open(rig);
}

static void more_pages_are_patched_than_a_root_or_the_table_holds(void **state)
{
    struct rig *rig = *state;
    rig->segment_size = 8 * DFS_MIB;
    rig_open(rig);
    rig_fill(rig, 0, MODEL_PAGES);
    rig_commit(rig, DFS_COMMIT_HEAD);
    for (uint32_t round = 0; round < 12; round++) {
        for (uint32_t i = 0; i < DFS_MAX_CHANGES; i++)
            rig_change(rig, round / 2 * DFS_MAX_CHANGES + i, round < 8 ? 4 : 300);
        assert_ok(rig_try_note(rig, round == 3 ? DFS_MAX_NOTE_PAGES * DFS_PAGE_SIZE - 1 : 100));
        assert_in_range(rig->pages->view.hot.count, 1, 128);
    }
    rig_cut_power(rig, SIM_LOSE_ALL);
    rig_open(rig);
    rig_commit(rig, DFS_COMMIT_QUICK);
    rig_open(rig);
}

static void a_patched_page_that_is_lost_never_reads_without_its_patches(void **state)
{
    struct rig *rig = *state;
    for (unsigned round = 0; round < 3; round++)
        small_commit(rig, 100);
    struct dfs_block_addr addr = rig_ref(rig, 0, 2).addr;
    struct sim *whole = sim_clone(rig->sim);
    rig_lose_block(rig, addr);
    assert_int_equal(rig_try_view(rig, (struct dfs_pages_options){0}), -ENOLINK);
    assert_ok(rig_try_view(rig, rescue));
    sim_copy_file(rig->sim, whole, rig_path(addr, DFS_TWIN_A).text);
    sim_free(whole);
    uint8_t page[DFS_PAGE_SIZE];
    assert_int_equal(dfs_pages_read(page, rig->pages, 2), -EBADMSG);
    assert_ok(dfs_pages_read(page, rig->pages, 3));
    assert_memory_equal(page, rig->now.pages[3], sizeof page);
}

static void a_file_of_zeros_is_not_read_to_its_end(void **state)
{
    struct rig *rig = *state;
    enum { LEN = 64 << 20 };
    uint8_t *zeros = calloc(1, LEN);
    assert_non_null(zeros);
    struct dfs_path path = dfs_segment_path((struct dfs_segment_id){255, rig->writer_id}, DFS_TWIN_A);
    sim_replace(rig->sim, path.text, zeros, LEN);
    free(zeros);
    sim_break(rig->sim, path.text, LEN / 2, LEN / 2);
    rig_open(rig);
    assert_ok(rig_try_view(rig, rescue));
}

/* Each start meets an error at each of its reads, once or from there on. */
static void an_error_that_passes_is_never_taken_for_a_loss(void **state)
{
    struct rig *rig = *state;
    for (unsigned round = 0; round < 3; round++)
        small_commit(rig, 5000);
    rig_cut_power(rig, SIM_LOSE_ALL);
    const struct dfs_pages_options starts[] = {{0}, rescue, {.line = rig->writer_id}};
    for (unsigned variant = 0; variant < 2 * DFS_COUNT(starts); variant++) {
        bool struck = true;
        for (uint64_t after = 0; struck; after++) {
            sim_set_fault(rig->sim, (struct sim_fault){SIM_ANY, after, -ETIMEDOUT, variant % 2});
            int err = rig_try_view(rig, starts[variant / 2]);
            if (!err)
                err = rig_try_attach(rig);
            struck = sim_fault_hits(rig->sim);
            sim_set_fault(rig->sim, (struct sim_fault){0});
            assert_true(err ? err == -ETIMEDOUT && !strstr(rig->error.text, "repair")
                            : rig_holds(rig, &rig->now));
            assert_int_equal(dfs_health_get(&rig->health).condition, DFS_HEALTHY);
        }
    }
}

static void the_checkpoint_before_the_heads_stays_whole(void **state)
{
    (void)state;
    static struct model before;
    for (enum dfs_commit_kind kind = DFS_COMMIT_HEAD; kind <= DFS_COMMIT_LAST; kind++) {
        struct rig *rig = rig_new(1);
        rig_fill(rig, 0, 70);
        rig_commit(rig, DFS_COMMIT_HEAD);
        before = rig->now;
        rig_fill(rig, 0, 70);
        rig_commit(rig, kind);
        rig_unlink_unneeded(rig);
        rig_lose_block(rig, rig->pages->view.tip.addr);
        assert_ok(rig_try_view(rig, rescue));
        assert_true(rig_holds(rig, kind == DFS_COMMIT_LAST ? &before : &rig->now));
        rig_free(rig);
    }
}

static void a_repair_makes_contents_no_newer(void **state)
{
    struct rig *rig = *state;
    rig_commit(rig, DFS_COMMIT_LAST);
    struct sim *old = sim_clone(rig->sim);
    uint64_t old_generation = rig_status(rig).contents_generation;
    rig_open(rig);
    for (unsigned round = 0; round < 5; round++)
        rig_commit(rig, DFS_COMMIT_HEAD);
    uint64_t floor = rig_status(rig).contents_generation;
    rig_close(rig);
    sim_copy_file(old, rig->sim, "head");
    sim_free(rig->sim);
    rig->sim = old;

    assert_ok(rig_try_view(rig, rescue));
    assert_ok(rig_try_attach(rig));
    dfs_pages_repair(rig->pages, NULL);
    for (unsigned round = 0; round < 10; round++)
        rig_commit(rig, DFS_COMMIT_HEAD);
    rig_open(rig);
    assert_true(rig_status(rig).generation > floor);
    assert_int_equal(rig_status(rig).contents_generation, old_generation);
    rig_commit(rig, DFS_COMMIT_QUICK);
    rig_open(rig);
    assert_in_range(rig_status(rig).contents_generation, old_generation + 1, old_generation + 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(patches_turn_any_page_into_any_other),
        rig_test(a_small_commit_takes_one_block_and_only_it_needs_the_feature),
        rig_test(more_pages_are_patched_than_a_root_or_the_table_holds),
        rig_test(a_patched_page_that_is_lost_never_reads_without_its_patches),
        rig_test(a_file_of_zeros_is_not_read_to_its_end),
        rig_test(an_error_that_passes_is_never_taken_for_a_loss),
        cmocka_unit_test(the_checkpoint_before_the_heads_stays_whole),
        rig_test(a_repair_makes_contents_no_newer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
