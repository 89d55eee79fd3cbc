/* Creating, opening and closing a volume: the order of the steps, and what is refused. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/file/file.h"
#include "fs/log/folder.h"
#include "fs/tree/tree.h"
#include "fs/volume/commit.h"
#include "fs/volume/inventory.h"
#include "fs/volume/recount.h"
#include "fs/volume/retention.h"
#include "fs/volume/state.h"
#include "fs/volume/view.h"
#include "fs/volume/writing.h"

static int open_layers(struct dfs_volume **out, struct dfs_storage *storage,
                       const struct dfs_identity *identity, const struct dfs_volume_options *options,
                       enum dfs_pages_start start, struct dfs_error *error)
{
    struct dfs_pages_options where = {.start = start, .line = options->line, .below = options->below};
    int err = dfs_view_find(out, storage, identity, options->engine, where, error);
    if (!err && start == DFS_START_AT_HEAD && !options->line)
        err = dfs_line_follow(out);
    if (err)
        return err;
    struct dfs_volume *volume = *out;
    volume->sizes = options->sizes;
    err = dfs_ledger_new(&volume->fs.ledger, &volume->sizes, storage);
    if (!err && !options->read_only)
        err = dfs_writing_attach(volume, error);
    if (!err && options->mend)
        err = options->mend(options->mend_context, volume->fs.pages);
    if (err || (err = dfs_view_load(volume)) || (err = dfs_retention_pin(volume)))
        return err;
    err = volume->writing ? dfs_recount_snapshots(volume, options->recount) : 0;
    return err ? err : dfs_ledger_look(volume->fs.ledger);
}

static int check_inventory(const struct dfs_volume_options *options, const struct dfs_inventory *inventory,
                           const struct dfs_pages_status *status, struct dfs_error *error)
{
    struct dfs_error why;
    const struct dfs_line *line = inventory->lines.items;
    struct dfs_line own = {status->mount, {status->generation, status->contents_generation, status->stamp}};
    const struct dfs_segment_file *missing = inventory->missing.items;
    int err = 0;
    if (inventory->lines.count && !options->rescue)
        err = dfs_fail(
            &why, -ENOTUNIQ,
            "two branches of history diverge, %s and %s; if a copy or sync is under way, let it finish, or "
            "else look at each with -o ro,line=ID and choose one with dynafs-fsck --repair --keep ID",
            dfs_line_describe(&own).text, dfs_line_describe(line).text);
    else if (inventory->missing.count && !options->degraded)
        err = dfs_fail(
            &why, -ENXIO,
            "segments are missing (%zu, first %s); if this is a copy, finish copying it, or else use "
            "-o ro, -o degraded or dynafs-fsck --repair",
            inventory->missing.count, dfs_segment_path(missing->id, missing->kind).text);
    if (err && !options->read_only)
        return dfs_fail(error, err, "%s", why.text);
    if (err)
        dfs_log(LOG_WARNING, "%s", why.text);
    if (status->broken_chain)
        dfs_log(LOG_WARNING, "commits after generation %" PRIu64 " cannot be reached; run dynafs-fsck",
                status->contents_generation);
    return 0;
}

static int inspect(struct dfs_volume *volume, const struct dfs_volume_options *options,
                   struct dfs_error *error)
{
    struct dfs_pages_status status;
    dfs_pages_status(&status, volume->fs.pages);
    if (status.contents_generation < options->min_generation)
        return dfs_fail(error, -ESTALE,
                        "the volume is at generation %" PRIu64 ", below min_generation=%" PRIu64
                        ": it is an older copy, or has been rolled back; find the newer copy",
                        status.contents_generation, options->min_generation);
    struct dfs_inventory inventory;
    int err = dfs_inventory_take(&inventory, volume);
    if (!err)
        err = check_inventory(options, &inventory, &status, error);
    /* The live files do not need these, so they are no reason to refuse. */
    if (!err && inventory.missing_pinned.count) {
        const struct dfs_segment_file *first = inventory.missing_pinned.items;
        dfs_health_report(&volume->fs.health, DFS_DAMAGED,
                          "segments that only snapshots need are missing (%zu, first %s)",
                          inventory.missing_pinned.count, dfs_segment_path(first->id, first->kind).text);
    }
    if (!err && (status.catalog_lost[DFS_CATALOG_ENTRIES] || status.catalog_lost[DFS_CATALOG_RUNS]))
        dfs_health_report(&volume->fs.health, DFS_DAMAGED, "part of the list of snapshots is lost");
    /* Leftovers are deleted later, but not after a rescue, which may have passed over commits that need
     * them. */
    if (!err && volume->writing && !options->rescue) {
        volume->writing->leftovers = inventory.leftovers;
        volume->writing->incoming = inventory.incoming;
        inventory.leftovers = inventory.incoming = (struct dfs_array){0};
    }
    dfs_inventory_free(&inventory);
    return err;
}

/* Is it at the commit of a hold or an unmount? */
static bool is_at_rest(struct dfs_volume *volume)
{
    struct dfs_pages_status status;
    dfs_pages_status(&status, volume->fs.pages);
    return dfs_pages_are_at_rest(&status);
}

/* A lazy writer makes its opening commit at once only if there is a crash to recover from. A copy of a
 * mounted volume looks as if it had crashed just after the hold, but that leaves nothing to recover. It stays
 * dormant too, or merely mounting it would make it diverge from its source. */
static int begin_writing(struct dfs_volume *volume, bool lazy)
{
    int crashed = dfs_writing_prepare(volume);
    if (crashed < 0)
        return crashed;
    if (lazy && (!crashed || (is_at_rest(volume) && !volume->writing->leftovers.count)))
        return 0;
    int err = dfs_writing_begin(volume);
    /* Deleting a large file takes seconds and many commits, so a mount leaves that to its cleaner. */
    if (err || lazy)
        return err;
    /* Orphans for whose deletion there is no room can wait, and must not keep out a user who could make
     * it. */
    err = dfs_writing_reap(volume, &volume->writing->orphans);
    return err == -ENOSPC ? 0 : err;
}

static int cause_of(int err, const struct dfs_volume *volume)
{
    return volume && volume->writing && volume->writing->failure ? volume->writing->failure : err;
}

/* For the failures that had nothing more particular to say. */
static int explain(int err, const struct dfs_volume *volume, struct dfs_error *error)
{
    const struct dfs_store *store = volume ? volume->fs.store : NULL;
    if (err == -EUCLEAN || (err == -EIO && store && dfs_store_worst_trouble(store) == DFS_STORE_DAMAGED))
        return dfs_fail(error, -EUCLEAN,
                        "segments are missing or damaged: the metadata cannot be read; if this is a copy, "
                        "finish copying it, or else run dynafs-fsck --repair");
    if (err == -ENOSPC)
        return dfs_fail(error, err,
                        "the disk is full and the volume's reserve is used up; free some space on the disk, "
                        "or use -o ro");
    return dfs_fail(error, err, "cannot use the volume: %s; check the disk and the permissions, or use -o ro",
                    strerror(-cause_of(err, volume)));
}

int dfs_volume_open(struct dfs_volume **out, struct dfs_storage *storage, const struct dfs_identity *identity,
                    const struct dfs_volume_options *options, struct dfs_error *error)
{
    struct dfs_volume *volume = NULL;
    struct dfs_error why = {""};
    int err = open_layers(&volume, storage, identity, options,
                          options->rescue ? DFS_START_RESCUE : DFS_START_AT_HEAD, &why);
    if (!err)
        err = inspect(volume, options, &why);
    if (!err && volume->writing)
        err = begin_writing(volume, options->lazy);
    if (!err) {
        *out = volume;
        return 0;
    }
    err = *why.text ? dfs_fail(error, err, "%s", why.text) : explain(err, volume, error);
    dfs_volume_abandon(volume);
    return err;
}

static int make_folders(struct dfs_storage *storage)
{
    struct dfs_handle *lock;
    int err = storage->ops->create(storage, &lock, DFS_LOCK_FILE);
    if (err)
        return err;
    storage->ops->close(storage, lock);
    err = dfs_storage_ensure_dir(storage, "data", ".");
    return err ? err : dfs_storage_ensure_dir(storage, "meta", ".");
}

int dfs_volume_format(struct dfs_storage *storage, const struct dfs_identity *identity,
                      struct dfs_error *error)
{
    struct dfs_volume *volume = NULL;
    int err = make_folders(storage);
    if (!err)
        err = open_layers(&volume, storage, identity, &(struct dfs_volume_options){0}, DFS_START_EMPTY, NULL);
    if (!err)
        err = dfs_tree_plant(&volume->fs, geteuid(), getegid());
    if (!err)
        err = dfs_writing_end(volume);
    if (err)
        dfs_error_set(error, "cannot write the volume: %s; check the disk and the permissions",
                      strerror(-cause_of(err, volume)));
    dfs_volume_abandon(volume);
    return err;
}

/* The users' changes come first: the steps after that first commit are only tidiness. */
static int end_writing(struct dfs_volume *volume)
{
    int err = dfs_files_drain(&volume->fs);
    if (!err)
        dfs_volume_finish_segment(volume, 0);
    if ((err = dfs_volume_commit(volume, DFS_COMMIT_QUICK)))
        return err;
    dfs_writing_reap_all(volume);
    err = dfs_volume_reclaim(&(struct dfs_reclaimed){0}, volume, DFS_COMMIT_QUICK);
    /* If nothing has happened since a hold, one more commit would only part the volume from its copy. */
    return !err && is_at_rest(volume) ? 0 : dfs_writing_end(volume);
}

int dfs_volume_close(struct dfs_volume *volume)
{
    int err = volume->writing && !volume->fs.pace.dormant ? end_writing(volume) : 0;
    dfs_volume_abandon(volume);
    return err;
}
