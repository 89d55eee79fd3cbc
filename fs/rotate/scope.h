/* The inodes, and the parts of them, in which a tree may differ from the one before it. Working from this
 * makes a snapshot cost what changed in it, however many files it has and however large they are. */
#pragma once

#include "fs/rotate/trees.h"
#include "fs/store/changed.h"
#include "fs/store/entries.h"

/* Begins as zeros. Free `spans.items` afterwards. */
struct dfs_scope {
    bool whole;             /* Anything may differ. Too many differences set this, which bounds the memory. */
    struct dfs_array spans; /* struct dfs_changed_row, but those of extents count windows, and not chunks. */
};

/* Adds what differs between two trees of one volume. */
int dfs_scope_add(struct dfs_scope *scope, const struct dfs_tree *tree, const struct dfs_tree *base,
                  size_t max_pages);

/* In order, and apart from each other. */
struct dfs_spans {
    const struct dfs_changed_row *items;
    size_t count;
};

struct dfs_scope_item {
    uint64_t ino;
    struct dfs_spans cookies, windows;
};

/* All of one inode. */
struct dfs_scope_item dfs_scope_whole_item(uint64_t ino);

/* Visits the inodes in the order of their numbers. A whole scope has all that are in either tree. A nonzero
 * answer ends the walk and becomes its result. */
int dfs_scope_each(struct dfs_scope *scope, const struct dfs_tree *one, const struct dfs_tree *other,
                   int (*visit)(void *context, const struct dfs_scope_item *item), void *context);

/* Visits the entries of a directory that have those cookies. An inode of another type has none. */
int dfs_spans_each_entry(struct dfs_spans cookies, const struct dfs_tree *tree, const struct dfs_inode *dir,
                         int (*visit)(void *context, const struct dfs_entry *entry), void *context);
