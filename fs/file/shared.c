/* What readers and writers borrow: buffers, a file's keys, and ranges of its chunks. */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "fs/file/state.h"
#include "fs/node/node.h"

int dfs_files_start(struct dfs_fs *fs, unsigned prefetch_threads)
{
    fs->files = calloc(1, sizeof *fs->files);
    if (!fs->files)
        return -ENOMEM;
    pthread_mutex_init(&fs->files->lock, NULL);
    pthread_cond_init(&fs->files->range_freed, NULL);
    struct dfs_engine_status status = {0};
    if (fs->engine)
        dfs_engine_status(&status, fs->engine);
    fs->files->has_gpu = status.gpu_active;
    return dfs_prefetcher_start(fs, prefetch_threads);
}

void dfs_files_stop(struct dfs_fs *fs)
{
    struct dfs_files *files = fs->files;
    if (!files)
        return;
    dfs_prefetcher_stop(fs);
    for (struct dfs_buffer *buffer = files->free_buffers, *next; buffer; buffer = next) {
        next = buffer->next;
        dfs_engine_release(fs->engine, buffer->bytes, DFS_WINDOW);
        free(buffer);
    }
    for (unsigned i = 0; i < DFS_CACHED_KEYS; i++)
        dfs_keys_give(fs, files->keys[i]);
    pthread_cond_destroy(&files->range_freed);
    pthread_mutex_destroy(&files->lock);
    free(files);
    fs->files = NULL;
}

struct dfs_buffer *dfs_buffer_take(struct dfs_fs *fs)
{
    pthread_mutex_lock(&fs->files->lock);
    struct dfs_buffer *buffer = fs->files->free_buffers;
    if (buffer)
        fs->files->free_buffers = buffer->next;
    pthread_mutex_unlock(&fs->files->lock);
    if (buffer || !(buffer = malloc(sizeof *buffer)))
        return buffer;
    buffer->bytes = dfs_engine_alloc(fs->engine, DFS_WINDOW);
    if (buffer->bytes)
        return buffer;
    free(buffer);
    return NULL;
}

/* Last in, first out: that one is still in the processor's cache. */
void dfs_buffer_give(struct dfs_fs *fs, struct dfs_buffer *buffer)
{
    if (!buffer)
        return;
    pthread_mutex_lock(&fs->files->lock);
    buffer->next = fs->files->free_buffers;
    fs->files->free_buffers = buffer;
    pthread_mutex_unlock(&fs->files->lock);
}

int dfs_keys_take(struct dfs_shared_keys **keys, struct dfs_fs *fs, const struct dfs_inode *inode)
{
    struct dfs_files *files = fs->files;
    struct dfs_shared_keys **slot = &files->keys[inode->ino % DFS_CACHED_KEYS];
    pthread_mutex_lock(&files->lock);
    struct dfs_shared_keys *found = *slot && (*slot)->ino == inode->ino ? *slot : NULL;
    if (found)
        found->users++;
    pthread_mutex_unlock(&files->lock);
    if (found) {
        *keys = found;
        return 0;
    }

    struct dfs_shared_keys *made = malloc(sizeof *made);
    int err = made ? dfs_file_keys_new(&made->keys, &fs->identity->master, &inode->nonce) : -ENOMEM;
    if (err) {
        free(made);
        return err;
    }
    made->ino = inode->ino;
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

/* The list is newest first, so this looks only at those who came earlier: they go in order of arrival. */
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
