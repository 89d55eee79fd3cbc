#include "fs/bucket/threads.h"

#include <signal.h>
#include <stdatomic.h>

enum { MAX_THREADS = 16 };

struct shared_work {
    int (*work)(void *context, size_t index);
    void *context;
    size_t count;
    atomic_size_t next;
    atomic_int err;
};

int dfs_thread_start(pthread_t *thread, void *(*run)(void *context), void *context)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int err = -pthread_create(thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return err;
}

static void *take_work(void *context)
{
    struct shared_work *shared = context;
    for (size_t index; !shared->err && (index = shared->next++) < shared->count;)
        atomic_compare_exchange_strong(&shared->err, &(int){0}, shared->work(shared->context, index));
    return NULL;
}

int dfs_threads_for_each(unsigned threads, size_t count, int (*work)(void *context, size_t index),
                         void *context)
{
    struct shared_work shared = {.work = work, .context = context, .count = count};
    pthread_t others[MAX_THREADS];
    size_t started = 0;
    while (started + 1 < threads && started + 1 < count && started < MAX_THREADS &&
           dfs_thread_start(&others[started], take_work, &shared) == 0)
        started++;
    take_work(&shared);
    while (started)
        pthread_join(others[--started], NULL);
    return shared.err;
}
