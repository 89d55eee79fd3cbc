/* What the chunk log's reading side (datalog.c) and its writing side (lanes.c) share.
 * Lock order: a lane's lock, then the log's. */
#pragma once

#include <pthread.h>

#include "fs/base/table.h"
#include "fs/log/datalog.h"

struct dfs_data_segment {
    struct dfs_segment_id id;
    unsigned pins;             /* The log's lock. Being open or on the closed list counts as one. */
    struct dfs_handle *handle; /* The log's lock. NULL until the first read. */
    unsigned readers;          /* The log's lock. Reads that are using the handle. */

    /* Only for this mount's segments: under the lane's lock while open, and the committer's once closed. */
    struct dfs_checksum *checksum;
    uint64_t size;
    uint64_t synced;  /* Up to here a sync has been asked for. */
    uint64_t carried; /* Up to here it was synced or handed to a commit. */
    uint64_t hinted;  /* Up to here writeback has been started. */
    bool finished, reported;
    struct dfs_data_segment *next_closed;
};

/* One open segment. Appends to a file are serial, so parallel writers each take a lane. */
struct dfs_lane {
    pthread_mutex_t lock;
    struct dfs_data_segment *segment;
};

enum { DFS_WRITER_LANES = 4, DFS_LANES = DFS_WRITER_LANES + 1 };

struct dfs_datalog {
    struct dfs_storage *storage;
    uint64_t segment_size;
    unsigned writer_lanes;
    struct dfs_lane lanes[DFS_LANES]; /* The last is the cleaner's. */

    struct dfs_place tail_place;
    uint8_t *tail;
    size_t tail_len;

    pthread_mutex_t lock; /* Guards the rest. */
    struct dfs_segment_id next;
    struct dfs_table segments;       /* By sequence number: those pinned, and some read lately. */
    struct dfs_data_segment *closed; /* Not yet both reported and synced. */
};

/* Pins the segment and returns it, or NULL if memory ran out. */
struct dfs_data_segment *dfs_datalog_acquire(struct dfs_datalog *log, struct dfs_segment_id id);
