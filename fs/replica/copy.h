/* Copying a volume without its key: to back it up, to restore it, or to move it.
 *
 * The destination gets the data segments that it lacks, then the meta segments under names that readers
 * ignore, and then the heads. Only after that is anything deleted. Wherever a copy is cut off, the
 * destination is sound at its old commit or its new one, and the next copy goes on from there. */
#pragma once

#include "fs/replica/edition.h"

/* The caller keeps the commit's files from being deleted, with a hold or a reader's mark. */
struct dfs_copy_source {
    const char *name; /* For messages: what to give dynafs-fsck. */
    struct dfs_storage *storage;
    const struct dfs_edition *edition;
    bool damaged; /* Its daemon has met damage. */
};

/* The caller keeps writers out. The two calls do what their namesakes in fs/log/readers.h do. */
struct dfs_copy_dest {
    const char *name;
    struct dfs_storage *storage;
    int (*exclude_copies)(struct dfs_storage *storage, const char *path);
    int (*list_readers)(struct dfs_array *generations, struct dfs_storage *storage);
    /* NULL, or a step before the first change, once the destination is known to be no other volume's. It may
     * change the files. -EBUSY means that another writer has them. */
    int (*claim)(void *context, struct dfs_error *error);
    void *context;
};

struct dfs_copy_options {
    /* Reads the files that both sides have too, and replaces the destination's if they rotted. */
    bool verify;
    unsigned threads; /* The caller's is one of them, and 0 counts as 1. */
    /* Either may be NULL. Any of the threads may call them, but only one at a time. */
    void (*progress)(void *context, const char *step, uint64_t done, uint64_t total);
    void (*warn)(void *context, const char *text);
    void *context;
};

enum dfs_copy_outcome {
    DFS_OUTCOME_FAILED, /* An error of the disk, or the like. */
    DFS_OUTCOME_COPIED,
    DFS_OUTCOME_UNCHANGED,
    DFS_OUTCOME_DAMAGED, /* The source has lost something that no twin makes up for. */
    /* After the rest, the destination is as it was. */
    DFS_OUTCOME_BUSY,
    DFS_OUTCOME_NEWER,
    DFS_OUTCOME_DIVERGED,
    DFS_OUTCOME_FOREIGN,   /* Another volume, or a folder that is neither empty nor a volume. */
    DFS_OUTCOME_UNSETTLED, /* Only the key can tell. */
    DFS_OUTCOME_GONE_BACK, /* For the caller: a bucket is older than this machine has seen it. */
};

struct dfs_copy_result {
    enum dfs_copy_outcome outcome;
    bool current;        /* The destination is durable at the source's commit. */
    bool source_damaged; /* If only in one twin. Nothing was deleted. */
    bool keys_copied;
    bool keys_replaced; /* Those took the place of older keys, as they do not in a first copy. */
    uint64_t sent_files, sent_bytes;
    uint64_t unverified_files; /* Those of them that a crash left without a checksum. */
    uint64_t deleted_files;
    uint64_t kept_files; /* Not needed by the commit, but kept for a reader or because of damage. */
};

/* Returns 0 just if the outcome is DFS_OUTCOME_COPIED or DFS_OUTCOME_UNCHANGED. */
int dfs_copy(struct dfs_copy_result *result, const struct dfs_copy_source *source,
             const struct dfs_copy_dest *dest, const struct dfs_copy_options *options,
             struct dfs_error *error);
