/* The data log: sealed chunks, packed end to end in data segments. It knows nothing of what they hold.
 *
 * A segment is open while it takes appends. Then it is closed: finished, if it ends in its checksum, or else
 * abandoned. Appended bytes stay in memory until they are synced, so a sync that fails loses nothing. Its
 * segment is abandoned and becomes doubtful, which lasts until its live chunks have been moved elsewhere.
 *
 * Every call is safe from any thread, but those under "Commits" must not overlap each other. */
#pragma once

#include "fs/log/handles.h"

struct dfs_place {
    struct dfs_segment_id segment;
    uint64_t off;
};

struct dfs_datalog;

struct dfs_datalog_options {
    struct dfs_handles *handles; /* The volume's, which the meta log shares. It must outlive the data log. */
    uint64_t segment_size;
};

/* The log is read-only until dfs_datalog_begin(). */
int dfs_datalog_new(struct dfs_datalog **out, struct dfs_storage *storage,
                    const struct dfs_datalog_options *options);
/* Syncs nothing. */
void dfs_datalog_free(struct dfs_datalog *log);

/* Allows appends, and names the first segment to write. */
void dfs_datalog_begin(struct dfs_datalog *log, struct dfs_segment_id next);

/* Chunks that the cleaner moves have already outlived their neighbours and will probably live on. Fresh
 * writes often die soon. So the two go into different segments. */
enum dfs_appender { DFS_WRITER, DFS_CLEANER };

/* On success the segment is pinned for the caller. If the disk fails, the segment is abandoned, and keeps
 * all that was appended before. */
int dfs_datalog_append(struct dfs_datalog *log, struct dfs_place *place, const void *data, size_t len,
                       enum dfs_appender appender);

/* How many appended bytes are neither synced nor resolved, and so are held in memory. It takes no lock. */
uint64_t dfs_datalog_unsynced(struct dfs_datalog *log);
/* The bytes of the segments that are closed, but whose files stay open until a commit has reported them. */
uint64_t dfs_datalog_unreported(struct dfs_datalog *log);

/* A pinned segment must not be deleted. One that the log writes counts as pinned until it is closed, reported
 * and synced, except while it is doubtful: then only callers' pins count. These do no I/O. */
int dfs_datalog_pin(struct dfs_datalog *log, struct dfs_segment_id id);
void dfs_datalog_unpin(struct dfs_datalog *log, struct dfs_segment_id id);
bool dfs_datalog_pinned(struct dfs_datalog *log, struct dfs_segment_id id);

/* From a pinned segment. Returns -ENOENT if its file is gone, and -ENODATA if it is too short. */
int dfs_datalog_read(struct dfs_datalog *log, void *out, size_t len, struct dfs_place place);

/* Makes the next read of the segment open whatever file has its name by then. Does nothing if none has. */
void dfs_datalog_reopen(struct dfs_datalog *log, struct dfs_segment_id id);

/* Has reads take `bytes` as the segment's contents from `place` on. Call it once, before any read. Takes over
 * `bytes`, which came from malloc(). */
void dfs_datalog_restore_tail(struct dfs_datalog *log, struct dfs_place place, uint8_t *bytes, size_t len);

/* Drops the handles and memory of a segment that is not pinned. Call it before unlinking the file. */
void dfs_datalog_forget(struct dfs_datalog *log, struct dfs_segment_id id);

/* Checks that each segment written since the last successful call is still there under its name, and as long
 * as what was synced. Otherwise it returns -ENOENT or -ENODATA, until the file is back or is forgotten; a
 * segment whose file the log still holds open becomes doubtful instead. Other errors may pass. */
int dfs_datalog_confirm(struct dfs_datalog *log);

/* Adds a struct dfs_segment_id for each doubtful segment. These can still be read. */
int dfs_datalog_doubtful(struct dfs_array *ids, struct dfs_datalog *log);

/* Declares that nothing in a doubtful segment is live or can become so. Beware that an append which has
 * returned may still be recorded in the store for as long as its pin lasts. The segment is then an ordinary
 * abandoned one, and its memory is freed once it is unpinned. It does no I/O. */
void dfs_datalog_resolve(struct dfs_datalog *log, struct dfs_segment_id id);

/* Commits */

struct dfs_closed_segment {
    struct dfs_segment_id id;
    uint64_t size;
    bool finished; /* It ends in its checksum. */
};

/* Finishes the open segment numbered `seq`, or every open one for 0. Without room for the checksum, the
 * segment is abandoned. */
void dfs_datalog_finish(struct dfs_datalog *log, uint64_t seq);

/* Visits each segment that has been closed since the last call. The next sync covers them. A finished segment
 * that becomes doubtful is visited again, as not finished. It does no I/O. */
int dfs_datalog_report(struct dfs_datalog *log,
                       int (*visit)(void *context, const struct dfs_closed_segment *), void *context);

/* Makes durable every append that has returned. While any segment is doubtful it returns that segment's
 * error, having synced all the others. Notes must continue one another, so the first commit after a sync
 * must have none. */
int dfs_datalog_sync(struct dfs_datalog *log);

/* The alternative to a sync, for a commit that carries a copy of the new bytes itself. Fetches all that was
 * appended since the last sync or the last call, and returns its length. Returns -EAGAIN if that is more than
 * `capacity`, or is not simply the end of one segment that has been synced before, or if no sync has
 * succeeded since a segment became doubtful. */
ssize_t dfs_datalog_take_tail(struct dfs_datalog *log, struct dfs_place *place, void *out, size_t capacity);
