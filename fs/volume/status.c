#include <stdlib.h>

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

int dfs_volume_space(struct dfs_space *space, uint64_t *inodes, struct dfs_volume *volume)
{
    pthread_mutex_lock(&volume->fs.lock);
    *inodes = volume->fs.counters.inodes;
    pthread_mutex_unlock(&volume->fs.lock);
    return dfs_room_space(space, volume->fs.room);
}

int dfs_volume_status(struct dfs_volume_status *status, struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    *status = (struct dfs_volume_status){.read_only = fs->read_only};
    dfs_pages_status(&status->pages, fs->pages);
    struct dfs_array segments = {0};
    int err = dfs_volume_segments(&segments, volume);
    for (size_t i = 0; i < segments.count; i++) {
        status->live_bytes += ((struct dfs_usage *)segments.items)[i].live;
        status->data_bytes += ((struct dfs_usage *)segments.items)[i].size;
    }
    free(segments.items);
    pthread_mutex_lock(&fs->lock);
    status->failed = fs->failed;
    pthread_mutex_unlock(&fs->lock);
    /* That it has failed is the news then, whatever else cannot be had. */
    return err && !status->failed ? err : dfs_volume_space(&status->space, &status->inodes, volume);
}
