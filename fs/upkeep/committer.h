/* The thread that commits, and does nothing else, so that no other work can make a commit late. */
#pragma once

#include "fs/base/array.h"
#include "fs/volume/volume.h"

typedef void dfs_synced_fn(void *context, int err);

/* Set `volume`, and zero the rest. The filesystem's lock guards it. */
struct dfs_committer {
    struct dfs_volume *volume;
    pthread_t thread;
    struct dfs_array waiters; /* Those whom the next commit answers. */
    size_t unanswered;        /* They, and those whom the commit under way answers. */
    bool has_leader;          /* A caller of dfs_committer_sync() is committing by itself. */
};

int dfs_committer_start(struct dfs_committer *committer);
/* Answers every waiter first. It does nothing if the thread is not running. */
void dfs_committer_stop(struct dfs_committer *committer);

/* As dfs_volume_sync(), but `done` gets the result, perhaps later and on another thread. At most one caller
 * at a time waits for the disk, however many sync at once. */
void dfs_committer_sync(struct dfs_committer *committer, dfs_synced_fn *done, void *context);

/* Returns once every `done` has been called. */
void dfs_committer_await_answers(struct dfs_committer *committer);
