#include "fs/volume/state.h"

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

/* While room is only tight, the cleaner usually makes more, and the writer just waits. */
bool dfs_volume_is_full(struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    pthread_mutex_lock(&fs->lock);
    bool refusing = fs->pace.refusing;
    pthread_mutex_unlock(&fs->lock);
    struct dfs_room room = dfs_ledger_room(fs->ledger);
    return !fs->read_only && (!room.offer || (refusing && (room.tight || room.growth < DFS_MIB)));
}

int dfs_volume_space(struct dfs_space *space, uint64_t *inodes, struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    pthread_mutex_lock(&fs->lock);
    *inodes = fs->nodes.counters.inodes;
    pthread_mutex_unlock(&fs->lock);
    int err = dfs_ledger_look(fs->ledger);
    struct dfs_room room = dfs_ledger_room(fs->ledger);
    *space = (struct dfs_space){.total = room.total, .free = room.offer};
    return err;
}

int dfs_volume_status(struct dfs_volume_status *status, struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    *status = (struct dfs_volume_status){.read_only = fs->read_only, .health = dfs_health_get(&fs->health)};
    dfs_pages_status(&status->pages, fs->pages);
    pthread_mutex_lock(&fs->lock);
    struct dfs_usage_totals data = dfs_usage_totals(fs->store);
    pthread_mutex_unlock(&fs->lock);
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
