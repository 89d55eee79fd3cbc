/* The order of a copy's steps. */
#include <stdlib.h>
#include <string.h>

#include "fs/log/folder.h"
#include "fs/pages/head.h"
#include "fs/replica/admit.h"
#include "fs/replica/deliver.h"
#include "fs/replica/prune.h"

enum { MAX_ROT_LEN = 1 << 20 };

/* The header with the higher serial wins, whichever side has it, or a password that was removed would work
 * again. Of the destination's two copies the worse is replaced first, so that a crash always leaves a sound
 * one. */
static int carry_header(struct dfs_copy_job *job)
{
    const struct dfs_headers *theirs = &job->source->edition->headers, *ours = &job->old.headers;
    uint64_t serial = job->first ? 0 : dfs_headers_best(ours)->serial;
    bool keep = serial > dfs_headers_best(theirs)->serial;
    const uint8_t *bytes = keep ? ours->copies[ours->best].bytes : theirs->copies[theirs->best].bytes;
    if (keep)
        dfs_copy_warn(job,
                      "%s: its keys were changed more recently than those of %s, so they were not replaced",
                      job->dest->name, job->source->name);
    for (unsigned turn = 0; turn < DFS_HEADER_COPIES; turn++) {
        unsigned copy = turn ? ours->best : !ours->best;
        const char *name = theirs->copies[copy].name;
        if (!job->first && !ours->copies[copy].err &&
            memcmp(ours->copies[copy].bytes, bytes, DFS_HEADER_LEN) == 0)
            continue;
        int err = dfs_storage_replace_file(job->dest->storage, name, bytes, DFS_HEADER_LEN);
        if (err)
            return dfs_copy_dest_failed(job, err, name);
        job->result->keys_copied = serial < dfs_headers_best(theirs)->serial;
        job->result->keys_replaced = job->result->keys_copied && !job->first;
    }
    return 0;
}

static void note_known_damage(struct dfs_copy_job *job)
{
    const struct dfs_edition *edition = job->source->edition;
    const struct dfs_header_copy *other = &edition->headers.copies[!edition->headers.best];
    if (other->state == DFS_COPY_UNREADABLE)
        dfs_copy_warn(job, "%s/%s: %s; its other copy is used instead", job->source->name, other->name,
                      strerror(-other->err));
    else if (other->state != DFS_COPY_GOOD && other->state != DFS_COPY_STALE)
        dfs_copy_damage(job, DFS_HARM_SPARE, other->err ? other->err : -EBADMSG, other->name);
    if (edition->sound_heads < DFS_HEAD_COPIES)
        dfs_copy_damage(job, DFS_HARM_SPARE, -EBADMSG, "head or head.bak");
    job->harmed |= job->source->damaged;
    job->result->source_damaged |= job->source->damaged;
}

static int recall_suspects(struct dfs_copy_job *job)
{
    if (!job->incoming)
        return 0;
    job->suspects.items = malloc(MAX_ROT_LEN);
    ssize_t len = job->suspects.items ? dfs_storage_read_file(job->dest->storage, job->suspects.items,
                                                              MAX_ROT_LEN, DFS_ROT_FILE)
                                      : -ENOMEM;
    job->suspects.count = len < 0 ? 0 : len;
    return len >= 0 || len == -ENOENT ? 0 : dfs_copy_dest_failed(job, (int)len, DFS_ROT_FILE);
}

static int record_suspects(struct dfs_copy_job *job)
{
    struct dfs_storage *storage = job->dest->storage;
    int err = job->rot.count ? dfs_storage_replace_file(storage, DFS_ROT_FILE, job->rot.items, job->rot.count)
              : job->suspects.count ? dfs_storage_remove(storage, DFS_ROT_FILE)
                                    : 0;
    return dfs_copy_dest_failed(job, err, DFS_ROT_FILE);
}

static void survey_one(struct dfs_copy_job *job, void *deliveries, size_t index)
{
    dfs_delivery_survey((struct dfs_delivery *)deliveries + index, job);
    dfs_copy_advance(job, 1);
}

static int add_deliveries(struct dfs_array *deliveries, const struct dfs_array *rows,
                          enum dfs_segment_kind kind)
{
    int err = 0;
    for (size_t i = 0; !err && i < rows->count; i++) {
        const struct dfs_manifest_row *row = (struct dfs_manifest_row *)rows->items + i;
        if (row->data == (kind == DFS_DATA))
            err = dfs_array_push(
                deliveries, (&(struct dfs_delivery){.file = {row->id, kind}, .finished = row->finished}));
    }
    return err;
}

/* Lists the files that need more than a glance, with the data first. */
static int plan(struct dfs_array *deliveries, struct dfs_copy_job *job)
{
    static const enum dfs_segment_kind order[] = {DFS_DATA, DFS_TWIN_A, DFS_TWIN_B};
    int err = 0;
    for (size_t i = 0; !err && i < DFS_COUNT(order); i++)
        err = add_deliveries(deliveries, &job->source->edition->manifest.rows, order[i]);
    if (err)
        return dfs_copy_dest_failed(job, err, NULL);
    struct dfs_delivery *all = deliveries->items;
    err = dfs_copy_for_each(job, "comparing", deliveries->count, deliveries->count, survey_one, all);
    size_t left = 0;
    for (size_t i = 0; i < deliveries->count; i++) {
        if (!all[i].settled)
            all[left++] = all[i];
    }
    deliveries->count = left;
    return err;
}

/* Calls `act` once for each run of deliveries that share a folder. */
static int for_each_folder(struct dfs_copy_job *job, const struct dfs_array *deliveries,
                           int (*act)(struct dfs_storage *storage, const char *folder))
{
    struct dfs_path last = {""};
    for (size_t i = 0; i < deliveries->count; i++) {
        const struct dfs_segment_file *file = &((struct dfs_delivery *)deliveries->items)[i].file;
        struct dfs_path folder = dfs_segment_folder(file->id, file->kind);
        int err = strcmp(folder.text, last.text) ? act(job->dest->storage, folder.text) : 0;
        if (err)
            return dfs_copy_dest_failed(job, err, folder.text);
        last = folder;
    }
    return 0;
}

static int make_folder(struct dfs_storage *storage, const char *folder)
{
    return dfs_storage_ensure_dir(storage, folder, strchr(folder, '/') ? "data" : ".");
}

static int prepare(struct dfs_copy_job *job, const struct dfs_array *deliveries)
{
    struct dfs_storage *storage = job->dest->storage;
    int err = dfs_incoming_begin(storage);
    if (!err)
        err = dfs_incoming_drop_drafts(storage);
    if (!err)
        err = dfs_storage_ensure_file(storage, DFS_LOCK_FILE);
    if (!err)
        err = make_folder(storage, "data");
    return err ? dfs_copy_dest_failed(job, err, NULL) : for_each_folder(job, deliveries, make_folder);
}

static void deliver_one(struct dfs_copy_job *job, void *deliveries, size_t index)
{
    dfs_delivery_make((struct dfs_delivery *)deliveries + index, job);
}

static int deliver(struct dfs_copy_job *job, const struct dfs_array *deliveries)
{
    uint64_t total = 0;
    for (size_t i = 0; i < deliveries->count; i++)
        total += dfs_delivery_cost((struct dfs_delivery *)deliveries->items + i, job);
    return dfs_copy_for_each(job, "copying", total, deliveries->count, deliver_one, deliveries->items);
}

static int unstage(struct dfs_copy_job *job, const struct dfs_array *deliveries)
{
    struct dfs_storage *storage = job->dest->storage;
    int err = 0;
    for (size_t i = 0; !err && i < deliveries->count; i++) {
        const struct dfs_delivery *delivery = (struct dfs_delivery *)deliveries->items + i;
        struct dfs_stored ready = dfs_stored_at(storage, delivery->file, DFS_READY_SUFFIX);
        struct dfs_stored named = dfs_stored_at(storage, delivery->file, "");
        if (delivery->staged)
            err =
                dfs_copy_dest_failed(job, storage->ops->rename(storage, ready.path, named.path), named.path);
    }
    return err;
}

static bool heads_are_current(const struct dfs_copy_job *job)
{
    return job->same_commit && job->old.current_heads == DFS_HEAD_COPIES;
}

/* A copy that was killed may have left names that are not durable, of files which this one found in place. So
 * every folder of the commit is synced. */
static int sync_folders(struct dfs_copy_job *job)
{
    struct dfs_storage *storage = job->dest->storage;
    struct dfs_array all = {0};
    int err =
        dfs_copy_dest_failed(job, add_deliveries(&all, &job->source->edition->manifest.rows, DFS_DATA), NULL);
    if (!err)
        err = for_each_folder(job, &all, storage->ops->sync_dir);
    free(all.items);
    return err ? err : dfs_copy_dest_failed(job, storage->ops->sync_dir(storage, "meta"), "meta");
}

/* The first head's rename is the moment at which the destination changes its commit. Until it has a header,
 * the folder of a first copy does not pass for a volume. */
static int publish(struct dfs_copy_job *job, const struct dfs_array *deliveries)
{
    int err = dfs_prune_remember(job);
    if (!err)
        err = unstage(job, deliveries);
    if (!err)
        err = sync_folders(job);
    if (!err && !heads_are_current(job))
        err = dfs_copy_dest_failed(job, dfs_head_store(job->dest->storage, &job->source->edition->head),
                                   "head");
    return err || !job->first ? err : carry_header(job);
}

static int update(struct dfs_copy_job *job, const struct dfs_array *deliveries)
{
    struct dfs_storage *storage = job->dest->storage;
    /* A copy that was killed may have renamed a header, or removed `incoming`, without syncing the folder. */
    if (!deliveries->count && heads_are_current(job) && !job->incoming) {
        int err = dfs_copy_dest_failed(job, storage->ops->sync_dir(storage, "."), NULL);
        job->result->current = !err;
        return err;
    }
    int err = prepare(job, deliveries);
    if (!err)
        err = deliver(job, deliveries);
    if (!err)
        err = record_suspects(job);
    if (err || job->incomplete || (err = publish(job, deliveries)))
        return err;
    job->result->current = true;
    return dfs_prune(job);
}

static int conclude(struct dfs_copy_job *job)
{
    struct dfs_copy_result *result = job->result;
    const char *source = job->source->name, *dest = job->dest->name;
    if (job->harmed)
        return dfs_copy_stop(
            job, DFS_OUTCOME_DAMAGED, -EBADMSG,
            "%s: it is damaged, so %s %s, and nothing was deleted there; run dynafs-fsck on it", source, dest,
            result->current ? "was updated, but is verified only by checksums" : "was not updated");
    if (result->source_damaged)
        dfs_copy_warn(
            job,
            "%s is complete, but nothing will be deleted from it until you run dynafs-fsck --repair on %s",
            dest, source);
    bool changed = !job->same_commit || result->sent_files || result->keys_copied;
    result->outcome = changed ? DFS_OUTCOME_COPIED : DFS_OUTCOME_UNCHANGED;
    return 0;
}

int dfs_copy(struct dfs_copy_result *result, const struct dfs_copy_source *source,
             const struct dfs_copy_dest *dest, const struct dfs_copy_options *options,
             struct dfs_error *error)
{
    *result = (struct dfs_copy_result){0};
    struct dfs_copy_job job = {.source = source,
                               .dest = dest,
                               .options = options,
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .result = result,
                               .error = error};
    struct dfs_array deliveries = {0};
    int err = dfs_copy_admit(&job);
    /* A change of keys gets there even if damage keeps the commit from it. */
    if (!err && !job.first)
        err = carry_header(&job);
    if (!err) {
        note_known_damage(&job);
        err = recall_suspects(&job);
    }
    if (!err)
        err = plan(&deliveries, &job);
    if (!err)
        err = update(&job, &deliveries);
    if (!err)
        err = conclude(&job);
    free(deliveries.items);
    free(job.suspects.items);
    free(job.rot.items);
    dfs_edition_free(&job.old);
    pthread_mutex_destroy(&job.lock);
    return err;
}
