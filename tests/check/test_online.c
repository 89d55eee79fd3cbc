/* Checking a volume that is in use, and what that and reading tell its health. */
#include "fs/check/online.h"
#include "fs/tree/paths.h"
#include "fs/volume/snapshots.h"
#include "tests/check/history.h"

struct scrub {
    struct rig *rig;
    struct dfs_check_result result;
    char path[64]; /* Of the last problem that had one. */
    void (*meanwhile)(struct scrub *scrub);
    _Atomic uint64_t reads, cancel_at, longest_pause_ms;
};

static int pause_for(void *context, unsigned ms)
{
    struct scrub *scrub = context;
    scrub->longest_pause_ms = dfs_max(scrub->longest_pause_ms, ms);
    return (++scrub->reads >= scrub->cancel_at && scrub->cancel_at) || ms ? -ECANCELED : 0;
}

static void take_problem(void *context, const struct dfs_problem *problem)
{
    struct scrub *scrub = context;
    if (problem->path)
        snprintf(scrub->path, sizeof scrub->path, "%s", problem->path);
}

static void take_progress(void *context, const char *pass, uint64_t done, uint64_t total)
{
    (void)pass, (void)done, (void)total;
    struct scrub *scrub = context;
    if (scrub->meanwhile)
        scrub->meanwhile(scrub);
}

static int try_scrub(struct scrub *scrub, bool repair, uint64_t rate)
{
    struct dfs_online_options options = {repair, {rate, pause_for, scrub}, take_problem, take_progress};
    return dfs_check_online(&scrub->result, scrub->rig->volume, &options, &scrub->rig->error);
}

static struct dfs_check_result scrub_once(struct rig *rig, bool repair)
{
    struct scrub scrub = {.rig = rig};
    assert_ok(try_scrub(&scrub, repair, 0));
    return scrub.result;
}

static struct dfs_health_summary health_of(struct rig *rig)
{
    struct dfs_health_summary summary;
    dfs_health_summarize(&summary, &rig->fs->health, dfs_volume_is_full(rig->volume));
    return summary;
}

static void mount(struct rig *rig)
{
    rig->threads = true;
    rig_open(rig);
}

static void a_check_of_an_unchanged_volume_changes_no_byte(void **state)
{
    struct rig *rig = *state;
    for (unsigned read_only = 0; read_only < 2; read_only++) {
        uint64_t stored = rig_stored_digest(rig->sim);
        rig->options.read_only = read_only;
        mount(rig);
        assert_int_equal(health_of(rig).last_check.outcome, DFS_NEVER_CHECKED);
        struct dfs_check_result result = scrub_once(rig, !read_only);
        assert_int_equal(result.damage + result.notes + result.repaired, 0);
        assert_int_equal(result.verified_bytes, BIG_LEN + SMALL_LEN);
        assert_int_equal(health_of(rig).last_check.outcome, DFS_CHECKED_CLEAN);
        assert_true(!read_only || try_scrub(&(struct scrub){.rig = rig}, true, 0) == -EROFS);
        rig_close(rig);
        assert_int_equal(rig_stored_digest(rig->sim), stored);
    }
}

static void replace_everything(struct scrub *scrub)
{
    struct rig *rig = scrub->rig;
    assert_int_equal(try_scrub(&(struct scrub){.rig = rig}, false, 0), -EBUSY);
    assert_ok(rig_unlink(rig, "dir/big"));
    rig_put(rig, "dir/big", BIG_LEN, scrub->reads);
    rig_settle(rig, DFS_TIDY_IDLE);
}

static void writing_and_cleaning_meanwhile_look_like_no_problem(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    struct dfs_inode open_file;
    assert_ok(dfs_inode_hold(&open_file, rig->fs, rig_put(rig, "open", 1000, 3)));
    assert_ok(rig_unlink(rig, "open"));
    struct scrub scrub = {.rig = rig, .meanwhile = replace_everything};
    assert_ok(try_scrub(&scrub, false, 0));
    assert_int_equal(scrub.result.damage + scrub.result.notes, 0);
    assert_int_equal(scrub.result.verified_bytes, BIG_LEN + SMALL_LEN + 1000);
    assert_true(rig_status(rig).pages.contents_generation > scrub.result.generation + 10);
}

static void assert_affected(struct rig *rig, const char *path)
{
    struct dfs_health_summary health = health_of(rig);
    char *found_path;
    assert_int_equal(health.grade, DFS_GRADE_DAMAGED);
    assert_null(strstr(health.diagnosis.cause, basename(path)));
    assert_int_equal(health.affected.count, 1);
    assert_ok(dfs_paths_find(&found_path, rig->fs, health.affected.inos, 1));
    assert_string_equal(found_path, path);
    free(found_path);
}

static void lost_bytes_reach_the_health_until_a_check_finds_them_back(void **state)
{
    struct rig *rig = *state;
    struct stored chunk = chunk_of(rig, "dir/big", 3);
    mount(rig);
    sim_flip(rig->sim, chunk.file.text, chunk.off, 0);
    uint64_t stored = rig_stored_digest(rig->sim);
    struct scrub scrub = {.rig = rig};
    assert_ok(try_scrub(&scrub, true, 0));
    assert_string_equal(scrub.path, "/dir/big");
    assert_true(scrub.result.remaining == 2 && !scrub.result.repaired);
    assert_int_equal(rig_stored_digest(rig->sim), stored);
    assert_affected(rig, "/dir/big");
    assert_int_equal(health_of(rig).last_check.outcome, DFS_CHECKED_DAMAGED);

    sim_flip(rig->sim, chunk.file.text, chunk.off, 0);
    assert_int_equal(scrub_once(rig, false).damage, 0);
    assert_int_equal(health_of(rig).grade, DFS_GRADE_OK);
    assert_int_equal(health_of(rig).affected.count, 0);
    assert_int_equal(health_of(rig).troubles[DFS_TROUBLE_DAMAGE], 2);
}

static void a_failed_read_names_its_file_under_its_present_path(void **state)
{
    struct rig *rig = *state;
    spoil_chunk(rig, "dir/big", 0);
    rig_open(rig);
    char byte;
    assert_int_equal(dfs_file_read(&byte, 1, rig->fs, rig_stat(rig, "dir/big").ino, 0), -EIO);
    assert_ok(rig_rename(rig, "dir/big", "dir/sub/moved", 0));
    assert_affected(rig, "/dir/sub/moved");
}

static void paths_are_found_for_as_many_inodes_as_are_kept(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    char name[32], *paths[DFS_MAX_AFFECTED];
    for (unsigned i = 0; i < 3000; i++) {
        snprintf(name, sizeof name, "/dir/sub/%u", i);
        uint64_t ino = rig_make(rig, name + 1, S_IFREG | 0600);
        if (i % 40 == 0)
            dfs_health_blame(&rig->fs->health, ino);
    }
    assert_ok(rig_unlink(rig, "dir/sub/0"));
    struct dfs_affected affected = health_of(rig).affected;
    assert_true(affected.more && affected.count == DFS_MAX_AFFECTED);
    assert_ok(dfs_paths_find(paths, rig->fs, affected.inos, affected.count));
    assert_null(paths[0]);
    for (unsigned i = 1; i < DFS_MAX_AFFECTED; i++) {
        snprintf(name, sizeof name, "/dir/sub/%u", 40 * i);
        assert_string_equal(paths[i], name);
        free(paths[i]);
    }
}

static void assert_heals_either_twin_a_head_and_a_header(struct rig *rig)
{
    for (enum dfs_segment_kind twin = DFS_TWIN_A; twin <= DFS_TWIN_B; twin++) {
        struct dfs_map_item page = page_of(rig, "symlink");
        uint64_t digest = digest_of(rig);
        mount(rig);
        spoil_twin(rig->sim, &page, twin);
        sim_flip(rig->sim, twin ? "head.bak" : "head", 20, 0);
        sim_flip(rig->sim, twin ? "header.bak" : "header", 100, 0);
        struct dfs_check_result result = scrub_once(rig, false);
        assert_true(result.counts[DFS_BAD_TWIN] && result.counts[DFS_BAD_HEAD] &&
                    result.counts[DFS_BAD_HEADER]);
        assert_int_equal(health_of(rig).grade, DFS_GRADE_DAMAGED);
        result = scrub_once(rig, true);
        assert_true(result.repaired && result.damage && !result.remaining);
        assert_int_equal(health_of(rig).grade, DFS_GRADE_OK);
        assert_int_equal(health_of(rig).last_check.outcome, DFS_CHECKED_REPAIRED);
        rig_close(rig);
        rig->threads = false;
        assert_ok(run_check(rig, 0));
        assert_int_equal(found.result.damage, 0);
        assert_int_equal(digest_of(rig), digest);
    }
}

static void a_repair_heals_what_is_stored_twice(void **state)
{
    assert_heals_either_twin_a_head_and_a_header(*state);
}

static void a_repair_heals_twins_that_a_snapshot_holds(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    assert_ok(dfs_snapshot_create(NULL, rig->volume, "then", NULL));
    rig_close(rig);
    assert_heals_either_twin_a_head_and_a_header(rig);
}

static void what_only_a_snapshot_has_lost_is_found(void **state)
{
    struct rig *rig = *state;
    make_history(rig);
    spoil_snapshot_chunk(rig, "mon", "gone", 2);
    mount(rig);
    struct scrub scrub = {.rig = rig};
    assert_ok(try_scrub(&scrub, false, 0));
    assert_string_equal(scrub.path, "/gone");
    assert_int_equal(scrub.result.counts[DFS_DAMAGED_SNAPSHOT], 1);
    assert_int_equal(scrub.result.counts[DFS_LOST_BYTES], 0);
    assert_int_equal(health_of(rig).grade, DFS_GRADE_DAMAGED);
}

static void the_loss_of_both_headers_is_damage(void **state)
{
    struct rig *rig = *state;
    mount(rig);
    sim_delete(rig->sim, "header");
    sim_delete(rig->sim, "header.bak");
    assert_true(try_scrub(&(struct scrub){.rig = rig}, true, 0) < 0);
    assert_says(&rig->error, "copy the files out before unmounting");
    assert_int_equal(health_of(rig).grade, DFS_GRADE_DAMAGED);
}

static void cancelling_it_at_any_read_finds_no_damage(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    struct scrub whole = {.rig = rig};
    assert_ok(try_scrub(&whole, false, 0));
    for (uint64_t at = 1; at <= whole.reads; at += RIG_STRIDE) {
        assert_int_equal(try_scrub(&(struct scrub){.rig = rig, .cancel_at = at}, false, 0), -ECANCELED);
        assert_int_equal(health_of(rig).troubles[DFS_TROUBLE_DAMAGE], 0);
    }
    struct scrub slow = {.rig = rig};
    assert_int_equal(try_scrub(&slow, false, 1), -ECANCELED);
    assert_true(slow.longest_pause_ms > 0 && !whole.longest_pause_ms);
}

static void each_condition_has_its_grade_and_the_worst_decides(void **state)
{
    static const struct {
        enum dfs_condition condition;
        const char *alone, *with_those_before;
    } rows[] = {{DFS_DROPPED, "damaged", "damaged"},
                {DFS_FULL, "full", "damaged"},
                {DFS_STALLED, "failed", "failed"},
                {DFS_DAMAGED, "damaged", "failed"},
                {DFS_FAILED, "failed", "failed"}};
    (void)state;
    struct dfs_health all, one;
    struct dfs_health_summary summary;
    dfs_health_init(&all);
    for (size_t i = 0; i < DFS_COUNT(rows); i++) {
        dfs_health_init(&one);
        dfs_health_summarize(&summary, &one, true);
        assert_string_equal(dfs_grade_name(summary.grade), "full");
        dfs_health_report(&one, rows[i].condition, "why");
        dfs_health_summarize(&summary, &one, true);
        assert_string_equal(dfs_grade_name(summary.grade), rows[i].alone);
        assert_string_equal(summary.diagnosis.cause, "why");
        dfs_health_destroy(&one);
        dfs_health_report(&all, rows[i].condition, "why");
        dfs_health_summarize(&summary, &all, false);
        assert_string_equal(dfs_grade_name(summary.grade), rows[i].with_those_before);
    }
    dfs_health_destroy(&all);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sample_test(a_check_of_an_unchanged_volume_changes_no_byte),
        sample_test(writing_and_cleaning_meanwhile_look_like_no_problem),
        sample_test(lost_bytes_reach_the_health_until_a_check_finds_them_back),
        sample_test(a_failed_read_names_its_file_under_its_present_path),
        sample_test(paths_are_found_for_as_many_inodes_as_are_kept),
        sample_test(a_repair_heals_what_is_stored_twice),
        sample_test(a_repair_heals_twins_that_a_snapshot_holds),
        sample_test(what_only_a_snapshot_has_lost_is_found),
        sample_test(the_loss_of_both_headers_is_damage),
        sample_test(cancelling_it_at_any_read_finds_no_damage),
        sample_test(each_condition_has_its_grade_and_the_worst_decides),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
