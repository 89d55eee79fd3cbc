/* Creating and deleting snapshots.
 *
 * A snapshot takes two commits. The first is an ordinary checkpoint, which is durable in both twins before
 * the second adds it to the catalog. So no crash leaves a snapshot with blocks that only one twin has. */
#include "fs/volume/pinning.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/volume/commit.h"
#include "fs/volume/retention.h"
#include "fs/volume/state.h"
#include "fs/volume/writing.h"

/* A checkpoint can list only so many meta segments. No new snapshot is made beyond this number, which leaves
 * about 3,000 rows for the live store. */
enum { MAX_META_SEGMENTS = 7500 };

static int explain(int err, const char *verb, struct dfs_volume *volume, struct dfs_error *error)
{
    if (err == -EROFS)
        return dfs_fail(error, err, "cannot %s a snapshot: the volume is read-only; mount it without -o ro",
                        verb);
    if (err == -ENOSPC)
        return dfs_fail(error, err, "cannot %s the snapshot: the disk is full; free some space on it", verb);
    struct dfs_diagnosis health = dfs_health_get(&volume->fs.health);
    return dfs_fail(error, err, "cannot %s the snapshot: %s; check the disk, and try again", verb,
                    health.condition >= DFS_STALLED ? health.cause : strerror(-err));
}

/* A writer that is dormant makes its opening commit first. That is the committer's job, if there is one. */
static int rouse(struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    pthread_mutex_lock(&fs->lock);
    bool dormant = fs->pace.dormant, staffed = fs->pace.commits.staffed;
    int err = 0;
    if (dormant && staffed) {
        fs->pace.commit_wanted = true;
        err = dfs_rounds_await(&fs->pace.commits, &fs->lock, -EROFS);
    }
    pthread_mutex_unlock(&fs->lock);
    return dormant && !staffed ? dfs_writing_begin(volume) : err;
}

static int check_limits(struct dfs_volume *volume, const char *name, struct dfs_error *error)
{
    struct dfs_catalog *catalog = dfs_pages_catalog(volume->fs.pages);
    struct dfs_pages_status status;
    dfs_pages_status(&status, volume->fs.pages);
    int err = 0;
    if (dfs_catalog_by_name(catalog, name))
        err = dfs_fail(error, -EEXIST,
                       "a snapshot named '%s' already exists; choose another name, or delete that snapshot",
                       name);
    else if (dfs_catalog_count(catalog) >= DFS_MAX_SNAPSHOTS)
        err = dfs_fail(error, -EMLINK, "a volume can have up to %d snapshots; delete or prune some first",
                       DFS_MAX_SNAPSHOTS);
    else if (catalog &&
             (status.segments >= MAX_META_SEGMENTS || catalog->runs.count >= DFS_MAX_CATALOG_ROWS / 2))
        err =
            dfs_fail(error, -EMLINK,
                     "the snapshots keep as many segments as a volume can list; delete or prune some first");
    dfs_catalog_release(catalog);
    return err;
}

static int list_data_uses(struct dfs_array *uses, struct dfs_catalog_entry *entry,
                          const struct dfs_array *usages)
{
    int err = 0;
    for (size_t i = 0; !err && i < usages->count; i++) {
        const struct dfs_usage *usage = (struct dfs_usage *)usages->items + i;
        entry->file_bytes += usage->live;
        if (usage->live)
            err =
                dfs_array_push(uses, (&(struct dfs_segment_use){usage->id, true, usage->size, usage->live}));
    }
    return err;
}

/* Under the commit lock, which keeps every segment of the first commit from being deleted before the
 * second. */
static int pin(struct dfs_volume *volume, const char *name, const struct timespec *time)
{
    struct dfs_catalog *old = dfs_pages_catalog(volume->fs.pages), *new = NULL;
    struct dfs_array usages = {0}, uses = {0};
    struct dfs_catalog_entry entry = {0};
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int err = dfs_volume_checkpoint(&usages, volume);
    if (!err)
        err = dfs_pages_draft_entry(&entry, &uses, volume->fs.pages);
    entry.time = time ? *time : now;
    memcpy(entry.name, name, strlen(name) + 1);
    if (!err)
        err = list_data_uses(&uses, &entry, &usages);
    if (!err)
        err = dfs_catalog_with(&new, old, &entry, &uses);
    if (!err)
        err = dfs_volume_commit_catalog(volume, new, true);
    dfs_catalog_release(old);
    dfs_catalog_release(new);
    free(usages.items);
    free(uses.items);
    return err;
}

/* Under the lock of the snapshots. */
static int create(struct dfs_volume *volume, const char *name, const struct timespec *time,
                  enum dfs_intent intent, struct dfs_error *error)
{
    int err = check_limits(volume, name, error);
    if (err)
        return err;
    err = rouse(volume);
    if (!err)
        err = dfs_fs_leave(&volume->fs, dfs_fs_enter(&volume->fs, intent));
    if (!err) {
        pthread_mutex_lock(&volume->writing->commit_lock);
        err = pin(volume, name, time);
        pthread_mutex_unlock(&volume->writing->commit_lock);
    }
    return err ? explain(err, "make", volume, error) : 0;
}

/* A NULL `time` stands for now. */
static int create_locking(struct dfs_snapshot *made, struct dfs_volume *volume, const char *name,
                          const struct timespec *time, enum dfs_intent intent, struct dfs_error *error)
{
    int err = dfs_snapshot_check_name(name, error);
    if (err || !volume->writing)
        return err ? err : explain(-EROFS, "make", volume, error);
    pthread_mutex_lock(&volume->writing->snapshots_lock);
    err = create(volume, name, time, intent, error);
    if (!err && made)
        err = dfs_snapshot_find(made, volume, name, error);
    pthread_mutex_unlock(&volume->writing->snapshots_lock);
    return err;
}

int dfs_snapshot_create(struct dfs_snapshot *made, struct dfs_volume *volume, const char *name,
                        struct dfs_error *error)
{
    return create_locking(made, volume, name, NULL, DFS_TO_GROW, error);
}

int dfs_snapshot_create_dated(struct dfs_snapshot *made, struct dfs_volume *volume, const char *name,
                              struct timespec time, struct dfs_error *error)
{
    return create_locking(made, volume, name, &time, DFS_TO_GROW, error);
}

int dfs_pinning_save(struct dfs_snapshot *made, struct dfs_volume *volume, const char *name,
                     struct dfs_error *error)
{
    return create_locking(made, volume, name, NULL, DFS_TO_TIDY, error);
}

/* On a full disk, deleting a snapshot uses up some ballast. So we wait for the cleaner to free the snapshot's
 * room before the next can be deleted. The snapshot is gone whether or not this works. */
static void give_room_back(struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    pthread_mutex_lock(&fs->lock);
    bool staffed = fs->pace.cleaning.staffed;
    if (staffed && dfs_ledger_room(fs->ledger).tight)
        dfs_rounds_await(&fs->pace.cleaning, &fs->lock, 0);
    else if (staffed)
        dfs_rounds_ask(&fs->pace.cleaning);
    pthread_mutex_unlock(&fs->lock);
    if (!staffed && dfs_volume_reclaim(&(struct dfs_reclaimed){0}, volume, DFS_COMMIT_QUICK) == 0)
        dfs_ledger_refill(fs->ledger);
}

static int unpin(struct dfs_volume *volume, uint64_t id)
{
    struct dfs_catalog *old = dfs_pages_catalog(volume->fs.pages), *new = NULL;
    int err = dfs_catalog_without(&new, old, id);
    if (!err) {
        pthread_mutex_lock(&volume->writing->commit_lock);
        err = dfs_volume_commit_catalog(volume, new, false);
        pthread_mutex_unlock(&volume->writing->commit_lock);
    }
    dfs_catalog_release(old);
    dfs_catalog_release(new);
    return err;
}

int dfs_snapshot_delete(struct dfs_volume *volume, const char *name, struct dfs_error *error)
{
    if (!volume->writing)
        return explain(-EROFS, "delete", volume, error);
    pthread_mutex_lock(&volume->writing->snapshots_lock);
    struct dfs_snapshot snapshot;
    int err = dfs_snapshot_find(&snapshot, volume, name, error);
    if (!err && ((err = rouse(volume)) || (err = unpin(volume, snapshot.id))))
        explain(err, "delete", volume, error);
    if (!err)
        give_room_back(volume);
    pthread_mutex_unlock(&volume->writing->snapshots_lock);
    return err;
}
