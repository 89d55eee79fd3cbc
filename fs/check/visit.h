/* A visit to one snapshot. It is a run within a run, so dfs_pass_tree() audits and salvages a snapshot's
 * store just as it does the live one. */
#pragma once

#include "fs/check/run.h"

/* It must not move while it lasts. */
struct dfs_visit {
    struct dfs_run run;
    struct dfs_check_options options;
    struct dfs_check_result result;
    bool unreadable; /* The disk will not read one of its pages. */
};

/* After dfs_pass_commit() on `outer`: opens the snapshot's pages. The visit's problems go to `report` alone.
 * End it even after an error, and before `outer`. */
int dfs_visit_begin(struct dfs_visit *visit, struct dfs_run *outer, uint64_t id,
                    void (*report)(void *context, const struct dfs_problem *problem), void *context);

/* Does nothing to a visit that is all zero, and leaves it so. */
void dfs_visit_end(struct dfs_visit *visit);
