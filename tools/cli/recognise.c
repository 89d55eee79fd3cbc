#include "tools/cli/recognise.h"

#include <dirent.h>
#include <unistd.h>

#include "fs/base/mounts.h"
#include "fs/header/copies.h"
#include "fs/log/folder.h"
#include "tools/cli/bucket_cache.h"

bool dfs_folder_volume_id(uint8_t id[static DFS_VOLUME_ID_LEN], const char *path)
{
    struct dfs_storage *storage;
    struct dfs_headers headers;
    if (dfs_folder_open(&storage, path, DFS_FOLDER_PEEK, NULL))
        return false;
    bool usable = dfs_headers_read(&headers, storage, NULL) == 0;
    storage->ops->free(storage);
    if (usable)
        memcpy(id, dfs_headers_best(&headers)->id, DFS_VOLUME_ID_LEN);
    return usable;
}

static bool has_both(struct dfs_storage *storage, const char *name, const char *backup)
{
    return dfs_storage_check_len(storage, name, 0) == 0 && dfs_storage_check_len(storage, backup, 0) == 0;
}

bool dfs_is_volume_folder(const char *path)
{
    uint8_t id[DFS_VOLUME_ID_LEN];
    if (dfs_folder_volume_id(id, path))
        return true;
    struct dfs_storage *storage;
    if (dfs_folder_open(&storage, path, DFS_FOLDER_PEEK, NULL))
        return false;
    bool found = has_both(storage, "head", "head.bak");
    storage->ops->free(storage);
    return found;
}

bool dfs_is_mount_point(const char *path)
{
    char resolved[PATH_MAX], source[PATH_MAX];
    return dfs_mounts_resolve(resolved, path) == 0 && dfs_mounts_find(source, resolved, NULL) == 0;
}

bool dfs_names_volume(const char *path)
{
    struct dfs_binding binding;
    return dfs_address_is_url(path) || dfs_is_mount_point(path) || dfs_is_volume_folder(path) ||
           dfs_cache_folder_identify(&binding, path, NULL) > 0;
}

bool dfs_is_no_volume(const char *path)
{
    char header[PATH_MAX];
    snprintf(header, sizeof header, "%s/%s", path, dfs_header_names[0]);
    return access(header, F_OK) && (errno == ENOENT || errno == ENOTDIR) && !dfs_names_volume(path);
}

int dfs_folder_has_entries(const char *path)
{
    DIR *dir = opendir(path);
    if (!dir)
        return -errno;
    const struct dirent *entry;
    while ((entry = readdir(dir)) && (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0))
        continue;
    bool found = entry != NULL;
    closedir(dir);
    return found;
}
