/* Which commit is checked, and whether the heads and the meta log bear it out. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "fs/check/run.h"
#include "fs/store/writers.h"
#include "fs/volume/view.h"

static int read_head(struct dfs_head *head, int *box_err, struct dfs_run *run, unsigned copy)
{
    struct dfs_array rows = {0};
    *box_err = dfs_head_read(head, run->storage, run->identity, copy);
    int err = *box_err ? *box_err : dfs_manifest_read(&rows, run->storage, copy);
    free(rows.items);
    return err;
}

/* Sets `run->head`. An error that may pass gets a second try. */
static int check_heads(struct dfs_run *run)
{
    struct dfs_head heads[DFS_HEAD_COPIES] = {0};
    for (unsigned copy = 0; copy < DFS_HEAD_COPIES; copy++) {
        int box_err, err = read_head(&heads[copy], &box_err, run, copy);
        if (err && !dfs_is_loss(err))
            err = read_head(&heads[copy], &box_err, run, copy);
        if (err && !dfs_is_file_fault(err))
            return err;
        if (err)
            dfs_run_report(run, (struct dfs_problem){.kind = DFS_BAD_HEAD, .file = dfs_head_paths[copy]},
                           "%s", box_err == -EBADMSG ? "it fails authentication" : dfs_checksum_fault(err));
    }
    unsigned higher = heads[1].generation > heads[0].generation;
    if (heads[!higher].generation && heads[!higher].generation != heads[higher].generation)
        dfs_run_report(run, (struct dfs_problem){.kind = DFS_NOTE_LAGGING, .file = dfs_head_paths[!higher]},
                       "it is older than the other copy");
    run->head = heads[higher];
    return 0;
}

static void note_commit(struct dfs_run *run)
{
    run->fs = dfs_volume_fs(run->volume);
    struct dfs_pages_status status;
    dfs_pages_status(&status, run->fs->pages);
    run->result->generation = status.contents_generation;
    run->result->hash = status.hash;
    run->result->line = status.mount;
}

static int reopen(struct dfs_run *run, bool rescue, uint64_t line)
{
    dfs_volume_abandon(run->volume);
    run->volume = NULL;
    run->rescued = rescue;
    struct dfs_pages_options where = {
        .start = rescue ? DFS_START_RESCUE : DFS_START_AT_HEAD, .line = line, .below = run->below};
    struct dfs_error why;
    int err = dfs_view_find(&run->volume, run->storage, run->identity, run->options->engine, where, &why);
    if (err)
        return dfs_fail(err == -ENOLINK && !rescue ? NULL : run->error, err, "%s", why.text);
    err = rescue ? 0 : dfs_line_follow(&run->volume);
    note_commit(run);
    return err;
}

/* Is `id` a writer that this line has already gone on from? That happens when a repair that kept that
 * writer's line was cut off. Going back to it would find its segments half deleted. */
static bool continues(struct dfs_run *run, uint64_t id)
{
    struct dfs_fs *fs = run->fs;
    struct dfs_writer_record record;
    struct dfs_inventory inventory = {0};
    bool ours = dfs_store_open(&fs->store, fs->pages, false, NULL) == 0 &&
                dfs_writer_record_get(&record, fs->store, id) == 0 &&
                dfs_inventory_take(&inventory, run->volume) == 0;
    for (size_t i = 0; i < inventory.lines.count; i++)
        ours &= ((struct dfs_line *)inventory.lines.items)[i].id != id;
    dfs_inventory_free(&inventory);
    dfs_store_close(fs->store);
    fs->store = NULL;
    return ours;
}

static int choose_commit(struct dfs_run *run)
{
    const struct dfs_head *head = &run->head;
    uint64_t keep = run->options->keep;
    int err = reopen(run, false, 0);
    if (err == -ENOLINK && head->generation) {
        struct dfs_path file = dfs_segment_path(head->addr.segment, DFS_TWIN_A);
        dfs_run_report(run, (struct dfs_problem){.kind = DFS_BAD_CHAIN, .file = file.text},
                       "neither mirror copy has the whole commit that the head files name, or a later one");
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
                   "the commit after generation %" PRIu64
                   " is missing from both mirror copies, but later commits exist",
                   status.contents_generation);
    return reopen(run, true, status.mount);
}

static void show_progress(void *run, uint64_t done, uint64_t total)
{
    dfs_run_progress(run, "pages", done, total);
}

/* Returns 1 if the line's last commit before that generation has lost no page and no segment. */
static int is_whole_below(struct dfs_run *run, uint64_t below)
{
    struct dfs_volume *volume;
    struct dfs_pages_options where = {.start = DFS_START_RESCUE, .line = run->result->line, .below = below};
    int err = dfs_view_find(&volume, run->storage, run->identity, run->options->engine, where, NULL);
    if (err)
        return err == -ENOLINK ? 0 : err;
    struct dfs_page_findings findings = {0};
    int whole = dfs_line_of(volume).newest.generation == below - 1 ? dfs_line_is_complete(volume) : 0;
    if (whole > 0 && !(whole = dfs_pages_verify(&findings, dfs_volume_fs(volume)->pages, show_progress, run)))
        whole = !findings.lost_pages;
    dfs_page_findings_free(&findings);
    dfs_volume_abandon(volume);
    return whole;
}

/* Decides whether to go back to an earlier commit that is whole. A lost page costs the rows in it, and a lost
 * node of the map those of many pages, whichever files they describe. If the last commit wrote the lost
 * block, going back costs only that commit. That is the smaller loss for a node, and also for a page if the
 * commit was an unmount's, which holds no change of a user's. A checkpoint may be written twice, so for a
 * node it is worth going back two commits. */
static int choose_earlier_commit(struct dfs_run *run)
{
    struct dfs_pages_status status;
    dfs_pages_status(&status, run->fs->pages);
    unsigned steps = run->pages.lost_nodes ? 2 : run->pages.lost_pages && status.closing;
    int whole = 0;
    for (uint64_t below = status.generation; !whole && steps-- && below > 1; below--) {
        if ((whole = is_whole_below(run, below)) > 0)
            run->below = below;
    }
    return whole < 0 ? whole : 0;
}

/* If the map has lost a node or has wrong counts, the commit is opened again as a rescue, which builds both
 * anew. */
static int verify_pages(struct dfs_run *run)
{
    int err = dfs_pages_verify(&run->pages, run->fs->pages, show_progress, run);
    if (!err)
        err = choose_earlier_commit(run);
    struct dfs_pages_status status;
    dfs_pages_status(&status, run->fs->pages);
    bool catalog_lost = status.catalog_lost[DFS_CATALOG_ENTRIES] || status.catalog_lost[DFS_CATALOG_RUNS];
    if (!err && catalog_lost)
        dfs_run_report(
            run, (struct dfs_problem){.kind = DFS_LOST_SNAPSHOTS}, "%s",
            status.catalog_lost[DFS_CATALOG_ENTRIES]
                ? "part of the list of snapshots is missing from both mirror copies"
                : "part of the list of the segments that snapshots keep is missing from both mirror copies");
    if (err ||
        (!run->below && (run->rescued || !(run->pages.lost_nodes || run->pages.miscounted || catalog_lost))))
        return err;
    if (run->below)
        dfs_run_report(run, (struct dfs_problem){.kind = DFS_BAD_CHAIN},
                       "part of the last commit is missing from both mirror copies, but the commit before it "
                       "is complete");
    else if (run->pages.lost_nodes)
        dfs_run_report(run, (struct dfs_problem){.kind = DFS_LOST_PAGES},
                       "part of the metadata's page map is missing from both mirror copies");
    else if (run->pages.miscounted)
        dfs_run_report(run, (struct dfs_problem){.kind = DFS_BAD_COUNT},
                       "the metadata segments' counts of pages in use are wrong");
    err = reopen(run, true, run->result->line);
    if (err == -ENOLINK && (err = reopen(run, true, 0)) == 0)
        dfs_error_set(run->error, "%s", "");
    if (err)
        return err;
    dfs_page_findings_free(&run->pages);
    return dfs_pages_verify(&run->pages, run->fs->pages, show_progress, run);
}

/* Returns 1 if the file is damaged, or else 0 or an error that may pass, as with the heads. */
static int judge_twin(struct dfs_run *run, const struct dfs_twin_findings *found, enum dfs_segment_kind twin)
{
    struct dfs_segment_file file = {found->segment.id, twin};
    struct dfs_path path = dfs_segment_path(file.id, twin);
    struct dfs_problem problem = {.kind = DFS_BAD_TWIN, .file = path.text};
    int err = dfs_segment_verify_patiently(run->storage, &file);
    if (err && !dfs_is_file_fault(err))
        return err;
    /* There is nothing to heal it from. The snapshots that lack those blocks are reported instead. */
    if (found->lost && found->bad[twin] == found->lost)
        return 0;
    if (err == -ENOENT && (found->bad[twin] || (found->needed && found->segment.finished))) {
        dfs_run_report(run, problem, "it is missing");
    } else if (found->bad[twin]) {
        dfs_run_report(run, problem,
                       "%" PRIu32 " of its blocks that are in use cannot be read or fail authentication",
                       found->bad[twin]);
    } else if (err && err != -ENOENT && found->segment.finished) {
        dfs_run_report(run, problem, "%s", dfs_checksum_fault(err));
    } else {
        /* A segment that snapshots hold stays as it is, so its lack of a checksum is not worth a note. */
        problem.kind = found->lagging[twin] ? DFS_NOTE_LAGGING : DFS_NOTE_UNFINISHED;
        if (found->lagging[twin])
            dfs_run_report(run, problem, "it lacks %" PRIu32 " of the latest pages", found->lagging[twin]);
        else if (err && err != -ENOENT && !found->segment.pinned)
            dfs_run_report(run, problem, "it was left unfinished, as by a crash");
        return 0;
    }
    return 1;
}

int dfs_pass_commit(struct dfs_run *run)
{
    int err = check_heads(run);
    if (!err)
        err = choose_commit(run);
    if (!err)
        err = verify_pages(run);
    struct dfs_pages_status status = {0};
    if (!err)
        dfs_pages_status(&status, run->fs->pages);
    run->has_snapshots = status.snapshots;
    for (size_t i = 0; !err && i < run->pages.segments.count; i++) {
        const struct dfs_twin_findings *found = (struct dfs_twin_findings *)run->pages.segments.items + i;
        dfs_run_progress(run, "mirrors", i, run->pages.segments.count);
        int first = judge_twin(run, found, DFS_TWIN_A);
        int second = first < 0 ? first : judge_twin(run, found, DFS_TWIN_B);
        err = second < 0        ? second
              : first || second ? dfs_array_push(&run->distrusted, &found->segment.id)
                                : 0;
    }
    return err;
}
