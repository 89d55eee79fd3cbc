/* A volume's storage that lies in a bucket, with a cache in a local folder.
 *
 * The volume writes its files to the cache as it would to any folder. A publisher copies new bytes to the
 * bucket, and then creates the next numbered **record**, which says what files the folder had at one instant
 * and which objects hold their bytes. That is a state that a power cut could have left, so a volume opens
 * from any record, and nothing here needs to understand a volume or to have its key. Published bytes may
 * leave the cache, and are fetched again when they are read. docs/format-bucket.md gives the objects.
 *
 * A file that is open to append cannot leave the cache. A volume sizes its segments to suit, but a caller
 * whose open files are together larger than the cache, as a copy's may be, makes it pass its size meanwhile.
 *
 * Every call is safe from any thread. A call that needs the bucket waits through an outage, and fails with
 * -ETIMEDOUT after `outage_ms`, or with -EINTR if dfs_interrupt_asked(). Besides, a read of the storage gives
 *
 *   -ENODATA  if the newest record names an object that the bucket lacks, which is a loss, and
 *   -ESTALE   if the writer has deleted the file and its grace has passed, so that this reader is behind.
 *
 * Changes give -EROFS without the claim. Once the writer is fenced or has given up they still reach the
 * cache, so that the volume can commit there what it had accepted, and it is dfs_bucket_admit() that refuses
 * users. */
#pragma once

#include "fs/base/identity.h"
#include "fs/log/storage.h"
#include "fs/remote/retry.h"

#define DFS_MIN_CACHE_SIZE (UINT64_C(32) << 20)
#define DFS_DEFAULT_CACHE_SIZE (UINT64_C(10) << 30)
#define DFS_DEFAULT_GRACE_MS (UINT64_C(60) * 60 * 1000)
#define DFS_DEFAULT_OUTAGE_MS (UINT64_C(15) * 60 * 1000)

struct dfs_bucket;

/* How far a bucket has come. */
struct dfs_bucket_mark {
    uint64_t lineage;    /* Random, and the same in all of its records. 0 if it has none. */
    uint64_t record;     /* The newest record's number. */
    uint64_t generation; /* The last that dfs_bucket_note_generation() gave and that record has, or 0. */
};

struct dfs_bucket_options {
    const char *name; /* The URL, for the log. It is copied. */
    /* The bucket takes over these two, even if opening fails. The caller has locked the cache. The bucket
     * uses the file `state` and the folders `files`, `kept` and `ballast` in it, and leaves all else
     * alone. */
    struct dfs_remote *remote;
    struct dfs_storage *cache;
    /* At least DFS_MIN_CACHE_SIZE. 0 for the default, or half of what the disk offers. */
    uint64_t cache_size;
    uint64_t grace_ms; /* How long an object stays after the last record that named it was superseded. */
    uint64_t outage_ms;
    uint64_t retry_ms; /* The first pause between two attempts. 0 for the default. */

    /* An fsync does not wait for the bucket, so writers run ahead until the cache is full. */
    bool local_fsync;
    bool takeover; /* A claim replaces another cache's. */
    /* If the newest record is damaged, starts from the newest sound one instead of failing with -EBADMSG. */
    bool accept_older;
    /* For checks and copies, which must see the bucket itself: forgets what is cached of it, and lists it, so
     * that a file which has lost an object shows that at its end too. */
    bool fresh;
    /* For a command, which can fail as a whole and be run again. Every append is first admitted, and fails as
     * that does. Only time in which no bytes move counts towards `outage_ms`, and once one wait has timed
     * out, all later ones do at once. */
    bool one_shot;
    /* Only to read: shows the files as the cache's last writer left them, with what it had not published. */
    bool unpublished;

    /* Hears when the mark has risen, at most about once a second, and before the bucket is freed. It is not
     * called before the first dfs_bucket_claim(), dfs_bucket_note_generation() or dfs_bucket_refresh(), so
     * the caller can first judge the mark that it finds. It may be NULL. */
    void (*seen)(void *context, const struct dfs_bucket_mark *mark);
    void *context;
};

/* Reads the newest record, and changes nothing in the bucket. A place without a record is an empty storage.
 * It gives up on an outage after a few seconds, as does the claim. Freeing the storage frees the bucket as a
 * kill would: it publishes nothing more. It starts threads, so fork first. */
int dfs_bucket_open(struct dfs_storage **out, const struct dfs_bucket_options *options,
                    struct dfs_error *error);

/* NULL if the storage is of another kind. */
struct dfs_bucket *dfs_bucket_of(struct dfs_storage *storage);

/* Writers */

/* Becomes the bucket's only writer, and takes up whatever this cache's last writer had not published. That
 * may change any file but the header, so call it before opening the volume. With `identity`, which may be
 * NULL, it encrypts this host's name into the claim, and can name the host of another writer. It may succeed
 * only once for each opening. Among the errors:
 *
 *   -EBUSY      Another cache has the claim.
 *   -ENOTSUP    The store has no conditional puts.
 *   -ENOTEMPTY  The path holds other objects.
 *   -EAGAIN     The header has changed since the opening.
 *   -ENOTUNIQ   The cache has unpublished changes, but another writer has gone on without them.
 *   -EBADMSG    The cache has lost unpublished changes. */
int dfs_bucket_claim(struct dfs_bucket *bucket, const struct dfs_identity *identity, struct dfs_error *error);

/* Publishes the rest, deletes what has had its grace, and gives up the claim. Of a file that is still open,
 * only what is synced counts. Other threads may still be at work, and their changes fail with -EROFS from
 * then on. After a failure the cache keeps what is not published. It does nothing without a claim. */
int dfs_bucket_release(struct dfs_bucket *bucket, struct dfs_error *error);

/* Has everything that is synced in the storage published at once, and returns a ticket for that. Otherwise it
 * is published within a few seconds. Tickets never decrease. */
uint64_t dfs_bucket_ask(struct dfs_bucket *bucket);
/* Returns 0 once the ticket is published, -EAGAIN if it is not after `timeout_ns`, which may be 0, and -EROFS
 * if it never will be. It takes no notice of `outage_ms` or of interrupts. */
int dfs_bucket_await(struct dfs_bucket *bucket, uint64_t ticket, uint64_t timeout_ns);

/* Has everything that is synced published at once, and waits for that. It returns 0 without a claim. */
int dfs_bucket_publish(struct dfs_bucket *bucket);

/* Call it before accepting a user's change, and with no lock held. It waits while so much is unpublished that
 * the cache is nearly full, or that more could not be published in a few seconds. Appends wait too, but only
 * when the cache is quite full, and then neither an interrupt nor `outage_ms` ends the wait. */
int dfs_bucket_admit(struct dfs_bucket *bucket);

/* Ends every wait, now and later, with -ECANCELED, and publishes nothing more. */
void dfs_bucket_give_up(struct dfs_bucket *bucket);

/* Says that the files, as they are synced now, hold that generation of the volume. Readers call it too. */
void dfs_bucket_note_generation(struct dfs_bucket *bucket, uint64_t generation);

/* Readers */

/* Moves the storage on to the newest record, and returns 1 if there was a newer one, or else 0 or an error.
 * It does not wait through an outage. Files that the new record lacks are no longer listed, but can be opened
 * and read until the writer deletes their objects. A read that finds an object gone refreshes the storage
 * too, so go by the mark to tell whether it has moved. */
int dfs_bucket_refresh(struct dfs_bucket *bucket, struct dfs_error *error);

/* For a reader that needs the volume at rest: returns -EBUSY, and says whose it is, if the newest record that
 * it has read carries a claim. `identity` may be NULL. */
int dfs_bucket_check_unclaimed(struct dfs_bucket *bucket, const struct dfs_identity *identity,
                               struct dfs_error *error);

struct dfs_bucket_status {
    struct dfs_bucket_mark mark;
    bool claimed, fenced, local_fsync;
    uint64_t grace_ms, outage_ms;
    uint64_t stored_bytes; /* What the files take. Objects that wait out their grace come on top. */

    uint64_t cache_size, cached_bytes;
    uint64_t unpublished_bytes;
    uint64_t unpublished_ms; /* The age of the oldest synced change that is not published, or 0. */
    uint64_t refetched;      /* How often damaged bytes in the cache were dropped. */

    uint64_t requests[DFS_REQUESTS], failed_requests; /* Every attempt counts. */
    uint64_t sent_bytes, received_bytes;
    uint64_t stale_reads;     /* Those that gave -ESTALE. */
    uint64_t failing_ms;      /* For how long requests or refreshes have been failing, or 0. */
    struct dfs_error trouble; /* Why they fail, or why the writer is fenced. Empty if all is well. */
};

void dfs_bucket_status(struct dfs_bucket_status *status, struct dfs_bucket *bucket);
/* Two parts of the status, at a cost that does not grow with the volume. */
struct dfs_bucket_mark dfs_bucket_mark(struct dfs_bucket *bucket);
uint64_t dfs_bucket_stale_reads(struct dfs_bucket *bucket);
