/* What snapshots add to the cost of a check: the bytes that it reads, and its memory. */
#include <malloc.h>
#include <stdatomic.h>

#include "fs/store/delta.h"
#include "tests/check/history.h"

enum { FILES = 3000, FILE_LEN = 1000 };

static const struct dfs_storage_ops *true_ops;
static atomic_size_t bytes_read;

static ssize_t count_read(struct dfs_storage *storage, struct dfs_handle *file, void *out, size_t len,
                          uint64_t off)
{
    ssize_t got = true_ops->read(storage, file, out, len, off);
    bytes_read += got > 0 ? got : 0;
    return got;
}

struct cost {
    size_t read, memory;
    uint64_t verified;
};

static size_t memory_in_use(void)
{
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

static void note_memory(void *context, const char *pass, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    struct cost *cost = context;
    if (strcmp(pass, "snapshots") == 0)
        cost->memory = dfs_max(cost->memory, memory_in_use());
}

static struct cost cost_of_check(struct rig *rig)
{
    struct dfs_storage *storage = sim_storage(rig->sim);
    struct dfs_storage_ops ops = *(true_ops = storage->ops);
    ops.read = count_read;
    storage->ops = &ops;
    bytes_read = 0;
    size_t before = memory_in_use();
    struct cost cost = {.memory = before};
    struct dfs_check_result result;
    struct dfs_check_options options = {.engine = rig_cpu(), .progress = note_memory, .context = &cost};
    int err = dfs_check(&result, storage, &rig->identity, &options, NULL);
    storage->ops = true_ops;
    assert_ok(err);
    assert_int_equal(result.damage, 0);
    return (struct cost){bytes_read, cost.memory - before, result.verified_bytes};
}

static const char *name_of(unsigned number)
{
    static char name[128];
    snprintf(name, sizeof name, "%0100u", number);
    return name;
}

static void fill(struct rig *rig)
{
    rig->options.sizes.meta_segment = rig->options.sizes.data_segment = DFS_MIB;
    rig_remount(rig);
    for (unsigned i = 0; i < FILES; i++)
        rig_put(rig, name_of(i), FILE_LEN, i);
}

static void snapshots_cost_what_they_changed_and_not_what_they_share(void **state)
{
    enum { SNAPSHOTS = 1000 / RIG_STRIDE, NEW_LEN = 100 };
    struct rig *rig = *state;
    fill(rig);
    uint64_t store_len = (uint64_t)dfs_pages_count(rig->fs->pages) * DFS_PAGE_SIZE;
    rig_close(rig);
    struct cost without = cost_of_check(rig);
    uint64_t stored = rig_stored(rig->sim, "");
    rig_open(rig);
    for (unsigned i = 0; i < SNAPSHOTS; i++) {
        rig_snapshot(rig, name_of(i));
        assert_ok(rig_unlink(rig, name_of(i)));
        rig_put(rig, name_of(i), NEW_LEN, i);
    }
    rig_close(rig);
    stored = rig_stored(rig->sim, "") - stored;
    struct cost with = cost_of_check(rig);
    print_message(
        "%d snapshots of a store of %zu KiB: %zu KiB more stored, %zu KiB more read, %zu KiB of memory\n",
        SNAPSHOTS, (size_t)(store_len / KIB), (size_t)(stored / KIB),
        (size_t)((with.read - without.read) / KIB), (size_t)(with.memory / KIB));
    assert_true(with.verified >= FILES * FILE_LEN + SNAPSHOTS * NEW_LEN &&
                with.verified <= rig_stored(rig->sim, "data/"));
    /* A new page is read for its segment's checksum, for its tag, and to compare it with both neighbours. */
    assert_true(with.read - without.read < 3 * stored);
    assert_true(3 * stored < SNAPSHOTS * store_len);
    assert_true(with.memory < 16 * DFS_MIB);
}

static int ignore_extent(void *context, const struct dfs_extent *extent)
{
    (void)context, (void)extent;
    return 0;
}

static void change_at_random(struct rig *rig, unsigned number, uint64_t *dice)
{
    static const uint8_t value[9000];
    char other[16];
    uint64_t ino = rig_stat(rig, name_of(number)).ino, made;
    snprintf(other, sizeof other, "new%u", number);
    switch (rig_roll(dice) % 7) {
    case 0:
        assert_ok(rig_link(rig, name_of(number), other));
        break;
    case 1:
        assert_ok(rig_rename(rig, name_of(number), other, 0));
        break;
    case 2:
        rig_make(rig, other, S_IFDIR | 0700);
        break;
    case 3:
        assert_ok(rig_try_make(&made, rig, other,
                               &(struct dfs_new_inode){.mode = S_IFLNK | 0777, .target = other}));
        break;
    case 4:
        assert_ok(dfs_xattr_set(rig->fs, ino, number % 2 ? "security.selinux" : "user.a", value,
                                rig_roll(dice) % sizeof value, 0));
        break;
    case 5:
        assert_ok(rig_write(rig, ino, 9000, rig_roll(dice) % 9000, number));
        break;
    default: /* This frees whole pages. */
        for (unsigned i = 0; i < 40; i++)
            assert_ok(rig_unlink(rig, name_of(number + i)));
    }
}

/* A false alarm would cost only time, since the whole audit then decides, so no other test would show it. */
static void the_difference_between_sound_stores_balances(void **state)
{
    struct rig *rig = *state;
    fill(rig);
    struct dfs_volume *views[2] = {0};
    uint64_t dice = 1;
    for (unsigned i = 0; i < 70; i++) {
        change_at_random(rig, 40 * i, &dice);
        rig_snapshot(rig, name_of(i));
        dfs_snapshot_close(views[i % 2]);
        assert_ok(
            dfs_snapshot_open_pages(&views[i % 2], rig->volume, rig_find_snapshot(rig, name_of(i)).id, NULL));
        for (unsigned side = 0; i && side < 2; side++)
            assert_ok(dfs_delta_audit(dfs_volume_fs(views[side])->pages, dfs_volume_fs(views[!side])->pages,
                                      ignore_extent, NULL));
    }
    dfs_snapshot_close(views[0]);
    dfs_snapshot_close(views[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(snapshots_cost_what_they_changed_and_not_what_they_share),
        rig_test(the_difference_between_sound_stores_balances),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
