#include "fs/bucket/spool.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "fs/bucket/sums.h"
#include "kernels/bytes.h"

struct spool_path {
    char text[sizeof DFS_SPOOL_FOLDER "/" + 16];
};

struct dfs_spool {
    struct dfs_storage *disk;
    struct dfs_cache *cache;
    uint64_t file_id;
    struct spool_path path;
    atomic_uint references;
    _Atomic uint64_t len;
    int append_err; /* Set once the local file's length is unknown. */

    pthread_mutex_t lock; /* Guards the rest, and changes of `len`. */
    bool summed;
    struct dfs_array sums;      /* Of the whole units. */
    uint8_t tail[DFS_UNIT_LEN]; /* The bytes after those. */
};

static struct spool_path path_of(uint64_t file_id)
{
    struct spool_path path;
    snprintf(path.text, sizeof path.text, DFS_SPOOL_FOLDER "/%016" PRIx64, file_id);
    return path;
}

static struct dfs_spool *new_spool(struct dfs_storage *disk, struct dfs_cache *cache, uint64_t file_id)
{
    struct dfs_spool *spool = calloc(1, sizeof *spool);
    if (!spool)
        return NULL;
    spool->disk = disk;
    spool->cache = cache;
    spool->file_id = file_id;
    spool->path = path_of(file_id);
    spool->references = 1;
    pthread_mutex_init(&spool->lock, NULL);
    return spool;
}

int dfs_spool_create(struct dfs_spool **out, struct dfs_handle **writer, struct dfs_storage *disk,
                     struct dfs_cache *cache, uint64_t file_id)
{
    struct dfs_spool *spool = new_spool(disk, cache, file_id);
    if (!spool)
        return -ENOMEM;
    spool->summed = true;
    int err;
    do
        err = disk->ops->create(disk, writer, spool->path.text);
    while (err == -ENOSPC && dfs_cache_shed(cache, 0));
    if (err)
        dfs_spool_release(spool);
    else
        *out = spool;
    return err;
}

int dfs_spool_resume(struct dfs_spool **out, struct dfs_storage *disk, struct dfs_cache *cache,
                     uint64_t file_id, uint64_t len)
{
    if (!(*out = new_spool(disk, cache, file_id)))
        return -ENOMEM;
    (*out)->len = len;
    dfs_cache_reserve(cache, len, true);
    return 0;
}

struct dfs_spool *dfs_spool_share(struct dfs_spool *spool)
{
    if (spool)
        spool->references++;
    return spool;
}

void dfs_spool_release(struct dfs_spool *spool)
{
    if (!spool || --spool->references)
        return;
    pthread_mutex_destroy(&spool->lock);
    free(spool->sums.items);
    free(spool);
}

uint64_t dfs_spool_len(struct dfs_spool *spool)
{
    return spool->len;
}

static void take_in(struct dfs_spool *spool, const uint8_t *data, size_t len)
{
    pthread_mutex_lock(&spool->lock);
    for (size_t step; len; data += step, len -= step, spool->len += step) {
        size_t begun = spool->len % DFS_UNIT_LEN;
        step = dfs_min(len, DFS_UNIT_LEN - begun);
        if (step < DFS_UNIT_LEN)
            memcpy(spool->tail + begun, data, step);
        if (begun + step == DFS_UNIT_LEN && spool->summed)
            spool->summed = dfs_sums_add(&spool->sums, begun ? spool->tail : data, DFS_UNIT_LEN,
                                         spool->file_id, spool->len - begun) == 0;
    }
    pthread_mutex_unlock(&spool->lock);
}

int dfs_spool_append(struct dfs_spool *spool, size_t *done, struct dfs_handle *writer, const void *data,
                     size_t len)
{
    struct dfs_storage *disk = spool->disk;
    *done = 0;
    if (spool->append_err)
        return spool->append_err;
    int err = disk->ops->append(disk, writer, data, len);
    uint64_t size = spool->len + len;
    if (err && (disk->ops->size(disk, writer, &size) || size - spool->len > len))
        return spool->append_err = err;
    *done = size - spool->len;
    take_in(spool, data, *done);
    return err;
}

int dfs_spool_read_unchecked(struct dfs_spool *spool, void *out, size_t len, uint64_t off)
{
    return dfs_local_read(spool->disk, out, len, spool->path.text, off);
}

int dfs_spool_read(struct dfs_spool *spool, void *out, size_t len, uint64_t off)
{
    struct dfs_array sums = {0};
    pthread_mutex_lock(&spool->lock);
    uint64_t units_len = spool->len - spool->len % DFS_UNIT_LEN;
    size_t from_disk = off < units_len ? dfs_min(len, units_len - off) : 0;
    struct dfs_sum_range wanted = dfs_sums_for(from_disk, off);
    int err = spool->summed ? 0 : -EBADMSG;
    if (!err && from_disk)
        err = dfs_array_append(&sums, (uint8_t *)spool->sums.items + wanted.off, wanted.len, 1);
    if (!err && from_disk < len)
        memcpy((uint8_t *)out + from_disk, spool->tail + (off + from_disk - units_len), len - from_disk);
    pthread_mutex_unlock(&spool->lock);
    if (!err && from_disk)
        err =
            dfs_summed_read(&(struct dfs_summed){spool->disk, spool->path.text, spool->file_id, 0, units_len},
                            out, from_disk, off, sums.items);
    free(sums.items);
    return err;
}

void dfs_spool_end(struct dfs_spool *spool, bool keep)
{
    uint64_t len = spool->len;
    size_t tail_len = len % DFS_UNIT_LEN;
    pthread_mutex_lock(&spool->lock);
    keep = keep && len && spool->summed &&
           dfs_sums_add(&spool->sums, spool->tail, tail_len, spool->file_id, len - tail_len) == 0;
    pthread_mutex_unlock(&spool->lock);
    if (keep && dfs_cache_adopt(spool->cache, spool->path.text, len, spool->file_id, &spool->sums) == 0)
        return;
    dfs_spool_remove(spool->disk, spool->file_id);
    dfs_cache_unreserve(spool->cache, len);
}

struct listing {
    struct dfs_storage *disk;
    int (*visit)(void *context, uint64_t file_id, uint64_t len);
    void *context;
};

static int visit_name(void *context, const char *name)
{
    const struct listing *listing = context;
    struct dfs_storage *disk = listing->disk;
    uint64_t file_id = strtoull(name, NULL, 16), len;
    struct spool_path path = path_of(file_id);
    if (!file_id || strcmp(path.text + sizeof DFS_SPOOL_FOLDER, name) != 0)
        return 0;
    struct dfs_handle *file;
    int err = disk->ops->open(disk, &file, path.text);
    if (err)
        return err == -ENOENT ? 0 : err;
    err = disk->ops->size(disk, file, &len);
    disk->ops->close(disk, file);
    return err ? err : listing->visit(listing->context, file_id, len);
}

int dfs_spool_list(struct dfs_storage *disk, int (*visit)(void *context, uint64_t file_id, uint64_t len),
                   void *context)
{
    int err = disk->ops->list(disk, DFS_SPOOL_FOLDER, visit_name, &(struct listing){disk, visit, context});
    return err == -ENOENT ? 0 : err;
}

int dfs_spool_find(struct dfs_storage *disk, uint64_t file_id)
{
    return dfs_storage_check_len(disk, path_of(file_id).text, 0);
}

int dfs_spool_remove(struct dfs_storage *disk, uint64_t file_id)
{
    return dfs_storage_remove(disk, path_of(file_id).text);
}
