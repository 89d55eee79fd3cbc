/* The volume's files, held against what its store knows. Users copy and sync volumes, so a file that the
 * store does not know may be the only trace of another copy's newer data. */
#pragma once

#include "fs/volume/volume.h"

/* Another line of commits, named for the mount that made its last one. */
struct dfs_line {
    uint64_t id;
    uint64_t generation;
};

struct dfs_inventory {
    /* Arrays of struct dfs_segment_file. */
    struct dfs_array missing; /* It holds something live. A meta segment counts if both twins are gone. */
    struct dfs_array
        leftovers;            /* A mount that crashed on this machine and path wrote it and never used it. */
    struct dfs_array unknown; /* Anything else that the store does not know. */

    struct dfs_array lines; /* struct dfs_line, newest first: mounts whose commits are not in this line. */
};

/* Changes nothing. Free the inventory whether or not this fails. */
int dfs_inventory_take(struct dfs_inventory *inventory, struct dfs_volume *volume);
void dfs_inventory_free(struct dfs_inventory *inventory);
