/* An idle volume joins the pieces that random overwrites have left of a file, and no user can tell. */
#include <linux/falloc.h>

#include "fs/store/extents.h"
#include "tests/core/rig.h"

#define SEGMENT DFS_MIB

enum { CHUNK = DFS_MIN_CHUNK_SIZE, WINDOWS = 4, LEN = WINDOWS * DFS_WINDOW - 1000, CHUNKS = LEN / CHUNK };

struct scattered {
    struct rig rig;
    uint64_t ino;
    uint8_t *bytes;
};

static void scatter(struct scattered *file, const struct dfs_cipher *cipher)
{
    struct rig *rig = &file->rig;
    rig_format(rig, cipher, CHUNK);
    rig->options.sizes.data_segment = SEGMENT;
    rig_open(rig);
    file->ino = rig_put(rig, "file", LEN, 1);
    file->bytes = rig_bytes(LEN, 1);
    uint64_t dice = 1;
    for (unsigned i = 0; i < CHUNKS; i++) {
        size_t off = rig_roll(&dice) % CHUNKS * CHUNK;
        rig_fill(file->bytes + off, CHUNK, dice);
        assert_ok(dfs_file_write(rig->fs, file->ino, file->bytes + off, CHUNK, off));
    }
    rig_sync(rig);
    assert_true(rig_pieces(rig, file->ino) > CHUNKS / 2);
}

static void free_scattered(struct scattered *file)
{
    free(file->bytes);
    rig_free(&file->rig);
}

static void assert_at_rest(struct rig *rig)
{
    uint64_t changes = sim_count(rig->sim, SIM_CHANGES);
    assert_ok(dfs_upkeep_tidy(&rig->upkeep, DFS_TIDY_IDLE));
    assert_int_equal(sim_count(rig->sim, SIM_CHANGES), changes);
}

static void a_scattered_file_is_joined_when_idle_and_nothing_else_changes(void **state)
{
    (void)state;
    for (size_t cipher = 0; dfs_cipher_at(cipher); cipher++) {
        struct scattered file;
        struct rig *rig = &file.rig;
        scatter(&file, dfs_cipher_at(cipher));
        struct dfs_inode before = rig_stat(rig, "file");
        uint64_t tree = rig_digest(rig);
        rig_settle(rig, DFS_TIDY_BUSY);
        assert_true(rig_pieces(rig, file.ino) > CHUNKS / 2);

        rig_settle(rig, DFS_TIDY_IDLE);
        assert_at_rest(rig);
        assert_in_range(rig_pieces(rig, file.ino), 1, WINDOWS);
        assert_in_range(rig_stored(rig->sim, "data/"), LEN, LEN * 13 / 10);
        rig_cut_power(rig, SIM_LOSE_ALL);
        assert_clean(rig);
        rig_open(rig);
        struct dfs_inode after = rig_stat(rig, "file");
        assert_memory_equal(&after.mtime, &before.mtime, sizeof after.mtime);
        assert_memory_equal(&after.ctime, &before.ctime, sizeof after.ctime);
        assert_int_equal(rig_digest(rig), tree);
        assert_in_range(rig_pieces(rig, file.ino), 1, WINDOWS);
        free_scattered(&file);
    }
}

static int keep_place(void *context, const struct dfs_extent *extent)
{
    *(struct dfs_place *)context = extent->place;
    return 0;
}

static void joining_neither_fills_a_hole_nor_seals_a_damaged_chunk_again(void **state)
{
    (void)state;
    enum { HOLE = 5 * CHUNK, DAMAGED = DFS_WINDOW + 7 * CHUNK };
    struct scattered file;
    struct rig *rig = &file.rig;
    scatter(&file, dfs_cipher_by_id(DFS_CIPHER_GCM));
    assert_ok(dfs_file_allocate(rig->fs, file.ino, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, HOLE, CHUNK));
    memset(file.bytes + HOLE, 0, CHUNK);
    struct dfs_inode inode = rig_stat(rig, "file");
    struct dfs_place place;
    assert_ok(dfs_extent_each(rig->fs->store, &inode, DAMAGED / CHUNK, DAMAGED / CHUNK, keep_place, &place));
    sim_flip(rig->sim, dfs_segment_path(place.segment, DFS_DATA).text, place.off, 0);

    size_t pieces = rig_pieces(rig, file.ino);
    rig_settle(rig, DFS_TIDY_IDLE);
    assert_at_rest(rig);
    assert_in_range(rig_pieces(rig, file.ino), pieces / 3, pieces * 2 / 3);
    assert_int_equal(rig_stat(rig, "file").stored, LEN - CHUNK);
    uint8_t byte;
    assert_int_equal(dfs_file_read(&byte, 1, rig->fs, file.ino, DAMAGED), -EIO);
    assert_ok(dfs_file_write(rig->fs, file.ino, file.bytes + DAMAGED, CHUNK, DAMAGED));
    assert_contents(rig, file.ino, file.bytes, LEN);
    free_scattered(&file);
}

static void joining_ends_when_its_file_goes_or_the_disk_fills(void **state)
{
    (void)state;
    for (unsigned removed = 0; removed < 2; removed++) {
        struct scattered file;
        struct rig *rig = &file.rig;
        scatter(&file, dfs_cipher_by_id(DFS_CIPHER_GCM));
        size_t pieces = rig_pieces(rig, file.ino);
        while (rig_pieces(rig, file.ino) > pieces * 3 / 4)
            assert_int_equal(dfs_upkeep_tidy(&rig->upkeep, DFS_TIDY_IDLE), 1);
        assert_true(rig_pieces(rig, file.ino) > pieces / 4);
        if (removed)
            assert_ok(rig_unlink(rig, "file"));
        else
            sim_set_space(rig->sim, sim_used(rig->sim) + 2 * SEGMENT, 0);
        rig_settle(rig, DFS_TIDY_IDLE);
        assert_at_rest(rig);
        assert_in_range(rig_stored(rig->sim, "data/"), 0, removed ? 0 : LEN * 13 / 10);
        if (!removed)
            assert_contents(rig, file.ino, file.bytes, LEN);
        rig_close(rig);
        assert_clean(rig);
        free_scattered(&file);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_scattered_file_is_joined_when_idle_and_nothing_else_changes),
        cmocka_unit_test(joining_neither_fills_a_hole_nor_seals_a_damaged_chunk_again),
        cmocka_unit_test(joining_ends_when_its_file_goes_or_the_disk_fills),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
