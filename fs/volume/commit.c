/* The order of a commit: empty the write buffer, freeze the store, make its data durable, and only then the
 * store itself. Only the freeze holds the filesystem's lock. */
#include "fs/volume/commit.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/base/interrupt.h"
#include "fs/file/move.h"
#include "fs/store/writers.h"
#include "fs/volume/note.h"
#include "fs/volume/retention.h"
#include "fs/volume/state.h"

/* A second try starts in new segments, and so gets past an error that came once. */
enum { MAX_TRIES = 3 };

int dfs_volume_evacuate(struct dfs_volume *volume, struct dfs_place place)
{
    int err = 0;
    /* A truncation may split a row during the move, and put a part where the move has already looked. So we
     * go on until a whole pass finds nothing to move. */
    for (bool again = true; !err && again;) {
        struct dfs_move move = {.fs = &volume->fs, .who = DFS_FOR_COMMIT, .places = &place, .count = 1};
        while ((err = dfs_move_step(&move)) > 0)
            continue;
        const struct dfs_cell *left = dfs_table_next(&move.left, NULL);
        if (!err && left && !dfs_is_loss(-(int)left->count))
            err = -(int)left->count;
        again = move.moved != 0;
        dfs_move_end(&move);
    }
    return err;
}

/* A sync that failed is never tried again, since the kernel has dropped the pages and would report success.
 * The data log still has the bytes, so they go to another segment. */
static int evacuate_doubtful(struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    struct dfs_array doubtful = {0};
    int err = dfs_datalog_doubtful(&doubtful, fs->log);
    if (doubtful.count) {
        pthread_mutex_lock(&fs->lock);
        fs->failed_syncs++;
        pthread_mutex_unlock(&fs->lock);
    }
    const struct dfs_segment_id *ids = doubtful.items;
    for (size_t i = 0; !err && i < doubtful.count; i++) {
        if (!(err = dfs_volume_evacuate(volume, (struct dfs_place){ids[i], 0})))
            dfs_datalog_resolve(fs->log, ids[i]);
    }
    free(doubtful.items);
    return err;
}

static int record_closed(void *context, const struct dfs_closed_segment *segment)
{
    return dfs_usage_close(context, segment);
}

/* Under the filesystem's lock: replaces the manifest with what the store has to say of a commit by that
 * writer. */
static int describe_store(struct dfs_manifest *manifest, struct dfs_volume *volume, uint64_t writer_id)
{
    dfs_manifest_free(manifest);
    struct dfs_array records = {0};
    int err = dfs_writer_record_list(&records, volume->fs.store);
    for (size_t i = 0; !err && i < records.count; i++) {
        const struct dfs_writer_record *record = (struct dfs_writer_record *)records.items + i;
        struct dfs_ancestor ancestor = {
            record->id, record->state == DFS_WRITER_CLOSED ? DFS_ALL_GENERATIONS : record->last_generation};
        if (record->id != writer_id && record->state != DFS_WRITER_OPEN)
            err = dfs_array_push(&manifest->ancestors, &ancestor);
    }
    free(records.items);
    return err ? err : dfs_retention_manifest(&manifest->rows, volume);
}

static int freeze_store(uint64_t *changes, struct dfs_manifest *manifest, struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    struct dfs_array *usages = volume->writing->frozen_usages;
    int err = dfs_fs_enter(fs, DFS_TO_TIDY);
    if (err)
        return dfs_fs_leave(fs, err);
    err = dfs_datalog_report(fs->log, record_closed, fs->store);
    if (!err && manifest && (err = describe_store(manifest, volume, volume->writing->id)))
        return dfs_fs_leave(fs, err);
    if (!err)
        err = dfs_nodes_flush(fs);
    if (!err && usages) {
        usages->count = 0;
        err = dfs_usage_list(usages, fs->store);
    }
    fs->pace.frozen_pages = dfs_store_dirty_pages(fs->store);
    if (!err)
        err = dfs_store_commit(fs->store);
    if (!err)
        dfs_nodes_frozen(fs);
    else if (err == -EIO && dfs_store_met_damage(fs->store))
        dfs_health_report(&fs->health, DFS_FAILED, "a metadata page that had to change is lost");
    *changes = fs->changes;
    pthread_cond_broadcast(&fs->pace.commits.progress);
    dfs_fs_leave(fs, 0);
    return err;
}

/* Empties the write buffer and freezes the store. The buffer is drained twice: first while users go on
 * writing, and then with them held back, when little is left. With `manifest`, every segment that the commit
 * needs must be finished. The cleaner is not held back and may open another just before the freeze, which is
 * then tried again. */
static int freeze(uint64_t *changes, struct dfs_manifest *manifest, struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    int err = dfs_files_drain(fs);
    if (err)
        return err;
    err = dfs_files_pause(fs);
    for (bool again = !err; again; again = manifest && err == -EAGAIN) {
        if (manifest)
            dfs_datalog_finish(fs->log, 0);
        err = freeze_store(changes, manifest, volume);
    }
    dfs_files_resume(fs);
    return err;
}

static int write_commit(struct dfs_volume *volume, struct dfs_commit commit, bool may_note)
{
    struct dfs_fs *fs = &volume->fs;
    struct dfs_writing *writing = volume->writing;
    struct dfs_pages_status last;
    dfs_pages_status(&last, fs->pages);
    bool repeats = commit.kind == DFS_COMMIT_LAST && dfs_pages_are_at_rest(&last);
    if ((commit.kind == DFS_COMMIT_QUICK || repeats) && !dfs_pages_need_commit(fs->pages))
        return 0;
    may_note = may_note && writing->notes_can_go_on && dfs_pages_can_note(fs->pages);
    ssize_t note_len = may_note ? dfs_note_make(writing->note, fs->log) : -EAGAIN;
    dfs_ledger_make_room(fs->ledger, DFS_FOR_COMMIT,
                         dfs_pages_commit_len(fs->pages) + (note_len > 0 ? 2 * note_len : 0));
    int err = -EMSGSIZE;
    if (note_len >= 0)
        err = dfs_pages_commit(
            fs->pages,
            &(struct dfs_commit){.kind = commit.kind, .note = writing->note, .note_len = note_len});
    /* A crash after this sync leaves data that no commit names, which the next writer removes. */
    if (err == -EMSGSIZE && !(err = dfs_datalog_sync(fs->log)))
        err = dfs_pages_commit(fs->pages, &commit);
    writing->notes_can_go_on = !err;
    return err;
}

static int try_commit(uint64_t *changes, struct dfs_volume *volume, enum dfs_commit_kind kind, bool may_note)
{
    struct dfs_manifest *manifest = kind == DFS_COMMIT_LAST ? &volume->writing->manifest : NULL;
    int err = evacuate_doubtful(volume);
    if (!err)
        err = freeze(changes, manifest, volume);
    return err ? err
               : write_commit(volume, (struct dfs_commit){.kind = kind, .manifest = manifest}, may_note);
}

/* Commits can fill what is left of a disk with dead pages before the cleaner next looks, and then it would
 * have no room to work in. So on a full disk, changes wait for it each time that the meta log has grown. */
static bool owes_cleaning(struct dfs_volume *volume, uint64_t log_bytes)
{
    struct dfs_writing *writing = volume->writing;
    writing->checked_log_bytes = dfs_min(writing->checked_log_bytes, log_bytes);
    if (log_bytes < writing->checked_log_bytes + volume->sizes.meta_segment)
        return false;
    writing->checked_log_bytes = log_bytes;
    return !dfs_ledger_room(volume->fs.ledger).now[DFS_FOR_USERS];
}

void dfs_volume_cleaned(struct dfs_volume *volume)
{
    struct dfs_pages_status status;
    dfs_pages_status(&status, volume->fs.pages);
    pthread_mutex_lock(&volume->writing->commit_lock);
    volume->writing->checked_log_bytes = status.log_bytes;
    pthread_mutex_unlock(&volume->writing->commit_lock);
}

static void tell_bucket(struct dfs_volume *volume)
{
    if (!volume->bucket)
        return;
    struct dfs_pages_status status;
    dfs_pages_status(&status, volume->fs.pages);
    dfs_bucket_note_generation(volume->bucket, status.contents_generation);
}

static int conclude(struct dfs_volume *volume, int err, uint64_t changes)
{
    struct dfs_fs *fs = &volume->fs;
    struct dfs_pages_status status;
    dfs_pages_status(&status, fs->pages);
    pthread_mutex_lock(&fs->lock);
    dfs_fs_account(fs);
    if (!err) {
        fs->pace.frozen_pages = 0;
        dfs_nodes_durable(fs);
        fs->pace.cleaning_owed |= owes_cleaning(volume, status.log_bytes);
        volume->writing->durable_changes = changes;
    }
    pthread_mutex_unlock(&fs->lock);
    volume->writing->failure = err;
    if (!err)
        tell_bucket(volume);
    if (dfs_health_has(&fs->health, DFS_FAILED))
        return -EIO;
    if (err == -ENOSPC)
        dfs_health_report(&fs->health, DFS_FULL, "the disk is too full to commit");
    else if (err)
        dfs_health_report(&fs->health, DFS_STALLED, "a commit failed: %s", strerror(-err));
    else
        dfs_health_recover(&fs->health);
    return err && err != -ENOSPC ? -EIO : err;
}

static int commit_locked(struct dfs_volume *volume, enum dfs_commit_kind kind, bool may_note)
{
    struct dfs_fs *fs = &volume->fs;
    uint64_t changes = 0;
    int err = 0;
    /* A commit is for everyone, so it must not fail because the caller who began it has left. */
    const struct dfs_interrupt *interrupt = dfs_interrupt_set(NULL);
    for (unsigned tries = 1; !dfs_health_has(&fs->health, DFS_FAILED); tries++) {
        err = try_commit(&changes, volume, kind, may_note);
        /* A failed try may leave a segment that holds nothing, and the next needs its room. */
        struct dfs_pages_status status;
        dfs_pages_status(&status, fs->pages);
        if (!dfs_health_has(&fs->health, DFS_FAILED) && (err || !status.head_behind))
            dfs_retention_delete_meta(volume);
        bool yielded = err == -ENOSPC &&
                       dfs_ledger_overflow(fs->ledger, DFS_FOR_COMMIT, dfs_pages_commit_len(fs->pages));
        if (!err || (!yielded && tries >= MAX_TRIES))
            break;
    }
    dfs_interrupt_set(interrupt);
    return conclude(volume, dfs_health_has(&fs->health, DFS_FAILED) ? -EIO : err, changes);
}

int dfs_volume_commit(struct dfs_volume *volume, enum dfs_commit_kind kind)
{
    pthread_mutex_lock(&volume->writing->commit_lock);
    int err = commit_locked(volume, kind, false);
    pthread_mutex_unlock(&volume->writing->commit_lock);
    return err;
}

/* For a volume whose store has not changed since it was opened, but for its records of writers. */
static int describe_as_found(struct dfs_array *head, struct dfs_head *commit, struct dfs_volume *volume,
                             uint64_t writer_id)
{
    struct dfs_fs *fs = &volume->fs;
    struct dfs_manifest manifest = {0};
    int err = dfs_fs_enter(fs, DFS_TO_READ);
    err = dfs_fs_leave(fs, err ? err : describe_store(&manifest, volume, writer_id));
    if (!err)
        err = dfs_pages_describe(head, commit, fs->pages, &manifest);
    dfs_manifest_free(&manifest);
    return err;
}

/* This makes two commits, as an unmount does, with the users' changes in the first. If the second is damaged
 * later, a repair can go back to the first and lose nothing. */
int dfs_volume_commit_for_hold(struct dfs_array *head, struct dfs_head *commit, struct dfs_volume *volume)
{
    struct dfs_writing *writing = volume->writing;
    if (writing)
        pthread_mutex_lock(&writing->commit_lock);
    struct dfs_pages_status last;
    dfs_pages_status(&last, volume->fs.pages);
    int err;
    if (!writing || last.mount != writing->id)
        err = describe_as_found(head, commit, volume, last.mount);
    else if (!(err = commit_locked(volume, DFS_COMMIT_QUICK, false)) &&
             !(err = commit_locked(volume, DFS_COMMIT_LAST, false)))
        err = dfs_pages_describe(head, commit, volume->fs.pages, &writing->manifest);
    if (writing)
        pthread_mutex_unlock(&writing->commit_lock);
    return err;
}

int dfs_volume_checkpoint(struct dfs_array *usages, struct dfs_volume *volume)
{
    volume->writing->frozen_usages = usages;
    int err = commit_locked(volume, DFS_COMMIT_CHECKPOINT, false);
    volume->writing->frozen_usages = NULL;
    return err;
}

int dfs_volume_commit_catalog(struct dfs_volume *volume, struct dfs_catalog *catalog, bool alone)
{
    struct dfs_fs *fs = &volume->fs;
    dfs_pages_stage_catalog(fs->pages, catalog);
    int err = alone ? dfs_pages_commit(fs->pages, &(struct dfs_commit){.kind = DFS_COMMIT_HEAD}) : -EAGAIN;
    if (err)
        err = commit_locked(volume, DFS_COMMIT_HEAD, false);
    else
        tell_bucket(volume);
    /* If only the heads could not be written, the catalog is durable all the same. */
    struct dfs_catalog *committed = dfs_pages_catalog(fs->pages);
    dfs_pages_stage_catalog(fs->pages, committed);
    err = committed == catalog ? 0 : err;
    dfs_catalog_release(committed);
    dfs_retention_pin(volume); /* If this fails, only the figures of room are off. */
    return err;
}

int dfs_volume_wake(struct dfs_volume *volume)
{
    return dfs_fs_leave(&volume->fs, dfs_fs_enter(&volume->fs, DFS_TO_FREE));
}

int dfs_volume_sync(struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    struct dfs_writing *writing = volume->writing;
    if (!writing || dfs_health_has(&fs->health, DFS_FAILED))
        return writing ? -EIO : 0;
    pthread_mutex_lock(&fs->lock);
    uint64_t changes = fs->changes;
    pthread_mutex_unlock(&fs->lock);
    if (writing->durable_changes >= changes)
        return 0;
    pthread_mutex_lock(&writing->commit_lock);
    int err = writing->durable_changes >= changes ? 0 : commit_locked(volume, DFS_COMMIT_QUICK, true);
    pthread_mutex_unlock(&writing->commit_lock);
    return err;
}

int dfs_volume_sync_data(struct dfs_volume *volume)
{
    pthread_mutex_lock(&volume->writing->commit_lock);
    volume->writing->notes_can_go_on = false;
    /* Only a commit can get past a sync that has failed. */
    int err = dfs_datalog_sync(volume->fs.log) ? commit_locked(volume, DFS_COMMIT_QUICK, false) : 0;
    pthread_mutex_unlock(&volume->writing->commit_lock);
    return err;
}

int dfs_volume_catch_up(struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    if (dfs_fs_commit_due(fs))
        return dfs_volume_commit(volume, DFS_COMMIT_QUICK);
    pthread_mutex_lock(&fs->lock);
    uint64_t limit = fs->pace.unsynced_limit;
    pthread_mutex_unlock(&fs->lock);
    return dfs_datalog_unsynced(fs->log) > limit / 2 ? dfs_volume_sync_data(volume) : 0;
}

void dfs_volume_finish_segment(struct dfs_volume *volume, uint64_t seq)
{
    pthread_mutex_lock(&volume->writing->commit_lock);
    dfs_datalog_finish(volume->fs.log, seq);
    pthread_mutex_unlock(&volume->writing->commit_lock);
}

static int reclaim(struct dfs_reclaimed *reclaimed, struct dfs_volume *volume, enum dfs_commit_kind kind,
                   bool only_to_free)
{
    struct dfs_dead dead;
    /* Whatever goes wrong in the search, the users' changes are still committed. */
    int search_err = dfs_retention_find_dead(&dead, volume);
    *reclaimed = (struct dfs_reclaimed){dead.segments.count != 0, dead.more_soon};
    int err = only_to_free && !reclaimed->any
                  ? 0
                  : dfs_volume_commit(volume, reclaimed->any ? DFS_COMMIT_HEAD : kind);
    if (!err)
        err = dfs_retention_delete_data(volume, &dead);
    free(dead.segments.items);
    return err ? err : search_err;
}

int dfs_volume_reclaim(struct dfs_reclaimed *reclaimed, struct dfs_volume *volume, enum dfs_commit_kind kind)
{
    return reclaim(reclaimed, volume, kind, false);
}

int dfs_volume_reclaim_if_any(struct dfs_reclaimed *reclaimed, struct dfs_volume *volume)
{
    return reclaim(reclaimed, volume, DFS_COMMIT_HEAD, true);
}
