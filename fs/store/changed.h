/* Which inodes differ between two commits of one volume, and in which parts, in time that grows with the
 * difference and not with the store. */
#pragma once

#include "fs/store/store.h"

enum dfs_row_kind {
    DFS_ROW_INODE,  /* The inode itself, its target or an extended attribute. */
    DFS_ROW_ENTRY,  /* An entry of that directory. `first` and `last` are its cookie. */
    DFS_ROW_EXTENT, /* An extent of that file. `first` and `last` are chunks. */
};

struct dfs_changed_row {
    uint64_t ino;
    enum dfs_row_kind kind;
    uint64_t first, last;
};

/* Visits every row that is in only one of two stores, along with others that share its page, in no order and
 * perhaps twice. Returns -E2BIG, having visited none, if more than `max_pages` differ. Both must be views
 * without a writer or a lost page. */
int dfs_changed_rows(struct dfs_pages *pages, struct dfs_pages *base, size_t max_pages,
                     int (*visit)(void *context, const struct dfs_changed_row *row), void *context);
