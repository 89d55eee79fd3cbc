/* Plain files of a storage. */
#include "kernels/bytes.h"
#include "tests/bucket/machine.h"

static int sync_parent(struct dfs_storage *storage, const char *path)
{
    char folder[SIM_PATH_LEN] = ".";
    const char *slash = strrchr(path, '/');
    if (slash)
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
    return storage->ops->sync_dir(storage, folder);
}

int file_try_put(struct dfs_storage *storage, const char *path, size_t len, uint64_t seed)
{
    struct dfs_handle *file;
    int err = storage->ops->create(storage, &file, path);
    if (err)
        return err;
    uint8_t *bytes = rig_bytes(len, seed);
    for (size_t off = 0; !err && off < len; off += DFS_MIB)
        err = storage->ops->append(storage, file, bytes + off, dfs_min(len - off, DFS_MIB));
    if (!err)
        err = storage->ops->sync(storage, file);
    storage->ops->close(storage, file);
    free(bytes);
    return err ? err : sync_parent(storage, path);
}

void file_put(struct dfs_storage *storage, const char *path, size_t len, uint64_t seed)
{
    assert_ok(file_try_put(storage, path, len, seed));
}

void file_delete(struct dfs_storage *storage, const char *path)
{
    assert_ok(storage->ops->unlink(storage, path));
    assert_ok(sync_parent(storage, path));
}

int file_compare(struct dfs_storage *storage, const char *path, size_t len, uint64_t seed)
{
    uint8_t *expected = rig_bytes(len, seed), *got = malloc(len + 1);
    if (!got)
        abort();
    ssize_t count = dfs_storage_read_file(storage, got, len + 1, path);
    int err = count < 0 ? (int)count : (size_t)count == len && memcmp(got, expected, len) == 0 ? 0 : -EILSEQ;
    free(expected);
    free(got);
    return err;
}

struct growing_file file_begin(struct dfs_storage *storage, const char *path, uint64_t seed)
{
    struct growing_file file = {storage, .seed = seed};
    assert_ok(storage->ops->create(storage, &file.handle, path));
    assert_ok(sync_parent(storage, path));
    return file;
}

void file_grow(struct growing_file *file, size_t len)
{
    uint8_t *bytes = rig_bytes(file->len + len, file->seed);
    assert_ok(file->storage->ops->append(file->storage, file->handle, bytes + file->len, len));
    assert_ok(file->storage->ops->sync(file->storage, file->handle));
    file->len += len;
    free(bytes);
}

void file_end(struct growing_file *file)
{
    file->storage->ops->close(file->storage, file->handle);
}

struct file_name file_numbered(unsigned number)
{
    struct file_name name;
    snprintf(name.text, sizeof name.text, "data/%04u", number);
    return name;
}

static int count_name(void *count, const char *name)
{
    (void)name;
    ++*(size_t *)count;
    return 0;
}

size_t file_count(struct dfs_storage *storage, const char *folder)
{
    size_t count = 0;
    assert_ok(storage->ops->list(storage, folder, count_name, &count));
    return count;
}
