#include "fs/base/clock.h"
#include "fs/volume/state.h"

#define LOCK_WAIT_NS (100 * DFS_MS)

struct dfs_fs *dfs_volume_fs(struct dfs_volume *volume)
{
    return &volume->fs;
}

int dfs_volume_segments(struct dfs_array *segments, struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    int err = dfs_fs_enter(fs, DFS_TO_READ);
    return dfs_fs_leave(fs, err ? err : dfs_usage_list(segments, fs->store));
}

/* Copies the figures from under the filesystem's lock. In a bucket, whoever has that lock may be waiting out
 * an outage, so we wait only briefly. If that is not enough, the last figures stand and this returns
 * false. */
static bool renew_figures(struct dfs_volume *volume)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t ns = now.tv_nsec + LOCK_WAIT_NS;
    struct timespec deadline = {now.tv_sec + (time_t)(ns / DFS_SECOND), (long)(ns % DFS_SECOND)};
    pthread_mutex_t *lock = &volume->fs.lock;
    if (volume->bucket ? pthread_mutex_timedlock(lock, &deadline) : pthread_mutex_lock(lock))
        return false;
    dfs_volume_take_figures(volume);
    pthread_mutex_unlock(lock);
    return true;
}

/* While room is only tight, the cleaner usually makes more, and the writer just waits. */
bool dfs_volume_is_full(struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    renew_figures(volume);
    bool refusing = volume->figures.refusing;
    struct dfs_room room = dfs_ledger_room(fs->ledger);
    return !fs->read_only && (!room.offer || (refusing && (room.tight || room.growth < DFS_MIB)));
}

int dfs_volume_space(struct dfs_space *space, uint64_t *inodes, struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    renew_figures(volume);
    *inodes = volume->figures.inodes;
    int err = dfs_ledger_look(fs->ledger);
    struct dfs_room room = dfs_ledger_room(fs->ledger);
    *space = (struct dfs_space){.total = room.total, .free = room.offer};
    /* A bucket's size is made up, and df would count the margins of that size as used. */
    if (volume->bucket) {
        struct dfs_pages_status pages;
        dfs_pages_status(&pages, fs->pages);
        space->total = room.offer + volume->figures.size + pages.log_bytes;
    }
    return err;
}

int dfs_volume_status(struct dfs_volume_status *status, struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    *status = (struct dfs_volume_status){.read_only = fs->read_only, .health = dfs_health_get(&fs->health)};
    dfs_pages_status(&status->pages, fs->pages);
    status->held_up = !renew_figures(volume);
    const struct dfs_figures *figures = &volume->figures;
    struct dfs_usage_totals data = {.live = figures->live, .size = figures->size, .pinned = figures->pinned};
    status->live_bytes = data.live;
    status->data_bytes = data.size;
    uint64_t unpinned =
        status->pages.log_bytes - dfs_min(status->pages.log_bytes, status->pages.pinned_bytes);
    uint64_t metadata = dfs_min(unpinned, status->pages.live_bytes);
    status->split = (struct dfs_space_split){
        .files = data.live,
        .snapshots = data.pinned + status->pages.pinned_bytes,
        .reclaimable = data.size - dfs_min(data.size, data.live + data.pinned) + unpinned - metadata,
        .metadata = metadata,
        .reserve = dfs_ledger_room(fs->ledger).ballast};
    dfs_volume_space(&status->space, &status->inodes, volume);
    return 0;
}
