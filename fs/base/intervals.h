/* A set of numbers, kept as sorted intervals that do not touch. A zeroed set is empty; free() its items when
 * done. It has no lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "fs/base/array.h"

/* From `from` up to, but without, `to`. */
struct dfs_interval {
    uint64_t from, to;
};

struct dfs_intervals {
    struct dfs_array items; /* struct dfs_interval */
};

/* These return 0 or -ENOMEM, which leaves the set as it was. */
int dfs_intervals_add(struct dfs_intervals *set, struct dfs_interval interval);
int dfs_intervals_remove(struct dfs_intervals *set, struct dfs_interval interval);

/* Finds the first part of `within` that is in the set. Returns false if there is none. */
bool dfs_intervals_first(struct dfs_interval *part, const struct dfs_intervals *set,
                         struct dfs_interval within);
