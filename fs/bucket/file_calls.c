#include <stdlib.h>
#include <string.h>

#include "fs/base/clock.h"
#include "fs/bucket/calls.h"
#include "fs/bucket/fetch.h"
#include "fs/bucket/publisher.h"
#include "kernels/bytes.h"

struct handle {
    struct dfs_bucket_file *file; /* With a reference. NULL for a local file. */
    /* On the cache's disk: the local file, or the spool of a file that was created. */
    struct dfs_handle *local;
    struct dfs_spool *spool; /* Of a file that was created. It has that until it is closed. */
    bool uncached;           /* Even the file's end must be read from its object. */
    char path[DFS_ROW_PATH_MAX];
};

static struct handle *handle_at(struct dfs_handle *file)
{
    return (struct handle *)file;
}

static struct handle *new_handle(const char *path)
{
    struct handle *handle = calloc(1, sizeof *handle);
    if (handle)
        snprintf(handle->path, sizeof handle->path, "%s", path);
    return handle;
}

static int hand_out(struct dfs_handle **out, struct handle *handle, int err)
{
    if (err)
        free(handle);
    else
        *out = (struct dfs_handle *)handle;
    return err;
}

/* Under the lock. On success the file has taken over the handle's spool. */
static int add_file(struct dfs_bucket *bucket, struct handle *handle, uint64_t id)
{
    if (!dfs_bucket_takes_changes(bucket))
        return -EROFS;
    struct dfs_bucket_entry *entry = dfs_bucket_entry_put(&bucket->files, handle->path);
    if (entry && entry->file)
        return -EEXIST;
    if (!entry || !(handle->file = dfs_bucket_file_get(&bucket->files, id)))
        return -ENOMEM;
    handle->file->spool = handle->spool;
    handle->file->open = true;
    return dfs_bucket_rebind(bucket, entry, handle->file);
}

static int create_file(struct dfs_bucket *bucket, struct handle *handle)
{
    struct dfs_storage *disk = bucket->disk;
    dfs_bucket_lock(bucket);
    uint64_t id = bucket->writer.next.count++;
    int err = !dfs_bucket_takes_changes(bucket)                                            ? -EROFS
              : dfs_bucket_entry_file(dfs_bucket_entry_find(&bucket->files, handle->path)) ? -EEXIST
                                                                                           : 0;
    dfs_bucket_unlock(bucket);
    if (err || dfs_bucket_is_local(handle->path))
        return err ? err : disk->ops->create(disk, &handle->local, handle->path);
    if ((err = dfs_spool_create(&handle->spool, &handle->local, disk, bucket->cache, id)))
        return err;
    dfs_bucket_lock(bucket);
    err = add_file(bucket, handle, id);
    dfs_bucket_unlock(bucket);
    if (err) {
        disk->ops->close(disk, handle->local);
        dfs_spool_end(handle->spool, false);
        dfs_spool_release(handle->spool);
    }
    return err;
}

static int bucket_create(struct dfs_storage *storage, struct dfs_handle **out, const char *path)
{
    if (!dfs_row_path_is_valid(path))
        return -EINVAL;
    struct handle *handle = new_handle(path);
    return hand_out(out, handle, handle ? create_file(dfs_bucket_at(storage), handle) : -ENOMEM);
}

static int bucket_open(struct dfs_storage *storage, struct dfs_handle **out, const char *path)
{
    struct dfs_bucket *bucket = dfs_bucket_at(storage);
    struct handle *handle = new_handle(path);
    if (!handle)
        return -ENOMEM;
    if (dfs_bucket_is_local(path))
        return hand_out(out, handle, bucket->disk->ops->open(bucket->disk, &handle->local, path));
    dfs_bucket_lock(bucket);
    struct dfs_bucket_entry *entry = dfs_bucket_entry_find(&bucket->files, path);
    if (entry && (handle->file = entry->file))
        handle->file->references++;
    dfs_bucket_unlock(bucket);
    return hand_out(out, handle, handle->file ? 0 : -ENOENT);
}

/* Under the lock. */
static void offer(struct dfs_bucket *bucket, struct dfs_bucket_file *file, uint64_t len)
{
    dfs_bucket_offer(bucket, len - file->offered);
    file->offered = len;
}

/* Closing a file offers all of it for publishing, even what was never synced. Otherwise its spool could never
 * leave the cache. */
static void bucket_close(struct dfs_storage *storage, struct dfs_handle *file)
{
    struct dfs_bucket *bucket = dfs_bucket_at(storage);
    struct handle *handle = handle_at(file);
    if (handle->local)
        bucket->disk->ops->close(bucket->disk, handle->local);
    dfs_bucket_lock(bucket);
    if (handle->spool && dfs_bucket_takes_changes(bucket)) {
        handle->file->open = false;
        offer(bucket, handle->file, dfs_spool_len(handle->spool));
    }
    dfs_bucket_file_release(&bucket->files, handle->file);
    dfs_bucket_unlock(bucket);
    free(handle);
}

static int bucket_append(struct dfs_storage *storage, struct dfs_handle *file, const void *data, size_t len)
{
    struct dfs_bucket *bucket = dfs_bucket_at(storage);
    struct handle *handle = handle_at(file);
    if (!handle->spool)
        return handle->file ? -EBADF : bucket->disk->ops->append(bucket->disk, handle->local, data, len);
    int err = bucket->options.one_shot ? dfs_bucket_admit(bucket) : 0;
    if (err)
        return err;
    dfs_publisher_reserve(bucket, len);
    size_t done = 0, step;
    uint64_t began_ns = dfs_now_ns();
    do {
        err = dfs_spool_append(handle->spool, &step, handle->local, (const uint8_t *)data + done, len - done);
        done += step;
    } while (err == -ENOSPC && dfs_publisher_relieve(bucket, len - done, began_ns));
    dfs_cache_unreserve(bucket->cache, len - done);
    return err;
}

/* What a read needs to know of a file, at one instant. */
struct glance {
    struct dfs_spool *spool; /* With a reference. */
    uint64_t len, published_len, lost_end;
    uint8_t end[DFS_ROW_END_LEN];
};

static struct glance glance_at(struct dfs_bucket *bucket, const struct dfs_bucket_file *file)
{
    dfs_bucket_lock(bucket);
    struct glance glance = {
        dfs_spool_share(file->spool), dfs_bucket_file_len(file), file->published.len, file->lost_end, {0}};
    memcpy(glance.end, file->published.end, sizeof glance.end);
    dfs_bucket_unlock(bucket);
    return glance;
}

/* Mounts and copies look at the end of every segment, so a record carries each file's last bytes, and they
 * need no request. If a listing has shown that one of the file's objects is gone, a byte of that object is
 * read too, so that the loss shows at the file's end. */
static ssize_t read_published(struct dfs_bucket *bucket, const struct handle *handle,
                              const struct glance *glance, uint8_t *out, size_t len, uint64_t off)
{
    uint64_t left = glance->published_len - off;
    len = dfs_min(len, left);
    if (left > DFS_ROW_END_LEN || handle->uncached)
        return dfs_fetchers_read(bucket, out, len, handle->file, handle->path, off);
    ssize_t got = glance->lost_end
                      ? dfs_fetchers_read(bucket, out, 1, handle->file, handle->path, glance->lost_end - 1)
                      : 0;
    memcpy(out, glance->end + DFS_ROW_END_LEN - left, len);
    return got < 0 ? got : (ssize_t)len;
}

/* Returns the count read, or -ERESTART if the spool has ended meanwhile. */
static ssize_t read_part(struct dfs_bucket *bucket, const struct handle *handle, const struct glance *glance,
                         uint8_t *out, size_t len, uint64_t off)
{
    if (!glance->spool)
        return read_published(bucket, handle, glance, out, len, off);
    ssize_t got = dfs_spool_read(glance->spool, out, len, off);
    if (got && off < glance->published_len) {
        got = read_published(bucket, handle, glance, out, len, off);
        if (got > 0 || !(dfs_is_loss((int)got) || got == -ESTALE))
            return got;
        return dfs_spool_read_unchecked(glance->spool, out, len, off) ? got : (ssize_t)len;
    }
    if (got == -EBADMSG)
        got = dfs_spool_read_unchecked(glance->spool, out, len, off);
    if (!got)
        return (ssize_t)len;
    struct glance now = glance_at(bucket, handle->file);
    dfs_spool_release(now.spool);
    return now.published_len > off ? -ERESTART : got;
}

static ssize_t bucket_read(struct dfs_storage *storage, struct dfs_handle *file, void *out, size_t len,
                           uint64_t off)
{
    struct dfs_bucket *bucket = dfs_bucket_at(storage);
    const struct handle *handle = handle_at(file);
    if (!handle->file)
        return bucket->disk->ops->read(bucket->disk, handle->local, out, len, off);
    size_t done = 0;
    for (ssize_t got = 1; got && done < len;) {
        struct glance glance = glance_at(bucket, handle->file);
        uint64_t at = off + done;
        got = at < glance.len ? read_part(bucket, handle, &glance, (uint8_t *)out + done,
                                          dfs_min(len - done, glance.len - at), at)
                              : 0;
        dfs_spool_release(glance.spool);
        if (got < 0 && got != -ERESTART)
            return got;
        done += got > 0 ? got : 0;
    }
    return (ssize_t)done;
}

static int bucket_size(struct dfs_storage *storage, struct dfs_handle *file, uint64_t *size)
{
    struct dfs_bucket *bucket = dfs_bucket_at(storage);
    const struct handle *handle = handle_at(file);
    if (!handle->file)
        return bucket->disk->ops->size(bucket->disk, handle->local, size);
    dfs_bucket_lock(bucket);
    *size = dfs_bucket_file_len(handle->file);
    dfs_bucket_unlock(bucket);
    return 0;
}

static int bucket_sync(struct dfs_storage *storage, struct dfs_handle *file)
{
    struct dfs_bucket *bucket = dfs_bucket_at(storage);
    const struct handle *handle = handle_at(file);
    uint64_t len = handle->spool ? dfs_spool_len(handle->spool) : 0;
    int err = handle->local ? bucket->disk->ops->sync(bucket->disk, handle->local) : 0;
    if (err || !handle->spool)
        return err;
    dfs_bucket_lock(bucket);
    err = dfs_bucket_takes_changes(bucket) ? 0 : -EROFS;
    if (!err && len > handle->file->offered)
        offer(bucket, handle->file, len);
    dfs_bucket_unlock(bucket);
    return err;
}

static void bucket_start_sync(struct dfs_storage *storage, struct dfs_handle *file, uint64_t off,
                              uint64_t len)
{
    struct dfs_storage *disk = dfs_bucket_at(storage)->disk;
    if (handle_at(file)->local)
        disk->ops->start_sync(disk, handle_at(file)->local, off, len);
}

static void bucket_uncache(struct dfs_storage *storage, struct dfs_handle *file)
{
    struct handle *handle = handle_at(file);
    if (!handle->file)
        return;
    handle->uncached = true;
    dfs_cache_drop(dfs_bucket_at(storage)->cache, handle->file->id);
}

void dfs_bucket_add_file_calls(struct dfs_storage_ops *ops)
{
    ops->create = bucket_create;
    ops->open = bucket_open;
    ops->close = bucket_close;
    ops->append = bucket_append;
    ops->read = bucket_read;
    ops->size = bucket_size;
    ops->sync = bucket_sync;
    ops->start_sync = bucket_start_sync;
    ops->uncache = bucket_uncache;
}
