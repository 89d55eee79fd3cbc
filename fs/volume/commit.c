/* The order of a commit: freeze the store, make its data durable, and only then the store itself. Only the
 * first step holds the filesystem's lock. */
#include <errno.h>
#include <stdlib.h>

#include "fs/node/node.h"
#include "fs/volume/state.h"

static int record_closed(void *context, const struct dfs_closed_segment *segment)
{
    return dfs_usage_close(context, segment);
}

/* Every extent in the store was appended before it was recorded, so there is nothing to drain. */
static int freeze(uint64_t *changes, struct dfs_fs *fs)
{
    int err = dfs_fs_enter(fs, DFS_TO_TIDY);
    if (!err)
        err = dfs_datalog_report(fs->log, record_closed, fs->store);
    if (!err)
        err = dfs_node_flush(fs);
    if (!err)
        err = dfs_store_commit(fs->store);
    if (!err)
        dfs_node_frozen(fs);
    else
        dfs_fs_fail(fs, "the store could not commit");
    *changes = fs->changes;
    pthread_cond_broadcast(&fs->pace.progress);
    return dfs_fs_leave(fs, err);
}

static void delete_unneeded(struct dfs_volume *volume)
{
    struct dfs_array segments = {0};
    dfs_pages_segments(&segments, volume->fs.pages);
    bool any = false;
    for (size_t i = 0; i < segments.count; i++) {
        const struct dfs_meta_segment *segment = dfs_roster_at(&segments, i);
        int err = segment->needed ? -EBUSY : 0;
        for (enum dfs_segment_kind twin = DFS_TWIN_A; !err && twin <= DFS_TWIN_B; twin++)
            err = dfs_storage_remove(volume->storage, dfs_segment_path(segment->id, twin).text);
        any |= !err;
        if (!err) {
            dfs_pages_forget(volume->fs.pages, segment->id);
        } else if (!segment->needed && segment->id.seq > volume->undeletable_meta) {
            volume->undeletable_meta = segment->id.seq;
            dfs_log(LOG_WARNING,
                    "cannot delete %s or its twin: %s; they are not needed, so remove them by hand",
                    dfs_segment_path(segment->id, DFS_TWIN_A).text, strerror(-err));
        }
    }
    free(segments.items);
    if (any)
        volume->storage->ops->sync_dir(volume->storage, "meta");
}

static int commit_pages(struct dfs_volume *volume, const struct dfs_commit *commit)
{
    enum { MAX_TRIES = 3 };
    struct dfs_fs *fs = &volume->fs;
    int err = -ENOSPC;
    for (unsigned tries = 0; err == -ENOSPC && tries < MAX_TRIES; tries++) {
        if (tries)
            dfs_room_yield(fs->room);
        dfs_room_make(fs->room, dfs_pages_commit_len(fs->pages));
        err = dfs_pages_commit(fs->pages, commit);
        if (!commit->note && (!err || err == -ENOSPC))
            delete_unneeded(volume);
    }
    dfs_fs_set_room_aside(fs);
    return err;
}

int dfs_volume_clean_meta(struct dfs_volume *volume)
{
    struct dfs_space space;
    int err = dfs_room_space(&space, volume->fs.room);
    struct dfs_meta_cleaning how = {dfs_min(2048, dfs_room_spare(volume->fs.room) / (4 * DFS_PAGE_SIZE)),
                                    !err && space.free < volume->options.sizes.meta_segment ? 60 : 33};
    return err ? err : dfs_pages_clean(volume->fs.pages, &how);
}

/* Sets `*data_err` if it was the data that failed. */
static int write_commit(int *data_err, struct dfs_volume *volume, enum dfs_commit_kind kind, bool may_note)
{
    struct dfs_fs *fs = &volume->fs;
    if (kind == DFS_COMMIT_QUICK && !dfs_pages_need_commit(fs->pages))
        return 0;
    ssize_t note_len =
        may_note && dfs_pages_can_note(fs->pages) ? dfs_note_make(volume->note, fs->log) : -EAGAIN;
    int err = note_len < 0 ? -EMSGSIZE
                           : commit_pages(volume, &(struct dfs_commit){kind, volume->note, note_len, NULL});
    if (err != -EMSGSIZE)
        return err;
    /* A crash after this sync leaves data that no commit names, which the next mount removes. */
    *data_err = dfs_datalog_sync(fs->log);
    return *data_err
               ? -EIO
               : commit_pages(volume, &(struct dfs_commit){.kind = kind, .manifest = &volume->manifest});
}

static void fail(struct dfs_volume *volume, int err, int data_err)
{
    char why[256];
    volume->failure = data_err ? data_err : err;
    snprintf(why, sizeof why, "%s failed: %s",
             data_err ? "syncing a data segment" : "writing or syncing the store",
             strerror(-volume->failure));
    dfs_fs_fail(&volume->fs, why);
}

static int commit_locked(struct dfs_volume *volume, enum dfs_commit_kind kind, bool may_note)
{
    struct dfs_fs *fs = &volume->fs;
    uint64_t changes;
    int err = freeze(&changes, fs);
    if (err)
        return err;
    int data_err = 0;
    err = write_commit(&data_err, volume, kind, may_note);

    pthread_mutex_lock(&fs->lock);
    if (!err)
        dfs_node_durable(fs);
    else if (err != -ENOSPC)
        fail(volume, err, data_err);
    pthread_mutex_unlock(&fs->lock);
    if (!err)
        volume->durable_changes = changes;
    else if (err == -ENOSPC && !volume->no_room)
        dfs_log(LOG_ERR,
                "the disk is too full to commit, so recent changes are only in memory; free space on it");
    volume->no_room = err == -ENOSPC;
    return err && err != -ENOSPC ? -EIO : err;
}

/* Commits can fill what is left of a disk with dead pages well within one tick of the janitor's, and then
 * there would be no room to clean in. So on a full disk whoever commits also cleans. */
static void keep_room_to_commit(struct dfs_volume *volume)
{
    enum { MAX_ROUNDS = 8 };
    struct dfs_fs *fs = &volume->fs;
    uint64_t step = volume->options.sizes.meta_segment;
    for (unsigned round = 0; round < MAX_ROUNDS; round++) {
        struct dfs_pages_status status;
        dfs_pages_status(&status, fs->pages);
        volume->checked_log_bytes = dfs_min(volume->checked_log_bytes, status.log_bytes);
        if (!round && status.log_bytes < volume->checked_log_bytes + step / 2)
            return;
        volume->checked_log_bytes = status.log_bytes;
        struct dfs_space space;
        if (dfs_room_space(&space, fs->room) || space.free >= step || dfs_volume_clean_meta(volume) <= 0 ||
            commit_locked(volume, DFS_COMMIT_HEAD, false))
            return;
    }
}

int dfs_volume_commit(struct dfs_volume *volume, enum dfs_commit_kind kind)
{
    pthread_mutex_lock(&volume->commit_lock);
    int err = commit_locked(volume, kind, false);
    if (!err && kind != DFS_COMMIT_LAST)
        keep_room_to_commit(volume);
    pthread_mutex_unlock(&volume->commit_lock);
    return err;
}

int dfs_volume_sync(struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    if (fs->read_only)
        return 0;
    int err = dfs_fs_enter(fs, DFS_TO_TIDY);
    uint64_t changes = fs->changes;
    if (dfs_fs_leave(fs, err))
        return -EIO;
    pthread_mutex_lock(&volume->commit_lock);
    if (volume->durable_changes < changes && !(err = commit_locked(volume, DFS_COMMIT_QUICK, true)))
        keep_room_to_commit(volume);
    pthread_mutex_unlock(&volume->commit_lock);
    return err;
}
