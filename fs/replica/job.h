/* What the steps of one copy share. copy.c has their order. */
#pragma once

#include <pthread.h>

#include "fs/log/incoming.h"
#include "fs/replica/copy.h"

/* Lists the source's files in which the last copy found damage, so that the next looks at them again. */
#define DFS_ROT_FILE DFS_INCOMING_PREFIX "rot"

struct dfs_copy_job {
    const struct dfs_copy_source *source;
    const struct dfs_copy_dest *dest;
    const struct dfs_copy_options *options;
    struct dfs_edition old; /* The destination as it was found. In a first copy it has no headers. */
    bool first, same_commit;
    bool incoming;             /* The destination has that file. */
    struct dfs_array suspects; /* The bytes of its DFS_ROT_FILE. */

    pthread_mutex_t lock; /* Guards the rest, and the calls to `options`. */
    struct dfs_copy_result *result;
    struct dfs_error *error;
    int err;              /* The first failure, which `error` explains. */
    struct dfs_array rot; /* The next DFS_ROT_FILE. */
    bool harmed;          /* The source has damage that no twin makes up for. */
    bool incomplete;      /* The destination cannot have the commit because of that. */
    const char *step;
    uint64_t done, total;
};

/* Each is safe from any thread. */

/* Ends the copy with that outcome, unless something else has. Returns `err`. */
int dfs_copy_stop(struct dfs_copy_job *job, enum dfs_copy_outcome outcome, int err, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* The same for an error of either side's storage, if `err` is one. `path` may be NULL. */
int dfs_copy_source_failed(struct dfs_copy_job *job, int err, const char *path);
int dfs_copy_dest_failed(struct dfs_copy_job *job, int err, const char *path);

void dfs_copy_warn(struct dfs_copy_job *job, const char *format, ...) __attribute__((format(printf, 2, 3)));

enum dfs_harm {
    DFS_HARM_SPARE, /* The source has a sound twin or second copy. */
    DFS_HARM_LOST,  /* It has none, but the destination has the file. */
    DFS_HARM_SENT,  /* It has none, but a repair has been through the file, so it is copied all the same. */
    DFS_HARM_BLOCKING, /* Neither has it. */
};

/* Warns of a damaged file in the source. `err` is what reading it gave. */
void dfs_copy_damage(struct dfs_copy_job *job, enum dfs_harm harm, int err, const char *path);

/* Adds to the progress of the step under way. Returns the copy's failure, if it has one. */
int dfs_copy_advance(struct dfs_copy_job *job, uint64_t amount);

/* Calls `work` for the indexes below `count`, on all threads, until the copy fails. The calls advance the
 * progress by `total` in all. */
int dfs_copy_for_each(struct dfs_copy_job *job, const char *step, uint64_t total, size_t count,
                      void (*work)(struct dfs_copy_job *job, void *context, size_t index), void *context);
