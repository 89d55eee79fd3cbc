/* Every writable mount in this line of commits. They tell a stale segment of this line from a newer one of
 * another copy, and a crash's leftovers from both. */
#pragma once

#include "fs/store/store.h"

enum dfs_writer_state {
    DFS_WRITER_OPEN,    /* It made the last commit, and is running or has crashed. */
    DFS_WRITER_CLOSED,  /* It ended cleanly. */
    DFS_WRITER_CRASHED, /* A later mount found it open. */
};

struct dfs_writer_record {
    uint64_t id;
    uint64_t origin;          /* That of its storage. */
    uint64_t last_generation; /* Of a crashed mount: the last commit that this line took from it. */
    enum dfs_writer_state state;
};

/* Returns -ENOENT for a mount that is not in this line. */
int dfs_writer_record_get(struct dfs_writer_record *record, struct dfs_store *store, uint64_t id);
int dfs_writer_record_put(struct dfs_store *store, const struct dfs_writer_record *record);

/* Adds a struct dfs_writer_record for each. */
int dfs_writer_record_list(struct dfs_array *records, struct dfs_store *store);
