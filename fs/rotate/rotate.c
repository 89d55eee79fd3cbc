/* The order of a rotation's steps, and what is refused. */
#include <errno.h>
#include <stdlib.h>

#include "fs/bucket/bucket.h"
#include "fs/check/check.h"
#include "fs/rotate/pending.h"
#include "fs/rotate/replay.h"
#include "fs/rotate/verify.h"
#include "fs/store/segments.h"

#define MEND_OLD "run dynafs-fsck on it to learn how to repair it"

static int open_to_read(struct dfs_volume **volume, const struct dfs_rotation_side *side,
                        struct dfs_engine *engine, struct dfs_error *error)
{
    struct dfs_volume_options options = {.engine = engine, .read_only = true};
    return dfs_volume_open(volume, side->storage, side->identity, &options, error);
}

static struct dfs_pages_status status_of(struct dfs_volume *volume)
{
    struct dfs_pages_status status;
    dfs_pages_status(&status, dfs_volume_fs(volume)->pages);
    return status;
}

static int open_old(struct dfs_volume **volume, const struct dfs_rotation *rotation, struct dfs_error *error)
{
    struct dfs_error why;
    int err = open_to_read(volume, &rotation->old, rotation->engine, &why);
    if (err == -ENOLINK || err == -EUCLEAN)
        return dfs_fail(error, -EUCLEAN, "the old volume is damaged; " MEND_OLD);
    return err ? dfs_fail(error, err, "cannot open the old volume: %s", why.text) : 0;
}

static bool is_recorded_commit(const struct dfs_rotation_job *job, struct dfs_hash commit)
{
    return memcmp(&commit, &job->record.old_commit, sizeof commit) == 0;
}

static bool is_recorded_volume(const struct dfs_rotation_job *job)
{
    return memcmp(job->record.old_id, job->rotation->old.identity->id, DFS_VOLUME_ID_LEN) == 0;
}

static int refuse_changed(struct dfs_error *error)
{
    return dfs_fail(error, -ESTALE,
                    "the old volume has changed since this rotation began; delete the unfinished volume, and "
                    "start again");
}

struct check_progress {
    const struct dfs_rotation_job *job;
    const char *step;
};

static void show_check(void *context, const char *pass, uint64_t done, uint64_t total)
{
    (void)pass;
    const struct check_progress *progress = context;
    dfs_rotation_show(progress->job, progress->step, done, total);
}

static int check(struct dfs_check_result *result, const struct dfs_rotation_job *job,
                 const struct dfs_rotation_side *side, struct dfs_error *error)
{
    const struct dfs_rotation *rotation = job->rotation;
    bool old = side == &rotation->old;
    struct dfs_check_options options = {.engine = rotation->check_engine,
                                        .scratch.folder = rotation->scratch_folder,
                                        .headers = old ? rotation->old_headers : NULL,
                                        .progress = show_check,
                                        .context =
                                            &(struct check_progress){job, old ? "check old" : "check new"}};
    struct dfs_error why;
    int err = dfs_check(result, side->storage, side->identity, &options, &why);
    return err ? dfs_fail(error, err, "cannot check the %s volume: %s", old ? "old" : "new", why.text) : 0;
}

/* The old volume is checked before anything is copied. Damage that turned up half way would waste the work,
 * since a repair changes the old volume, and the rotation must then start again. */
static int begin(struct dfs_rotation_job *job, struct dfs_error *error)
{
    const struct dfs_rotation *rotation = job->rotation;
    struct dfs_check_result found;
    int err = check(&found, job, &rotation->old, error);
    if (err)
        return err;
    if (found.damage)
        return dfs_fail(error, -EUCLEAN, "the old volume is damaged (%s); " MEND_OLD, found.first.text);
    job->record =
        (struct dfs_rotation_record){.old_commit = status_of(job->old.volume).hash,
                                     .work_total = found.verified_bytes + found.inodes * DFS_INODE_WORK};
    memcpy(job->record.old_id, rotation->old.identity->id, DFS_VOLUME_ID_LEN);
    if (!is_recorded_commit(job, found.hash))
        return dfs_fail(error, -ESTALE,
                        "the old volume is being changed; stop whatever is writing or copying to it");
    err = dfs_pending_begin(rotation->new.storage, rotation->new_header, rotation->new.identity, error);
    return err ? err : dfs_rotation_record_save(rotation->new.storage, rotation->new.identity, &job->record);
}

static int begin_or_resume(struct dfs_rotation_job *job, struct dfs_error *error)
{
    int err = dfs_rotation_record_load(&job->record, job->rotation->new.storage, job->rotation->new.identity);
    if (err == -ENOENT)
        return begin(job, error);
    if (err == -EBADMSG)
        return dfs_fail(error, err,
                        "the unfinished volume's record of its progress is damaged; delete that volume, and "
                        "start again");
    if (err)
        return err;
    if (!is_recorded_volume(job))
        return dfs_fail(error, -ESTALE,
                        "the unfinished volume was started from a different old volume; give that one, or "
                        "choose an empty folder");
    job->result->resumed = true;
    return is_recorded_commit(job, status_of(job->old.volume).hash) ? 0 : refuse_changed(error);
}

/* Drops the new volume's data from the caches, so that the verification reads what the disk or the bucket
 * really has. */
static int forget_cached(struct dfs_volume *volume, struct dfs_storage *storage)
{
    struct dfs_array segments = {0};
    struct dfs_bucket *bucket = dfs_bucket_of(storage);
    int err = bucket ? dfs_bucket_publish(bucket) : 0;
    if (!err)
        err = dfs_volume_segments(&segments, volume);
    for (size_t i = 0; !err && i < segments.count; i++) {
        struct dfs_path path = dfs_segment_path(((struct dfs_usage *)segments.items)[i].id, DFS_DATA);
        struct dfs_handle *file;
        if (storage->ops->open(storage, &file, path.text) == 0) {
            storage->ops->uncache(storage, file);
            storage->ops->close(storage, file);
        }
    }
    free(segments.items);
    return err;
}

static void describe(struct dfs_rotation_result *result, struct dfs_volume *new)
{
    result->inodes = dfs_volume_fs(new)->nodes.counters.inodes;
    result->snapshots = dfs_snapshot_count(new);
    result->generation = status_of(new).contents_generation;
}

static int refuse_copy(const char *why, struct dfs_error *error)
{
    return dfs_fail(
        error, -EPROTO,
        "the new volume failed its verification (%s), so keep the old one; check the disk, delete "
        "the new volume, and start again",
        why);
}

static int verify(struct dfs_rotation_job *job, struct dfs_error *error)
{
    const struct dfs_rotation *rotation = job->rotation;
    struct dfs_volume *new = NULL;
    struct dfs_check_result found;
    struct dfs_error why;
    int err = open_to_read(&new, &rotation->new, rotation->check_engine, NULL);
    if (err == -ENOLINK || err == -EUCLEAN)
        return refuse_copy("its metadata cannot be read", error);
    if (!err)
        err = forget_cached(new, rotation->new.storage);
    if (!err && !(err = check(&found, job, &rotation->new, error)) && found.damage)
        err = refuse_copy(found.first.text, error);
    else if (!err && (err = dfs_verify(job, new, &why)) == -EPROTO)
        refuse_copy(why.text, error);
    if (!err)
        describe(job->result, new);
    dfs_volume_abandon(new);
    return err;
}

/* A reader's lock keeps writers out, but not dynafs-copy, and some filesystems have no locks. */
static int check_unchanged(const struct dfs_rotation_job *job, struct dfs_error *error)
{
    struct dfs_volume *now;
    int err = open_old(&now, job->rotation, error);
    if (err)
        return err;
    bool unchanged = is_recorded_commit(job, status_of(now).hash);
    dfs_volume_abandon(now);
    return unchanged ? 0 : refuse_changed(error);
}

/* For the failures that had nothing more particular to say. */
static int explain(const struct dfs_rotation_job *job, int err, struct dfs_error *error)
{
    if ((job->old_failed && dfs_is_loss(err)) ||
        dfs_health_has(&dfs_volume_fs(job->old.volume)->health, DFS_DAMAGED))
        return dfs_fail(error, -EUCLEAN, "the old volume is damaged; " MEND_OLD);
    if (job->old_failed)
        return dfs_fail(error, err,
                        "cannot read the old volume: %s; check its disk, and run the same command again",
                        strerror(-err));
    if (err == -ENOTSUP)
        return dfs_fail(
            error, err,
            "the old volume uses a feature that this version does not support; use a newer dynafs");
    if (err == -ENOSPC || err == -EDQUOT)
        return dfs_fail(error, err,
                        "the new volume has run out of space; free some space on its disk, and run the same "
                        "command again to resume");
    return dfs_fail(
        error, err,
        "the rotation stopped: %s; check the disks of both volumes, and run the same command again to resume",
        strerror(-err));
}

static int run_steps(struct dfs_rotation_job *job, struct dfs_error *error)
{
    int err = begin_or_resume(job, error);
    if (!err && job->record.next.tree < dfs_trees_count(&job->old))
        err = dfs_replay(job, error);
    if (!err)
        err = verify(job, error);
    return err ? err : check_unchanged(job, error);
}

static int recall(struct dfs_rotation_job *job, struct dfs_error *error)
{
    const struct dfs_rotation *rotation = job->rotation;
    int err = dfs_rotation_record_load(&job->record, rotation->new.storage, rotation->new.identity);
    if (err && err != -EBADMSG)
        return err;
    if (err || !is_recorded_volume(job) || !is_recorded_commit(job, status_of(job->old.volume).hash))
        return dfs_fail(error, -ESTALE,
                        "the new volume is finished, but is not a copy of the old volume in its current "
                        "state; choose an empty folder");
    struct dfs_volume *new;
    if ((err = open_to_read(&new, &rotation->new, rotation->check_engine, error)))
        return err;
    job->result->resumed = true;
    describe(job->result, new);
    dfs_volume_abandon(new);
    return 0;
}

static int with_old_volume(struct dfs_rotation_result *result, const struct dfs_rotation *rotation,
                           int (*work)(struct dfs_rotation_job *job, struct dfs_error *error),
                           struct dfs_error *error)
{
    *result = (struct dfs_rotation_result){0};
    struct dfs_rotation_job job = {.rotation = rotation, .result = result};
    struct dfs_volume *old;
    int err = open_old(&old, rotation, error);
    if (err)
        return err;
    struct dfs_error why = {""};
    err = dfs_trees_list(&job.old, old);
    if (!err)
        err = work(&job, &why);
    if (err)
        err = *why.text ? dfs_fail(error, err, "%s", why.text) : explain(&job, err, error);
    free(job.old.snapshots.items);
    dfs_volume_abandon(old);
    return err;
}

int dfs_rotate(struct dfs_rotation_result *result, const struct dfs_rotation *rotation,
               struct dfs_error *error)
{
    return with_old_volume(result, rotation, run_steps, error);
}

int dfs_rotate_recall(struct dfs_rotation_result *result, const struct dfs_rotation *rotation,
                      struct dfs_error *error)
{
    return with_old_volume(result, rotation, recall, error);
}
