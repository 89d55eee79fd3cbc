#include "fs/bucket/state.h"

#include <stdlib.h>
#include <string.h>

#include "fs/base/clock.h"
#include "fs/base/interrupt.h"
#include "kernels/bytes.h"

#define INTERRUPT_LOOK_NS (100 * DFS_MS)

void dfs_bucket_lock(struct dfs_bucket *bucket)
{
    pthread_mutex_lock(&bucket->lock);
}

void dfs_bucket_unlock(struct dfs_bucket *bucket)
{
    struct dfs_bucket_file *file = bucket->files.dead;
    bucket->files.dead = NULL;
    pthread_mutex_unlock(&bucket->lock);
    for (struct dfs_bucket_file *next; file; file = next) {
        next = file->next_dead;
        if (file->spool)
            dfs_spool_end(file->spool, false);
        dfs_cache_drop(bucket->cache, file->id);
        dfs_bucket_file_free(file);
    }
}

void dfs_bucket_drop_kept(struct dfs_bucket *bucket, bool keep_gone)
{
    struct dfs_array ids = {0};
    dfs_cache_list(&ids, bucket->cache); /* What is missed leaves the cache in its turn. */
    for (size_t i = 0; i < ids.count; i++) {
        uint64_t id = ((uint64_t *)ids.items)[i];
        dfs_bucket_lock(bucket);
        bool wanted = dfs_table_find(&bucket->files.by_id, id) ? !bucket->options.fresh : keep_gone;
        dfs_bucket_unlock(bucket);
        if (!wanted)
            dfs_cache_drop(bucket->cache, id);
    }
    free(ids.items);
}

struct dfs_bucket_mark dfs_bucket_mark_locked(const struct dfs_bucket *bucket)
{
    const struct dfs_record_head *head = &bucket->record.head;
    return (struct dfs_bucket_mark){head->lineage, head->number, bucket->writer.published.generation};
}

struct dfs_bucket_mark dfs_bucket_mark(struct dfs_bucket *bucket)
{
    dfs_bucket_lock(bucket);
    struct dfs_bucket_mark mark = dfs_bucket_mark_locked(bucket);
    dfs_bucket_unlock(bucket);
    return mark;
}

void dfs_bucket_report_mark(struct dfs_bucket *bucket)
{
    pthread_mutex_lock(&bucket->seen_lock);
    struct dfs_bucket_mark mark = dfs_bucket_mark(bucket);
    if (bucket->options.seen && !bucket->options.unpublished &&
        memcmp(&mark, &bucket->told, sizeof mark) != 0)
        bucket->options.seen(bucket->options.context, &mark);
    bucket->told = mark;
    pthread_mutex_unlock(&bucket->seen_lock);
}

int dfs_bucket_check_publishing(const struct dfs_bucket *bucket)
{
    return bucket->given_up                                          ? -ECANCELED
           : !bucket->writer.claimed || *bucket->writer.stopped.text ? -EROFS
                                                                     : 0;
}

void dfs_bucket_offer(struct dfs_bucket *bucket, uint64_t len)
{
    struct dfs_bucket_writer *writer = &bucket->writer;
    writer->offered.changes++;
    writer->offered.bytes += len;
    if (!writer->waiting_ns)
        writer->waiting_ns = dfs_now_ns();
    pthread_cond_signal(&writer->wake);
}

uint64_t dfs_bucket_urge(struct dfs_bucket *bucket)
{
    struct dfs_bucket_writer *writer = &bucket->writer;
    if (writer->asked < writer->offered.changes)
        pthread_cond_signal(&writer->wake);
    return writer->asked = writer->offered.changes;
}

static bool has_timed_out(struct dfs_bucket *bucket, uint64_t began_ns, uint64_t now_ns)
{
    if (!bucket->options.one_shot)
        return (now_ns - began_ns) / DFS_MS >= bucket->options.outage_ms;
    struct dfs_traffic traffic;
    dfs_retrier_traffic(&traffic, &bucket->retrier);
    if (bucket->moved_bytes != traffic.sent_bytes + traffic.received_bytes) {
        bucket->moved_bytes = traffic.sent_bytes + traffic.received_bytes;
        bucket->moved_ns = now_ns;
    }
    bucket->timed_out |= (now_ns - dfs_max(began_ns, bucket->moved_ns)) / DFS_MS >= bucket->options.outage_ms;
    return bucket->timed_out;
}

int dfs_bucket_wait(struct dfs_bucket *bucket, pthread_cond_t *cond, uint64_t began_ns)
{
    uint64_t now_ns = dfs_now_ns();
    if (bucket->given_up)
        return -ECANCELED;
    /* A signal does not cut short what is about to succeed: few programs expect EINTR from a disk. */
    if (now_ns - began_ns >= INTERRUPT_LOOK_NS && dfs_interrupt_asked())
        return -EINTR;
    if (has_timed_out(bucket, began_ns, now_ns))
        return -ETIMEDOUT;
    dfs_cond_wait_until(cond, &bucket->lock, now_ns + INTERRUPT_LOOK_NS);
    return 0;
}
