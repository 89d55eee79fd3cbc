/* Readers, which have read-only rights, beside a writer. */
#include "tests/bucket/machine.h"
#include "tests/replica/copier.h"

static void new_reader(struct machine *reader, struct scene *scene)
{
    machine_new(reader, scene->cloud, &scene->writer.rig);
    client_deny(reader->client, CLOUD_CHANGES, -EACCES);
    machine_open(reader);
}

static void free_reader(struct machine *reader)
{
    struct client *client = reader->client;
    machine_close(reader);
    assert_int_equal(client_count(client, CLOUD_CHANGES), 0);
    machine_free(reader);
}

static void a_reader_sees_each_fsync_once_it_refreshes(void **state)
{
    struct scene *scene = *state;
    struct machine reader, *writer = &scene->writer;
    machine_mount(writer);
    machine_fsync(writer);
    new_reader(&reader, scene);
    for (unsigned round = 0; round < 8; round++) {
        assert_int_equal(dfs_bucket_refresh(reader.bucket, NULL), 0);
        if (round % 3 == 2)
            churn(&writer->rig, round);
        rig_put(&writer->rig, file_numbered(round).text + strlen("data/"), 3000, round);
        machine_fsync(writer);
        assert_int_equal(dfs_bucket_refresh(reader.bucket, NULL), 1);
        assert_int_equal(machine_status(&reader).mark.record, machine_status(writer).mark.record);
        machine_mount_to_read(&reader);
        assert_int_equal(rig_digest(&reader.rig), rig_digest(&writer->rig));
        rig_close(&reader.rig);
    }
    assert_fails(file_try_put(reader.storage, "file", 1, 1), -EROFS);
    assert_fails(reader.storage->ops->unlink(reader.storage, "head"), -EROFS);
    assert_fails(reader.storage->ops->rename(reader.storage, "head", "other"), -EROFS);
    free_reader(&reader);
}

static void a_change_is_published_although_nobody_asks(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    machine_claim(writer);
    file_put(writer->storage, "data/file", 100, 1);
    while (machine_status(writer).unpublished_ms)
        nap();
    assert_ok(published_compare(scene->cloud, "data/file", 100, 1));
}

static void an_old_commit_can_be_read_for_the_grace_and_is_then_stale(void **state)
{
    struct scene *scene = *state;
    struct machine in_time, late, *writer = &scene->writer;
    machine_mount(writer);
    churn(&writer->rig, 1);
    machine_close(writer);
    cloud_pass_time(scene->cloud, 5 * HOUR_MS);
    new_reader(&in_time, scene);
    new_reader(&late, scene);
    machine_mount_to_read(&in_time);

    machine_mount(writer);
    churn(&writer->rig, 2);
    machine_close(writer);
    cloud_pass_time(scene->cloud, HOUR_MS - 1);
    machine_claim(writer);
    machine_close(writer);
    assert_int_equal(dfs_bucket_refresh(in_time.bucket, NULL), 1);
    assert_holds(&in_time.rig, "a", 300 * KIB, 1);
    free_reader(&in_time);

    machine_mount_to_read(&late);
    outlast_grace(scene->cloud);
    uint8_t byte;
    assert_true(dfs_file_read(&byte, 1, late.rig.fs, rig_stat(&late.rig, "a").ino, 0) < 0);
    assert_true(machine_status(&late).stale_reads > 0);
    assert_int_equal(rig_status(&late.rig).health.condition, DFS_HEALTHY);
    rig_remount(&late.rig);
    assert_holds(&late.rig, "a", 300 * KIB, 2);
    free_reader(&late);
}

static void a_file_that_is_gone_is_not_listed_and_is_stale_after_the_grace(void **state)
{
    struct scene *scene = *state;
    struct machine reader, *writer = &scene->writer;
    machine_claim(writer);
    file_put(writer->storage, "data/first", 5000, 1);
    file_put(writer->storage, "data/second", 5000, 2);
    assert_ok(dfs_bucket_publish(writer->bucket));
    new_reader(&reader, scene);
    file_delete(writer->storage, "data/first");
    file_delete(writer->storage, "data/second");
    machine_close(writer);
    assert_int_equal(file_count(reader.storage, "data"), 2);
    assert_int_equal(dfs_bucket_refresh(reader.bucket, NULL), 1);
    assert_int_equal(file_count(reader.storage, "data"), 0);
    assert_ok(file_compare(reader.storage, "data/first", 5000, 1));
    outlast_grace(scene->cloud);
    assert_fails(file_compare(reader.storage, "data/second", 5000, 2), -ESTALE);
    free_reader(&reader);
}

static void a_reader_finds_bytes_that_have_moved_to_another_object(void **state)
{
    struct scene *scene = *state;
    struct machine reader, *writer = &scene->writer;
    machine_claim(writer);
    struct growing_file file = file_begin(writer->storage, "data/file", 1);
    file_grow(&file, 5000);
    assert_ok(dfs_bucket_publish(writer->bucket));
    new_reader(&reader, scene);
    struct dfs_listed_object carrier = record_before(scene->cloud, 0);
    file_grow(&file, 9000);
    file_end(&file);
    machine_close(writer);
    outlast_grace(scene->cloud);
    assert_false(cloud_has(scene->cloud, carrier.key));
    assert_ok(file_compare(reader.storage, "data/file", 14000, 1));
    free_reader(&reader);
}

/* The reader misses some records, and with them whole indexes. */
static void a_reader_keeps_up_with_new_indexes(void **state)
{
    enum { STEP = 30, ROUNDS = 12 };
    struct scene *scene = *state;
    struct machine reader, *writer = &scene->writer;
    machine_claim(writer);
    new_reader(&reader, scene);
    for (unsigned round = 0; round < ROUNDS; round++) {
        for (unsigned i = round * STEP; i < (round + 1) * STEP; i++) {
            file_put(writer->storage, file_numbered(i).text, 20, i);
            if (i % 2)
                file_delete(writer->storage, file_numbered(i / 2).text);
        }
        assert_ok(dfs_bucket_publish(writer->bucket));
        if (round >= 5 && round < 10)
            continue;
        assert_int_equal(dfs_bucket_refresh(reader.bucket, NULL), 1);
        unsigned end = (round + 1) * STEP;
        assert_int_equal(file_count(reader.storage, "data"), end / 2);
        for (unsigned i = end / 2; i < end; i++)
            assert_ok(file_compare(reader.storage, file_numbered(i).text, 20, i));
    }
    free_reader(&reader);
}

static void a_reader_stays_where_it_is_if_the_bucket_is_away_or_goes_back(void **state)
{
    struct scene *scene = *state;
    struct machine reader, *writer = &scene->writer;
    machine_claim(writer);
    struct cloud *backup = cloud_clone(scene->cloud, NULL, NULL);
    file_put(writer->storage, "data/file", 5000, 1);
    machine_close(writer);
    new_reader(&reader, scene);
    uint64_t record = machine_status(&reader).mark.record;

    struct dfs_error error;
    client_deny(reader.client, CLOUD_ANY, -EAGAIN);
    assert_fails(dfs_bucket_refresh(reader.bucket, &error), -EAGAIN);
    assert_int_equal(client_denied(reader.client), 1);
    client_deny(reader.client, 0, 0);

    struct cloud *newest = cloud_clone(scene->cloud, NULL, NULL);
    cloud_go_back(scene->cloud, backup);
    cloud_free(backup);
    assert_fails(dfs_bucket_refresh(reader.bucket, &error), -ESTALE);
    assert_says(&error, "accept_older");
    assert_fails(file_compare(reader.storage, "data/file", 5000, 1), -ESTALE);
    struct dfs_bucket_status status = machine_status(&reader);
    assert_int_equal(status.mark.record, record);
    assert_says(&status.trouble, "gone back");
    assert_true(status.failing_ms > 0);

    cloud_go_back(scene->cloud, newest);
    cloud_free(newest);
    assert_ok(dfs_bucket_refresh(reader.bucket, &error));
    assert_int_equal(machine_status(&reader).failing_ms, 0);
    free_reader(&reader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        volume_test(a_reader_sees_each_fsync_once_it_refreshes),
        storage_test(a_change_is_published_although_nobody_asks),
        volume_test(an_old_commit_can_be_read_for_the_grace_and_is_then_stale),
        storage_test(a_file_that_is_gone_is_not_listed_and_is_stale_after_the_grace),
        storage_test(a_reader_finds_bytes_that_have_moved_to_another_object),
        storage_test(a_reader_keeps_up_with_new_indexes),
        storage_test(a_reader_stays_where_it_is_if_the_bucket_is_away_or_goes_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
