/* Becoming a bucket's only writer: dfs_bucket_claim() and dfs_bucket_check_unclaimed() of bucket.h. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "fs/bucket/host.h"
#include "fs/bucket/journal.h"
#include "fs/bucket/load.h"
#include "fs/bucket/publisher.h"
#include "fs/bucket/refresh.h"
#include "fs/bucket/round.h"
#include "fs/bucket/sweep.h"
#include "kernels/bytes.h"

/* When a takeover meets a writer that is still alive, that writer may create each next record first. The
 * claim gives up after losing this many times. */
enum { MAX_RACES = 20 };
/* The volume's ballast lies in the cache, and fs/log/ledger.c chooses no more than this for it. */
#define MAX_BALLAST_LEN (32 * DFS_MIB)

struct claim {
    struct dfs_bucket *bucket;
    const struct dfs_identity *identity;
    struct dfs_requester by;
    struct dfs_record journal;
    struct dfs_record terms; /* Of the record that makes the claim. */
    uint64_t header_id;
    bool probed, resumes;
};

static int cache_failed(int err, struct dfs_error *error)
{
    return err ? dfs_fail(
                     error, err,
                     "cannot write to the cache: %s; check its disk, or choose another with -o cache=DIR",
                     strerror(-err))
               : 0;
}

static uint64_t header_id(struct dfs_bucket *bucket)
{
    dfs_bucket_lock(bucket);
    const struct dfs_bucket_file *header =
        dfs_bucket_entry_file(dfs_bucket_entry_find(&bucket->files, "header"));
    uint64_t id = header ? header->id : 0;
    dfs_bucket_unlock(bucket);
    return id;
}

/* A path without records must hold no objects. They may belong to a volume that has lost its records, and a
 * new writer's sweep would delete them. */
static int refuse_object(void *error, const struct dfs_listed_object *object)
{
    struct dfs_object_id id;
    if (strcmp(object->key, DFS_PROBE_KEY) == 0 || !*object->key)
        return 0;
    if (dfs_object_parse(&id, object->key) && !id.count)
        return -EEXIST;
    return dfs_fail(error, -ENOTEMPTY,
                    "it contains no volume, but other objects, such as %s; choose an unused path",
                    object->key);
}

/* Finds out whether the store honours conditional puts, by putting one object twice. The object stays in the
 * bucket, so for every later writer this takes one request. */
static int probe(struct dfs_requester by)
{
    static const char text[] = "dynafs puts this object twice, to find out whether the store refuses that.\n";
    int err = 0;
    for (unsigned puts = 0; !err && puts < 2; puts++)
        err = dfs_remote_put(by, DFS_PROBE_KEY, text, sizeof text - 1, DFS_PUT_IF_ABSENT);
    if (err && err != -ENOTSUP)
        return err == -EEXIST ? 0 : err;
    if (!err)
        dfs_remote_remove(by, DFS_PROBE_KEY);
    return dfs_fail(
        by.error, -ENOTSUP,
        "this object store %s conditional PUTs (If-None-Match), so two writers could destroy each other's "
        "data; dynafs can only read from it, so use an object store that honours them",
        err ? "refuses" : "ignores");
}

/* Decides whether the claim may go ahead, and whether it resumes this cache's last one. It does not resume if
 * the bucket is older than the journal, since the journal's rows cannot be laid over a bucket that has gone
 * back. */
static int judge(struct claim *claim, const struct dfs_record_head *newest, bool skipped_damage)
{
    struct dfs_bucket *bucket = claim->bucket;
    const struct dfs_record_head *own = &claim->journal.head;
    bool claimed = newest->flags & DFS_RECORD_CLAIMED, ours = own->token && own->token == newest->token;
    claim->resumes = claimed && ours && newest->number >= own->number && !skipped_damage;
    if (claimed && !ours && !bucket->options.takeover) {
        struct dfs_error holder;
        dfs_host_describe(&holder, newest, claim->identity);
        return dfs_fail(claim->by.error, -EBUSY,
                        "%s; wait for that writer to end, or read with -o ro, or if the writer is gone for "
                        "good, give -o takeover",
                        holder.text);
    }
    if (claim->resumes)
        return dfs_journal_check_spools(bucket, &claim->journal, claim->by.error);
    int unpublished =
        own->flags & DFS_RECORD_CLAIMED ? dfs_journal_has_unpublished(bucket, &claim->journal) : 0;
    if (unpublished > 0)
        return dfs_fail(
            claim->by.error, -ENOTUNIQ,
            "the cache contains changes that were never uploaded, and the bucket has since changed without "
            "them; save them with dynafs-fsck --extract DIR CACHE, and then delete the cache folder");
    return cache_failed(unpublished, claim->by.error);
}

/* A writer that has been replaced will try to create the record after its own last one, and fails because
 * that exists. So that record is listed as a fence, and is never deleted. */
static int add_fence(struct dfs_array *fences, uint64_t number)
{
    if (fences->count == DFS_MAX_FENCES)
        memmove(fences->items, (uint64_t *)fences->items + 1, --fences->count * sizeof number);
    return dfs_array_push(fences, &number);
}

/* Prepares the record that makes the claim. A bucket that has gone back may use a claim's number again, so
 * the ids of files begin at a random count, or a cache could take one file for another. */
static int make_terms(struct claim *claim, bool *skipped_damage)
{
    struct dfs_bucket *bucket = claim->bucket;
    struct dfs_record *terms = &claim->terms;
    uint64_t first_count;
    int err = dfs_random(&first_count, sizeof first_count);
    dfs_record_free(terms);
    dfs_bucket_lock(bucket);
    terms->head = bucket->record.head;
    *skipped_damage = bucket->skipped_damage;
    if (!err)
        err = dfs_array_append(&terms->fences, bucket->record.fences.items, bucket->record.fences.count,
                               sizeof(uint64_t));
    bucket->writer.next = (struct dfs_object_id){terms->head.number + 1, (first_count >> 2) + 1};
    bucket->writer.names_version = terms->head.names_version;
    dfs_bucket_files_prune(&bucket->files, 0, UINT64_MAX);
    dfs_bucket_unlock(bucket);
    /* The damaged record may itself be a fence, which no sound one lists yet. */
    if (!err && *skipped_damage)
        err = add_fence(&terms->fences, terms->head.number);
    if (!err && (terms->head.flags & DFS_RECORD_CLAIMED || *skipped_damage))
        err = add_fence(&terms->fences, terms->head.number + 1);
    return err ? dfs_fail(claim->by.error, err, "%s", strerror(-err)) : 0;
}

static int random_name(uint64_t *name)
{
    int err = dfs_random(name, sizeof *name);
    *name |= 1;
    return err;
}

/* The journal gets the token before the bucket does, so that a crash in between leaves no claim that this
 * cache does not know for its own. */
static int sign_terms(struct claim *claim)
{
    struct dfs_record_head *head = &claim->terms.head;
    head->flags |= DFS_RECORD_CLAIMED;
    head->grace_ms = claim->bucket->options.grace_ms;
    head->time = head->number ? head->time : (uint64_t)time(NULL);
    int err = dfs_host_seal(head->host, claim->identity);
    if (!err && !head->lineage)
        err = random_name(&head->lineage);
    if (!err && !claim->resumes && !(err = random_name(&head->token)) &&
        !(err = dfs_journal_discard(claim->bucket)) && !(err = dfs_journal_save(claim->bucket, head, true))) {
        dfs_record_free(&claim->journal);
        claim->journal.head = *head;
    }
    return cache_failed(err, claim->by.error);
}

/* Returns -EEXIST if another writer was faster. After a long pause the number may also be one that has been
 * used and deleted, and then the bucket has newer ones. */
static int try_claim(struct claim *claim)
{
    struct dfs_bucket *bucket = claim->bucket;
    struct dfs_requester by = claim->by;
    int err = dfs_refresh_files(bucket, by.patience, by.error);
    if (err < 0)
        return err;
    if (header_id(bucket) != claim->header_id)
        return dfs_fail(by.error, -EAGAIN, "its keys were changed just now; run the command again");
    bool skipped_damage;
    if ((err = make_terms(claim, &skipped_damage)) ||
        (err = judge(claim, &claim->terms.head, skipped_damage)))
        return err;
    if (!claim->terms.head.number &&
        (err = dfs_remote_walk(by, "", DFS_MAX_PAGE_OBJECTS, refuse_object, by.error))) {
        struct dfs_listed_record first;
        return err == -ENOTEMPTY && dfs_load_newest(&first, by) == 0 && first.number ? -EEXIST : err;
    }
    if (!claim->probed && (err = probe(by)))
        return err;
    claim->probed = true;
    struct dfs_listed_record newest;
    if ((err = sign_terms(claim)) || (err = dfs_round_publish(by, bucket, &claim->terms, DFS_ROUND_CLAIM)) ||
        (err = dfs_load_newest(&newest, by)))
        return err;
    if (newest.number <= claim->terms.head.number + 1)
        return 0;
    /* Newer records exist, so the one just created counts for nothing. Forget its number. If it was the
     * first, its lineage is not the bucket's, and the next refresh must not compare the two. */
    dfs_bucket_lock(bucket);
    bucket->record.head.number = claim->terms.head.number;
    dfs_bucket_unlock(bucket);
    return -EEXIST;
}

static int begin_writing(struct claim *claim)
{
    struct dfs_bucket *bucket = claim->bucket;
    dfs_bucket_lock(bucket);
    struct dfs_array old_fences = bucket->record.fences;
    bucket->record.fences = claim->terms.fences;
    claim->terms.fences = old_fences;
    bucket->skipped_damage = false;
    dfs_bucket_unlock(bucket);
    int err = claim->resumes ? dfs_journal_resume(bucket, &claim->journal) : 0;
    if (!err && claim->resumes)
        err = dfs_storage_ensure_dir(bucket->disk, DFS_SPOOL_FOLDER, ".");
    if (err)
        return cache_failed(err, claim->by.error);
    dfs_bucket_drop_kept(bucket, false);
    dfs_cache_reserve(bucket->cache, dfs_min(MAX_BALLAST_LEN, dfs_cache_use(bucket->cache).size / 4), true);
    dfs_bucket_lock(bucket);
    bucket->writer.claimed = true;
    bucket->storage.origin = bucket->record.head.lineage;
    dfs_bucket_unlock(bucket);
    dfs_bucket_report_mark(bucket);
    if ((err = dfs_publisher_start(bucket)) || (err = dfs_sweep_start(bucket)))
        dfs_error_set(claim->by.error, "cannot start a thread: %s; raise the limits on memory and processes",
                      strerror(-err));
    return err;
}

int dfs_bucket_claim(struct dfs_bucket *bucket, const struct dfs_identity *identity, struct dfs_error *error)
{
    if (bucket->options.unpublished)
        return dfs_fail(error, -EROFS, "a cache that is given as the volume can only be read");
    assert(!bucket->writer.claimed && !bucket->writer.ending);
    struct claim claim = {bucket, identity, dfs_bucket_requester(bucket, DFS_TRY_BRIEFLY, error),
                          .header_id = header_id(bucket)};
    int err = dfs_journal_load(&claim.journal, bucket, error);
    for (unsigned races = 0; !err && (err = try_claim(&claim)) == -EEXIST; races++)
        err = races < MAX_RACES ? 0
                                : dfs_fail(error, -EBUSY, "another writer is using it; stop that one first");
    if (err == 0)
        err = begin_writing(&claim);
    dfs_record_free(&claim.journal);
    dfs_record_free(&claim.terms);
    return err;
}

int dfs_bucket_check_unclaimed(struct dfs_bucket *bucket, const struct dfs_identity *identity,
                               struct dfs_error *error)
{
    dfs_bucket_lock(bucket);
    struct dfs_record_head newest = bucket->record.head;
    dfs_bucket_unlock(bucket);
    if (!(newest.flags & DFS_RECORD_CLAIMED))
        return 0;
    struct dfs_error holder;
    dfs_host_describe(&holder, &newest, identity);
    return dfs_fail(error, -EBUSY,
                    "%s; unmount it there, or if that writer is gone for good, mount the volume once with -o "
                    "takeover and unmount it",
                    holder.text);
}
