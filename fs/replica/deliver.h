/* Seeing to it that the destination has a sound copy of one file of the commit. */
#pragma once

#include "fs/replica/stream.h"

struct dfs_delivery {
    struct dfs_segment_file file;
    bool finished;

    /* dfs_delivery_survey() sets the rest. */
    bool listed;  /* The destination's own commit has it, so it was sound when it arrived. */
    bool staged;  /* In the destination it has DFS_READY_SUFFIX, or will have. */
    bool settled; /* Nothing needs to be read or sent. */
    struct dfs_file_glance source, dest;
};

/* Looks at both sides' files, and changes nothing. */
void dfs_delivery_survey(struct dfs_delivery *delivery, struct dfs_copy_job *job);

/* About how many bytes dfs_delivery_make() will read. */
uint64_t dfs_delivery_cost(const struct dfs_delivery *delivery, const struct dfs_copy_job *job);

/* For one that is not settled. Failures and damage go to the job. */
void dfs_delivery_make(const struct dfs_delivery *delivery, struct dfs_copy_job *job);
