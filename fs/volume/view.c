#include "fs/volume/view.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/file/file.h"
#include "fs/volume/note.h"
#include "fs/volume/state.h"
#include "fs/volume/tethers.h"

int dfs_view_find(struct dfs_volume **out, struct dfs_storage *storage, const struct dfs_identity *identity,
                  struct dfs_engine *engine, struct dfs_pages_options where, struct dfs_error *error)
{
    struct dfs_volume *volume = calloc(1, sizeof *volume);
    if (!volume)
        return dfs_fail(error, -ENOMEM, "out of memory");
    dfs_fs_init(&volume->fs);
    volume->storage = storage;
    volume->bucket = dfs_bucket_of(storage);
    volume->fs.health.in_bucket = volume->bucket != NULL;
    volume->fs.identity = identity;
    volume->fs.engine = engine;
    volume->fs.read_only = true;
    int err = dfs_handles_new(&volume->handles, storage);
    where.handles = volume->handles;
    where.health = &volume->fs.health;
    if (err)
        dfs_error_set(error, "out of memory");
    else
        err = dfs_pages_open(&volume->fs.pages, storage, identity, &where, error);
    if (err)
        dfs_volume_abandon(volume);
    else
        *out = volume;
    return err;
}

int dfs_view_load(struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    int err = fs->store ? 0 : dfs_store_open(&fs->store, fs->pages, !fs->read_only, &fs->health);
    if (!err && (err = dfs_counters_get(&fs->nodes.counters, fs->store)))
        err = dfs_store_worst_trouble(fs->store) == DFS_STORE_DISTURBED ? err : -EUCLEAN;
    fs->nodes.stored_counters = fs->nodes.counters;
    if (!err)
        dfs_volume_take_figures(volume);
    if (!err)
        err = dfs_datalog_new(&fs->log, volume->storage,
                              &(struct dfs_datalog_options){volume->handles, volume->sizes.data_segment});
    if (!err)
        err = dfs_note_restore(&volume->tail, fs);
    return err ? err : dfs_files_new(fs);
}

static void free_writing(struct dfs_writing *writing)
{
    if (!writing)
        return;
    free(writing->leftovers.items);
    free(writing->incoming.items);
    free(writing->orphans.items);
    dfs_table_clear(&writing->undeletable, NULL);
    dfs_table_clear(&writing->held, NULL);
    pthread_mutex_destroy(&writing->commit_lock);
    pthread_mutex_destroy(&writing->snapshots_lock);
    pthread_mutex_destroy(&writing->healing_lock);
    pthread_mutex_destroy(&writing->header_lock);
    dfs_manifest_free(&writing->manifest);
    free(writing->note);
    free(writing);
}

void dfs_volume_abandon(struct dfs_volume *volume)
{
    if (!volume)
        return;
    struct dfs_fs *fs = &volume->fs;
    dfs_files_free(fs);
    dfs_datalog_free(fs->log);
    dfs_store_close(fs->store);
    dfs_pages_free(fs->pages);
    if (volume->origin) {
        dfs_tether_end(&volume->tether, volume->origin);
    } else {
        dfs_handles_free(volume->handles);
        dfs_ledger_free(fs->ledger);
    }
    dfs_table_clear(&volume->tethered, NULL);
    dfs_fs_destroy(fs);
    free_writing(volume->writing);
    free(volume);
}
