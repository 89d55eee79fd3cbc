#include "fs/fuse/idle.h"

bool dfs_idle_is_due(struct dfs_idle *idle, struct dfs_idle_sample now, uint64_t limit_ms)
{
    uint64_t passed_ms = now.boot_ms - idle->last.boot_ms, awake_ms = now.awake_ms - idle->last.awake_ms;
    /* Use that is first seen after a suspend is taken to have come before it. Otherwise closing the lid in
     * the middle of work would leave the volume unlocked for whoever opens it. */
    if (now.activity != idle->last.activity)
        idle->idle_ms = passed_ms > awake_ms ? passed_ms - awake_ms : 0;
    else
        idle->idle_ms += passed_ms;
    idle->last = now;
    return idle->idle_ms >= limit_ms;
}
