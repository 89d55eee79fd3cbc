/* A rollback is one checkpoint with a snapshot's map, and with what the store must never forget: who has
 * written to the volume, which numbers have been handed out, and which data segments exist. */
#include <errno.h>
#include <stdlib.h>

#include "fs/file/file.h"
#include "fs/store/writers.h"
#include "fs/volume/commit.h"
#include "fs/volume/pinning.h"
#include "fs/volume/retention.h"
#include "fs/volume/state.h"
#include "fs/volume/writing.h"

struct present {
    struct dfs_array writers; /* struct dfs_writer_record */
    struct dfs_array usages;  /* struct dfs_usage */
    struct dfs_counters counters;
};

static int read_present(struct present *present, struct dfs_fs *fs)
{
    int err = dfs_fs_enter(fs, DFS_TO_READ);
    present->counters = fs->nodes.counters;
    if (!err)
        err = dfs_writer_record_list(&present->writers, fs->store);
    return dfs_fs_leave(fs, err ? err : dfs_usage_list(&present->usages, fs->store));
}

static int by_sequence(const void *a, const void *b)
{
    return DFS_ORDER(((const struct dfs_usage *)a)->id.seq, ((const struct dfs_usage *)b)->id.seq);
}

/* Brings the snapshot's table of data segments up to the present, but keeps its counts of live bytes. A
 * segment in which the snapshot had nothing live may have been deleted since, and its number used again, so
 * those rows are dropped first. */
static int carry_segments(struct dfs_store *store, const struct dfs_array *present)
{
    struct dfs_array old = {0};
    int err = dfs_usage_list(&old, store);
    for (size_t i = 0; !err && i < old.count; i++) {
        const struct dfs_usage *usage = (struct dfs_usage *)old.items + i;
        err = usage->live ? 0 : dfs_usage_forget(store, usage->id.seq);
    }
    for (size_t i = 0; !err && i < present->count; i++) {
        const struct dfs_usage *usage = (struct dfs_usage *)present->items + i;
        const struct dfs_usage *was =
            old.count ? bsearch(usage, old.items, old.count, sizeof *was, by_sequence) : NULL;
        err = was && was->live && was->id.mount != usage->id.mount ? -EUCLEAN : dfs_usage_learn(store, usage);
    }
    free(old.items);
    return err;
}

static int carry_forward(struct dfs_fs *fs, const struct present *present)
{
    int err = dfs_fs_enter(fs, DFS_TO_TIDY);
    if (!err)
        err = dfs_counters_get(&fs->nodes.stored_counters, fs->store);
    fs->nodes.counters = present->counters;
    fs->nodes.counters.inodes = fs->nodes.stored_counters.inodes;
    for (size_t i = 0; !err && i < present->writers.count; i++)
        err = dfs_writer_record_put(fs->store, (struct dfs_writer_record *)present->writers.items + i);
    return dfs_fs_leave(fs, err ? err : carry_segments(fs->store, &present->usages));
}

/* Nothing that was read from the present's store may outlast it. */
static int replace_store(struct dfs_volume *volume, const struct present *present)
{
    struct dfs_fs *fs = &volume->fs;
    struct dfs_store *store;
    int err = dfs_store_open(&store, fs->pages, true, &fs->health);
    if (err)
        return err;
    dfs_files_free(fs);
    dfs_nodes_clear(&fs->nodes);
    fs->nodes = (struct dfs_nodes){0};
    dfs_store_close(fs->store);
    fs->store = store;
    err = dfs_files_new(fs);
    if (!err)
        err = carry_forward(fs, present);
    return err ? err : dfs_retention_pin(volume);
}

static int revert(struct dfs_volume *volume, uint64_t id)
{
    struct dfs_fs *fs = &volume->fs;
    struct present present = {0};
    /* The snapshot of the present may be durable although its commit was not finished. */
    int err = dfs_volume_commit(volume, DFS_COMMIT_HEAD);
    if (!err)
        err = read_present(&present, fs);
    if (!err && !(err = dfs_pages_revert(fs->pages, id))) {
        if ((err = replace_store(volume, &present)) || (err = dfs_volume_commit(volume, DFS_COMMIT_HEAD)))
            dfs_health_report(&fs->health, DFS_FAILED, "a rollback could not be finished");
    }
    free(present.writers.items);
    free(present.usages.items);
    return err;
}

/* A volume whose files need a missing segment would not mount. */
static int check_segments(struct dfs_volume *volume, struct dfs_volume *view, struct dfs_error *error)
{
    struct dfs_array segments = {0};
    int err = dfs_volume_segments(&segments, view);
    if (err)
        dfs_error_set(error, "the snapshot's metadata cannot be read; run dynafs-fsck");
    for (size_t i = 0; !err && i < segments.count; i++) {
        const struct dfs_usage *usage = (struct dfs_usage *)segments.items + i;
        struct dfs_path path = dfs_segment_path(usage->id, DFS_DATA);
        if (usage->live && (err = dfs_storage_check_len(volume->storage, path.text, 0)))
            dfs_error_set(
                error,
                "the snapshot needs %s: %s; if this is a copy, finish copying it, or else run dynafs-fsck",
                path.text, strerror(-err));
    }
    free(segments.items);
    return err == -ENOENT ? -ENXIO : err;
}

int dfs_snapshot_rollback(struct dfs_snapshot *saved, struct dfs_volume *volume, const char *name,
                          const char *saved_name, struct dfs_error *error)
{
    struct dfs_snapshot target;
    struct dfs_volume *view = NULL;
    int err = dfs_snapshot_find(&target, volume, name, error);
    if (!err)
        err = dfs_snapshot_open(&view, volume, target.id, error);
    if (!err)
        err = check_segments(volume, view, error);
    dfs_snapshot_close(view);
    if (err || (err = dfs_pinning_save(saved, volume, saved_name, error)))
        return err;
    err = revert(volume, target.id);
    if (err == -ENOTSUP)
        return dfs_fail(error, err, "the snapshot uses a feature that only a newer dynafs can write");
    if (err == -EUCLEAN || dfs_is_loss(err))
        return dfs_fail(error, -EUCLEAN,
                        "the snapshot is damaged, so the files were not changed; run dynafs-fsck");
    if (err)
        return dfs_fail(error, err,
                        "cannot finish the rollback: %s; check the disk and its free space, and try again",
                        strerror(-err));
    /* The snapshot may have files that were open without a name when it was made. Delete them now. If that
     * fails, the next writer does it. */
    dfs_writing_reap_all(volume);
    return 0;
}
