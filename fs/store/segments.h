/* The data segments that the store knows, and how much of each is live. All of this is kept in memory, and
 * rows are written at a commit. A segment's existence, size and state are facts about its file, so
 * they stay when an operation is undone. */
#pragma once

#include "fs/log/datalog.h"
#include "fs/store/store.h"

enum dfs_segment_state {
    DFS_SEGMENT_OPEN,      /* Being written, unless its writer has ended. */
    DFS_SEGMENT_FINISHED,  /* It ends in its checksum. */
    DFS_SEGMENT_ABANDONED, /* An append failed, or the checker found its checksum wrong. */
};

struct dfs_usage {
    struct dfs_segment_id id;
    uint64_t size, live;
    enum dfs_segment_state state;
};

/* Adds a struct dfs_usage for each segment, in order. */
int dfs_usage_list(struct dfs_array *segments, struct dfs_store *store);
/* Returns -ENOENT for a segment that the store does not know. */
int dfs_usage_get(struct dfs_usage *usage, struct dfs_store *store, uint64_t seq);
int dfs_usage_close(struct dfs_store *store, const struct dfs_closed_segment *segment);
/* Makes sure that the store knows a segment, with at least that size and state. It ignores `live`. */
int dfs_usage_learn(struct dfs_store *store, const struct dfs_usage *usage);
/* Says whether snapshots hold a segment, which is not stored. */
void dfs_usage_pin(struct dfs_store *store, uint64_t seq, bool pinned);
bool dfs_usage_is_pinned(const struct dfs_store *store, uint64_t seq);
/* For a segment whose file has been deleted. */
int dfs_usage_forget(struct dfs_store *store, uint64_t seq);

struct dfs_usage_totals {
    uint64_t live, size; /* Summed over all segments. */
    uint64_t
        released; /* The bytes that overwrites and deletions have left dead since the store was opened. */
    size_t segments;
    /* The dead bytes in segments that snapshots hold. They do not count as released. */
    uint64_t pinned;
};

/* Takes constant time. All is 0 in a read-only store whose table of segments could not be read. */
struct dfs_usage_totals dfs_usage_totals(const struct dfs_store *store);
