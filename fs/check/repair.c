/* A repair changes the store in one commit, its writer's opening one, so cutting it off leaves all of the
 * changes or none. The rest is the cleaner's ordinary work, and renaming files that the store does not
 * know. */
#include <errno.h>
#include <stdlib.h>

#include "fs/check/run.h"
#include "fs/check/settle.h"
#include "fs/store/extents.h"
#include "fs/store/segments.h"
#include "fs/upkeep/upkeep.h"
#include "fs/volume/commit.h"

/* In its own folder, where a rename is atomic on every backing store. */
static int set_file_aside(struct dfs_storage *storage, const struct dfs_segment_file *file)
{
    struct dfs_path path = dfs_segment_path(file->id, file->kind);
    char aside[sizeof path.text + 32];
    ssize_t found = 0;
    for (unsigned number = 1; found >= 0; number++) {
        uint8_t byte;
        snprintf(aside, sizeof aside, "%s.aside-%u", path.text, number);
        found = dfs_storage_read_file(storage, &byte, sizeof byte, aside);
    }
    int err = found == -ENOENT ? storage->ops->rename(storage, path.text, aside) : (int)found;
    if (err)
        return err == -ENOENT ? 0 : err;
    return storage->ops->sync_dir(storage, dfs_segment_folder(file->id, file->kind).text);
}

/* Either the files that the kept line's last writer wrote, or all the others. */
static int set_aside(struct dfs_run *run, bool of_own_writer)
{
    const struct dfs_array *lists[] = {&run->inventory.unknown, &run->inventory.leftovers,
                                       &run->inventory.incoming};
    int err = 0;
    for (size_t list = 0; list < DFS_COUNT(lists); list++) {
        for (size_t i = 0; !err && i < lists[list]->count; i++) {
            const struct dfs_segment_file *file = (struct dfs_segment_file *)lists[list]->items + i;
            if ((file->id.mount == run->result->line) == of_own_writer)
                err = set_file_aside(run->storage, file);
        }
    }
    return err;
}

static int make_hole(struct dfs_store *store, const struct dfs_loss *loss)
{
    struct dfs_inode inode;
    int err = dfs_inode_row_get(&inode, store, loss->ino);
    if (!err)
        err = dfs_extent_cut(store, &inode, loss->off / inode.chunk_size,
                             (loss->off + loss->len - 1) / inode.chunk_size, SIZE_MAX);
    return err ? err : dfs_inode_row_put(store, &inode);
}

static int mend_rows(struct dfs_run *run, struct dfs_pages *pages)
{
    struct dfs_store *store;
    int err = dfs_store_open(&store, pages, true, NULL);
    if (err)
        return err;
    const struct dfs_loss *losses = run->losses.items;
    for (size_t i = 0; !err && i < run->losses.count; i++) {
        err = dfs_is_loss(losses[i].err) ? make_hole(store, &losses[i]) : 0;
        dfs_store_end_operation(store, err);
    }
    const struct dfs_segment_id *unsummed = run->unsummed.items;
    for (size_t i = 0; !err && i < run->unsummed.count; i++)
        err = dfs_usage_close(store, &(struct dfs_closed_segment){.id = unsummed[i], .finished = false});
    if (!err)
        err = dfs_store_commit(store);
    dfs_store_close(store);
    return err;
}

static void close_inspection(struct dfs_run *run)
{
    dfs_volume_abandon(run->volume);
    run->volume = NULL;
    run->fs = NULL;
}

static int mend_store(void *context, struct dfs_pages *pages)
{
    struct dfs_run *run = context;
    struct dfs_pages_status status;
    dfs_pages_status(&status, pages);
    if (!dfs_hash_same(&status.hash, &run->result->hash))
        return dfs_fail(run->error, -ESTALE,
                        "the volume changed while it was being checked; stop whatever is changing it, check "
                        "the disk, and try again");
    close_inspection(run);
    dfs_pages_repair(pages, run->salvaged);
    return mend_rows(run, pages);
}

/* The cleaner leaves live chunks in a segment that snapshots hold, as moving them stores them twice. That is
 * worth it where the segment has no valid checksum, provided that there is room. */
static int leave_unfinished(struct dfs_volume *volume)
{
    struct dfs_fs *fs = dfs_volume_fs(volume);
    struct dfs_catalog *catalog = dfs_pages_catalog(fs->pages);
    struct dfs_array usages = {0};
    int err = catalog ? dfs_volume_segments(&usages, volume) : 0;
    for (size_t i = 0; !err && i < usages.count; i++) {
        const struct dfs_usage *usage = (struct dfs_usage *)usages.items + i;
        struct dfs_room room = dfs_ledger_room(fs->ledger);
        if (!usage->live || usage->state == DFS_SEGMENT_FINISHED ||
            !dfs_catalog_pinned(catalog, usage->id, true) ||
            usage->live > dfs_min(room.growth, room.now[DFS_FOR_USERS]) / 2)
            continue;
        /* Chunks that the disk will not read stay where they are, and the next check reports them. */
        err = dfs_volume_evacuate(volume, (struct dfs_place){usage->id, 0});
        err = err && err != -EIO ? err : dfs_volume_sync(volume);
    }
    dfs_catalog_release(catalog);
    free(usages.items);
    return err;
}

static int tidy(struct dfs_run *run, struct dfs_upkeep *upkeep)
{
    struct dfs_pages *pages = dfs_volume_fs(upkeep->cleaner.volume)->pages;
    for (size_t i = 0; i < run->distrusted.count; i++)
        dfs_pages_distrust(pages, ((struct dfs_segment_id *)run->distrusted.items)[i]);
    /* Every round frees a segment or moves a batch of pages; this only ends one that cannot. */
    uint64_t max_rounds = 64 + run->result->notes + run->result->damage + dfs_pages_count(pages) / 16;
    int more = 1;
    for (uint64_t round = 0; more > 0 && round < max_rounds; round++) {
        dfs_run_progress(run, "repair", round, round + 2);
        more = dfs_upkeep_tidy(upkeep, DFS_TIDY_IDLE);
    }
    return more < 0 ? more : 0;
}

static int rewrite(struct dfs_run *run)
{
    bool rescue = run->rescued || run->salvaged || run->recount || run->inventory.lines.count;
    struct dfs_volume_options options = {.engine = run->options->engine,
                                         .degraded = true,
                                         .rescue = rescue,
                                         .line = rescue ? run->result->line : 0,
                                         .below = run->below,
                                         .sizes = run->options->sizes,
                                         .mend = mend_store,
                                         .mend_context = run,
                                         .recount = run->recount};
    /* Commits beyond a break would pass for a fork once the line has gone on without them. Another line's
     * files wait until the heads have left it, or a cut-off repair would leave them naming half of it. */
    int err = options.rescue ? set_aside(run, true) : 0;
    if (err)
        return err;
    struct dfs_volume *volume;
    struct dfs_error why;
    err = dfs_volume_open(&volume, run->storage, run->identity, &options, &why);
    if (err)
        return err == -ESTALE ? err : dfs_fail(run->error, err, "%s", why.text);
    struct dfs_upkeep upkeep;
    dfs_upkeep_init(&upkeep, volume);
    err = set_aside(run, false);
    if (!err)
        err = set_aside(run, true);
    if (!err)
        err = leave_unfinished(volume);
    if (!err)
        err = tidy(run, &upkeep);
    int close_err = dfs_upkeep_close(&upkeep);
    return err ? err : close_err;
}

static int repair(struct dfs_run *run)
{
    struct dfs_headers *headers = run->options->headers;
    int err =
        headers && !dfs_headers_unreadable(headers) ? dfs_headers_heal(headers, run->storage, run->error) : 0;
    for (size_t i = 0; !err && i < run->drafts.count; i++)
        err = dfs_storage_remove(run->storage, (char *)run->drafts.items + i * DFS_STORED_PATH_MAX);
    if (!err)
        err = rewrite(run);
    if (err && run->error && !run->error->text[0])
        dfs_error_set(run->error,
                      "cannot finish the repair: %s; check the disk and its free space, and try again",
                      strerror(-err));
    return err;
}

static bool has_work(const struct dfs_run *run)
{
    const uint64_t *counts = run->result->counts;
    if (counts[DFS_FORK] && !run->options->keep)
        return false;
    for (unsigned kind = 0; kind < DFS_PROBLEM_KINDS; kind++) {
        if (counts[kind] && dfs_problem_types[kind].repair)
            return true;
    }
    return false;
}

/* Giving a segment up cannot be undone, so not while it may lie here under another name. */
static int check_namesakes(struct dfs_run *run)
{
    const struct dfs_namesake *namesakes = run->namesakes.items;
    const struct dfs_segment_file *missing = run->inventory.missing.items;
    for (size_t i = 0; i < run->namesakes.count; i++) {
        for (size_t k = 0; k < run->inventory.missing.count; k++) {
            if (dfs_segment_same(namesakes[i].id, missing[k].id))
                return dfs_fail(
                    run->error, -EEXIST,
                    "'%.200s' may be a missing segment under another name, so nothing was changed; let the "
                    "copy or sync finish, rename the file to %s, or move it out of the volume",
                    namesakes[i].path, dfs_segment_path(missing[k].id, missing[k].kind).text);
        }
    }
    return 0;
}

int dfs_check_repair(struct dfs_check_result *result, struct dfs_storage *storage,
                     const struct dfs_identity *identity, const struct dfs_check_options *options,
                     struct dfs_error *error)
{
    struct dfs_run run = dfs_run_begin(result, storage, identity, options, error);
    int err = dfs_run_check(&run);
    bool wanted = !err && has_work(&run);
    if (!err && !wanted && !result->damage) {
        int unsettled = dfs_settle_needs_writer(&run);
        wanted = unsettled > 0;
        err = unsettled < 0 ? unsettled : wanted ? 0 : dfs_settle_heads(&run);
    }
    if (wanted)
        err = check_namesakes(&run);
    if (wanted && !err && options->approve)
        err = options->approve(options->context, error);
    result->repaired = wanted && !err;
    if (result->repaired)
        err = repair(&run);
    if (dfs_run_end(&run, err) || !result->repaired)
        return err;

    struct dfs_check_options quiet = *options;
    quiet.report = NULL;
    quiet.keep = 0;
    struct dfs_check_result after;
    err = dfs_check(&after, storage, identity, &quiet, error);
    if (err)
        return err;
    result->remaining = after.damage;
    result->remaining_in_snapshots = after.remaining_in_snapshots;
    result->generation = after.generation;
    result->line = after.line;
    result->hash = after.hash;
    result->inodes = after.inodes;
    return 0;
}
