/* Cutting programs off from a mount, for a forced unmount. Every request passes here, so that all of them can
 * be refused from one moment on. command_force.c has the steps. */
#pragma once

#include <linux/fuse.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "fs/base/array.h"
#include "fs/base/table.h"

enum dfs_cutoff_stage {
    DFS_CUTOFF_NONE,
    DFS_CUTOFF_REFUSING, /* Requests are refused, but the mount may yet go back to serving them. */
    DFS_CUTOFF_FINAL,    /* All is committed, and the daemon is about to end. */
};

struct dfs_cutoff {
    _Atomic enum dfs_cutoff_stage stage; /* Only the main thread changes it. */
    atomic_uint under_way;               /* The requests that are being handled. */
    /* The kernel must be told to drop each inode that it knows. The filesystem counts the lookups of live
     * inodes, and this table those of the snapshot directory's. */
    struct dfs_table lookups;
    pthread_mutex_t lock; /* Guards the table. */
};

#define DFS_CUTOFF_INIT                                                                                      \
    {                                                                                                        \
        .lock = PTHREAD_MUTEX_INITIALIZER                                                                    \
    }

void dfs_cutoff_destroy(struct dfs_cutoff *cutoff);

/* Says whether the request may be handled. If so, call dfs_cutoff_leave() afterwards, and if not, answer it
 * with dfs_cutoff_refuse(). `mapped` says that it writes back a memory mapping. */
bool dfs_cutoff_enter(struct dfs_cutoff *cutoff, const struct fuse_in_header *request, bool mapped);
void dfs_cutoff_refuse(const struct dfs_cutoff *cutoff, int device, const struct fuse_in_header *request);
void dfs_cutoff_leave(struct dfs_cutoff *cutoff);

/* Count a lookup of an inode in the snapshot directory, before the kernel hears of it, and its FORGET. */
int dfs_cutoff_remember(struct dfs_cutoff *cutoff, uint64_t ino);
void dfs_cutoff_forget(struct dfs_cutoff *cutoff, uint64_t ino, uint64_t count);

/* Adds the numbers of those inodes, each a uint64_t. */
int dfs_cutoff_list(struct dfs_array *inos, struct dfs_cutoff *cutoff);
