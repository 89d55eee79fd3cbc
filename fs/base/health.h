/* How an open volume is doing: one value, with its cause. Whoever meets trouble reports it here, and whoever
 * must refuse work, wait or tell the user asks here. Every call is safe from any thread. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* From best to worst. Several may hold at once, and the worst of them is the volume's health. */
enum dfs_condition {
    DFS_HEALTHY,
    DFS_DAMAGED, /* Some stored bytes are missing or fail verification. The rest works. */
    DFS_DROPPED, /* A store through a mapping, or a write that met damage, was lost. */
    DFS_FULL,    /* Accepted changes wait in memory for room on the disk. */
    DFS_STALLED, /* Accepted changes wait in memory for the disk to stop failing. */
    DFS_FAILED,  /* Accepted changes are lost, and nothing more will be committed. */
    DFS_CONDITIONS
};

struct dfs_diagnosis {
    enum dfs_condition condition;
    char cause[256]; /* Empty if it is healthy. It holds no name from inside the volume. */
};

/* What is counted. One fault may be met, and counted, many times. */
enum dfs_trouble {
    DFS_TROUBLE_DAMAGE,  /* Stored bytes were missing or failed verification. */
    DFS_TROUBLE_TWIN,    /* A meta segment had to be read from its other twin. */
    DFS_TROUBLE_READ,    /* The disk would not read. */
    DFS_TROUBLE_COMMIT,  /* A commit failed. */
    DFS_TROUBLE_NO_ROOM, /* A change was refused for lack of room. */
    DFS_TROUBLE_DROPPED, /* Accepted bytes could not be stored. */
    DFS_TROUBLES
};

enum { DFS_MAX_AFFECTED = 64 };

/* The first inodes that were found to have lost bytes. */
struct dfs_affected {
    uint64_t inos[DFS_MAX_AFFECTED];
    size_t count;
    bool more; /* There were others. */
};

enum dfs_check_outcome { DFS_NEVER_CHECKED, DFS_CHECKED_CLEAN, DFS_CHECKED_REPAIRED, DFS_CHECKED_DAMAGED };

/* The last check of the mount that ran to its end. It is not stored. */
struct dfs_last_check {
    enum dfs_check_outcome outcome;
    int64_t time;      /* When it ended, in seconds since 1970. */
    uint64_t problems; /* The damage that it found. */
};

struct dfs_health {
    /* NULL, except in the view of a snapshot. There it is the health of the snapshot's volume, to which
     * damage and counts are passed on. Set it before any other call. */
    struct dfs_health *origin;
    bool in_bucket;      /* The volume is stored in a bucket. Set this before any other call too. */
    atomic_uint present; /* A bit for each condition. */
    _Atomic uint64_t troubles[DFS_TROUBLES];
    pthread_mutex_t lock; /* Guards the rest. No other lock is taken under it. */
    struct dfs_diagnosis causes[DFS_CONDITIONS];
    struct dfs_affected affected;
    struct dfs_last_check last_check;
};

void dfs_health_init(struct dfs_health *health);
void dfs_health_destroy(struct dfs_health *health);

/* Counts the trouble behind the condition. If the condition is new, keeps its cause and logs it, with what it
 * means for the user. */
void dfs_health_report(struct dfs_health *health, enum dfs_condition condition, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Did a read fail only because its wait for a bucket was ended, or because this reader is behind the bucket's
 * writer? That says nothing about any disk, and the bucket or the mount tells the user. */
bool dfs_health_excuses(const struct dfs_health *health, int err);

/* Counts a trouble that is not reported. */
static inline void dfs_health_count(struct dfs_health *health, enum dfs_trouble trouble)
{
    for (; health; health = health->origin)
        health->troubles[trouble]++;
}

/* Says which inode has lost bytes, after the report or the count. */
void dfs_health_blame(struct dfs_health *health, uint64_t ino);

/* A mount that follows a copy has moved to a newer commit of the same files. `health` is that commit's, and
 * takes over all that `earlier` knew. */
void dfs_health_inherit(struct dfs_health *health, struct dfs_health *earlier);

/* Records that a check has ended. `damage_known` is the count of DFS_TROUBLE_DAMAGE when the check began. If
 * the check left no damage and nobody has met any since, the volume is no longer DFS_DAMAGED. */
void dfs_health_checked(struct dfs_health *health, const struct dfs_last_check *check, uint64_t damage_known);

/* A commit has succeeded, which ends DFS_FULL and DFS_STALLED. */
void dfs_health_recover(struct dfs_health *health);

static inline bool dfs_health_has(const struct dfs_health *health, enum dfs_condition condition)
{
    return health->present >> condition & 1;
}

struct dfs_diagnosis dfs_health_get(struct dfs_health *health);

/* "ok", "damaged", "dropped", "full", "stalled" or "failed". */
const char *dfs_condition_name(enum dfs_condition condition);

/* The health as users are told it, from best to worst. */
enum dfs_grade { DFS_GRADE_OK, DFS_GRADE_FULL, DFS_GRADE_DAMAGED, DFS_GRADE_FAILED, DFS_GRADES };

/* "ok", "full", "damaged" or "failed". */
const char *dfs_grade_name(enum dfs_grade grade);

struct dfs_health_summary {
    enum dfs_grade grade;
    struct dfs_diagnosis diagnosis; /* The condition that decides the grade. */
    uint64_t troubles[DFS_TROUBLES];
    struct dfs_affected affected;
    struct dfs_last_check last_check;
};

/* `no_room` says that the volume refuses writes, which makes it full although nothing waits in memory. */
void dfs_health_summarize(struct dfs_health_summary *summary, struct dfs_health *health, bool no_room);
