#include "fs/file/shared.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

struct dfs_area *dfs_area_take(struct dfs_fs *fs, size_t len)
{
    len = dfs_max(1, dfs_div_up(len, DFS_WINDOW)) * DFS_WINDOW;
    pthread_mutex_lock(&fs->files->lock);
    struct dfs_area **link = &fs->files->free_areas;
    while (*link && (*link)->len != len)
        link = &(*link)->next;
    struct dfs_area *area = *link;
    if (area)
        *link = area->next;
    pthread_mutex_unlock(&fs->files->lock);
    if (area || !(area = malloc(sizeof *area)))
        return area;
    *area = (struct dfs_area){.bytes = dfs_engine_alloc(fs->engine, len), .len = len};
    if (area->bytes)
        return area;
    free(area);
    return NULL;
}

/* Last in, first out: that one is still in the processor's cache. */
void dfs_area_give(struct dfs_fs *fs, struct dfs_area *area)
{
    if (!area)
        return;
    pthread_mutex_lock(&fs->files->lock);
    area->next = fs->files->free_areas;
    fs->files->free_areas = area;
    pthread_mutex_unlock(&fs->files->lock);
}

int dfs_keys_take(struct dfs_shared_keys **keys, struct dfs_fs *fs, uint64_t ino,
                  const struct dfs_file_nonce *nonce)
{
    struct dfs_files *files = fs->files;
    struct dfs_shared_keys **slot = &files->keys[ino % DFS_CACHED_KEYS];
    pthread_mutex_lock(&files->lock);
    struct dfs_shared_keys *found =
        *slot && memcmp(&(*slot)->nonce, nonce, sizeof *nonce) == 0 ? *slot : NULL;
    if (found)
        found->users++;
    pthread_mutex_unlock(&files->lock);
    if (found) {
        *keys = found;
        return 0;
    }

    struct dfs_shared_keys *made = malloc(sizeof *made);
    int err = made ? dfs_file_keys_new(&made->keys, &fs->identity->master, nonce) : -ENOMEM;
    if (err) {
        free(made);
        return err;
    }
    made->nonce = *nonce;
    made->users = 2;
    pthread_mutex_lock(&files->lock);
    struct dfs_shared_keys *evicted = *slot;
    *keys = *slot = made;
    pthread_mutex_unlock(&files->lock);
    dfs_keys_give(fs, evicted);
    return 0;
}

void dfs_keys_give(struct dfs_fs *fs, struct dfs_shared_keys *keys)
{
    if (!keys)
        return;
    pthread_mutex_lock(&fs->files->lock);
    bool last = --keys->users == 0;
    pthread_mutex_unlock(&fs->files->lock);
    if (last) {
        dfs_file_keys_free(keys->keys);
        free(keys);
    }
}

/* A range waits for each overlapping range that was asked for before it, so ranges are granted in order of
 * arrival. The list has the newest first, so those are the ones behind it. */
static bool must_wait(const struct dfs_range *range)
{
    for (const struct dfs_range *other = range->next; other; other = other->next) {
        if (other->ino == range->ino && other->first <= range->last && range->first <= other->last)
            return true;
    }
    return false;
}

void dfs_range_lock(struct dfs_fs *fs, struct dfs_range *range)
{
    struct dfs_files *files = fs->files;
    pthread_mutex_lock(&files->lock);
    range->next = files->ranges;
    files->ranges = range;
    while (must_wait(range))
        pthread_cond_wait(&files->range_freed, &files->lock);
    pthread_mutex_unlock(&files->lock);
}

bool dfs_range_try_lock(struct dfs_fs *fs, struct dfs_range *range)
{
    pthread_mutex_lock(&fs->files->lock);
    range->next = fs->files->ranges;
    bool available = !must_wait(range);
    if (available)
        fs->files->ranges = range;
    pthread_mutex_unlock(&fs->files->lock);
    return available;
}

void dfs_range_unlock(struct dfs_fs *fs, struct dfs_range *range)
{
    struct dfs_files *files = fs->files;
    pthread_mutex_lock(&files->lock);
    struct dfs_range **link = &files->ranges;
    while (*link != range)
        link = &(*link)->next;
    *link = range->next;
    pthread_cond_broadcast(&files->range_freed);
    pthread_mutex_unlock(&files->lock);
}

int dfs_file_inode(struct dfs_inode *inode, struct dfs_fs *fs, uint64_t ino)
{
    struct dfs_node *node;
    int err = dfs_fs_enter(fs, DFS_TO_READ);
    if (!err)
        err = dfs_node_get(&node, fs, ino);
    if (!err) {
        *inode = node->inode;
        err = S_ISREG(inode->mode) ? 0 : S_ISDIR(inode->mode) ? -EISDIR : -EINVAL;
    }
    return dfs_fs_leave(fs, err);
}
