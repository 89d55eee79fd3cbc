/* Comparing the stored files with the commit that is checked: segments that are missing, segments that it
 * does not use, and commits that it lacks, which are a fork or a loss. */
#include <errno.h>
#include <inttypes.h>

#include "fs/check/run.h"
#include "fs/volume/view.h"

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
static int newest_known(uint64_t *newest, struct dfs_run *run, const struct dfs_line *own)
{
    const struct dfs_head *head = &run->head;
    *newest = !run->result->counts[DFS_FORK] || head->addr.segment.mount == own->id ? head->generation : 0;
    *newest = dfs_max(*newest, run->below);
    const struct dfs_twin_findings *segments = run->pages.segments.items;
    struct dfs_newest_root in_last;
    int err =
        dfs_pages_newest_root(&in_last, run->fs->pages, segments[run->pages.segments.count - 1].segment.id);
    if (in_last.generation > own->newest.generation + 1)
        *newest = dfs_max(*newest, in_last.generation);
    return err;
}

/* Returns 1 if a rescue of that line finds anything, or else 0 or an error. */
static int is_usable(struct dfs_run *run, const struct dfs_line *line)
{
    struct dfs_volume *volume = NULL;
    struct dfs_pages_options where = {.start = DFS_START_RESCUE, .line = line->id};
    int err = dfs_view_find(&volume, run->storage, run->identity, run->options->engine, where, NULL);
    dfs_volume_abandon(volume);
    return !err || err == -ENOTSUP ? 1 : err == -ENOLINK ? 0 : err;
}

/* A rescue may have gone back to an earlier writer, because nothing of a later one can be read. That leaves
 * nothing to choose from, so it is no fork. */
static int report_lines(struct dfs_run *run)
{
    struct dfs_line own = dfs_line_of(run->volume);
    uint64_t newest = 0, given_up = 0;
    for (size_t i = 0; i < run->inventory.lines.count; i++) {
        const struct dfs_line *line = (struct dfs_line *)run->inventory.lines.items + i;
        bool later = run->rescued && line->newest.generation > own.newest.generation;
        int forks = line->id == own.id ? 0 : later ? is_usable(run, line) : 1;
        if (forks < 0)
            return forks;
        if (forks)
            dfs_run_report(run, (struct dfs_problem){.kind = DFS_FORK, .line = line->id},
                           "branch %s diverges from branch %s, which is the one that was checked",
                           dfs_line_describe(line).text, dfs_line_describe(&own).text);
        else
            given_up = dfs_max(given_up, line->newest.generation);
    }
    int err = run->rescued ? newest_known(&newest, run, &own) : 0;
    newest = dfs_max(newest, given_up);
    if (newest > own.newest.generation)
        dfs_run_report(run, (struct dfs_problem){.kind = DFS_LOST_COMMITS},
                       "the volume can be read only up to generation %" PRIu64
                       "; later commits that are lost: %" PRIu64,
                       own.newest.contents_generation, newest - own.newest.generation);
    return err;
}

int dfs_pass_inventory(struct dfs_run *run)
{
    struct dfs_inventory *inventory = &run->inventory;
    int err = dfs_inventory_take(inventory, run->volume);
    if (err)
        return err;
    for (size_t i = 0; i < run->pages.unheld.count; i++)
        dfs_run_spare(run, ((struct dfs_segment_id *)run->pages.unheld.items)[i], false);
    report_files(run, &inventory->missing, DFS_MISSING_SEGMENT,
                 "it is missing; if this is a copy, finish copying it before any repair");
    /* What a damaged store does not name may still have been in use. */
    if (run->rescued || run->salvaged)
        report_files(run, &inventory->leftovers, DFS_NOTE_UNKNOWN_SEGMENT,
                     "the metadata does not refer to it");
    else
        report_files(run, &inventory->leftovers, DFS_NOTE_LEFTOVER,
                     "it was written before a crash and never used");
    report_files(run, &inventory->unknown, DFS_NOTE_UNKNOWN_SEGMENT, "the metadata does not refer to it");
    return report_lines(run);
}
