#include "fs/check/frozen.h"

#include <stdlib.h>
#include <xxhash.h>

#include "fs/base/clock.h"
#include "fs/volume/state.h"

enum { MAX_PAUSE_MS = 1000 };

/* A head as it was found, since the writer replaces it again and again. */
struct found_head {
    struct dfs_array bytes;
    int err;
};

struct frozen {
    struct dfs_storage storage, *disk;
    const struct dfs_hold *hold;
    uint64_t writer_id; /* 0 if the volume is only read. */
    struct dfs_frozen_options options;
    struct found_head heads[DFS_HEAD_COPIES];

    pthread_mutex_t lock; /* Guards the rest. */
    /* For each file that has been opened, by a hash of its path: its length, less what has been read. */
    struct dfs_table unread;
    bool counts_all;
    uint64_t due_ns; /* The rate allows the next read from then on. */
};

struct file {
    const struct dfs_array *head; /* If this is not NULL, it has the bytes, and there is no handle. */
    struct dfs_handle *handle;
    uint64_t key;
};

static struct frozen *frozen_of(struct dfs_storage *storage)
{
    return (struct frozen *)storage;
}

/* The checker reads a file for its checksum and again for its tags. Only the first reading need come from the
 * disk, so the kernel's cache is dropped once, and the rate counts a file's length once. */
static int open_on_disk(struct file *file, struct frozen *frozen, const char *path)
{
    struct dfs_storage *disk = frozen->disk;
    uint64_t size = 0;
    int err = disk->ops->open(disk, &file->handle, path);
    if (err)
        return err;
    file->key = XXH3_64bits(path, strlen(path)) | 1;
    err = disk->ops->size(disk, file->handle, &size);
    pthread_mutex_lock(&frozen->lock);
    if (!err && !dfs_table_find(&frozen->unread, file->key)) {
        struct dfs_cell *cell = dfs_table_put(&frozen->unread, file->key);
        if (cell)
            cell->count = size;
        err = cell ? 0 : -ENOMEM;
        disk->ops->uncache(disk, file->handle);
    }
    pthread_mutex_unlock(&frozen->lock);
    if (err)
        disk->ops->close(disk, file->handle);
    return err;
}

static int frozen_open(struct dfs_storage *storage, struct dfs_handle **handle, const char *path)
{
    struct frozen *frozen = frozen_of(storage);
    struct file *file = calloc(1, sizeof *file);
    if (!file)
        return -ENOMEM;
    unsigned copy = 0;
    while (copy < DFS_HEAD_COPIES && strcmp(path, dfs_head_paths[copy]) != 0)
        copy++;
    const struct found_head *head = &frozen->heads[copy];
    bool found = copy < DFS_HEAD_COPIES && (head->bytes.count || head->err);
    file->head = found ? &head->bytes : NULL;
    int err = found ? head->err : open_on_disk(file, frozen, path);
    if (err)
        free(file);
    else
        *handle = (struct dfs_handle *)file;
    return err;
}

static void frozen_close(struct dfs_storage *storage, struct dfs_handle *handle)
{
    struct dfs_storage *disk = frozen_of(storage)->disk;
    struct file *file = (struct file *)handle;
    if (!file->head)
        disk->ops->close(disk, file->handle);
    free(file);
}

/* Time in which nothing was read earns no credit, so the limit also holds for short spans. */
static int wait_turn(struct frozen *frozen, const struct file *file, size_t len)
{
    const struct dfs_frozen_options *options = &frozen->options;
    uint64_t now = dfs_now_ns(), due = now;
    pthread_mutex_lock(&frozen->lock);
    struct dfs_cell *unread = dfs_table_find(&frozen->unread, file->key);
    uint64_t counted = frozen->counts_all ? len : dfs_min(len, unread->count);
    unread->count -= dfs_min(counted, unread->count);
    if (options->rate && counted)
        due = frozen->due_ns =
            dfs_max(frozen->due_ns, now) + (uint64_t)((double)counted * DFS_SECOND / (double)options->rate);
    pthread_mutex_unlock(&frozen->lock);
    int err;
    do
        err = options->pause(options->context, dfs_min(MAX_PAUSE_MS, (due - now) / DFS_MS));
    while (!err && (now = dfs_now_ns()) + DFS_MS < due);
    return err;
}

static ssize_t frozen_read(struct dfs_storage *storage, struct dfs_handle *handle, void *out, size_t len,
                           uint64_t off)
{
    struct frozen *frozen = frozen_of(storage);
    const struct file *file = (struct file *)handle;
    if (!file->head) {
        int err = wait_turn(frozen, file, len);
        return err ? err : frozen->disk->ops->read(frozen->disk, file->handle, out, len, off);
    }
    off = dfs_min(off, file->head->count);
    len = dfs_min(len, file->head->count - off);
    memcpy(out, (const uint8_t *)file->head->items + off, len);
    return (ssize_t)len;
}

static int frozen_size(struct dfs_storage *storage, struct dfs_handle *handle, uint64_t *size)
{
    struct dfs_storage *disk = frozen_of(storage)->disk;
    const struct file *file = (struct file *)handle;
    if (!file->head)
        return disk->ops->size(disk, file->handle, size);
    *size = file->head->count;
    return 0;
}

struct listing {
    const struct frozen *frozen;
    const char *folder;
    dfs_list_fn *visit;
    void *context;
};

/* What has been written since the hold would pass for another line of commits. Beside a writer, that is only
 * the writer's own segments, so those that a sync client has brought still show. Beside a reader, it is
 * whatever a copy has brought. */
static int visit_unless_later(void *context, const char *name)
{
    const struct listing *listing = context;
    const struct frozen *frozen = listing->frozen;
    struct dfs_segment_file file;
    bool later = frozen->hold->head.count && dfs_segment_parse(&file, listing->folder, name) &&
                 (!frozen->writer_id || file.id.mount == frozen->writer_id) &&
                 !dfs_manifest_find(&frozen->hold->manifest.rows, file.id, file.kind == DFS_DATA);
    return later ? 0 : listing->visit(listing->context, name);
}

static int frozen_list(struct dfs_storage *storage, const char *path, dfs_list_fn *visit, void *context)
{
    struct frozen *frozen = frozen_of(storage);
    return frozen->disk->ops->list(frozen->disk, path, visit_unless_later,
                                   &(struct listing){frozen, path, visit, context});
}

static void frozen_free(struct dfs_storage *storage)
{
    struct frozen *frozen = frozen_of(storage);
    for (unsigned copy = 0; copy < DFS_HEAD_COPIES; copy++)
        free(frozen->heads[copy].bytes.items);
    dfs_table_clear(&frozen->unread, NULL);
    pthread_mutex_destroy(&frozen->lock);
    free(frozen);
}

/* A view makes no other call. */
static const struct dfs_storage_ops frozen_ops = {.open = frozen_open,
                                                  .close = frozen_close,
                                                  .read = frozen_read,
                                                  .size = frozen_size,
                                                  .list = frozen_list,
                                                  .free = frozen_free};

/* A head that is sound and has moved on gives way to the hold's. Any other stays as it is, for the checker to
 * judge. One that is empty or far too long is left on the disk for that. */
static int find_head(struct frozen *frozen, const struct dfs_identity *identity, unsigned copy)
{
    struct dfs_array bytes = {0};
    int err = dfs_manifest_load(&bytes, &frozen->storage, dfs_head_paths[copy]);
    struct found_head *found = &frozen->heads[copy];
    *found = (struct found_head){bytes, err == -EBADMSG ? 0 : err};
    if (err)
        return err == -ENOMEM || err == -ECANCELED ? err : 0;
    struct dfs_head head;
    struct dfs_manifest manifest = {0};
    const struct dfs_hold *hold = frozen->hold;
    bool moved_on = hold->head.count && dfs_head_read(&head, &frozen->storage, identity, copy) == 0 &&
                    head.generation > hold->generation &&
                    dfs_manifest_parse(&manifest, bytes.items, bytes.count) == 0;
    dfs_manifest_free(&manifest);
    if (!moved_on)
        return 0;
    found->bytes.count = 0;
    return dfs_array_append(&found->bytes, hold->head.items, hold->head.count, 1);
}

int dfs_frozen_new(struct dfs_storage **out, struct dfs_volume *volume, const struct dfs_hold *hold,
                   const struct dfs_frozen_options *options)
{
    struct frozen *frozen = malloc(sizeof *frozen);
    if (!frozen)
        return -ENOMEM;
    *frozen = (struct frozen){.storage = {&frozen_ops, volume->storage->origin},
                              .disk = volume->storage,
                              .hold = hold,
                              .writer_id = volume->writing ? volume->writing->id : 0,
                              .options = *options};
    pthread_mutex_init(&frozen->lock, NULL);
    int err = 0;
    for (unsigned copy = 0; !err && copy < DFS_HEAD_COPIES; copy++)
        err = find_head(frozen, volume->fs.identity, copy);
    if (err)
        frozen_free(&frozen->storage);
    else
        *out = &frozen->storage;
    return err;
}

void dfs_frozen_count_all(struct dfs_storage *storage)
{
    struct frozen *frozen = frozen_of(storage);
    pthread_mutex_lock(&frozen->lock);
    frozen->counts_all = true;
    pthread_mutex_unlock(&frozen->lock);
}
