/* Which commit is checked, and whether the heads, the meta log and the other stored files bear it out. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "fs/check/run.h"
#include "fs/store/mounts.h"
#include "fs/volume/view.h"

/* `box_err` is what reading its box gave. */
static void judge_head(struct dfs_run *run, unsigned copy, int box_err)
{
    struct dfs_array rows = {0};
    int err = box_err ? box_err : dfs_manifest_read(&rows, run->storage, copy);
    free(rows.items);
    if (err)
        dfs_run_report(run, (struct dfs_problem){.kind = DFS_BAD_HEAD, .file = dfs_head_paths[copy]}, "%s",
                       box_err == -EBADMSG ? "it is not authentic" : dfs_checksum_fault(err));
}

/* Returns the higher head, which has generation 0 if neither can be read. `run` is NULL to say nothing. */
static struct dfs_head read_heads(struct dfs_run *run, struct dfs_storage *storage,
                                  const struct dfs_identity *identity)
{
    struct dfs_head heads[DFS_HEAD_COPIES] = {0};
    for (unsigned copy = 0; copy < DFS_HEAD_COPIES; copy++) {
        int err = dfs_head_read(&heads[copy], storage, identity, copy);
        if (run)
            judge_head(run, copy, err);
    }
    unsigned higher = heads[1].generation > heads[0].generation;
    if (run && heads[!higher].generation && heads[!higher].generation != heads[higher].generation)
        dfs_run_report(run, (struct dfs_problem){.kind = DFS_NOTE_LAGGING, .file = dfs_head_paths[!higher]},
                       "it is older than the other copy");
    return heads[higher];
}

static int reopen(struct dfs_run *run, bool rescue, uint64_t line)
{
    dfs_volume_abandon(run->volume);
    run->volume = NULL;
    run->rescued = rescue;
    struct dfs_pages_options where = {.start = rescue ? DFS_START_RESCUE : DFS_START_AT_HEAD, .line = line};
    struct dfs_error why;
    int err = dfs_view_find(&run->volume, run->storage, run->identity, run->options->engine, where, &why);
    if (err)
        return dfs_fail(err == -ENOLINK && !rescue ? NULL : run->error, err, "%s", why.text);
    run->fs = dfs_volume_fs(run->volume);
    struct dfs_pages_status status;
    dfs_pages_status(&status, run->fs->pages);
    run->result->generation = status.generation;
    run->result->hash = status.hash;
    run->result->line = status.mount;
    return 0;
}

/* Is `id` a mount that this line has already gone on from? So it is when a repair that kept it was cut off,
 * and going back to it would find its segments half deleted. */
static bool continues(struct dfs_run *run, uint64_t id)
{
    struct dfs_fs *fs = run->fs;
    struct dfs_mount_record record;
    struct dfs_inventory inventory = {0};
    bool ours = dfs_store_open(&fs->store, fs->pages, false, NULL) == 0 &&
                dfs_mount_record_get(&record, fs->store, id) == 0 &&
                dfs_inventory_take(&inventory, run->volume) == 0;
    for (size_t i = 0; i < inventory.lines.count; i++)
        ours &= ((struct dfs_line *)inventory.lines.items)[i].id != id;
    dfs_inventory_free(&inventory);
    dfs_store_close(fs->store);
    fs->store = NULL;
    return ours;
}

static int choose_commit(struct dfs_run *run, const struct dfs_head *head)
{
    uint64_t keep = run->options->keep;
    int err = reopen(run, false, 0);
    if (err == -ENOLINK && head->generation) {
        struct dfs_path file = dfs_segment_path(head->addr.segment, DFS_TWIN_A);
        dfs_run_report(run, (struct dfs_problem){.kind = DFS_BAD_CHAIN, .file = file.text},
                       "the head names generation %" PRIu64
                       ", but neither twin has all of it or of a later one",
                       head->generation);
    }
    if (err)
        return err == -ENOLINK ? reopen(run, true, keep) : err;
    struct dfs_pages_status status;
    dfs_pages_status(&status, run->fs->pages);
    if (keep && keep != status.mount && !continues(run, keep))
        return reopen(run, true, keep);
    if (!status.broken_chain)
        return 0;
    dfs_run_report(run, (struct dfs_problem){.kind = DFS_BAD_CHAIN},
                   "the commit after generation %" PRIu64 " is in neither twin, but later ones exist",
                   status.generation);
    return reopen(run, true, status.mount);
}

static void show_progress(void *run, uint64_t done, uint64_t total)
{
    dfs_run_progress(run, "pages", done, total);
}

/* A rescue builds the map and its counts anew, which is the cure for both of their ills. */
static int verify_pages(struct dfs_run *run)
{
    int err = dfs_pages_verify(&run->pages, run->fs->pages, show_progress, run);
    if (err || run->rescued || !(run->pages.lost_nodes || run->pages.miscounted))
        return err;
    if (run->pages.lost_nodes)
        dfs_run_report(run, (struct dfs_problem){.kind = DFS_LOST_PAGES},
                       "part of the store's map is in neither twin");
    else
        dfs_run_report(run, (struct dfs_problem){.kind = DFS_BAD_COUNT},
                       "the meta segments' counts of live pages are wrong");
    err = reopen(run, true, run->result->line);
    if (err == -ENOLINK && (err = reopen(run, true, 0)) == 0)
        dfs_error_set(run->error, "%s", "");
    if (err)
        return err;
    free(run->pages.segments.items);
    return dfs_pages_verify(&run->pages, run->fs->pages, show_progress, run);
}

/* Returns whether the file is damaged. */
static bool judge_twin(struct dfs_run *run, const struct dfs_twin_findings *found, enum dfs_segment_kind twin)
{
    struct dfs_segment_file file = {found->segment.id, twin};
    struct dfs_path path = dfs_segment_path(file.id, twin);
    struct dfs_problem problem = {.kind = DFS_BAD_TWIN, .file = path.text};
    int err = dfs_segment_verify(run->storage, &file);
    if (err == -ENOENT && (found->bad[twin] || (found->needed && found->segment.finished))) {
        dfs_run_report(run, problem, "it is missing");
    } else if (found->bad[twin]) {
        dfs_run_report(run, problem, "%" PRIu32 " of its live blocks cannot be read or are not authentic",
                       found->bad[twin]);
    } else if (err && err != -ENOENT && found->segment.finished) {
        dfs_run_report(run, problem, "%s", dfs_checksum_fault(err));
    } else {
        problem.kind = found->lagging[twin] ? DFS_NOTE_LAGGING : DFS_NOTE_UNFINISHED;
        if (found->lagging[twin])
            dfs_run_report(run, problem, "it lacks %" PRIu32 " of the latest pages", found->lagging[twin]);
        else if (err && err != -ENOENT)
            dfs_run_report(run, problem, "its mount did not finish it");
        return false;
    }
    return true;
}

int dfs_pass_commit(struct dfs_run *run)
{
    struct dfs_head head = read_heads(run, run->storage, run->identity);
    int err = choose_commit(run, &head);
    if (!err)
        err = verify_pages(run);
    for (size_t i = 0; !err && i < run->pages.segments.count; i++) {
        const struct dfs_twin_findings *found = (struct dfs_twin_findings *)run->pages.segments.items + i;
        dfs_run_progress(run, "twins", i, run->pages.segments.count);
        bool a_damaged = judge_twin(run, found, DFS_TWIN_A), b_damaged = judge_twin(run, found, DFS_TWIN_B);
        if (a_damaged || b_damaged)
            err = dfs_array_push(&run->distrusted, &found->segment.id);
    }
    return err;
}

static void report_files(struct dfs_run *run, const struct dfs_array *files, enum dfs_problem_kind kind,
                         const char *text)
{
    for (size_t i = 0; i < files->count; i++) {
        const struct dfs_segment_file *file = (struct dfs_segment_file *)files->items + i;
        struct dfs_path path = dfs_segment_path(file->id, file->kind);
        dfs_run_report(run, (struct dfs_problem){.kind = kind, .file = path.text}, "%s", text);
    }
}

/* The newest generation that the checked line is known to have reached. One beyond its last is no sign of
 * loss, unless a head names it: that is what a crash in mid-commit leaves. */
static int newest_known(uint64_t *newest, struct dfs_run *run, bool forked)
{
    struct dfs_head head = read_heads(NULL, run->storage, run->identity);
    *newest = !forked || head.addr.segment.mount == run->result->line ? head.generation : 0;
    const struct dfs_twin_findings *segments = run->pages.segments.items;
    struct dfs_newest_root in_last;
    int err =
        dfs_pages_newest_root(&in_last, run->fs->pages, segments[run->pages.segments.count - 1].segment.id);
    if (in_last.generation > run->result->generation + 1)
        *newest = dfs_max(*newest, in_last.generation);
    return err;
}

static int report_lines(struct dfs_run *run)
{
    const struct dfs_check_result *result = run->result;
    uint64_t newest = 0, own_newest = 0;
    for (size_t i = 0; i < run->inventory.lines.count; i++) {
        const struct dfs_line *line = (struct dfs_line *)run->inventory.lines.items + i;
        if (line->id == result->line)
            own_newest = line->generation;
        else
            dfs_run_report(run, (struct dfs_problem){.kind = DFS_FORK, .line = line->id},
                           "line %016" PRIx64 " at generation %" PRIu64 " diverges from line %016" PRIx64
                           " at generation %" PRIu64 ", which is the one checked",
                           line->id, line->generation, result->line, result->generation);
    }
    int err = run->rescued ? newest_known(&newest, run, result->counts[DFS_FORK]) : 0;
    newest = dfs_max(newest, own_newest);
    if (newest > result->generation)
        dfs_run_report(run, (struct dfs_problem){.kind = DFS_LOST_COMMITS},
                       "the volume had reached generation %" PRIu64 ", but can be read only up to %" PRIu64,
                       newest, result->generation);
    return err;
}

int dfs_pass_inventory(struct dfs_run *run)
{
    struct dfs_inventory *inventory = &run->inventory;
    int err = dfs_inventory_take(inventory, run->volume);
    if (err)
        return err;
    report_files(run, &inventory->missing, DFS_MISSING_SEGMENT,
                 "it is gone; if this is a copy, finish copying it before any repair");
    /* What a damaged store does not name may still have been in use. */
    if (run->rescued || run->salvaged)
        report_files(run, &inventory->leftovers, DFS_NOTE_UNKNOWN_SEGMENT, "the store does not know it");
    else
        report_files(run, &inventory->leftovers, DFS_NOTE_LEFTOVER, "a mount that crashed never used it");
    report_files(run, &inventory->unknown, DFS_NOTE_UNKNOWN_SEGMENT, "the store does not know it");
    return report_lines(run);
}
