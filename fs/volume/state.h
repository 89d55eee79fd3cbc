/* What the parts of this folder share, and what upkeep reads of it. */
#pragma once

#include "fs/bucket/bucket.h"
#include "fs/store/segments.h"
#include "fs/volume/volume.h"

/* What a writer adds to a view. */
struct dfs_writing {
    uint64_t id;                      /* Random. It is in the name of each segment that this writer makes. */
    struct dfs_array leftovers;       /* struct dfs_segment_file: removed after the opening commit. */
    struct dfs_array incoming;        /* The same, from a copy into the folder: removed before it. */
    struct dfs_array orphans;         /* uint64_t: the inodes that the last writer left without a name. */
    struct dfs_table undeletable;     /* retention.c's, under the filesystem's lock. */
    struct dfs_table held;            /* The same. For each segment, how many holds list it. */
    unsigned holds_begun;             /* The same. Holds whose files are not known yet. */
    _Atomic uint64_t durable_changes; /* What `fs.changes` was at the last durable commit. */

    pthread_mutex_t snapshots_lock; /* Held while one is made or deleted. It comes before every other lock. */
    pthread_mutex_t healing_lock;   /* Held while a segment is healed. */
    pthread_mutex_t header_lock;    /* Held while headers.c reads or writes the header. */
    pthread_mutex_t commit_lock;    /* Guards the rest, and the commit calls of both logs. */
    uint8_t *note;
    struct dfs_array *frozen_usages; /* If not NULL, each freeze lists the data segments here. */
    struct dfs_manifest manifest;    /* The store's part of the last DFS_COMMIT_LAST's manifest. */
    bool notes_can_go_on;            /* The next note would continue those in force. */
    uint64_t checked_log_bytes;      /* The size of the meta log when the room for it was last looked at. */
    int failure;                     /* What the disk answered to the last commit that failed. */
};

/* What the status needs from under the filesystem's lock, as it was last seen. */
struct dfs_figures {
    _Atomic uint64_t inodes, live, size, pinned;
    atomic_bool refusing;
};

struct dfs_volume {
    struct dfs_fs fs;
    struct dfs_storage *storage;
    struct dfs_bucket *bucket; /* The storage as a bucket, or NULL if it is a folder. */
    struct dfs_figures figures;
    struct dfs_handles *handles;
    struct dfs_sizes sizes;
    struct dfs_place tail;       /* From here on, only notes are sure to hold a data segment's bytes. */
    struct dfs_writing *writing; /* NULL in a view. */
    atomic_bool being_checked, being_compacted;

    /* A view of a snapshot uses its origin's handles and ledger, and tethers segments in it. */
    struct dfs_volume *origin; /* NULL in any other volume. */
    struct dfs_array tether;
    struct dfs_table tethered; /* tethers.c's, under the filesystem's lock. */
};

/* Under the filesystem's lock, or before anyone else has the volume. */
static inline void dfs_volume_take_figures(struct dfs_volume *volume)
{
    struct dfs_usage_totals data = dfs_usage_totals(volume->fs.store);
    volume->figures.inodes = volume->fs.nodes.counters.inodes;
    volume->figures.live = data.live;
    volume->figures.size = data.size;
    volume->figures.pinned = data.pinned;
    volume->figures.refusing = volume->fs.pace.refusing;
}
