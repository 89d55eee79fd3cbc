#include "fs/bucket/round.h"

#include <stdlib.h>

#include "fs/base/clock.h"
#include "fs/bucket/journal.h"
#include "fs/bucket/pieces.h"
#include "fs/bucket/threads.h"

enum { UPLOADERS = 4, ROWS_WITHOUT_INDEX = 64 };

/* A path as the round found it. Only a round changes what is published of a writer's files, so it reads that
 * without the lock. */
struct item {
    struct dfs_bucket_entry *entry; /* Only a round frees entries. */
    struct dfs_bucket_file *file;   /* With a reference. NULL if the path is gone. */
    bool indexed;
    struct dfs_growth growth; /* Without a spool if the file has nothing new. */
};

struct round {
    struct dfs_bucket *bucket;
    struct dfs_requester by;
    struct dfs_record record;
    struct dfs_bucket_progress progress;
    struct dfs_array items;
    struct dfs_shipment shipment;
    bool new_index;
    struct dfs_array index_bytes;
    pthread_mutex_t error_lock; /* For `by.error`, while several threads upload. */
};

static struct item *item_at(const struct round *round, size_t index)
{
    return (struct item *)round->items.items + index;
}

static bool has_news(const struct dfs_bucket_file *file)
{
    return file && file->spool && (!file->open || file->offered > file->published.len);
}

/* Every record repeats the rows since the index. Making a new one at about the square root of all rows keeps
 * the sum of both costs lowest. */
static bool needs_index(struct dfs_bucket_files *files)
{
    size_t rows = 0;
    for (size_t i = 0; i < files->entries.count; i++) {
        struct dfs_bucket_entry *entry = dfs_bucket_entry_at(files, i);
        entry->changed |= has_news(entry->file);
        rows += entry->changed;
    }
    return rows > ROWS_WITHOUT_INDEX && rows * rows > 4 * files->entries.count;
}

static int take_item(struct round *round, struct dfs_bucket_entry *entry)
{
    struct dfs_bucket_file *file = entry->file;
    int err = dfs_array_push(&round->items, (&(struct item){entry, file, .indexed = entry->indexed}));
    if (err || !file)
        return err;
    file->references++;
    if (!has_news(file))
        return 0;
    struct dfs_growth *growth = &item_at(round, round->items.count - 1)->growth;
    *growth = (struct dfs_growth){entry->path, file->spool, file->published.len, file->offered,
                                  .closed = !file->open};
    round->bucket->writer.next.count += dfs_growth_max_objects(growth);
    return dfs_published_copy(&growth->contents, &file->published);
}

/* Takes the files as they are at this instant. The round that makes a claim writes no new index, since
 * nothing may be uploaded under a claim before that claim exists. */
static int take_files(struct round *round, enum dfs_round_kind kind)
{
    struct dfs_bucket *bucket = round->bucket;
    struct dfs_bucket_writer *writer = &bucket->writer;
    int err = 0;
    dfs_bucket_lock(bucket);
    round->progress = writer->offered;
    round->record.head.names_version = writer->names_version;
    round->shipment.next = writer->next;
    round->new_index = needs_index(&bucket->files) && kind != DFS_ROUND_CLAIM;
    for (size_t i = 0; !err && i < bucket->files.entries.count; i++) {
        struct dfs_bucket_entry *entry = dfs_bucket_entry_at(&bucket->files, i);
        if (round->new_index || dfs_bucket_entry_has_row(entry))
            err = take_item(round, entry);
    }
    writer->next.count += DFS_INDEX_COPIES;
    round->record.head.floor = writer->next;
    dfs_bucket_unlock(bucket);
    return err;
}

static int add_row(struct dfs_record *record, const struct item *item)
{
    const struct dfs_bucket_file *file = item->file;
    const struct dfs_published *contents = item->growth.spool ? &item->growth.contents
                                           : file             ? &file->published
                                                              : NULL;
    return dfs_record_add_row(record, item->entry->path, file ? file->id : 0, contents);
}

/* An index has its own id in the place of a record's floor. */
static int make_index(struct round *round)
{
    struct dfs_record index = {.head.floor = round->shipment.next};
    int err = 0;
    for (size_t i = 0; !err && i < round->items.count; i++)
        err = item_at(round, i)->file ? add_row(&index, item_at(round, i)) : 0;
    if (!err)
        err = dfs_record_encode(&round->index_bytes, &index, NULL);
    round->record.head.index = index.head.floor;
    round->record.head.index_len = round->index_bytes.count;
    dfs_record_free(&index);
    return err;
}

static int plan(struct round *round)
{
    int err = 0;
    for (size_t i = 0; !err && i < round->items.count; i++) {
        struct dfs_growth *growth = &item_at(round, i)->growth;
        err = growth->spool ? dfs_growth_plan(growth, &round->shipment) : 0;
    }
    if (!err && round->new_index)
        err = make_index(round);
    for (size_t i = 0; !err && i < round->items.count; i++) {
        const struct item *item = item_at(round, i);
        if (round->new_index ? item->file && !strchr(item->entry->path, '/') : item->file || item->indexed)
            err = add_row(&round->record, item);
    }
    return err == -ENOENT ? -ENODATA : err;
}

static int put(struct round *round, struct dfs_object_id object, const void *bytes, size_t len)
{
    struct dfs_error why;
    struct dfs_requester by = {round->by.retrier, round->by.patience, &why};
    int err = dfs_remote_put(by, dfs_object_key(object).text, bytes, len, DFS_PUT_ANYWAY);
    if (err) {
        pthread_mutex_lock(&round->error_lock);
        dfs_error_set(round->by.error, "%s", why.text);
        pthread_mutex_unlock(&round->error_lock);
    }
    return err;
}

/* The copies of a new index come after the uploads. */
static int upload(void *context, size_t index)
{
    struct round *round = context;
    const struct dfs_array *uploads = &round->shipment.uploads;
    if (index >= uploads->count) {
        struct dfs_object_id copy = round->record.head.index;
        copy.count += index - uploads->count;
        return put(round, copy, round->index_bytes.items, round->index_bytes.count);
    }
    const struct dfs_upload *piece = (struct dfs_upload *)uploads->items + index;
    void *bytes = malloc(piece->len);
    int err = bytes ? dfs_growth_read(piece->growth, bytes, piece->len, piece->off) : -ENOMEM;
    err = err == -ENOENT ? -ENODATA : err ? err : put(round, piece->object, bytes, piece->len);
    free(bytes);
    return err;
}

static int send_all(struct round *round, enum dfs_round_kind kind)
{
    struct dfs_object_key key = dfs_object_key(dfs_record_id(round->record.head.number));
    struct dfs_array bytes = {0};
    int err = dfs_record_encode(&bytes, &round->record, &round->shipment.carried);
    if (!err)
        err = dfs_threads_for_each(UPLOADERS,
                                   round->shipment.uploads.count + (round->new_index ? DFS_INDEX_COPIES : 0),
                                   upload, round);
    if (!err)
        err = dfs_remote_create(round->by, key.text, bytes.items, bytes.count);
    if (!err && kind == DFS_ROUND_CLAIM)
        err = dfs_remote_compare(round->by, key.text, bytes.items, bytes.count);
    free(bytes.items);
    return err;
}

static void note_published(struct round *round, bool recorded)
{
    struct dfs_bucket *bucket = round->bucket;
    struct dfs_bucket_writer *writer = &bucket->writer;
    uint64_t names_version = round->record.head.names_version;
    dfs_bucket_lock(bucket);
    for (size_t i = 0; i < round->items.count; i++) {
        struct item *item = item_at(round, i);
        if (item->growth.spool) {
            struct dfs_published old = item->file->published;
            item->file->published = item->growth.contents;
            item->growth.contents = old;
        }
        if (round->new_index) {
            item->entry->indexed = item->file;
            item->entry->changed = item->entry->names_version > names_version;
        }
    }
    if (recorded)
        bucket->record.head = round->record.head;
    dfs_bucket_files_prune(&bucket->files, names_version, 0);
    writer->published = round->progress;
    if (writer->noted_at <= writer->published.changes)
        writer->published.generation = writer->offered.generation;
    pthread_cond_broadcast(&writer->progress);
    dfs_bucket_unlock(bucket);
}

/* The journal is renewed so that it knows the pieces of the files that have left their spools. If that fails,
 * only an extraction from this cache misses them. */
static void end_spools(struct round *round)
{
    struct dfs_bucket *bucket = round->bucket;
    bool any = false;
    for (size_t i = 0; i < round->items.count; i++) {
        const struct item *item = item_at(round, i);
        if (!item->growth.spool || !item->growth.closed)
            continue;
        any = true;
        dfs_spool_end(item->growth.spool, true);
        dfs_bucket_lock(bucket);
        item->file->spool = NULL;
        dfs_bucket_unlock(bucket);
        dfs_spool_release(item->growth.spool);
    }
    dfs_journal_save(bucket, NULL, any || round->new_index);
}

static void free_round(struct round *round)
{
    dfs_bucket_lock(round->bucket);
    for (size_t i = 0; i < round->items.count; i++) {
        free(item_at(round, i)->growth.contents.pieces.items);
        dfs_bucket_file_release(&round->bucket->files, item_at(round, i)->file);
    }
    dfs_bucket_unlock(round->bucket);
    round->record.fences = (struct dfs_array){0}; /* They are the caller's. */
    dfs_record_free(&round->record);
    free(round->items.items);
    free(round->shipment.carried.items);
    free(round->shipment.uploads.items);
    free(round->index_bytes.items);
    pthread_mutex_destroy(&round->error_lock);
}

int dfs_round_publish(struct dfs_requester by, struct dfs_bucket *bucket, const struct dfs_record *terms,
                      enum dfs_round_kind kind)
{
    struct round round = {bucket, by, *terms, .error_lock = PTHREAD_MUTEX_INITIALIZER};
    struct dfs_record_head *head = &round.record.head;
    round.shipment.record_number = ++head->number;
    int err = take_files(&round, kind);
    if (!err)
        err = plan(&round);
    bool repeats = !round.shipment.uploads.count && !round.shipment.carried.count && !round.new_index &&
                   head->names_version == terms->head.names_version;
    head->flags = (head->flags & ~DFS_RECORD_REPEAT) | (repeats ? DFS_RECORD_REPEAT : 0);
    head->time = repeats ? head->time : (uint64_t)time(NULL);
    head->generation = round.progress.generation ? round.progress.generation : head->generation;
    bool recorded = !repeats || kind != DFS_ROUND_CHANGES;
    if (!err && recorded)
        err = send_all(&round, kind);
    if (!err)
        note_published(&round, recorded);
    /* Ending spools rewrites the journal. A claim's round must not do that, since the claim has yet to take
     * up what the old journal describes. */
    if (!err && kind != DFS_ROUND_CLAIM)
        end_spools(&round);
    free_round(&round);
    return err;
}
