/* The volume's files, held against what its store knows. Users copy and sync volumes, so a file that the
 * store does not know may be the only trace of another copy's newer data. */
#pragma once

#include "fs/volume/lines.h"

struct dfs_inventory {
    /* Arrays of struct dfs_segment_file. */
    struct dfs_array missing; /* It holds something live. A meta segment counts if both twins are gone. */
    struct dfs_array missing_pinned; /* The same, but only snapshots need it. */
    /* A writer that crashed on this machine and path wrote it, and never used it. */
    struct dfs_array leftovers;
    struct dfs_array incoming; /* A copy into the folder has brought it, or keeps it for a reader. */
    struct dfs_array unknown;  /* Anything else that the store does not know. */

    struct dfs_array lines; /* struct dfs_line, newest first: writers whose commits are not in this line. */
};

/* Changes nothing. Free the inventory whether or not this fails. */
int dfs_inventory_take(struct dfs_inventory *inventory, struct dfs_volume *volume);
void dfs_inventory_free(struct dfs_inventory *inventory);
