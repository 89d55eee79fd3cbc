/* The commands of the control channel that concern snapshots. Their output is records that each end in a zero
 * byte, and may be cut anywhere between two messages. */
#pragma once

#include "fs/base/order.h"
#include "fs/volume/snapshots.h"

#define DFS_COMMAND_SNAPSHOT_CREATE "snapshot-create" /* Takes a name, and gives the snapshot's record. */
#define DFS_COMMAND_SNAPSHOT_DELETE "snapshot-delete" /* Takes a name. */
#define DFS_COMMAND_SNAPSHOT_LIST "snapshot-list"     /* Gives each snapshot's record, the oldest first. */
/* Takes one or two names. Each record is the letter of an enum dfs_difference, and a path. */
#define DFS_COMMAND_SNAPSHOT_DIFF "snapshot-diff"

/* A snapshot's record is its figures in decimal, each followed by a space, and then a slash and its name. */
int dfs_order_output_snapshot(struct dfs_order *order, const struct dfs_snapshot *snapshot);
int dfs_snapshot_from_record(struct dfs_snapshot *snapshot, const char *record);

/* Fails unless that argument is all one name that a snapshot can have. */
int dfs_order_snapshot_name(const char **name, const struct dfs_order *order, size_t index,
                            struct dfs_error *error);
