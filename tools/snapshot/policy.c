#include "tools/snapshot/policy.h"

const char *const dfs_keep_rule_names[DFS_KEEP_RULES] = {"last", "hourly", "daily", "weekly", "monthly"};

/* Counts days from a Monday, by the calendar alone. */
static int64_t day_number(const struct tm *time)
{
    int64_t years = (int64_t)time->tm_year + 1899;
    return 365 * years + years / 4 - years / 100 + years / 400 + time->tm_yday;
}

static int64_t period_of(enum dfs_keep_rule rule, const struct tm *time, size_t index)
{
    switch (rule) {
    case DFS_KEEP_HOURLY:
        return day_number(time) * 24 + time->tm_hour;
    case DFS_KEEP_DAILY:
        return day_number(time);
    case DFS_KEEP_WEEKLY:
        return day_number(time) / 7;
    case DFS_KEEP_MONTHLY:
        return (int64_t)time->tm_year * 12 + time->tm_mon;
    default:
        return (int64_t)index;
    }
}

void dfs_policy_apply(unsigned *reasons, const struct dfs_policy *policy, const struct tm *times,
                      size_t count)
{
    for (size_t i = 0; i < count; i++)
        reasons[i] = 0;
    for (enum dfs_keep_rule rule = 0; rule < DFS_KEEP_RULES; rule++) {
        uint64_t left = policy->counts[rule];
        int64_t previous = INT64_MIN;
        for (size_t i = count; i-- > 0 && left;) {
            int64_t period = period_of(rule, &times[i], i);
            if (period == previous && i > 0)
                continue;
            reasons[i] |= 1u << rule;
            previous = period;
            left--;
        }
    }
}
