#include "fs/bucket/release.h"

#include <errno.h>
#include <string.h>

#include "fs/base/clock.h"
#include "fs/bucket/journal.h"
#include "fs/bucket/round.h"
#include "fs/bucket/sweep.h"

void dfs_release_join_threads(struct dfs_bucket *bucket)
{
    struct dfs_bucket_writer *writer = &bucket->writer;
    if (writer->has_publisher)
        pthread_join(writer->publisher, NULL);
    if (writer->has_sweeper)
        pthread_join(writer->sweeper, NULL);
    writer->has_publisher = writer->has_sweeper = false;
}

/* Under the lock: waits until all that was offered is published, and then tells the threads to end. */
static int drain(struct dfs_bucket *bucket)
{
    struct dfs_bucket_writer *writer = &bucket->writer;
    uint64_t began_ns = dfs_now_ns(), published = writer->published.changes;
    int err;
    while (!(err = dfs_bucket_check_publishing(bucket)) && dfs_bucket_is_behind(bucket)) {
        dfs_bucket_urge(bucket);
        if (writer->published.changes != published)
            began_ns = dfs_now_ns();
        published = writer->published.changes;
        if ((err = dfs_bucket_wait(bucket, &writer->progress, began_ns)))
            return err;
    }
    writer->ending = true;
    pthread_cond_signal(&writer->wake);
    pthread_cond_broadcast(&writer->progress);
    return err;
}

static int explain_unpublished(struct dfs_bucket *bucket, int err, struct dfs_error *error)
{
    struct dfs_bucket_status status;
    dfs_bucket_status(&status, bucket);
    if (status.fenced)
        return dfs_fail(
            error, -EROFS,
            "%s, so the last changes are only in the cache; save them with dynafs-fsck --extract DIR CACHE",
            status.trouble.text);
    return dfs_fail(error, err,
                    "the last changes are only in the cache (%s); the next mount or command that writes "
                    "to the volume from this machine uploads them",
                    *status.trouble.text ? status.trouble.text : strerror(-err));
}

/* The record that ends the claim repeats the one before it, so a bucket at rest has two that say the same. A
 * writer that learns only now that it has been replaced has lost nothing. */
int dfs_bucket_release(struct dfs_bucket *bucket, struct dfs_error *error)
{
    dfs_bucket_lock(bucket);
    bool claimed = bucket->writer.releasing = bucket->writer.claimed;
    int err = claimed ? drain(bucket) : 0;
    struct dfs_record terms = bucket->record;
    dfs_bucket_unlock(bucket);
    if (!claimed)
        return 0;
    if (err) {
        dfs_journal_save(bucket, NULL, true);
        return explain_unpublished(bucket, err, error);
    }
    dfs_release_join_threads(bucket);
    struct dfs_error why = {""};
    terms.head.flags &= ~DFS_RECORD_CLAIMED;
    err = dfs_round_publish(dfs_bucket_requester(bucket, DFS_TRY_BRIEFLY, &why), bucket, &terms,
                            DFS_ROUND_ANYWAY);
    if (err && err != -EEXIST)
        return dfs_fail(
            error, err,
            "the volume is still marked as in use (%s), though all changes are uploaded; mount and "
            "unmount it again on this machine, or give -o takeover on another",
            *why.text ? why.text : strerror(-err));
    if (!err)
        dfs_sweep_last(bucket);
    dfs_journal_save(bucket, &terms.head, true);
    dfs_bucket_lock(bucket);
    bucket->writer.claimed = false;
    dfs_bucket_unlock(bucket);
    dfs_bucket_report_mark(bucket);
    return 0;
}
