#include "fs/bucket/files.h"

#include <stdlib.h>
#include <string.h>

#include "fs/base/clock.h"

void dfs_bucket_file_free(struct dfs_bucket_file *file)
{
    dfs_spool_release(file->spool);
    free(file->published.pieces.items);
    free(file);
}

static void free_item(void *file)
{
    dfs_bucket_file_free(file);
}

void dfs_bucket_files_destroy(struct dfs_bucket_files *files)
{
    for (size_t i = 0; i < files->entries.count; i++)
        free(dfs_bucket_entry_at(files, i));
    free(files->entries.items);
    dfs_table_clear(&files->by_id, free_item);
    for (struct dfs_bucket_file *file = files->dead, *next; file; file = next) {
        next = file->next_dead;
        dfs_bucket_file_free(file);
    }
    *files = (struct dfs_bucket_files){0};
}

struct dfs_bucket_file *dfs_bucket_file_get(struct dfs_bucket_files *files, uint64_t id)
{
    struct dfs_cell *cell = dfs_table_put(&files->by_id, id);
    if (!cell)
        return NULL;
    if (!cell->item && !(cell->item = calloc(1, sizeof(struct dfs_bucket_file)))) {
        dfs_table_remove(&files->by_id, cell);
        return NULL;
    }
    struct dfs_bucket_file *file = cell->item;
    if (!file->references++)
        file->id = id;
    return file;
}

void dfs_bucket_file_release(struct dfs_bucket_files *files, struct dfs_bucket_file *file)
{
    if (!file || --file->references)
        return;
    dfs_table_remove(&files->by_id, dfs_table_find(&files->by_id, file->id));
    file->next_dead = files->dead;
    files->dead = file;
}

bool dfs_bucket_entry_has_row(const struct dfs_bucket_entry *entry)
{
    return entry->changed || !strchr(entry->path, '/');
}

size_t dfs_bucket_entry_seek(const struct dfs_bucket_files *files, const char *path)
{
    size_t low = 0, high = files->entries.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(dfs_bucket_entry_at(files, middle)->path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct dfs_bucket_entry *entry_if_at(const struct dfs_bucket_files *files, size_t index,
                                            const char *path)
{
    struct dfs_bucket_entry *entry = index < files->entries.count ? dfs_bucket_entry_at(files, index) : NULL;
    return entry && strcmp(entry->path, path) == 0 ? entry : NULL;
}

struct dfs_bucket_entry *dfs_bucket_entry_find(const struct dfs_bucket_files *files, const char *path)
{
    return entry_if_at(files, dfs_bucket_entry_seek(files, path), path);
}

struct dfs_bucket_entry *dfs_bucket_entry_put(struct dfs_bucket_files *files, const char *path)
{
    size_t index = dfs_bucket_entry_seek(files, path);
    struct dfs_bucket_entry *entry = entry_if_at(files, index, path);
    if (entry)
        return entry;
    entry = calloc(1, sizeof *entry);
    if (!entry || dfs_array_append(&files->entries, &entry, 1, sizeof(void *))) {
        free(entry);
        return NULL;
    }
    snprintf(entry->path, sizeof entry->path, "%s", path);
    struct dfs_bucket_entry **entries = files->entries.items;
    memmove(entries + index + 1, entries + index, (files->entries.count - 1 - index) * sizeof(void *));
    return entries[index] = entry;
}

void dfs_bucket_entry_set(struct dfs_bucket_files *files, struct dfs_bucket_entry *entry,
                          struct dfs_bucket_file *file)
{
    if (file) {
        file->references++;
        file->names++;
    }
    if (dfs_bucket_entry_file(entry))
        entry->file->names--;
    dfs_bucket_file_release(files, entry->file);
    entry->file = file;
    entry->gone_ns = 0;
}

void dfs_bucket_files_prune(struct dfs_bucket_files *files, uint64_t names_version, uint64_t gone_before_ns)
{
    struct dfs_bucket_entry **entries = files->entries.items;
    size_t kept = 0;
    for (size_t i = 0; i < files->entries.count; i++) {
        struct dfs_bucket_entry *entry = entries[i];
        if (entry->gone_ns && entry->gone_ns < gone_before_ns)
            dfs_bucket_entry_set(files, entry, NULL);
        if (entry->file || entry->indexed || entry->names_version > names_version)
            entries[kept++] = entry;
        else
            free(entry);
    }
    files->entries.count = kept;
}

/* Only segments stay to be opened, since their paths are never used again. */
static void mark_gone(struct dfs_bucket_files *files, struct dfs_bucket_entry *entry)
{
    if (!dfs_bucket_entry_file(entry))
        return;
    if (strchr(entry->path, '/')) {
        entry->file->names--;
        entry->gone_ns = dfs_now_ns();
    } else {
        dfs_bucket_entry_set(files, entry, NULL);
    }
}

static int apply_row(struct dfs_bucket_files *files, struct dfs_bucket_entry *entry,
                     const struct dfs_row *row)
{
    if (!row->file_id) {
        mark_gone(files, entry);
        return 0;
    }
    struct dfs_bucket_file *file = dfs_bucket_file_get(files, row->file_id);
    int err = file ? dfs_published_copy(&file->published, &row->contents) : -ENOMEM;
    if (!err)
        dfs_bucket_entry_set(files, entry, file);
    dfs_bucket_file_release(files, file);
    return err;
}

/* The record's rows come first, so that the index's rows which they override are never applied. */
static int apply_rows(struct dfs_bucket_files *files, const struct dfs_array *rows, bool of_index)
{
    int err = 0;
    for (size_t i = 0; !err && i < rows->count; i++) {
        const struct dfs_row *row = (struct dfs_row *)rows->items + i;
        struct dfs_bucket_entry *entry = dfs_bucket_entry_put(files, row->path);
        if (!entry)
            return -ENOMEM;
        if (!entry->changed)
            err = apply_row(files, entry, row);
        *(of_index ? &entry->indexed : &entry->changed) = true;
    }
    return err;
}

int dfs_bucket_files_apply(struct dfs_bucket_files *files, const struct dfs_record *record,
                           const struct dfs_record *index)
{
    for (size_t i = 0; i < files->entries.count; i++) {
        struct dfs_bucket_entry *entry = dfs_bucket_entry_at(files, i);
        entry->indexed &= !index;
        entry->changed = false;
    }
    int err = apply_rows(files, &record->rows, false);
    if (!err && index)
        err = apply_rows(files, &index->rows, true);
    for (size_t i = 0; !err && i < files->entries.count; i++) {
        struct dfs_bucket_entry *entry = dfs_bucket_entry_at(files, i);
        if (!entry->indexed && !entry->changed)
            mark_gone(files, entry);
    }
    return err;
}

uint64_t dfs_bucket_files_len(const struct dfs_bucket_files *files)
{
    uint64_t len = 0;
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(&files->by_id, cell));) {
        const struct dfs_bucket_file *file = cell->item;
        len += file->names ? dfs_bucket_file_len(file) : 0;
    }
    return len;
}

int dfs_bucket_files_objects(struct dfs_array *ids, const struct dfs_bucket_files *files)
{
    int err = 0;
    for (struct dfs_cell *cell = NULL; !err && (cell = dfs_table_next(&files->by_id, cell));) {
        const struct dfs_bucket_file *file = cell->item;
        const struct dfs_piece *pieces = file->published.pieces.items;
        for (size_t i = 0; !err && file->names && i < file->published.pieces.count; i++)
            err = dfs_array_push(ids, &pieces[i].object);
    }
    return err;
}
