/* Checks and repairs with snapshots in place. */
#include "fs/pages/state.h"
#include "fs/volume/commit.h"
#include "fs/volume/state.h"
#include "tests/check/history.h"

struct digests {
    uint64_t live, days[DAYS];
};

static struct digests digests_of(struct rig *rig)
{
    struct digests digests = {.live = digest_of(rig)};
    for (unsigned day = 0; day < DAYS; day++)
        digests.days[day] = snapshot_digest_of(rig, days[day]);
    return digests;
}

static void assert_snapshots_as(struct rig *rig, const struct digests *before)
{
    for (unsigned day = 0; day < DAYS; day++)
        assert_int_equal(snapshot_digest_of(rig, days[day]), before->days[day]);
}

static void each_stored_chunk_is_verified_once_and_none_is_a_stray(void **state)
{
    struct rig *rig = *state;
    make_history(rig);
    uint64_t all = BIG_LEN + SMALL_LEN + GONE_LEN + (DAYS + 1) * DAY_LEN;
    assert_ok(run_check(rig, 0));
    assert_int_equal(found.count, 0);
    assert_int_equal(found.result.verified_bytes, all);

    /* The overwrite splits a shared extent. After the rollback, trees that are no neighbours share chunks. */
    rig_open(rig);
    assert_ok(rig_write(rig, rig_stat(rig, "dir/big").ino, CHUNK, 5 * CHUNK, 7));
    assert_ok(dfs_snapshot_rollback(NULL, rig->volume, "mon", "saved", NULL));
    rig_close(rig);
    assert_ok(run_check(rig, 0));
    assert_int_equal(found.result.damage, 0);
    assert_int_equal(found.result.verified_bytes, all + CHUNK);
}

static void a_loss_names_the_snapshots_that_share_it_and_outlasts_a_repair(void **state)
{
    struct rig *rig = *state;
    make_history(rig);
    struct digests before = digests_of(rig);
    spoil_snapshot_chunk(rig, "tue", "gone", 3);
    spoil_snapshot_chunk(rig, "tue", "gone", 4);
    assert_ok(run_repair(rig, 0));
    const struct finding *loss = assert_found(DFS_DAMAGED_SNAPSHOT, "/gone");
    assert_string_equal(loss->snapshots, "mon tue ");
    assert_true(loss->off == 3 * CHUNK && loss->len == 2 * CHUNK);
    assert_null(find(DFS_LOST_BYTES, NULL));
    assert_true(found.result.remaining == 1 && found.result.remaining_in_snapshots == 1);

    assert_ok(run_repair(rig, 0));
    assert_true(found.count == 1 && !found.result.repaired);
    delete_damaged_snapshots(rig);
    assert_spotless(rig);
    assert_int_equal(digest_of(rig), before.live);
    assert_int_equal(snapshot_digest_of(rig, "wed"), before.days[2]);
}

static void each_snapshot_names_a_file_as_it_knew_it(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    rig_snapshot(rig, "mon");
    assert_ok(rig_rename(rig, "dir/big", "moved", 0));
    rig_snapshot(rig, "tue");
    rig_close(rig);
    spoil_chunk(rig, "moved", 1);
    assert_ok(run_check(rig, 0));
    assert_string_equal(assert_found(DFS_LOST_BYTES, "/moved")->snapshots, "");
    assert_string_equal(assert_found(DFS_DAMAGED_SNAPSHOT, "/moved")->snapshots, "tue ");
    assert_string_equal(assert_found(DFS_DAMAGED_SNAPSHOT, "/dir/big")->snapshots, "mon ");
    assert_null(find(DFS_NOTE_SOUND_VERSION, NULL));
}

static void a_damaged_file_is_told_its_latest_sound_version(void **state)
{
    struct rig *rig = *state;
    make_history(rig);
    spoil_chunk(rig, "diary", 0);
    assert_ok(run_check(rig, 0));
    assert_string_equal(assert_found(DFS_NOTE_SOUND_VERSION, "/diary")->snapshots, "wed ");
    spoil_snapshot_chunk(rig, "wed", "diary", 2);
    assert_ok(run_repair(rig, 0));
    assert_string_equal(assert_found(DFS_NOTE_SOUND_VERSION, "/diary")->snapshots, "tue ");
    assert_int_equal(found.result.counts[DFS_NOTE_SOUND_VERSION], 1);
}

static void a_segment_that_comes_back_after_a_repair_heals_its_snapshots(void **state)
{
    struct rig *rig = *state;
    make_history(rig);
    struct digests before = digests_of(rig);
    struct dfs_array items = snapshot_pages_of(rig, "tue");
    struct dfs_segment_id top = ((struct dfs_map_item *)items.items)->ref.addr.segment;
    free(items.items);
    const struct dfs_path files[] = {snapshot_chunk_of(rig, "tue", "diary", 0).file,
                                     dfs_segment_path(top, DFS_TWIN_A), dfs_segment_path(top, DFS_TWIN_B)};
    struct sim *backup = sim_clone(rig->sim);
    for (size_t i = 0; i < DFS_COUNT(files); i++)
        sim_delete(rig->sim, files[i].text);
    sim_delete(rig->sim, "head.bak"); /* This gives the repair something to do. */
    assert_ok(run_repair(rig, 0));
    assert_true(found.result.repaired);
    assert_string_equal(assert_found(DFS_DAMAGED_SNAPSHOT, files[0].text)->snapshots, "tue ");
    for (size_t i = 0; i < DFS_COUNT(files); i++) {
        assert_false(sim_exists(rig->sim, files[i].text));
        sim_copy_file(rig->sim, backup, files[i].text);
    }
    sim_free(backup);
    assert_spotless(rig);
    assert_snapshots_as(rig, &before);
}

static void a_bad_sector_is_no_reason_to_delete_a_snapshot(void **state)
{
    struct rig *rig = *state;
    make_history(rig);
    struct stored chunk = snapshot_chunk_of(rig, "tue", "diary", 0);
    sim_break(rig->sim, chunk.file.text, chunk.off, 1);
    assert_ok(run_check(rig, 0));
    assert_string_equal(assert_found(DFS_UNREADABLE, "/diary")->snapshots, "tue ");
    struct dfs_array items = snapshot_pages_of(rig, "mon");
    struct dfs_block_addr top = ((struct dfs_map_item *)items.items)->ref.addr;
    free(items.items);
    for (enum dfs_segment_kind twin = DFS_TWIN_A; twin <= DFS_TWIN_B; twin++)
        sim_break(rig->sim, dfs_segment_path(top.segment, twin).text, (size_t)top.block * DFS_PAGE_SIZE, 1);
    assert_ok(run_check(rig, 0));
    assert_true(is_named(DFS_UNREADABLE, "mon"));
    assert_null(find(DFS_DAMAGED_SNAPSHOT, NULL));
}

/* The crash leaves the segments without checksums, so only the snapshot's map can show the damage. */
static void any_block_of_a_snapshot_is_healed_from_its_twin(void **state)
{
    struct rig *rig = *state;
    rig->options.sizes.meta_segment = DFS_MIB;
    rig_open(rig);
    rig_put(rig, "diary", DAY_LEN, 1);
    rig_snapshot(rig, "mon");
    assert_ok(rig_unlink(rig, "diary"));
    rig_snapshot(rig, "tue");
    rig_kill(rig);
    uint64_t digest = snapshot_digest_of(rig, "mon");
    struct dfs_array items = snapshot_pages_of(rig, "mon");
    for (size_t i = 0; i < items.count; i++) {
        const struct dfs_map_item *item = (struct dfs_map_item *)items.items + i;
        struct rig copy;
        rig_like(&copy, rig, sim_clone(rig->sim));
        struct dfs_path twin = spoil_twin(copy.sim, item, i % 2);
        assert_repairs(&copy, 0);
        assert_found(DFS_BAD_TWIN, twin.text);
        spoil_twin(copy.sim, item, !(i % 2));
        assert_int_equal(snapshot_digest_of(&copy, "mon"), digest);
        rig_free(&copy);
    }
    free(items.items);
}

/* The snapshot is made of a store with a flaw, which is then undone, as a fault of dynafs might have it. */
static void a_flaw_in_a_snapshot_is_found_by_the_few_pages_that_differ(void **state)
{
    static const char *const flaws[][2] = {
        {"UPDATE inode SET nlink = 5 WHERE nlink = 2 AND stored",
         "UPDATE inode SET nlink = 2 WHERE nlink = 5"},
        {"UPDATE inode SET stored = 1 WHERE stored = 5000",
         "UPDATE inode SET stored = 5000 WHERE stored = 1"},
        {"UPDATE entry SET ino = ino + 9000 WHERE name = CAST('link' AS BLOB)",
         "UPDATE entry SET ino = ino - 9000 WHERE ino > 9000"},
        {"UPDATE entry SET name = x'2e2e' WHERE name = CAST('link' AS BLOB)",
         "UPDATE entry SET name = x'61' WHERE name = x'2e2e'"},
        {"UPDATE inode SET parent = 1 WHERE mode = 0x41e8",
         "UPDATE inode SET parent = 2 WHERE mode = 0x41e8"},
        {"UPDATE symlink SET target = x'61'", "UPDATE symlink SET target = x'616263'"},
    };
    struct rig *rig = *state;
    rig_open(rig);
    for (unsigned i = 0; i < 400; i++) {
        char name[200];
        snprintf(name, sizeof name, "%0190u", i);
        rig_make(rig, name, S_IFREG | 0600);
    }
    rig_close(rig);
    for (size_t i = 0; i < DFS_COUNT(flaws); i++) {
        struct rig copy;
        rig_like(&copy, rig, sim_clone(rig->sim));
        run_sql(&copy, flaws[i][0]);
        rig_open(&copy);
        rig_snapshot(&copy, "mon");
        rig_close(&copy);
        run_sql(&copy, flaws[i][1]);
        assert_ok(run_check(&copy, 0));
        assert_true(is_named(DFS_DAMAGED_SNAPSHOT, "mon"));
        assert_int_equal(found.result.damage, found.result.counts[DFS_DAMAGED_SNAPSHOT]);
        rig_free(&copy);
    }
}

static void a_catalog_that_lacks_a_segment_is_counted_again(void **state)
{
    struct rig *rig = *state;
    make_history(rig);
    struct digests before = digests_of(rig);
    rig_open(rig);
    struct dfs_catalog *old = dfs_pages_catalog(rig->fs->pages), *new;
    struct dfs_array entries = {0}, runs = {0};
    assert_ok(
        dfs_array_append(&entries, old->entries.items, old->entries.count, sizeof(struct dfs_catalog_entry)));
    for (size_t i = 0; i < old->runs.count; i++) {
        const struct dfs_catalog_run *run = (struct dfs_catalog_run *)old->runs.items + i;
        assert_ok(run->use.data ? 0 : dfs_array_push(&runs, run));
    }
    assert_ok(dfs_catalog_new(&new, entries, runs));
    assert_ok(dfs_volume_commit_catalog(rig->volume, new, false));
    dfs_catalog_release(old);
    dfs_catalog_release(new);
    rig_kill(rig);
    assert_repairs(rig, 0);
    assert_found(DFS_BAD_COUNT, NULL);
    assert_snapshots_as(rig, &before);
}

static void harm_at_random(struct sim *sim, uint64_t *dice)
{
    size_t count;
    struct sim_file *files = sim_files(sim, &count), *file;
    do
        file = &files[rig_roll(dice) % count];
    while (!file->len || !strchr(file->path, '-') || !strchr(file->path, '/'));
    size_t off = rig_roll(dice) % file->len;
    unsigned harm = rig_roll(dice) % 6;
    if (harm == 0)
        sim_delete(sim, file->path);
    else if (harm == 1)
        sim_cut(sim, file->path, off);
    else
        sim_flip(sim, file->path, off, harm);
    char *last = file->path + strlen(file->path) - 1;
    if (harm >= 3 && last[-1] == '.') {
        *last ^= 'a' ^ 'b';
        if (sim_exists(sim, file->path))
            sim_zero(sim, file->path, off, 64);
    }
    free(files);
}

/* Returns how many snapshots the checker called damaged. */
static unsigned assert_verdicts_are_true(struct rig *rig, const struct digests *before)
{
    unsigned damaged = 0;
    rig->options.read_only = true;
    rig_open(rig);
    rig->options.read_only = false;
    for (unsigned day = 0; day < DAYS; day++) {
        uint64_t digest = 0;
        int err = rig_try_snapshot_digest(&digest, rig, days[day]);
        assert_int_not_equal(err, -ENOENT);
        assert_true(err ? is_named(DFS_DAMAGED_SNAPSHOT, days[day]) : digest == before->days[day]);
        damaged += is_named(DFS_DAMAGED_SNAPSHOT, days[day]);
    }
    rig_close(rig);
    return damaged;
}

/* Whatever the damage, a snapshot that is not named reads whole after the repair, and deleting those that are
 * named leaves a volume that one more repair makes spotless. */
static void seeded_damage_costs_only_the_snapshots_that_are_named(void **state)
{
    struct rig *rig = *state;
    make_history(rig);
    struct digests before = digests_of(rig);
    unsigned spared = 0, hit = 0;
    for (uint64_t seed = 0; seed < 60; seed += RIG_STRIDE) {
        struct rig copy;
        uint64_t dice = seed;
        if (getenv("RIG_LOG"))
            fprintf(stderr, "seed %u\n", (unsigned)seed);
        rig_like(&copy, rig, sim_clone(rig->sim));
        for (uint64_t left = 1 + seed % 2; left; left--)
            harm_at_random(copy.sim, &dice);
        if (run_repair(&copy, 0))
            fail_msg("seed %u: %s", (unsigned)seed, found.error.text);
        assert_int_equal(found.result.remaining, found.result.remaining_in_snapshots);
        unsigned damaged = assert_verdicts_are_true(&copy, &before);
        assert_int_equal(damaged != 0, found.result.remaining != 0);
        hit += damaged != 0;
        spared += !damaged;
        delete_damaged_snapshots(&copy);
        assert_repairs(&copy, 0);
        rig_free(&copy);
    }
    assert_true(hit > 1 && spared > 1);
}

static void keep_state(void *states, struct sim *sim, enum sim_call call, const char *path)
{
    /* Most of the calls come in long runs that are alike. */
    if (call != SIM_RENAME && !strstr(path, ".healed") && sim_count(sim, SIM_CHANGES) % 5)
        return;
    if (call == SIM_APPEND && sim_count(sim, SIM_CHANGES) % 5)
        return;
    size_t count = ((struct dfs_array *)states)->count;
    struct sim *cut = count % 3 ? sim_power_cut(sim, count) : sim_clone(sim);
    assert_ok(dfs_array_append(states, &cut, 1, sizeof(struct sim *)));
}

/* This one heals a snapshot's twin, salvages the live store, and empties a segment that snapshots share. */
static void a_repair_may_be_cut_anywhere(void **state)
{
    struct rig *rig = *state;
    make_history(rig);
    struct digests before = digests_of(rig);
    struct dfs_array items = snapshot_pages_of(rig, "mon"), states = {0};
    struct stored shared = chunk_of(rig, "twin", 0);
    run_sql(rig, "UPDATE counters SET inodes = 1");
    spoil_twin(rig->sim, items.items, DFS_TWIN_A);
    free(items.items);
    size_t len;
    free(sim_read(rig->sim, shared.file.text, &len));
    sim_flip(rig->sim, shared.file.text, len - 1, 0);

    sim_set_hook(rig->sim, keep_state, &states);
    assert_repairs(rig, 0);
    sim_set_hook(rig->sim, NULL, NULL);
    assert_true(find(DFS_BAD_TWIN, NULL) && find(DFS_BAD_COUNT, NULL) && find(DFS_BAD_CHECKSUM, NULL));
    assert_true(states.count > 25);
    for (size_t i = 0; i < states.count; i++) {
        struct rig cut;
        rig_like(&cut, rig, ((struct sim **)states.items)[i]);
        if (i % RIG_STRIDE == 0) {
            assert_repairs(&cut, 0);
            assert_int_equal(digest_of(&cut), before.live);
            assert_snapshots_as(&cut, &before);
        }
        rig_free(&cut);
    }
    free(states.items);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sample_test(each_stored_chunk_is_verified_once_and_none_is_a_stray),
        sample_test(a_loss_names_the_snapshots_that_share_it_and_outlasts_a_repair),
        sample_test(each_snapshot_names_a_file_as_it_knew_it),
        sample_test(a_damaged_file_is_told_its_latest_sound_version),
        sample_test(a_segment_that_comes_back_after_a_repair_heals_its_snapshots),
        sample_test(a_bad_sector_is_no_reason_to_delete_a_snapshot),
        sample_test(any_block_of_a_snapshot_is_healed_from_its_twin),
        sample_test(a_flaw_in_a_snapshot_is_found_by_the_few_pages_that_differ),
        sample_test(a_catalog_that_lacks_a_segment_is_counted_again),
        sample_test(seeded_damage_costs_only_the_snapshots_that_are_named),
        sample_test(a_repair_may_be_cut_anywhere),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
