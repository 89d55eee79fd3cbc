/* The committed samples open with the core, and need no mount for that. */
#include <unistd.h>

#include "fs/replica/edition.h"
#include "tests/bucket/machine.h"
#include "tests/format/listing.h"
#include "tests/format/loading.h"
#include "tests/format/rotation_sample.h"

static void assert_lists_as(struct rig *rig, const char *path)
{
    size_t len;
    char *expected = read_whole(&len, path), *listing = listing_of(rig);
    assert_string_equal(listing, expected);
    free(expected);
    free(listing);
}

static void assert_snapshots_list_as_they_did(struct rig *rig, const char *sample)
{
    struct dfs_array snapshots = {0};
    assert_ok(dfs_snapshot_list(&snapshots, rig->volume));
    assert_int_equal(snapshots.count, strcmp(sample, "snapshots") == 0 ? 13 : 0);
    for (size_t i = 0; i < snapshots.count; i++) {
        const char *name = ((struct dfs_snapshot *)snapshots.items)[i].name;
        char path[512];
        struct rig view;
        snprintf(path, sizeof path, "%s@%s.txt", sample, strncmp(name, "same-", 5) == 0 ? "second" : name);
        assert_ok(rig_try_view(&view, rig, name));
        assert_lists_as(&view, path);
        dfs_snapshot_close(view.volume);
    }
    free(snapshots.items);
}

static void check_sample(const char *name, const char *listing, struct dfs_engine *engine)
{
    struct rig rig;
    load_sample(&rig, name, engine);
    assert_clean(&rig);

    rig.options.read_only = true;
    rig_open(&rig);
    assert_lists_as(&rig, listing);

    rig.options.read_only = false;
    rig_remount(&rig);
    rig_settle(&rig, DFS_TIDY_IDLE);
    rig_remount(&rig);
    assert_lists_as(&rig, listing);
    assert_snapshots_list_as_they_did(&rig, name);

    /* Any volume can gain a snapshot in place. */
    struct rig view;
    rig_snapshot(&rig, "new");
    assert_ok(rig_try_view(&view, &rig, "new"));
    assert_lists_as(&view, listing);
    dfs_snapshot_close(view.volume);
    rig_close(&rig);
    assert_clean(&rig);
    rig_free(&rig);
}

static void the_closed_sample_reads_on_the_cpu(void **state)
{
    (void)state;
    check_sample("closed", "closed.txt", rig_cpu());
}

static void the_closed_sample_reads_on_the_emulated_gpu(void **state)
{
    (void)state;
    check_sample("closed", "closed.txt", rig_gpu());
}

static void the_crashed_sample_keeps_all_that_was_synced(void **state)
{
    (void)state;
    check_sample("crashed", "crashed.txt", rig_cpu());
}

static void the_sample_with_large_attributes_reads(void **state)
{
    (void)state;
    check_sample("large-xattrs", "large-xattrs.txt", rig_cpu());
}

static void the_patched_sample_keeps_all_that_was_synced(void **state)
{
    (void)state;
    check_sample("patched", "patched.txt", rig_cpu());
}

static void the_sample_of_a_killed_copy_is_at_its_old_commit(void **state)
{
    (void)state;
    check_sample("incoming", "incoming.txt", rig_cpu());

    struct rig rig;
    struct dfs_edition edition = {0};
    load_sample(&rig, "incoming", rig_cpu());
    assert_ok(dfs_edition_read_commit(&edition, sim_storage(rig.sim)));
    rig.options.read_only = true;
    rig_open(&rig);
    const struct dfs_manifest *manifest = &edition.manifest;
    assert_int_equal(manifest->generation, rig_status(&rig).pages.generation);
    assert_int_equal(manifest->contents_generation, rig_status(&rig).pages.contents_generation);
    assert_int_equal(manifest->ancestors.count, 1);
    assert_int_equal(((struct dfs_ancestor *)manifest->ancestors.items)->last_generation,
                     DFS_ALL_GENERATIONS);
    dfs_edition_free(&edition);
    rig_free(&rig);
}

static void the_sample_with_snapshots_keeps_them_all(void **state)
{
    (void)state;
    check_sample("snapshots", "snapshots.txt", rig_cpu());
}

static struct cloud *cloud_of_files(struct sim *sim)
{
    size_t count, len;
    struct cloud *cloud = cloud_new();
    struct sim_file *files = sim_files(sim, &count);
    for (size_t i = 0; i < count; i++) {
        uint8_t *bytes = sim_read(sim, files[i].path, &len);
        cloud_write(cloud, files[i].path, bytes, len);
        free(bytes);
    }
    free(files);
    return cloud;
}

static void the_bucket_can_be_read_taken_over_and_swept(void **state)
{
    (void)state;
    struct rig objects;
    struct machine machine;
    load_files(&objects, "bucket", rig_cpu());
    struct cloud *cloud = cloud_of_files(objects.sim);
    machine_new(&machine, cloud, &objects);
    rig_free(&objects);
    machine.options.fresh = true;
    machine_open(&machine);
    unlock_sample(&machine.rig);
    assert_clean(&machine.rig);
    machine_mount_to_read(&machine);
    assert_lists_as(&machine.rig, "bucket.txt");
    uint64_t digest = rig_digest(&machine.rig);
    rig_close(&machine.rig);
    assert_fails(machine_try_claim(&machine), -EBUSY);
    assert_says(&machine.rig.error, "the host ");
    machine_kill(&machine);

    machine.options.takeover = true;
    machine_mount(&machine);
    rig_settle(&machine.rig, DFS_TIDY_IDLE);
    machine_close(&machine);
    outlast_grace(cloud);
    assert_int_equal(published_digest(cloud, &machine.rig), digest);
    machine_free(&machine);
    cloud_free(cloud);
}

/* After the rollback a file takes its chunks from the first snapshot, which the sample has already. They can
 * be read only if this version derives the file's nonce as the sample's writer did. */
static void the_unfinished_rotation_resumes_where_it_stopped(void **state)
{
    (void)state;
    struct rig old, unfinished;
    struct rotor rotor;
    struct dfs_rotation_record before;
    load_sample(&old, "snapshots", rig_cpu());
    load_files(&unfinished, "rotation", rig_cpu());
    struct sim *untouched = sim_clone(unfinished.sim);
    rotor_init(&rotor, &old, unfinished.sim, 4 * KIB);
    rotor_run(&rotor);
    assert_true(rotor.result.resumed);
    assert_rotated(&rotor);
    assert_ok(dfs_rotation_record_load(&before, sim_storage(untouched), &rotor.new.identity));
    assert_memory_equal(&before.next, &ROTATION_SAMPLE_POSITION, sizeof before.next);
    /* Only the files that the first two snapshots lack were left. */
    assert_int_equal(rotor.result.copied_bytes, 100 + 600 + 5000);

    rig_open(&rotor.new);
    assert_lists_as(&rotor.new, "snapshots.txt");
    assert_snapshots_list_as_they_did(&rotor.new, "snapshots");
    rig_close(&rotor.new);
    sim_free(untouched);
    rotor_free(&rotor);
    rig_free(&old);
}

/* A header holds one cipher's number, so the samples cannot hold them all. */
static void ciphers_keep_their_numbers(void **state)
{
    (void)state;
    const char *names[] = {"meaa", "aes-256-gcm",     "meaa-bare",     "orsca",
                           "plbc", "aes-256-gcm-siv", "aes-gcm-siv-fk"};
    for (unsigned i = 0; i < sizeof names / sizeof *names; i++)
        assert_string_equal(dfs_cipher_by_id(i + 1)->name, names[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_closed_sample_reads_on_the_cpu),
        cmocka_unit_test(the_closed_sample_reads_on_the_emulated_gpu),
        cmocka_unit_test(the_crashed_sample_keeps_all_that_was_synced),
        cmocka_unit_test(the_sample_with_large_attributes_reads),
        cmocka_unit_test(the_patched_sample_keeps_all_that_was_synced),
        cmocka_unit_test(the_sample_of_a_killed_copy_is_at_its_old_commit),
        cmocka_unit_test(the_sample_with_snapshots_keeps_them_all),
        cmocka_unit_test(the_bucket_can_be_read_taken_over_and_swept),
        cmocka_unit_test(the_unfinished_rotation_resumes_where_it_stopped),
        cmocka_unit_test(ciphers_keep_their_numbers),
    };
    return chdir(SAMPLES) || cmocka_run_group_tests(tests, NULL, NULL);
}
