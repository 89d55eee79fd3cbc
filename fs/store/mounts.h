/* Every writable mount in this line of commits. They tell a stale segment of this line from a newer one of
 * another copy, and a crash's leftovers from both. */
#pragma once

#include "fs/store/store.h"

enum dfs_mount_state {
    DFS_MOUNT_OPEN,    /* It made the last commit, and is running or has crashed. */
    DFS_MOUNT_CLOSED,  /* It ended cleanly. */
    DFS_MOUNT_CRASHED, /* A later mount found it open. */
};

struct dfs_mount_record {
    uint64_t id;
    uint64_t origin;          /* That of its storage. */
    uint64_t last_generation; /* Of a crashed mount: the last commit that this line took from it. */
    enum dfs_mount_state state;
};

/* Returns -ENOENT for a mount that is not in this line. */
int dfs_mount_record_get(struct dfs_mount_record *record, struct dfs_store *store, uint64_t id);
int dfs_mount_record_put(struct dfs_store *store, const struct dfs_mount_record *record);

/* Adds a struct dfs_mount_record for each. */
int dfs_mount_record_list(struct dfs_array *records, struct dfs_store *store);
