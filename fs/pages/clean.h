/* The cleaner of the meta log. It chooses segments to empty, and reads their live blocks as moves for the
 * next DFS_COMMIT_HEAD. It holds no lock while it reads, so commits go on beside it. */
#pragma once

#include "fs/pages/moves.h"
#include "fs/pages/requests.h"

struct dfs_meta_cleaner {
    struct dfs_page_view *view;
    struct dfs_move_queue *queue;
    uint64_t segment_size;
    struct dfs_table lists; /* For some closed segments, by sequence number: the blocks still to be moved. */
};

void dfs_meta_cleaner_destroy(struct dfs_meta_cleaner *cleaner);

/* One round, as dfs_pages_clean() describes it. */
int dfs_meta_cleaner_run(struct dfs_meta_cleaner *cleaner, const struct dfs_meta_cleaning *how);
