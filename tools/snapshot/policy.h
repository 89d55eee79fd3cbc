/* Which snapshots a prune keeps. The rules are restic's. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

enum dfs_keep_rule {
    DFS_KEEP_LAST,
    DFS_KEEP_HOURLY,
    DFS_KEEP_DAILY,
    DFS_KEEP_WEEKLY,
    DFS_KEEP_MONTHLY,
    DFS_KEEP_RULES
};

/* "last", "hourly" and so on. */
extern const char *const dfs_keep_rule_names[DFS_KEEP_RULES];

struct dfs_policy {
    uint64_t counts[DFS_KEEP_RULES];
};

/* Pure. `times` are local, oldest first. Sets a bit in `reasons` for each rule that keeps that snapshot.
 *
 * A rule with the count N keeps the newest snapshot of each of the last N periods that have any. Weeks begin
 * on Monday. A rule that finds fewer periods than that also keeps the oldest snapshot. */
void dfs_policy_apply(unsigned *reasons, const struct dfs_policy *policy, const struct tm *times,
                      size_t count);
