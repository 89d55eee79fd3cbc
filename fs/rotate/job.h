/* What the parts of one run of a rotation share. */
#pragma once

#include "fs/rotate/record.h"
#include "fs/rotate/rotate.h"
#include "fs/rotate/trees.h"

/* In the count of work, an inode weighs as much as this many bytes of contents. */
enum { DFS_INODE_WORK = 16384 };

struct dfs_rotation_job {
    const struct dfs_rotation *rotation;
    struct dfs_rotation_result *result;
    struct dfs_trees old;
    struct dfs_rotation_record record;
    /* The error under way came from reading the old volume's chunks. Damage to its store shows in its
     * health. */
    bool old_failed;
};

static inline void dfs_rotation_show(const struct dfs_rotation_job *job, const char *step, uint64_t done,
                                     uint64_t total)
{
    if (job->rotation->progress)
        job->rotation->progress(job->rotation->context, step, done, total);
}
