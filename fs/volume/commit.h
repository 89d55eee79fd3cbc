/* Making changes durable, for a volume that has a writer. Each call takes the commit lock, and sets the
 * volume's health by how it went. */
#pragma once

#include "fs/volume/volume.h"

/* Commits all changes so far. The notes in force lapse. Returns 0, -ENOSPC or -EIO. */
int dfs_volume_commit(struct dfs_volume *volume, enum dfs_commit_kind kind);

/* For hold.c: makes a DFS_COMMIT_LAST unless the volume is at one or has written nothing, and then does as
 * dfs_pages_describe() does. This one call also takes a volume without a writer. */
int dfs_volume_commit_for_hold(struct dfs_array *head, struct dfs_head *commit, struct dfs_volume *volume);

/* These two are for a caller that holds the commit lock. The first makes a DFS_COMMIT_CHECKPOINT, and lists a
 * struct dfs_usage for each data segment as of that commit. The second makes a DFS_COMMIT_HEAD with another
 * catalog of snapshots; if it fails, the old catalog stays. Pass `alone` right after the first call, to
 * commit just the catalog and leave out what users have changed since. */
int dfs_volume_checkpoint(struct dfs_array *usages, struct dfs_volume *volume);
int dfs_volume_commit_catalog(struct dfs_volume *volume, struct dfs_catalog *catalog, bool alone);

/* For long work of the volume's own, between its steps: commits if many pages are dirty, or syncs the data
 * log if much of it is unsynced. */
int dfs_volume_catch_up(struct dfs_volume *volume);

/* Syncs the data log alone, so that the next commit has less to wait for. */
int dfs_volume_sync_data(struct dfs_volume *volume);

/* Finishes the open data segment with that number, or every open one for 0. */
void dfs_volume_finish_segment(struct dfs_volume *volume, uint64_t seq);

struct dfs_reclaimed {
    bool any;       /* Some data segment was dead. */
    bool more_soon; /* Another will be, once its readers are done. */
};

/* Commits and then deletes the dead data segments, for which the commit becomes a DFS_COMMIT_HEAD. One thread
 * at a time may call it. */
int dfs_volume_reclaim(struct dfs_reclaimed *reclaimed, struct dfs_volume *volume, enum dfs_commit_kind kind);
/* The same, but it commits nothing if no segment is dead. */
int dfs_volume_reclaim_if_any(struct dfs_reclaimed *reclaimed, struct dfs_volume *volume);

/* The cleaner has ended a round. Only what the meta log grows from here on makes changes wait for another. */
void dfs_volume_cleaned(struct dfs_volume *volume);

/* Moves what is live from a place on, without committing, until none of it is left but what is damaged. */
int dfs_volume_evacuate(struct dfs_volume *volume, struct dfs_place place);
