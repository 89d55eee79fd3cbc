/* Moving live chunks to the end of the data log. Each is verified first, and one that fails stays where it
 * is, so that a check still finds the damage and a backup's copy of the segment still cures it. They are not
 * sealed again, since their place is no part of what their tags cover. */
#pragma once

#include "fs/file/shared.h"

/* Set the first four fields, and zero the rest. */
struct dfs_move {
    struct dfs_fs *fs;
    enum dfs_class who;
    const struct dfs_place *places; /* What lies at or after each, in its segment, is moved. */
    size_t count;

    /* The segments in which something had to stay, by sequence number. Each has the errno as its count. */
    struct dfs_table left;
    uint64_t moved; /* In bytes. */

    /* struct dfs_extent, in file order: the lap, which is those that were gathered at one time. */
    struct dfs_array extents;
    size_t next; /* The first of those that has not been moved. */
    struct dfs_array tags;
    size_t gathered; /* Places whose extents have all been in a lap. */
    uint64_t cursor;
};

/* A step gathers the extents for a lap, or moves a window's worth of them. It never has the filesystem's lock
 * for long. Returns 1 if there may be more to do. */
int dfs_move_step(struct dfs_move *move);
void dfs_move_end(struct dfs_move *move);
