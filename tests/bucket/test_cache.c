/* The cache: its size, what it holds, damage to it, and a disk that fills up. */
#include <stdatomic.h>
#include <unistd.h>

#include "kernels/bytes.h"
#include "tests/bucket/machine.h"
#include "tests/replica/copier.h"

static void note_peak(void *context, struct sim *sim, enum sim_call call, const char *path)
{
    (void)call, (void)path;
    _Atomic uint64_t *peak = context;
    uint64_t used = sim_used(sim);
    for (uint64_t old = *peak; used > old && !atomic_compare_exchange_weak(peak, &old, used);)
        continue;
}

static void write_in_mibs(struct machine *machine, const char *path, unsigned mibs)
{
    uint64_t ino = rig_make(&machine->rig, path, S_IFREG | 0644);
    for (unsigned mib = 0; mib < mibs; mib++) {
        assert_ok(dfs_bucket_admit(machine->bucket));
        assert_ok(rig_write(&machine->rig, ino, DFS_MIB, mib * DFS_MIB, mib));
    }
}

static void read_in_mibs(struct rig *rig, const char *path, unsigned mibs)
{
    uint64_t ino = rig_stat(rig, path).ino;
    uint8_t *got = rig_bytes(DFS_MIB, 0), *expected = rig_bytes(DFS_MIB, 0);
    for (unsigned mib = 0; mib < mibs; mib++) {
        rig_fill(expected, DFS_MIB, mib);
        assert_int_equal(dfs_file_read(got, DFS_MIB, rig->fs, ino, mib * DFS_MIB), DFS_MIB);
        assert_ok(memcmp(got, expected, DFS_MIB));
    }
    free(got);
    free(expected);
}

/* The volume chooses its own sizes here, and writers run ahead of the uploads. */
static void a_volume_outgrows_its_cache_and_the_cache_keeps_its_size(void **state)
{
    enum { MIBS = 80 };
    struct machine *writer = &((struct scene *)*state)->writer;
    static _Atomic uint64_t peak;
    sim_set_hook(writer->cache, note_peak, &peak);
    writer->rig.options.sizes = (struct dfs_sizes){0};
    writer->options.local_fsync = writer->rig.threads = true;
    machine_mount(writer);
    write_in_mibs(writer, "large", MIBS);
    machine_fsync(writer);
    read_in_mibs(&writer->rig, "large", MIBS);
    assert_true(machine_status(writer).cached_bytes <= DFS_MIN_CACHE_SIZE);
    assert_true(machine_status(writer).received_bytes >= MIBS * DFS_MIB - DFS_MIN_CACHE_SIZE);
    machine_close(writer);
    assert_in_range(peak, DFS_MIN_CACHE_SIZE / 2, DFS_MIN_CACHE_SIZE);
}

static void a_cache_shrinks_to_a_smaller_size_and_refuses_one_too_small(void **state)
{
    struct machine *writer = &((struct scene *)*state)->writer;
    writer->options.cache_size = 2 * DFS_MIN_CACHE_SIZE;
    machine_claim(writer);
    for (unsigned i = 0; i < 9; i++)
        file_put(writer->storage, file_numbered(i).text, 4 * DFS_MIB, i);
    machine_close(writer);
    assert_true(sim_used(writer->cache) > DFS_MIN_CACHE_SIZE);

    writer->options.cache_size = DFS_MIN_CACHE_SIZE - 1;
    assert_fails(machine_try_open(writer), -EINVAL);
    writer->options.cache_size = DFS_MIN_CACHE_SIZE;
    machine_open(writer);
    assert_in_range(sim_used(writer->cache), DFS_MIN_CACHE_SIZE / 2, DFS_MIN_CACHE_SIZE);
}

static void assert_lacks(uint8_t *bytes, size_t len, const char *const *secrets)
{
    for (; *secrets; secrets++)
        assert_null(memmem(bytes, len, *secrets, strlen(*secrets)));
    free(bytes);
}

static void neither_the_cache_nor_the_bucket_holds_plaintext(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    char host[65] = "";
    assert_ok(gethostname(host, sizeof host - 1));
    /* A short name would turn up in ciphertext by chance. */
    const char *const secrets[] = {"secret-name", "secret-contents", strlen(host) < 7 ? NULL : host, NULL};
    machine_mount(writer);
    uint64_t ino = rig_make(&writer->rig, secrets[0], S_IFREG | 0644);
    for (unsigned i = 0; i < 4; i++) {
        assert_ok(dfs_file_write(writer->rig.fs, ino, secrets[1], strlen(secrets[1]), i * 100 * KIB));
        machine_fsync(writer);
        if (i == 1)
            rig_remount(&writer->rig);
    }
    machine_kill(writer);

    size_t count, len;
    struct sim_file *files = sim_files(writer->cache, &count);
    for (size_t i = 0; i < count; i++) {
        uint8_t *bytes = sim_read(writer->cache, files[i].path, &len);
        assert_lacks(bytes, len, secrets);
    }
    free(files);
    struct dfs_listed_object *objects = cloud_objects(scene->cloud, "", &count);
    for (size_t i = 0; i < count; i++) {
        uint8_t *bytes = cloud_read(scene->cloud, objects[i].key, &len);
        assert_lacks(bytes, len, secrets);
    }
    free(objects);
    assert_true(count > 5);
}

enum harm { FLIP, CUT, DELETE, BREAK, HARMS };

static void harm_kept_files(struct sim *cache, enum harm harm, bool sums)
{
    size_t count;
    struct sim_file *files = sim_files(cache, &count);
    for (const struct sim_file *file = files; file < files + count; file++) {
        if (strncmp(file->path, "kept/", 5) != 0 || !strstr(file->path, ".sums") == sums)
            continue;
        if (harm == FLIP)
            sim_flip(cache, file->path, file->len / 2, 0);
        else if (harm == CUT)
            sim_cut(cache, file->path, file->len / 2);
        else if (harm == DELETE)
            sim_delete(cache, file->path);
        else
            sim_break(cache, file->path, file->len / 2, 1);
    }
    free(files);
}

static void damage_to_published_bytes_is_fetched_again(void **state)
{
    struct machine *writer = &((struct scene *)*state)->writer;
    machine_mount(writer);
    rig_put(&writer->rig, "file", 600 * KIB, 1);
    machine_close(writer);
    for (unsigned turn = 0; turn < 2 * HARMS; turn++) {
        harm_kept_files(writer->cache, turn / 2, turn % 2);
        machine_open(writer);
        assert_clean(&writer->rig);
        machine_mount(writer);
        assert_holds(&writer->rig, "file", 600 * KIB, 1);
        assert_true(machine_status(writer).refetched > 0);
        assert_int_equal(rig_status(&writer->rig).health.condition, DFS_HEALTHY);
        machine_close(writer);
    }
}

static void a_sound_cache_spares_the_requests(void **state)
{
    struct machine *writer = &((struct scene *)*state)->writer;
    machine_claim(writer);
    file_put(writer->storage, "data/file", 3 * DFS_MIB, 1);
    machine_close(writer);
    machine_open(writer);
    uint64_t before = client_count(writer->client, CLOUD_ANY);
    assert_ok(file_compare(writer->storage, "data/file", 3 * DFS_MIB, 1));
    assert_int_equal(client_count(writer->client, CLOUD_ANY), before);
}

/* Small pieces are sent again as part of larger ones, and must then not come from a cache that has rotted. */
static void rot_in_a_growing_file_is_never_uploaded_over_good_bytes(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    machine_claim(writer);
    struct growing_file file = file_begin(writer->storage, "data/file", 1);
    file_grow(&file, 10000);
    assert_ok(dfs_bucket_publish(writer->bucket));
    struct sim_file spool = stored_file(writer->cache, "files/", NULL, 0);
    sim_flip(writer->cache, spool.path, 5000, 0);
    file_grow(&file, 20000);
    sim_flip(writer->cache, spool.path, 9999, 0);
    assert_ok(dfs_bucket_publish(writer->bucket));
    assert_ok(file_compare(writer->storage, "data/file", 30000, 1));
    file_end(&file);
    machine_close(writer);
    outlast_grace(scene->cloud);
    assert_ok(published_compare(scene->cloud, "data/file", 30000, 1));
    machine_open(writer);
    assert_ok(file_compare(writer->storage, "data/file", 30000, 1));
}

/* There is no better copy of those bytes, and the volume will find them out. */
static void rot_in_unpublished_bytes_holds_nothing_else_up(void **state)
{
    struct scene *scene = *state;
    struct machine reader, *writer = &scene->writer;
    machine_claim(writer);
    struct growing_file file = file_begin(writer->storage, "data/file", 1);
    file_grow(&file, 10000);
    assert_ok(dfs_bucket_publish(writer->bucket));
    uint8_t *expected = rig_bytes(40000, 1), *got = rig_bytes(40000, 2);
    assert_ok(writer->storage->ops->append(writer->storage, file.handle, expected + 10000, 30000));
    sim_flip(writer->cache, stored_file(writer->cache, "files/", NULL, 0).path, 25000, 0);
    expected[25000] ^= 1;
    file_end(&file);
    machine_close(writer);

    machine_new(&reader, scene->cloud, NULL);
    machine_open(&reader);
    assert_int_equal(dfs_storage_read_file(reader.storage, got, 40000, "data/file"), 40000);
    assert_memory_equal(got, expected, 40000);
    machine_free(&reader);
    free(expected);
    free(got);
}

/* Leaves the bucket with "head" of seed 1, and the cache of a writer that had replaced it and was killed. */
static void crash_with_unpublished_head(struct machine *writer)
{
    machine_claim(writer);
    file_put(writer->storage, "head", 500, 1);
    assert_ok(dfs_bucket_publish(writer->bucket));
    client_deny(writer->client, CLOUD_CHANGES, -EAGAIN);
    file_put(writer->storage, "empty", 0, 0);
    file_put(writer->storage, "head.new", 500, 2);
    assert_ok(writer->storage->ops->rename(writer->storage, "head.new", "head"));
    assert_ok(writer->storage->ops->sync_dir(writer->storage, "."));
    machine_kill(writer);
}

static void a_cache_that_has_lost_unpublished_files_is_refused(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    crash_with_unpublished_head(writer);
    sim_delete(writer->cache, stored_file(writer->cache, "files/", NULL, 1).path);
    assert_fails(machine_try_claim(writer), -EBADMSG);
    assert_says(&writer->rig.error, "takeover");
    machine_kill(writer);
    assert_ok(published_compare(scene->cloud, "head", 500, 1));
}

static void so_is_one_whose_journal_is_damaged(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    crash_with_unpublished_head(writer);
    sim_flip(writer->cache, "state", 30, 0);
    assert_fails(machine_try_claim(writer), -EBADMSG);
    assert_says(&writer->rig.error, "takeover");
    assert_ok(file_compare(writer->storage, "head", 500, 1));
}

static void deny_after_claim(void *client, enum cloud_call call, const char *key)
{
    if (call == CLOUD_PUT && strncmp(key, "objects/", 8) == 0)
        client_deny(client, CLOUD_CHANGES, -EAGAIN);
}

static void a_writer_that_crashes_again_before_it_has_published_loses_nothing(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    crash_with_unpublished_head(writer);
    for (unsigned crashes = 0; crashes < 3; crashes++) {
        client_set_hook(writer->client, deny_after_claim, writer->client);
        machine_claim(writer);
        if (crashes)
            file_put(writer->storage, file_numbered(crashes).text, 100, crashes);
        machine_cut_power(writer, crashes ? SIM_LOSE_ALL : SIM_KEEP_ALL);
    }
    machine_claim(writer);
    machine_close(writer);
    assert_ok(published_compare(scene->cloud, "head", 500, 2));
    assert_ok(published_compare(scene->cloud, "empty", 0, 0));
    assert_ok(published_compare(scene->cloud, file_numbered(1).text, 100, 1));
}

static void a_disk_that_is_smaller_than_the_cache_will_do(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    sim_set_space(writer->cache, 4 * DFS_MIB, 0);
    machine_mount(writer);
    for (unsigned i = 0; i < 12; i++) {
        write_in_mibs(writer, file_numbered(i).text + strlen("data/"), 1);
        machine_fsync(writer);
    }
    uint64_t digest = rig_digest(&writer->rig);
    machine_close(writer);
    assert_int_equal(published_digest(scene->cloud, &writer->rig), digest);
}

static void a_full_disk_refuses_writes_and_still_serves_reads(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    machine_claim(writer);
    file_put(writer->storage, "data/old", 2 * DFS_MIB, 1);
    assert_ok(dfs_bucket_publish(writer->bucket));
    sim_set_space(writer->cache, DFS_MIB, DFS_MIB);
    assert_fails(file_try_put(writer->storage, "data/refused", 100, 2), -ENOSPC);
    assert_ok(file_compare(writer->storage, "data/old", 2 * DFS_MIB, 1));

    sim_set_space(writer->cache, 8 * DFS_MIB, 0);
    file_put(writer->storage, "data/new", 100, 3);
    machine_close(writer);
    assert_ok(published_compare(scene->cloud, "data/new", 100, 3));
}

static void an_error_at_any_call_of_the_disk_loses_nothing_that_was_synced(void **state)
{
    (void)state;
    for (uint64_t after = 0, hits = 1; hits; after += RIG_STRIDE) {
        struct machine writer;
        struct cloud *cloud = cloud_new();
        machine_new(&writer, cloud, NULL);
        writer.options.local_fsync = true;
        sim_set_fault(writer.cache, (struct sim_fault){SIM_ANY, after, after % 2 ? -EIO : -ENOSPC, false});
        bool synced[3] = {false};
        for (unsigned i = 0, err = machine_try_claim(&writer); !err && i < DFS_COUNT(synced); i++) {
            synced[i] = file_try_put(writer.storage, file_numbered(i).text, 10000, i) == 0;
            if (i == 1)
                assert_ok(dfs_bucket_publish(writer.bucket));
        }
        hits = sim_fault_hits(writer.cache);
        assert_true(hits || after > 30);
        machine_cut_power(&writer, after % 4 ? after : SIM_LOSE_ALL);
        machine_claim(&writer);
        machine_close(&writer);
        for (unsigned i = 0; i < DFS_COUNT(synced); i++)
            assert_true(!synced[i] || published_compare(cloud, file_numbered(i).text, 10000, i) == 0);
        machine_free(&writer);
        cloud_free(cloud);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        volume_test(a_volume_outgrows_its_cache_and_the_cache_keeps_its_size),
        storage_test(a_cache_shrinks_to_a_smaller_size_and_refuses_one_too_small),
        volume_test(neither_the_cache_nor_the_bucket_holds_plaintext),
        volume_test(damage_to_published_bytes_is_fetched_again),
        storage_test(a_sound_cache_spares_the_requests),
        storage_test(rot_in_a_growing_file_is_never_uploaded_over_good_bytes),
        storage_test(a_cache_that_has_lost_unpublished_files_is_refused),
        storage_test(so_is_one_whose_journal_is_damaged),
        storage_test(a_writer_that_crashes_again_before_it_has_published_loses_nothing),
        volume_test(a_disk_that_is_smaller_than_the_cache_will_do),
        storage_test(a_full_disk_refuses_writes_and_still_serves_reads),
        storage_test(an_error_at_any_call_of_the_disk_loses_nothing_that_was_synced),
        storage_test(rot_in_unpublished_bytes_holds_nothing_else_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
