#include "fs/bucket/sweep.h"

#include <stdlib.h>

#include "fs/base/clock.h"
#include "fs/bucket/load.h"
#include "fs/bucket/threads.h"
#include "kernels/bytes.h"

enum {
    DELETERS = 8,
    SWEEPS_PER_GRACE = 4,
    MIN_PAUSE_MS = 1000,
    MAX_PAUSE_MS = 6 * 60 * 60 * 1000,
};

struct sweep {
    struct dfs_bucket *bucket;
    struct dfs_requester by;
    struct dfs_record_head last; /* This writer's, when the sweep began. */
    struct dfs_array records;    /* struct dfs_listed_record, newest first. */
    struct dfs_record_head horizon;
    struct dfs_array needed, garbage; /* struct dfs_object_id */
    pthread_mutex_t error_lock;
};

static int need_index(struct sweep *sweep, const struct dfs_record_head *head)
{
    int err = 0;
    for (unsigned copy = 0; !err && head->index_len && copy < DFS_INDEX_COPIES; copy++)
        err = dfs_array_push(&sweep->needed,
                             (&(struct dfs_object_id){head->index.claim, head->index.count + copy}));
    return err;
}

static int need_what_is_named(struct sweep *sweep, const struct dfs_loaded *loaded)
{
    struct dfs_bucket_files files = {0};
    int err = dfs_bucket_files_apply(&files, &loaded->record, &loaded->index);
    if (!err)
        err = dfs_bucket_files_objects(&sweep->needed, &files);
    dfs_bucket_files_destroy(&files);
    return err ? err : need_index(sweep, &loaded->record.head);
}

/* Spares the writer's current files, its index and the fences. A true horizon protects all but the fences
 * already. But records are not authenticated, and a wrong one must not make a writer delete its own files. */
static int need_what_is_current(struct sweep *sweep)
{
    struct dfs_bucket *bucket = sweep->bucket;
    const struct dfs_array *fences = &bucket->record.fences;
    dfs_bucket_lock(bucket);
    int err = dfs_bucket_files_objects(&sweep->needed, &bucket->files);
    if (!err)
        err = need_index(sweep, &bucket->record.head);
    for (size_t i = 0; !err && i < fences->count; i++)
        err = dfs_array_push(&sweep->needed, (&(struct dfs_object_id){((uint64_t *)fences->items)[i], 0}));
    dfs_bucket_unlock(bucket);
    return err;
}

static bool is_ripe(const struct sweep *sweep, const struct dfs_listed_record *record)
{
    return record->age_ms >= sweep->bucket->options.grace_ms;
}

/* Finds the horizon that sweep.h defines, passing over damaged records. It leaves the horizon's number 0 if
 * there is none, or if that one has been swept already. */
static int find_horizon(struct sweep *sweep)
{
    const struct dfs_listed_record *records = sweep->records.items;
    for (size_t i = 0; i + 1 < sweep->records.count && records[i].number > sweep->bucket->swept; i++) {
        if (records[i].number >= sweep->last.number || !is_ripe(sweep, &records[i]))
            continue;
        struct dfs_loaded loaded = {0};
        int err = dfs_load_record(&loaded, sweep->by, &records[i], NULL);
        const struct dfs_record_head *head = &loaded.record.head;
        if (!err && (head->lineage != sweep->last.lineage ||
                     dfs_object_compare(&head->floor, &sweep->last.floor) > 0))
            err = -EBADMSG;
        if (!err && !(err = need_what_is_named(sweep, &loaded)))
            sweep->horizon = *head;
        dfs_loaded_free(&loaded);
        if (!dfs_is_loss(err))
            return err;
    }
    return 0;
}

static int judge_object(void *context, const struct dfs_listed_object *object)
{
    struct sweep *sweep = context;
    struct dfs_object_id id;
    bool garbage = dfs_object_parse(&id, object->key) && dfs_object_compare(&id, &sweep->horizon.floor) < 0 &&
                   !dfs_object_listed(&sweep->needed, id);
    return garbage ? dfs_array_push(&sweep->garbage, &id) : 0;
}

static int judge_records(struct sweep *sweep)
{
    const struct dfs_listed_record *records = sweep->records.items;
    int err = 0;
    for (size_t i = sweep->records.count; !err && i-- && records[i].number < sweep->horizon.number;) {
        struct dfs_object_id id = dfs_record_id(records[i].number);
        err = dfs_object_listed(&sweep->needed, id) ? 0 : dfs_array_push(&sweep->garbage, &id);
    }
    return err;
}

static int delete_one(void *context, size_t index)
{
    struct sweep *sweep = context;
    struct dfs_error why;
    struct dfs_object_key key = dfs_object_key(((struct dfs_object_id *)sweep->garbage.items)[index]);
    int err =
        dfs_remote_remove((struct dfs_requester){sweep->by.retrier, sweep->by.patience, &why}, key.text);
    if (err) {
        pthread_mutex_lock(&sweep->error_lock);
        *sweep->by.error = why;
        pthread_mutex_unlock(&sweep->error_lock);
    }
    return err;
}

static int delete_garbage(struct sweep *sweep)
{
    int err = dfs_threads_for_each(DELETERS, sweep->garbage.count, delete_one, sweep);
    sweep->garbage.count = 0;
    return err;
}

/* The old records are deleted after the objects. So a sweep that finds no record before a horizon knows that
 * an earlier one has deleted those objects too. */
static int clear_before_horizon(struct sweep *sweep)
{
    int err = need_what_is_current(sweep);
    dfs_array_sort(&sweep->needed, sizeof(struct dfs_object_id), dfs_object_compare);
    if (!err)
        err = dfs_remote_walk(sweep->by, DFS_OBJECTS_PREFIX, DFS_MAX_PAGE_OBJECTS, judge_object, sweep);
    if (!err)
        err = delete_garbage(sweep);
    if (!err)
        err = judge_records(sweep);
    return err ? err : delete_garbage(sweep);
}

enum outlook {
    SWEEP_DONE, /* Until the next record. */
    SWEEP_LATER,
    /* What the last record has released is ripe. But the record before it must stay whole in case the last is
     * lost, so it takes a repeat to delete that. */
    SWEEP_AFTER_REPEAT,
};

static enum outlook outlook_of(const struct sweep *sweep)
{
    const struct dfs_listed_record *records = sweep->records.items;
    if (sweep->records.count < 2 || records->number != sweep->last.number)
        return sweep->records.count < 2 ? SWEEP_DONE : SWEEP_LATER;
    if (sweep->last.flags & DFS_RECORD_REPEAT)
        return is_ripe(sweep, &records[1]) ? SWEEP_DONE : SWEEP_LATER;
    return is_ripe(sweep, records) ? SWEEP_AFTER_REPEAT : SWEEP_LATER;
}

static enum outlook sweep_once(struct dfs_bucket *bucket, const struct dfs_record_head *last)
{
    struct dfs_error why = {"out of memory"};
    struct sweep sweep = {bucket, dfs_bucket_requester(bucket, DFS_TRY_BRIEFLY, &why), *last,
                          .error_lock = PTHREAD_MUTEX_INITIALIZER};
    int err = dfs_load_list(&sweep.records, sweep.by);
    if (!err)
        err = find_horizon(&sweep);
    if (!err && sweep.horizon.number && !(err = clear_before_horizon(&sweep)))
        bucket->swept = sweep.horizon.number;
    if (err && err != -ECANCELED && err != -EAGAIN && err != bucket->sweep_err)
        dfs_log(LOG_WARNING, "%s: cannot delete objects that are no longer needed: %s", bucket->options.name,
                why.text);
    bucket->sweep_err = err;
    enum outlook outlook = err ? SWEEP_LATER : outlook_of(&sweep);
    free(sweep.records.items);
    free(sweep.needed.items);
    free(sweep.garbage.items);
    pthread_mutex_destroy(&sweep.error_lock);
    return outlook;
}

static bool goes_on(const struct dfs_bucket *bucket)
{
    return !bucket->writer.ending && !dfs_bucket_check_publishing(bucket);
}

/* Under the lock. */
static void rest(struct dfs_bucket *bucket, enum outlook outlook, uint64_t last_number)
{
    struct dfs_bucket_writer *writer = &bucket->writer;
    if (outlook == SWEEP_AFTER_REPEAT && bucket->record.head.number == last_number &&
        !dfs_bucket_is_behind(bucket)) {
        writer->repeat_wanted = true;
        pthread_cond_signal(&writer->wake);
    }
    while (outlook != SWEEP_LATER && goes_on(bucket) && bucket->record.head.number == last_number)
        pthread_cond_wait(&writer->progress, &bucket->lock);
    uint64_t pause_ms = outlook == SWEEP_AFTER_REPEAT ? 0 : bucket->options.grace_ms / SWEEPS_PER_GRACE;
    uint64_t until_ns = dfs_now_ns() + dfs_min(dfs_max(pause_ms, MIN_PAUSE_MS), MAX_PAUSE_MS) * DFS_MS;
    while (goes_on(bucket) && dfs_now_ns() < until_ns)
        dfs_cond_wait_until(&writer->progress, &bucket->lock, until_ns);
}

static void *run(void *context)
{
    struct dfs_bucket *bucket = context;
    dfs_bucket_lock(bucket);
    while (goes_on(bucket)) {
        struct dfs_record_head last = bucket->record.head;
        dfs_bucket_unlock(bucket);
        enum outlook outlook = sweep_once(bucket, &last);
        dfs_bucket_lock(bucket);
        rest(bucket, outlook, last.number);
    }
    dfs_bucket_unlock(bucket);
    return NULL;
}

int dfs_sweep_start(struct dfs_bucket *bucket)
{
    int err = dfs_thread_start(&bucket->writer.sweeper, run, bucket);
    bucket->writer.has_sweeper = !err;
    return err;
}

void dfs_sweep_last(struct dfs_bucket *bucket)
{
    dfs_bucket_lock(bucket);
    struct dfs_record_head last = bucket->record.head;
    dfs_bucket_unlock(bucket);
    sweep_once(bucket, &last);
}
