#include "fs/replica/admit.h"

#include <stdlib.h>
#include <string.h>

#include "fs/base/address.h"

static int refuse_unsettled(struct dfs_copy_job *job, const char *name, const char *why)
{
    return dfs_copy_stop(job, DFS_OUTCOME_UNSETTLED, -ENOKEY,
                         "%s: %s; unmount it, run dynafs-fsck --repair on it, and copy again", name, why);
}

#define CRASHED                                                                                              \
    "it crashed, or its head files are damaged, so its latest commit cannot be found without the key"

static int admit_source(struct dfs_copy_job *job)
{
    const struct dfs_copy_source *source = job->source;
    const struct dfs_edition *edition = source->edition;
    struct dfs_error why;
    /* A feature that forbids changes may keep something in files that this version would not copy. */
    int err = dfs_header_check_writable(dfs_headers_best(&edition->headers), &why);
    if (err)
        return dfs_copy_stop(job, DFS_OUTCOME_FAILED, err, "%s: %s", source->name, why.text);
    if (edition->head.count)
        return 0;
    if (!dfs_address_is_url(source->name))
        return refuse_unsettled(job, source->name, CRASHED);
    return dfs_copy_stop(job, DFS_OUTCOME_UNSETTLED, -ENOKEY,
                         "%s: it is being written, or it crashed, so its latest commit cannot be found "
                         "without the key; run the copy on the machine that has it mounted, or unmount it "
                         "there, or after a crash run dynafs-fsck --repair on it",
                         source->name);
}

struct contents {
    const char *marker;
    bool ours, another; /* It has the source's `volume-ID`, or some other. */
    bool header, segments, incoming, anything;
};

static int note_name(void *context, const char *name)
{
    struct contents *contents = context;
    bool ours = strcmp(name, contents->marker) == 0;
    contents->ours |= ours;
    contents->another |= !ours && strncmp(name, "volume-", strlen("volume-")) == 0;
    contents->header |= strcmp(name, "header") == 0 || strcmp(name, "header.bak") == 0;
    contents->segments |= strcmp(name, "meta") == 0 || strcmp(name, "data") == 0;
    contents->incoming |= strcmp(name, DFS_INCOMING_FILE) == 0;
    contents->anything |= strcmp(name, DFS_LOST_AND_FOUND) != 0;
    return 0;
}

static const char *dest_noun(const struct dfs_copy_job *job)
{
    return dfs_address_is_url(job->dest->name) ? "path" : "folder";
}

static int refuse_foreign(struct dfs_copy_job *job, const char *what)
{
    return dfs_copy_stop(job, DFS_OUTCOME_FOREIGN, -EEXIST, "%s: %s; copy to a new or empty %s",
                         job->dest->name, what, dest_noun(job));
}

static int read_headers(struct dfs_copy_job *job)
{
    struct dfs_headers *headers = &job->old.headers;
    struct dfs_error why;
    int err = dfs_headers_read(headers, job->dest->storage, &why);
    if (!err && memcmp(dfs_headers_best(headers)->id, dfs_headers_best(&job->source->edition->headers)->id,
                       DFS_VOLUME_ID_LEN) != 0)
        return refuse_foreign(job, "it contains another volume");
    if (err || (err = dfs_header_check_writable(dfs_headers_best(headers), &why)))
        return dfs_copy_stop(job, DFS_OUTCOME_FAILED, err, "%s: %s", job->dest->name, why.text);
    const struct dfs_header_copy *other = &headers->copies[!headers->best];
    if (other->state == DFS_COPY_UNREADABLE)
        return dfs_copy_dest_failed(job, other->err, other->name);
    if (other->state == DFS_COPY_FOREIGN || other->state == DFS_COPY_UNSUPPORTED)
        return refuse_unsettled(job, job->dest->name,
                                "a copy of its header belongs to another volume, or to a newer dynafs");
    return 0;
}

/* A first copy writes the header last, and only while `incoming` is there. A volume that has lost its header
 * may have had a higher serial, so it does not get the source's. */
static int identify(struct dfs_copy_job *job, struct contents *contents)
{
    struct dfs_storage *storage = job->dest->storage;
    *contents = (struct contents){.marker = contents->marker};
    int err = dfs_copy_dest_failed(job, storage->ops->list(storage, ".", note_name, contents), NULL);
    if (err)
        return err;
    job->incoming = contents->incoming;
    job->first = !contents->header && (contents->incoming || !(contents->ours && contents->segments));
    if (!job->first)
        return read_headers(job);
    if (contents->another)
        return refuse_foreign(job, "it contains part of another volume");
    return contents->anything && !contents->ours ? refuse_foreign(job, "it is neither empty nor a volume")
                                                 : 0;
}

static int claim_storage(struct dfs_copy_job *job, struct contents *contents)
{
    struct dfs_error why;
    int err = job->dest->claim(job->dest->context, &why);
    if (!err)
        return identify(job, contents);
    enum dfs_copy_outcome outcome = err == -EBUSY       ? DFS_OUTCOME_BUSY
                                    : err == -ENOTEMPTY ? DFS_OUTCOME_FOREIGN
                                    : err == -ENOTUNIQ  ? DFS_OUTCOME_DIVERGED
                                                        : DFS_OUTCOME_FAILED;
    return dfs_copy_stop(job, outcome, err, "%s: %s", job->dest->name, why.text);
}

/* Keeps other copies out by locking the volume's marker file. The folder is identified first, so that the
 * marker is made in no other volume's folder, and again under the lock, since another copy may have changed
 * it. */
static int claim(struct dfs_copy_job *job)
{
    const struct dfs_copy_dest *dest = job->dest;
    char marker[DFS_MARKER_NAME_LEN];
    dfs_headers_marker_name(marker, dfs_headers_best(&job->source->edition->headers));
    struct contents contents = {.marker = marker};
    int err = identify(job, &contents);
    if (err || (dest->claim && (err = claim_storage(job, &contents))))
        return err;
    err = contents.ours ? 0 : dfs_storage_ensure_file(dest->storage, marker);
    if (!err)
        err = dest->exclude_copies(dest->storage, marker);
    if (err == -EBUSY)
        return dfs_copy_stop(job, DFS_OUTCOME_BUSY, err,
                             "%s: another copy into it is under way; wait for that to end", dest->name);
    /* The name is there, so this is how the storage says that it is a FIFO, a folder or the like. */
    if (err == -ENOENT && contents.ours)
        return dfs_copy_stop(job, DFS_OUTCOME_FAILED, err,
                             "%s/%s: it is not a regular file; replace it with an empty one, and copy again",
                             dest->name, marker);
    if (!err && job->first)
        err = dest->storage->ops->sync_dir(dest->storage, ".");
    return err ? dfs_copy_dest_failed(job, err, marker) : identify(job, &contents);
}

static int compare_commits(struct dfs_copy_job *job)
{
    const char *dest = job->dest->name, *source = job->source->name;
    switch (dfs_kinship_of(&job->old.manifest, &job->source->edition->manifest)) {
    case DFS_KIN_SAME:
        job->same_commit = true;
        return 0;
    case DFS_KIN_OLDER:
        return 0;
    case DFS_KIN_NEWER:
        return dfs_copy_stop(job, DFS_OUTCOME_NEWER, -ESTALE,
                             "%s: it is newer than %s; copy in the other direction, or to a new folder", dest,
                             source);
    case DFS_KIN_NOT_OLDER:
        return dfs_copy_stop(
            job, DFS_OUTCOME_NEWER, -ESTALE,
            "%s: it is newer than %s, or has diverged; copy in the other direction, or to a new folder", dest,
            source);
    case DFS_KIN_UNKNOWN:
        return refuse_unsettled(
            job, source,
            "version 0.1.0 wrote it last, so it cannot be compared with the destination without the key");
    default:
        return dfs_copy_stop(job, DFS_OUTCOME_DIVERGED, -ENOTUNIQ,
                             "%s: it has diverged from %s: each has commits that the other lacks; keep both "
                             "by copying to a new folder",
                             dest, source);
    }
}

static int compare_keys(struct dfs_copy_job *job)
{
    const struct dfs_headers *theirs = &job->source->edition->headers, *ours = &job->old.headers;
    if (dfs_headers_best(theirs)->serial != dfs_headers_best(ours)->serial ||
        memcmp(theirs->copies[theirs->best].bytes, ours->copies[ours->best].bytes, DFS_HEADER_LEN) == 0)
        return 0;
    return dfs_copy_stop(job, DFS_OUTCOME_DIVERGED, -ENOTUNIQ,
                         "%s: its keys have diverged from those of %s, because both were changed; make one "
                         "more change with dynafs-key to the volume whose keys you want to keep",
                         job->dest->name, job->source->name);
}

/* Once `incoming` is there, every segment that the heads do not list may be deleted. One from a writer that
 * the source never knew may be all that is left of a fork. */
static int refuse_strays(struct dfs_copy_job *job)
{
    struct dfs_array files = {0};
    int err = dfs_segment_list_meta(&files, job->dest->storage);
    if (!err)
        err = dfs_segment_list_data(&files, job->dest->storage);
    dfs_copy_dest_failed(job, err, NULL);
    const struct dfs_manifest *manifest = &job->source->edition->manifest;
    for (size_t i = 0; !err && i < files.count; i++) {
        const struct dfs_segment_file *file = (struct dfs_segment_file *)files.items + i;
        bool data = file->kind == DFS_DATA;
        if (!dfs_manifest_find(&manifest->rows, file->id, data) &&
            !dfs_manifest_find(&job->old.manifest.rows, file->id, data) &&
            !dfs_descent_has(manifest, file->id.mount))
            err = dfs_copy_stop(job, DFS_OUTCOME_UNSETTLED, -ENOKEY,
                                "%s: %s may belong to another branch of history; run dynafs-fsck on that "
                                "volume, and if it finds no fork, move the file away and copy again",
                                job->dest->name, dfs_segment_path(file->id, file->kind).text);
    }
    free(files.items);
    return err;
}

int dfs_copy_admit(struct dfs_copy_job *job)
{
    int err = admit_source(job);
    if (err || (err = claim(job)))
        return err;
    if ((err = dfs_edition_read_commit(&job->old, job->dest->storage)))
        return dfs_copy_dest_failed(job, err, NULL);
    if (!job->old.head.count)
        return job->first ? 0 : refuse_unsettled(job, job->dest->name, CRASHED);
    err = compare_commits(job);
    if (!err && !job->first)
        err = compare_keys(job);
    return err || job->incoming ? err : refuse_strays(job);
}
