#include "fs/replica/deliver.h"

#include <string.h>

static struct dfs_stored in_source(const struct dfs_copy_job *job, struct dfs_segment_file file)
{
    return dfs_stored_at(job->source->storage, file, "");
}

static struct dfs_stored in_dest(const struct dfs_delivery *delivery, const struct dfs_copy_job *job)
{
    return dfs_stored_at(job->dest->storage, delivery->file, delivery->staged ? DFS_READY_SUFFIX : "");
}

static struct dfs_segment_file twin_of(struct dfs_segment_file file)
{
    return (struct dfs_segment_file){file.id, file.kind == DFS_TWIN_A ? DFS_TWIN_B : DFS_TWIN_A};
}

static bool look_alike(const struct dfs_delivery *delivery)
{
    const struct dfs_file_glance *source = &delivery->source, *dest = &delivery->dest;
    return !source->err && !dest->err && source->len == dest->len &&
           memcmp(source->end, dest->end, sizeof dest->end) == 0 &&
           (!delivery->finished || dfs_checksum_is_trailer(dest->end));
}

/* Is the source's file to be read even if the destination has it? */
static bool is_suspect(const struct dfs_delivery *delivery, const struct dfs_copy_job *job)
{
    struct dfs_path path = dfs_segment_path(delivery->file.id, delivery->file.kind);
    return job->options->verify || (job->suspects.count && memmem(job->suspects.items, job->suspects.count,
                                                                  path.text, strlen(path.text)));
}

void dfs_delivery_survey(struct dfs_delivery *delivery, struct dfs_copy_job *job)
{
    struct dfs_segment_file file = delivery->file;
    struct dfs_stored source = in_source(job, file), dest = in_dest(delivery, job);
    delivery->listed = dfs_manifest_find(&job->old.manifest.rows, file.id, file.kind == DFS_DATA);
    delivery->source = dfs_stored_glance(&source);
    delivery->dest = dfs_stored_glance(&dest);
    delivery->staged = file.kind != DFS_DATA && !delivery->listed && delivery->dest.err == -ENOENT;
    if (delivery->staged) {
        dest = in_dest(delivery, job);
        delivery->dest = dfs_stored_glance(&dest);
    }
    delivery->settled = delivery->listed && look_alike(delivery) && !is_suspect(delivery, job);
}

uint64_t dfs_delivery_cost(const struct dfs_delivery *delivery, const struct dfs_copy_job *job)
{
    return delivery->source.len * (look_alike(delivery) && is_suspect(delivery, job) ? 2 : 1);
}

static int send(const struct dfs_delivery *delivery, struct dfs_copy_job *job, struct dfs_stored from)
{
    return dfs_stored_send(job, &from,
                           dfs_stored_at(job->dest->storage, delivery->file, DFS_DRAFT_SUFFIX).path,
                           in_dest(delivery, job).path, delivery->finished);
}

/* An error that may pass is no damage, and ends the copy. Where a twin has made up for it, the file gets
 * another try, so that a bad sector in one twin does not stand in the way of a backup. */
static void blame_source(const struct dfs_delivery *delivery, struct dfs_copy_job *job, enum dfs_harm harm,
                         int err)
{
    struct dfs_path path = dfs_segment_path(delivery->file.id, delivery->file.kind);
    if (!err || dfs_copy_advance(job, 0))
        return;
    if (harm == DFS_HARM_SPARE && !dfs_is_loss(err))
        err = dfs_segment_verify(job->source->storage, &delivery->file);
    if (harm == DFS_HARM_SPARE ? dfs_is_file_fault(err) : dfs_is_loss(err) || err == -EILSEQ)
        dfs_copy_damage(job, harm, err, path.text);
    else
        dfs_copy_source_failed(job, err, path.text);
}

/* The destination's file is sound, so all that is left is to judge the source's. */
static void judge_source(const struct dfs_delivery *delivery, struct dfs_copy_job *job)
{
    if (look_alike(delivery) && !is_suspect(delivery, job))
        return;
    struct dfs_stored own = in_source(job, delivery->file), twin = in_source(job, twin_of(delivery->file));
    int err = dfs_stored_verify(job, &own);
    bool spare = err && delivery->file.kind != DFS_DATA && dfs_stored_verify(job, &twin) == 0;
    blame_source(delivery, job, spare ? DFS_HARM_SPARE : DFS_HARM_LOST, err);
}

/* Only bytes that pass their checksum replace anything, so a file of the destination that the disk will not
 * read can safely be taken for a bad one. */
static void deliver_finished(const struct dfs_delivery *delivery, struct dfs_copy_job *job)
{
    struct dfs_stored dest = in_dest(delivery, job);
    if (!delivery->dest.err && dfs_stored_verify(job, &dest) == 0) {
        judge_source(delivery, job);
        return;
    }
    int err = send(delivery, job, in_source(job, delivery->file));
    enum dfs_harm harm = DFS_HARM_BLOCKING;
    if (err && delivery->file.kind != DFS_DATA && !dfs_copy_advance(job, 0)) {
        struct dfs_segment_file twin = twin_of(delivery->file);
        int twin_err = send(delivery, job, in_source(job, twin));
        if (!twin_err)
            harm = DFS_HARM_SPARE;
        else if (!dfs_is_loss(twin_err))
            err = twin_err;
        else if (send(delivery, job, dfs_stored_at(job->dest->storage, twin, "")) == 0)
            harm = DFS_HARM_LOST;
    }
    blame_source(delivery, job, harm, err);
}

/* With no checksum to say which of two files is right, one that the destination's commit has is replaced only
 * by one that continues it. */
static int reconcile(const struct dfs_delivery *delivery, struct dfs_copy_job *job, struct dfs_stored from,
                     uint64_t len)
{
    struct dfs_stored dest = in_dest(delivery, job);
    int err = dfs_stored_compare(&from, &dest, dfs_min(len, delivery->dest.len));
    if (err && err != -EILSEQ)
        return err;
    if (!err && len == delivery->dest.len)
        return 0;
    if (!delivery->listed || (!err && len > delivery->dest.len))
        return send(delivery, job, from);
    if (!err) {
        blame_source(delivery, job, DFS_HARM_LOST, -ENODATA);
        return 0;
    }
    /* A repair gives up on the checksum of a rotten file, but the other side's file may still pass it. */
    int dest_err = dfs_stored_verify(job, &dest);
    if (!dest_err)
        return 0;
    int source_err = dfs_stored_verify(job, &from);
    if (!source_err)
        return dfs_stored_send(job, &from,
                               dfs_stored_at(job->dest->storage, delivery->file, DFS_DRAFT_SUFFIX).path,
                               dest.path, true);
    if (!dfs_is_loss(dest_err))
        dfs_copy_dest_failed(job, dest_err, dest.path);
    else
        blame_source(delivery, job, DFS_HARM_LOST, dfs_is_loss(source_err) ? err : source_err);
    return 0;
}

/* A repair gives up on the checksum of a rotten data segment, but cannot move what snapshots need out of it.
 * Only the key tells whether they have lost anything, so the file is sent, and counts as damage that once. */
static int send_unfinished(const struct dfs_delivery *delivery, struct dfs_copy_job *job,
                           struct dfs_stored from)
{
    int err = send(delivery, job, from);
    if (err || delivery->file.kind != DFS_DATA || !dfs_checksum_is_trailer(delivery->source.end))
        return err;
    blame_source(delivery, job, DFS_HARM_SENT, dfs_stored_verify(job, &from));
    return 0;
}

/* A crash may have left twins of different lengths, or only one. */
static void deliver_unfinished(const struct dfs_delivery *delivery, struct dfs_copy_job *job)
{
    struct dfs_stored from = in_source(job, delivery->file);
    struct dfs_file_glance glance = delivery->source;
    if (glance.err == -ENOENT && delivery->file.kind != DFS_DATA) {
        from = in_source(job, twin_of(delivery->file));
        glance = dfs_stored_glance(&from);
    }
    int dest_err = delivery->dest.err;
    if (dest_err && !dfs_is_loss(dest_err))
        dfs_copy_dest_failed(job, dest_err, in_dest(delivery, job).path);
    else if (glance.err)
        blame_source(delivery, job, !dest_err && delivery->listed ? DFS_HARM_LOST : DFS_HARM_BLOCKING,
                     glance.err);
    else
        blame_source(delivery, job, DFS_HARM_BLOCKING,
                     dest_err ? send_unfinished(delivery, job, from)
                              : reconcile(delivery, job, from, glance.len));
}

void dfs_delivery_make(const struct dfs_delivery *delivery, struct dfs_copy_job *job)
{
    (delivery->finished ? deliver_finished : deliver_unfinished)(delivery, job);
}
