#include "fs/volume/inspect.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/volume/state.h"

int dfs_inspect_pages(struct dfs_volume **out, struct dfs_storage *storage,
                      const struct dfs_identity *identity, const struct dfs_volume_options *options,
                      struct dfs_error *error)
{
    struct dfs_volume *volume = calloc(1, sizeof *volume);
    if (!volume)
        return dfs_fail(error, -ENOMEM, "out of memory");
    dfs_fs_init(&volume->fs);
    pthread_mutex_init(&volume->commit_lock, NULL);
    volume->storage = storage;
    volume->options = *options;
    volume->fs.identity = identity;
    volume->fs.engine = options->engine;
    volume->fs.read_only = true;
    if (dfs_handles_new(&volume->handles, storage)) {
        dfs_volume_abandon(volume);
        return dfs_fail(error, -ENOMEM, "out of memory");
    }
    struct dfs_pages_options start = {.start = options->rescue ? DFS_START_RESCUE : DFS_START_AT_HEAD,
                                      .line = options->line,
                                      .handles = volume->handles};
    int err = dfs_pages_open(&volume->fs.pages, storage, identity, &start, error);
    if (err)
        dfs_volume_abandon(volume);
    else
        *out = volume;
    return err;
}

int dfs_inspect_log(struct dfs_volume *volume)
{
    struct dfs_place tail;
    int err = dfs_datalog_new(&volume->fs.log, volume->storage,
                              &(struct dfs_datalog_options){.handles = volume->handles});
    return err ? err : dfs_note_restore(&tail, &volume->fs);
}
