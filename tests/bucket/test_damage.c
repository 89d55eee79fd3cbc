/* Objects that are lost or damaged in the bucket. */
#include "fs/bucket/record.h"
#include "tests/bucket/machine.h"

enum { INDEXED_FILES = 100 };

static void publish_file(struct machine *writer)
{
    machine_claim(writer);
    file_put(writer->storage, "data/file", 100 * KIB, 1);
    machine_close(writer);
}

static void an_object_that_the_newest_record_names_is_a_loss(void **state)
{
    struct scene *scene = *state;
    publish_file(&scene->writer);
    struct dfs_listed_object object = largest_object(scene->cloud);
    cloud_write(scene->cloud, object.key, "short", 5);
    assert_fails(published_compare(scene->cloud, "data/file", 100 * KIB, 1), -ENODATA);
    cloud_delete(scene->cloud, object.key);
    assert_fails(published_compare(scene->cloud, "data/file", 100 * KIB, 1), -ENODATA);

    struct machine other;
    machine_new(&other, scene->cloud, NULL);
    machine_claim(&other);
    assert_fails(file_compare(other.storage, "data/file", 100 * KIB, 1), -ENODATA);
    machine_free(&other);
}

static int read_last_byte(struct dfs_storage *storage)
{
    uint8_t byte;
    struct dfs_handle *file;
    assert_ok(storage->ops->open(storage, &file, "data/file"));
    ssize_t got = storage->ops->read(storage, file, &byte, 1, 100 * KIB - 1);
    storage->ops->close(storage, file);
    return got == 1 ? 0 : (int)got;
}

static void a_fresh_look_finds_a_loss_that_the_cache_would_hide(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    publish_file(writer);
    cloud_delete(scene->cloud, largest_object(scene->cloud).key);
    /* The second time, the cache is that of a writer that has crashed. */
    for (unsigned crashed = 0; crashed < 2; crashed++) {
        struct machine checker;
        machine_with(&checker, scene->cloud, NULL, sim_clone(writer->cache));
        checker.options.fresh = true;
        machine_open(&checker);
        assert_fails(read_last_byte(checker.storage), -ENODATA);
        assert_fails(file_compare(checker.storage, "data/file", 100 * KIB, 1), -ENODATA);
        machine_free(&checker);

        machine_claim(writer);
        assert_ok(file_compare(writer->storage, "data/file", 100 * KIB, 1));
        machine_kill(writer);
    }
}

static bool holds(struct rig *rig, const char *path, size_t len, uint64_t seed)
{
    uint8_t *expected = rig_bytes(len, seed), *got = rig_bytes(len, 0);
    ssize_t count = dfs_file_read(got, len, rig->fs, rig_stat(rig, path).ino, 0);
    bool same = count == (ssize_t)len && memcmp(got, expected, len) == 0;
    free(expected);
    free(got);
    return same;
}

static void any_one_lost_object_costs_no_more_than_the_chunks_in_it(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    machine_mount(writer);
    rig_put(&writer->rig, "first", 100 * KIB, 1);
    rig_remount(&writer->rig);
    rig_put(&writer->rig, "second", 100 * KIB, 2);
    machine_close(writer);
    outlast_grace(scene->cloud);

    size_t count, harmed = 0;
    struct dfs_listed_object *objects = cloud_objects(scene->cloud, "", &count);
    for (size_t i = 0; i < count; i++) {
        struct machine mender;
        struct cloud *cloud = cloud_clone(scene->cloud, NULL, NULL);
        cloud_delete(cloud, objects[i].key);
        machine_new(&mender, cloud, &writer->rig);
        mender.options.fresh = mender.options.takeover = true;
        machine_claim(&mender);
        if (rig_try_repair(&mender.rig))
            fail_msg("without %s: %s", objects[i].key, mender.rig.error.text);
        machine_mount(&mender);
        unsigned whole =
            holds(&mender.rig, "first", 100 * KIB, 1) + holds(&mender.rig, "second", 100 * KIB, 2);
        assert_true(whole >= 1);
        harmed += whole == 1;
        machine_close(&mender);
        published_digest(cloud, &mender.rig);
        machine_free(&mender);
        cloud_free(cloud);
    }
    free(objects);
    assert_int_equal(harmed, 2);
}

static void a_damaged_newest_record_is_refused_unless_an_older_is_accepted(void **state)
{
    struct scene *scene = *state;
    struct machine other, *writer = &scene->writer;
    machine_claim(writer);
    file_put(writer->storage, "data/older", 5000, 1);
    assert_ok(dfs_bucket_publish(writer->bucket));
    file_put(writer->storage, "data/newer", 5000, 2);
    assert_ok(dfs_bucket_publish(writer->bucket));
    machine_kill(writer);
    struct dfs_listed_object newest = record_before(scene->cloud, 0);
    cloud_flip(scene->cloud, newest.key, newest.size / 2);

    machine_new(&other, scene->cloud, NULL);
    assert_fails(machine_try_open(&other), -EBADMSG);
    assert_says(&other.rig.error, newest.key);
    assert_says(&other.rig.error, "accept_older");
    other.options.accept_older = other.options.takeover = true;
    machine_claim(&other);
    assert_int_equal(file_count(other.storage, "data"), 1);
    file_put(other.storage, "data/later", 5000, 3);
    machine_close(&other);
    machine_free(&other);
    outlast_grace(scene->cloud);
    assert_ok(published_compare(scene->cloud, "data/older", 5000, 1));
    assert_ok(published_compare(scene->cloud, "data/later", 5000, 3));
}

/* The damaged record is the one that has fenced a writer, and only it said so. */
static void a_fence_outlasts_damage_to_it(void **state)
{
    struct scene *scene = *state;
    struct machine other, *old = &scene->writer;
    machine_claim(old);
    client_deny(old->client, CLOUD_ANY, -EAGAIN);
    machine_new(&other, scene->cloud, NULL);
    other.options.takeover = other.options.accept_older = true;
    machine_claim(&other);
    machine_kill(&other);
    cloud_flip(scene->cloud, record_before(scene->cloud, 0).key, 20);
    machine_claim(&other);
    machine_close(&other);
    machine_free(&other);
    outlast_grace(scene->cloud);

    client_deny(old->client, 0, 0);
    file_put(old->storage, "data/late", 100, 1);
    assert_fails(dfs_bucket_publish(old->bucket), -EROFS);
}

static struct dfs_record_head newest_head(struct cloud *cloud)
{
    size_t len;
    struct dfs_record record = {0};
    uint8_t *bytes = cloud_read(cloud, record_before(cloud, 0).key, &len);
    assert_ok(dfs_record_parse(&record, bytes, len));
    struct dfs_record_head head = record.head;
    dfs_record_free(&record);
    free(bytes);
    return head;
}

static void one_copy_of_the_index_is_enough(void **state)
{
    struct scene *scene = *state;
    struct machine *writer = &scene->writer;
    machine_claim(writer);
    for (unsigned i = 0; i < INDEXED_FILES; i++)
        file_put(writer->storage, file_numbered(i).text, 100, i);
    machine_close(writer);
    outlast_grace(scene->cloud);
    struct dfs_object_id index = newest_head(scene->cloud).index;
    assert_true(index.count > 0);
    struct dfs_object_key copies[] = {dfs_object_key(index),
                                      dfs_object_key((struct dfs_object_id){index.claim, index.count + 1})};
    for (size_t lost = 0; lost < DFS_COUNT(copies); lost++) {
        struct cloud *cloud = cloud_clone(scene->cloud, NULL, NULL);
        cloud_delete(cloud, copies[lost].text);
        assert_ok(published_compare(cloud, file_numbered(7).text, 100, 7));
        cloud_free(cloud);
    }
    cloud_flip(scene->cloud, copies[0].text, 300);
    assert_ok(published_compare(scene->cloud, file_numbered(7).text, 100, 7));

    /* Without both it is refused, and is not taken for a volume that has lost its files. */
    cloud_flip(scene->cloud, copies[1].text, 300);
    size_t objects = cloud_count(scene->cloud, "");
    assert_fails(machine_try_claim(writer), -EBADMSG);
    assert_says(&writer->rig.error, "index");
    assert_int_equal(cloud_count(scene->cloud, ""), objects);
}

static void a_bucket_that_has_lost_its_records_is_not_taken_for_empty(void **state)
{
    struct scene *scene = *state;
    publish_file(&scene->writer);
    while (cloud_count(scene->cloud, DFS_RECORDS_PREFIX))
        cloud_delete(scene->cloud, record_before(scene->cloud, 0).key);
    assert_fails(machine_try_claim(&scene->writer), -ENOTEMPTY);
}

static void an_old_record_under_a_new_number_is_damage(void **state)
{
    struct scene *scene = *state;
    publish_file(&scene->writer);
    size_t len;
    uint8_t *bytes = cloud_read(scene->cloud, record_before(scene->cloud, 2).key, &len);
    cloud_write(scene->cloud, dfs_object_key(dfs_record_id(99)).text, bytes, len);
    free(bytes);
    assert_fails(machine_try_open(&scene->writer), -EBADMSG);
}

static void a_later_format_or_flag_is_refused_by_name(void **state)
{
    struct scene *scene = *state;
    publish_file(&scene->writer);
    struct dfs_listed_object newest = record_before(scene->cloud, 0);
    scene->writer.options.accept_older = true;
    for (size_t field = 8; field <= 12; field += 4) {
        size_t len;
        uint8_t *sound = cloud_read(scene->cloud, newest.key, &len),
                *bytes = cloud_read(scene->cloud, newest.key, &len);
        struct dfs_checksum *checksum = dfs_checksum_new((struct dfs_segment_id){0});
        bytes[field] |= 4;
        dfs_checksum_add(checksum, bytes, len - DFS_TRAILER_LEN);
        dfs_checksum_trailer(bytes + len - DFS_TRAILER_LEN, checksum);
        dfs_checksum_free(checksum);
        cloud_write(scene->cloud, newest.key, bytes, len);
        assert_fails(machine_try_open(&scene->writer), -ENOTSUP);
        assert_says(&scene->writer.rig.error, "newer dynafs");
        cloud_write(scene->cloud, newest.key, sound, len);
        free(sound);
        free(bytes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        storage_test(an_object_that_the_newest_record_names_is_a_loss),
        storage_test(a_fresh_look_finds_a_loss_that_the_cache_would_hide),
        volume_test(any_one_lost_object_costs_no_more_than_the_chunks_in_it),
        storage_test(a_damaged_newest_record_is_refused_unless_an_older_is_accepted),
        storage_test(a_fence_outlasts_damage_to_it),
        storage_test(one_copy_of_the_index_is_enough),
        storage_test(a_bucket_that_has_lost_its_records_is_not_taken_for_empty),
        storage_test(an_old_record_under_a_new_number_is_damage),
        storage_test(a_later_format_or_flag_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
