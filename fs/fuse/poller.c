#include "fs/fuse/poller.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "fs/base/clock.h"
#include "fs/base/interrupt.h"

#define POLL_NS (2 * DFS_SECOND)
#define LOOK_NS (100 * DFS_MS)

struct dfs_poller {
    struct dfs_bucket *bucket;
    const char *name;
    int fd;
    pthread_t thread;

    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t changed;
    _Atomic uint64_t moves;
    uint64_t settled_record;
    bool closed;
};

/* Returns false if the poller has been closed. */
static bool pause_until(struct dfs_poller *poller, uint64_t deadline_ns)
{
    pthread_mutex_lock(&poller->lock);
    while (!poller->closed && dfs_now_ns() < deadline_ns)
        dfs_cond_wait_until(&poller->changed, &poller->lock, deadline_ns);
    bool open = !poller->closed;
    pthread_mutex_unlock(&poller->lock);
    return open;
}

static void *run(void *context)
{
    struct dfs_poller *poller = context;
    for (int last = 0; pause_until(poller, dfs_now_ns() + POLL_NS);) {
        struct dfs_error why;
        int result = dfs_bucket_refresh(poller->bucket, &why);
        if (result > 0)
            eventfd_write(poller->fd, 1);
        /* The bucket logs failed requests itself, once they have lasted a while. */
        if (result < 0 && result != last && result != -ECANCELED && result != -EAGAIN && result != -EACCES)
            dfs_log(LOG_WARNING, "%s: cannot check for newer commits, and will keep trying: %s", poller->name,
                    why.text);
        last = result;
    }
    return NULL;
}

static void release(struct dfs_poller *poller)
{
    if (poller->fd >= 0)
        close(poller->fd);
    pthread_cond_destroy(&poller->changed);
    pthread_mutex_destroy(&poller->lock);
    free(poller);
}

int dfs_poller_start(struct dfs_poller **out, struct dfs_bucket *bucket, const char *name)
{
    struct dfs_poller *poller = calloc(1, sizeof *poller);
    if (!poller)
        return -ENOMEM;
    poller->bucket = bucket;
    poller->name = name;
    pthread_mutex_init(&poller->lock, NULL);
    dfs_cond_init(&poller->changed);
    poller->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int err = poller->fd < 0 ? -errno : -pthread_create(&poller->thread, NULL, run, poller);
    if (err)
        release(poller);
    else
        *out = poller;
    return err;
}

void dfs_poller_close(struct dfs_poller *poller)
{
    pthread_mutex_lock(&poller->lock);
    poller->closed = true;
    pthread_cond_broadcast(&poller->changed);
    pthread_mutex_unlock(&poller->lock);
}

void dfs_poller_free(struct dfs_poller *poller)
{
    if (!poller)
        return;
    dfs_poller_close(poller);
    pthread_join(poller->thread, NULL);
    release(poller);
}

int dfs_poller_fd(const struct dfs_poller *poller)
{
    return poller->fd;
}

void dfs_poller_moved(struct dfs_poller *poller)
{
    pthread_mutex_lock(&poller->lock);
    poller->moves++;
    pthread_cond_broadcast(&poller->changed);
    pthread_mutex_unlock(&poller->lock);
}

void dfs_poller_settled(struct dfs_poller *poller, uint64_t record)
{
    pthread_mutex_lock(&poller->lock);
    if (record != poller->settled_record)
        pthread_cond_broadcast(&poller->changed);
    poller->settled_record = record;
    pthread_mutex_unlock(&poller->lock);
}

uint64_t dfs_poller_moves(struct dfs_poller *poller)
{
    return poller->moves;
}

/* The read that found its object gone has refreshed the bucket, so the mark is new enough. */
bool dfs_poller_await_move(struct dfs_poller *poller, uint64_t moves)
{
    struct dfs_bucket_status status;
    dfs_bucket_status(&status, poller->bucket);
    uint64_t began_ns = dfs_now_ns();
    eventfd_write(poller->fd, 1);
    pthread_mutex_lock(&poller->lock);
    while (poller->moves == moves && poller->settled_record < status.mark.record && !poller->closed &&
           !dfs_interrupt_asked() && (dfs_now_ns() - began_ns) / DFS_MS < status.outage_ms)
        dfs_cond_wait_until(&poller->changed, &poller->lock, dfs_now_ns() + LOOK_NS);
    bool moved = poller->moves != moves;
    pthread_mutex_unlock(&poller->lock);
    return moved;
}
