#include "fs/rotate/replay.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "fs/bucket/bucket.h"
#include "fs/rotate/contents.h"
#include "fs/rotate/edit.h"
#include "fs/rotate/metadata.h"
#include "fs/upkeep/upkeep.h"
#include "fs/volume/commit.h"

/* The progress is recorded after this much work. Recording it makes the reading and the writing wait for each
 * other, and a kill costs all the work since it was last recorded. */
#define DEFAULT_SAVE_INTERVAL (256 * DFS_MIB)

struct replay {
    struct dfs_rotation_job *job;
    struct dfs_upkeep upkeep;
    struct dfs_trees new;
    struct dfs_donors donors;
    struct dfs_contents contents;
    struct dfs_tree tree, base;

    struct dfs_position resume_at; /* What comes before it is only surveyed, to learn of the donors. */
    uint64_t saved_work;
};

static int deliver(void *context, const struct dfs_pump_range *range, uint8_t *const bytes[])
{
    struct replay *replay = context;
    replay->job->result->copied_bytes += range->len;
    return dfs_contents_write(replay->contents.new, range, bytes[0]);
}

static int save(struct dfs_rotation_job *job, struct dfs_position next)
{
    job->record.next = next;
    return dfs_rotation_record_save(job->rotation->new.storage, job->rotation->new.identity, &job->record);
}

/* All before `next` has been begun. Shows the progress, waits for a bucket that is behind, and records the
 * progress if that is due. */
static int reach(struct replay *replay, struct dfs_position next)
{
    struct dfs_rotation_job *job = replay->job;
    uint64_t interval = job->rotation->save_interval ? job->rotation->save_interval : DEFAULT_SAVE_INTERVAL;
    dfs_rotation_show(job, "copy", job->record.work_done, job->record.work_total);
    struct dfs_bucket *bucket = dfs_bucket_of(job->rotation->new.storage);
    int err = bucket ? dfs_bucket_admit(bucket) : 0;
    if (err || job->record.work_done - replay->saved_work < interval)
        return err;
    replay->saved_work = job->record.work_done;
    err = dfs_pump_flush(replay->contents.pump);
    if (!err)
        err = dfs_volume_commit(replay->new.volume, DFS_COMMIT_QUICK);
    return err ? err : save(job, next);
}

static int replay_window(void *context, uint64_t window)
{
    struct replay *replay = context;
    struct dfs_contents *contents = &replay->contents;
    struct dfs_position here = {contents->index, contents->file.inode.ino, window};
    int err = dfs_contents_survey(contents, window);
    if (err || dfs_position_is_before(here, replay->resume_at))
        return err;
    if ((err = dfs_contents_replay(&replay->job->record.work_done, contents)))
        return err;
    here.window++;
    return reach(replay, here);
}

/* A new inode waits in the pump, just ahead of its contents. If it were added at once, a commit would often
 * come between the two. Its page would then be stored twice, and the next snapshot would keep both for
 * good. */
static int put_inode(struct replay *replay, const struct dfs_inode_change *change)
{
    if (change->continues)
        return dfs_edit_put_inode(change->new, &change->inode, S_ISREG(change->inode.mode));
    return dfs_pump_add(replay->contents.pump, &replay->tree.fs,
                        &(struct dfs_pump_range){.inode = change->inode});
}

static int replay_file(struct replay *replay, const struct dfs_inode_change *change, struct dfs_spans windows,
                       bool done)
{
    struct dfs_contents *contents = &replay->contents;
    int has_chunks = done ? 0 : dfs_edit_has_chunks(change->new, change->inode.ino);
    if (has_chunks < 0)
        return has_chunks;
    contents->has_chunks = has_chunks;
    contents->file = (struct dfs_version){replay->tree.fs, change->inode};
    contents->base =
        change->continues ? (struct dfs_version){replay->base.fs, change->was} : (struct dfs_version){0};
    int err = dfs_spans_each_window(windows, &contents->file, &contents->base, replay_window, replay);
    if (err || done || change->inode.size >= contents->base.inode.size)
        return err;
    return dfs_edit_put_inode(change->new, &change->inode, false);
}

static int replay_inode(void *context, const struct dfs_scope_item *changed)
{
    struct replay *replay = context;
    struct dfs_contents *contents = &replay->contents;
    struct dfs_inode_change change = {.new = contents->new, .tree = &replay->tree, .base = &replay->base};
    int err = dfs_tree_inode(&change.inode, &replay->tree, changed->ino);
    if (err || (err = dfs_tree_inode(&change.was, &replay->base, changed->ino)))
        return err;
    change.continues = dfs_inode_continues(&change.was, &change.inode);
    struct dfs_scope_item item = change.continues ? *changed : dfs_scope_whole_item(changed->ino);
    struct dfs_position first = {contents->index, item.ino, 0}, next = {contents->index, item.ino + 1, 0};
    bool begun = dfs_position_is_before(first, replay->resume_at);
    bool done = !dfs_position_is_before(replay->resume_at, next);

    if (!begun && change.was.mode && !change.continues)
        err = dfs_edit_delete_inode(change.new, item.ino);
    if (!err && !done && change.inode.mode)
        err = put_inode(replay, &change);
    if (!err && !begun)
        err = dfs_metadata_replay(&change, item.cookies);
    if (!err && S_ISREG(change.inode.mode))
        err = replay_file(replay, &change, item.windows, done);
    if (err || done)
        return err;
    replay->job->record.work_done += change.inode.mode && !change.continues ? DFS_INODE_WORK : 0;
    return reach(replay, next);
}

static int finish_tree(struct replay *replay, size_t index, struct dfs_error *error)
{
    const struct dfs_snapshot *model = dfs_trees_snapshot(&replay->job->old, index);
    int err = dfs_pump_flush(replay->contents.pump);
    if (!err)
        err = dfs_edit_set_counters(replay->contents.new, &replay->tree.fs->nodes.counters);
    if (err || !model)
        return err;
    struct dfs_snapshot made;
    struct dfs_error why;
    err = dfs_snapshot_create_dated(&made, replay->new.volume, model->name, model->time, &why);
    if (err == -EMLINK)
        dfs_error_set(error, "the new volume cannot take all the snapshots; delete some from the old volume, "
                             "delete the new volume, and start again");
    return err ? err : dfs_array_push(&replay->new.snapshots, &made);
}

static int replay_trees(struct replay *replay, struct dfs_error *error)
{
    struct dfs_rotation_job *job = replay->job;
    int err = 0;
    for (size_t index = 0; !err && index < dfs_trees_count(&job->old); index++) {
        dfs_tree_close(&replay->base);
        replay->base = replay->tree;
        replay->contents.index = index;
        struct dfs_scope scope = {0};
        err = dfs_tree_open(&replay->tree, &job->old, index);
        if (!err)
            err = dfs_scope_add(&scope, &replay->tree, &replay->base, job->rotation->max_changed_pages);
        if (!err)
            err = dfs_scope_each(&scope, &replay->tree, &replay->base, replay_inode, replay);
        free(scope.spans.items);
        dfs_donors_close(&replay->donors);
        if (!err && index >= replay->resume_at.tree)
            err = finish_tree(replay, index, error);
    }
    return err;
}

/* The snapshots that the new volume has are finished, whether or not the record knows of them. */
static int find_where_to_resume(struct replay *replay, struct dfs_error *error)
{
    struct dfs_position recorded = replay->job->record.next, shown = {replay->new.snapshots.count, 0, 0};
    if (shown.tree < recorded.tree || shown.tree >= dfs_trees_count(&replay->job->old))
        return dfs_fail(
            error, -EPROTO,
            "the unfinished volume does not have the snapshots that were copied to it; delete it, "
            "and start again");
    replay->resume_at = shown.tree > recorded.tree ? shown : recorded;
    replay->saved_work = replay->job->record.work_done;
    return 0;
}

static int run(struct replay *replay, struct dfs_volume *volume, struct dfs_error *error)
{
    replay->donors.old_trees = &replay->job->old;
    replay->donors.new_trees = &replay->new;
    replay->contents.new = dfs_volume_fs(volume);
    replay->contents.donors = &replay->donors;
    int err = dfs_trees_list(&replay->new, volume);
    if (!err)
        err = find_where_to_resume(replay, error);
    if (!err)
        err = dfs_upkeep_start(&replay->upkeep);
    if (!err)
        err = dfs_pump_new(&replay->contents.pump, 1, deliver, replay);
    if (!err && (err = replay_trees(replay, error)))
        replay->job->old_failed = dfs_pump_failed_side(replay->contents.pump) == 0;
    dfs_pump_free(replay->contents.pump);
    dfs_donors_clear(&replay->donors);
    dfs_tree_close(&replay->tree);
    dfs_tree_close(&replay->base);
    free(replay->new.snapshots.items);
    return err;
}

static int open_new(struct dfs_volume **volume, const struct dfs_rotation *rotation, struct dfs_error *error)
{
    struct dfs_volume_options options = {.engine = rotation->engine, .sizes = rotation->sizes};
    int err = dfs_volume_open(volume, rotation->new.storage, rotation->new.identity, &options, NULL);
    if (err == -ENOLINK || err == -ENXIO || err == -ENOTUNIQ || err == -EUCLEAN)
        return dfs_fail(error, -EPROTO, "the unfinished volume is damaged; delete it, and start again");
    return err;
}

int dfs_replay(struct dfs_rotation_job *job, struct dfs_error *error)
{
    struct dfs_volume *volume;
    struct replay *replay = calloc(1, sizeof *replay);
    int err = replay ? open_new(&volume, job->rotation, error) : -ENOMEM;
    if (!err) {
        replay->job = job;
        dfs_upkeep_init(&replay->upkeep, volume);
        /* Moving a chunk out of a snapshot's segment would store it twice. */
        replay->upkeep.cleaner.spares_pinned = true;
        if ((err = run(replay, volume, error)))
            dfs_upkeep_abandon(&replay->upkeep);
        else
            err = dfs_upkeep_close(&replay->upkeep);
    }
    free(replay);
    return err ? err : save(job, (struct dfs_position){dfs_trees_count(&job->old), 0, 0});
}
