#include "fs/log/storage.h"

#include <errno.h>
#include <string.h>

ssize_t dfs_storage_read_file(struct dfs_storage *storage, void *out, size_t capacity, const char *path)
{
    struct dfs_handle *file;
    int err = storage->ops->open(storage, &file, path);
    if (err)
        return err;
    ssize_t len = storage->ops->read(storage, file, out, capacity, 0);
    storage->ops->close(storage, file);
    return len;
}

int dfs_storage_replace_file(struct dfs_storage *storage, const char *path, const void *data, size_t len)
{
    char draft[64];
    snprintf(draft, sizeof draft, "%s.new", path);
    struct dfs_handle *file;
    int err = dfs_storage_remove(storage, draft);
    if (!err)
        err = storage->ops->create(storage, &file, draft);
    if (err)
        return err;
    err = storage->ops->append(storage, file, data, len);
    if (!err)
        err = storage->ops->sync(storage, file);
    storage->ops->close(storage, file);
    if (!err)
        err = storage->ops->rename(storage, draft, path);
    if (err) {
        dfs_storage_remove(storage, draft);
        return err;
    }
    return storage->ops->sync_dir(storage, ".");
}

int dfs_storage_ensure_dir(struct dfs_storage *storage, const char *path, const char *parent)
{
    int err = storage->ops->mkdir(storage, path);
    /* A folder that exists may be a killed writer's, with its name not durable yet. */
    return err && err != -EEXIST ? err : storage->ops->sync_dir(storage, parent);
}

struct removal {
    struct dfs_storage *storage;
    const char *folder;
};

static int remove_entry(void *context, const char *name)
{
    const struct removal *removal = context;
    char path[96];
    if (strcmp(name, DFS_LOST_AND_FOUND) == 0 ||
        snprintf(path, sizeof path, "%s/%s", removal->folder, name) >= (int)sizeof path)
        return 0;
    dfs_storage_empty_folder(removal->storage, path);
    removal->storage->ops->unlink(removal->storage, path);
    return 0;
}

int dfs_storage_empty_folder(struct dfs_storage *storage, const char *path)
{
    return storage->ops->list(storage, path, remove_entry, &(struct removal){storage, path});
}

int dfs_storage_ensure_file(struct dfs_storage *storage, const char *path)
{
    struct dfs_handle *file;
    int err = storage->ops->create(storage, &file, path);
    if (!err)
        storage->ops->close(storage, file);
    return err == -EEXIST ? 0 : err;
}

int dfs_storage_remove(struct dfs_storage *storage, const char *path)
{
    int err = storage->ops->unlink(storage, path);
    return err == -ENOENT ? 0 : err;
}

int dfs_storage_check_len(struct dfs_storage *storage, const char *path, uint64_t len)
{
    struct dfs_handle *file;
    int err = storage->ops->open(storage, &file, path);
    if (err)
        return err;
    uint64_t size;
    err = storage->ops->size(storage, file, &size);
    storage->ops->close(storage, file);
    return err ? err : size < len ? -ENODATA : 0;
}

int dfs_storage_list_if_there(struct dfs_storage *storage, const char *path, dfs_list_fn *visit,
                              void *context)
{
    int err = storage->ops->list(storage, path, visit, context);
    return err == -ENOENT || err == -ENOTDIR ? 0 : err;
}
