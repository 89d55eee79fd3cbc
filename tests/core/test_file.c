/* The contents of files, and promises 1 and 5. */
#include <linux/falloc.h>
#include <unistd.h>

#include "crypto/seam.h"
#include "tests/core/rig.h"
#include "tests/emulator/emulator.h"

enum { CHUNK = DFS_MIN_CHUNK_SIZE, PUNCH = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE };

static void every_length_and_offset_round_a_boundary_reads_back_at_every_chunk_size(void **state)
{
    (void)state;
    enum { MAX_LEN = 2 * DFS_WINDOW + 1 };
    static uint8_t model[MAX_LEN], got[MAX_LEN];
    for (size_t chunk = DFS_MIN_CHUNK_SIZE; chunk <= DFS_MAX_CHUNK_SIZE; chunk *= 2) {
        const size_t edges[] = {
            0, 1, chunk - 1, chunk, chunk + 1, DFS_WINDOW - 1, DFS_WINDOW, DFS_WINDOW + 1, MAX_LEN};
        struct rig rig;
        rig_format(&rig, dfs_cipher_at(0), chunk);
        rig_open(&rig);
        for (size_t i = 0; i < DFS_COUNT(edges); i++)
            rig_put(&rig, (char[]){'a' + i, 0}, edges[i], i);
        rig_remount(&rig);
        for (size_t i = 0; i < DFS_COUNT(edges); i++) {
            assert_holds(&rig, (char[]){'a' + i, 0}, edges[i], i);
            assert_int_equal(rig_stat(&rig, (char[]){'a' + i, 0}).stored, edges[i]);
        }

        uint64_t ino = rig_put(&rig, "patched", MAX_LEN, 0);
        rig_fill(model, MAX_LEN, 0);
        for (size_t i = 0; i < DFS_COUNT(edges) * DFS_COUNT(edges); i++) {
            size_t from = edges[i / DFS_COUNT(edges)], to = edges[i % DFS_COUNT(edges)];
            if (from >= to)
                continue;
            rig_fill(model + from, to - from, i);
            assert_ok(dfs_file_write(rig.fs, ino, model + from, to - from, from));
            from -= from != 0;
            to += to != MAX_LEN;
            assert_int_equal(dfs_file_read(got, to - from, rig.fs, ino, from), to - from);
            assert_ok(memcmp(got, model + from, to - from));
        }
        assert_contents(&rig, ino, model, MAX_LEN);
        rig_free(&rig);
    }
}

static void holes_read_as_zeros_and_take_no_room(void **state)
{
    struct rig *rig = *state;
    uint8_t model[10 * CHUNK] = {0};
    uint64_t ino = rig_make(rig, "file", S_IFREG | 0600);
    rig_fill(model + 2 * CHUNK, 5 * CHUNK, 1);
    assert_ok(dfs_file_write(rig->fs, ino, model + 2 * CHUNK, 5 * CHUNK, 2 * CHUNK));
    assert_ok(dfs_file_allocate(rig->fs, ino, 0, 0, sizeof model));
    assert_int_equal(rig_stat(rig, "file").stored, 5 * CHUNK);

    /* The end of one chunk, two whole ones, and the start of another, which is stored as zeros. */
    assert_ok(dfs_file_allocate(rig->fs, ino, PUNCH, 3 * CHUNK - 100, 2 * CHUNK + 200));
    memset(model + 3 * CHUNK - 100, 0, 2 * CHUNK + 200);
    rig_remount(rig);
    assert_contents(rig, ino, model, sizeof model);
    assert_int_equal(rig_stat(rig, "file").stored, 3 * CHUNK - 100);
    assert_int_equal(rig_status(rig).live_bytes, 3 * CHUNK - 100);
}

static void assert_seeks(struct rig *rig, uint64_t ino, uint64_t from, int whence, int64_t to)
{
    int err = dfs_file_seek(rig->fs, ino, &from, whence);
    assert_int_equal(err ? err : (int64_t)from, to);
}

static void holes_and_blocks_are_right_before_anything_is_stored(void **state)
{
    struct rig *rig = *state;
    const uint64_t far = UINT64_C(1) << 40;
    uint64_t ino = rig_make(rig, "file", S_IFREG | 0600);
    assert_ok(rig_write(rig, ino, 2 * CHUNK, CHUNK, 1));
    assert_ok(rig_write(rig, ino, CHUNK + 5, 2 * CHUNK, 2));
    assert_ok(rig_write(rig, ino, 4, far, 3));
    struct dfs_inode inode = rig_stat(rig, "file");
    assert_int_equal(inode.stored, 0);
    assert_int_equal(inode.promised, 2 * CHUNK + 5 + 4);
    assert_seeks(rig, ino, 0, SEEK_HOLE, 0);
    assert_seeks(rig, ino, 0, SEEK_DATA, CHUNK);
    assert_seeks(rig, ino, CHUNK + 1, SEEK_DATA, CHUNK + 1);
    assert_seeks(rig, ino, CHUNK, SEEK_HOLE, 4 * CHUNK);
    assert_seeks(rig, ino, 4 * CHUNK, SEEK_DATA, far);
    assert_seeks(rig, ino, far, SEEK_HOLE, far + 4);
    assert_seeks(rig, ino, far + 4, SEEK_HOLE, -ENXIO);
    assert_ok(dfs_file_truncate(rig->fs, ino, far));
    assert_seeks(rig, ino, 4 * CHUNK, SEEK_DATA, -ENXIO);
}

static void every_change_of_contents_stamps_the_times(void **state)
{
    struct rig *rig = *state;
    uint64_t ino = rig_put(rig, "file", 3 * CHUNK, 1);
    for (unsigned change = 0; change < 5; change++) {
        struct dfs_inode inode = {0};
        assert_ok(dfs_inode_set(&inode, rig->fs, ino, DFS_SET_MTIME | DFS_SET_CTIME));
        rig_sync(rig);
        assert_int_equal(rig_stat(rig, "file").mtime.tv_sec, 0);
        assert_ok(change == 0  ? rig_write(rig, ino, 1, 0, 1)
                  : change < 3 ? dfs_file_truncate(rig->fs, ino, change * 2 * CHUNK)
                               : dfs_file_allocate(rig->fs, ino, change == 3 ? PUNCH : 0, 0, CHUNK));
        inode = rig_stat(rig, "file");
        assert_true(inode.mtime.tv_sec && inode.ctime.tv_sec);
    }
}

static void a_file_renamed_over_another_is_whole_in_the_commit_that_has_its_name(void **state)
{
    struct rig *rig = *state;
    rig_put(rig, "final", 9000, 1);
    rig_sync(rig);
    rig_put(rig, "draft", 7000, 2);
    assert_ok(rig_rename(rig, "draft", "final", 0));
    assert_true(dfs_upkeep_tidy(&rig->upkeep, DFS_TIDY_BUSY) >= 0);
    rig_cut_power(rig, SIM_LOSE_ALL);
    rig_open(rig);
    assert_holds(rig, "final", 7000, 2);
}

static void cut_bytes_do_not_come_back_in_a_hole(void **state)
{
    struct rig *rig = *state;
    const size_t cuts[] = {0, 1, CHUNK - 1, CHUNK, CHUNK + 1, 3 * CHUNK - 1};
    for (size_t i = 0; i < 2 * DFS_COUNT(cuts); i++) {
        uint8_t model[3 * CHUNK + 1] = {0};
        uint64_t ino = rig_put(rig, "file", 3 * CHUNK, 1);
        rig_fill(model, cuts[i / 2], 1);
        assert_ok(dfs_file_truncate(rig->fs, ino, cuts[i / 2]));
        assert_int_equal(rig_stat(rig, "file").stored, cuts[i / 2]);
        if (i % 2)
            assert_ok(dfs_file_truncate(rig->fs, ino, sizeof model));
        else
            assert_ok(dfs_file_write(rig->fs, ino, "", 1, sizeof model - 1));
        assert_contents(rig, ino, model, sizeof model);
        rig_remount(rig);
        assert_contents(rig, ino, model, sizeof model);
        assert_ok(rig_unlink(rig, "file"));
    }
}

static void a_file_reaches_its_largest_size_and_no_further(void **state)
{
    struct rig *rig = *state;
    uint64_t ino = rig_make(rig, "file", S_IFREG | 0600);
    char got[8];
    assert_ok(dfs_file_write(rig->fs, ino, "end", 3, DFS_MAX_FILE_SIZE - 3));
    assert_int_equal(dfs_file_write(rig->fs, ino, "end", 3, DFS_MAX_FILE_SIZE - 2), -EFBIG);
    assert_int_equal(dfs_file_write(rig->fs, ino, "end", 3, UINT64_MAX), -EFBIG);
    assert_int_equal(dfs_file_truncate(rig->fs, ino, DFS_MAX_FILE_SIZE + 1), -EFBIG);
    assert_int_equal(dfs_file_allocate(rig->fs, ino, 0, 0, DFS_MAX_FILE_SIZE), -ENOSPC);
    assert_int_equal(dfs_file_allocate(rig->fs, ino, FALLOC_FL_COLLAPSE_RANGE, 0, CHUNK), -EOPNOTSUPP);
    assert_int_equal(dfs_file_write(rig->fs, DFS_ROOT_INO, "x", 1, 0), -EISDIR);
    rig_remount(rig);
    assert_int_equal(dfs_file_read(got, sizeof got, rig->fs, ino, DFS_MAX_FILE_SIZE - 4), 4);
    assert_memory_equal(got, "\0end", 4);
    assert_ok(dfs_file_truncate(rig->fs, ino, 0));
    assert_int_equal(rig_status(rig).live_bytes, 0);
}

static int compare_pieces(const void *a, const void *b)
{
    return memcmp(a, b, 16);
}

/* Equal pieces would show equal plaintext, or a nonce that was used twice. Twin B is twin A again. */
static void assert_shows_nothing(struct sim *sim, const char *marker)
{
    struct dfs_array pieces = {0};
    size_t count, len;
    struct sim_file *files = sim_files(sim, &count);
    for (size_t i = 0; i < count; i++) {
        uint8_t *bytes = sim_read(sim, files[i].path, &len);
        assert_null(strstr(files[i].path, marker));
        assert_null(memmem(bytes, len, marker, strlen(marker)));
        assert_null(memmem(bytes, len, "CREATE TABLE", strlen("CREATE TABLE")));
        if (strchr(files[i].path, '/') && !strstr(files[i].path, ".b"))
            assert_ok(dfs_array_append(&pieces, bytes, len / 16, 16));
        free(bytes);
    }
    assert_true(pieces.count > 1000);
    dfs_array_sort(&pieces, 16, compare_pieces);
    for (size_t i = 1; i < pieces.count; i++)
        assert_true(compare_pieces((uint8_t *)pieces.items + 16 * (i - 1), (uint8_t *)pieces.items + 16 * i));
    free(pieces.items);
    free(files);
}

static void no_name_attribute_or_content_shows_in_a_stored_file(void **state)
{
    (void)state;
    static const char marker[] = "TopSecret";
    char text[5 * CHUNK] = {0};
    for (size_t off = 0; off < 3 * CHUNK; off += 16)
        memcpy(text + off, marker, sizeof marker);
    for (size_t i = 0; dfs_cipher_at(i / 2); i++) {
        if (dfs_cipher_at(i / 2)->weak)
            continue;
        struct rig rig;
        rig_format(&rig, dfs_cipher_at(i / 2), CHUNK);
        rig.options.engine = i % 2 ? rig_gpu() : rig_cpu();
        rig_open(&rig);
        uint64_t ino = rig_make(&rig, marker, S_IFREG | 0600), link;
        assert_ok(
            rig_try_make(&link, &rig, "link", &(struct dfs_new_inode){.mode = S_IFLNK, .target = marker}));
        assert_ok(dfs_xattr_set(rig.fs, ino, "user.TopSecret", text, 5000, 0));
        for (unsigned round = 0; round < 3; round++) {
            assert_ok(dfs_file_write(rig.fs, ino, text, sizeof text - 16, 0));
            rig_sync(&rig);
        }
        assert_shows_nothing(rig.sim, marker);
        rig_close(&rig);
        assert_shows_nothing(rig.sim, marker);
        rig_free(&rig);
    }
}

static void no_stored_file_stands_for_a_users_file(void **state)
{
    struct rig *rig = *state;
    size_t before, after;
    free(sim_files(rig->sim, &before));
    for (unsigned i = 0; i < 26; i++)
        rig_put(rig, (char[]){'a' + i, 0}, 1000 + i, i);
    rig_sync(rig);
    free(sim_files(rig->sim, &after));
    assert_int_equal(after, before + 1);
}

static uint64_t sealed_on_gpu(struct dfs_engine *engine)
{
    struct dfs_engine_status status;
    dfs_engine_status(&status, engine);
    return status.gpu_sealed;
}

static void what_a_gpu_wrote_opens_on_the_cpu_and_the_reverse(void **state)
{
    (void)state;
    enum { LEN = 9 * DFS_DEFAULT_CHUNK_SIZE + 5 };
    for (size_t i = 0; dfs_cipher_at(i); i++) {
        struct rig rig;
        rig_format(&rig, dfs_cipher_at(i), DFS_DEFAULT_CHUNK_SIZE);
        rig.options.engine = rig_gpu();
        rig_open(&rig);
        uint64_t before = sealed_on_gpu(rig_gpu());
        rig_put(&rig, "gpu", LEN, 1);
        rig_drain(&rig);
        assert_int_equal(sealed_on_gpu(rig_gpu()) - before, dfs_cipher_at(i)->gpu_suite ? LEN : 0);
        rig.options.engine = rig_cpu();
        rig_remount(&rig);
        assert_holds(&rig, "gpu", LEN, 1);
        rig_put(&rig, "cpu", LEN, 2);
        rig.options.engine = rig_gpu();
        rig_remount(&rig);
        assert_holds(&rig, "cpu", LEN, 2);
        rig_free(&rig);
    }
}

static void a_gpu_that_fails_in_mid_write_costs_no_byte(void **state)
{
    (void)state;
    enum { LEN = 20 * CHUNK + 1 };
    unsigned failures = 0, survivals = 0;
    for (unsigned calls = 0; !survivals; calls++) {
        char why[256];
        struct rig rig;
        struct dfs_engine *engine;
        struct dfs_device *device = dfs_emulator_new();
        assert_ok(dfs_engine_new_on(&engine, why, sizeof why,
                                    &(struct dfs_engine_options){DFS_ENGINE_GPU, .threads = 1}, device));
        rig_format(&rig, dfs_cipher_at(0), CHUNK);
        rig.options.engine = engine;
        rig_open(&rig);
        rig_put(&rig, "before", LEN, 1);
        rig_drain(&rig);
        dfs_emulator_fail_after(device, DFS_FAULT_ERROR, calls);
        rig_put(&rig, "during", LEN, 2);
        rig_drain(&rig);
        *(dfs_engine_gpu(engine) ? &survivals : &failures) += 1;
        assert_holds(&rig, "before", LEN, 1);
        rig.options.engine = rig_cpu();
        rig_remount(&rig);
        assert_holds(&rig, "during", LEN, 2);
        rig_free(&rig);
        dfs_engine_free(engine);
    }
    assert_true(failures >= 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_length_and_offset_round_a_boundary_reads_back_at_every_chunk_size),
        rig_test(holes_read_as_zeros_and_take_no_room),
        rig_test(holes_and_blocks_are_right_before_anything_is_stored),
        rig_test(every_change_of_contents_stamps_the_times),
        rig_test(a_file_renamed_over_another_is_whole_in_the_commit_that_has_its_name),
        rig_test(cut_bytes_do_not_come_back_in_a_hole),
        rig_test(a_file_reaches_its_largest_size_and_no_further),
        cmocka_unit_test(no_name_attribute_or_content_shows_in_a_stored_file),
        rig_test(no_stored_file_stands_for_a_users_file),
        cmocka_unit_test(what_a_gpu_wrote_opens_on_the_cpu_and_the_reverse),
        cmocka_unit_test(a_gpu_that_fails_in_mid_write_costs_no_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
