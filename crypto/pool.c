#include "crypto/pool.h"

#include "kernels/bytes.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <time.h>

enum {
    SPIN_NS = 25000,  /* About what falling asleep and being woken costs in a virtual machine. */
    MAX_BACKOFF = 32, /* With every core taken, a call for help still goes out for this much work. */
};

struct job {
    TAILQ_ENTRY(job) link;
    void (*work)(void *arg);
    void *arg;
    size_t vacancies;    /* Under the lock. The job is queued while there are any. */
    bool helped;         /* Under the lock. */
    atomic_uint helping; /* Changes under the lock. */
};

struct dfs_pool {
    pthread_mutex_t lock;
    pthread_cond_t posted, left;
    TAILQ_HEAD(, job) jobs; /* Under the lock, like the next three. */
    bool stopping;
    unsigned
        backoff; /* Grows while calls for help go unanswered, the sign that other programs have the cores. */
    unsigned skips;     /* Work to do alone before the next call, in helpers' shares. */
    atomic_uint queued; /* The length of `jobs`. */
    atomic_uint busy;   /* Callers and helpers at work. */
    unsigned width;     /* No help is called while this many are busy. */
    unsigned thread_count;
    pthread_t threads[];
};

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void spin_briefly_until(const atomic_uint *count, bool zero)
{
    uint64_t deadline = now_ns() + SPIN_NS;
    while ((*count == 0) != zero && now_ns() < deadline)
        continue;
}

static void close_job(struct dfs_pool *pool, struct job *job)
{
    job->vacancies = 0;
    TAILQ_REMOVE(&pool->jobs, job, link);
    pool->queued--;
}

/* Called and returns with the lock held. */
static void help(struct dfs_pool *pool, struct job *job)
{
    if (--job->vacancies == 0)
        close_job(pool, job);
    job->helped = true;
    job->helping++;
    pool->busy++;
    pthread_mutex_unlock(&pool->lock);
    job->work(job->arg);
    pool->busy--;
    pthread_mutex_lock(&pool->lock);
    job->helping--; /* The job may vanish from here on. */
    pthread_cond_broadcast(&pool->left);
    pthread_mutex_unlock(&pool->lock);

    /* A stream's next batch often follows at once. */
    spin_briefly_until(&pool->queued, false);
    pthread_mutex_lock(&pool->lock);
}

static void *helper_main(void *arg)
{
    struct dfs_pool *pool = arg;
    /* Under SCHED_BATCH, a thread that wakes takes an idle core, but never preempts another thread. The pool
     * also works if this fails. */
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
    pthread_setname_np(pthread_self(), "dynafs-cipher");
    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping) {
        struct job *job = TAILQ_FIRST(&pool->jobs);
        if (job && pool->busy < pool->width)
            help(pool, job);
        else
            pthread_cond_wait(&pool->posted, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static bool post(struct dfs_pool *pool, struct job *job, size_t shares)
{
    size_t wanted = job->vacancies;
    pthread_mutex_lock(&pool->lock);
    bool skip = pool->skips >= shares;
    if (skip) {
        pool->skips -= shares;
    } else {
        TAILQ_INSERT_TAIL(&pool->jobs, job, link);
        pool->queued++;
    }
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; !skip && i < wanted; i++)
        pthread_cond_signal(&pool->posted);
    return !skip;
}

static void withdraw(struct dfs_pool *pool, struct job *job)
{
    pthread_mutex_lock(&pool->lock);
    if (job->vacancies)
        close_job(pool, job);
    pool->skips = job->helped ? 0 : pool->backoff;
    pool->backoff = job->helped ? 0 : dfs_min(2 * pool->backoff + 1, MAX_BACKOFF);
    pthread_mutex_unlock(&pool->lock);

    spin_briefly_until(&job->helping, true);
    if (!job->helping)
        return;
    pthread_mutex_lock(&pool->lock);
    while (job->helping)
        pthread_cond_wait(&pool->left, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

void dfs_pool_run(struct dfs_pool *pool, void (*work)(void *arg), void *arg, size_t helpers)
{
    unsigned busy = ++pool->busy;
    size_t free_cores = busy < pool->width ? pool->width - busy : 0;
    struct job job = {.work = work, .arg = arg};
    job.vacancies = dfs_min(helpers, dfs_min(free_cores, pool->thread_count));
    bool posted = job.vacancies && post(pool, &job, helpers);
    work(arg);
    if (posted)
        withdraw(pool, &job);
    pool->busy--;
}

static unsigned count_cores(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

int dfs_pool_new(struct dfs_pool **pool, unsigned threads)
{
    unsigned cores = count_cores(), helpers = (threads ? threads : cores) - 1;
    struct dfs_pool *made = calloc(1, sizeof *made + helpers * sizeof made->threads[0]);
    if (!made)
        return -ENOMEM;
    pthread_mutex_init(&made->lock, NULL);
    pthread_cond_init(&made->posted, NULL);
    pthread_cond_init(&made->left, NULL);
    TAILQ_INIT(&made->jobs);
    made->width = dfs_max(cores, threads);

    /* Signals are for the program's own threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int err = 0;
    while (!err && made->thread_count < helpers) {
        err = -pthread_create(&made->threads[made->thread_count], NULL, helper_main, made);
        made->thread_count += !err;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (err) {
        dfs_pool_free(made);
        return err;
    }
    *pool = made;
    return 0;
}

void dfs_pool_free(struct dfs_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->posted);
    pthread_mutex_unlock(&pool->lock);
    for (unsigned i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    pthread_cond_destroy(&pool->left);
    pthread_cond_destroy(&pool->posted);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}
