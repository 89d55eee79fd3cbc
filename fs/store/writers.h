/* A record for every writer in this line of commits, kept in the table `mount`. Given a segment that the
 * store does not know, these tell whether it is a stale one of this line, a crash's leftover, or a newer one
 * from another copy of the volume. */
#pragma once

#include "fs/store/store.h"

enum dfs_writer_state {
    DFS_WRITER_OPEN,    /* It made the last commit, and is running or has crashed. */
    DFS_WRITER_CLOSED,  /* It ended cleanly. */
    DFS_WRITER_CRASHED, /* A later writer found it open. */
};

struct dfs_writer_record {
    uint64_t id;
    uint64_t origin;          /* The `origin` of its struct dfs_storage. */
    uint64_t last_generation; /* Of a crashed writer: the last commit that this line took from it. */
    enum dfs_writer_state state;
};

/* Returns -ENOENT for a writer that is not in this line. */
int dfs_writer_record_get(struct dfs_writer_record *record, struct dfs_store *store, uint64_t id);
int dfs_writer_record_put(struct dfs_store *store, const struct dfs_writer_record *record);

/* Adds a struct dfs_writer_record for each. */
int dfs_writer_record_list(struct dfs_array *records, struct dfs_store *store);
