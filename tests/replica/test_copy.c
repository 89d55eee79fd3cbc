/* What a copy carries, what it refuses, and what it keeps for readers. */
#include "fs/log/incoming.h"
#include "fs/log/readers.h"
#include "fs/pages/head.h"
#include "tests/replica/copier.h"

static void only_what_is_lacking_is_sent_and_what_has_died_is_deleted(void **state)
{
    struct rig *rig = *state;
    copier.threads = 4;
    rig_put(rig, "large", 2000 * KIB, 1);
    churn(rig, 2);
    struct sim *dest = first_copy(rig);
    assert_int_equal(sound_digest(rig, dest), rig_digest(rig));
    assert_untouched(rig, dest, DFS_OUTCOME_UNCHANGED);
    for (uint64_t seed = 3; seed < 9; seed++) {
        churn(rig, seed);
        assert_outcome(rig, dest, DFS_OUTCOME_COPIED);
        assert_in_range(copier.result.sent_bytes, 300 * KIB, 1000 * KIB);
        assert_int_equal(sound_digest(rig, dest), rig_digest(rig));
        assert_true(rig_stored(dest, "data/") <= rig_stored(rig->sim, "data/"));
        assert_false(sim_exists(dest, DFS_INCOMING_FILE));
    }
    sim_free(dest);
}

static void snapshots_are_carried(void **state)
{
    struct rig *rig = *state, copy;
    rig_like(&copy, rig, first_copy(rig));
    uint64_t digests[3];
    for (unsigned i = 0; i < 3; i++) {
        churn(rig, i);
        digests[i] = rig_digest(rig);
        rig_snapshot(rig, (char[]){(char)('0' + i), 0});
        churn(rig, 10 + i);
        if (i == 1)
            rig_close(rig);
        assert_outcome(rig, copy.sim, DFS_OUTCOME_COPIED);
        if (i == 1)
            rig_open(rig);
    }
    assert_int_equal(sound_digest(rig, copy.sim), rig_digest(rig));
    rig_open(&copy);
    for (unsigned i = 0; i < 3; i++)
        assert_int_equal(rig_snapshot_digest(&copy, (char[]){(char)('0' + i), 0}), digests[i]);
    rig_free(&copy);
}

static void it_goes_there_and_back(void **state)
{
    struct rig *here = *state, there, *from = here, *to = &there;
    rig_like(&there, here, sim_new());
    for (unsigned trip = 0; trip < 6; trip++) {
        churn(from, trip);
        uint64_t digest = rig_digest(from);
        /* An unmount just after a copy must not part the two. */
        if (trip % 3)
            assert_outcome(from, to->sim, DFS_OUTCOME_COPIED);
        rig_close(from);
        assert_outcome(from, to->sim, trip % 3 ? DFS_OUTCOME_UNCHANGED : DFS_OUTCOME_COPIED);
        assert_int_equal(sound_digest(here, to->sim), digest);
        struct rig *next = to;
        to = from;
        from = next;
        rig_open(from);
    }
    rig_free(&there);
}

static void a_copy_that_was_only_looked_at_can_still_be_updated(void **state)
{
    struct rig *rig = *state, copy;
    churn(rig, 1);
    rig_like(&copy, rig, first_copy(rig));
    copy.threads = true;
    rig_open(&copy);
    assert_holds(&copy, "a", 300 * KIB, 1);
    rig_close(&copy);
    churn(rig, 2);
    assert_outcome(rig, copy.sim, DFS_OUTCOME_COPIED);
    rig_free(&copy);
}

static void newer_diverged_and_foreign_folders_are_refused(void **state)
{
    struct rig *rig = *state, old, other;
    churn(rig, 1);
    rig_like(&old, rig, first_copy(rig));
    churn(rig, 2);
    struct sim *newer = first_copy(rig);
    assert_untouched(&old, newer, DFS_OUTCOME_NEWER);
    /* The longer line must not pass for the descendant either. */
    for (unsigned i = 0; i < 4; i++) {
        rig_open(&old);
        churn(&old, 3 + i);
        rig_close(&old);
        assert_untouched(&old, newer, DFS_OUTCOME_DIVERGED);
        assert_untouched(rig, old.sim, DFS_OUTCOME_DIVERGED);
    }
    rig_new(&other);
    assert_untouched(&other, newer, DFS_OUTCOME_FOREIGN);
    /* A volume that has lost its headers is no first copy that was cut off, whatever else it has or lacks. */
    sim_delete(newer, "header");
    sim_delete(newer, "header.bak");
    sim_replace(newer, DFS_INCOMING_FILE, "", 0);
    assert_untouched(&old, newer, DFS_OUTCOME_DIVERGED);
    sim_delete(newer, DFS_INCOMING_FILE);
    sim_delete(newer, "head");
    sim_delete(newer, "head.bak");
    assert_untouched(&old, newer, DFS_OUTCOME_FAILED);
    struct sim *folder = sim_new();
    sim_replace(folder, "letter.txt", "x", 1);
    assert_untouched(rig, folder, DFS_OUTCOME_FOREIGN);
    sim_free(folder);
    sim_free(newer);
    rig_free(&other);
    rig_free(&old);
}

static void a_folder_with_a_forks_files_is_refused(void **state)
{
    struct rig *rig = *state, fork;
    rig_like(&fork, rig, first_copy(rig));
    for (unsigned i = 0; i < 4; i++) {
        rig_remount(rig);
        churn(rig, i);
    }
    struct sim *dest = first_copy(rig);
    rig_open(&fork);
    churn(&fork, 9);
    sim_copy_file(dest, fork.sim, stored_file(fork.sim, "data/", dest, 0).path);
    churn(rig, 5);
    assert_untouched(rig, dest, DFS_OUTCOME_UNSETTLED);
    rig_free(&fork);
    sim_free(dest);
}

static void the_headers_serial_is_carried_and_never_lowered(void **state)
{
    struct rig *rig = *state;
    struct sim *dest = first_copy(rig);
    change_keys(rig, rig->sim, 1);
    assert_outcome(rig, dest, DFS_OUTCOME_COPIED);
    assert_true(copier.result.keys_copied && !copier.result.sent_files);
    assert_int_equal(header_serial(dest), 2);

    change_keys(rig, dest, 2);
    churn(rig, 1);
    assert_outcome(rig, dest, DFS_OUTCOME_COPIED);
    assert_int_equal(header_serial(dest), 3);
    assert_int_equal(sound_digest(rig, dest), rig_digest(rig));

    change_keys(rig, rig->sim, 3);
    assert_untouched(rig, dest, DFS_OUTCOME_DIVERGED);
    change_keys(rig, rig->sim, 4);
    assert_outcome(rig, dest, DFS_OUTCOME_COPIED);
    assert_int_equal(header_serial(dest), 4);

    sim_delete(dest, "header");
    sim_delete(dest, "header.bak");
    assert_untouched(rig, dest, DFS_OUTCOME_FAILED);
    sim_free(dest);
}

static void a_repair_settles_a_crash_on_either_side(void **state)
{
    struct rig *rig = *state, copy;
    rig_like(&copy, rig, first_copy(rig));
    for (unsigned round = 0; round < 2; round++) {
        /* The second crash leaves nothing that a repair would otherwise touch. */
        if (round)
            rig_make(rig, "empty", S_IFREG | 0600);
        else
            churn(rig, 1);
        rig_sync(rig);
        uint64_t digest = rig_digest(rig);
        rig_cut_power(rig, SIM_LOSE_ALL);
        assert_untouched(rig, copy.sim, DFS_OUTCOME_UNSETTLED);
        assert_says(&copier.error, "dynafs-fsck --repair");
        assert_untouched(&copy, rig->sim, DFS_OUTCOME_UNSETTLED);
        assert_ok(rig_try_repair(rig));
        assert_untouched(&copy, rig->sim, DFS_OUTCOME_NEWER);
        assert_outcome(rig, copy.sim, DFS_OUTCOME_COPIED);
        assert_int_equal(sound_digest(rig, copy.sim), digest);
        rig_open(rig);
    }
    rig_free(&copy);
}

/* Leaves the heads as version 0.1.0 wrote them. */
static void drop_descent(struct sim *sim)
{
    struct dfs_edition edition = {0};
    assert_ok(dfs_edition_read_commit(&edition, sim_storage(sim)));
    edition.manifest.generation = 0;
    edition.head.count = DFS_HEAD_BOX_LEN;
    assert_ok(dfs_manifest_append(&edition.head, &edition.manifest));
    assert_ok(dfs_head_store(sim_storage(sim), &edition.head));
    dfs_edition_free(&edition);
}

static void heads_of_the_first_release_are_copied_or_settled(void **state)
{
    struct rig *rig = *state, copy;
    churn(rig, 1);
    rig_close(rig);
    drop_descent(rig->sim);
    rig_like(&copy, rig, first_copy(rig));
    assert_untouched(rig, copy.sim, DFS_OUTCOME_UNCHANGED);
    for (unsigned i = 0; i < 12; i++) {
        rig_open(rig);
        churn(rig, i);
        rig_close(rig);
    }
    assert_untouched(&copy, rig->sim, DFS_OUTCOME_NEWER);
    drop_descent(rig->sim);
    assert_untouched(&copy, rig->sim, DFS_OUTCOME_NEWER);
    assert_untouched(rig, copy.sim, DFS_OUTCOME_UNSETTLED);
    uint64_t segments = rig_stored(rig->sim, "meta/");
    assert_ok(rig_try_repair(rig));
    assert_int_equal(rig_stored(rig->sim, "meta/"), segments);
    assert_outcome(rig, copy.sim, DFS_OUTCOME_COPIED);
    assert_int_equal(sound_digest(rig, copy.sim), sound_digest(rig, rig->sim));
    rig_free(&copy);
}

static void a_reader_keeps_the_files_of_its_commit_and_no_others(void **state)
{
    struct rig *rig = *state, reader;
    churn(rig, 1);
    rig_like(&reader, rig, first_copy(rig));
    struct sim *dest = reader.sim;
    reader.options.read_only = true;
    rig_open(&reader);
    copier.marks[copier.mark_count++] = rig_status(&reader).pages.generation;
    for (uint64_t seed = 2; seed < 6; seed++) {
        churn(rig, seed);
        assert_outcome(rig, dest, DFS_OUTCOME_COPIED);
        assert_true(copier.result.kept_files);
        assert_in_range(rig_stored(dest, "data/"), 600 * KIB, 700 * KIB);
    }
    assert_holds(&reader, "a", 300 * KIB, 1);
    rig_close(&reader);
    assert_int_equal(sound_digest(rig, dest), rig_digest(rig));

    uint64_t unknown[] = {DFS_ANY_GENERATION, copier.marks[0] + 1};
    for (size_t i = 0; i < DFS_COUNT(unknown); i++) {
        copier.marks[0] = unknown[i];
        churn(rig, 7 + i);
        assert_outcome(rig, dest, DFS_OUTCOME_COPIED);
        assert_int_equal(copier.result.deleted_files, 0);
    }
    copier.marks[0] = rig_status(rig).pages.generation;
    assert_outcome(rig, dest, DFS_OUTCOME_UNCHANGED);
    assert_in_range(rig_stored(dest, "data/"), 300 * KIB, 350 * KIB);
    assert_int_equal(rig_stored(dest, DFS_INCOMING_FILE) + sim_exists(dest, DFS_INCOMING_FILE), 0);
    rig_free(&reader);
}

struct scribe {
    struct rig *rig;
    uint64_t ino;
    atomic_bool stop;
    int err;
};

static void *overwrite_at_random(void *context)
{
    struct scribe *scribe = context;
    for (uint64_t seed = 1; !scribe->stop && !scribe->err;) {
        scribe->err = rig_write(scribe->rig, scribe->ino, 16 * KIB, rig_roll(&seed) % 100 * 8 * KIB, seed);
        sched_yield();
    }
    return NULL;
}

static void every_copy_is_whole_beside_a_writer_and_the_cleaner(void **state)
{
    struct rig *rig = *state;
    rig->threads = true;
    rig_remount(rig);
    copier.threads = 2;
    struct scribe scribe = {.rig = rig, .ino = rig_put(rig, "busy", 816 * KIB, 1)};
    struct sim *dest = sim_new(), *copies[20];
    pthread_t thread;
    assert_ok(pthread_create(&thread, NULL, overwrite_at_random, &scribe));
    bool current = true;
    for (size_t i = 0; i < DFS_COUNT(copies); i++) {
        if (i == 10)
            rig_snapshot(rig, "halfway");
        try_copy(rig, dest);
        current &= copier.result.current && !copier.result.source_damaged && !copier.result.unverified_files;
        copies[i] = sim_power_cut(dest, SIM_LOSE_ALL);
    }
    scribe.stop = true;
    pthread_join(thread, NULL);
    assert_ok(scribe.err);
    assert_true(current);
    rig_close(rig);
    for (size_t i = 0; i < DFS_COUNT(copies); i++) {
        sound_digest(rig, copies[i]);
        sim_free(copies[i]);
    }
    sim_free(dest);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        copier_test(only_what_is_lacking_is_sent_and_what_has_died_is_deleted),
        copier_test(snapshots_are_carried),
        copier_test(it_goes_there_and_back),
        copier_test(a_copy_that_was_only_looked_at_can_still_be_updated),
        copier_test(newer_diverged_and_foreign_folders_are_refused),
        copier_test(a_folder_with_a_forks_files_is_refused),
        copier_test(the_headers_serial_is_carried_and_never_lowered),
        copier_test(a_repair_settles_a_crash_on_either_side),
        copier_test(heads_of_the_first_release_are_copied_or_settled),
        copier_test(every_copy_is_whole_beside_a_writer_and_the_cleaner),
        copier_test(a_reader_keeps_the_files_of_its_commit_and_no_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
