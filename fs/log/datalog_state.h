/* What the parts of the data log share. durable.c (syncs and doubt) calls lanes.c (appends), and both call
 * datalog.c (pins and reads).
 *
 * Lock order: a lane's lock, the log's, a backlog's. Only a lane's is held while the disk is at work. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "fs/base/table.h"
#include "fs/log/backlog.h"
#include "fs/log/datalog.h"
#include "fs/log/writer.h"

/* A segment that this log has written, from its creation until it is settled. It stays in memory for as long
 * as it is pinned, so the log pins one itself in order to use it outside the lock. */
struct dfs_data_segment {
    struct dfs_segment_id id;
    struct dfs_lane *lane;
    struct dfs_segment_writer *writer; /* NULL if it was closed empty. */
    struct dfs_backlog backlog;

    /* The log's lock guards the rest. Changing `size` or `open` takes the lane's lock too. */
    uint64_t size;
    uint64_t padded;    /* Up to here the next sync will cover it, if it is still open. */
    uint64_t synced;    /* Up to here it is durable. */
    uint64_t confirmed; /* Up to here dfs_datalog_confirm() has found it. */
    uint64_t carried;   /* Up to here it was synced or handed to a commit. */
    uint64_t hinted;    /* Up to here writeback has been started. */
    bool open, finished, reported;
    int doubt;     /* The error that made it doubtful, or 0. */
    bool resolved; /* Its bytes are no longer needed. */
    struct dfs_data_segment *next;
};

/* One open segment. Appends to a file are serial, so parallel writers each take a lane. */
struct dfs_lane {
    pthread_mutex_t lock;
    struct dfs_data_segment *segment;
};

enum { DFS_WRITER_LANES = 4, DFS_LANES = DFS_WRITER_LANES + 1 };

struct dfs_datalog {
    struct dfs_storage *storage;
    struct dfs_handles *handles;
    uint64_t segment_size;
    unsigned writer_lanes;
    struct dfs_lane lanes[DFS_LANES]; /* The last is the cleaner's. */
    struct dfs_slabs slabs;
    _Atomic uint64_t unsynced;

    struct dfs_place tail_place;
    uint8_t *tail;
    size_t tail_len;

    pthread_mutex_t lock; /* Guards the rest. */
    struct dfs_segment_id next;
    struct dfs_table pins;             /* A count for each sequence number. */
    struct dfs_data_segment *segments; /* The oldest first. They are few, since each sync settles some. */
    struct dfs_table unconfirmed;      /* For settled segments, by sequence number: the length to confirm. */
    bool sync_due;                     /* A segment has become doubtful since the last sync succeeded. */
};

static inline bool dfs_data_segment_doubtful(const struct dfs_data_segment *segment)
{
    return segment->doubt && !segment->resolved;
}

/* The log has nothing left to do for a settled segment. */
static inline bool dfs_data_segment_settled(const struct dfs_data_segment *segment)
{
    return !segment->open && segment->reported &&
           (segment->resolved || (!segment->doubt && segment->synced == segment->size));
}

/* datalog.c. The first three need the log's lock. */
struct dfs_data_segment *dfs_datalog_find(struct dfs_datalog *log, struct dfs_segment_id id);
int dfs_datalog_pin_locked(struct dfs_datalog *log, struct dfs_segment_id id);
void dfs_datalog_resolve_locked(struct dfs_datalog *log, struct dfs_data_segment *segment);
/* Closes and frees the segments that are settled and not pinned. */
void dfs_datalog_sweep(struct dfs_datalog *log);

/* lanes.c. Pads each open segment to a whole block, and sets `padded`. */
void dfs_lanes_pad(struct dfs_datalog *log);
/* Makes a pinned segment doubtful, and closes it if it is open. */
void dfs_lanes_doubt(struct dfs_datalog *log, struct dfs_data_segment *segment, int err);
