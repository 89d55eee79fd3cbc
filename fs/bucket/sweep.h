/* Deleting objects, which nothing else does.
 *
 * A deletion cannot be fenced, so it must be right even if it comes from a writer that has been replaced, and
 * however late. The **horizon** is the newest record that is older than the grace, and older than this
 * writer's last. An object that is below its floor, and that it does not name, is named by no later record
 * either. That needs no list of garbage, and so covers what earlier writers have left, and what they never
 * named. */
#pragma once

#include "fs/bucket/state.h"

/* Starts the thread that sweeps from time to time. It ends as the publisher does. */
int dfs_sweep_start(struct dfs_bucket *bucket);

/* One sweep, for when that thread has ended. A failure is only logged, since the next sweep makes up for
 * it. */
void dfs_sweep_last(struct dfs_bucket *bucket);
