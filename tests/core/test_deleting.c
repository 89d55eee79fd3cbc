/* Deleting works, in any order, after another program has taken all the room on the disk. */
#include "fs/log/ballast.h"
#include "tests/core/rig.h"

/* The smallest for which docs/design.md promises that. */
#define DISK (16 * DFS_MIB)
#define LARGE (3 * DFS_MIB)

enum { SMALL = 1500, MAX_FILES = DISK / SMALL };

struct world {
    struct rig rig;
    unsigned order[MAX_FILES]; /* The files' numbers, as they are to be deleted. */
    unsigned files, deleted;
};

struct name {
    char text[16];
};

static struct name name_of(unsigned file)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "file%u", file);
    return name;
}

static int setup(void **state)
{
    struct world *world = *state = calloc(1, sizeof *world);
    if (!world)
        return -1;
    struct rig *rig = &world->rig;
    rig_format(rig, dfs_cipher_at(0), DFS_DEFAULT_CHUNK_SIZE);
    rig->options.sizes = (struct dfs_sizes){0};
    rig->threads = true;
    sim_set_space(rig->sim, DISK, 0);
    rig_open(rig);
    return 0;
}

#define deleting_test(test) cmocka_unit_test_setup_teardown(test, setup, rig_teardown)

/* Leaves the volume closed, and cleaned so that no dead page gives the deletions a head start. */
static void fill_with_small_files(struct world *world)
{
    struct rig *rig = &world->rig;
    for (int err = 0; !err; world->files += !err) {
        uint64_t ino;
        unsigned file = world->order[world->files] = world->files;
        if (!(err = rig_try_make(&ino, rig, name_of(file).text, &(struct dfs_new_inode){.mode = S_IFREG})))
            err = rig_write(rig, ino, SMALL, 0, file);
    }
    dfs_cleaner_stop(&rig->upkeep.cleaner);
    rig_settle(rig, DFS_TIDY_URGENT);
    rig_close(rig);
}

static void open_with_the_rest_taken(struct rig *rig)
{
    sim_set_space(rig->sim, DISK, DISK - sim_used(rig->sim));
    rig_open(rig);
}

static void shuffle(struct world *world, uint64_t seed)
{
    for (unsigned i = 1; i < world->files; i++) {
        unsigned other = rig_roll(&seed) % (i + 1), file = world->order[i];
        world->order[i] = world->order[other];
        world->order[other] = file;
    }
}

static int delete_next(struct world *world)
{
    int err = rig_unlink(&world->rig, name_of(world->order[world->deleted]).text);
    world->deleted += !err;
    assert_int_equal(rig_status(&world->rig).health.condition, DFS_HEALTHY);
    return err;
}

static void delete_until(struct world *world, unsigned end)
{
    while (world->deleted < end)
        assert_ok(delete_next(world));
    rig_sync(&world->rig);
}

/* The files that should be there are whole after a power cut, and no other is. */
static void assert_deletions_are_kept(struct world *world)
{
    struct rig *rig = &world->rig;
    rig_sync(rig);
    rig_cut_power(rig, SIM_LOSE_ALL);
    assert_clean(rig);
    rig_open(rig);
    for (unsigned i = 0; i < world->files; i++) {
        if (i < world->deleted)
            assert_false(rig_exists(rig, name_of(world->order[i]).text));
        else
            assert_holds(rig, name_of(world->order[i]).text, SMALL, world->order[i]);
    }
}

static void small_files_can_be_deleted_in_order_and_the_reserve_shrinks_with_them(void **state)
{
    struct world *world = *state;
    struct rig *rig = &world->rig;
    fill_with_small_files(world);
    assert_true(rig_stored(rig->sim, "ballast/") > DISK / 16);
    open_with_the_rest_taken(rig);
    uint64_t generation = rig_status(rig).pages.generation;
    delete_until(world, world->files);
    assert_true(rig_status(rig).pages.generation - generation < world->files / 2);
    rig_put(rig, "new", DISK / 4, 1);
    rig_close(rig);
    assert_int_equal(rig_stored(rig->sim, "ballast/"), DISK / 16);
}

/* Each of these commits leaves more bytes of dead pages than its deletions free. */
static void small_files_can_be_deleted_a_few_at_a_time(void **state)
{
    enum { BATCH = 10, SLOWLY = 1000 };
    struct world *world = *state;
    fill_with_small_files(world);
    open_with_the_rest_taken(&world->rig);
    while (world->deleted < SLOWLY)
        delete_until(world, world->deleted + BATCH);
    delete_until(world, world->files);
    rig_put(&world->rig, "new", DISK / 4, 1);
}

/* These leave a few dead pages in every meta segment, and a few dead bytes in every data segment. */
static void small_files_can_be_deleted_in_scattered_order(void **state)
{
    struct world *world = *state;
    fill_with_small_files(world);
    shuffle(world, 1);
    open_with_the_rest_taken(&world->rig);
    while (world->deleted < 50)
        delete_until(world, world->deleted + 1);
    delete_until(world, world->files / 4);
    assert_deletions_are_kept(world);
    delete_until(world, world->files);
    rig_put(&world->rig, "new", DISK / 4, 1);
}

/* As on a disk that was full before the extra ballast could be written. */
static void delete_until_refused(struct world *world)
{
    struct rig *rig = &world->rig;
    fill_with_small_files(world);
    shuffle(world, 2);
    for (unsigned piece = DFS_BALLAST_PIECES; rig_stored(rig->sim, "ballast/") > DISK / 16; piece++) {
        char path[32];
        snprintf(path, sizeof path, "ballast/%u", piece);
        sim_delete(rig->sim, path);
    }
    open_with_the_rest_taken(rig);
    int err;
    while (!(err = delete_next(world)))
        assert_true(world->deleted < world->files);
    assert_int_equal(err, -ENOSPC);
}

static int empty_last(struct world *world)
{
    struct rig *rig = &world->rig;
    return dfs_file_truncate(rig->fs, rig_stat(rig, name_of(world->order[world->files - 1]).text).ino, 0);
}

static void without_the_extra_ballast_small_deletions_are_refused_and_a_large_one_is_the_cure(void **state)
{
    struct world *world = *state;
    struct rig *rig = &world->rig;
    rig_put(rig, "large", LARGE, 1);
    delete_until_refused(world);
    /* Emptying them is refused too. Those that were emptied first are left out of the last comparison. */
    int cut;
    while (!(cut = empty_last(world)))
        assert_true(--world->files > world->deleted);
    assert_int_equal(cut, -ENOSPC);
    /* Mounts that try again and again must not use up what is left either. */
    for (unsigned round = 0; round < 10; round++) {
        rig_remount(rig);
        int err = delete_next(world);
        assert_true(err == 0 || err == -ENOSPC);
    }
    assert_ok(rig_unlink(rig, "large"));
    delete_until(world, world->deleted + 200);
    assert_deletions_are_kept(world);
}

static void a_file_that_is_let_go_while_the_volume_is_stalled_gives_its_room_back_afterwards(void **state)
{
    struct rig *rig = *state;
    rig->threads = false;
    rig_remount(rig);
    rig_put(rig, "open", LARGE, 1);
    struct dfs_inode inode;
    assert_ok(dfs_dir_lookup(&inode, rig->fs, DFS_ROOT_INO, "open"));
    rig_drain(rig);
    assert_ok(rig_unlink(rig, "open"));
    sim_set_fault(rig->sim, (struct sim_fault){SIM_ANY, .err = -EIO, .lasting = true});
    assert_int_equal(dfs_volume_sync(rig->volume), -EIO);
    assert_int_equal(dfs_inode_forget(rig->fs, inode.ino, 1), -EIO);
    dfs_upkeep_tidy(&rig->upkeep, DFS_TIDY_IDLE);
    sim_set_fault(rig->sim, (struct sim_fault){0});
    rig_sync(rig);
    assert_true(rig_stored(rig->sim, "data/") >= LARGE);
    rig_settle(rig, DFS_TIDY_IDLE);
    assert_int_equal(rig_stored(rig->sim, "data/"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        deleting_test(small_files_can_be_deleted_in_order_and_the_reserve_shrinks_with_them),
        deleting_test(small_files_can_be_deleted_a_few_at_a_time),
        deleting_test(small_files_can_be_deleted_in_scattered_order),
        deleting_test(without_the_extra_ballast_small_deletions_are_refused_and_a_large_one_is_the_cure),
        deleting_test(a_file_that_is_let_go_while_the_volume_is_stalled_gives_its_room_back_afterwards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
