/* The crash tests are only as good as the simulator, so it has to be as cruel as it claims, and no more. */
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "tests/sim/sim.h"

enum { BLOCK = 4096, SEEDS = 300, FILL = 0x5a };

static struct dfs_handle *create(struct sim *sim, const char *path)
{
    struct dfs_handle *file;
    assert_int_equal(sim_storage(sim)->ops->create(sim_storage(sim), &file, path), 0);
    return file;
}

static int append(struct sim *sim, struct dfs_handle *file, int byte, size_t len)
{
    uint8_t data[4 * BLOCK];
    memset(data, byte, len);
    return sim_storage(sim)->ops->append(sim_storage(sim), file, data, len);
}

static int sync_all(struct sim *sim, struct dfs_handle *file)
{
    struct dfs_storage *storage = sim_storage(sim);
    int err = storage->ops->sync(storage, file);
    return err ? err : storage->ops->sync_dir(storage, ".");
}

static void finish(struct sim *sim, struct dfs_handle *file)
{
    sim_storage(sim)->ops->close(sim_storage(sim), file);
    sim_free(sim);
}

/* How many bytes at the start of the file are as they were written. */
static size_t intact_len(struct sim *sim, const char *path, size_t *len)
{
    uint8_t *bytes = sim_read(sim, path, len);
    size_t intact = 0;
    while (intact < *len && bytes[intact] == FILL)
        intact++;
    free(bytes);
    return intact;
}

static void a_cut_harms_all_that_it_may_and_nothing_else(void **state)
{
    (void)state;
    enum { SYNCED = BLOCK + 1000, TOTAL = SYNCED + 2 * BLOCK };
    struct sim *sim = sim_new();
    struct dfs_handle *file = create(sim, "log");
    assert_int_equal(append(sim, file, FILL, SYNCED), 0);
    assert_int_equal(sync_all(sim, file), 0);
    assert_int_equal(append(sim, file, FILL, TOTAL - SYNCED), 0);
    unsigned dropped = 0, kept = 0, holed = 0, wrecked = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct sim *after = sim_power_cut(sim, seed);
        size_t len, intact = intact_len(after, "log", &len);
        assert_in_range(len, SYNCED, TOTAL);
        assert_true(intact >= BLOCK);
        dropped += len == SYNCED;
        kept += intact == TOTAL;
        holed += intact >= SYNCED && intact < len;
        wrecked += intact < SYNCED;
        sim_free(after);
    }
    assert_true(dropped && kept && holed && wrecked);
    size_t len;
    assert_int_equal(intact_len(sim, "log", &len), TOTAL);
    finish(sim, file);
}

static void names_last_only_once_their_folder_is_synced(void **state)
{
    (void)state;
    struct sim *sim = sim_new();
    struct dfs_storage *storage = sim_storage(sim);
    sim_replace(sim, "old", "x", 1);
    assert_int_equal(storage->ops->mkdir(storage, "dir"), 0);
    struct dfs_handle *file = create(sim, "dir/file");
    assert_int_equal(storage->ops->sync_dir(storage, "dir"), 0);
    assert_int_equal(storage->ops->rename(storage, "old", "new"), 0);
    struct sim *killed = sim_clone(sim);
    assert_true(sim_exists(killed, "dir/file") && sim_exists(killed, "new"));
    assert_int_equal(storage->ops->sync_dir(storage, "."), 0);
    unsigned outcomes = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct sim *early = sim_power_cut(killed, seed), *late = sim_power_cut(sim, seed);
        assert_int_equal(sim_exists(early, "old") + sim_exists(early, "new"), 1);
        assert_int_equal(sim_exists(early, "dir"), sim_exists(early, "dir/file"));
        outcomes |= 1U << (2 * sim_exists(early, "dir") + sim_exists(early, "new"));
        assert_true(sim_exists(late, "dir/file") && sim_exists(late, "new") && !sim_exists(late, "old"));
        sim_free(early);
        sim_free(late);
    }
    assert_int_equal(outcomes, 0xf);
    sim_free(killed);
    finish(sim, file);
}

static void a_failed_sync_loses_its_bytes_for_good(void **state)
{
    (void)state;
    struct sim *sim = sim_new();
    struct dfs_handle *file = create(sim, "log");
    sim_set_fault(sim, (struct sim_fault){.kinds = SIM_SYNC, .after = 1, .err = -EIO});
    for (int round = 0; round < 3; round++) {
        assert_int_equal(append(sim, file, FILL, BLOCK), 0);
        assert_int_equal(sync_all(sim, file), round == 1 ? -EIO : 0);
    }
    assert_int_equal(sim_fault_hits(sim), 1);
    assert_int_equal(sim_count(sim, SIM_SYNC | SIM_APPEND), 6);
    struct sim *killed = sim_clone(sim), *after = sim_power_cut(killed, SIM_KEEP_ALL);
    size_t len;
    assert_int_equal(intact_len(killed, "log", &len), 3 * BLOCK);
    assert_int_equal(intact_len(after, "log", &len), BLOCK);
    assert_int_equal(len, 3 * BLOCK);
    sim_free(killed);
    sim_free(after);
    finish(sim, file);
}

static void space_runs_out_and_read_only_refuses(void **state)
{
    (void)state;
    struct sim *sim = sim_new();
    struct dfs_storage *storage = sim_storage(sim);
    struct dfs_handle *file = create(sim, "log");
    sim_set_space(sim, 1000, 400);
    assert_int_equal(append(sim, file, FILL, 700), -ENOSPC);
    assert_int_equal(sim_used(sim), 600);
    assert_int_equal(storage->ops->mkdir(storage, "dir"), -ENOSPC);
    sim_set_read_only(sim, true);
    assert_int_equal(storage->ops->unlink(storage, "log"), -EROFS);
    assert_int_equal(sim_refused(sim), 1);
    sim_set_read_only(sim, false);
    assert_int_equal(storage->ops->unlink(storage, "log"), 0);
    assert_int_equal(sim_used(sim), 600);
    storage->ops->close(storage, file);
    struct dfs_space space;
    assert_int_equal(storage->ops->space(storage, &space), 0);
    assert_int_equal(space.free, 600);
    sim_free(sim);
}

static void tampering_is_durable_and_spares_clones(void **state)
{
    (void)state;
    struct sim *sim = sim_new();
    sim_replace(sim, "data/00/a", "abcdef", 6);
    sim_replace(sim, "b", "uv", 2);
    sim_replace(sim, "c", "", 0);
    struct sim *before = sim_clone(sim);
    sim_flip(sim, "data/00/a", 0, 1);
    sim_zero(sim, "data/00/a", 2, 1);
    sim_cut(sim, "data/00/a", 4);
    sim_swap(sim, "data/00/a", "b");
    sim_delete(sim, "c");
    sim_copy_file(sim, before, "data/00/a");
    struct sim *after = sim_power_cut(sim, SIM_LOSE_ALL);
    size_t count, len;
    struct sim_file *files = sim_files(after, &count);
    assert_int_equal(count, 2);
    assert_string_equal(files[1].path, "data/00/a");
    assert_int_equal(files[1].len, 6);
    uint8_t *bytes = sim_read(after, "b", &len);
    assert_int_equal(len, 4);
    assert_memory_equal(bytes, "cb\0d", 4);
    free(bytes);
    free(files);
    sim_free(after);
    sim_free(before);
    sim_free(sim);
}

enum { WRITERS = 4, ROUNDS = 200 };

struct writer {
    struct sim *sim;
    struct dfs_handle *file;
    pthread_t thread;
};

static void clone_and_cut(void *context, struct sim *sim, enum sim_call call, const char *path)
{
    (void)context, (void)call, (void)path;
    struct sim *killed = sim_clone(sim);
    sim_free(sim_power_cut(killed, sim_count(sim, SIM_ANY)));
    sim_free(killed);
}

static void *keep_appending(void *context)
{
    const struct writer *writer = context;
    for (int round = 0; round < ROUNDS; round++) {
        if (append(writer->sim, writer->file, FILL, 100) || sync_all(writer->sim, writer->file))
            break;
    }
    return NULL;
}

static void threads_may_clone_from_the_hook(void **state)
{
    (void)state;
    static const char *const paths[WRITERS] = {"a", "b", "c", "d"};
    struct sim *sim = sim_new();
    sim_set_hook(sim, clone_and_cut, NULL);
    struct writer writers[WRITERS];
    for (int i = 0; i < WRITERS; i++) {
        writers[i] = (struct writer){.sim = sim, .file = create(sim, paths[i])};
        assert_int_equal(pthread_create(&writers[i].thread, NULL, keep_appending, &writers[i]), 0);
    }
    for (int i = 0; i < WRITERS; i++) {
        pthread_join(writers[i].thread, NULL);
        sim_storage(sim)->ops->close(sim_storage(sim), writers[i].file);
        size_t len;
        assert_int_equal(intact_len(sim, paths[i], &len), ROUNDS * 100);
    }
    sim_free(sim);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cut_harms_all_that_it_may_and_nothing_else),
        cmocka_unit_test(names_last_only_once_their_folder_is_synced),
        cmocka_unit_test(a_failed_sync_loses_its_bytes_for_good),
        cmocka_unit_test(space_runs_out_and_read_only_refuses),
        cmocka_unit_test(tampering_is_durable_and_spares_clones),
        cmocka_unit_test(threads_may_clone_from_the_hook),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
