#include "fs/base/health.h"

#include <stdarg.h>

#include "fs/base/report.h"

static const struct {
    const char *name;
    int priority;
    const char *advice;
} conditions[DFS_CONDITIONS] = {
    [DFS_HEALTHY] = {"ok", LOG_INFO, ""},
    [DFS_DAMAGED] = {"damaged", LOG_ERR, "run dynafs-fsck"},
    [DFS_DROPPED] = {"dropped", LOG_CRIT,
                     "those bytes are lost; free space on the disk, and have the program write them again"},
    [DFS_FULL] = {"full", LOG_ERR, "recent changes are only in memory until you free space on it"},
    [DFS_STALLED] = {"stalled", LOG_ERR, "recent changes are only in memory until the disk works again"},
    [DFS_FAILED] = {"failed", LOG_CRIT,
                    "changes since the last commit are lost and no more are accepted; unmount, check the "
                    "disk and run dynafs-fsck"},
};

void dfs_health_init(struct dfs_health *health)
{
    *health = (struct dfs_health){0};
    pthread_mutex_init(&health->lock, NULL);
}

void dfs_health_destroy(struct dfs_health *health)
{
    pthread_mutex_destroy(&health->lock);
}

void dfs_health_report(struct dfs_health *health, enum dfs_condition condition, const char *format, ...)
{
    struct dfs_diagnosis diagnosis = {.condition = condition};
    va_list args;
    va_start(args, format);
    vsnprintf(diagnosis.cause, sizeof diagnosis.cause, format, args);
    va_end(args);

    pthread_mutex_lock(&health->lock);
    bool is_new = !dfs_health_has(health, condition);
    if (is_new) {
        health->causes[condition] = diagnosis;
        health->present |= 1u << condition;
    }
    pthread_mutex_unlock(&health->lock);
    if (is_new)
        dfs_log(conditions[condition].priority, "%s; %s", diagnosis.cause, conditions[condition].advice);
}

void dfs_health_recover(struct dfs_health *health)
{
    const unsigned passing = 1u << DFS_FULL | 1u << DFS_STALLED;
    if (atomic_fetch_and(&health->present, ~passing) & passing)
        dfs_log(LOG_NOTICE, "commits work again, and the changes that waited in memory are stored");
}

struct dfs_diagnosis dfs_health_get(struct dfs_health *health)
{
    pthread_mutex_lock(&health->lock);
    enum dfs_condition worst = DFS_FAILED;
    while (worst != DFS_HEALTHY && !dfs_health_has(health, worst))
        worst--;
    struct dfs_diagnosis diagnosis = health->causes[worst];
    pthread_mutex_unlock(&health->lock);
    return diagnosis;
}

const char *dfs_condition_name(enum dfs_condition condition)
{
    return conditions[condition].name;
}
