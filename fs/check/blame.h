/* What damage means for the files of one snapshot: which of them it hits, and which of them could take the
 * place of a live file that is damaged. */
#pragma once

#include "fs/check/tally.h"

/* Once all of its chunks are covered: adds to the tally each range of a file that has a failed one.
 * `flawed_paths` has a char * for each file that its audit has found fault with. Then reports each of the
 * run's `hurt_paths` that is sound here, and forgets it. */
int dfs_blame_files(struct dfs_tally *tally, struct dfs_store *store, const struct dfs_array *flawed_paths);
