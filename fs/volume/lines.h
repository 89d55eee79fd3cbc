/* Lines of commits other than the one that the heads lead to. A line is named for the writer that made its
 * last commit. Copying an older state of a volume over a newer one puts back old heads, and the newer line
 * then continues theirs. Any other line is a fork. */
#pragma once

#include "fs/volume/volume.h"

struct dfs_line {
    uint64_t id;
    struct dfs_newest_root newest;
};

struct dfs_line_text {
    char text[192];
};

/* The line that a view is of. */
struct dfs_line dfs_line_of(struct dfs_volume *volume);

/* Its id and generation, with the time and the host of its last commit if the root has them. */
struct dfs_line_text dfs_line_describe(const struct dfs_line *line);

/* Returns 1 if a copy into the folder is unfinished, so that every segment which the view does not know is
 * that copy's. Otherwise it returns 0 or an error. Ask after listing the segments. */
int dfs_line_is_receiving(struct dfs_volume *volume);

/* Returns 1 if `line`, whose store this is, has all the commits of `older`, or else 0 or an error. */
int dfs_line_continues(struct dfs_store *store, const struct dfs_line *line, const struct dfs_line *older);

/* These take a view from dfs_view_find(), and leave it so. */

/* Returns 1 if every segment that holds something live is there at its length, or else 0 or an error. */
int dfs_line_is_complete(struct dfs_volume *volume);

/* Puts a view of a newer line in place of one that the heads led to, if that line continues it and is
 * complete. Whatever happens, `*volume` is then the caller's to abandon. */
int dfs_line_follow(struct dfs_volume **volume);
