/* The chunk log: sealed chunks, packed end to end in data segments. It knows nothing of what they hold.
 *
 * Appends, reads and pins are safe from any thread. The calls under "Commits" must not overlap each other. */
#pragma once

#include "fs/log/segment.h"

struct dfs_place {
    struct dfs_segment_id segment;
    uint64_t off;
};

struct dfs_datalog;

struct dfs_datalog_options {
    struct dfs_segment_id next; /* The first segment to write. */
    uint64_t segment_size;
};

int dfs_datalog_new(struct dfs_datalog **out, struct dfs_storage *storage,
                    const struct dfs_datalog_options *options);
/* Syncs nothing. */
void dfs_datalog_free(struct dfs_datalog *log);

/* What the cleaner moves has outlived its neighbours, so it is kept apart from fresh writes. */
enum dfs_appender { DFS_WRITER, DFS_CLEANER };

/* On success the segment is pinned for the caller. A failure abandons the segment. */
int dfs_datalog_append(struct dfs_datalog *log, struct dfs_place *place, const void *data, size_t len,
                       enum dfs_appender appender);

/* A pinned segment is not deleted. Pinning does no I/O. */
int dfs_datalog_pin(struct dfs_datalog *log, struct dfs_segment_id id);
void dfs_datalog_unpin(struct dfs_datalog *log, struct dfs_segment_id id);
bool dfs_datalog_pinned(struct dfs_datalog *log, struct dfs_segment_id id);

/* From a pinned segment. Returns -ENOENT if its file is gone, and -ENODATA if it is too short. */
int dfs_datalog_read(struct dfs_datalog *log, void *out, size_t len, struct dfs_place place);

/* Has reads take `bytes` as the segment's contents from `place` on. Call it once, before any read. Takes over
 * `bytes`, which came from malloc(). */
void dfs_datalog_restore_tail(struct dfs_datalog *log, struct dfs_place place, uint8_t *bytes, size_t len);

/* Commits */

struct dfs_closed_segment {
    struct dfs_segment_id id;
    uint64_t size;
    bool finished; /* It ends in its checksum. */
};

/* Finishes the open segment numbered `seq`, or every open one for 0. */
void dfs_datalog_retire(struct dfs_datalog *log, uint64_t seq);

/* Visits each segment that has been closed since the last call. The next sync covers them. */
int dfs_datalog_report(struct dfs_datalog *log,
                       int (*visit)(void *context, const struct dfs_closed_segment *), void *context);

/* Makes durable every append that has returned. After a failure, nothing unsynced may be trusted. */
int dfs_datalog_sync(struct dfs_datalog *log);

/* The alternative to a sync, for a commit that carries a copy of the new bytes itself. Fetches all that was
 * appended since the last sync or the last call, and returns its length. Returns -EAGAIN if that is more than
 * `capacity`, or is not simply the end of one segment that has been synced before. */
ssize_t dfs_datalog_take_tail(struct dfs_datalog *log, struct dfs_place *place, void *out, size_t capacity);

/* Durably deletes segments that are not pinned. */
int dfs_datalog_delete(struct dfs_datalog *log, const struct dfs_segment_id *ids, size_t count);
