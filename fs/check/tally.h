/* The problems of snapshots. Neighbouring snapshots mostly share their damage, so a problem is held back for
 * as long as each next snapshot has it too, and is then reported once, with the names of them all. */
#pragma once

#include "fs/check/run.h"

/* Set the first three fields, and zero the rest. */
struct dfs_tally {
    struct dfs_run *run;
    const char *const *names; /* Of all snapshots, the oldest first. */
    size_t at;                /* The snapshot in hand. The caller counts it down. */

    struct dfs_array held;
    struct dfs_table positions; /* In `held`, by a hash of the problem. */
};

/* Notes a problem of the snapshot in hand. */
int dfs_tally_add(struct dfs_tally *tally, const struct dfs_problem *problem);

/* Ends the snapshot in hand, and reports the problems that it does not share. */
int dfs_tally_settle(struct dfs_tally *tally);

/* Reports the rest, and frees all. */
void dfs_tally_end(struct dfs_tally *tally);
