/* Which of the things that a cache holds of one view are out of date in a later view of the same line.
 * Both views are read-only. What cannot be read counts as changed, so nothing here fails. */
#pragma once

#include "fs/tree/tree.h"

/* It is called under no lock. */
struct dfs_change_listener {
    void *context;
    /* The inode's attributes may differ. With `contents`, so may its bytes, its target or its listing. */
    void (*inode)(void *context, uint64_t ino, bool contents);
    /* The name leads elsewhere, or nowhere. With `is_new`, it probably led nowhere before. */
    void (*name)(void *context, uint64_t parent, const char *name, bool is_new);
};

struct dfs_changes {
    struct dfs_fs *before, *after;
    struct dfs_change_listener listener;
};

/* As dfs_inode_get(), but an orphan counts as absent: a writer may have been half way through deleting it. */
int dfs_inode_get_named(struct dfs_inode *inode, struct dfs_fs *fs, uint64_t ino);

enum dfs_glance {
    DFS_GLANCE_ALIKE, /* Its row is the same, and nothing was told. */
    DFS_GLANCE_TOLD,  /* The listener has heard all that there is to tell. */
    /* The inode is no directory, and only `before` has it. The listener has heard of it, but not that its
     * bytes differ, since they can still be read from `before`. */
    DFS_GLANCE_GONE,
};

/* Looks at the inode's row in both views, and further only if they differ. Sets `ctime` if they do not. */
enum dfs_glance dfs_changes_glance(struct timespec *ctime, const struct dfs_changes *changes, uint64_t ino);

/* For an inode whose row is the same: compares its extents or its entries. The clock ticks only every few
 * milliseconds, so a change need not show in the times. */
void dfs_changes_examine(const struct dfs_changes *changes, uint64_t ino);
