/* Rot and loss on either side of a copy. */
#include "fs/volume/snapshots.h"
#include "tests/replica/copier.h"

enum harm { FLIP, CUT, DELETE, HARMS };

static void harm(struct sim *sim, struct sim_file file, enum harm how)
{
    if (how == FLIP)
        sim_flip(sim, file.path, file.len / 2, 3);
    else if (how == CUT)
        sim_cut(sim, file.path, file.len / 2);
    else
        sim_delete(sim, file.path);
}

struct scene {
    struct rig source; /* Closed, and one update ahead. */
    struct sim *dest;
    uint64_t old_digest, new_digest;
};

static struct scene set_scene(struct rig *rig)
{
    rig_put(rig, "stays", 300 * KIB, 1);
    sim_free(first_copy(rig));
    churn(rig, 2);
    struct scene scene = {.old_digest = rig_digest(rig), .dest = first_copy(rig)};
    churn(rig, 3);
    scene.new_digest = rig_digest(rig);
    rig_close(rig);
    scene.source = *rig;
    return scene;
}

static struct scene clone_scene(const struct scene *model)
{
    struct scene scene = *model;
    scene.source.sim = sim_clone(model->source.sim);
    scene.dest = sim_clone(model->dest);
    return scene;
}

static void free_scene(struct scene *scene)
{
    sim_free(scene->source.sim);
    sim_free(scene->dest);
}

/* One twin of the meta segment that holds the source's last commit. */
static struct sim_file tip_twin(struct sim *sim, enum dfs_segment_kind twin)
{
    struct dfs_edition edition = {0};
    assert_ok(dfs_edition_read_commit(&edition, sim_storage(sim)));
    struct dfs_path path = dfs_segment_path(dfs_manifest_tip(&edition.manifest)->id, twin);
    dfs_edition_free(&edition);
    return stored_file(sim, path.text, NULL, 0);
}

static void a_damaged_new_segment_leaves_the_old_commit(void **state)
{
    struct scene model = set_scene(*state);
    for (unsigned i = 0; i < 2 * HARMS; i++) {
        struct scene scene = clone_scene(&model);
        struct sim *source = scene.source.sim;
        if (i < HARMS) {
            harm(source, stored_file(source, "data/", scene.dest, 0), i);
        } else {
            struct sim_file twins[] = {tip_twin(source, DFS_TWIN_A), tip_twin(source, DFS_TWIN_B)};
            harm(source, twins[0], i % HARMS);
            harm(source, twins[1], i % HARMS);
        }
        assert_outcome(&scene.source, scene.dest, DFS_OUTCOME_DAMAGED);
        assert_false(copier.result.current || copier.result.deleted_files);
        assert_int_equal(sound_digest(&scene.source, scene.dest), scene.old_digest);
        free_scene(&scene);
    }
    sim_free(model.dest);
}

static void a_rotten_twin_is_taken_from_the_sound_one_and_nothing_is_deleted(void **state)
{
    struct scene model = set_scene(*state);
    for (unsigned i = 0; i < 2 * HARMS; i++) {
        struct scene scene = clone_scene(&model);
        harm(scene.source.sim, tip_twin(scene.source.sim, i / HARMS), i % HARMS);
        for (unsigned run = 0; run < 2; run++) {
            assert_outcome(&scene.source, scene.dest, run ? DFS_OUTCOME_UNCHANGED : DFS_OUTCOME_COPIED);
            assert_true(copier.result.source_damaged && copier.result.kept_files &&
                        !copier.result.deleted_files);
        }
        assert_int_equal(sound_digest(&scene.source, scene.dest), scene.new_digest);
        assert_ok(rig_try_repair(&scene.source));
        assert_outcome(&scene.source, scene.dest, DFS_OUTCOME_COPIED);
        assert_true(!copier.result.source_damaged && !copier.result.kept_files &&
                    copier.result.deleted_files);
        free_scene(&scene);
    }
    sim_free(model.dest);
}

static void damage_never_replaces_a_good_copy(void **state)
{
    struct scene model = set_scene(*state);
    for (enum harm how = 0; how <= HARMS; how++) {
        struct scene scene = clone_scene(&model);
        copier.verify = how == FLIP;
        copier.source_damaged = how == HARMS;
        if (how < HARMS)
            harm(scene.source.sim, stored_file(scene.dest, "data/", NULL, 0), how);
        for (unsigned run = 0; run < 2; run++, copier.verify = false) {
            assert_outcome(&scene.source, scene.dest, DFS_OUTCOME_DAMAGED);
            assert_true(copier.result.current && !copier.result.deleted_files);
        }
        assert_int_equal(sound_digest(&scene.source, scene.dest), scene.new_digest);
        free_scene(&scene);
    }
    sim_free(model.dest);
}

static void bad_files_of_the_destination_are_replaced(void **state)
{
    struct scene model = set_scene(*state);
    for (unsigned i = 0; i < 3 * HARMS; i++) {
        struct scene scene = clone_scene(&model);
        struct sim *source = scene.source.sim;
        /* Only in a file that the destination's own commit has does rot hide from a plain copy. */
        copier.verify = i == FLIP;
        struct sim_file file = i < HARMS       ? stored_file(scene.dest, "data/", NULL, 0)
                               : i < 2 * HARMS ? stored_file(source, "data/", scene.dest, 0)
                                               : stored_file(scene.dest, "head", NULL, 0);
        if (i / HARMS == 1)
            sim_copy_file(scene.dest, source, file.path);
        harm(scene.dest, file, i % HARMS);
        assert_outcome(&scene.source, scene.dest, DFS_OUTCOME_COPIED);
        assert_false(copier.result.source_damaged);
        assert_int_equal(sound_digest(&scene.source, scene.dest), scene.new_digest);
        free_scene(&scene);
    }
    sim_free(model.dest);
}

static void a_segment_without_a_checksum_is_only_ever_continued(void **state)
{
    struct rig *rig = *state;
    rig_put(rig, "file", 100 * KIB, 1);
    rig_sync(rig);
    rig_kill(rig);
    rig_open(rig);
    uint64_t digest = rig_digest(rig);
    rig_close(rig);
    struct scene model = {.source = *rig, .dest = first_copy(rig)};
    assert_true(copier.result.unverified_files);
    assert_untouched(rig, model.dest, DFS_OUTCOME_UNCHANGED);
    struct sim_file file = stored_file(model.dest, "data/", NULL, 0);
    copier.verify = true;
    for (unsigned i = 0; i < 2 * HARMS; i++) {
        struct scene scene = clone_scene(&model);
        harm(i < HARMS ? scene.source.sim : scene.dest, file, i % HARMS);
        assert_outcome(&scene.source, scene.dest,
                       i <= HARMS + FLIP ? DFS_OUTCOME_DAMAGED : DFS_OUTCOME_COPIED);
        if (i != HARMS + FLIP)
            assert_int_equal(sound_digest(rig, scene.dest), digest);
        free_scene(&scene);
    }
    sim_free(model.dest);
}

/* A repair cannot take a rotten segment from a snapshot, so it stays, as one without a checksum. */
static void a_backup_heals_a_snapshot_that_a_repair_has_given_up(void **state)
{
    struct rig *rig = *state;
    rig_put(rig, "file", 100 * KIB, 1);
    assert_ok(dfs_snapshot_create(NULL, rig->volume, "kept", NULL));
    rig_close(rig);
    struct rig backup = *rig;
    backup.sim = first_copy(rig);
    harm(rig->sim, stored_file(rig->sim, "data/", NULL, 0), FLIP);
    rig_try_repair(rig);
    copier.verify = true;
    assert_outcome(rig, backup.sim, DFS_OUTCOME_COPIED);
    assert_outcome(&backup, rig->sim, DFS_OUTCOME_COPIED);
    assert_int_equal(copier.result.sent_files, 1);
    assert_int_equal(sound_digest(rig, rig->sim), sound_digest(rig, backup.sim));
    sim_free(backup.sim);
}

static void a_first_copy_tells_of_a_snapshot_that_a_repair_has_given_up(void **state)
{
    struct rig *rig = *state;
    rig_put(rig, "file", 100 * KIB, 1);
    rig_snapshot(rig, "kept");
    rig_close(rig);
    harm(rig->sim, stored_file(rig->sim, "data/", NULL, 0), FLIP);
    assert_int_equal(rig_try_repair(rig), -EUCLEAN);
    for (unsigned mounted = 0; mounted < 2; mounted++) {
        struct rig copy;
        rig_like(&copy, rig, sim_new());
        if (mounted)
            rig_open(rig);
        assert_outcome(rig, copy.sim, DFS_OUTCOME_DAMAGED);
        assert_true(copier.result.current && copier.result.source_damaged);
        assert_false(rig_checks_clean(&copy));
        rig_free(&copy);
    }
    rig_delete_snapshot(rig, "kept");
    uint64_t digest = rig_digest(rig);
    struct sim *dest = first_copy(rig);
    assert_int_equal(sound_digest(rig, dest), digest);
    sim_free(dest);
}

static void an_error_that_passes_is_never_called_damage(void **state)
{
    struct scene model = set_scene(*state);
    for (uint64_t after = 0, hits = 1; hits; after++) {
        struct scene scene = clone_scene(&model);
        sim_set_fault(scene.source.sim, (struct sim_fault){SIM_OPEN, after, -EIO, false});
        assert_int_not_equal(try_copy(&scene.source, scene.dest), DFS_OUTCOME_DAMAGED);
        assert_false(copier.result.source_damaged);
        hits = sim_fault_hits(scene.source.sim);
        free_scene(&scene);
    }
    sim_free(model.dest);
}

static void a_segment_that_goes_on_in_a_huge_hole_is_not_sent(void **state)
{
    enum { HUGE_LEN = 66 << 20 };
    struct rig *rig = *state;
    rig_put(rig, "file", 100 * KIB, 1);
    rig_sync(rig);
    rig_kill(rig);
    rig_open(rig);
    rig_close(rig);
    struct sim_file file = stored_file(rig->sim, "data/", NULL, 0);
    uint8_t *zeros = calloc(1, HUGE_LEN);
    assert_non_null(zeros);
    sim_replace(rig->sim, file.path, zeros, HUGE_LEN);
    free(zeros);
    struct sim *dest = sim_new();
    assert_outcome(rig, dest, DFS_OUTCOME_DAMAGED);
    assert_true(sim_used(dest) < HUGE_LEN / 2);
    sim_free(dest);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        copier_test(a_damaged_new_segment_leaves_the_old_commit),
        copier_test(a_rotten_twin_is_taken_from_the_sound_one_and_nothing_is_deleted),
        copier_test(damage_never_replaces_a_good_copy),
        copier_test(bad_files_of_the_destination_are_replaced),
        copier_test(a_segment_without_a_checksum_is_only_ever_continued),
        copier_test(a_backup_heals_a_snapshot_that_a_repair_has_given_up),
        copier_test(a_first_copy_tells_of_a_snapshot_that_a_repair_has_given_up),
        copier_test(an_error_that_passes_is_never_called_damage),
        copier_test(a_segment_that_goes_on_in_a_huge_hole_is_not_sent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
