#include "fs/log/handles.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "fs/base/table.h"
#include "kernels/bytes.h"

enum { MAX_KEPT_OPEN = 256 };

struct entry {
    struct dfs_segment_file file;
    struct dfs_handle *handle;
    bool lent;          /* It is a writer's, so it stays until the loan ends. */
    bool listed;        /* The table holds it. Otherwise its last reader closes it. */
    unsigned readers;   /* Reads that are using the handle. */
    uint64_t last_use;  /* By the cache's clock. */
    struct entry *next; /* With the same sequence number, or on a list of entries to close. */
};

struct dfs_handles {
    struct dfs_storage *storage;
    size_t capacity;

    pthread_mutex_t lock;     /* Guards the rest, and the entries. No other lock is taken under it. */
    struct dfs_table entries; /* A list for each sequence number. */
    size_t count;
    uint64_t clock;
    uint64_t drops; /* Counts the calls of dfs_handles_drop(). */
};

int dfs_handles_new(struct dfs_handles **out, struct dfs_storage *storage)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit))
        return -errno;
    struct dfs_handles *handles = calloc(1, sizeof *handles);
    if (!handles)
        return -ENOMEM;
    handles->storage = storage;
    handles->capacity = dfs_min(MAX_KEPT_OPEN, limit.rlim_cur / 4);
    pthread_mutex_init(&handles->lock, NULL);
    *out = handles;
    return 0;
}

struct dfs_storage *dfs_handles_storage(const struct dfs_handles *handles)
{
    return handles->storage;
}

static struct entry *find(const struct dfs_handles *handles, struct dfs_segment_file file, bool lent)
{
    struct entry *entry = dfs_table_item(&handles->entries, file.id.seq);
    while (entry && (entry->lent != lent || dfs_segment_file_compare(&entry->file, &file) != 0))
        entry = entry->next;
    return entry;
}

static void list(struct dfs_handles *handles, struct entry *entry)
{
    struct dfs_cell *cell = dfs_table_put(&handles->entries, entry->file.id.seq);
    if (!cell)
        return;
    entry->next = cell->item;
    entry->listed = true;
    cell->item = entry;
    handles->count++;
}

/* Takes the entry out of the table, and puts it on `closing` unless a reader will. */
static void unlist(struct entry **closing, struct dfs_handles *handles, struct entry *entry)
{
    struct dfs_cell *cell = dfs_table_find(&handles->entries, entry->file.id.seq);
    struct entry *first = cell->item, **link = &first;
    while (*link != entry)
        link = &(*link)->next;
    *link = entry->next;
    cell->item = first;
    if (!first)
        dfs_table_remove(&handles->entries, cell);
    handles->count--;
    entry->listed = false;
    if (!entry->readers) {
        entry->next = *closing;
        *closing = entry;
    }
}

static struct entry *oldest_idle(const struct dfs_handles *handles)
{
    struct entry *oldest = NULL;
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(&handles->entries, cell));) {
        for (struct entry *entry = cell->item; entry; entry = entry->next) {
            if (!entry->lent && !entry->readers && (!oldest || entry->last_use < oldest->last_use))
                oldest = entry;
        }
    }
    return oldest;
}

/* Trims the cache to `keep` entries as far as they are idle, releases the lock, and then closes those and the
 * entries on `closing`. Closing a file can wait for a network, which is why it comes after unlocking. Returns
 * whether it closed anything. */
static bool unlock_and_close(struct dfs_handles *handles, struct entry *closing, size_t keep)
{
    for (struct entry *idle; handles->count > keep && (idle = oldest_idle(handles));)
        unlist(&closing, handles, idle);
    pthread_mutex_unlock(&handles->lock);
    bool any = closing;
    for (struct entry *next; closing; closing = next) {
        next = closing->next;
        handles->storage->ops->close(handles->storage, closing->handle);
        free(closing);
    }
    return any;
}

void dfs_handles_free(struct dfs_handles *handles)
{
    if (!handles)
        return;
    pthread_mutex_lock(&handles->lock);
    unlock_and_close(handles, NULL, 0);
    assert(!handles->count);
    dfs_table_clear(&handles->entries, NULL);
    pthread_mutex_destroy(&handles->lock);
    free(handles);
}

bool dfs_handles_relieve(struct dfs_handles *handles, int err)
{
    if (err != -EMFILE && err != -ENFILE)
        return false;
    pthread_mutex_lock(&handles->lock);
    return unlock_and_close(handles, NULL, 0);
}

/* These two give an entry that end_read() must get back. */
static struct entry *begin_read(struct dfs_handles *handles, struct dfs_segment_file file)
{
    pthread_mutex_lock(&handles->lock);
    struct entry *entry = find(handles, file, true);
    if (entry || (entry = find(handles, file, false)))
        entry->readers++;
    pthread_mutex_unlock(&handles->lock);
    return entry;
}

static int open_anew(struct entry **out, struct dfs_handles *handles, struct dfs_segment_file file)
{
    struct entry *entry = malloc(sizeof *entry);
    if (!entry)
        return -ENOMEM;
    *entry = (struct entry){.file = file, .readers = 1};
    pthread_mutex_lock(&handles->lock);
    uint64_t drops = handles->drops;
    pthread_mutex_unlock(&handles->lock);

    struct dfs_storage *storage = handles->storage;
    int err;
    do
        err = storage->ops->open(storage, &entry->handle, dfs_segment_path(file.id, file.kind).text);
    while (dfs_handles_relieve(handles, err));
    if (err) {
        free(entry);
        return err;
    }
    /* If the file was dropped meanwhile, keeping it open would keep its room from being freed. */
    pthread_mutex_lock(&handles->lock);
    if (drops == handles->drops && !find(handles, file, false))
        list(handles, entry);
    pthread_mutex_unlock(&handles->lock);
    *out = entry;
    return 0;
}

static void end_read(struct dfs_handles *handles, struct entry *entry, bool keep)
{
    struct entry *closing = NULL;
    pthread_mutex_lock(&handles->lock);
    entry->last_use = ++handles->clock;
    if (entry->listed && !entry->lent && !keep)
        unlist(&closing, handles, entry);
    if (!--entry->readers && !entry->listed) {
        entry->next = NULL;
        closing = entry;
    }
    unlock_and_close(handles, closing, handles->capacity);
}

static ssize_t read_entry(struct dfs_handles *handles, void *out, size_t len, struct entry *entry,
                          uint64_t off)
{
    ssize_t got = handles->storage->ops->read(handles->storage, entry->handle, out, len, off);
    end_read(handles, entry, got == (ssize_t)len);
    return got;
}

ssize_t dfs_handles_read(struct dfs_handles *handles, void *out, size_t len, struct dfs_segment_file file,
                         uint64_t off)
{
    if (!file.id.seq)
        return -ENOENT;
    struct entry *entry = begin_read(handles, file);
    bool lent = entry && entry->lent;
    ssize_t first = entry ? read_entry(handles, out, len, entry, off) : -ENOENT;
    if (first == (ssize_t)len || (lent && first >= 0))
        return first;
    ssize_t got = open_anew(&entry, handles, file);
    if (!got)
        got = read_entry(handles, out, len, entry, off);
    /* If the writer's own handle failed, we have just tried the file's name instead. That name may lead to an
     * older copy, so a short read there proves no loss, and the first error stands. */
    return lent && got != (ssize_t)len ? first : got;
}

void dfs_handles_drop(struct dfs_handles *handles, struct dfs_segment_file file)
{
    struct entry *closing = NULL;
    pthread_mutex_lock(&handles->lock);
    handles->drops++;
    struct entry *entry = find(handles, file, false);
    if (entry)
        unlist(&closing, handles, entry);
    unlock_and_close(handles, closing, handles->capacity);
}

int dfs_handles_lend(struct dfs_handles *handles, struct dfs_segment_file file, struct dfs_handle *handle)
{
    struct entry *entry = malloc(sizeof *entry);
    if (!entry)
        return -ENOMEM;
    *entry = (struct entry){.file = file, .handle = handle, .lent = true};
    pthread_mutex_lock(&handles->lock);
    list(handles, entry);
    bool listed = entry->listed;
    unlock_and_close(handles, NULL, handles->capacity);
    if (!listed)
        free(entry);
    return listed ? 0 : -ENOMEM;
}

void dfs_handles_end_loan(struct dfs_handles *handles, struct dfs_segment_file file)
{
    struct entry *closing = NULL;
    pthread_mutex_lock(&handles->lock);
    struct entry *entry = find(handles, file, true);
    assert(entry);
    unlist(&closing, handles, entry);
    unlock_and_close(handles, closing, handles->capacity);
}
