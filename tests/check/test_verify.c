/* Checks that change nothing, with the key and without it. */
#include "tests/check/harm.h"

static void a_sound_volume_has_every_byte_verified(void **state)
{
    struct rig *rig = *state;
    assert_ok(run_check(rig, 0));
    assert_int_equal(found.count, 0);
    assert_int_equal(found.result.inodes, 6);
    assert_int_equal(found.result.verified_bytes, BIG_LEN + SMALL_LEN);
    rig->options.read_only = true;
    rig_open(rig);
    struct dfs_pages_status status = rig_status(rig).pages;
    assert_int_equal(found.result.generation, status.generation);
    assert_memory_equal(&found.result.hash, &status.hash, sizeof status.hash);
}

static void damaged_files_are_named_with_their_ranges(void **state)
{
    struct rig *rig = *state;
    const uint64_t chunks[] = {0, 20, 21, 22, BIG_LEN / CHUNK};
    for (size_t i = 0; i < DFS_COUNT(chunks); i++)
        spoil_chunk(rig, "dir/big", chunks[i]);
    spoil_chunk(rig, "twin", 1);
    for (unsigned on_gpu = 0; on_gpu < 2; on_gpu++) {
        rig->options.engine = on_gpu ? rig_gpu() : rig_cpu();
        assert_ok(run_check(rig, 0));
        assert_int_equal(found.result.counts[DFS_LOST_BYTES], 4);
        assert_lost("/dir/big", 0, CHUNK);
        assert_lost("/dir/big", 20 * CHUNK, 3 * CHUNK);
        assert_lost("/dir/big", BIG_LEN - 100, 100);
        assert_lost("/dir/sub/small", CHUNK, SMALL_LEN - CHUNK);
        assert_int_equal(found.result.verified_bytes, BIG_LEN - 3 * CHUNK - 100);
    }
}

/* Enough data for several workers, in the smallest chunks and the largest. */
static void every_cipher_and_chunk_size_has_its_tags_verified(void **state)
{
    (void)state;
    const enum dfs_cipher_id ciphers[] = {DFS_CIPHER_MEAA, DFS_CIPHER_GCM, DFS_CIPHER_MEAA_BARE};
    for (unsigned i = 0; i < 2 * DFS_COUNT(ciphers); i++) {
        struct rig rig;
        uint32_t chunk_size = i % 2 ? DFS_MIB : CHUNK;
        rig_format(&rig, dfs_cipher_by_id(ciphers[i / 2]), chunk_size);
        rig.options.sizes.data_segment = 2 * DFS_MIB;
        rig_open(&rig);
        uint64_t ino = rig_make(&rig, "file", S_IFREG | 0600);
        for (unsigned part = 0; part < 3; part++)
            assert_ok(rig_write(&rig, ino, DFS_MIB, part * DFS_MIB, part));
        rig_close(&rig);
        spoil_chunk(&rig, "file", DFS_MIB / chunk_size);
        assert_ok(run_check(&rig, 0));
        assert_lost("/file", DFS_MIB, chunk_size);
        assert_int_equal(found.result.verified_bytes, 3 * DFS_MIB - chunk_size);
        rig_free(&rig);
    }
}

static bool is_vital(const char *path)
{
    return strncmp(path, "head", 4) == 0 || strncmp(path, "meta/", 5) == 0 || strncmp(path, "data/", 5) == 0;
}

static bool is_reported(const char *file)
{
    for (size_t i = 0; i < found.count; i++) {
        if (strcmp(found.items[i].file, file) == 0)
            return true;
    }
    return false;
}

enum harm { FLIP, ZERO, CUT, DELETE, HARMS };

static void do_harm(struct sim *sim, const struct sim_file *file, enum harm harm)
{
    if (harm == FLIP)
        sim_flip(sim, file->path, file->len / 2, 0);
    else if (harm == ZERO)
        sim_zero(sim, file->path, 0, CHUNK);
    else if (harm == CUT)
        sim_cut(sim, file->path, file->len / 2);
    else
        sim_delete(sim, file->path);
}

static void harm_to_any_stored_file_is_found_and_repaired(void **state)
{
    struct rig *rig = *state, copy;
    uint64_t digest = digest_of(rig);
    size_t count;
    struct sim_file *files = sim_files(rig->sim, &count);
    for (size_t i = 0; i < count * HARMS; i++) {
        const struct sim_file *file = &files[i / HARMS];
        if (!is_vital(file->path))
            continue;
        rig_like(&copy, rig, sim_clone(rig->sim));
        do_harm(copy.sim, file, i % HARMS);
        assert_repairs(&copy, 0);
        assert_true(found.result.damage && is_reported(file->path));
        bool is_data = *file->path == 'd';
        assert_int_equal(found.result.counts[DFS_LOST_BYTES] != 0, is_data);
        assert_int_equal(digest_of(&copy) != digest, is_data);
        rig_open(&copy);
        assert_holds_all_but_losses(&copy, "dir/big", BIG_LEN, BIG_SEED);
        assert_holds_all_but_losses(&copy, "dir/sub/small", SMALL_LEN, SMALL_SEED);
        rig_free(&copy);
    }
    free(files);
}

static void rot_in_any_stored_file_is_found_without_the_key(void **state)
{
    struct rig *rig = *state, copy;
    assert_ok(run_without_key(rig));
    assert_int_equal(found.count, 0);
    size_t count;
    struct sim_file *files = sim_files(rig->sim, &count);
    for (size_t i = 0; i < count * HARMS; i++) {
        const struct sim_file *file = &files[i / HARMS];
        enum harm harm = i % HARMS;
        if (!is_vital(file->path))
            continue;
        rig_like(&copy, rig, sim_clone(rig->sim));
        do_harm(copy.sim, file, harm);
        assert_ok(run_without_key(&copy));
        assert_true(found.result.damage == 1 && is_reported(file->path));
        rig_free(&copy);
    }
    free(files);
}

static void harm_to_both_twins_is_found_without_the_key(void **state)
{
    struct rig *rig = *state, copy;
    struct dfs_segment_id id = page_of(rig, "inode").ref.addr.segment;
    for (enum harm harm = CUT; harm <= DELETE; harm++) {
        rig_like(&copy, rig, sim_clone(rig->sim));
        sim_delete(copy.sim, "head");
        for (enum dfs_segment_kind twin = DFS_TWIN_A; twin <= DFS_TWIN_B; twin++) {
            struct sim_file file = {.len = 2 * DFS_PAGE_SIZE};
            snprintf(file.path, sizeof file.path, "%s", dfs_segment_path(id, twin).text);
            do_harm(copy.sim, &file, harm);
        }
        assert_ok(run_without_key(&copy));
        assert_found(harm == CUT ? DFS_BAD_TWIN : DFS_MISSING_SEGMENT, dfs_segment_path(id, DFS_TWIN_A).text);
        rig_free(&copy);
    }
}

static void rot_in_a_manifest_is_found_and_repaired(void **state)
{
    struct rig *rig = *state;
    sim_flip(rig->sim, "head", DFS_HEAD_BOX_LEN, 0);
    assert_ok(run_without_key(rig));
    assert_true(found.count == 1 && find(DFS_BAD_HEAD, "head"));
    assert_repairs(rig, 0);
    assert_found(DFS_BAD_HEAD, "head");
}

static void assert_nothing_missed(void *model, struct sim *sim, enum sim_call call, const char *path)
{
    (void)call, (void)path;
    struct rig copy;
    rig_like(&copy, model, sim_power_cut(sim, sim_count(sim, SIM_CHANGES)));
    assert_ok(run_without_key(&copy));
    assert_null(find(DFS_MISSING_SEGMENT, NULL));
    assert_null(find(DFS_BAD_HEAD, NULL));
    rig_free(&copy);
}

static void no_crash_leaves_a_manifest_that_lists_a_deleted_segment(void **state)
{
    struct rig *rig = *state;
    struct stored chunk = chunk_of(rig, "dir/big", 0);
    sim_set_hook(rig->sim, assert_nothing_missed, rig);
    rig_open(rig);
    assert_ok(rig_unlink(rig, "dir/big"));
    rig_close(rig);
    assert_false(sim_exists(rig->sim, chunk.file.text));
    assert_ok(run_without_key(rig));
    assert_int_equal(found.count, 0);
}

static void an_error_that_passes_is_not_blamed_on_a_stored_file(void **state)
{
    struct rig *rig = *state;
    for (unsigned i = 0; i < 4; i++) {
        bool struck = true, lasting = i % 2, with_key = i / 2;
        for (uint64_t after = 0; struck; after++) {
            sim_set_fault(rig->sim, (struct sim_fault){SIM_OPEN | SIM_READ, after,
                                                       lasting ? -ETIMEDOUT : -EIO, lasting});
            int err = with_key ? run_check(rig, 0) : run_without_key(rig);
            struck = sim_fault_hits(rig->sim);
            assert_false(find(DFS_BAD_HEAD, NULL) || find(DFS_BAD_TWIN, NULL) || find(DFS_BAD_CHAIN, NULL) ||
                         find(DFS_LOST_PAGES, NULL) || find(DFS_LOST_COMMITS, NULL) ||
                         find(DFS_BAD_CHECKSUM, NULL));
            assert_true(!struck || !lasting || err || find(DFS_UNREADABLE, NULL));
        }
    }
}

static void a_head_that_only_lags_is_no_damage(void **state)
{
    struct rig *rig = *state;
    struct sim *old = sim_clone(rig->sim);
    rig_open(rig);
    assert_ok(rig_unlink(rig, "dir/big"));
    rig_close(rig);
    sim_copy_file(rig->sim, old, "head.bak");
    sim_free(old);
    for (unsigned with_key = 0; with_key < 2; with_key++) {
        assert_ok(with_key ? run_check(rig, 0) : run_without_key(rig));
        assert_found(DFS_NOTE_LAGGING, "head.bak");
        assert_int_equal(found.result.damage, 0);
    }
}

static void what_a_crash_leaves_is_no_damage(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    uint64_t held = rig_put(rig, "open", SMALL_LEN, 3);
    struct dfs_inode inode;
    assert_ok(dfs_dir_lookup(&inode, rig->fs, DFS_ROOT_INO, "open"));
    assert_int_equal(inode.ino, held);
    assert_ok(rig_unlink(rig, "open"));
    rig_put(rig, "synced", SMALL_LEN, 4);
    rig_sync(rig);
    rig_put(rig, "late", BIG_LEN, 5);
    rig_put(rig, "later", BIG_LEN, 6);
    rig_kill(rig);
    assert_ok(run_without_key(rig));
    assert_int_equal(found.result.damage, 0);
    assert_found(DFS_NOTE_NO_MANIFEST, NULL);
    assert_repairs(rig, 0);
    assert_int_equal(found.result.damage, 0);
    assert_found(DFS_NOTE_UNLINKED, NULL);
    assert_found(DFS_NOTE_UNFINISHED, NULL);
    assert_found(DFS_NOTE_LEFTOVER, NULL);
    assert_ok(run_without_key(rig));
    assert_int_equal(found.count, 0);
    rig_open(rig);
    assert_holds(rig, "synced", SMALL_LEN, 4);
}

static void a_strangers_files_are_noted_and_left_alone(void **state)
{
    struct rig *rig = *state;
    const char *const names[] = {"head (conflict)", "meta/.DS_Store", "data/notes", "data/01/x"};
    for (size_t i = 0; i < DFS_COUNT(names); i++)
        sim_replace(rig->sim, names[i], "x", 1);
    assert_ok(run_repair(rig, 0));
    assert_false(found.result.repaired);
    assert_int_equal(found.count, DFS_COUNT(names));
    for (size_t i = 0; i < DFS_COUNT(names); i++)
        assert_found(DFS_NOTE_UNKNOWN_FILE, names[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sample_test(a_sound_volume_has_every_byte_verified),
        sample_test(damaged_files_are_named_with_their_ranges),
        cmocka_unit_test(every_cipher_and_chunk_size_has_its_tags_verified),
        sample_test(harm_to_any_stored_file_is_found_and_repaired),
        sample_test(rot_in_any_stored_file_is_found_without_the_key),
        sample_test(harm_to_both_twins_is_found_without_the_key),
        sample_test(rot_in_a_manifest_is_found_and_repaired),
        sample_test(no_crash_leaves_a_manifest_that_lists_a_deleted_segment),
        sample_test(an_error_that_passes_is_not_blamed_on_a_stored_file),
        sample_test(a_head_that_only_lags_is_no_damage),
        sample_test(what_a_crash_leaves_is_no_damage),
        sample_test(a_strangers_files_are_noted_and_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
