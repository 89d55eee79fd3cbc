/* An outage makes callers wait, and is never taken for a loss. */
#include <stdatomic.h>

#include "fs/base/interrupt.h"
#include "tests/bucket/machine.h"

/* Ends the outage once it has failed so many requests. */
struct mender {
    struct client *client;
    atomic_int failures;
};

static void count_down(void *context, enum cloud_call call, const char *key)
{
    (void)call, (void)key;
    struct mender *mender = context;
    if (mender->failures-- == 0)
        client_deny(mender->client, 0, 0);
}

static void begin_short_outage(struct machine *machine, int err)
{
    static struct mender mender;
    mender.client = machine->client;
    mender.failures = 10;
    client_deny(machine->client, CLOUD_ANY, err);
    client_set_hook(machine->client, count_down, &mender);
}

static void publish_file(struct scene *scene, size_t len)
{
    struct machine first;
    machine_new(&first, scene->cloud, &scene->writer.rig);
    machine_mount(&first);
    rig_put(&first.rig, "file", len, 1);
    machine_close(&first);
    machine_free(&first);
}

static void reads_and_fsyncs_wait_until_it_is_over(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    publish_file(scene, 600 * KIB);
    machine_mount(writer);
    begin_short_outage(writer, -EAGAIN);
    assert_holds(&writer->rig, "file", 600 * KIB, 1);
    assert_true(client_denied(writer->client) > 0);

    /* A credential that has expired may be renewed. */
    rig_put(&writer->rig, "new", 100, 2);
    begin_short_outage(writer, -EACCES);
    machine_fsync(writer);
    assert_int_equal(published_digest(scene->cloud, &writer->rig), rig_digest(&writer->rig));
    assert_int_equal(rig_status(&writer->rig).health.condition, DFS_HEALTHY);
}

static void opening_and_claiming_give_up_with_the_cause(void **state)
{
    struct machine *writer = &((struct scene *)*state)->writer;
    client_deny(writer->client, CLOUD_ANY, -EAGAIN);
    assert_fails(machine_try_open(writer), -EAGAIN);
    assert_says(&writer->rig.error, "the simulated store says");

    struct client *client = writer->client;
    client_deny(client, CLOUD_ANY, -EACCES);
    assert_fails(machine_try_open(writer), -EACCES);
    assert_int_equal(client_count(client, CLOUD_ANY), 1);

    client_deny(writer->client, CLOUD_CHANGES, -EAGAIN);
    assert_fails(machine_try_claim(writer), -EAGAIN);
    client_deny(writer->client, 0, 0);
    machine_mount(writer);
}

/* So short a patience may run out on a busy machine even without an outage, so the test tries again. */
static void waits_time_out_and_it_recovers_by_itself(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    machine_claim(writer);
    file_put(writer->storage, "data/old", 5000, 1);
    machine_close(writer);
    machine_free(writer);
    machine_new(writer, scene->cloud, NULL);
    writer->options.outage_ms = 20;
    machine_claim(writer);

    client_deny(writer->client, CLOUD_ANY, -EAGAIN);
    assert_fails(file_compare(writer->storage, "data/old", 5000, 1), -ETIMEDOUT);
    file_put(writer->storage, "data/new", 7000, 2);
    assert_fails(bucket_fsync(writer->bucket), -ETIMEDOUT);
    uint64_t ticket = dfs_bucket_ask(writer->bucket);
    assert_fails(dfs_bucket_await(writer->bucket, ticket, 0), -EAGAIN);
    while (!machine_status(writer).failing_ms)
        nap();
    struct dfs_bucket_status status = machine_status(writer);
    assert_says(&status.trouble, "the simulated store says");
    assert_true(status.unpublished_bytes == 7000 && status.unpublished_ms && !status.fenced);

    client_deny(writer->client, 0, 0);
    assert_ok(dfs_bucket_await(writer->bucket, ticket, UINT64_MAX));
    int err;
    while ((err = file_compare(writer->storage, "data/old", 5000, 1)) == -ETIMEDOUT)
        continue;
    assert_ok(err);
    assert_int_equal(machine_status(writer).unpublished_bytes, 0);
    assert_ok(published_compare(scene->cloud, "data/new", 7000, 2));
}

/* The cache must not outgrow its size either, whether the bucket is away or another writer has it. */
static void a_command_fails_instead_of_waiting_for_ever(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer, other;
    writer->options.one_shot = true;
    writer->options.outage_ms = 20;
    machine_claim(writer);
    client_deny(writer->client, CLOUD_ANY, -EAGAIN);
    int err = 0;
    for (unsigned i = 0; !err && i < DFS_MIN_CACHE_SIZE / DFS_MIB; i++)
        err = file_try_put(writer->storage, file_numbered(i).text, DFS_MIB, i);
    assert_fails(err, -ETIMEDOUT);

    machine_new(&other, scene->cloud, NULL);
    other.options.takeover = true;
    machine_claim(&other);
    client_deny(writer->client, 0, 0);
    assert_fails(dfs_bucket_await(writer->bucket, dfs_bucket_ask(writer->bucket), UINT64_MAX), -EROFS);
    assert_fails(file_try_put(writer->storage, "data/late", 100, 1), -EROFS);
    machine_free(&other);
}

static bool has_been_denied(void *client)
{
    return client_denied(client) > 0;
}

/* The server does not even answer, so only the interrupt can end these waits. */
static bool always(void *context)
{
    (void)context;
    return true;
}

static void waits_can_be_interrupted(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    machine_claim(writer);
    file_put(writer->storage, "data/old", 5000, 1);
    machine_close(writer);
    writer->options.fresh = true;
    machine_claim(writer);

    client_pause(writer->client, 0, CLIENT_BEFORE_EFFECT);
    for (unsigned i = 0; i < 5; i++)
        file_put(writer->storage, file_numbered(i).text, 4 * DFS_MIB, i);
    dfs_interrupt_set(&(struct dfs_interrupt){.asked = always});
    int errs[] = {file_compare(writer->storage, "data/old", 5000, 1), bucket_fsync(writer->bucket),
                  dfs_bucket_admit(writer->bucket)};
    dfs_interrupt_set(NULL);
    for (size_t i = 0; i < DFS_COUNT(errs); i++)
        assert_fails(errs[i], -EINTR);

    client_resume(writer->client);
    assert_ok(dfs_bucket_admit(writer->bucket));
    assert_ok(file_compare(writer->storage, "data/old", 5000, 1));
    machine_close(writer);
}

static void an_unmount_that_is_given_up_leaves_the_changes_in_the_cache(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    machine_mount(writer);
    client_deny(writer->client, CLOUD_CHANGES, -EAGAIN);
    rig_put(&writer->rig, "file", 5000, 1);
    uint64_t digest = rig_digest(&writer->rig);
    rig_close(&writer->rig);
    dfs_bucket_give_up(writer->bucket);
    assert_fails(dfs_bucket_publish(writer->bucket), -ECANCELED);
    assert_fails(dfs_bucket_admit(writer->bucket), -ECANCELED);
    assert_fails(machine_try_close(writer), -ECANCELED);
    assert_says(&writer->rig.error, "only in the cache");

    machine_claim(writer);
    machine_close(writer);
    assert_int_equal(published_digest(scene->cloud, &writer->rig), digest);
}

static void a_repair_during_an_outage_stops_and_changes_nothing(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    publish_file(scene, 100 * KIB);
    uint64_t digest = published_digest(scene->cloud, &writer->rig);
    machine_mount(writer);
    rig_close(&writer->rig);

    client_deny(writer->client, CLOUD_GET, -EAGAIN);
    dfs_interrupt_set(&(struct dfs_interrupt){.asked = has_been_denied, .context = writer->client});
    int err = rig_try_repair(&writer->rig);
    dfs_interrupt_set(NULL);
    assert_fails(err, -EINTR);
    client_deny(writer->client, 0, 0);
    machine_close(writer);
    assert_int_equal(published_digest(scene->cloud, &writer->rig), digest);
}

static void a_command_gives_up_once_and_does_not_outgrow_its_cache(void **state)
{
    struct machine *writer = &((struct scene *)*state)->writer;
    writer->options.one_shot = writer->options.local_fsync = true;
    writer->options.outage_ms = 20;
    machine_claim(writer);
    client_deny(writer->client, CLOUD_ANY, -EAGAIN);
    int err = 0;
    for (unsigned i = 0; !err && i < DFS_MIN_CACHE_SIZE / DFS_MIB; i++)
        err = file_try_put(writer->storage, file_numbered(i).text, DFS_MIB, i);
    assert_fails(err, -ETIMEDOUT);
    assert_true(sim_used(writer->cache) <= DFS_MIN_CACHE_SIZE);
    assert_fails(machine_try_close(writer), -ETIMEDOUT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        volume_test(reads_and_fsyncs_wait_until_it_is_over),
        volume_test(opening_and_claiming_give_up_with_the_cause),
        storage_test(waits_time_out_and_it_recovers_by_itself),
        storage_test(a_command_fails_instead_of_waiting_for_ever),
        storage_test(waits_can_be_interrupted),
        volume_test(an_unmount_that_is_given_up_leaves_the_changes_in_the_cache),
        volume_test(a_repair_during_an_outage_stops_and_changes_nothing),
        storage_test(a_command_gives_up_once_and_does_not_outgrow_its_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
