/* Readers, writers, commits and the cleaner at once. It is meant for ThreadSanitizer too. CMocka's assertions
 * belong to the main thread, so the others abort. */
#include <stdatomic.h>
#include <unistd.h>

#include "tests/core/rig.h"

#define ensure(holds)                                                                                        \
    ((holds) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #holds), abort()))

enum {
    CHUNK = DFS_DEFAULT_CHUNK_SIZE,
    STRIPE = 4 * CHUNK,
    STRIPES = 3 * DFS_WINDOW / STRIPE,
    HALF = CHUNK / 2,
};

struct shared {
    struct rig *rig;
    uint64_t striped, halved, cut;
    atomic_uint versions[STRIPES]; /* Of the last write to each stripe that has been answered. */
    atomic_uint next_half, next_id;
    atomic_bool stopping;
    atomic_uint rounds, joins; /* Of tidy_as_if_idle(). */
};

typedef void *worker_fn(void *shared);

/* A stripe says which version it is, and every other byte follows from that. */
static void make_stripe(uint8_t *bytes, unsigned stripe, uint32_t version)
{
    rig_fill(bytes, STRIPE, (uint64_t)version * STRIPES + stripe);
    dfs_store32(bytes, version);
}

static void write_stripe(struct shared *shared, unsigned stripe, uint32_t version)
{
    uint8_t bytes[STRIPE];
    make_stripe(bytes, stripe, version);
    ensure(dfs_file_write(shared->rig->fs, shared->striped, bytes, STRIPE, stripe * STRIPE) == 0);
    shared->versions[stripe] = version;
}

static void read_stripe(struct shared *shared, unsigned stripe)
{
    uint8_t got[STRIPE], wanted[STRIPE];
    uint32_t answered = shared->versions[stripe];
    ensure(dfs_file_read(got, STRIPE, shared->rig->fs, shared->striped, stripe * STRIPE) == STRIPE);
    ensure(dfs_load32(got) >= answered);
    make_stripe(wanted, stripe, dfs_load32(got));
    ensure(memcmp(got, wanted, STRIPE) == 0);
}

static void *overwrite_stripes(void *context)
{
    uint64_t dice = 1;
    for (uint32_t version = 1; version <= 1000; version++)
        write_stripe(context, rig_roll(&dice) % STRIPES, version);
    return NULL;
}

/* Keeps in step with the tidying, and goes on until that has joined stripes a few times. */
static void *scatter_stripes(void *context)
{
    struct shared *shared = context;
    uint64_t dice = 1;
    for (uint32_t version = 1; shared->joins < 5; version++) {
        ensure(version < 20000);
        unsigned round = shared->rounds;
        write_stripe(shared, rig_roll(&dice) % STRIPES, version);
        while (version % 16 == 0 && shared->rounds == round)
            usleep(100);
    }
    return NULL;
}

static void *tidy_as_if_idle(void *context)
{
    struct shared *shared = context;
    for (size_t before = STRIPES; !shared->stopping; shared->rounds++) {
        int more = dfs_upkeep_tidy(&shared->rig->upkeep, DFS_TIDY_IDLE);
        ensure(more >= 0);
        /* No write of a stripe makes them fewer. */
        size_t pieces = rig_pieces(shared->rig, shared->striped);
        shared->joins += pieces < before;
        before = pieces;
        if (!more)
            usleep(100);
    }
    return NULL;
}

static void *stream_stripes(void *context)
{
    struct shared *shared = context;
    for (unsigned i = 0; !shared->stopping; i++)
        read_stripe(shared, i % STRIPES);
    return NULL;
}

static void *write_half_a_chunk(void *context)
{
    struct shared *shared = context;
    uint64_t off = shared->next_half++ * HALF;
    uint8_t bytes[HALF], got[HALF];
    for (unsigned round = 0; round < 500; round++) {
        rig_fill(bytes, HALF, off + round);
        ensure(dfs_file_write(shared->rig->fs, shared->halved, bytes, HALF, off) == 0);
        ensure(dfs_file_read(got, HALF, shared->rig->fs, shared->halved, off) == HALF);
        ensure(memcmp(got, bytes, HALF) == 0);
    }
    return NULL;
}

static uint8_t byte_at(uint64_t off)
{
    return 1 + off % 251;
}

static void *write_and_truncate(void *context)
{
    struct shared *shared = context;
    uint64_t dice = shared->next_id++;
    uint8_t bytes[2 * CHUNK];
    for (unsigned round = 0; round < 300; round++) {
        uint64_t off = rig_roll(&dice) % (3 * CHUNK), len = 1 + rig_roll(&dice) % sizeof bytes;
        for (size_t i = 0; i < len; i++)
            bytes[i] = byte_at(off + i);
        ensure(dfs_file_write(shared->rig->fs, shared->cut, bytes, len, off) == 0);
        ensure(dfs_file_truncate(shared->rig->fs, shared->cut, rig_roll(&dice) % (4 * CHUNK)) == 0);
        ssize_t count = dfs_file_read(bytes, sizeof bytes, shared->rig->fs, shared->cut, off);
        ensure(count >= 0);
        for (ssize_t i = 0; i < count; i++)
            ensure(!bytes[i] || bytes[i] == byte_at(off + i));
    }
    return NULL;
}

static void *change_names(void *context)
{
    struct shared *shared = context;
    struct rig *rig = shared->rig;
    char link[32], draft[32];
    unsigned self = shared->next_id++;
    snprintf(link, sizeof link, "dir/link%u", self);
    snprintf(draft, sizeof draft, "draft%u", self);
    for (unsigned round = 0; round < 300; round++) {
        struct dfs_inode inode;
        struct dfs_array entries = {0};
        ensure(rig_link(rig, "halved", link) == 0);
        ensure(dfs_dir_create(&inode, rig->fs, DFS_ROOT_INO, draft,
                              &(struct dfs_new_inode){.mode = S_IFREG}) == 0);
        ensure(rig_rename(rig, draft, "dir/final", 0) == 0);
        ensure(rig_write(rig, inode.ino, 3000, 0, 1) == 0);
        ensure(dfs_inode_forget(rig->fs, inode.ino, 1) == 0);
        ensure(rig_list(&entries, rig, DFS_ROOT_INO) == 0 && entries.count >= 4);
        ensure(rig_unlink(rig, link) == 0);
        free(entries.items);
    }
    return NULL;
}

/* What an fsync has answered for is in every later crash state. */
static void *sync_and_crash(void *context)
{
    struct shared *shared = context;
    for (unsigned round = 0; round < 60; round++) {
        struct shared after = {.striped = shared->striped};
        struct dfs_volume_status status;
        for (unsigned stripe = 0; stripe < STRIPES; stripe++)
            after.versions[stripe] = shared->versions[stripe];
        ensure(dfs_volume_sync(shared->rig->volume) == 0);
        ensure(dfs_volume_status(&status, shared->rig->volume) == 0 && !status.health.condition);
        if (round % 4)
            continue;
        struct rig rig;
        rig_like(&rig, shared->rig, sim_power_cut(shared->rig->sim, round));
        rig.threads = false;
        ensure(rig_try_open(&rig) == 0);
        after.rig = &rig;
        for (unsigned stripe = 0; stripe < STRIPES; stripe++)
            read_stripe(&after, stripe);
        rig_free(&rig);
    }
    return NULL;
}

/* A snapshot has every write that was answered, and its view works on while it is deleted. */
static void *snapshot_and_read(void *context)
{
    struct shared *shared = context;
    char name[16];
    snprintf(name, sizeof name, "%u", shared->next_id++);
    for (unsigned round = 0; round < 12; round++) {
        struct rig view;
        struct shared then = {.rig = &view, .striped = shared->striped};
        for (unsigned stripe = 0; stripe < STRIPES; stripe++)
            then.versions[stripe] = shared->versions[stripe];
        ensure(dfs_snapshot_create(NULL, shared->rig->volume, name, NULL) == 0);
        ensure(rig_try_view(&view, shared->rig, name) == 0);
        for (unsigned stripe = 0; stripe < STRIPES; stripe++) {
            read_stripe(&then, stripe);
            if (stripe == round * STRIPES / 12)
                ensure(dfs_snapshot_delete(shared->rig->volume, name, NULL) == 0);
        }
        dfs_snapshot_close(view.volume);
    }
    return NULL;
}

static void *overwrite_until_stopped(void *context)
{
    struct shared *shared = context;
    for (uint32_t version = 1; !shared->stopping; version++) {
        write_stripe(shared, version % STRIPES, version);
        usleep(100);
    }
    return NULL;
}

static void open_striped(struct shared *shared, struct rig *rig, uint64_t segment_size)
{
    rig_format(rig, dfs_cipher_at(0), CHUNK);
    rig->options.sizes.data_segment = segment_size;
    rig->threads = true;
    rig_open(rig);
    *shared = (struct shared){.rig = rig, .striped = rig_make(rig, "striped", S_IFREG)};
    for (unsigned stripe = 0; stripe < STRIPES; stripe++)
        write_stripe(shared, stripe, 0);
}

/* Those from `finite` on run until the others have ended. */
static void run_workers(struct shared *shared, worker_fn *const *workers, size_t count, size_t finite)
{
    pthread_t threads[16];
    assert_in_range(count, finite, DFS_COUNT(threads));
    for (size_t i = 0; i < count; i++)
        assert_ok(pthread_create(&threads[i], NULL, workers[i], shared));
    for (size_t i = 0; i < count; i++) {
        shared->stopping = i >= finite;
        pthread_join(threads[i], NULL);
    }
}

static void assert_lasts(struct rig *rig)
{
    uint64_t tree = rig_digest(rig);
    rig_remount(rig);
    assert_int_equal(rig_digest(rig), tree);
    rig_close(rig);
    assert_clean(rig);
}

static void concurrent_users_see_whole_and_fresh_writes_and_leave_a_sound_volume(void **state)
{
    (void)state;
    worker_fn *const workers[] = {overwrite_stripes,  write_half_a_chunk, write_half_a_chunk,
                                  write_and_truncate, write_and_truncate, change_names,
                                  change_names,       sync_and_crash,     sync_and_crash,
                                  stream_stripes,     stream_stripes};
    struct rig rig;
    struct shared shared;
    open_striped(&shared, &rig, 256 * KIB);
    shared.halved = rig_put(&rig, "halved", CHUNK, 1);
    shared.cut = rig_make(&rig, "cut", S_IFREG);
    rig_make(&rig, "dir", S_IFDIR);

    run_workers(&shared, workers, DFS_COUNT(workers), DFS_COUNT(workers) - 2);
    /* Far more than this was written, so the cleaner has run. */
    assert_in_range(rig_stored(rig.sim, "data/"), 1, 4 * STRIPES * STRIPE);
    assert_int_equal(rig_stat(&rig, "halved").nlink, 1);
    assert_int_equal(rig_status(&rig).inodes, 6);
    assert_lasts(&rig);
    rig_free(&rig);
}

static void joining_a_file_that_is_in_use_undoes_no_write(void **state)
{
    (void)state;
    worker_fn *const workers[] = {scatter_stripes, sync_and_crash, tidy_as_if_idle, stream_stripes};
    struct rig rig;
    struct shared shared;
    open_striped(&shared, &rig, DFS_MIB);
    /* The cleaner's thread would wait for a pause. The other threads stay. */
    dfs_cleaner_stop(&rig.upkeep.cleaner);
    run_workers(&shared, workers, DFS_COUNT(workers), 2);
    for (unsigned stripe = 0; stripe < STRIPES; stripe++)
        read_stripe(&shared, stripe);
    assert_lasts(&rig);
    rig_free(&rig);
}

static void snapshots_come_and_go_while_files_are_written_and_cleaned(void **state)
{
    (void)state;
    worker_fn *const workers[] = {snapshot_and_read, snapshot_and_read, overwrite_until_stopped,
                                  stream_stripes};
    struct rig rig;
    struct shared shared;
    open_striped(&shared, &rig, 64 * KIB);
    run_workers(&shared, workers, DFS_COUNT(workers), 2);
    assert_int_equal(rig_status(&rig).split.snapshots, 0);
    assert_lasts(&rig);
    rig_free(&rig);
}

static uint64_t bytes_opened(void)
{
    struct dfs_engine_status status;
    dfs_engine_status(&status, rig_cpu());
    return status.cpu_opened;
}

static void a_prefetch_never_outlives_an_overwrite_or_a_truncation(void **state)
{
    (void)state;
    enum { READ = DFS_WINDOW / 2 / STRIPE, AHEAD = DFS_WINDOW / STRIPE + 1 };
    for (unsigned truncate = 0; truncate < 2; truncate++) {
        struct rig rig;
        struct shared shared;
        open_striped(&shared, &rig, 256 * KIB);
        rig_drain(&rig);
        uint64_t before = bytes_opened();
        for (unsigned stripe = 0; stripe < READ; stripe++)
            read_stripe(&shared, stripe);
        while (bytes_opened() < before + READ * STRIPE + DFS_WINDOW)
            usleep(1000);
        if (truncate) {
            uint64_t word = 1;
            assert_ok(dfs_file_truncate(rig.fs, shared.striped, STRIPE));
            assert_ok(dfs_file_truncate(rig.fs, shared.striped, STRIPES * STRIPE));
            assert_int_equal(dfs_file_read(&word, 8, rig.fs, shared.striped, AHEAD * STRIPE + 8), 8);
            assert_int_equal(word, 0);
        } else {
            write_stripe(&shared, AHEAD, 1);
            read_stripe(&shared, AHEAD);
        }
        rig_free(&rig);
    }
}

static void changes_commit_by_themselves(void **state)
{
    struct rig *rig = *state;
    rig->threads = true;
    rig_remount(rig);
    rig_put(rig, "file", 5000, 1);
    for (bool whole = false; !whole; usleep(20000)) {
        struct rig after;
        struct dfs_inode inode;
        rig_like(&after, rig, sim_power_cut(rig->sim, SIM_LOSE_ALL));
        after.threads = false;
        rig_open(&after);
        whole = rig_find(&inode, &after, "file") == 0 && inode.size;
        if (whole)
            assert_holds(&after, "file", 5000, 1);
        rig_free(&after);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(concurrent_users_see_whole_and_fresh_writes_and_leave_a_sound_volume),
        cmocka_unit_test(joining_a_file_that_is_in_use_undoes_no_write),
        cmocka_unit_test(snapshots_come_and_go_while_files_are_written_and_cleaned),
        cmocka_unit_test(a_prefetch_never_outlives_an_overwrite_or_a_truncation),
        rig_test(changes_commit_by_themselves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
