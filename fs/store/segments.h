/* The data segments that the store knows, and how much of each is live. */
#pragma once

#include "fs/log/datalog.h"
#include "fs/store/store.h"

enum dfs_segment_state {
    DFS_SEGMENT_OPEN,      /* Being written, unless its mount has ended. */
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
int dfs_usage_close(struct dfs_store *store, const struct dfs_closed_segment *segment);
/* For a segment whose file has been deleted. */
int dfs_usage_forget(struct dfs_store *store, uint64_t seq);

/* The bytes that overwrites and deletions have left dead since the store was opened. */
uint64_t dfs_usage_released(const struct dfs_store *store);
