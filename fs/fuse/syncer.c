#include "fs/fuse/syncer.h"

#include <stdlib.h>

#include "fs/base/clock.h"
#include "fs/base/interrupt.h"

#define LOOK_NS (100 * DFS_MS)

struct waiter {
    dfs_synced_fn *done;
    void *context;
};

struct dfs_syncer {
    struct dfs_committer *committer;
    struct dfs_bucket *bucket;
    bool local;
    pthread_t thread;
    atomic_bool stopping;

    pthread_mutex_t lock; /* Guards the rest, and each struct outcome. */
    pthread_cond_t wake, answered;
    struct dfs_array waiters;
};

/* The result for someone who waits for it. If that one leaves early, whoever brings the result frees this. */
struct outcome {
    struct dfs_syncer *syncer;
    int err;
    bool known, unwanted;
};

static void take_result(void *context, int err)
{
    struct outcome *outcome = context;
    struct dfs_syncer *syncer = outcome->syncer;
    pthread_mutex_lock(&syncer->lock);
    outcome->err = err;
    outcome->known = true;
    if (outcome->unwanted)
        free(outcome);
    pthread_cond_broadcast(&syncer->answered);
    pthread_mutex_unlock(&syncer->lock);
}

/* Takes over the outcome. */
static int await_result(struct outcome *outcome)
{
    struct dfs_syncer *syncer = outcome->syncer;
    pthread_mutex_lock(&syncer->lock);
    while (!outcome->known && !dfs_interrupt_asked())
        dfs_cond_wait_until(&syncer->answered, &syncer->lock, dfs_now_ns() + LOOK_NS);
    int err = outcome->known ? outcome->err : -EINTR;
    outcome->unwanted = true;
    if (outcome->known)
        free(outcome);
    pthread_mutex_unlock(&syncer->lock);
    return err;
}

static struct outcome *new_outcome(struct dfs_syncer *syncer)
{
    struct outcome *outcome = malloc(sizeof *outcome);
    if (outcome)
        *outcome = (struct outcome){.syncer = syncer};
    return outcome;
}

static int commit_and_publish(struct dfs_syncer *syncer)
{
    struct outcome *outcome = new_outcome(syncer);
    if (!outcome)
        return -ENOMEM;
    dfs_committer_sync(syncer->committer, take_result, outcome);
    int err = await_result(outcome);
    if (err || syncer->local)
        return err;
    uint64_t ticket = dfs_bucket_ask(syncer->bucket);
    while ((err = dfs_bucket_await(syncer->bucket, ticket, LOOK_NS)) == -EAGAIN && !syncer->stopping)
        continue;
    return err ? -EIO : 0;
}

static void *run(void *context)
{
    struct dfs_syncer *syncer = context;
    for (;;) {
        pthread_mutex_lock(&syncer->lock);
        while (!syncer->waiters.count && !syncer->stopping)
            pthread_cond_wait(&syncer->wake, &syncer->lock);
        struct dfs_array waiters = syncer->waiters;
        syncer->waiters = (struct dfs_array){0};
        pthread_mutex_unlock(&syncer->lock);
        if (!waiters.count)
            return NULL;
        int err = commit_and_publish(syncer);
        for (size_t i = 0; i < waiters.count; i++) {
            const struct waiter *waiter = (struct waiter *)waiters.items + i;
            waiter->done(waiter->context, err);
        }
        free(waiters.items);
    }
}

static void free_syncer(struct dfs_syncer *syncer)
{
    pthread_cond_destroy(&syncer->wake);
    pthread_cond_destroy(&syncer->answered);
    pthread_mutex_destroy(&syncer->lock);
    free(syncer);
}

int dfs_syncer_start(struct dfs_syncer **out, struct dfs_committer *committer, struct dfs_bucket *bucket)
{
    struct dfs_syncer *syncer = calloc(1, sizeof *syncer);
    if (!syncer)
        return -ENOMEM;
    struct dfs_bucket_status status;
    dfs_bucket_status(&status, bucket);
    syncer->committer = committer;
    syncer->bucket = bucket;
    syncer->local = status.local_fsync;
    pthread_mutex_init(&syncer->lock, NULL);
    dfs_cond_init(&syncer->wake);
    dfs_cond_init(&syncer->answered);
    int err = -pthread_create(&syncer->thread, NULL, run, syncer);
    if (err)
        free_syncer(syncer);
    else
        *out = syncer;
    return err;
}

void dfs_syncer_stop(struct dfs_syncer *syncer)
{
    if (!syncer)
        return;
    pthread_mutex_lock(&syncer->lock);
    syncer->stopping = true;
    pthread_cond_signal(&syncer->wake);
    pthread_mutex_unlock(&syncer->lock);
    pthread_join(syncer->thread, NULL);
    free_syncer(syncer);
}

static int enqueue(struct dfs_syncer *syncer, dfs_synced_fn *done, void *context)
{
    pthread_mutex_lock(&syncer->lock);
    int err = dfs_array_push(&syncer->waiters, (&(struct waiter){done, context}));
    pthread_cond_signal(&syncer->wake);
    pthread_mutex_unlock(&syncer->lock);
    return err;
}

void dfs_syncer_add(struct dfs_syncer *syncer, dfs_synced_fn *done, void *context)
{
    int err = enqueue(syncer, done, context);
    if (err)
        done(context, err);
}

int dfs_syncer_wait(struct dfs_syncer *syncer)
{
    struct outcome *outcome = new_outcome(syncer);
    if (outcome && enqueue(syncer, take_result, outcome) == 0)
        return await_result(outcome);
    free(outcome);
    return -ENOMEM;
}
