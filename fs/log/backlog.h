/* A segment's backlog: a copy in memory of its last bytes, kept until they are synced. It lies in large
 * slabs, which are used again because fresh memory costs a page fault for every 4 KiB.
 *
 * Every call is safe from any thread, but only one thread at a time may add to a backlog. */
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <sys/types.h>

#include "fs/base/array.h"

/* Enough for all that one sync frees while a large file is being written. */
enum { DFS_MAX_SPARE_SLABS = 48 };

/* The slabs that no backlog uses. */
struct dfs_slabs {
    pthread_mutex_t lock; /* No other lock is taken under it. */
    uint8_t *spare[DFS_MAX_SPARE_SLABS];
    unsigned count;
};

void dfs_slabs_init(struct dfs_slabs *slabs);
void dfs_slabs_destroy(struct dfs_slabs *slabs);

/* Gives all but one spare slab back to the system. */
void dfs_slabs_shrink(struct dfs_slabs *slabs);

struct dfs_backlog {
    struct dfs_slabs *source;
    pthread_mutex_t lock;   /* Guards the rest. */
    uint64_t start, end;    /* It holds the segment's bytes from `start` up to `end`. */
    struct dfs_array slabs; /* Each holds an aligned MiB of the segment. The first contains `start`. */
};

void dfs_backlog_init(struct dfs_backlog *backlog, struct dfs_slabs *source);
void dfs_backlog_destroy(struct dfs_backlog *backlog);

/* Adding cannot fail, once its memory has been reserved. */
int dfs_backlog_reserve(struct dfs_backlog *backlog, size_t len);
void dfs_backlog_add(struct dfs_backlog *backlog, const void *data, size_t len);

/* Fills in as much of `out` as it holds, and returns how many bytes at the front are left to read from the
 * file. Returns -ENODATA if the range passes the segment's end. */
ssize_t dfs_backlog_read(struct dfs_backlog *backlog, void *out, size_t len, uint64_t off);

/* Lets go of the bytes before `off`. */
void dfs_backlog_trim(struct dfs_backlog *backlog, uint64_t off);

/* Lets go of everything. Nothing may be added afterwards. */
void dfs_backlog_clear(struct dfs_backlog *backlog);
