/* What the parts of this folder share.
 *
 * Locks, in the order in which they are taken: a refresh's, the journal's or that of `told`, then the
 * bucket's, and last the cache's, a spool's or the retrier's. The bucket's is never held during I/O. */
#pragma once

#include "fs/bucket/bucket.h"
#include "fs/bucket/files.h"
#include "fs/remote/retry.h"

enum { DFS_MAX_FETCHERS = 16 };

struct dfs_block_fetch;

struct dfs_fetchers {
    struct dfs_block_fetch *fetches; /* Waiting or under way, oldest first. */
    size_t fetch_count;
    pthread_t threads[DFS_MAX_FETCHERS];
    unsigned thread_count;
    pthread_cond_t work, done;
};

/* How far the storage has come, or how far the bucket has. */
struct dfs_bucket_progress {
    uint64_t changes; /* Counts everything that a record must tell of. Tickets are values of it. */
    uint64_t bytes;   /* Counts the bytes that were offered for publishing. */
    uint64_t generation;
};

struct dfs_bucket_writer {
    bool claimed;
    bool releasing;           /* The files are final, though other threads may still try to change them. */
    struct dfs_error stopped; /* Why nothing more can be published, if it is not empty. */
    uint64_t names_version, journal_version;
    struct dfs_object_id next; /* Its counts serve as the ids of files too. */
    /* Files that have lost their path, each with a reference. The journal may still lead to their spools. */
    struct dfs_array unlinked;

    struct dfs_bucket_progress offered, published;
    uint64_t noted_at;      /* `offered.changes` when its generation was noted. */
    uint64_t asked;         /* Somebody waits for this ticket. */
    uint64_t waiting_ns;    /* When the oldest change came that no round has taken, or 0. */
    uint64_t publishing_ns; /* The same for the round under way. */
    uint64_t backlog_limit; /* Users wait while more bytes than this are offered and not published. */
    bool repeat_wanted;     /* The sweeper asks for a record, although nothing has changed. */

    pthread_t publisher, sweeper;
    bool has_publisher, has_sweeper, ending;
    pthread_cond_t wake;     /* For the publisher. */
    pthread_cond_t progress; /* For all who wait for it. */
};

struct dfs_bucket {
    struct dfs_storage storage;
    struct dfs_storage_ops ops;
    struct dfs_bucket_options options;
    struct dfs_retrier retrier;
    struct dfs_storage *disk; /* The cache's folder. */
    struct dfs_cache *cache;
    pthread_mutex_t refresh_lock, journal_lock;
    pthread_mutex_t seen_lock; /* Guards `told`, and the calls of `options.seen`. */
    struct dfs_bucket_mark told;
    /* Only sweep.c uses these: the last horizon that it has cleared, and how its last try went. */
    uint64_t swept;
    int sweep_err;

    pthread_mutex_t lock; /* Guards the rest. */
    bool given_up;
    struct dfs_bucket_files files;
    struct dfs_record record; /* The newest that is known, without its rows. */
    bool skipped_damage;      /* That has the newest record's number, but the files of an older one. */
    bool half_applied;        /* Memory ran out while the files were moved on to a record. */
    uint64_t stale_reads;
    /* Why a reader cannot move on although the bucket answers, and since when. The time is 0 if it can. */
    struct dfs_error stuck;
    uint64_t stuck_ns;
    /* With `one_shot`: the sum of the bytes sent and received, when that sum was last seen to grow, and
     * whether it has once stood still for `outage_ms`. */
    uint64_t moved_bytes, moved_ns;
    bool timed_out;
    struct dfs_fetchers fetchers;
    struct dfs_bucket_writer writer;
};

static inline struct dfs_requester dfs_bucket_requester(struct dfs_bucket *bucket, enum dfs_patience patience,
                                                        struct dfs_error *error)
{
    return (struct dfs_requester){&bucket->retrier, patience, error};
}

void dfs_bucket_lock(struct dfs_bucket *bucket);
/* Afterwards it removes the local files of those that have lost their last reference. */
void dfs_bucket_unlock(struct dfs_bucket *bucket);

/* Passes the mark on to `options.seen` if it has changed. */
void dfs_bucket_report_mark(struct dfs_bucket *bucket);

/* Drops what the cache keeps of files that are gone, unless `keep_gone`. With `options.fresh`, it drops what
 * it keeps of the others. */
void dfs_bucket_drop_kept(struct dfs_bucket *bucket, bool keep_gone);

/* The rest need the lock. */

static inline bool dfs_bucket_takes_changes(const struct dfs_bucket *bucket)
{
    return bucket->writer.claimed && !bucket->writer.releasing;
}

struct dfs_bucket_mark dfs_bucket_mark_locked(const struct dfs_bucket *bucket);

/* Returns 0 if changes can still be published, or else -EROFS or -ECANCELED. */
int dfs_bucket_check_publishing(const struct dfs_bucket *bucket);

/* Is a round due or under way? One may free room in the cache. */
static inline bool dfs_bucket_is_behind(const struct dfs_bucket *bucket)
{
    return bucket->writer.waiting_ns || bucket->writer.publishing_ns;
}

/* The storage has changed in a way that the next record must tell of, and has offered so many more bytes. */
void dfs_bucket_offer(struct dfs_bucket *bucket, uint64_t len);

/* Has all changes so far published at once, and returns their ticket. */
uint64_t dfs_bucket_urge(struct dfs_bucket *bucket);

/* One step of a caller's wait for the bucket, which began at `began_ns`. Returns 0, or why the wait must
 * end. */
int dfs_bucket_wait(struct dfs_bucket *bucket, pthread_cond_t *cond, uint64_t began_ns);
