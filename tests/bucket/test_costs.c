/* How many requests a bucket takes, and how large it stays. */
#include <inttypes.h>

#include "fs/bucket/record.h"
#include "kernels/bytes.h"
#include "tests/bucket/machine.h"
#include "tests/replica/copier.h"

/* A few records, and the probe. */
#define OVERHEAD (16 * KIB)

static void an_fsync_takes_at_most_three_puts(void **state)
{
    enum { FSYNCS = 300 };
    struct machine *writer = &((struct scene *)*state)->writer;
    writer->rig.options.sizes = (struct dfs_sizes){0};
    writer->options.cache_size = DFS_DEFAULT_CACHE_SIZE;
    machine_mount(writer);
    uint64_t ino = rig_make(&writer->rig, "journal", S_IFREG | 0644), off = 0, most = 0, dice = 1;
    machine_fsync(writer);
    uint64_t at_first = client_count(writer->client, CLOUD_PUT);
    for (unsigned i = 0; i < FSYNCS; i++) {
        uint64_t before = client_count(writer->client, CLOUD_PUT);
        size_t len = 1 + rig_roll(&dice) % (i % 50 == 49 ? 2 * DFS_MIB : 8 * KIB);
        assert_ok(rig_write(&writer->rig, ino, len, off, i));
        off += len;
        machine_fsync(writer);
        most = dfs_max(most, client_count(writer->client, CLOUD_PUT) - before);
    }
    struct dfs_bucket_status status = machine_status(writer);
    print_message("%d fsyncs of %" PRIu64 " bytes: %" PRIu64 " PUTs, at most %" PRIu64 " each, %" PRIu64
                  " bytes sent\n",
                  FSYNCS, off, status.requests[DFS_REQUEST_PUT] - at_first, most, status.sent_bytes);
    assert_in_range(most, 1, 3);
    assert_int_equal(status.requests[DFS_REQUEST_PUT], client_count(writer->client, CLOUD_PUT));
}

static void many_small_files_take_few_puts(void **state)
{
    struct machine *writer = &((struct scene *)*state)->writer;
    writer->rig.options.sizes = (struct dfs_sizes){0};
    writer->options.cache_size = DFS_DEFAULT_CACHE_SIZE;
    machine_mount(writer);
    struct client *client = writer->client;
    for (unsigned i = 0; i < 1000; i++)
        rig_put(&writer->rig, file_numbered(i).text + strlen("data/"), 3000, i);
    machine_close(writer);
    assert_in_range(client_count(client, CLOUD_PUT), 1, 50);
}

/* With so short a grace, the sweeper has something to delete and comes round as often as it can. */
static void a_mount_that_changes_nothing_puts_nothing_beyond_its_claim(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    writer->rig.threads = true;
    machine_mount(writer);
    rig_put(&writer->rig, "file", 5000, 1);
    machine_close(writer);

    cloud_pass_time(scene->cloud, 1);
    writer->options.grace_ms = 1;
    machine_mount(writer);
    uint64_t puts = client_count(writer->client, CLOUD_PUT);
    assert_in_range(puts, 1, 2);
    assert_holds(&writer->rig, "file", 5000, 1);
    while (!client_count(writer->client, CLOUD_REMOVE))
        nap();
    machine_fsync(writer);
    rig_close(&writer->rig);
    assert_ok(dfs_bucket_publish(writer->bucket));
    assert_int_equal(client_count(writer->client, CLOUD_PUT), puts);
}

static uint64_t files_len(struct cloud *cloud)
{
    struct machine reader;
    machine_new(&reader, cloud, NULL);
    machine_open(&reader);
    uint64_t len = machine_status(&reader).stored_bytes;
    machine_free(&reader);
    return len;
}

static void assert_no_garbage(struct cloud *cloud)
{
    uint64_t len = files_len(cloud);
    assert_in_range(cloud_bytes(cloud, ""), len, len + OVERHEAD);
}

static void short_sessions_delete_what_earlier_ones_released(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    for (unsigned session = 0; session < 12; session++) {
        machine_mount(writer);
        churn(&writer->rig, session);
        machine_fsync(writer);
        machine_close(writer);
        cloud_pass_time(scene->cloud, HOUR_MS);
        assert_true(cloud_bytes(scene->cloud, "") < 2500 * KIB);
    }
    uint64_t digest = published_digest(scene->cloud, &writer->rig);
    outlast_grace(scene->cloud);
    assert_no_garbage(scene->cloud);
    assert_true(files_len(scene->cloud) < 1000 * KIB);
    assert_int_equal(published_digest(scene->cloud, &writer->rig), digest);
}

static void nothing_is_deleted_within_the_grace(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    for (unsigned session = 0; session < 3; session++) {
        machine_mount(writer);
        struct client *client = writer->client;
        churn(&writer->rig, session);
        cloud_pass_time(scene->cloud, HOUR_MS / 4);
        machine_close(writer);
        assert_int_equal(client_count(client, CLOUD_REMOVE), 0);
    }
}

static void a_writer_that_has_fallen_idle_deletes_what_it_released_last(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    writer->options.grace_ms = 1;
    machine_claim(writer);
    file_put(writer->storage, "data/file", DFS_MIB, 1);
    assert_ok(dfs_bucket_publish(writer->bucket));
    file_delete(writer->storage, "data/file");
    assert_ok(dfs_bucket_publish(writer->bucket));
    uint64_t record = machine_status(writer).mark.record;
    while (cloud_count(scene->cloud, DFS_OBJECTS_PREFIX)) {
        cloud_pass_time(scene->cloud, 1);
        nap();
    }
    assert_int_equal(machine_status(writer).mark.record, record + 1);
}

static void a_snapshot_keeps_its_objects_until_it_is_deleted(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    machine_mount(writer);
    rig_put(&writer->rig, "a", 2 * DFS_MIB, 1);
    uint64_t digest = rig_digest(&writer->rig);
    rig_snapshot(&writer->rig, "kept");
    churn(&writer->rig, 2);
    machine_close(writer);
    outlast_grace(scene->cloud);

    writer->options.fresh = true;
    machine_mount(writer);
    assert_int_equal(rig_snapshot_digest(&writer->rig, "kept"), digest);
    rig_delete_snapshot(&writer->rig, "kept");
    rig_settle(&writer->rig, DFS_TIDY_IDLE);
    machine_close(writer);
    outlast_grace(scene->cloud);
    assert_true(cloud_bytes(scene->cloud, "") < DFS_MIB);
}

static void deny_records(void *client, enum cloud_call call, const char *key)
{
    if (call == CLOUD_PUT && strncmp(key, DFS_RECORDS_PREFIX, strlen(DFS_RECORDS_PREFIX)) == 0)
        client_deny(client, CLOUD_CHANGES, -EAGAIN);
}

static void strays_of_a_dead_writer_are_deleted_and_other_objects_are_not(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    machine_claim(writer);
    file_put(writer->storage, "data/kept", 100 * KIB, 1);
    assert_ok(dfs_bucket_publish(writer->bucket));
    client_set_hook(writer->client, deny_records, writer->client);
    file_put(writer->storage, "data/stray", 200 * KIB, 2);
    dfs_bucket_ask(writer->bucket);
    while (!client_denied(writer->client))
        nap();
    machine_kill(writer);
    const char *const others[] = {"notes.txt", "objects/0-1", "records/0", "records/README"};
    for (size_t i = 0; i < DFS_COUNT(others); i++)
        cloud_write(scene->cloud, others[i], "text", 4);

    /* The first writer's claim shows that the dead one will never name its uploads. */
    outlast_grace(scene->cloud);
    outlast_grace(scene->cloud);
    assert_no_garbage(scene->cloud);
    assert_ok(published_compare(scene->cloud, "data/kept", 100 * KIB, 1));
    for (size_t i = 0; i < DFS_COUNT(others); i++)
        assert_true(cloud_has(scene->cloud, others[i]));
}

static void a_file_that_grows_by_many_syncs_stays_in_few_objects(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    machine_claim(writer);
    struct growing_file file = file_begin(writer->storage, "data/file", 1);
    for (unsigned i = 0; i < 255; i++) {
        file_grow(&file, 1000);
        assert_ok(dfs_bucket_publish(writer->bucket));
    }
    assert_true(machine_status(writer).sent_bytes < 10 * file.len);
    dfs_bucket_give_up(writer->bucket);
    file_end(&file);
    machine_kill(writer);
    outlast_grace(scene->cloud);
    assert_true(cloud_count(scene->cloud, "") < 20);
    assert_ok(published_compare(scene->cloud, "data/file", file.len, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        volume_test(an_fsync_takes_at_most_three_puts),
        volume_test(many_small_files_take_few_puts),
        volume_test(a_mount_that_changes_nothing_puts_nothing_beyond_its_claim),
        volume_test(short_sessions_delete_what_earlier_ones_released),
        volume_test(nothing_is_deleted_within_the_grace),
        storage_test(a_writer_that_has_fallen_idle_deletes_what_it_released_last),
        volume_test(a_snapshot_keeps_its_objects_until_it_is_deleted),
        storage_test(strays_of_a_dead_writer_are_deleted_and_other_objects_are_not),
        storage_test(a_file_that_grows_by_many_syncs_stays_in_few_objects),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
