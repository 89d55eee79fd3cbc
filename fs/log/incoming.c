#include "fs/log/incoming.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#define HEX4 "[0-9a-f][0-9a-f][0-9a-f][0-9a-f]"
#define SEGMENT_NAME HEX4 HEX4 HEX4 HEX4 "-" HEX4 HEX4 HEX4 HEX4

int dfs_incoming_exists(struct dfs_storage *storage)
{
    int err = dfs_storage_check_len(storage, DFS_INCOMING_FILE, 0);
    return !err ? 1 : err == -ENOENT || err == -ELOOP ? 0 : err;
}

int dfs_incoming_begin(struct dfs_storage *storage)
{
    int found = dfs_incoming_exists(storage);
    if (found)
        return found < 0 ? found : storage->ops->sync_dir(storage, ".");
    return dfs_storage_replace_file(storage, DFS_INCOMING_FILE, "", 0);
}

struct sweep {
    struct dfs_storage *storage;
    const char *folder; /* With its slash, or empty for the volume's own. */
    const char *pattern;
};

static int remove_if_matching(void *context, const char *name)
{
    const struct sweep *sweep = context;
    char path[sizeof(struct dfs_path) + NAME_MAX];
    snprintf(path, sizeof path, "%s%s", sweep->folder, name);
    return fnmatch(sweep->pattern, name, 0) ? 0 : dfs_storage_remove(sweep->storage, path);
}

static int sweep_meta(struct dfs_storage *storage, const char *pattern)
{
    return dfs_storage_list_if_there(storage, "meta", remove_if_matching,
                                     &(struct sweep){storage, "meta/", pattern});
}

static int sweep_data_folder(void *storage, const char *name)
{
    if (!dfs_segment_is_subfolder(name))
        return 0;
    char folder[sizeof "data/00"], prefix[sizeof "data/00/"];
    snprintf(folder, sizeof folder, "data/%.2s", name);
    snprintf(prefix, sizeof prefix, "%s/", folder);
    return dfs_storage_list_if_there(storage, folder, remove_if_matching,
                                     &(struct sweep){storage, prefix, SEGMENT_NAME DFS_DRAFT_SUFFIX});
}

int dfs_incoming_drop_drafts(struct dfs_storage *storage)
{
    int err = sweep_meta(storage, SEGMENT_NAME ".[ab]" DFS_DRAFT_SUFFIX);
    return err ? err : dfs_storage_list_if_there(storage, "data", sweep_data_folder, storage);
}

/* A copy that was killed may have renamed a head without syncing it, so the volume's folder is synced before
 * any segment goes. The removals are synced too, because a segment that came back after a crash, when
 * `incoming` had gone, could be taken for a fork. */
int dfs_incoming_remove(struct dfs_storage *storage, const struct dfs_array *files)
{
    const struct dfs_segment_file *all = files->items;
    int err = files->count ? storage->ops->sync_dir(storage, ".") : 0;
    for (size_t i = 0; !err && i < files->count; i++) {
        err = dfs_storage_remove(storage, dfs_segment_path(all[i].id, all[i].kind).text);
        struct dfs_path folder = dfs_segment_folder(all[i].id, all[i].kind);
        bool last_there = i + 1 == files->count ||
                          strcmp(folder.text, dfs_segment_folder(all[i + 1].id, all[i + 1].kind).text) != 0;
        if (!err && last_there)
            err = storage->ops->sync_dir(storage, folder.text);
    }
    return err;
}

int dfs_incoming_end(struct dfs_storage *storage)
{
    int err = dfs_incoming_drop_drafts(storage);
    if (!err)
        err = sweep_meta(storage, SEGMENT_NAME ".[ab]" DFS_READY_SUFFIX);
    if (!err)
        err = storage->ops->sync_dir(storage, "meta");
    if (!err)
        err = storage->ops->list(storage, ".", remove_if_matching,
                                 &(struct sweep){storage, "", DFS_INCOMING_PREFIX "*"});
    if (!err)
        err = storage->ops->sync_dir(storage, ".");
    if (!err)
        err = dfs_storage_remove(storage, DFS_INCOMING_FILE);
    return err ? err : storage->ops->sync_dir(storage, ".");
}
