/* A follower of a folder that someone else updates. */
#include "fs/log/readers.h"
#include "fs/volume/follower.h"
#include "fs/volume/hold.h"
#include "fs/volume/lines.h"
#include "tests/core/rig.h"

enum { MAX_MARKS = 16, PATIENCE = 4 };

static struct {
    struct rig *source, reader;
    struct dfs_follower *follower;
    unsigned moves;
    uint64_t marks[MAX_MARKS]; /* Each is one more than its generation, and 0 is none. */
    bool marking_fails;
    struct dfs_table attributes, contents; /* The inodes that the last move was told of. */
    char names[4096];                      /* And the names, each as " +new" or " -old". */
} world;

static uint64_t *mark_of(uint64_t stored)
{
    for (unsigned i = 0; i < MAX_MARKS; i++) {
        if (world.marks[i] == stored)
            return &world.marks[i];
    }
    return NULL;
}

static int mark(struct dfs_storage *storage, uint64_t generation)
{
    (void)storage;
    if (world.marking_fails)
        return -ENOLCK;
    if (!mark_of(generation + 1))
        *mark_of(0) = generation + 1;
    return 0;
}

static void unmark(struct dfs_storage *storage, uint64_t generation)
{
    (void)storage;
    if (mark_of(generation + 1))
        *mark_of(generation + 1) = 0;
}

static unsigned count_marks(void)
{
    unsigned count = 0;
    for (unsigned i = 0; i < MAX_MARKS; i++)
        count += world.marks[i] != 0;
    return count;
}

static uint64_t generation_of(struct dfs_volume *volume)
{
    return dfs_line_of(volume).newest.generation;
}

static void moved(void *context, struct dfs_volume *volume)
{
    (void)context;
    assert_true(mark_of(generation_of(volume) + 1) && mark_of(generation_of(world.reader.volume) + 1));
    world.reader.volume = volume;
    world.reader.fs = dfs_volume_fs(volume);
    dfs_upkeep_init(&world.reader.upkeep, volume);
    world.moves++;
    dfs_table_clear(&world.attributes, NULL);
    dfs_table_clear(&world.contents, NULL);
    *world.names = '\0';
}

static void hear_inode(void *context, uint64_t ino, bool contents)
{
    (void)context;
    assert_non_null(dfs_table_put(contents ? &world.contents : &world.attributes, ino));
}

static void hear_name(void *context, uint64_t parent, const char *name, bool is_new)
{
    (void)context, (void)parent;
    size_t len = strlen(world.names);
    snprintf(world.names + len, sizeof world.names - len, " %c%s", is_new ? '+' : '-', name);
}

/* Copies the source's files whose paths begin with `prefix`. */
static void send(struct sim *from, const char *prefix)
{
    size_t count;
    struct sim_file *files = sim_files(from, &count);
    for (size_t i = 0; i < count; i++) {
        if (strncmp(files[i].path, prefix, strlen(prefix)) == 0)
            sim_copy_file(world.reader.sim, from, files[i].path);
    }
    free(files);
}

static void fix_commit(struct rig *rig)
{
    struct dfs_hold *hold;
    assert_ok(dfs_hold_take(&hold, rig->volume));
    dfs_hold_release(hold, rig->volume);
}

static void start(void)
{
    fix_commit(world.source);
    rig_like(&world.reader, world.source, sim_clone(world.source->sim));
    world.reader.options.read_only = true;
    rig_open(&world.reader);
    struct dfs_follower_options options = {mark, unmark, moved, {NULL, hear_inode, hear_name}, "copy"};
    assert_ok(dfs_follower_new(&world.follower, world.reader.volume, &options));
}

/* Returns how often it moved. */
static unsigned follow(void)
{
    unsigned before = world.moves;
    for (unsigned i = 0; i < PATIENCE + 1; i++) {
        while (dfs_follower_step(world.follower))
            continue;
    }
    assert_null(mark_of(DFS_ANY_GENERATION + 1));
    return world.moves - before;
}

static void update(void)
{
    fix_commit(world.source);
    send(world.source->sim, "");
    assert_int_equal(follow(), 1);
    assert_int_equal(generation_of(world.reader.volume), generation_of(world.source->volume));
}

static uint64_t hold(const char *path)
{
    struct dfs_inode inode = rig_stat(&world.reader, path);
    assert_ok(dfs_inode_hold(&inode, world.reader.fs, inode.ino));
    return inode.ino;
}

static int set_up(void **state)
{
    memset(&world, 0, sizeof world);
    int err = rig_setup(state);
    world.source = *state;
    return err;
}

static int tear_down(void **state)
{
    dfs_follower_free(world.follower);
    rig_free(&world.reader);
    dfs_table_clear(&world.attributes, NULL);
    dfs_table_clear(&world.contents, NULL);
    return rig_teardown(state);
}

static void a_move_tells_what_has_changed_and_no_more(void **state)
{
    struct rig *rig = *state;
    uint64_t same = rig_put(rig, "same", 40 * KIB, 1), written = rig_put(rig, "written", 40 * KIB, 2);
    uint64_t linked = rig_put(rig, "linked", 100, 3), dir = rig_make(rig, "dir", S_IFDIR | 0755);
    rig_put(rig, "renamed", 10, 4);
    rig_put(rig, "dead", 200 * KIB, 5);
    start();
    hold("same"), hold("written"), hold("linked"), hold("dir");
    uint64_t reads = sim_count(world.reader.sim, SIM_ANY);
    assert_int_equal(follow(), 0);
    assert_in_range(sim_count(world.reader.sim, SIM_ANY) - reads, 1, (PATIENCE + 1) * 6);

    assert_ok(rig_write(rig, written, 40 * KIB, 0, 6) || rig_link(rig, "linked", "second"));
    assert_ok(rig_rename(rig, "renamed", "other", 0) || rig_unlink(rig, "dead"));
    rig_settle(rig, DFS_TIDY_URGENT);
    update();
    assert_int_equal(rig_digest(&world.reader), rig_digest(rig));
    assert_string_equal(world.names, " +second -dead -renamed +other");
    assert_true(dfs_table_find(&world.contents, written) && dfs_table_find(&world.contents, DFS_ROOT_INO));
    assert_non_null(dfs_table_find(&world.attributes, linked));
    assert_int_equal(world.contents.count + world.attributes.count, 3);
    assert_true(dfs_node_is_held(world.reader.fs, same) && dfs_node_is_held(world.reader.fs, dir));
    assert_int_equal(count_marks(), 1);
}

static void put_times_back(struct rig *rig, struct dfs_inode inode)
{
    assert_ok(dfs_inode_set(&inode, rig->fs, inode.ino, DFS_SET_MTIME | DFS_SET_CTIME));
}

static void changes_within_one_tick_of_the_clock_are_told(void **state)
{
    struct rig *rig = *state;
    uint64_t file = rig_put(rig, "file", 8 * KIB, 1), dir = rig_make(rig, "dir", S_IFDIR | 0755);
    uint64_t marked = rig_put(rig, "marked", 1, 2);
    assert_ok(dfs_xattr_set(rig->fs, marked, "user.a", "1", 1, 0));
    for (unsigned i = 0; i < 200; i++) {
        char path[16];
        snprintf(path, sizeof path, "dir/%u", i);
        rig_make(rig, path, S_IFREG | 0644);
    }
    start();
    hold("file"), hold("dir"), hold("marked");
    struct dfs_inode before[] = {rig_stat(rig, "file"), rig_stat(rig, "dir"), rig_stat(rig, "marked")};
    assert_ok(rig_write(rig, file, 1, 5 * KIB, 3) || rig_rename(rig, "dir/3", "dir/x", 0));
    assert_ok(dfs_xattr_set(rig->fs, marked, "user.a", "2", 1, 0));
    for (size_t i = 0; i < DFS_COUNT(before); i++)
        put_times_back(rig, before[i]);
    update();
    assert_true(dfs_table_find(&world.contents, file) && dfs_table_find(&world.contents, dir));
    assert_non_null(dfs_table_find(&world.attributes, marked));
    assert_string_equal(world.names, " -3 +x");
}

static void assert_reads(uint64_t ino, size_t len, uint64_t seed)
{
    struct rig view = {.fs = dfs_follower_find(world.follower, ino)};
    assert_non_null(view.fs);
    uint8_t *bytes = rig_bytes(len, seed);
    assert_contents(&view, ino, bytes, len);
    free(bytes);
}

static void deleted_files_stay_readable_while_held_within_a_limit(void **state)
{
    struct rig *rig = *state;
    enum { FILES = DFS_MAX_KEPT_COMMITS + 1 };
    uint64_t inos[FILES];
    char names[FILES][2] = {{0}};
    for (unsigned i = 0; i < FILES; i++) {
        names[i][0] = (char)('a' + i);
        inos[i] = rig_put(rig, names[i], 9 * KIB, 0);
    }
    start();
    for (unsigned i = 0; i < FILES; i++)
        hold(names[i]);
    /* One that is still open in the source stays there as an orphan. */
    assert_ok(dfs_inode_hold(&(struct dfs_inode){0}, rig->fs, inos[1]));
    for (unsigned i = 0; i < FILES; i++) {
        for (unsigned later = i + 1; later < FILES; later++)
            assert_ok(rig_write(rig, inos[later], 9 * KIB, 0, i + 1));
        assert_ok(rig_unlink(rig, names[i]));
        update();
        assert_int_equal(count_marks(), 1 + dfs_min(i + 1, DFS_MAX_KEPT_COMMITS));
    }
    assert_null(dfs_follower_find(world.follower, inos[0]));
    for (unsigned i = 1; i < FILES; i++) {
        assert_reads(inos[i], 9 * KIB, i);
        assert_ok(dfs_inode_forget(world.reader.fs, inos[i], 1));
    }
    assert_int_equal(follow(), 0);
    assert_int_equal(count_marks(), 1);
}

static void a_rollback_is_followed(void **state)
{
    struct rig *rig = *state;
    uint64_t kept = rig_put(rig, "kept", 9 * KIB, 1), revived = rig_put(rig, "revived", 9 * KIB, 2);
    rig_snapshot(rig, "old");
    uint64_t digest = rig_digest(rig);
    start();
    hold("kept"), hold("revived");
    assert_ok(rig_write(rig, kept, 9 * KIB, 0, 3) || rig_unlink(rig, "revived"));
    update();
    assert_int_equal(count_marks(), 2);
    rig_remount(rig);
    assert_ok(dfs_snapshot_rollback(NULL, rig->volume, "old", "saved", NULL));
    rig_remount(rig);
    update();
    assert_int_equal(rig_digest(&world.reader), digest);
    assert_true(dfs_table_find(&world.contents, kept) && dfs_table_find(&world.contents, revived));
    assert_string_equal(world.names, " +revived");
    assert_int_equal(dfs_snapshot_count(world.reader.volume), 2);
    assert_int_equal(count_marks(), 1);
}

static void a_repair_is_followed(void **state)
{
    struct rig *rig = *state;
    uint64_t ino = rig_put(rig, "file", 9 * KIB, 1);
    rig_remount(rig);
    start();
    hold("file");
    rig_close(rig);
    size_t count;
    struct sim_file *files = sim_files(rig->sim, &count);
    for (size_t i = 0; i < count; i++) {
        if (strncmp(files[i].path, "data/", strlen("data/")) == 0)
            sim_flip(rig->sim, files[i].path, 100, 1);
    }
    free(files);
    assert_ok(rig_try_repair(rig));
    rig_open(rig);
    update();
    assert_int_equal(rig_digest(&world.reader), rig_digest(rig));
    assert_non_null(dfs_table_find(&world.contents, ino));
}

static void assert_stays(const char *why)
{
    uint64_t digest = rig_digest(&world.reader);
    assert_int_equal(follow(), 0);
    assert_true(rig_logged(why));
    assert_int_equal(follow(), 0);
    assert_false(rig_logged(""));
    assert_int_equal(rig_digest(&world.reader), digest);
    assert_int_equal(count_marks(), 1);
}

static void older_commits_other_lines_and_other_volumes_are_not_followed(void **state)
{
    struct rig *rig = *state, fork, other;
    fix_commit(rig);
    rig_like(&fork, rig, sim_clone(rig->sim));
    rig_put(rig, "ours", 100, 1);
    start();
    send(fork.sim, "head");
    assert_stays("not newer");

    rig_open(&fork);
    while (generation_of(fork.volume) <= generation_of(rig->volume))
        rig_remount(&fork);
    rig_close(&fork);
    send(fork.sim, "");
    assert_stays("diverged");

    rig_new(&other);
    send(other.sim, "head");
    assert_stays("another volume");
    rig_free(&other);
    rig_free(&fork);

    rig_put(rig, "more", 100, 2);
    update();
}

static void damage_new_files(struct sim *old, const char *prefix, bool cut)
{
    size_t count;
    struct sim_file *files = sim_files(world.reader.sim, &count);
    for (size_t i = 0; i < count; i++) {
        if (strncmp(files[i].path, prefix, strlen(prefix)) != 0 || sim_exists(old, files[i].path))
            continue;
        if (cut)
            sim_cut(world.reader.sim, files[i].path, files[i].len / 2);
        else
            sim_flip(world.reader.sim, files[i].path, 100, 1);
    }
    free(files);
}

static void a_commit_that_has_not_arrived_whole_is_tried_again(void **state)
{
    struct rig *rig = *state;
    start();
    for (unsigned flaw = 0; flaw < 4; flaw++) {
        struct sim *old = sim_clone(world.reader.sim);
        rig_put(rig, (char[]){(char)('a' + flaw), 0}, 100 * KIB, flaw);
        fix_commit(rig);
        send(rig->sim, "head");
        if (flaw > 0)
            send(rig->sim, "meta/");
        if (flaw > 1) {
            send(rig->sim, "data/");
            damage_new_files(old, flaw == 2 ? "data/" : "meta/", flaw == 2);
        }
        assert_stays("staying at generation");
        update();
        assert_int_equal(rig_digest(&world.reader), rig_digest(rig));
        sim_free(old);
    }
}

static void errors_that_pass_only_delay_a_move(void **state)
{
    struct rig *rig = *state;
    uint64_t ino = rig_put(rig, "file", 9 * KIB, 0);
    start();
    hold("file");
    for (uint64_t after = 0, hits = 1; hits; after++) {
        assert_ok(rig_write(rig, ino, 9 * KIB, 0, after));
        rig_settle(rig, DFS_TIDY_URGENT);
        fix_commit(rig);
        send(rig->sim, "");
        sim_set_fault(world.reader.sim, (struct sim_fault){SIM_ANY, after, after % 2 ? -EIO : -ESTALE, true});
        unsigned moves = follow();
        hits = sim_fault_hits(world.reader.sim) && !moves;
        sim_set_fault(world.reader.sim, (struct sim_fault){0});
        assert_int_equal(moves + follow(), 1);
        assert_non_null(dfs_table_find(&world.contents, ino));
        assert_reads(ino, 9 * KIB, after);
        assert_int_equal(count_marks(), 1);
    }
    rig_put(rig, "last", 1, 1);
    fix_commit(rig);
    send(rig->sim, "");
    world.marking_fails = true;
    assert_stays("cannot lock");
    world.marking_fails = false;
    assert_int_equal(follow(), 1);
}

static void a_copy_of_a_folder_that_is_being_written_is_followed(void **state)
{
    struct rig *rig = *state;
    start();
    for (unsigned round = 0; round < 3; round++) {
        rig_remount(rig);
        rig_put(rig, (char[]){(char)('a' + round), 0}, 100 * KIB, round);
        rig_sync(rig);
        rig_put(rig, (char[]){(char)('k' + round), 0}, 100, round);
        rig_sync(rig);
        send(rig->sim, "");
        assert_int_equal(follow(), 1);
        assert_int_equal(rig_digest(&world.reader), rig_digest(rig));
    }
}

struct race {
    uint64_t inos[2];
    atomic_bool done, torn;
};

static void *read_both(void *context)
{
    struct race *race = context;
    while (!race->done) {
        uint64_t values[2] = {1, 2};
        dfs_follower_enter(world.follower);
        for (unsigned i = 0; i < 2; i++)
            dfs_file_read(&values[i], sizeof *values, dfs_follower_find(world.follower, race->inos[i]),
                          race->inos[i], 0);
        dfs_follower_leave(world.follower);
        if (values[0] != values[1])
            race->torn = true;
    }
    return NULL;
}

static void readers_see_one_commit_at_a_time(void **state)
{
    struct rig *rig = *state;
    struct race race = {.inos = {rig_put(rig, "a", 8, 0), rig_put(rig, "b", 8, 0)}};
    start();
    hold("a"), hold("b");
    pthread_t threads[2];
    for (size_t i = 0; i < DFS_COUNT(threads); i++)
        assert_ok(pthread_create(&threads[i], NULL, read_both, &race));
    for (unsigned round = 1; round <= 20; round++) {
        assert_ok(rig_write(rig, race.inos[0], 8, 0, round) || rig_write(rig, race.inos[1], 8, 0, round));
        update();
    }
    race.done = true;
    for (size_t i = 0; i < DFS_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    assert_false(race.torn);
}

#define follow_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        follow_test(a_move_tells_what_has_changed_and_no_more),
        follow_test(changes_within_one_tick_of_the_clock_are_told),
        follow_test(deleted_files_stay_readable_while_held_within_a_limit),
        follow_test(a_rollback_is_followed),
        follow_test(a_repair_is_followed),
        follow_test(older_commits_other_lines_and_other_volumes_are_not_followed),
        follow_test(a_commit_that_has_not_arrived_whole_is_tried_again),
        follow_test(errors_that_pass_only_delay_a_move),
        follow_test(a_copy_of_a_folder_that_is_being_written_is_followed),
        follow_test(readers_see_one_commit_at_a_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
