/* Files in a volume's folder that may hold old contents, and that dynafs never deletes: what a repair has set
 * aside, and whatever lies among the segments without being one of this line's. */
#pragma once

#include "fs/volume/volume.h"

enum { DFS_MAX_STRAYS = 32 };

struct dfs_strays {
    uint64_t count;
    char paths[DFS_MAX_STRAYS]
              [sizeof "data/00/" + 255]; /* The first of them. Any bytes, so print them escaped. */
};

/* For a volume that has a writer, and may be in use. */
int dfs_strays_find(struct dfs_strays *strays, struct dfs_volume *volume);
