/* Each duty of a repair. */
#include <inttypes.h>

#include "tests/check/harm.h"

static void a_healed_twin_can_stand_in_for_the_other(void **state)
{
    struct rig *rig = *state;
    uint64_t digest = digest_of(rig);
    struct dfs_map_item inodes = page_of(rig, "inode"), extents = page_of(rig, "extent");
    struct dfs_path a = spoil_twin(rig->sim, &inodes, DFS_TWIN_A),
                    b = spoil_twin(rig->sim, &extents, DFS_TWIN_B);
    assert_repairs(rig, 0);
    assert_found(DFS_BAD_TWIN, a.text);
    assert_found(DFS_BAD_TWIN, b.text);
    inodes = page_of(rig, "inode");
    extents = page_of(rig, "extent");
    spoil_twin(rig->sim, &inodes, DFS_TWIN_B);
    spoil_twin(rig->sim, &extents, DFS_TWIN_A);
    assert_int_equal(digest_of(rig), digest);
}

static void both_heads_and_a_header_can_be_lost_at_once(void **state)
{
    struct rig *rig = *state;
    uint64_t digest = digest_of(rig);
    sim_delete(rig->sim, "head");
    sim_flip(rig->sim, "head.bak", 30, 1);
    sim_delete(rig->sim, "header");
    assert_repairs(rig, 0);
    assert_int_equal(found.result.damage, 3);
    assert_found(DFS_BAD_HEADER, "header");
    assert_int_equal(digest_of(rig), digest);
}

static void lost_chunks_become_holes_and_nothing_else_changes(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    struct dfs_inode before = rig_stat(rig, "dir/big");
    rig_close(rig);
    spoil_chunk(rig, "dir/big", 7);
    spoil_chunk(rig, "dir/big", BIG_LEN / CHUNK);
    assert_repairs(rig, 0);
    assert_int_equal(found.result.counts[DFS_LOST_BYTES], 2);
    assert_lost("/dir/big", 7 * CHUNK, CHUNK);
    assert_lost("/dir/big", BIG_LEN - 100, 100);
    rig_open(rig);
    assert_holds_all_but_losses(rig, "dir/big", BIG_LEN, BIG_SEED);
    assert_holds(rig, "twin", SMALL_LEN, SMALL_SEED);
    struct dfs_inode after = rig_stat(rig, "dir/big");
    assert_int_equal(after.stored, before.stored - CHUNK - 100);
    assert_memory_equal(&after.mtime, &before.mtime, sizeof after.mtime);
}

static void rot_in_dead_bytes_loses_nothing(void **state)
{
    struct rig *rig = *state;
    spoil_chunk(rig, "dir/big", 0);
    rig_open(rig);
    assert_ok(rig_write(rig, rig_stat(rig, "dir/big").ino, CHUNK, 0, BIG_SEED));
    rig_close(rig);
    assert_repairs(rig, 0);
    assert_found(DFS_BAD_CHECKSUM, NULL);
    assert_int_equal(found.result.damage, 1);
    rig_open(rig);
    assert_holds(rig, "dir/big", BIG_LEN, BIG_SEED);
}

static struct {
    const struct dfs_storage_ops *usual;
    struct dfs_path file;
    int err;
} refusal;

static int open_or_refuse(struct dfs_storage *storage, struct dfs_handle **file, const char *path)
{
    return strcmp(path, refusal.file.text) == 0 ? refusal.err : refusal.usual->open(storage, file, path);
}

static void repair_while_refused(struct rig *rig, struct dfs_path file, int err)
{
    struct dfs_storage *storage = sim_storage(rig->sim);
    struct dfs_storage_ops ops = *storage->ops;
    ops.open = open_or_refuse;
    refusal.usual = storage->ops;
    refusal.file = file;
    refusal.err = err;
    storage->ops = &ops;
    run_repair(rig, 0);
    storage->ops = refusal.usual;
}

static void chunks_that_the_disk_will_not_read_are_not_given_up(void **state)
{
    struct rig *rig = *state;
    uint64_t digest = digest_of(rig);
    repair_while_refused(rig, chunk_of(rig, "twin", 0).file, -EIO);
    assert_ok(found.err);
    assert_int_equal(assert_found(DFS_UNREADABLE, "/dir/sub/small")->len, SMALL_LEN);
    assert_true(found.result.remaining > 0);
    assert_repairs(rig, 0);
    assert_int_equal(digest_of(rig), digest);
}

static void a_file_that_is_closed_to_the_user_is_no_damage(void **state)
{
    struct rig *rig = *state;
    const struct dfs_path files[] = {chunk_of(rig, "twin", 0).file,
                                     {"header.bak"},
                                     {"head"},
                                     dfs_segment_path(page_of(rig, "inode").ref.addr.segment, DFS_TWIN_B)};
    for (size_t i = 0; i < DFS_COUNT(files); i++) {
        repair_while_refused(rig, files[i], -EACCES);
        assert_int_equal(found.err, -EACCES);
        assert_says(&found.error, files[i].text);
        assert_true(!found.count && !found.result.repaired);
    }
}

static struct dfs_path waif(uint64_t ino, const char *below)
{
    struct dfs_path path;
    snprintf(path.text, sizeof path.text, "lost+found/#%" PRIu64 "%s", ino, below);
    return path;
}

static void orphans_go_to_lost_and_found_with_all_beneath_them(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    uint64_t sub = rig_stat(rig, "dir/sub").ino, big = rig_stat(rig, "dir/big").ino;
    rig_close(rig);
    run_sql(rig, "DELETE FROM entry WHERE name = CAST('sub' AS BLOB)");
    assert_repairs(rig, 0);
    assert_found(DFS_ORPHAN, NULL);
    run_sql(rig, "DELETE FROM entry WHERE name = CAST('big' AS BLOB)");
    assert_repairs(rig, 0);
    rig_open(rig);
    assert_int_equal(rig_stat(rig, "lost+found").mode, S_IFDIR | 0700);
    assert_holds(rig, waif(sub, "/small").text, SMALL_LEN, SMALL_SEED);
    assert_holds(rig, waif(big, "").text, BIG_LEN, BIG_SEED);
}

static void a_users_file_named_lost_and_found_stays(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    rig_put(rig, "lost+found", 100, 9);
    rig_close(rig);
    run_sql(rig, "DELETE FROM entry WHERE name = CAST('big' AS BLOB)");
    assert_repairs(rig, 0);
    assert_int_equal(found.result.inodes, 8);
    rig_open(rig);
    assert_holds(rig, "lost+found", 100, 9);
}

#define INO(name) "(SELECT ino FROM entry WHERE name = CAST('" name "' AS BLOB))"

static void every_flaw_in_the_rows_is_found_and_mended(void **state)
{
    static const struct {
        const char *statement;
        enum dfs_problem_kind kind;
        bool harmless; /* The tree is as it was afterwards. */
    } flaws[] = {
        {"UPDATE counters SET next_ino = 2", DFS_BAD_COUNT, true},
        {"UPDATE counters SET inodes = 99", DFS_BAD_COUNT, true},
        {"UPDATE inode SET nlink = 7", DFS_BAD_COUNT, true},
        {"UPDATE inode SET stored = 1 WHERE stored", DFS_BAD_COUNT, true},
        {"UPDATE inode SET size = 1 WHERE ino = " INO("link"), DFS_BAD_COUNT, true},
        {"UPDATE segment SET live = live + 1", DFS_BAD_COUNT, true},
        {"DELETE FROM segment", DFS_BAD_COUNT, true},
        {"UPDATE entry SET cookie = 3", DFS_BAD_TREE, true},
        {"UPDATE inode SET parent = 1 WHERE ino = " INO("sub"), DFS_BAD_TREE, true},
        {"UPDATE inode SET has_xattrs = 0", DFS_BAD_TREE, true},
        {"UPDATE inode SET size = 10 WHERE stored", DFS_BAD_TREE, true},
        {"INSERT INTO symlink VALUES(1, x'61')", DFS_BAD_TREE, true},
        {"INSERT INTO xattr VALUES(999, x'61', x'')", DFS_BAD_TREE, true},
        {"INSERT INTO entry VALUES(1, x'61', " INO("sub") ", 900)", DFS_BAD_TREE, true},
        {"INSERT INTO entry VALUES(1, x'61', 999, 900)", DFS_LOST_FILE, true},
        {"UPDATE entry SET parent = " INO("sub") " WHERE ino = " INO("dir"), DFS_BAD_TREE, false},
        {"UPDATE inode SET chunk_size = 0 WHERE ino = " INO("big"), DFS_LOST_FILE, false},
        {"UPDATE extent SET tags = x'00' WHERE first = 0", DFS_LOST_BYTES, false},
        {"INSERT INTO extent SELECT id + 900, ino, first, last, len, segment, mount, off, suite, nonce, tags"
         " FROM extent WHERE first = 0",
         DFS_BAD_TREE, false},
        {"DELETE FROM symlink", DFS_LOST_FILE, false},
        {"DELETE FROM inode WHERE ino = " INO("dir"), DFS_LOST_ATTRIBUTES, false},
    };
    struct rig *rig = *state, copy;
    uint64_t digest = digest_of(rig);
    for (size_t i = 0; i < DFS_COUNT(flaws); i++) {
        rig_like(&copy, rig, sim_clone(rig->sim));
        run_sql(&copy, flaws[i].statement);
        assert_repairs(&copy, 0);
        if (!find(flaws[i].kind, NULL) || (digest_of(&copy) == digest) != flaws[i].harmless)
            fail_msg("%s: gave \"%s\"", flaws[i].statement, found.result.first.text);
        rig_free(&copy);
    }
}

/* Each file of `model` whose name holds the mount's id. */
static void assert_files_kept(struct sim *sim, struct sim *model, uint64_t mount)
{
    char id[17];
    snprintf(id, sizeof id, "%016" PRIx64, mount);
    size_t count, kept = 0;
    struct sim_file *files = sim_files(model, &count);
    for (size_t i = 0; i < count; i++) {
        if (!strstr(files[i].path, id))
            continue;
        assert_true(is_kept(sim, model, files[i].path) && !sim_exists(sim, files[i].path));
        kept++;
    }
    assert_true(kept > 0);
    free(files);
}

static void unknown_segments_are_set_aside_and_never_deleted(void **state)
{
    struct rig *rig = *state, newer;
    rig_like(&newer, rig, sim_clone(rig->sim));
    rig_open(&newer);
    rig_put(&newer, "new", BIG_LEN, 7);
    uint64_t mount = rig_status(&newer).pages.mount;
    rig_close(&newer);
    struct sim *data = sim_new();
    merge_files(data, newer.sim, "data/");
    uint64_t before = rig_stored(rig->sim, "data/"), arrived = rig_stored(data, "data/") - before;
    /* A sync service brings them back, and the first that were set aside must not be replaced. */
    for (unsigned round = 1; round <= 2; round++) {
        merge_files(rig->sim, data, "data/");
        assert_repairs(rig, 0);
        assert_found(DFS_NOTE_UNKNOWN_SEGMENT, NULL);
        assert_files_kept(rig->sim, data, mount);
        assert_int_equal(rig_stored(rig->sim, "data/"), before + round * arrived);
    }
    sim_free(data);
    rig_free(&newer);
}

static void a_fork_is_settled_only_by_choosing_a_line(void **state)
{
    struct rig *rig = *state, copy;
    struct fork fork = make_fork(rig);
    assert_ok(run_repair(rig, 0));
    assert_false(found.result.repaired);
    assert_int_equal(found.result.line, fork.lines[1]);
    assert_int_equal(assert_found(DFS_FORK, NULL)->line, fork.lines[0]);
    assert_int_equal(run_repair(rig, 0x1234), -ENOLINK);
    assert_says(&found.error, "0000000000001234");
    for (unsigned side = 0; side < 2; side++) {
        rig_like(&copy, rig, sim_clone(rig->sim));
        assert_repairs(&copy, fork.lines[side]);
        assert_int_equal(found.result.damage, 1);
        assert_files_kept(copy.sim, rig->sim, fork.lines[!side]);
        rig_open(&copy);
        assert_int_equal(rig_digest(&copy), fork.digests[side]);
        rig_free(&copy);
    }
}

static void commits_that_never_arrived_are_reported_as_lost(void **state)
{
    struct rig *rig = *state, newer;
    uint64_t digest = digest_of(rig);
    rig_like(&newer, rig, sim_clone(rig->sim));
    rig_open(&newer);
    rig_put(&newer, "new", SMALL_LEN, 7);
    rig_close(&newer);
    merge_files(rig->sim, newer.sim, "head");
    assert_repairs(rig, 0);
    assert_found(DFS_LOST_COMMITS, NULL);
    assert_int_equal(digest_of(rig), digest);
    rig_free(&newer);
}

static void a_segment_that_may_be_here_under_another_name_is_not_given_up(void **state)
{
    struct rig *rig = *state;
    struct dfs_path file = chunk_of(rig, "dir/big", 0).file;
    char draft[SIM_PATH_LEN];
    snprintf(draft, sizeof draft, "data/00/.%s.icloud", strrchr(file.text, '/') + 1);
    sim_replace(rig->sim, draft, "", 0);
    sim_delete(rig->sim, file.text);
    assert_int_equal(run_repair(rig, 0), -EEXIST);
    assert_false(found.result.repaired);
    assert_says(&found.error, draft);
    sim_delete(rig->sim, draft);
    assert_repairs(rig, 0);
}

static void without_any_commit_nothing_is_changed(void **state)
{
    struct rig *rig = *state, bare;
    rig_like(&bare, rig, sim_new());
    merge_files(bare.sim, rig->sim, "head");
    merge_files(bare.sim, rig->sim, "data/");
    assert_int_equal(run_repair(&bare, 0), -ENOLINK);
    assert_says(&found.error, "backup");
    assert_false(found.result.repaired);
    rig_free(&bare);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sample_test(a_healed_twin_can_stand_in_for_the_other),
        sample_test(both_heads_and_a_header_can_be_lost_at_once),
        sample_test(lost_chunks_become_holes_and_nothing_else_changes),
        sample_test(rot_in_dead_bytes_loses_nothing),
        sample_test(chunks_that_the_disk_will_not_read_are_not_given_up),
        sample_test(a_file_that_is_closed_to_the_user_is_no_damage),
        sample_test(orphans_go_to_lost_and_found_with_all_beneath_them),
        sample_test(a_users_file_named_lost_and_found_stays),
        sample_test(every_flaw_in_the_rows_is_found_and_mended),
        sample_test(unknown_segments_are_set_aside_and_never_deleted),
        sample_test(a_fork_is_settled_only_by_choosing_a_line),
        sample_test(commits_that_never_arrived_are_reported_as_lost),
        sample_test(a_segment_that_may_be_here_under_another_name_is_not_given_up),
        sample_test(without_any_commit_nothing_is_changed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
