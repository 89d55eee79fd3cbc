/* Bringing a file's contents in the new volume from one tree to the next. */
#pragma once

#include "fs/rotate/donors.h"
#include "fs/rotate/pump.h"

struct dfs_contents {
    struct dfs_fs *new;
    struct dfs_pump *pump; /* It delivers to dfs_contents_write(). */
    struct dfs_donors *donors;
    size_t index;                  /* Of the tree that `file` is in. */
    struct dfs_version file, base; /* In the old volume. The base may be absent. */
    bool has_chunks;               /* The file in the new volume had some before this tree was begun on. */
    struct dfs_layout layout, base_layout;
};

/* Reads both layouts of a window, and tells the donors of it. */
int dfs_contents_survey(struct dfs_contents *contents, uint64_t window);

/* After that: changes the parts of the window that differ, and adds their length to `*work`. The new bytes
 * are written only when the pump delivers them. */
int dfs_contents_replay(uint64_t *work, struct dfs_contents *contents);

/* Writes the bytes, if there are any, and then the inode, whose times a write changes. */
int dfs_contents_write(struct dfs_fs *new, const struct dfs_pump_range *range, const uint8_t *bytes);
