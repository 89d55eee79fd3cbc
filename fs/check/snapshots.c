/* The snapshots' trees and chunks. Their pages were verified with the live ones.
 *
 * The snapshots are visited from the newest to the oldest. Each is audited by how it differs from the last
 * store that was sound, and only those of its chunks are read that the run has not covered yet. At most two
 * are open at a time. */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "fs/check/blame.h"
#include "fs/check/reader.h"
#include "fs/check/visit.h"
#include "fs/store/audit.h"
#include "fs/store/delta.h"
#include "fs/store/segments.h"

struct pass {
    struct dfs_run *run;
    struct dfs_catalog *catalog;
    struct dfs_tally tally;
    struct dfs_reader reader;
    struct dfs_pages *base; /* NULL, or a store that is sound and whose chunks are all covered. */

    struct dfs_visit *visit; /* The snapshot in hand. */
    int err;                 /* Of take_problem(), which cannot return one. */
};

static void show_progress(struct pass *pass)
{
    size_t count = dfs_catalog_count(pass->catalog);
    dfs_run_progress(pass->run, "snapshots", count - 1 - pass->tally.at, count);
}

static int count_good(void *context, const uint8_t *bytes, size_t len, uint64_t off)
{
    (void)bytes, (void)off;
    ((struct pass *)context)->run->result->verified_bytes += len;
    return 0;
}

static int keep_loss(void *context, const struct dfs_loss *loss)
{
    return dfs_run_cover_loss(((struct pass *)context)->run, loss);
}

static int read_extent(struct pass *pass, const struct dfs_inode *inode, const struct dfs_extent *extent)
{
    int result = dfs_reader_add(&pass->reader, inode, extent);
    if (result == DFS_READER_FULL && !(result = dfs_reader_advance(&pass->reader, false))) {
        show_progress(pass);
        result = dfs_reader_add(&pass->reader, inode, extent);
    }
    return result ? result : dfs_coverage_add(&pass->run->coverage, extent);
}

/* An overwrite splits an extent, so a later tree may have covered some of its chunks and not others. */
static int read_uncovered(void *context, const struct dfs_inode *inode, const struct dfs_extent *extent)
{
    struct pass *pass = context;
    if (dfs_coverage_has(&pass->run->coverage, extent))
        return 0;
    int err = 0;
    for (uint64_t first = extent->first, end; !err && first <= extent->last; first = end + 1) {
        for (end = first; end <= extent->last; end++) {
            struct dfs_extent chunk = dfs_extent_slice(extent, end, end, inode->chunk_size);
            if (dfs_coverage_has(&pass->run->coverage, &chunk))
                break;
        }
        if (end > first) {
            struct dfs_extent part = dfs_extent_slice(extent, first, end - 1, inode->chunk_size);
            err = read_extent(pass, inode, &part);
        }
    }
    return err;
}

/* No audit has vouched for this extent yet. */
static int read_gained(void *context, const struct dfs_extent *extent)
{
    struct pass *pass = context;
    if (dfs_coverage_has(&pass->run->coverage, extent))
        return 0;
    struct dfs_store *store = pass->visit->run.fs->store;
    struct dfs_inode inode;
    int err = dfs_inode_row_get(&inode, store, extent->ino);
    if (err)
        return err == -ENOENT || dfs_store_met_damage(store) ? -EUCLEAN : err;
    bool fits = S_ISREG(inode.mode) && inode.chunk_size && extent->len <= DFS_WINDOW &&
                dfs_div_up(extent->len, inode.chunk_size) == extent->last - extent->first + 1 &&
                extent->first <= inode.size / inode.chunk_size &&
                extent->first * inode.chunk_size + extent->len <= inode.size;
    return fits ? read_uncovered(pass, &inode, extent) : -EUCLEAN;
}

/* Returns -EUCLEAN or -E2BIG if it takes the whole audit. */
static int audit_difference(struct pass *pass)
{
    struct dfs_fs *fs = pass->visit->run.fs;
    if (!pass->base || pass->visit->run.pages.lost_pages)
        return -E2BIG;
    int err = dfs_store_open(&fs->store, fs->pages, false, NULL);
    return err ? err : dfs_delta_audit(fs->pages, pass->base, read_gained, pass);
}

/* What a repair would mend in the live store stays as it is in a snapshot's. */
static void take_problem(void *context, const struct dfs_problem *found)
{
    struct pass *pass = context;
    if (pass->err || !dfs_problem_types[found->kind].damage)
        return;
    struct dfs_problem problem = *found;
    problem.kind = DFS_DAMAGED_SNAPSHOT;
    if (found->kind == DFS_LOST_PAGES)
        /* The original text has counts that differ among the snapshots, which would keep the tally from
         * joining their reports. */
        problem.text = "some metadata pages are missing from both mirror copies";
    pass->err = dfs_tally_add(&pass->tally, &problem);
}

static int audit_whole(struct pass *pass)
{
    struct dfs_fs *fs = pass->visit->run.fs;
    dfs_store_close(fs->store);
    fs->store = NULL;
    struct dfs_array usages = {0};
    int err = dfs_pass_tree(&pass->visit->run);
    if (!err)
        err = pass->err ? pass->err : dfs_usage_list(&usages, fs->store);
    for (size_t i = 0; !err && i < usages.count; i++)
        err = dfs_audit_extents(&(uint64_t){0}, fs->store, ((struct dfs_usage *)usages.items)[i].id.seq,
                                read_uncovered, pass);
    free(usages.items);
    return err;
}

static int check_presence(struct pass *pass, const struct dfs_segment_use *use)
{
    const struct dfs_array *missing = &pass->run->inventory.missing_pinned;
    for (size_t i = 0; i < missing->count; i++) {
        const struct dfs_segment_file *file = (struct dfs_segment_file *)missing->items + i;
        if (!dfs_segment_same(file->id, use->id) || (file->kind == DFS_DATA) != use->data)
            continue;
        struct dfs_path path = dfs_segment_path(file->id, file->kind);
        return dfs_tally_add(
            &pass->tally,
            &(struct dfs_problem){.kind = DFS_DAMAGED_SNAPSHOT,
                                  .file = path.text,
                                  .text = "it is missing; if this is a copy, finish copying it"});
    }
    return 0;
}

/* Nothing but the catalog keeps the cleaner from a segment that only snapshots need. */
static int check_holdings(struct pass *pass, uint64_t id)
{
    struct dfs_array uses = {0}, usages = {0};
    struct dfs_table held = {0};
    int err = dfs_catalog_uses(&uses, pass->catalog, id);
    for (size_t i = 0; !err && i < uses.count; i++) {
        const struct dfs_segment_use *use = (struct dfs_segment_use *)uses.items + i;
        err = use->data && !dfs_table_put(&held, use->id.seq) ? -ENOMEM : check_presence(pass, use);
    }
    if (!err)
        err = dfs_usage_list(&usages, pass->visit->run.fs->store);
    for (size_t i = 0; !err && i < usages.count; i++) {
        const struct dfs_usage *usage = (struct dfs_usage *)usages.items + i;
        if (usage->live && !dfs_table_find(&held, usage->id.seq))
            dfs_run_spare(pass->run, usage->id, true);
    }
    dfs_table_clear(&held, NULL);
    free(usages.items);
    free(uses.items);
    return err;
}

static int check_snapshot(struct pass *pass, uint64_t id)
{
    int err = dfs_visit_begin(pass->visit, pass->run, id, take_problem, pass);
    if (err)
        return err;
    if (pass->visit->unreadable)
        return dfs_tally_add(&pass->tally,
                             &(struct dfs_problem){.kind = DFS_UNREADABLE,
                                                   .text = "the disk cannot read some metadata pages"});
    err = audit_difference(pass);
    if (err == -EUCLEAN || err == -E2BIG)
        err = audit_whole(pass);
    if (!err)
        err = dfs_reader_advance(&pass->reader, true);
    if (!err)
        err = check_holdings(pass, id);
    const struct dfs_run *inner = &pass->visit->run;
    return err ? err : dfs_blame_files(&pass->tally, inner->fs->store, &inner->hurt_paths);
}

static int check_each(struct pass *pass)
{
    struct dfs_visit visits[2] = {0};
    int err = 0;
    for (unsigned turn = 0; !err && pass->tally.at--;) {
        show_progress(pass);
        struct dfs_visit *visit = pass->visit = &visits[turn];
        dfs_visit_end(visit);
        err = check_snapshot(pass, ((uint64_t *)pass->catalog->ids.items)[pass->tally.at]);
        if (!err)
            err = dfs_tally_settle(&pass->tally);
        if (!err && !visit->unreadable && !visit->run.salvaged) {
            pass->base = visit->run.fs->pages;
            turn = !turn;
        }
    }
    dfs_visit_end(&visits[0]);
    dfs_visit_end(&visits[1]);
    return err;
}

int dfs_pass_snapshots(struct dfs_run *run)
{
    struct pass pass = {.run = run,
                        .catalog = dfs_pages_catalog(run->fs->pages),
                        .base = run->salvaged ? NULL : run->fs->pages};
    size_t count = dfs_catalog_count(pass.catalog);
    const char **names = calloc(count + 1, sizeof *names);
    for (size_t i = 0; names && i < count; i++)
        names[i] = dfs_catalog_by_id(pass.catalog, ((uint64_t *)pass.catalog->ids.items)[i])->name;
    pass.tally = (struct dfs_tally){.run = run, .names = names, .at = count};
    pass.reader = (struct dfs_reader){.fs = run->fs, .good = count_good, .lost = keep_loss, .context = &pass};
    int err = names ? check_each(&pass) : -ENOMEM;
    dfs_tally_end(&pass.tally);
    dfs_reader_clear(&pass.reader);
    dfs_catalog_release(pass.catalog);
    free(names);
    if (!err && run->recount && !run->result->counts[DFS_LOST_SNAPSHOTS])
        dfs_run_report(run, (struct dfs_problem){.kind = DFS_BAD_COUNT},
                       "the list of the segments that snapshots keep is incomplete");
    return err;
}
