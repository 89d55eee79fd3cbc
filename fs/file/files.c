/* Setting up and taking down what the parts of this folder keep. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/file/buffer.h"
#include "fs/file/prefetch.h"

int dfs_files_new(struct dfs_fs *fs)
{
    fs->files = calloc(1, sizeof *fs->files);
    if (!fs->files)
        return -ENOMEM;
    pthread_mutex_init(&fs->files->lock, NULL);
    pthread_cond_init(&fs->files->range_freed, NULL);
    int err = dfs_prefetcher_new(fs);
    return err ? err : dfs_buffer_new(fs);
}

int dfs_files_start(struct dfs_fs *fs)
{
    unsigned half_the_cores = dfs_max(1, sysconf(_SC_NPROCESSORS_ONLN) / 2);
    /* Opening takes more than half of a stream's work, so on two cores one thread would leave time unused. */
    int err = dfs_prefetcher_start(fs, dfs_max(2, half_the_cores));
    return err || fs->read_only ? err : dfs_buffer_start(fs, half_the_cores);
}

void dfs_files_free(struct dfs_fs *fs)
{
    struct dfs_files *files = fs->files;
    if (!files)
        return;
    dfs_prefetcher_free(fs);
    dfs_buffer_free(fs);
    for (struct dfs_area *area = files->free_areas, *next; area; area = next) {
        next = area->next;
        dfs_engine_release(fs->engine, area->bytes, area->len);
        free(area);
    }
    for (unsigned i = 0; i < DFS_CACHED_KEYS; i++)
        dfs_keys_give(fs, files->keys[i]);
    pthread_cond_destroy(&files->range_freed);
    pthread_mutex_destroy(&files->lock);
    free(files);
    fs->files = NULL;
}
