/* Restoring the speed of reading a file that random overwrites have scattered. The cleaner finds such files,
 * as it meets their pieces. A zeroed state is empty; it belongs to the cleaner. */
#pragma once

#include "fs/file/file.h"
#include "fs/store/extents.h"
#include "fs/volume/volume.h"

struct dfs_defrag {
    struct dfs_table met;      /* For each file, how many small pieces of it the cleaner has met. */
    struct dfs_table suspects; /* The files for which those were enough. */
    uint64_t ino, off;         /* Where the work stands; no file for 0. */
};

/* Takes note of extents that the cleaner is about to move, given in file order. */
void dfs_defrag_notice(struct dfs_defrag *defrag, struct dfs_fs *fs, const struct dfs_extent *extents,
                       size_t count);

/* Rewrites about `budget` bytes, and says how many. Returns whether there was anything to look at. */
bool dfs_defrag_run(uint64_t *written, struct dfs_defrag *defrag, struct dfs_volume *volume, uint64_t budget);

void dfs_defrag_clear(struct dfs_defrag *defrag);
