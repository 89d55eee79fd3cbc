#include "fs/base/health.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

#include "fs/base/report.h"

static const struct {
    const char *name;
    int priority;
    enum dfs_grade grade;
    enum dfs_trouble trouble; /* DFS_TROUBLES for none. */
    const char *advice;
} conditions[DFS_CONDITIONS] = {
    [DFS_HEALTHY] = {"ok", LOG_INFO, DFS_GRADE_OK, DFS_TROUBLES, ""},
    [DFS_DAMAGED] = {"damaged", LOG_ERR, DFS_GRADE_DAMAGED, DFS_TROUBLE_DAMAGE, "run dynafs-fsck"},
    [DFS_DROPPED] = {"dropped", LOG_CRIT, DFS_GRADE_DAMAGED, DFS_TROUBLE_DROPPED,
                     "those bytes are lost; fix the cause, and then have the program write them again"},
    [DFS_FULL] = {"full", LOG_ERR, DFS_GRADE_FULL, DFS_TROUBLE_COMMIT,
                  "recent changes are only in memory until you free space on that disk"},
    [DFS_STALLED] = {"stalled", LOG_ERR, DFS_GRADE_FAILED, DFS_TROUBLE_COMMIT,
                     "recent changes are only in memory until the disk works again"},
    [DFS_FAILED] = {"failed", LOG_CRIT, DFS_GRADE_FAILED, DFS_TROUBLES,
                    "changes since the last commit are lost and no more are accepted; unmount the volume, "
                    "check the disk and run dynafs-fsck"},
};

/* The two conditions that a successful commit ends. Each says why the last commit failed, so only the later
 * of them is kept. */
static const unsigned passing = 1u << DFS_FULL | 1u << DFS_STALLED;

void dfs_health_init(struct dfs_health *health)
{
    *health = (struct dfs_health){0};
    pthread_mutex_init(&health->lock, NULL);
}

void dfs_health_destroy(struct dfs_health *health)
{
    pthread_mutex_destroy(&health->lock);
}

/* Returns whether the condition is new. */
static bool record(struct dfs_health *health, const struct dfs_diagnosis *diagnosis)
{
    enum dfs_condition condition = diagnosis->condition;
    pthread_mutex_lock(&health->lock);
    if (conditions[condition].trouble != DFS_TROUBLES)
        health->troubles[conditions[condition].trouble]++;
    bool is_new = !dfs_health_has(health, condition);
    if (is_new) {
        health->causes[condition] = *diagnosis;
        health->present |= 1u << condition;
        if (passing >> condition & 1)
            health->present &= ~passing | 1u << condition;
    }
    pthread_mutex_unlock(&health->lock);
    return is_new;
}

void dfs_health_report(struct dfs_health *health, enum dfs_condition condition, const char *format, ...)
{
    struct dfs_diagnosis diagnosis = {.condition = condition};
    char *rest = stpcpy(diagnosis.cause, health->origin ? "in a snapshot: " : "");
    va_list args;
    va_start(args, format);
    vsnprintf(rest, sizeof diagnosis.cause - (rest - diagnosis.cause), format, args);
    va_end(args);

    /* Damage in a snapshot is damage to its volume. Any other condition, such as a lack of memory, concerns
     * only this view and ends with it, so it is not passed on. */
    if (health->origin && condition == DFS_DAMAGED)
        record(health->origin, &diagnosis);
    if (record(health, &diagnosis))
        dfs_log(conditions[condition].priority, "%s; %s", diagnosis.cause, conditions[condition].advice);
}

bool dfs_health_excuses(const struct dfs_health *health, int err)
{
    bool in_bucket = health->in_bucket || (health->origin && health->origin->in_bucket);
    return in_bucket && (err == -EINTR || err == -ECANCELED || err == -ETIMEDOUT || err == -ESTALE);
}

void dfs_health_blame(struct dfs_health *health, uint64_t ino)
{
    struct dfs_affected *affected = &health->affected;
    pthread_mutex_lock(&health->lock);
    size_t at = 0;
    while (at < affected->count && affected->inos[at] != ino)
        at++;
    if (at == DFS_MAX_AFFECTED)
        affected->more = true;
    else if (at == affected->count)
        affected->inos[affected->count++] = ino;
    pthread_mutex_unlock(&health->lock);
}

void dfs_health_inherit(struct dfs_health *health, struct dfs_health *earlier)
{
    pthread_mutex_lock(&earlier->lock);
    bool damaged = dfs_health_has(earlier, DFS_DAMAGED);
    struct dfs_diagnosis cause = earlier->causes[DFS_DAMAGED];
    struct dfs_affected affected = earlier->affected;
    struct dfs_last_check last_check = earlier->last_check;
    pthread_mutex_unlock(&earlier->lock);

    pthread_mutex_lock(&health->lock);
    for (size_t i = 0; i < DFS_TROUBLES; i++)
        health->troubles[i] += earlier->troubles[i];
    if (damaged) {
        health->causes[DFS_DAMAGED] = cause;
        health->present |= 1u << DFS_DAMAGED;
    }
    health->affected = affected;
    health->last_check = last_check;
    pthread_mutex_unlock(&health->lock);
}

void dfs_health_checked(struct dfs_health *health, const struct dfs_last_check *check, uint64_t damage_known)
{
    pthread_mutex_lock(&health->lock);
    health->last_check = *check;
    bool cured = dfs_health_has(health, DFS_DAMAGED) && check->outcome != DFS_CHECKED_DAMAGED &&
                 health->troubles[DFS_TROUBLE_DAMAGE] == damage_known;
    if (cured)
        health->present &= ~(1u << DFS_DAMAGED);
    /* No check can see bytes that were dropped, so those files stay listed. */
    if (cured && !dfs_health_has(health, DFS_DROPPED))
        health->affected = (struct dfs_affected){0};
    pthread_mutex_unlock(&health->lock);
    if (cured)
        dfs_log(LOG_NOTICE, "the latest check found no damage, so the volume is no longer marked as damaged");
}

void dfs_health_recover(struct dfs_health *health)
{
    if (atomic_fetch_and(&health->present, ~passing) & passing)
        dfs_log(LOG_NOTICE, "commits work again, and the changes that were only in memory are now stored");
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

const char *dfs_grade_name(enum dfs_grade grade)
{
    static const char *const names[DFS_GRADES] = {"ok", "full", "damaged", "failed"};
    return names[grade];
}

void dfs_health_summarize(struct dfs_health_summary *summary, struct dfs_health *health, bool no_room)
{
    *summary = (struct dfs_health_summary){0};
    if (no_room) {
        summary->grade = DFS_GRADE_FULL;
        summary->diagnosis = (struct dfs_diagnosis){DFS_FULL, "the disk has no space for more writes"};
    }
    pthread_mutex_lock(&health->lock);
    for (enum dfs_condition condition = 0; condition < DFS_CONDITIONS; condition++) {
        if (dfs_health_has(health, condition) && conditions[condition].grade >= summary->grade) {
            summary->grade = conditions[condition].grade;
            summary->diagnosis = health->causes[condition];
        }
    }
    for (size_t i = 0; i < DFS_TROUBLES; i++)
        summary->troubles[i] = health->troubles[i];
    summary->affected = health->affected;
    summary->last_check = health->last_check;
    pthread_mutex_unlock(&health->lock);
}
