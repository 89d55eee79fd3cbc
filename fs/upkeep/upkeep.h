/* What an open volume does by itself: committing, cleaning, sealing behind writers and reading ahead. */
#pragma once

#include "fs/upkeep/cleaner.h"
#include "fs/upkeep/committer.h"

struct dfs_upkeep {
    struct dfs_committer committer;
    struct dfs_cleaner cleaner;
};

/* Starts no thread. Until dfs_upkeep_start(), nothing is committed or cleaned unless the caller asks. */
void dfs_upkeep_init(struct dfs_upkeep *upkeep, struct dfs_volume *volume);
int dfs_upkeep_start(struct dfs_upkeep *upkeep);

/* For when the threads are not running: one round of cleaning, with all the credit that it wants. It ends in
 * a commit. Returns 1 if another round has more to do, or else 0 or an error. */
int dfs_upkeep_tidy(struct dfs_upkeep *upkeep, enum dfs_effort effort);

/* Stops the threads, cleans as far as the bounds on dead bytes need, and then does dfs_volume_close(). */
int dfs_upkeep_close(struct dfs_upkeep *upkeep);

/* Stops the threads, and then does dfs_volume_abandon(). */
void dfs_upkeep_abandon(struct dfs_upkeep *upkeep);
