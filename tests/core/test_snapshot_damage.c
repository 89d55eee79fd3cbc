/* Damage where snapshots are: their twins are healed in place, and their catalog survives a lost block. */
#include "fs/pages/state.h"
#include "fs/volume/healing.h"
#include "tests/core/rig.h"

enum { SNAPSHOTS = 3 };

struct sample {
    struct rig rig;
    uint64_t trees[SNAPSHOTS], live;
    struct dfs_block_addr top; /* Of the first snapshot's map, in a segment that only it needs. */
    struct dfs_catalog_record record;
};

static const char *const names[SNAPSHOTS] = {"0", "1", "2"};

/* Each snapshot has a file, and segments, that nothing else has. Leaves the volume closed. */
static void make_sample(struct sample *sample)
{
    struct rig *rig = &sample->rig;
    rig_new(rig);
    rig->options.sizes.meta_segment = DFS_MIB;
    for (unsigned i = 0; i < SNAPSHOTS; i++) {
        rig_remount(rig);
        rig_put(rig, "file", 9000, i);
        sample->trees[i] = rig_digest(rig);
        rig_snapshot(rig, names[i]);
        if (!i)
            sample->top = rig->fs->pages->view.map.top.addr;
        assert_ok(rig_unlink(rig, "file"));
    }
    rig_remount(rig);
    rig_put(rig, "live", 100, 1);
    rig_settle(rig, DFS_TIDY_URGENT);
    sample->live = rig_digest(rig);
    sample->record = rig->fs->pages->view.shelf.record;
    rig_close(rig);
}

static void assert_all_there(const struct sample *sample, struct rig *rig)
{
    assert_int_equal(rig_digest(rig), sample->live);
    for (unsigned i = 0; i < SNAPSHOTS; i++)
        assert_int_equal(rig_snapshot_digest(rig, names[i]), sample->trees[i]);
}

static void spoil(struct sim *sim, struct dfs_block_addr addr, enum dfs_segment_kind twin)
{
    sim_zero(sim, dfs_segment_path(addr.segment, twin).text, (size_t)addr.block * DFS_BLOCK_SIZE,
             DFS_BLOCK_SIZE);
}

static void lose(struct sim *sim, struct dfs_block_addr addr)
{
    spoil(sim, addr, DFS_TWIN_A);
    spoil(sim, addr, DFS_TWIN_B);
}

static void assert_twins_as_in(struct sim *sim, struct sim *original, struct dfs_segment_id id)
{
    for (enum dfs_segment_kind twin = DFS_TWIN_A; twin <= DFS_TWIN_B; twin++) {
        size_t len, true_len;
        uint8_t *bytes = sim_read(sim, dfs_segment_path(id, twin).text, &len);
        uint8_t *truth = sim_read(original, dfs_segment_path(id, twin).text, &true_len);
        assert_int_equal(len, true_len);
        assert_true(memcmp(bytes, truth, len) == 0);
        free(bytes);
        free(truth);
    }
}

static void a_pinned_twin_is_restored_by_a_mount_a_call_or_a_repair(void **state)
{
    (void)state;
    enum { GONE, SPOILED, CUT, BAD_SECTOR, BOTH_IN_OTHER_BLOCKS, HARMS };
    enum { BY_CALL, BY_REPAIR, BY_MOUNT, WAYS };
    struct sample sample;
    make_sample(&sample);
    struct dfs_block_addr top = sample.top, beneath = {top.segment, top.block - 1};
    for (unsigned i = 0; i < 2 * HARMS * WAYS; i++) {
        unsigned twin = i % 2, harm = i / 2 % HARMS, way = i / 2 / HARMS;
        /* A mount heals what it meets: a twin that is short, or a first twin that fails verification. */
        if (way == BY_MOUNT && (harm == BAD_SECTOR || (harm == SPOILED && twin == DFS_TWIN_B)))
            continue;
        struct rig rig;
        struct dfs_path path = dfs_segment_path(top.segment, twin);
        rig_like(&rig, &sample.rig, sim_clone(sample.rig.sim));
        if (harm == GONE)
            sim_delete(rig.sim, path.text);
        else if (harm == CUT)
            sim_cut(rig.sim, path.text, 5000);
        else if (harm == BAD_SECTOR)
            sim_break(rig.sim, path.text, (size_t)top.block * DFS_BLOCK_SIZE, 1);
        else
            spoil(rig.sim, top, twin);
        if (harm == BOTH_IN_OTHER_BLOCKS)
            spoil(rig.sim, beneath, !twin);
        assert_false(rig_checks_clean(&rig));
        if (way == BY_REPAIR)
            assert_ok(rig_try_repair(&rig));
        rig_open(&rig);
        if (way == BY_CALL)
            assert_ok(dfs_volume_heal(rig.volume, top.segment));
        assert_all_there(&sample, &rig);
        if (way == BY_MOUNT)
            rig_settle(&rig, DFS_TIDY_BUSY);
        rig_cut_power(&rig, SIM_LOSE_ALL);
        assert_twins_as_in(rig.sim, sample.rig.sim, top.segment);
        assert_clean(&rig);
        rig_free(&rig);
    }
    rig_free(&sample.rig);
}

static void the_open_segment_of_a_new_snapshot_can_be_healed(void **state)
{
    struct rig *rig = *state;
    rig->options.sizes.meta_segment = DFS_MIB;
    rig_remount(rig);
    rig_put(rig, "file", 100, 1);
    rig_snapshot(rig, "new");
    struct dfs_block_addr top = rig->fs->pages->view.map.top.addr;
    spoil(rig->sim, top, DFS_TWIN_B);
    assert_ok(dfs_volume_heal(rig->volume, top.segment));
    rig_close(rig);
    assert_clean(rig);
}

static void healing_does_not_hide_a_block_that_both_twins_lost(void **state)
{
    (void)state;
    struct sample sample;
    struct rig *rig = &sample.rig;
    make_sample(&sample);
    lose(rig->sim, sample.top);
    rig_open(rig);
    assert_int_equal(dfs_volume_heal(rig->volume, sample.top.segment), -EBADMSG);
    assert_int_equal(rig_status(rig).health.condition, DFS_DAMAGED);
    uint64_t tree;
    assert_int_equal(rig_try_snapshot_digest(&tree, rig, names[0]), -EUCLEAN);
    assert_int_equal(dfs_snapshot_rollback(NULL, rig->volume, names[0], "saved", NULL), -EUCLEAN);
    assert_int_equal(rig_snapshot_digest(rig, names[1]), sample.trees[1]);
    rig_close(rig);
    assert_false(rig_checks_clean(rig));
    rig_open(rig);
    rig_delete_snapshot(rig, names[0]);
    rig_close(rig);
    assert_ok(rig_try_repair(rig));
    rig_free(rig);
}

static void the_catalog_survives_the_loss_of_any_block_and_is_written_again(void **state)
{
    (void)state;
    struct sample sample;
    make_sample(&sample);
    for (unsigned i = 0; i < 2 * DFS_CATALOG_PARTS; i++) {
        const struct dfs_ref_pair *pair = &sample.record.parts[i / 2].top;
        struct rig rig;
        rig_like(&rig, &sample.rig, sim_clone(sample.rig.sim));
        lose(rig.sim, pair->refs[i % 2].addr);
        assert_false(rig_checks_clean(&rig));
        rig_open(&rig);
        rig_close(&rig);
        lose(rig.sim, pair->refs[!(i % 2)].addr);
        assert_ok(rig_try_repair(&rig));
        rig_open(&rig);
        assert_all_there(&sample, &rig);
        rig_free(&rig);
    }
    rig_free(&sample.rig);
}

/* The root that added a snapshot is the likeliest to matter, since its parent lacks that snapshot. */
static void a_new_snapshot_survives_the_loss_of_the_last_root(void **state)
{
    struct rig *rig = *state;
    rig_put(rig, "file", 100, 1);
    uint64_t tree = rig_digest(rig);
    rig_snapshot(rig, "new");
    struct dfs_block_addr root = rig->fs->pages->view.tip.addr;
    rig_kill(rig);
    lose(rig->sim, root);
    assert_ok(rig_try_repair(rig));
    rig_open(rig);
    assert_int_equal(rig_snapshot_digest(rig, "new"), tree);
}

static void lost_rows_stop_a_writer_and_a_repair_counts_the_segments_again(void **state)
{
    (void)state;
    struct sample sample;
    make_sample(&sample);
    for (unsigned part = 0; part < DFS_CATALOG_PARTS; part++) {
        struct rig rig;
        rig_like(&rig, &sample.rig, sim_clone(sample.rig.sim));
        for (unsigned i = 0; i < 2; i++)
            lose(rig.sim, sample.record.parts[part].top.refs[i].addr);
        assert_int_equal(rig_try_open(&rig), -ENOLINK);
        assert_says(&rig.error, "list of snapshots");
        assert_ok(rig_try_repair(&rig));
        rig_open(&rig);
        rig_settle(&rig, DFS_TIDY_URGENT);
        assert_int_equal(rig_digest(&rig), sample.live);
        if (part == DFS_CATALOG_RUNS)
            assert_all_there(&sample, &rig);
        else
            assert_int_equal(dfs_snapshot_count(rig.volume), 0);
        rig_free(&rig);
    }
    rig_free(&sample.rig);
}

static void a_missing_segment_of_a_snapshot_stops_a_rollback_but_no_mount(void **state)
{
    struct rig *rig = *state;
    rig_put(rig, "file", 100, 1);
    struct dfs_array segments = {0};
    rig_snapshot(rig, "then");
    assert_ok(dfs_volume_segments(&segments, rig->volume));
    assert_ok(rig_unlink(rig, "file"));
    rig_close(rig);
    sim_delete(rig->sim, dfs_segment_path(((struct dfs_usage *)segments.items)->id, DFS_DATA).text);
    free(segments.items);
    rig_open(rig);
    assert_true(rig_logged("only snapshots need"));
    assert_int_equal(dfs_snapshot_rollback(NULL, rig->volume, "then", "saved", &rig->error), -ENXIO);
    assert_says(&rig->error, "the snapshot needs data/");
    assert_int_equal(dfs_snapshot_count(rig->volume), 1);
}

/* Every page of the live store is lost in turn, the table of data segments among them. */
static void a_salvage_of_the_live_store_costs_no_snapshot(void **state)
{
    (void)state;
    struct sample sample;
    make_sample(&sample);
    rig_open(&sample.rig);
    struct dfs_array addrs = {0};
    struct dfs_page_view *view = &sample.rig.fs->pages->view;
    for (uint32_t page_no = 0; page_no < view->page_count; page_no++) {
        struct dfs_map_item item = {.page_no = page_no};
        assert_ok(dfs_page_view_find(&item, view));
        const struct dfs_meta_segment *segment = dfs_roster_find(&view->roster, item.ref.addr.segment);
        if (segment && !segment->pinned)
            assert_ok(dfs_array_push(&addrs, &item.ref.addr));
    }
    rig_kill(&sample.rig);
    assert_true(addrs.count > 4);
    for (size_t i = 0; i < addrs.count; i++) {
        struct rig rig;
        rig_like(&rig, &sample.rig, sim_clone(sample.rig.sim));
        lose(rig.sim, ((struct dfs_block_addr *)addrs.items)[i]);
        if (rig_try_repair(&rig))
            fail_msg("page %zu: %s", i, rig.error.text);
        rig_open(&rig);
        rig_settle(&rig, DFS_TIDY_URGENT);
        for (unsigned k = 0; k < SNAPSHOTS; k++)
            assert_int_equal(rig_snapshot_digest(&rig, names[k]), sample.trees[k]);
        rig_free(&rig);
    }
    free(addrs.items);
    rig_free(&sample.rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pinned_twin_is_restored_by_a_mount_a_call_or_a_repair),
        rig_test(the_open_segment_of_a_new_snapshot_can_be_healed),
        cmocka_unit_test(healing_does_not_hide_a_block_that_both_twins_lost),
        cmocka_unit_test(the_catalog_survives_the_loss_of_any_block_and_is_written_again),
        rig_test(a_new_snapshot_survives_the_loss_of_the_last_root),
        cmocka_unit_test(lost_rows_stop_a_writer_and_a_repair_counts_the_segments_again),
        rig_test(a_missing_segment_of_a_snapshot_stops_a_rollback_but_no_mount),
        cmocka_unit_test(a_salvage_of_the_live_store_costs_no_snapshot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
