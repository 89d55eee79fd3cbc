/* Opening and freeing a bucket, and its status. */
#include <stdlib.h>
#include <string.h>

#include "fs/base/clock.h"
#include "fs/bucket/calls.h"
#include "fs/bucket/fetch.h"
#include "fs/bucket/journal.h"
#include "fs/bucket/refresh.h"
#include "fs/bucket/release.h"

void dfs_bucket_give_up(struct dfs_bucket *bucket)
{
    dfs_bucket_lock(bucket);
    bucket->given_up = true;
    pthread_cond_broadcast(&bucket->fetchers.work);
    pthread_cond_broadcast(&bucket->fetchers.done);
    pthread_cond_broadcast(&bucket->writer.wake);
    pthread_cond_broadcast(&bucket->writer.progress);
    dfs_bucket_unlock(bucket);
    dfs_retrier_cancel(&bucket->retrier);
}

static void bucket_free(struct dfs_storage *storage)
{
    struct dfs_bucket *bucket = dfs_bucket_at(storage);
    dfs_bucket_give_up(bucket);
    dfs_release_join_threads(bucket);
    dfs_fetchers_stop(bucket);
    if (bucket->writer.claimed)
        dfs_bucket_report_mark(bucket);
    dfs_bucket_files_destroy(&bucket->files);
    dfs_record_free(&bucket->record);
    free(bucket->writer.unlinked.items);
    dfs_cache_free(bucket->cache);
    bucket->disk->ops->free(bucket->disk);
    dfs_retrier_destroy(&bucket->retrier);
    pthread_cond_destroy(&bucket->fetchers.work);
    pthread_cond_destroy(&bucket->fetchers.done);
    pthread_cond_destroy(&bucket->writer.wake);
    pthread_cond_destroy(&bucket->writer.progress);
    pthread_mutex_destroy(&bucket->lock);
    pthread_mutex_destroy(&bucket->refresh_lock);
    pthread_mutex_destroy(&bucket->journal_lock);
    pthread_mutex_destroy(&bucket->seen_lock);
    free(bucket);
}

struct dfs_bucket *dfs_bucket_of(struct dfs_storage *storage)
{
    return storage->ops->free == bucket_free ? dfs_bucket_at(storage) : NULL;
}

static struct dfs_bucket *new_bucket(const struct dfs_bucket_options *options)
{
    size_t name_len = strlen(options->name) + 1;
    struct dfs_bucket *bucket = calloc(1, sizeof *bucket + name_len);
    if (!bucket)
        return NULL;
    bucket->options = *options;
    bucket->options.name = memcpy(bucket + 1, options->name, name_len);
    bucket->disk = options->cache;
    dfs_bucket_add_file_calls(&bucket->ops);
    dfs_bucket_add_name_calls(&bucket->ops);
    bucket->ops.free = bucket_free;
    bucket->storage.ops = &bucket->ops;
    dfs_retrier_init(&bucket->retrier, options->remote, bucket->options.name, options->retry_ms);
    pthread_mutex_init(&bucket->lock, NULL);
    pthread_mutex_init(&bucket->refresh_lock, NULL);
    pthread_mutex_init(&bucket->journal_lock, NULL);
    pthread_mutex_init(&bucket->seen_lock, NULL);
    dfs_cond_init(&bucket->fetchers.work);
    dfs_cond_init(&bucket->fetchers.done);
    dfs_cond_init(&bucket->writer.wake);
    dfs_cond_init(&bucket->writer.progress);
    return bucket;
}

/* If this cache's last writer did not end, the cache may hold all that is left of its files. So in that case
 * it also keeps the files that the bucket no longer lists. */
static int consult_journal(struct dfs_bucket *bucket, struct dfs_error *error)
{
    struct dfs_record journal = {0};
    int err = dfs_journal_load(&journal, bucket, error);
    if (!bucket->options.unpublished) {
        dfs_bucket_drop_kept(bucket, err || journal.head.flags & DFS_RECORD_CLAIMED);
        err = 0;
    } else if (!err && !journal.head.token) {
        err = dfs_fail(error, -ENOENT,
                       "nothing has been written through this cache; give the bucket's URL instead");
    } else if (!err) {
        err = dfs_journal_show(bucket, &journal, error);
    }
    dfs_record_free(&journal);
    return err;
}

static int load(struct dfs_bucket *bucket, struct dfs_error *error)
{
    const struct dfs_bucket_options *options = &bucket->options;
    if (options->cache_size && options->cache_size < DFS_MIN_CACHE_SIZE)
        return dfs_fail(error, -EINVAL, "the cache is too small; give a cache_size of at least 32M");
    int err = dfs_cache_open(&bucket->cache, bucket->disk, options->cache_size);
    if (err)
        return dfs_fail(error, err,
                        "cannot use the cache: %s; check its disk, or choose another with -o cache=DIR",
                        strerror(-err));
    if ((err = dfs_refresh_files(bucket, DFS_TRY_BRIEFLY, error)) < 0 ||
        (err = consult_journal(bucket, error)))
        return err;
    /* A writer clears away only the leftovers of writers with its own origin. All writers of one bucket get
     * the same origin, so that any machine can clear up after another's crash. */
    bucket->storage.origin = bucket->record.head.lineage;
    return options->fresh && bucket->record.head.number ? dfs_refresh_audit(bucket, error) : 0;
}

int dfs_bucket_open(struct dfs_storage **out, const struct dfs_bucket_options *options,
                    struct dfs_error *error)
{
    struct dfs_bucket *bucket = new_bucket(options);
    if (!bucket) {
        options->remote->ops->free(options->remote);
        options->cache->ops->free(options->cache);
        return dfs_fail(error, -ENOMEM, "out of memory");
    }
    int err = load(bucket, error);
    if (err)
        bucket_free(&bucket->storage);
    else
        *out = &bucket->storage;
    return err;
}

void dfs_bucket_status(struct dfs_bucket_status *status, struct dfs_bucket *bucket)
{
    const struct dfs_bucket_writer *writer = &bucket->writer;
    struct dfs_cache_use use = dfs_cache_use(bucket->cache);
    struct dfs_traffic traffic;
    dfs_retrier_traffic(&traffic, &bucket->retrier);
    dfs_bucket_lock(bucket);
    if (bucket->stuck_ns && !traffic.failing_ms) {
        traffic.failing_ms = (dfs_now_ns() - bucket->stuck_ns) / DFS_MS + 1;
        traffic.trouble = bucket->stuck;
    }
    uint64_t oldest_ns = writer->publishing_ns ? writer->publishing_ns : writer->waiting_ns;
    bool behind = oldest_ns && writer->offered.changes > writer->published.changes;
    *status = (struct dfs_bucket_status){
        .mark = dfs_bucket_mark_locked(bucket),
        .claimed = writer->claimed,
        .fenced = *writer->stopped.text,
        .local_fsync = bucket->options.local_fsync,
        .grace_ms = writer->claimed ? bucket->options.grace_ms : bucket->record.head.grace_ms,
        .outage_ms = bucket->options.outage_ms,
        .stored_bytes = dfs_bucket_files_len(&bucket->files),
        .cache_size = use.size,
        .cached_bytes = use.reserved + use.kept,
        .unpublished_bytes = writer->offered.bytes - writer->published.bytes,
        .unpublished_ms = behind ? (dfs_now_ns() - oldest_ns) / DFS_MS + 1 : 0,
        .refetched = use.damaged,
        .failed_requests = traffic.failed_requests,
        .sent_bytes = traffic.sent_bytes,
        .received_bytes = traffic.received_bytes,
        .stale_reads = bucket->stale_reads,
        .failing_ms = traffic.failing_ms,
        .trouble = *writer->stopped.text ? writer->stopped : traffic.trouble,
    };
    dfs_bucket_unlock(bucket);
    memcpy(status->requests, traffic.requests, sizeof status->requests);
}

uint64_t dfs_bucket_stale_reads(struct dfs_bucket *bucket)
{
    dfs_bucket_lock(bucket);
    uint64_t count = bucket->stale_reads;
    dfs_bucket_unlock(bucket);
    return count;
}
