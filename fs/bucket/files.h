/* The files of a bucket's storage and their paths, in memory. It has no lock, and does no I/O. */
#pragma once

#include "fs/base/table.h"
#include "fs/bucket/record.h"
#include "fs/bucket/spool.h"

struct dfs_bucket_file {
    uint64_t id; /* It never changes, so it may be read without the lock. */
    unsigned references;
    unsigned names; /* How many paths lead to it now. Only a writer's or the newest record's count. */
    struct dfs_published published;

    struct dfs_spool *spool; /* NULL once it is closed and wholly published. */
    bool open;               /* It may still be appended to. */
    uint64_t offered;        /* With a spool: how much of it may be published. */

    uint64_t lost_end; /* If not 0, a listing has shown that the object with the byte before this is gone. */
    bool swept;        /* It has no name, and a read has found one of its objects deleted. */
    /* fetch.c's: the block that was read last, counted from 1, and how many before it were read in order. */
    uint32_t last_block, streak;
    struct dfs_object_id absent; /* With `fresh`: the last of its objects that was found to be lost. */
    struct dfs_bucket_file *next_dead;
};

struct dfs_bucket_entry {
    char path[DFS_ROW_PATH_MAX];
    /* NULL while a path that was unlinked must still be said to be gone. */
    struct dfs_bucket_file *file;
    bool indexed;           /* The index has this path. */
    bool changed;           /* The index is out of date about it, so records have a row for it. */
    uint64_t names_version; /* At its last change. */
    /* If not 0, when a reader found it gone. Views of earlier commits can then still open its file. */
    uint64_t gone_ns;
};

/* A zeroed one is empty. */
struct dfs_bucket_files {
    struct dfs_array entries; /* Pointers to struct dfs_bucket_entry, in the order of their paths. */
    struct dfs_table by_id;
    struct dfs_bucket_file *dead; /* Those without a reference, for the caller to clear away and free. */
};

/* Leaves the local files. */
void dfs_bucket_files_destroy(struct dfs_bucket_files *files);

/* Finds the file, or makes an empty one, and takes a reference. NULL if memory ran out. */
struct dfs_bucket_file *dfs_bucket_file_get(struct dfs_bucket_files *files, uint64_t id);
void dfs_bucket_file_release(struct dfs_bucket_files *files, struct dfs_bucket_file *file);
void dfs_bucket_file_free(struct dfs_bucket_file *file);

static inline uint64_t dfs_bucket_file_len(const struct dfs_bucket_file *file)
{
    return file->spool ? dfs_spool_len(file->spool) : file->published.len;
}

static inline struct dfs_bucket_entry *dfs_bucket_entry_at(const struct dfs_bucket_files *files, size_t index)
{
    return ((struct dfs_bucket_entry **)files->entries.items)[index];
}

/* The entry's file, unless the path is gone. Accepts NULL. */
static inline struct dfs_bucket_file *dfs_bucket_entry_file(const struct dfs_bucket_entry *entry)
{
    return entry && !entry->gone_ns ? entry->file : NULL;
}

/* Do records have a row for it? The files in the volume's own folder always have, so that losing the index
 * does not lose the keys. */
bool dfs_bucket_entry_has_row(const struct dfs_bucket_entry *entry);

/* The index of the first entry whose path does not sort before this one. */
size_t dfs_bucket_entry_seek(const struct dfs_bucket_files *files, const char *path);
struct dfs_bucket_entry *dfs_bucket_entry_find(const struct dfs_bucket_files *files, const char *path);
/* Finds it, or adds one without a file. NULL if memory ran out. */
struct dfs_bucket_entry *dfs_bucket_entry_put(struct dfs_bucket_files *files, const char *path);

/* Makes the path lead to `file`, which may be NULL. The entry takes a reference of its own. */
void dfs_bucket_entry_set(struct dfs_bucket_files *files, struct dfs_bucket_entry *entry,
                          struct dfs_bucket_file *file);

/* Lets go of the files that a reader found gone before `gone_before_ns`. Then removes the entries without a
 * file that neither the index has, nor have changed after that version of the names. */
void dfs_bucket_files_prune(struct dfs_bucket_files *files, uint64_t names_version, uint64_t gone_before_ns);

/* Makes the files those of a record. `index` is NULL if it is the one that was applied last. After a failure
 * the files are a mixture of old and new, until a call with an index succeeds. */
int dfs_bucket_files_apply(struct dfs_bucket_files *files, const struct dfs_record *record,
                           const struct dfs_record *index);

/* The sum of the lengths of the files that have a name. */
uint64_t dfs_bucket_files_len(const struct dfs_bucket_files *files);

/* Adds a struct dfs_object_id for each piece of each file that has a name. */
int dfs_bucket_files_objects(struct dfs_array *ids, const struct dfs_bucket_files *files);
