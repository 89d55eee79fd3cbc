/* Retention: which stored files are needed, and by whom. A segment is deleted only when nothing holds it, and
 * only from here. */
#pragma once

#include "fs/volume/volume.h"

enum dfs_holder {
    DFS_HOLD_CONTENTS = 1 << 0, /* The latest state of the filesystem has bytes in it. */
    DFS_HOLD_COMMITS = 1 << 1,  /* The heads, or a commit after them, lead to it. */
    DFS_HOLD_WRITER = 1 << 2,   /* It is still being written. */
    DFS_HOLD_READER = 1 << 3,   /* It is pinned: by a read, or by an append that has no row yet. */
    DFS_HOLD_SNAPSHOT = 1 << 8, /* A snapshot has bytes in it, or the catalog of snapshots has. */
    DFS_HOLD_TETHER =
        1 << 9, /* A tether of tethers.h has it, as for a view of a snapshot that has been deleted. */
    DFS_HOLD_TAKEN = 1 << 7, /* A hold of hold.h lists it, or one is being taken. */
};

/* A data segment, or both twins of a meta segment. */
struct dfs_retained {
    struct dfs_segment_id id;
    bool data, finished;
    unsigned holds;
};

/* Adds a struct dfs_retained for each segment that this line of commits knows. */
int dfs_retention_list(struct dfs_array *segments, struct dfs_volume *volume);

/* Under the filesystem's lock: adds a struct dfs_manifest_row for each data segment that the volume needs.
 * Returns -EAGAIN if one of them is still being written. */
int dfs_retention_manifest(struct dfs_array *rows, struct dfs_volume *volume);

/* For hold.c. From the first call until the second, no segment dies. The second keeps those of `rows`, unless
 * that is NULL or it fails, until the third. */
void dfs_retention_begin_hold(struct dfs_volume *volume);
int dfs_retention_keep(struct dfs_volume *volume, const struct dfs_array *rows);
void dfs_retention_let_go(struct dfs_volume *volume, const struct dfs_array *rows);

/* Tells the store and the ledger which data segments the catalog's snapshots hold. Call it whenever the store
 * or the catalog has been replaced. A writer's store gets back the segments that a salvage has lost. */
int dfs_retention_pin(struct dfs_volume *volume);

/* Data segments that nothing holds any longer, or ever can again. The heads may still lead to a commit that
 * needs them, so they are deleted only after a DFS_COMMIT_HEAD that began later. */
struct dfs_dead {
    struct dfs_array segments; /* struct dfs_retained. The caller frees them. */
    bool more_soon;            /* Another will be dead as soon as its readers are done. */
};

int dfs_retention_find_dead(struct dfs_dead *dead, struct dfs_volume *volume);

/* These delete. A file that will not go costs only its own room, and is logged once. */
int dfs_retention_delete_data(struct dfs_volume *volume, struct dfs_dead *dead);
/* Needs the commit lock. */
void dfs_retention_delete_meta(struct dfs_volume *volume);
/* What a writer that crashed made and never used. */
void dfs_retention_delete_leftovers(struct dfs_volume *volume);
/* What a copy into the folder has left. It must go before the opening commit, which would make a fork of
 * it. */
int dfs_retention_delete_incoming(struct dfs_volume *volume);
