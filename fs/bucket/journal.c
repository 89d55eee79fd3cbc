#include "fs/bucket/journal.h"

#include <stdlib.h>
#include <string.h>

#include "fs/bucket/load.h"
#include "kernels/bytes.h"

#define JOURNAL_FILE "state"

/* Under the lock. Paths that the index has as they are need no row, so the rows can be laid over any record
 * of this claim from the current one on. */
static int describe(struct dfs_record *journal, const struct dfs_bucket_files *files)
{
    int err = 0;
    for (size_t i = 0; !err && i < files->entries.count; i++) {
        const struct dfs_bucket_entry *entry = dfs_bucket_entry_at(files, i);
        const struct dfs_bucket_file *file = dfs_bucket_entry_file(entry);
        if (dfs_bucket_entry_has_row(entry) || (file && file->spool))
            err =
                dfs_record_add_row(journal, entry->path, file ? file->id : 0, file ? &file->published : NULL);
    }
    return err;
}

static int write_journal(struct dfs_bucket *bucket, const struct dfs_record *journal)
{
    struct dfs_storage *disk = bucket->disk;
    struct dfs_array bytes = {0};
    int err = dfs_record_encode(&bytes, journal, NULL);
    for (bool again = !err; again; again = err == -ENOSPC && dfs_cache_shed(bucket->cache, bytes.count)) {
        err = disk->ops->sync_dir(disk, DFS_SPOOL_FOLDER);
        if (!err)
            err = dfs_storage_replace_file(disk, JOURNAL_FILE, bytes.items, bytes.count);
    }
    free(bytes.items);
    return err;
}

static void release_unlinked(struct dfs_bucket *bucket, size_t count)
{
    struct dfs_array *unlinked = &bucket->writer.unlinked;
    struct dfs_bucket_file **files = unlinked->items;
    for (size_t i = 0; i < count; i++)
        dfs_bucket_file_release(&bucket->files, files[i]);
    unlinked->count -= count;
    if (count)
        memmove(files, files + count, unlinked->count * sizeof(void *));
}

int dfs_journal_save(struct dfs_bucket *bucket, const struct dfs_record_head *head, bool anyway)
{
    struct dfs_bucket_writer *writer = &bucket->writer;
    pthread_mutex_lock(&bucket->journal_lock);
    dfs_bucket_lock(bucket);
    struct dfs_record journal = {.head = head ? *head : bucket->record.head};
    journal.head.names_version = writer->names_version;
    size_t unlinked = writer->unlinked.count;
    bool needed = anyway || writer->journal_version != writer->names_version;
    int err = needed ? describe(&journal, &bucket->files) : 0;
    dfs_bucket_unlock(bucket);
    if (needed && !err && !(err = write_journal(bucket, &journal))) {
        dfs_bucket_lock(bucket);
        writer->journal_version = journal.head.names_version;
        release_unlinked(bucket, unlinked);
        dfs_bucket_unlock(bucket);
    }
    pthread_mutex_unlock(&bucket->journal_lock);
    dfs_record_free(&journal);
    return err;
}

static int cannot_read(int err, struct dfs_error *error)
{
    return err ? dfs_fail(error, err, "cannot read the cache: %s; check its disk", strerror(-err)) : 0;
}

static int read_journal(struct dfs_record *journal, struct dfs_storage *disk)
{
    struct dfs_handle *file;
    int err = disk->ops->open(disk, &file, JOURNAL_FILE);
    if (err)
        return err;
    uint64_t len = 0;
    uint8_t *bytes = NULL;
    if (!(err = disk->ops->size(disk, file, &len)))
        err = len > DFS_MAX_RECORD_LEN ? -EBADMSG : (bytes = malloc(len + 1)) ? 0 : -ENOMEM;
    ssize_t got = err ? err : disk->ops->read(disk, file, bytes, len, 0);
    disk->ops->close(disk, file);
    err = got < 0 ? (int)got : dfs_record_parse(journal, bytes, got);
    free(bytes);
    return err;
}

static int stop_at_bytes(void *context, uint64_t file_id, uint64_t len)
{
    (void)context, (void)file_id;
    return len != 0;
}

/* A journal that is missing or damaged is an error only if a spool holds bytes. Otherwise the cache has
 * nothing that the bucket lacks. */
int dfs_journal_load(struct dfs_record *journal, struct dfs_bucket *bucket, struct dfs_error *error)
{
    int err = read_journal(journal, bucket->disk);
    if (dfs_is_loss(err)) {
        dfs_record_free(journal);
        err = dfs_spool_list(bucket->disk, stop_at_bytes, NULL);
    }
    if (err > 0)
        return dfs_fail(error, -EBADMSG,
                        "the cache's file `" JOURNAL_FILE
                        "` is missing or damaged, so any changes that it had not "
                        "uploaded are lost; delete the cache folder, and give -o takeover");
    if (err == -ENOTSUP)
        return dfs_fail(error, err, "the cache was written by a newer dynafs; upgrade to use it");
    return cannot_read(err, error);
}

struct comparison {
    struct dfs_bucket *bucket;
    const struct dfs_record *journal;
};

static int stop_at_unpublished(void *context, uint64_t file_id, uint64_t len)
{
    const struct comparison *comparison = context;
    dfs_bucket_lock(comparison->bucket);
    const struct dfs_bucket_file *file = dfs_table_item(&comparison->bucket->files.by_id, file_id);
    uint64_t published_len = file ? file->published.len : 0;
    dfs_bucket_unlock(comparison->bucket);
    const struct dfs_row *rows = comparison->journal->rows.items;
    for (size_t i = 0; i < comparison->journal->rows.count; i++) {
        if (rows[i].file_id == file_id)
            return len > dfs_max(published_len, rows[i].contents.len);
    }
    return 0;
}

int dfs_journal_has_unpublished(struct dfs_bucket *bucket, const struct dfs_record *journal)
{
    return dfs_spool_list(bucket->disk, stop_at_unpublished, &(struct comparison){bucket, journal});
}

int dfs_journal_check_spools(struct dfs_bucket *bucket, const struct dfs_record *journal,
                             struct dfs_error *error)
{
    const struct dfs_row *rows = journal->rows.items;
    int err = 0;
    for (size_t i = 0; !err && i < journal->rows.count; i++) {
        dfs_bucket_lock(bucket);
        bool only_here = rows[i].file_id && journal->head.names_version > bucket->record.head.names_version &&
                         !dfs_table_find(&bucket->files.by_id, rows[i].file_id);
        dfs_bucket_unlock(bucket);
        err = only_here ? dfs_spool_find(bucket->disk, rows[i].file_id) : 0;
    }
    if (err == -ENOENT)
        return dfs_fail(
            error, -EBADMSG,
            "files that were not uploaded yet have been removed from the cache, so its last changes "
            "are lost; delete the cache folder, and give -o takeover");
    return cannot_read(err, error);
}

static int remove_spool(void *disk, uint64_t file_id, uint64_t len)
{
    (void)len;
    return dfs_spool_remove(disk, file_id);
}

int dfs_journal_discard(struct dfs_bucket *bucket)
{
    int err = dfs_spool_list(bucket->disk, remove_spool, bucket->disk);
    return err ? err : dfs_storage_ensure_dir(bucket->disk, DFS_SPOOL_FOLDER, ".");
}

/* Under the lock: makes each row's path lead to its file. A renamed file has no path for a moment, so `held`
 * keeps a reference to every file until the end. The bucket knows a file's pieces better than the rows do, so
 * a row's pieces count only `with_contents`, and only if they make the file longer. */
static int lay_over(struct dfs_bucket *bucket, const struct dfs_array *rows, bool with_contents)
{
    struct dfs_bucket_files *files = &bucket->files;
    const struct dfs_row *all = rows->items;
    struct dfs_bucket_file **held = calloc(rows->count + 1, sizeof(void *));
    int err = held ? 0 : -ENOMEM;
    for (size_t i = 0; !err && i < rows->count; i++) {
        if (all[i].file_id && !(held[i] = dfs_bucket_file_get(files, all[i].file_id)))
            err = -ENOMEM;
        else if (held[i] && with_contents && all[i].contents.len > held[i]->published.len)
            err = dfs_published_copy(&held[i]->published, &all[i].contents);
    }
    bucket->writer.names_version++;
    for (size_t i = 0; !err && i < rows->count; i++) {
        struct dfs_bucket_entry *entry = dfs_bucket_entry_put(files, all[i].path);
        if (!entry) {
            err = -ENOMEM;
            break;
        }
        dfs_bucket_entry_set(files, entry, held[i]);
        entry->changed = true;
        entry->names_version = bucket->writer.names_version;
    }
    for (size_t i = 0; held && i < rows->count; i++)
        dfs_bucket_file_release(files, held[i]);
    free(held);
    return err;
}

/* Gives a spool from the disk to its file, or removes it if the bucket has all its bytes. An empty spool
 * stays, as the proof that its file is empty and not lost. A reader of the cache also uses one that is wholly
 * published, since another writer may have deleted its objects. */
static int attach_spool(void *context, uint64_t file_id, uint64_t len)
{
    struct dfs_bucket *bucket = context;
    dfs_bucket_lock(bucket);
    struct dfs_bucket_file *file = dfs_table_item(&bucket->files.by_id, file_id);
    bool needed =
        file && file->names && len <= DFS_MAX_SEGMENT_LEN &&
        (len == file->published.len ? !len || bucket->options.unpublished : len > file->published.len);
    dfs_bucket_unlock(bucket);
    if (!needed)
        return bucket->options.unpublished ? 0 : dfs_spool_remove(bucket->disk, file_id);
    struct dfs_spool *spool;
    int err = dfs_spool_resume(&spool, bucket->disk, bucket->cache, file_id, len);
    if (err)
        return err;
    dfs_bucket_lock(bucket);
    file->spool = spool;
    file->offered = len;
    dfs_bucket_offer(bucket, len - file->published.len);
    dfs_bucket_unlock(bucket);
    return 0;
}

/* A record may have names that were published before they were synced to the journal. The bucket's names are
 * then the newer, and the journal's rows are not used. */
int dfs_journal_resume(struct dfs_bucket *bucket, const struct dfs_record *journal)
{
    struct dfs_bucket_writer *writer = &bucket->writer;
    int err = 0;
    dfs_bucket_lock(bucket);
    if (journal->head.names_version > writer->names_version) {
        writer->names_version = journal->head.names_version;
        err = lay_over(bucket, &journal->rows, false);
        dfs_bucket_offer(bucket, 0);
    }
    dfs_bucket_unlock(bucket);
    return err ? err : dfs_spool_list(bucket->disk, attach_spool, bucket);
}

/* Another writer may have deleted the index that the journal builds on. The paths that only that index had
 * then show that writer's files, since nothing better is left. */
int dfs_journal_show(struct dfs_bucket *bucket, const struct dfs_record *journal, struct dfs_error *error)
{
    struct dfs_bucket_files *files = &bucket->files;
    struct dfs_record index = {0};
    int index_err =
        dfs_load_index(&index, dfs_bucket_requester(bucket, DFS_TRY_BRIEFLY, error), &journal->head);
    int err = dfs_is_loss(index_err) ? 0 : index_err;
    dfs_bucket_lock(bucket);
    const struct dfs_record_head *newest = &bucket->record.head;
    bool superseded =
        newest->token == journal->head.token && newest->names_version > journal->head.names_version;
    if (!index_err && !superseded)
        err = lay_over(bucket, &index.rows, true);
    if (!err && !superseded)
        err = lay_over(bucket, &journal->rows, true);
    for (size_t i = 0; !err && !index_err && !superseded && i < files->entries.count; i++) {
        if (!dfs_bucket_entry_at(files, i)->names_version)
            dfs_bucket_entry_set(files, dfs_bucket_entry_at(files, i), NULL);
    }
    dfs_bucket_unlock(bucket);
    dfs_record_free(&index);
    if (!err)
        err = dfs_spool_list(bucket->disk, attach_spool, bucket);
    if (err && err != index_err)
        cannot_read(err, error);
    return err;
}
