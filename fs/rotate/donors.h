/* After a rollback, a tree has chunks that the tree before it lacks but an older snapshot has. Such a
 * snapshot is a donor: its copy in the new volume holds those chunks already, so they need not be stored
 * again. */
#pragma once

#include "fs/rotate/layout.h"

enum { DFS_OPEN_DONORS = 4 };

struct dfs_donor {
    size_t index;
    struct dfs_tree old, new; /* Empty if this one is not in use. */
    uint64_t ino;             /* The file that `layout` is of, or 0. */
    struct dfs_layout layout;
};

/* Set the first two, and zero the rest. */
struct dfs_donors {
    const struct dfs_trees *old_trees, *new_trees;
    struct dfs_table arrivals; /* By the number of an old data segment. */
    struct dfs_donor open[DFS_OPEN_DONORS];
};

/* Call it after each tree. It closes the donors that are open, and forgets nothing. */
void dfs_donors_close(struct dfs_donors *donors);
void dfs_donors_clear(struct dfs_donors *donors);

/* Remembers which chunks of a window lie in other places in tree `index` than in the tree before it. The
 * trees must come in order. */
int dfs_donors_learn(struct dfs_donors *donors, size_t index, const struct dfs_layout *layout,
                     const struct dfs_layout *base);

/* Looks for a tree, older than the one before tree `index`, that shares this part of the file. Sets `*donor`
 * to NULL if there is none. The donor lasts until the next call. */
int dfs_donors_find(const struct dfs_donor **donor, struct dfs_donors *donors, size_t index,
                    const struct dfs_inode *file, const struct dfs_layout *layout, struct dfs_part part);
