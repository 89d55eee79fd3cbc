#include "fs/bucket/refresh.h"

#include <inttypes.h>
#include <stdlib.h>

#include "fs/base/clock.h"
#include "fs/bucket/load.h"

/* A reader keeps the files that are gone for the writer's grace and this much more, since sweeps come
 * late. */
#define GONE_MARGIN_MS (UINT64_C(60) * 60 * 1000)

static int load_older(struct dfs_loaded *loaded, struct dfs_requester by, uint64_t number)
{
    struct dfs_array records = {0};
    int err = dfs_load_list(&records, by);
    const struct dfs_listed_record *listed = records.items;
    err = err ? err : -EBADMSG;
    for (size_t i = 0; dfs_is_loss(err) && i < records.count; i++) {
        dfs_loaded_free(loaded);
        if (listed[i].number < number)
            err = dfs_load_record(loaded, by, &listed[i], NULL);
    }
    free(records.items);
    loaded->record.head.number = number;
    if (dfs_is_loss(err))
        return dfs_fail(by.error, -EBADMSG,
                        "every record in the bucket is damaged; restore the volume from a backup");
    return err;
}

static int gone_back(const struct dfs_record_head *known, struct dfs_error *error)
{
    return dfs_fail(error, -ESTALE,
                    "the bucket has gone back from record %" PRIu64
                    ", or contains another volume now; to accept that, mount again with -o accept_older",
                    known->number);
}

/* Returns 1 if it has loaded a record, 2 if that has an older one's files, and 0 if there is no newer one. */
static int load_newer(struct dfs_loaded *loaded, struct dfs_bucket *bucket, struct dfs_requester by,
                      const struct dfs_record_head *known, bool reload)
{
    struct dfs_listed_record newest;
    int err = 0;
    /* A writer with a short grace may delete a record between the listing and the reading. */
    for (uint64_t tried = 0;; tried = newest.number) {
        int list_err = dfs_load_newest(&newest, by);
        if (list_err || newest.number < known->number)
            return list_err ? list_err : gone_back(known, by.error);
        if (newest.number == known->number)
            return 0;
        if (newest.number == tried)
            break;
        dfs_loaded_free(loaded);
        err = dfs_load_record(loaded, by, &newest, reload ? NULL : &known->index);
        if (!dfs_is_loss(err))
            break;
    }
    if (!err)
        return known->number && loaded->record.head.lineage != known->lineage ? gone_back(known, by.error)
                                                                              : 1;
    if (err == -ENOTSUP)
        return dfs_fail(by.error, err, "the bucket was written by a newer dynafs; upgrade to use it");
    if (!dfs_is_loss(err))
        return err;
    if (bucket->options.accept_older && !known->number)
        return (err = load_older(loaded, by, newest.number)) ? err : 2;
    return dfs_fail(by.error, -EBADMSG,
                    "the bucket's newest record, %s, or its index is damaged; restore that object, or give "
                    "-o accept_older to continue from the record before it, which may lack the last changes",
                    dfs_object_key(dfs_record_id(newest.number)).text);
}

static int apply(struct dfs_bucket *bucket, struct dfs_loaded *loaded, bool skipped_damage)
{
    dfs_bucket_lock(bucket);
    int err =
        dfs_bucket_files_apply(&bucket->files, &loaded->record, loaded->has_index ? &loaded->index : NULL);
    bucket->half_applied = err != 0;
    if (!err) {
        dfs_record_free(&bucket->record);
        bucket->record = (struct dfs_record){.head = loaded->record.head, .fences = loaded->record.fences};
        loaded->record.fences = (struct dfs_array){0};
        bucket->skipped_damage = skipped_damage;
    }
    dfs_bucket_unlock(bucket);
    return err;
}

/* Returns -ESTALE if another writer has changed the files. One record beyond this writer's last does not show
 * that: it is either the one that this writer is putting, or a claim that repeats its files. */
static int check_still_writer(struct dfs_bucket *bucket, struct dfs_requester by)
{
    struct dfs_listed_record newest;
    int err = dfs_load_newest(&newest, by);
    dfs_bucket_lock(bucket);
    bool replaced = newest.number > bucket->record.head.number + 1;
    dfs_bucket_unlock(bucket);
    return !err && replaced ? dfs_fail(by.error, -ESTALE, "another writer has taken over the bucket") : err;
}

int dfs_refresh_files(struct dfs_bucket *bucket, enum dfs_patience patience, struct dfs_error *error)
{
    struct dfs_requester by = dfs_bucket_requester(bucket, patience, error);
    struct dfs_loaded loaded = {0};
    pthread_mutex_lock(&bucket->refresh_lock);
    dfs_bucket_lock(bucket);
    struct dfs_record_head known = bucket->record.head;
    bool claimed = bucket->writer.claimed, reload = bucket->half_applied;
    dfs_bucket_unlock(bucket);
    int found = claimed ? check_still_writer(bucket, by) : load_newer(&loaded, bucket, by, &known, reload);
    int err = found > 0 ? apply(bucket, &loaded, found == 2) : found;
    pthread_mutex_unlock(&bucket->refresh_lock);
    dfs_loaded_free(&loaded);
    if (err == -ENOMEM)
        dfs_error_set(error, "out of memory");
    return err ? err : found > 0;
}

/* The retrier knows only of requests that fail. */
static void note_refresh(struct dfs_bucket *bucket, int result, const struct dfs_error *why)
{
    dfs_bucket_lock(bucket);
    if (result >= 0) {
        bucket->stuck_ns = 0;
    } else if (result != -EAGAIN && result != -EACCES && result != -ECANCELED) {
        bucket->stuck = *why;
        bucket->stuck_ns = bucket->stuck_ns ? bucket->stuck_ns : dfs_now_ns();
    }
    dfs_bucket_unlock(bucket);
}

int dfs_bucket_refresh(struct dfs_bucket *bucket, struct dfs_error *error)
{
    struct dfs_error why = {""};
    int moved = bucket->options.unpublished ? 0 : dfs_refresh_files(bucket, DFS_TRY_ONCE, &why);
    note_refresh(bucket, moved, &why);
    if (moved < 0)
        dfs_error_set(error, "%s", why.text);
    if (moved > 0) {
        dfs_bucket_lock(bucket);
        uint64_t now_ms = dfs_now_ns() / DFS_MS, grace_ms = bucket->record.head.grace_ms;
        if (now_ms > GONE_MARGIN_MS && now_ms - GONE_MARGIN_MS > grace_ms)
            dfs_bucket_files_prune(&bucket->files, 0, (now_ms - GONE_MARGIN_MS - grace_ms) * DFS_MS);
        dfs_bucket_unlock(bucket);
    }
    dfs_bucket_report_mark(bucket);
    return moved;
}

struct sized_object {
    struct dfs_object_id id; /* First, for dfs_object_compare(). */
    uint64_t size;
};

static int add_object(void *objects, const struct dfs_listed_object *listed)
{
    struct sized_object object = {.size = listed->size};
    return dfs_object_parse(&object.id, listed->key) ? dfs_array_push(objects, &object) : 0;
}

static uint64_t find_lost_end(const struct dfs_published *contents, const struct dfs_array *objects)
{
    const struct dfs_piece *pieces = contents->pieces.items;
    uint64_t end = 0;
    for (size_t i = 0; i < contents->pieces.count; i++) {
        const struct sized_object *object = objects->count
                                                ? bsearch(&pieces[i].object, objects->items, objects->count,
                                                          sizeof *object, dfs_object_compare)
                                                : NULL;
        end += pieces[i].len;
        if (!object || object->size < (uint64_t)pieces[i].off + pieces[i].len)
            return end;
    }
    return 0;
}

int dfs_refresh_audit(struct dfs_bucket *bucket, struct dfs_error *error)
{
    struct dfs_requester by = dfs_bucket_requester(bucket, DFS_TRY_BRIEFLY, error);
    struct dfs_array objects = {0};
    int err = dfs_remote_walk(by, DFS_OBJECTS_PREFIX, DFS_MAX_PAGE_OBJECTS, add_object, &objects);
    if (!err)
        err = dfs_remote_walk(by, DFS_RECORDS_PREFIX, DFS_MAX_PAGE_OBJECTS, add_object, &objects);
    dfs_array_sort(&objects, sizeof(struct sized_object), dfs_object_compare);
    dfs_bucket_lock(bucket);
    for (struct dfs_cell *cell = NULL; !err && (cell = dfs_table_next(&bucket->files.by_id, cell));) {
        struct dfs_bucket_file *file = cell->item;
        file->lost_end = find_lost_end(&file->published, &objects);
    }
    dfs_bucket_unlock(bucket);
    free(objects.items);
    return err;
}
