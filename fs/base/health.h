/* How an open volume is doing: one value, with its cause. Whoever meets trouble reports it here, and whoever
 * must refuse work, wait or tell the user asks here. Every call is safe from any thread. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

/* From best to worst. Several may hold at once, and the worst of them is the volume's health. */
enum dfs_condition {
    DFS_HEALTHY,
    DFS_DAMAGED, /* Some stored bytes are missing or fail verification. The rest works. */
    DFS_DROPPED, /* A store through a memory mapping was refused, after its program had gone on. */
    DFS_FULL,    /* Accepted changes wait in memory for room on the disk. */
    DFS_STALLED, /* Accepted changes wait in memory for the disk to stop failing. */
    DFS_FAILED,  /* Accepted changes are lost, and nothing more will be committed. */
    DFS_CONDITIONS
};

struct dfs_diagnosis {
    enum dfs_condition condition;
    char cause[256]; /* Empty if it is healthy. It holds no name from inside the volume. */
};

struct dfs_health {
    atomic_uint present;  /* A bit for each condition. */
    pthread_mutex_t lock; /* Guards the causes. No other lock is taken under it. */
    struct dfs_diagnosis causes[DFS_CONDITIONS];
};

void dfs_health_init(struct dfs_health *health);
void dfs_health_destroy(struct dfs_health *health);

/* If the condition is new, keeps its cause and logs it, with what it means for the user. */
void dfs_health_report(struct dfs_health *health, enum dfs_condition condition, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* A commit has succeeded, which ends DFS_FULL and DFS_STALLED. The others last as long as the mount. */
void dfs_health_recover(struct dfs_health *health);

static inline bool dfs_health_has(const struct dfs_health *health, enum dfs_condition condition)
{
    return health->present >> condition & 1;
}

struct dfs_diagnosis dfs_health_get(struct dfs_health *health);

/* "ok", "damaged", "dropped", "full", "stalled" or "failed". */
const char *dfs_condition_name(enum dfs_condition condition);
