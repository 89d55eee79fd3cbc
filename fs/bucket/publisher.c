#include "fs/bucket/publisher.h"

#include <string.h>

#include "fs/base/clock.h"
#include "fs/bucket/journal.h"
#include "fs/bucket/round.h"
#include "fs/bucket/threads.h"
#include "kernels/bytes.h"

/* A change is in the bucket within 10 s: 1 s until it is committed, this delay or the round under way, and
 * its own round. Users wait while more is offered than a round can take in ROUND_MS. */
#define DELAY_NS (3 * DFS_SECOND)
#define ROUND_MS 2500
#define FIRST_BACKLOG (16 * DFS_MIB)
#define MIN_BACKLOG (2 * DFS_MIB)
/* Once this many bytes wait, a round begins without the delay. */
#define BATCH_LEN (32 * DFS_MIB)
#define TELL_EVERY_NS DFS_SECOND

static uint64_t backlog(const struct dfs_bucket_writer *writer)
{
    return writer->offered.bytes - writer->published.bytes;
}

/* Under the lock: returns when the next round is due, or UINT64_MAX if there is nothing to publish. */
static uint64_t due_ns(struct dfs_bucket *bucket)
{
    const struct dfs_bucket_writer *writer = &bucket->writer;
    if (writer->repeat_wanted)
        return 0;
    if (!writer->waiting_ns)
        return UINT64_MAX;
    uint64_t batch =
        dfs_min(dfs_min(BATCH_LEN, writer->backlog_limit / 2), dfs_cache_use(bucket->cache).size / 8);
    return writer->asked > writer->published.changes || backlog(writer) >= batch
               ? 0
               : writer->waiting_ns + DELAY_NS;
}

/* Sets the limit on the backlog from the speed of the last round. Small rounds are passed over, since their
 * time shows only the latency, or an outage, and not the rate. */
static void adapt_backlog(struct dfs_bucket_writer *writer, uint64_t len, uint64_t took_ns)
{
    if (len >= dfs_min(writer->backlog_limit / 4, BATCH_LEN / 2))
        writer->backlog_limit = dfs_max(MIN_BACKLOG, len * ROUND_MS / dfs_div_up(took_ns + 1, DFS_MS));
}

static void stop_for_good(struct dfs_bucket *bucket, int err, const struct dfs_error *why)
{
    struct dfs_error cause;
    if (err == -EEXIST)
        dfs_error_set(&cause, "another writer has taken over the bucket");
    else if (err == -ENODATA)
        dfs_error_set(&cause, "files that were not uploaded yet have been removed from the cache");
    else
        dfs_error_set(&cause, "%s", *why->text ? why->text : strerror(-err));
    dfs_log(LOG_ERR, "%s: %s, so nothing more can be uploaded", bucket->options.name, cause.text);
    dfs_journal_save(bucket, NULL, true);
    dfs_bucket_lock(bucket);
    bucket->writer.stopped = cause;
    pthread_cond_broadcast(&bucket->writer.progress);
    dfs_bucket_unlock(bucket);
}

/* A round repeats its requests until they work. So if it fails with an error that may pass, the cause is the
 * cache's disk, and the whole round is tried again. */
static int publish_patiently(struct dfs_bucket *bucket, const struct dfs_record *terms,
                             enum dfs_round_kind kind)
{
    for (unsigned failures = 1;; failures++) {
        struct dfs_error why = {""};
        int err =
            dfs_round_publish(dfs_bucket_requester(bucket, DFS_TRY_FOR_EVER, &why), bucket, terms, kind);
        bool final = err == -EEXIST || err == -ENODATA || err == -ENOTSUP || err == -EFBIG;
        if (final)
            stop_for_good(bucket, err, &why);
        if (!err || final || err == -ECANCELED)
            return err;
        if (failures == 2)
            dfs_log(LOG_WARNING, "%s: cannot read the cache to upload it: %s; dynafs keeps trying",
                    bucket->options.name, strerror(-err));
        if ((err = dfs_retrier_pause(&bucket->retrier, failures)))
            return err;
    }
}

/* Under the lock, which it drops meanwhile. */
static void publish(struct dfs_bucket *bucket)
{
    struct dfs_bucket_writer *writer = &bucket->writer;
    struct dfs_record terms = bucket->record;
    enum dfs_round_kind kind = writer->repeat_wanted ? DFS_ROUND_ANYWAY : DFS_ROUND_CHANGES;
    uint64_t began_ns = dfs_now_ns(), bytes_before = writer->published.bytes;
    writer->publishing_ns = writer->waiting_ns ? writer->waiting_ns : began_ns;
    writer->waiting_ns = 0;
    writer->repeat_wanted = false;
    dfs_bucket_unlock(bucket);
    int err = publish_patiently(bucket, &terms, kind);
    dfs_bucket_lock(bucket);
    if (err)
        return;
    adapt_backlog(writer, writer->published.bytes - bytes_before, dfs_now_ns() - began_ns);
    writer->publishing_ns = 0;
    if (writer->offered.changes == writer->published.changes)
        writer->waiting_ns = 0;
    pthread_cond_broadcast(&writer->progress);
}

static void *run(void *context)
{
    struct dfs_bucket *bucket = context;
    struct dfs_bucket_writer *writer = &bucket->writer;
    struct dfs_bucket_mark told = {0};
    uint64_t told_ns = 0;
    dfs_bucket_lock(bucket);
    while (!writer->ending && !dfs_bucket_check_publishing(bucket)) {
        struct dfs_bucket_mark mark = dfs_bucket_mark_locked(bucket);
        uint64_t now_ns = dfs_now_ns(), round_ns = due_ns(bucket);
        uint64_t tell_ns = memcmp(&mark, &told, sizeof mark) != 0 ? told_ns + TELL_EVERY_NS : UINT64_MAX;
        if (tell_ns <= now_ns) {
            told = mark;
            told_ns = now_ns;
            dfs_bucket_unlock(bucket);
            dfs_bucket_report_mark(bucket);
            dfs_bucket_lock(bucket);
        } else if (round_ns <= now_ns) {
            publish(bucket);
        } else {
            dfs_cond_wait_until(&writer->wake, &bucket->lock, dfs_min(round_ns, tell_ns));
        }
    }
    dfs_bucket_unlock(bucket);
    return NULL;
}

int dfs_publisher_start(struct dfs_bucket *bucket)
{
    bucket->writer.backlog_limit = FIRST_BACKLOG;
    int err = dfs_thread_start(&bucket->writer.publisher, run, bucket);
    bucket->writer.has_publisher = !err;
    return err;
}

uint64_t dfs_bucket_ask(struct dfs_bucket *bucket)
{
    dfs_bucket_lock(bucket);
    uint64_t ticket = dfs_bucket_urge(bucket);
    dfs_bucket_unlock(bucket);
    return ticket;
}

/* Under the lock. */
static int ticket_state(const struct dfs_bucket *bucket, uint64_t ticket)
{
    int err = dfs_bucket_check_publishing(bucket);
    return bucket->writer.published.changes >= ticket ? 0 : err ? err : -EAGAIN;
}

int dfs_bucket_await(struct dfs_bucket *bucket, uint64_t ticket, uint64_t timeout_ns)
{
    uint64_t now_ns = dfs_now_ns(), until_ns = now_ns + dfs_min(timeout_ns, UINT64_MAX - now_ns);
    int err;
    dfs_bucket_lock(bucket);
    while ((err = ticket_state(bucket, ticket)) == -EAGAIN && dfs_now_ns() < until_ns)
        dfs_cond_wait_until(&bucket->writer.progress, &bucket->lock, until_ns);
    dfs_bucket_unlock(bucket);
    return err;
}

int dfs_bucket_publish(struct dfs_bucket *bucket)
{
    int err;
    dfs_bucket_lock(bucket);
    uint64_t ticket = bucket->writer.claimed ? dfs_bucket_urge(bucket) : 0, began_ns = dfs_now_ns();
    while ((err = ticket_state(bucket, ticket)) == -EAGAIN &&
           !(err = dfs_bucket_wait(bucket, &bucket->writer.progress, began_ns)))
        continue;
    dfs_bucket_unlock(bucket);
    return err;
}

/* The last quarter of the cache is for what has been accepted, and for the commit that follows. */
static bool is_congested(struct dfs_bucket *bucket)
{
    const struct dfs_bucket_writer *writer = &bucket->writer;
    if (!dfs_bucket_is_behind(bucket))
        return false;
    struct dfs_cache_use use = dfs_cache_use(bucket->cache);
    return use.reserved > use.size / 4 * 3 ||
           (!bucket->options.local_fsync && backlog(writer) > writer->backlog_limit);
}

int dfs_bucket_admit(struct dfs_bucket *bucket)
{
    int err;
    uint64_t began_ns = 0;
    dfs_bucket_lock(bucket);
    while (!(err = dfs_bucket_check_publishing(bucket)) && is_congested(bucket)) {
        began_ns = began_ns ? began_ns : dfs_now_ns();
        dfs_bucket_urge(bucket);
        if ((err = dfs_bucket_wait(bucket, &bucket->writer.progress, began_ns)))
            break;
    }
    dfs_bucket_unlock(bucket);
    return err;
}

/* Returns false at once if publishing can free nothing, or if a command has waited long enough. */
static bool await_progress(struct dfs_bucket *bucket, uint64_t began_ns)
{
    dfs_bucket_lock(bucket);
    bool behind = !dfs_bucket_check_publishing(bucket) && dfs_bucket_is_behind(bucket);
    if (behind) {
        dfs_bucket_urge(bucket);
        if (bucket->options.one_shot)
            behind = dfs_bucket_wait(bucket, &bucket->writer.progress, began_ns) == 0;
        else
            pthread_cond_wait(&bucket->writer.progress, &bucket->lock);
    }
    dfs_bucket_unlock(bucket);
    return behind;
}

void dfs_publisher_reserve(struct dfs_bucket *bucket, uint64_t len)
{
    uint64_t began_ns = dfs_now_ns();
    for (bool anyway = false; !dfs_cache_reserve(bucket->cache, len, anyway);)
        anyway = !await_progress(bucket, began_ns);
}

bool dfs_publisher_relieve(struct dfs_bucket *bucket, uint64_t len, uint64_t began_ns)
{
    return dfs_cache_shed(bucket->cache, len) || await_progress(bucket, began_ns);
}

void dfs_bucket_note_generation(struct dfs_bucket *bucket, uint64_t generation)
{
    struct dfs_bucket_writer *writer = &bucket->writer;
    dfs_bucket_lock(bucket);
    bool claimed = writer->claimed;
    if (generation != writer->offered.generation) {
        writer->offered.generation = generation;
        writer->noted_at = writer->offered.changes;
        if (writer->noted_at <= writer->published.changes)
            writer->published.generation = generation;
        pthread_cond_signal(&writer->wake);
    }
    dfs_bucket_unlock(bucket);
    if (!claimed)
        dfs_bucket_report_mark(bucket);
}
