/* Deleting from the destination what neither its commit nor any of its readers needs. */
#pragma once

#include "fs/replica/job.h"

/* Before the heads are replaced: keeps the old one, whose manifest says what its readers need. */
int dfs_prune_remember(struct dfs_copy_job *job);

/* Once the destination is durable at the source's commit. Ends `incoming` if it has nothing left to keep. */
int dfs_prune(struct dfs_copy_job *job);
