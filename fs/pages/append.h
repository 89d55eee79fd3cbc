/* The meta segments that a writer appends to, one after another, and what becomes of one that the disk fails.
 * It is the committing thread's alone. */
#pragma once

#include "fs/log/writer.h"
#include "fs/pages/view.h"

struct dfs_meta_appender {
    struct dfs_page_view *view;
    struct dfs_segment_writer *open; /* NULL if no segment is. */
    /* Where the next block goes. While no segment is open, it has the last one's id. */
    struct dfs_block_addr next;

    /* An abandoned segment with commits that may not be durable in both twins, or NULL. Its files stay open
     * until its live blocks are written again, because their names may now lead to other files. */
    struct dfs_segment_writer *unsafe;
    struct dfs_segment_id unsafe_id;
};

/* Closes the files, and syncs nothing. */
void dfs_meta_appender_destroy(struct dfs_meta_appender *appender);

/* These abandon the segment if they fail. */
int dfs_meta_appender_begin(struct dfs_meta_appender *appender);
int dfs_meta_appender_sync(struct dfs_meta_appender *appender, enum dfs_segment_kind twin);
int dfs_meta_appender_finish(struct dfs_meta_appender *appender);

/* Leaves the open segment unfinished, for the cleaner. */
void dfs_meta_appender_abandon(struct dfs_meta_appender *appender);

/* Call it once a commit has written the unsafe segment's live blocks again. */
void dfs_meta_appender_made_safe(struct dfs_meta_appender *appender);

/* Is a segment open that has been found damaged, or that a compaction wants gone? */
bool dfs_meta_appender_is_unwanted(struct dfs_meta_appender *appender);
