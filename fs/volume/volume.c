/* Creating, opening and closing a volume. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/file/file.h"
#include "fs/log/folder.h"
#include "fs/store/mounts.h"
#include "fs/tree/tree.h"
#include "fs/volume/inventory.h"
#include "fs/volume/state.h"

/* A crashed mount may have shown programs numbers that it never committed, but far fewer than this. */
#define INOS_SKIPPED_AFTER_CRASH (UINT64_C(1) << 22)

/* On a small disk, a segment's worth must still fit the margin that is kept from users. */
static int choose_sizes(struct dfs_sizes *sizes, struct dfs_storage *storage)
{
    struct dfs_space space;
    int err = storage->ops->space(storage, &space);
    if (!err && !sizes->data_segment)
        sizes->data_segment = dfs_min(32 * DFS_MIB, space.total / 32);
    if (!err && !sizes->meta_segment)
        sizes->meta_segment = dfs_min(8 * DFS_MIB, space.total / 256);
    return err;
}

static int make_volume(struct dfs_volume **out, struct dfs_storage *storage,
                       const struct dfs_identity *identity, const struct dfs_volume_options *options)
{
    struct dfs_volume *volume = *out = calloc(1, sizeof *volume);
    if (!volume)
        return -ENOMEM;
    dfs_fs_init(&volume->fs);
    pthread_mutex_init(&volume->commit_lock, NULL);
    volume->storage = storage;
    volume->options = *options;
    volume->survey_stale = true;
    volume->fs.identity = identity;
    volume->fs.engine = options->engine;
    volume->fs.read_only = options->read_only;
    volume->note = malloc(DFS_NOTE_CAPACITY);
    int err = volume->note ? choose_sizes(&volume->options.sizes, storage) : -ENOMEM;
    while (!err && !options->read_only && !volume->mount)
        err = dfs_random(&volume->mount, sizeof volume->mount);
    if (!err)
        err = dfs_handles_new(&volume->handles, storage);
    return err ? err : dfs_room_new(&volume->fs.room, storage, options->sizes.ballast_piece);
}

static int open_store(struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    struct dfs_array segments = {0};
    int err = dfs_store_open(&fs->store, fs->pages, !fs->read_only, &fs->health);
    if (!err)
        err = dfs_counters_get(&fs->counters, fs->store);
    fs->stored_counters = fs->counters;
    if (!err)
        err = dfs_usage_list(&segments, fs->store);
    struct dfs_datalog_options options = {volume->handles, volume->options.sizes.data_segment};
    struct dfs_segment_id next = {1, volume->mount};
    if (segments.count)
        next.seq += ((struct dfs_usage *)segments.items)[segments.count - 1].id.seq;
    free(segments.items);
    if (!err && !(err = dfs_datalog_new(&fs->log, volume->storage, &options)) && !fs->read_only)
        dfs_datalog_begin(fs->log, next);
    return err;
}

static int refuse_store(struct dfs_error *error)
{
    return dfs_fail(error, -EUCLEAN,
                    "segments are missing or damaged: the store cannot be read; if this is a copy, finish "
                    "copying it, or else run dynafs-fsck --repair");
}

static int open_layers(struct dfs_volume *volume, enum dfs_pages_start start, struct dfs_error *error)
{
    struct dfs_fs *fs = &volume->fs;
    struct dfs_pages_options options = {.start = start,
                                        .line = start == DFS_START_RESCUE ? volume->options.line : 0,
                                        .handles = volume->handles,
                                        .health = &fs->health};
    int err = dfs_pages_open(&fs->pages, volume->storage, fs->identity, &options, error);
    if (!err && volume->mount)
        err = dfs_pages_attach(fs->pages, volume->mount, volume->options.sizes.meta_segment, error);
    if (!err && volume->options.mend)
        err = volume->options.mend(volume->options.mend_context, fs->pages);
    if (err)
        return err;
    if (open_store(volume))
        return refuse_store(error);
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    /* Opening takes more than half of a stream's work, so on two cores one thread would leave time unused. */
    return dfs_files_start(fs, volume->options.manual ? 0 : dfs_max(2, cores / 2));
}

static int check_inventory(const struct dfs_volume *volume, const struct dfs_inventory *inventory,
                           const struct dfs_pages_status *status, struct dfs_error *error)
{
    struct dfs_error why;
    const struct dfs_line *line = inventory->lines.items;
    const struct dfs_segment_file *missing = inventory->missing.items;
    int err = 0;
    if (inventory->lines.count && !volume->options.rescue)
        err = dfs_fail(&why, -ENOTUNIQ,
                       "two lines of commits diverge, %016" PRIx64 " at generation %" PRIu64
                       " and %016" PRIx64 " at generation %" PRIu64
                       "; if a copy or sync is under way, let it finish, or else use -o ro "
                       "or choose one with dynafs-fsck --repair --keep ID",
                       status->mount, status->generation, line->id, line->generation);
    else if (inventory->missing.count && !volume->options.degraded)
        err = dfs_fail(
            &why, -ENXIO,
            "segments are missing (%zu, first %s); if this is a copy, finish copying it, or else use "
            "-o ro, -o degraded or dynafs-fsck --repair",
            inventory->missing.count, dfs_segment_path(missing->id, missing->kind).text);
    if (err && !volume->fs.read_only)
        return dfs_fail(error, err, "%s", why.text);
    if (err && !volume->options.manual)
        dfs_log(LOG_WARNING, "%s", why.text);
    if (status->broken_chain && !volume->options.manual)
        dfs_log(LOG_WARNING, "commits after generation %" PRIu64 " cannot be reached; run dynafs-fsck",
                status->generation);
    return 0;
}

static int record_mount(struct dfs_volume *volume, enum dfs_mount_state state)
{
    struct dfs_fs *fs = &volume->fs;
    struct dfs_mount_record record = {volume->mount, volume->storage->origin, 0, state};
    int err = dfs_fs_enter(fs, DFS_TO_TIDY);
    return dfs_fs_leave(fs, err ? err : dfs_mount_record_put(fs->store, &record));
}

static int record_crash(struct dfs_fs *fs, const struct dfs_pages_status *last)
{
    struct dfs_mount_record record;
    int err = dfs_fs_enter(fs, DFS_TO_TIDY);
    if (!err)
        err = dfs_mount_record_get(&record, fs->store, last->mount);
    if (!err && record.state == DFS_MOUNT_OPEN) {
        record.state = DFS_MOUNT_CRASHED;
        record.last_generation = last->generation;
        fs->counters.next_ino += INOS_SKIPPED_AFTER_CRASH;
        err = dfs_mount_record_put(fs->store, &record);
    }
    return dfs_fs_leave(fs, err == -ENOENT ? 0 : err);
}

/* The notes lapse with the opening commit, so what only they hold must be in a segment by then. */
static int save_tail(struct dfs_volume *volume, struct dfs_place tail)
{
    if (!tail.segment.seq)
        return 0;
    dfs_room_make(volume->fs.room, volume->options.sizes.data_segment / 8);
    int err = dfs_move_out(volume, &tail, 1, false);
    return err ? err : volume->stuck.count ? -EIO : 0;
}

/* Until the head names the opening commit, a crash leaves the volume as it was found. */
static int begin_writing(struct dfs_volume *volume, const struct dfs_inventory *inventory,
                         const struct dfs_pages_status *last, struct dfs_place tail)
{
    int err = record_crash(&volume->fs, last);
    if (!err)
        err = record_mount(volume, DFS_MOUNT_OPEN);
    if (!err)
        err = save_tail(volume, tail);
    if (!err)
        err = dfs_volume_commit(volume, DFS_COMMIT_HEAD);
    /* A rescue may have passed over commits that name these. */
    for (size_t i = 0; !err && !volume->options.rescue && i < inventory->leftovers.count; i++) {
        const struct dfs_segment_file *file = (struct dfs_segment_file *)inventory->leftovers.items + i;
        dfs_storage_remove(volume->storage, dfs_segment_path(file->id, file->kind).text);
    }
    if (!err && volume->options.manual)
        err = dfs_inode_reap_orphans(&volume->fs);
    if (!err)
        dfs_room_refill(volume->fs.room);
    volume->fs.pace.release_limit = volume->options.sizes.data_segment;
    return err || volume->options.manual ? err : dfs_janitor_start(volume);
}

static int recover(struct dfs_volume *volume, struct dfs_error *error)
{
    struct dfs_pages_status status;
    dfs_pages_status(&status, volume->fs.pages);
    if (status.contents_generation < volume->options.min_generation)
        return dfs_fail(error, -ESTALE,
                        "the volume is at generation %" PRIu64 ", below min_generation=%" PRIu64
                        ": it is an older copy, or has been rolled back; find the newer one",
                        status.contents_generation, volume->options.min_generation);
    struct dfs_place tail;
    struct dfs_inventory inventory;
    int err = dfs_inventory_take(&inventory, volume);
    if (!err)
        err = dfs_note_restore(&tail, &volume->fs);
    if (!err)
        err = check_inventory(volume, &inventory, &status, error);
    if (!err && !volume->fs.read_only)
        err = begin_writing(volume, &inventory, &status, tail);
    dfs_inventory_free(&inventory);
    return err == -EIO && dfs_store_has_erred(volume->fs.store) == DFS_STORE_DAMAGED ? refuse_store(error)
                                                                                     : err;
}

static int cause_of(int err, const struct dfs_volume *volume)
{
    return volume && volume->failure ? volume->failure : err;
}

/* For the failures that had nothing more particular to say. */
static void explain(int err, const struct dfs_error *why, struct dfs_error *error)
{
    if (*why->text)
        dfs_error_set(error, "%s", why->text);
    else if (err == -ENOSPC)
        dfs_error_set(error, "the disk is full and no ballast is left; free some space on it, or use -o ro");
    else
        dfs_error_set(error, "cannot use the volume: %s; check the disk and the permissions, or use -o ro",
                      strerror(-err));
}

int dfs_volume_open(struct dfs_volume **out, struct dfs_storage *storage, const struct dfs_identity *identity,
                    const struct dfs_volume_options *options, struct dfs_error *error)
{
    struct dfs_volume *volume;
    struct dfs_error why = {""};
    int err = make_volume(&volume, storage, identity, options);
    if (!err)
        err = open_layers(volume, options->rescue ? DFS_START_RESCUE : DFS_START_AT_HEAD, &why);
    if (!err)
        err = recover(volume, &why);
    if (err) {
        explain(cause_of(err, volume), &why, error);
        dfs_volume_abandon(volume);
        return err;
    }
    *out = volume;
    return 0;
}

static int make_folders(struct dfs_storage *storage)
{
    struct dfs_handle *lock;
    int err = storage->ops->create(storage, &lock, DFS_LOCK_FILE);
    if (err)
        return err;
    storage->ops->close(storage, lock);
    err = dfs_storage_ensure_dir(storage, "data", ".");
    return err ? err : dfs_storage_ensure_dir(storage, "meta", ".");
}

int dfs_volume_format(struct dfs_storage *storage, const struct dfs_identity *identity,
                      struct dfs_error *error)
{
    struct dfs_volume *volume;
    struct dfs_error why = {""};
    int err = make_volume(&volume, storage, identity, &(struct dfs_volume_options){.manual = true});
    if (!err)
        err = make_folders(storage);
    if (!err)
        err = open_layers(volume, DFS_START_EMPTY, &why);
    if (!err)
        err = dfs_tree_plant(&volume->fs, geteuid(), getegid());
    if (!err)
        err = record_mount(volume, DFS_MOUNT_CLOSED);
    if (!err)
        err = dfs_volume_commit(volume, DFS_COMMIT_LAST);
    if (err)
        dfs_error_set(error, "cannot write the volume: %s; check the disk and the permissions",
                      strerror(-cause_of(err, volume)));
    dfs_volume_abandon(volume);
    return err;
}

static int delete_dead(struct dfs_volume *volume)
{
    struct dfs_array dead = {0};
    int err = dfs_cleaner_find_dead(&dead, volume);
    if (!err && dead.count && !(err = dfs_volume_commit(volume, DFS_COMMIT_HEAD)))
        err = dfs_cleaner_delete(volume, &dead);
    free(dead.items);
    return err;
}

static int list_data_segments(struct dfs_volume *volume)
{
    struct dfs_array segments = {0};
    int err = dfs_volume_segments(&segments, volume);
    for (size_t i = 0; !err && i < segments.count; i++) {
        const struct dfs_usage *usage = (struct dfs_usage *)segments.items + i;
        struct dfs_manifest_row row = {usage->id, true, usage->state == DFS_SEGMENT_FINISHED};
        err = usage->live ? dfs_array_push(&volume->manifest, &row) : 0;
    }
    free(segments.items);
    return err;
}

/* The users' changes come first: the steps after that first commit are only tidiness. */
static int end_writing(struct dfs_volume *volume)
{
    dfs_datalog_finish(volume->fs.log, 0);
    int err = dfs_volume_commit(volume, DFS_COMMIT_QUICK);
    if (err)
        return err;
    dfs_inode_reap_orphans(&volume->fs);
    delete_dead(volume);
    dfs_volume_clean_meta(volume);
    err = list_data_segments(volume);
    if (!err)
        err = record_mount(volume, DFS_MOUNT_CLOSED);
    return err ? err : dfs_volume_commit(volume, DFS_COMMIT_LAST);
}

int dfs_volume_close(struct dfs_volume *volume)
{
    dfs_janitor_stop(volume);
    int err = volume->fs.read_only ? 0 : end_writing(volume);
    dfs_volume_abandon(volume);
    return err;
}

void dfs_volume_abandon(struct dfs_volume *volume)
{
    if (!volume)
        return;
    struct dfs_fs *fs = &volume->fs;
    dfs_janitor_stop(volume);
    dfs_files_stop(fs);
    dfs_datalog_free(fs->log);
    dfs_store_close(fs->store);
    dfs_pages_free(fs->pages);
    dfs_handles_free(volume->handles);
    dfs_room_free(fs->room);
    dfs_fs_destroy(fs);
    dfs_table_clear(&volume->stuck, NULL);
    dfs_table_clear(&volume->undeletable, NULL);
    dfs_defrag_clear(&volume->defrag);
    pthread_mutex_destroy(&volume->commit_lock);
    free(volume->manifest.items);
    free(volume->note);
    free(volume);
}
