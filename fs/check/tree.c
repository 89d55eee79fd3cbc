/* The store: SQLite's own structure, and then the tree that its rows describe. A store with any flaw is
 * salvaged into a scratch and mended there, so that each flaw is reported once and not by all its echoes. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "fs/check/lookup.h"
#include "fs/check/run.h"
#include "fs/store/audit.h"
#include "fs/store/salvage.h"
#include "fs/volume/view.h"

static int report_flaw(void *context, const struct dfs_flaw *flaw)
{
    static const enum dfs_problem_kind kinds[] = {
        [DFS_FLAW_TREE] = DFS_BAD_TREE,
        [DFS_FLAW_COUNT] = DFS_BAD_COUNT,
        [DFS_FLAW_ORPHAN] = DFS_ORPHAN,
        [DFS_FLAW_LOST_FILE] = DFS_LOST_FILE,
        [DFS_FLAW_LOST_ATTRIBUTES] = DFS_LOST_ATTRIBUTES,
        [DFS_FLAW_LOST_BYTES] = DFS_LOST_BYTES,
    };
    struct dfs_run *run = context;
    char *path = NULL;
    if (flaw->ino && flaw->name)
        path = dfs_lookup_entry_path(run->fs->store, flaw->ino, flaw->name);
    else if (flaw->ino)
        path = dfs_audit_path(run->fs->store, flaw->ino);
    if (flaw->ino && !path)
        return -ENOMEM;
    dfs_run_report(
        run,
        (struct dfs_problem){.kind = kinds[flaw->kind], .path = path, .off = flaw->off, .len = flaw->len},
        "%s", flaw->text);
    free(path);
    return 0;
}

static void show_progress(void *run, uint64_t done, uint64_t total)
{
    dfs_run_progress(run, "tree", done, total);
}

static int open_checked(struct dfs_run *run, const struct dfs_auditor *auditor)
{
    struct dfs_fs *fs = run->fs;
    struct dfs_error why;
    dfs_run_progress(run, "metadata", 0, 1);
    int err = dfs_store_open(&fs->store, fs->pages, false, NULL);
    if (err == -EUCLEAN)
        err = dfs_fail(&why, -EUCLEAN, "it cannot be opened");
    else if (!err)
        err = dfs_audit_integrity(fs->store, &why);
    if (err == -EUCLEAN)
        dfs_run_report(run, (struct dfs_problem){.kind = DFS_BAD_STORE}, "SQLite rejects the metadata: %s",
                       why.text);
    return err ? err : dfs_audit_check(fs->store, auditor);
}

static int salvage(struct dfs_run *run, const struct dfs_auditor *auditor)
{
    struct dfs_fs *fs = run->fs;
    dfs_store_close(fs->store);
    fs->store = NULL;
    dfs_run_progress(run, "salvage", 0, 1);
    int err = dfs_scratch_new(&run->salvaged, &run->options->scratch);
    uint64_t malformed = 0;
    if (!err)
        err = dfs_store_salvage(&fs->store, &malformed, run->salvaged, fs->pages);
    if (err == -ENOTSUP)
        return dfs_fail(run->error, err,
                        "the metadata is damaged, and has rows that only a newer dynafs can salvage; use the "
                        "dynafs-fsck of that version");
    if (!err && malformed)
        dfs_run_report(run, (struct dfs_problem){.kind = DFS_BAD_STORE},
                       "metadata records that are malformed and cannot be kept: %" PRIu64, malformed);
    return err ? err : dfs_audit_mend(fs->store, auditor);
}

static int count_inodes(struct dfs_run *run)
{
    struct dfs_counters counters = {0};
    struct dfs_array unlinked = {0};
    int err = dfs_counters_get(&counters, run->fs->store);
    if (!err)
        err = dfs_inode_row_orphans(&unlinked, run->fs->store);
    if (!err && unlinked.count)
        dfs_run_report(run, (struct dfs_problem){.kind = DFS_NOTE_UNLINKED},
                       "inodes that were deleted while open, and that the next mount will free: %zu",
                       unlinked.count);
    free(unlinked.items);
    run->result->inodes = counters.inodes;
    return err;
}

int dfs_pass_tree(struct dfs_run *run)
{
    uint64_t lost = run->pages.lost_pages;
    struct dfs_auditor auditor = {report_flaw, show_progress, run, lost != 0};
    if (lost)
        dfs_run_report(run, (struct dfs_problem){.kind = DFS_LOST_PAGES},
                       "%" PRIu64 " of the %" PRIu32 " metadata pages are missing from both mirror copies",
                       lost, dfs_pages_count(run->fs->pages));
    int err = lost ? -EUCLEAN : open_checked(run, &auditor);
    if (err == -EUCLEAN)
        err = salvage(run, &auditor);
    if (!err)
        err = count_inodes(run);
    return err ? err : dfs_view_load(run->volume);
}
