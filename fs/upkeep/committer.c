#include "fs/upkeep/committer.h"

#include <stdlib.h>

#include "fs/upkeep/planner.h"
#include "fs/volume/commit.h"
#include "fs/volume/state.h"
#include "fs/volume/writing.h"

struct waiter {
    dfs_synced_fn *done;
    void *context;
};

/* What the thread has seen of the users' changes. It looks often enough to know their times. */
struct watch {
    struct dfs_commit_facts facts;
    uint64_t changes, durable_changes;
};

static void observe(struct watch *watch, const struct dfs_committer *committer)
{
    const struct dfs_fs *fs = &committer->volume->fs;
    struct dfs_commit_facts *facts = &watch->facts;
    uint64_t now = dfs_now_ns(), durable_changes = committer->volume->writing->durable_changes;
    /* After a commit, the oldest change is one that came since the last look. */
    if (!facts->uncommitted || durable_changes != watch->durable_changes)
        facts->oldest_ns = facts->uncommitted ? facts->now_ns : now;
    if (fs->changes != watch->changes)
        facts->newest_ns = now;
    watch->changes = fs->changes;
    watch->durable_changes = durable_changes;
    bool failed = dfs_health_has(&fs->health, DFS_FAILED);
    facts->now_ns = now;
    facts->uncommitted = !failed && fs->changes > durable_changes;
    facts->failing =
        !failed && (dfs_health_has(&fs->health, DFS_FULL) || dfs_health_has(&fs->health, DFS_STALLED));
    facts->commit_asked = dfs_rounds_wanted(&fs->pace.commits) && fs->pace.commit_wanted;
    /* While a caller of fsync is committing by itself, the thread does not sync the data log. One such sync
     * after another could keep the commit lock from that caller. */
    facts->sync_asked = dfs_rounds_wanted(&fs->pace.commits) && !committer->has_leader;
}

/* These two drop the lock meanwhile. */
static int sync_data(struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    pthread_mutex_unlock(&fs->lock);
    uint64_t len = dfs_datalog_unsynced(fs->log), began_ns = dfs_now_ns();
    int err = dfs_volume_sync_data(volume);
    uint64_t took_ns = dfs_now_ns() - began_ns;
    pthread_mutex_lock(&fs->lock);
    fs->pace.unsynced_limit = dfs_plan_unsynced_limit(fs->pace.unsynced_limit, len, took_ns);
    return err;
}

static int commit(struct dfs_committer *committer)
{
    struct dfs_volume *volume = committer->volume;
    struct dfs_fs *fs = &volume->fs;
    struct dfs_array waiters = committer->waiters;
    committer->waiters = (struct dfs_array){0};
    fs->pace.commit_wanted = false;
    bool dormant = fs->pace.dormant;
    pthread_mutex_unlock(&fs->lock);
    /* A commit for fsync may carry a note. Any other lets the notes lapse. */
    int err = dormant         ? dfs_writing_begin(volume)
              : waiters.count ? dfs_volume_sync(volume)
                              : dfs_volume_commit(volume, DFS_COMMIT_QUICK);
    for (size_t i = 0; i < waiters.count; i++) {
        const struct waiter *waiter = (struct waiter *)waiters.items + i;
        waiter->done(waiter->context, err);
    }
    free(waiters.items);
    pthread_mutex_lock(&fs->lock);
    committer->unanswered -= waiters.count;
    return err;
}

static void *run(void *context)
{
    struct dfs_committer *committer = context;
    struct dfs_fs *fs = &committer->volume->fs;
    struct dfs_rounds *rounds = &fs->pace.commits;
    struct watch watch = {0};
    pthread_mutex_lock(&fs->lock);
    while (rounds->staffed) {
        observe(&watch, committer);
        enum dfs_commit_action action = dfs_plan_commit(&watch.facts);
        fs->pace.committer_asleep = action == DFS_SLEEP;
        if (action == DFS_SLEEP) {
            pthread_cond_wait(&rounds->wake, &fs->lock);
        } else if (action == DFS_WATCH) {
            dfs_cond_wait_until(&rounds->wake, &fs->lock, watch.facts.now_ns + DFS_WATCH_NS);
        } else {
            dfs_rounds_begin(rounds);
            dfs_rounds_end(rounds, action == DFS_COMMIT ? commit(committer) : sync_data(committer->volume));
            watch.facts.tried_ns = dfs_now_ns();
        }
    }
    pthread_mutex_unlock(&fs->lock);
    return NULL;
}

int dfs_committer_start(struct dfs_committer *committer)
{
    struct dfs_fs *fs = &committer->volume->fs;
    pthread_mutex_lock(&fs->lock);
    fs->pace.unsynced_limit = DFS_FIRST_UNSYNCED_LIMIT;
    int err = -pthread_create(&committer->thread, NULL, run, committer);
    fs->pace.commits.staffed = !err;
    pthread_mutex_unlock(&fs->lock);
    return err;
}

void dfs_committer_await_answers(struct dfs_committer *committer)
{
    struct dfs_fs *fs = &committer->volume->fs;
    pthread_mutex_lock(&fs->lock);
    while (committer->unanswered)
        pthread_cond_wait(&fs->pace.commits.progress, &fs->lock);
    pthread_mutex_unlock(&fs->lock);
}

void dfs_committer_stop(struct dfs_committer *committer)
{
    struct dfs_fs *fs = &committer->volume->fs;
    dfs_committer_await_answers(committer);
    pthread_mutex_lock(&fs->lock);
    bool running = dfs_rounds_dismiss(&fs->pace.commits);
    pthread_mutex_unlock(&fs->lock);
    if (running)
        pthread_join(committer->thread, NULL);
}

/* A caller that is alone commits by itself, since waking the thread would only add to its wait. */
void dfs_committer_sync(struct dfs_committer *committer, dfs_synced_fn *done, void *context)
{
    struct dfs_fs *fs = &committer->volume->fs;
    pthread_mutex_lock(&fs->lock);
    bool queued = (committer->has_leader || committer->unanswered) && fs->pace.commits.staffed &&
                  !fs->pace.dormant &&
                  dfs_array_push(&committer->waiters, (&(struct waiter){done, context})) == 0;
    if (queued) {
        committer->unanswered++;
        fs->pace.commit_wanted = true;
        dfs_rounds_ask(&fs->pace.commits);
    }
    committer->has_leader |= !queued;
    pthread_mutex_unlock(&fs->lock);
    if (queued)
        return;
    int err = dfs_volume_sync(committer->volume);
    pthread_mutex_lock(&fs->lock);
    committer->has_leader = false;
    if (dfs_rounds_wanted(&fs->pace.commits))
        pthread_cond_signal(&fs->pace.commits.wake);
    pthread_mutex_unlock(&fs->lock);
    done(context, err);
}
