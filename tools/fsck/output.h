/* What dynafs-fsck prints: problems as they are found, a progress bar, and the outcome. */
#pragma once

#include "fs/check/check.h"
#include "tools/cli/progress.h"

enum dfs_fsck_mode { DFS_FSCK_CHECK, DFS_FSCK_REPAIR, DFS_FSCK_NO_KEY, DFS_FSCK_EXTRACT };

struct dfs_output {
    enum dfs_fsck_mode mode;
    bool json;
    const char *volume;

    bool mounted; /* The daemon of a mount is checking it. */
    struct dfs_progress bar;
    bool incomplete; /* Memory ran out while a part of the JSON was made. */
    uint64_t problems;
};

/* Set the first three fields, and zero the rest. */
void dfs_output_begin(struct dfs_output *output);

/* Callbacks for struct dfs_check_options, whose context is the output. */
void dfs_output_problem(void *context, const struct dfs_problem *problem);
void dfs_output_progress(void *context, const char *pass, uint64_t done, uint64_t total);
/* Fails if any output was lost: it would have been the only record of the holes that a repair makes. */
int dfs_output_flush(void *context, struct dfs_error *error);

/* `failure` is what stopped the run, or NULL. */
void dfs_output_end(struct dfs_output *output, const struct dfs_check_result *result, int status,
                    const struct dfs_error *failure);
