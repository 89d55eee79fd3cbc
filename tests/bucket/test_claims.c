/* Who may write to a bucket, and what a refusal says. */
#include <stdatomic.h>
#include <unistd.h>

#include "fs/header/copies.h"
#include "tests/bucket/machine.h"

static void a_volume_can_be_made_in_an_empty_place(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    struct rig *rig = &writer->rig;
    machine_open(writer);
    assert_int_equal(machine_status(writer).mark.lineage, 0);
    assert_int_equal(file_count(writer->storage, "."), 0);
    assert_fails(file_try_put(writer->storage, "early", 1, 1), -EROFS);
    assert_ok(dfs_bucket_publish(writer->bucket));
    assert_int_equal(client_count(writer->client, CLOUD_CHANGES), 0);
    assert_null(dfs_bucket_of(sim_storage(writer->cache)));

    assert_ok(dfs_identity_generate(&rig->identity, dfs_cipher_by_id(DFS_CIPHER_GCM), DFS_MIN_CHUNK_SIZE));
    machine_claim(writer);
    assert_ok(dfs_volume_format(writer->storage, &rig->identity, &rig->error));
    machine_close(writer);
    machine_mount(writer);
    assert_int_not_equal(machine_status(writer).mark.lineage, 0);
    rig_put(rig, "file", 5000, 1);
    uint64_t digest = rig_digest(rig);
    machine_close(writer);
    assert_int_equal(published_digest(scene->cloud, rig), digest);
}

static void a_second_writer_is_refused_with_the_first_ones_host(void **state)
{
    struct scene *scene = *state;
    struct machine second;
    char host[65] = "";
    assert_ok(gethostname(host, sizeof host - 1));
    machine_mount(&scene->writer);
    machine_new(&second, scene->cloud, &scene->writer.rig);
    assert_fails(machine_try_claim(&second), -EBUSY);
    assert_says(&second.rig.error, host);
    assert_says(&second.rig.error, "takeover");
    assert_int_equal(client_count(second.client, CLOUD_CHANGES), 0);

    rig_put(&scene->writer.rig, "file", 100, 1);
    machine_kill(&scene->writer);
    assert_fails(machine_try_claim(&second), -EBUSY);
    machine_mount(&scene->writer);
    rig_put(&scene->writer.rig, "last", 100, 2);
    machine_close(&scene->writer);

    /* It opened the bucket before all that, and its claim catches up. */
    machine_mount(&second);
    assert_holds(&second.rig, "last", 100, 2);
    machine_free(&second);
}

struct racer {
    struct machine machine;
    pthread_t thread;
    int err;
    atomic_bool done;
};

static void *claim(void *context)
{
    struct racer *racer = context;
    racer->err = machine_try_claim(&racer->machine);
    racer->done = true;
    return NULL;
}

static void start(struct racer *racer, struct cloud *cloud, uint64_t request, uint64_t seed)
{
    *racer = (struct racer){0};
    machine_new(&racer->machine, cloud, NULL);
    client_set_faults(racer->machine.client, (struct client_faults){seed, .lost = seed % 3 * 15});
    client_pause(racer->machine.client, request / 2,
                 request % 2 ? CLIENT_AFTER_EFFECT : CLIENT_BEFORE_EFFECT);
    struct client *client = racer->machine.client;
    assert_ok(pthread_create(&racer->thread, NULL, claim, racer));
    while (!racer->done && !client_is_paused(client))
        nap();
}

/* Each runs up to a request of its own. Then the first goes on to its end, and then the second. */
static void race(struct cloud *start_from, uint64_t first, uint64_t second)
{
    struct cloud *cloud = cloud_clone(start_from, NULL, NULL);
    struct racer racers[2];
    start(&racers[0], cloud, first, first + second);
    start(&racers[1], cloud, second, first * second);
    for (size_t i = 0; i < 2; i++) {
        client_resume(racers[i].machine.client);
        assert_ok(pthread_join(racers[i].thread, NULL));
        client_set_faults(racers[i].machine.client, (struct client_faults){0});
    }
    struct racer *winner = &racers[racers[0].err != 0], *loser = &racers[racers[0].err == 0];
    if (winner->err || loser->err != -EBUSY)
        fail_msg("paused at %u and %u, they get %d and %d: %s", (unsigned)first, (unsigned)second,
                 racers[0].err, racers[1].err, loser->machine.rig.error.text);
    assert_fails(file_try_put(loser->machine.storage, "lost", 10, 1), -EROFS);
    file_put(winner->machine.storage, "won", 10, 1);
    machine_close(&winner->machine);
    machine_claim(&loser->machine);
    assert_ok(file_compare(loser->machine.storage, "won", 10, 1));
    assert_int_equal(cloud_overwrites(cloud), 0);
    machine_free(&racers[0].machine);
    machine_free(&racers[1].machine);
    cloud_free(cloud);
}

static void one_of_two_racers_gets_the_claim(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    for (unsigned round = 0; round < 2; round++) {
        struct cloud *before = cloud_clone(scene->cloud, NULL, NULL);
        machine_claim(writer);
        uint64_t points = 2 * client_count(writer->client, CLOUD_ANY) + 1;
        file_put(writer->storage, round ? "second" : "first", 10, 1);
        machine_close(writer);
        for (uint64_t pair = 0; pair < points * points; pair += RIG_STRIDE + (points % 3 == 0))
            race(before, pair / points, pair % points);
        cloud_free(before);
    }
}

/* Meanwhile the place gets its first records, and those are deleted again, so any number may be free. */
static void a_claimant_of_an_empty_place_that_is_paused_for_long_is_refused(void **state)
{
    (void)state;
    for (uint64_t point = 0, paused = true; paused; point++) {
        struct cloud *cloud = cloud_new();
        struct racer late;
        struct machine other;
        start(&late, cloud, point, 0);
        paused = !late.done;
        machine_new(&other, cloud, NULL);
        other.options.takeover = true;
        for (unsigned session = 0; session < 3; session++) {
            cloud_pass_time(cloud, 2 * HOUR_MS);
            machine_claim(&other);
            file_put(other.storage, file_numbered(session).text, 100, session);
            if (session < 2)
                machine_close(&other);
        }
        client_resume(late.machine.client);
        assert_ok(pthread_join(late.thread, NULL));
        if (late.err) {
            assert_fails(late.err, -EBUSY);
        } else {
            file_put(late.machine.storage, "late", 100, 9);
            assert_fails(dfs_bucket_publish(late.machine.bucket), -EROFS);
        }
        machine_free(&late.machine);
        machine_close(&other);
        outlast_grace(cloud);
        for (unsigned session = 0; session < 3; session++)
            assert_ok(published_compare(cloud, file_numbered(session).text, 100, session));
        machine_free(&other);
        cloud_free(cloud);
    }
}

static void assert_unfit(struct scene *scene, enum cloud_conditions conditions)
{
    struct cloud *cloud = cloud_clone(scene->cloud, NULL, NULL);
    struct machine machine;
    cloud_set_conditions(cloud, conditions);
    machine_new(&machine, cloud, NULL);
    assert_fails(machine_try_claim(&machine), -ENOTSUP);
    assert_says(&machine.rig.error, "conditional");
    assert_fails(file_try_put(machine.storage, "file", 1, 1), -EROFS);
    machine_free(&machine);

    /* The attempt has harmed nothing, and left no claim behind. */
    cloud_set_conditions(cloud, CLOUD_HONOURS);
    machine_new(&machine, cloud, NULL);
    machine_claim(&machine);
    if (cloud_count(scene->cloud, ""))
        assert_ok(file_compare(machine.storage, "file", 100, 1));
    machine_free(&machine);
    cloud_free(cloud);
}

static void a_store_without_conditional_puts_is_refused_for_writing(void **state)
{
    struct scene *scene = *state;
    assert_unfit(scene, CLOUD_IGNORES);
    assert_unfit(scene, CLOUD_REFUSES);
    machine_claim(&scene->writer);
    file_put(scene->writer.storage, "file", 100, 1);
    machine_close(&scene->writer);
    assert_unfit(scene, CLOUD_IGNORES);
    assert_unfit(scene, CLOUD_REFUSES);
}

static void a_place_with_other_objects_is_left_alone(void **state)
{
    struct scene *scene = *state;
    cloud_write(scene->cloud, "photos/cat.jpg", "meow", 4);
    assert_fails(machine_try_claim(&scene->writer), -ENOTEMPTY);
    assert_int_equal(client_count(scene->writer.client, CLOUD_CHANGES), 0);
}

static void read_only_rights_are_refused_at_the_claim(void **state)
{
    struct machine *writer = &((struct scene *)*state)->writer;
    client_deny(writer->client, CLOUD_CHANGES, -EACCES);
    assert_fails(machine_try_claim(writer), -EACCES);
    assert_says(&writer->rig.error, "Permission denied");
    assert_false(machine_status(writer).claimed);
}

static void a_claim_notices_that_the_keys_changed_since_the_opening(void **state)
{
    struct scene *scene = *state;
    struct machine late, *writer = &scene->writer;
    machine_new(&late, scene->cloud, &writer->rig);
    machine_open(&late);

    struct dfs_headers headers;
    machine_claim(writer);
    assert_ok(dfs_headers_read(&headers, writer->storage, NULL));
    struct dfs_header next = *dfs_headers_best(&headers);
    assert_ok(dfs_headers_authenticate(&headers, &writer->rig.identity.master, NULL));
    assert_ok(dfs_headers_replace(&headers, writer->storage, &next, &writer->rig.identity.master, NULL));
    machine_close(writer);

    assert_fails(machine_try_claim(&late), -EAGAIN);
    machine_kill(&late);
    machine_mount(&late);
    machine_free(&late);
}

static void a_cache_that_another_writer_has_overtaken_shows_nothing_stale(void **state)
{
    struct scene *scene = *state;
    struct machine other, *writer = &scene->writer;
    machine_claim(writer);
    file_put(writer->storage, "same-name", 200 * KIB, 1);
    machine_close(writer);
    machine_new(&other, scene->cloud, NULL);
    machine_claim(&other);
    file_delete(other.storage, "same-name");
    file_put(other.storage, "same-name", 200 * KIB, 2);
    machine_close(&other);
    machine_free(&other);
    machine_claim(writer);
    assert_ok(file_compare(writer->storage, "same-name", 200 * KIB, 2));
}

static void a_release_publishes_what_is_synced_of_open_files_and_refuses_more(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    machine_claim(writer);
    struct growing_file file = file_begin(writer->storage, "data/open", 1);
    file_grow(&file, 5000);
    assert_ok(writer->storage->ops->append(writer->storage, file.handle, "more", 4));
    assert_ok(dfs_bucket_release(writer->bucket, NULL));
    assert_fails(writer->storage->ops->sync(writer->storage, file.handle), -EROFS);
    assert_fails(file_try_put(writer->storage, "late", 1, 1), -EROFS);
    file_end(&file);
    machine_kill(writer);
    machine_claim(writer);
    machine_close(writer);
    assert_ok(published_compare(scene->cloud, "data/open", 5000, 1));
}

static void a_fenced_writers_cache_outlasts_the_objects_that_it_had_published(void **state)
{
    struct scene *scene = *state;
    struct machine other, *writer = &scene->writer;
    machine_claim(writer);
    file_put(writer->storage, "data/closed", 5000, 1);
    struct growing_file open = file_begin(writer->storage, "data/open", 2);
    file_grow(&open, 2 * DFS_MIB);
    assert_ok(dfs_bucket_publish(writer->bucket));
    machine_new(&other, scene->cloud, NULL);
    other.options.takeover = true;
    machine_claim(&other);
    file_delete(other.storage, "data/closed");
    file_delete(other.storage, "data/open");
    file_put(other.storage, "data/other", 100, 3);
    machine_close(&other);
    machine_free(&other);

    file_put(writer->storage, "data/unpublished", 7000, 4);
    assert_fails(dfs_bucket_publish(writer->bucket), -EROFS);
    file_end(&open);
    assert_fails(machine_try_close(writer), -EROFS);
    assert_says(&writer->rig.error, "--extract");
    outlast_grace(scene->cloud);
    assert_int_equal(cloud_count(scene->cloud, "objects/"), 1);

    /* Neither a check of the bucket nor a refused claim takes anything from the cache. */
    writer->options.fresh = true;
    assert_fails(machine_try_claim(writer), -ENOTUNIQ);
    machine_kill(writer);
    writer->options.fresh = false;
    writer->options.unpublished = true;
    assert_fails(machine_try_claim(writer), -EROFS);
    assert_int_equal(file_count(writer->storage, "data"), 3);
    assert_ok(file_compare(writer->storage, "data/closed", 5000, 1));
    assert_ok(file_compare(writer->storage, "data/open", 2 * DFS_MIB, 2));
    assert_ok(file_compare(writer->storage, "data/unpublished", 7000, 4));
}

static void note_mark(void *context, const struct dfs_bucket_mark *mark)
{
    *(struct dfs_bucket_mark *)context = *mark;
}

static void the_mark_shows_that_a_bucket_has_gone_back(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    struct dfs_bucket_mark seen = {0};
    writer->options.seen = note_mark;
    writer->options.context = &seen;
    machine_claim(writer);
    file_put(writer->storage, "file", 200 * KIB, 1);
    dfs_bucket_note_generation(writer->bucket, 5);
    machine_close(writer);
    struct cloud *backup = cloud_clone(scene->cloud, NULL, NULL);
    struct dfs_bucket_mark older = seen;
    assert_int_equal(older.generation, 5);

    machine_claim(writer);
    file_delete(writer->storage, "file");
    file_put(writer->storage, "file", 200 * KIB, 2);
    dfs_bucket_note_generation(writer->bucket, 9);
    machine_close(writer);
    struct dfs_bucket_mark newer = seen;
    assert_true(newer.lineage == older.lineage && newer.record > older.record && newer.generation == 9);

    cloud_go_back(scene->cloud, backup);
    cloud_free(backup);
    seen = (struct dfs_bucket_mark){0};
    machine_open(writer);
    struct dfs_bucket_mark found = machine_status(writer).mark;
    assert_true(found.lineage == older.lineage && found.record == older.record);
    assert_ok(file_compare(writer->storage, "file", 200 * KIB, 1));
    machine_kill(writer);
    assert_int_equal(seen.record, 0);

    /* A caller that accepts this can go on from there. */
    machine_claim(writer);
    assert_ok(file_compare(writer->storage, "file", 200 * KIB, 1));
    machine_close(writer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        storage_test(a_volume_can_be_made_in_an_empty_place),
        volume_test(a_second_writer_is_refused_with_the_first_ones_host),
        storage_test(one_of_two_racers_gets_the_claim),
        storage_test(a_claimant_of_an_empty_place_that_is_paused_for_long_is_refused),
        storage_test(a_store_without_conditional_puts_is_refused_for_writing),
        storage_test(a_place_with_other_objects_is_left_alone),
        volume_test(read_only_rights_are_refused_at_the_claim),
        volume_test(a_claim_notices_that_the_keys_changed_since_the_opening),
        storage_test(a_cache_that_another_writer_has_overtaken_shows_nothing_stale),
        storage_test(a_fenced_writers_cache_outlasts_the_objects_that_it_had_published),
        storage_test(the_mark_shows_that_a_bucket_has_gone_back),
        storage_test(a_release_publishes_what_is_synced_of_open_files_and_refuses_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
