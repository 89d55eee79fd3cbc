/* Wiping what deleted rows have left in the store's pages, in steps between which users go on.
 *
 * SQLite zeroes a row where it deletes it, but not the pages that it frees, the copies that it leaves behind
 * when it rearranges a page, or the end of an overflow page that it has used before. The keys in an index's
 * inner pages are whole entries, which go with their rows. Those in a table's are only numbers. */
#pragma once

#include "fs/pages/vfs.h"
#include "fs/store/store.h"

/* Begins as zeros. A store may have one at a time. */
struct dfs_wipe {
    bool begun, sweeping;
    uint32_t next, total;         /* The sweep goes down from page `total`, and ends when `next` is 0. */
    struct dfs_vfs_watch written; /* Pages that SQLite has written since the last step. */
};

/* Each step is an operation of its own, and changes at most about `max_pages`. Returns 1 if more are needed.
 * After 0, no page holds anything that was deleted before the first step. */
int dfs_wipe_step(struct dfs_wipe *wipe, struct dfs_store *store, size_t max_pages);

/* Call it after the last step, whatever that returned. */
void dfs_wipe_end(struct dfs_wipe *wipe, struct dfs_store *store);
