#include <stdlib.h>
#include <string.h>

#include "fs/bucket/calls.h"
#include "fs/bucket/journal.h"
#include "kernels/bytes.h"

#define LOCAL_FOLDER "ballast"
/* A bucket has no size, so this is the one that it reports. */
#define NOMINAL_SIZE (UINT64_C(1) << 50)

bool dfs_bucket_is_local(const char *path)
{
    return strncmp(path, LOCAL_FOLDER, strlen(LOCAL_FOLDER)) == 0 && strchr("/", path[strlen(LOCAL_FOLDER)]);
}

int dfs_bucket_rebind(struct dfs_bucket *bucket, struct dfs_bucket_entry *entry, struct dfs_bucket_file *file)
{
    struct dfs_bucket_writer *writer = &bucket->writer;
    if (!dfs_bucket_takes_changes(bucket))
        return -EROFS;
    if (entry->file) {
        if (dfs_array_append(&writer->unlinked, &entry->file, 1, sizeof(void *)))
            return -ENOMEM;
        entry->file->references++;
    }
    dfs_bucket_entry_set(&bucket->files, entry, file);
    entry->changed = true;
    entry->names_version = ++writer->names_version;
    dfs_bucket_offer(bucket, 0);
    return 0;
}

static int check_claimed(struct dfs_bucket *bucket)
{
    dfs_bucket_lock(bucket);
    int err = dfs_bucket_takes_changes(bucket) ? 0 : -EROFS;
    dfs_bucket_unlock(bucket);
    return err;
}

static int bucket_mkdir(struct dfs_storage *storage, const char *path)
{
    struct dfs_bucket *bucket = dfs_bucket_at(storage);
    int err = check_claimed(bucket);
    return !err && dfs_bucket_is_local(path) ? bucket->disk->ops->mkdir(bucket->disk, path) : err;
}

static int bucket_sync_dir(struct dfs_storage *storage, const char *path)
{
    struct dfs_bucket *bucket = dfs_bucket_at(storage);
    if (dfs_bucket_is_local(path))
        return bucket->disk->ops->sync_dir(bucket->disk, path);
    return check_claimed(bucket) ? 0 : dfs_journal_save(bucket, NULL, false);
}

struct name {
    char text[DFS_ROW_PATH_MAX];
};

/* Under the lock. The paths in one folder lie side by side. */
static int collect_names(struct dfs_array *names, const struct dfs_bucket_files *files, const char *prefix)
{
    size_t prefix_len = strlen(prefix);
    struct name last = {""};
    int err = 0;
    for (size_t i = dfs_bucket_entry_seek(files, prefix); !err && i < files->entries.count; i++) {
        const struct dfs_bucket_entry *entry = dfs_bucket_entry_at(files, i);
        if (strncmp(entry->path, prefix, prefix_len) != 0)
            break;
        const char *rest = entry->path + prefix_len;
        size_t len = strcspn(rest, "/");
        if (!dfs_bucket_entry_file(entry) || (strncmp(last.text, rest, len) == 0 && !last.text[len]))
            continue;
        snprintf(last.text, sizeof last.text, "%.*s", (int)len, rest);
        err = dfs_array_push(names, &last);
    }
    return err;
}

static int bucket_list(struct dfs_storage *storage, const char *path, dfs_list_fn *visit, void *context)
{
    struct dfs_bucket *bucket = dfs_bucket_at(storage);
    if (dfs_bucket_is_local(path))
        return bucket->disk->ops->list(bucket->disk, path, visit, context);
    char prefix[DFS_ROW_PATH_MAX + 1] = "";
    if (strcmp(path, ".") != 0)
        snprintf(prefix, sizeof prefix, "%s/", path);
    struct dfs_array names = {0};
    dfs_bucket_lock(bucket);
    int err = collect_names(&names, &bucket->files, prefix);
    dfs_bucket_unlock(bucket);
    for (size_t i = 0; !err && i < names.count; i++)
        err = visit(context, ((struct name *)names.items)[i].text);
    free(names.items);
    return err;
}

static int rename_locked(struct dfs_bucket *bucket, const char *from, const char *to)
{
    struct dfs_bucket_entry *source = dfs_bucket_entry_find(&bucket->files, from);
    if (!bucket->writer.claimed || !dfs_bucket_entry_file(source))
        return bucket->writer.claimed ? -ENOENT : -EROFS;
    struct dfs_bucket_entry *target = dfs_bucket_entry_put(&bucket->files, to);
    if (target == source)
        return 0;
    int err = target ? dfs_bucket_rebind(bucket, target, source->file) : -ENOMEM;
    if (err)
        return err;
    dfs_bucket_entry_set(&bucket->files, source, NULL);
    return dfs_bucket_rebind(bucket, source, NULL);
}

static int bucket_rename(struct dfs_storage *storage, const char *from, const char *to)
{
    struct dfs_bucket *bucket = dfs_bucket_at(storage);
    if (!dfs_row_path_is_valid(to) || dfs_bucket_is_local(from) || dfs_bucket_is_local(to))
        return -EINVAL;
    dfs_bucket_lock(bucket);
    int err = rename_locked(bucket, from, to);
    dfs_bucket_unlock(bucket);
    return err;
}

static int bucket_unlink(struct dfs_storage *storage, const char *path)
{
    struct dfs_bucket *bucket = dfs_bucket_at(storage);
    int err = check_claimed(bucket);
    if (err || dfs_bucket_is_local(path))
        return err ? err : bucket->disk->ops->unlink(bucket->disk, path);
    dfs_bucket_lock(bucket);
    struct dfs_bucket_entry *entry = dfs_bucket_entry_find(&bucket->files, path);
    err = dfs_bucket_entry_file(entry) ? dfs_bucket_rebind(bucket, entry, NULL) : -ENOENT;
    dfs_bucket_unlock(bucket);
    return err;
}

static int bucket_space(struct dfs_storage *storage, struct dfs_space *space)
{
    struct dfs_bucket *bucket = dfs_bucket_at(storage);
    dfs_bucket_lock(bucket);
    uint64_t stored = dfs_bucket_files_len(&bucket->files);
    dfs_bucket_unlock(bucket);
    *space = (struct dfs_space){.total = NOMINAL_SIZE,
                                .free = NOMINAL_SIZE - dfs_min(stored, NOMINAL_SIZE),
                                .cache = dfs_cache_use(bucket->cache).size};
    return 0;
}

void dfs_bucket_add_name_calls(struct dfs_storage_ops *ops)
{
    ops->mkdir = bucket_mkdir;
    ops->sync_dir = bucket_sync_dir;
    ops->list = bucket_list;
    ops->rename = bucket_rename;
    ops->unlink = bucket_unlink;
    ops->space = bucket_space;
}
