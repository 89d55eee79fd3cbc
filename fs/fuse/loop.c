/* The threads that take requests from the kernel.
 *
 * Waking a thread costs more than most requests do. So one thread at a time, the listener, reads the device,
 * and it answers small requests itself. It calls in another only for a request that takes long; if a small
 * one turns out slow, a deputy notices and takes over. When every thread is busy another is started, so that
 * requests which wait for the disk or the cleaner hold up no lookup.
 *
 * An outage can keep every thread waiting for a bucket. So there the last few are kept for interrupts and the
 * requests that are always quick, and other requests go into a backlog. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "fs/base/clock.h"
#include "fs/file/file.h"
#include "fs/fuse/daemon.h"
#include "fs/fuse/deferred.h"
#include "fs/fuse/request.h"
#include "fs/fuse/waits.h"

enum { MAX_THREADS = 128, MAX_WAITING_THREADS = MAX_THREADS - 4, LARGE_IO = 64 * 1024 };

/* A program that has just been answered usually asks again sooner than a sleeping thread could be woken. */
#define SPIN_NS (60 * UINT64_C(1000))
/* Where programs do not ask again that soon, as when all cores are taken, polling only keeps them waiting.
 * After so many misses in a row it is tried just now and then. */
enum { MAX_MISSES = 4, RETRY_MISSES = 32 };
#define DEPUTY_NS (1 * DFS_MS)

struct worker {
    struct dfs_loop *loop;
    pthread_t thread;
    uint8_t *memory;
    bool spin;
};

struct dfs_loop {
    struct dfs_daemon *daemon;
    struct dfs_engine *engine;
    int device, ended;
    size_t memory_len, request_off;
    bool may_spin;
    unsigned misses;      /* The listener's: how many requests in a row came too late for polling. */
    uint32_t last_sender; /* The listener's: the thread that sent the last fsync or large write. */

    pthread_mutex_t lock; /* Guards the rest. */
    struct worker workers[MAX_THREADS];
    unsigned worker_count, busy_count; /* The second counts those that have a request in hand. */
    struct dfs_deferrals backlog;
    pthread_cond_t deputy_wake, reserve_wake;
    bool has_listener, has_deputy;
    bool listener_asleep; /* Then the deputy sleeps too, so that an idle mount wakes no core. */
    bool stopping;
};

/* Under the lock. Returns once the listener's place is free, or the loop is stopping. */
static void await_place(struct dfs_loop *loop)
{
    while (loop->has_listener && loop->has_deputy && !loop->stopping)
        pthread_cond_wait(&loop->reserve_wake, &loop->lock);
    if (!loop->has_listener || loop->stopping)
        return;
    loop->has_deputy = true;
    while (loop->has_listener && !loop->stopping) {
        if (loop->listener_asleep)
            pthread_cond_wait(&loop->deputy_wake, &loop->lock);
        else
            dfs_cond_wait_until(&loop->deputy_wake, &loop->lock, dfs_now_ns() + DEPUTY_NS);
    }
    loop->has_deputy = false;
}

static int start_worker(struct dfs_loop *loop);

static bool become_listener(struct dfs_loop *loop, bool was_busy)
{
    pthread_mutex_lock(&loop->lock);
    loop->busy_count -= was_busy;
    await_place(loop);
    loop->has_listener = true;
    /* If that fails, the threads that there are take turns. */
    if (loop->busy_count + 1 == loop->worker_count && loop->worker_count < MAX_THREADS && !loop->stopping)
        start_worker(loop);
    if (!loop->has_deputy)
        pthread_cond_signal(&loop->reserve_wake);
    bool stopping = loop->stopping;
    pthread_mutex_unlock(&loop->lock);
    return !stopping;
}

static void leave_place(struct dfs_loop *loop, bool call_deputy)
{
    pthread_mutex_lock(&loop->lock);
    loop->has_listener = false;
    loop->busy_count++;
    if (call_deputy || loop->listener_asleep)
        pthread_cond_signal(loop->has_deputy ? &loop->deputy_wake : &loop->reserve_wake);
    loop->listener_asleep = false;
    pthread_mutex_unlock(&loop->lock);
}

static void end_loop(struct dfs_loop *loop)
{
    pthread_mutex_lock(&loop->lock);
    loop->stopping = true;
    pthread_cond_broadcast(&loop->deputy_wake);
    pthread_cond_broadcast(&loop->reserve_wake);
    pthread_mutex_unlock(&loop->lock);
    eventfd_write(loop->ended, 1);
}

/* Returns false if the loop has ended. Short pauses leave the deputy on its timer, which spares waking it. */
static bool await_request(struct dfs_loop *loop)
{
    enum { PAUSE_MS = 20 };
    struct pollfd fds[] = {{loop->device, POLLIN, 0}, {loop->ended, POLLIN, 0}};
    if (poll(fds, DFS_COUNT(fds), PAUSE_MS) == 0) {
        pthread_mutex_lock(&loop->lock);
        loop->listener_asleep = true;
        pthread_mutex_unlock(&loop->lock);
        poll(fds, DFS_COUNT(fds), -1);
    }
    return !fds[1].revents;
}

/* Returns the request's length, or 0 when there will be no more. */
static size_t receive(struct worker *worker)
{
    struct dfs_loop *loop = worker->loop;
    bool hopeful = worker->spin && loop->may_spin;
    bool spins = hopeful && (loop->misses < MAX_MISSES || loop->misses % RETRY_MISSES == 0);
    uint64_t soon = dfs_now_ns() + SPIN_NS;
    for (;;) {
        ssize_t len =
            read(loop->device, worker->memory + loop->request_off, loop->memory_len - loop->request_off);
        if (len >= 0 && hopeful)
            loop->misses = dfs_now_ns() < soon ? 0 : loop->misses + 1;
        if (len >= 0)
            return len;
        if (errno != EAGAIN && errno != EINTR && errno != ENOENT) {
            if (errno != ENODEV && errno != ECONNABORTED)
                dfs_log(LOG_ERR, "cannot read from /dev/fuse: %s", strerror(errno));
            return 0;
        }
        if (spins && dfs_now_ns() < soon)
            sched_yield();
        else if (!await_request(loop))
            return 0;
    }
}

static bool takes_long(const struct fuse_in_header *request)
{
    switch (request->opcode) {
    case FUSE_READ:
        return ((const struct fuse_read_in *)(request + 1))->size >= LARGE_IO;
    case FUSE_WRITE:
        return request->len >= LARGE_IO;
    default:
        return false;
    }
}

/* Should another thread listen at once? Threads that sync or write side by side gain only if the next is
 * heard meanwhile. For one that does so alone, the call would only add to its wait. A seek may wait for
 * writes. */
static bool needs_relief(struct dfs_loop *loop, const struct fuse_in_header *request)
{
    bool syncs = request->opcode == FUSE_FSYNC || request->opcode == FUSE_FSYNCDIR;
    if (!syncs && !(request->opcode == FUSE_WRITE && takes_long(request)))
        return takes_long(request) || request->opcode == FUSE_LSEEK;
    bool other = request->pid != loop->last_sender || !request->pid;
    loop->last_sender = request->pid;
    return other;
}

/* Monitors ask for these by themselves, and the kernel forgets whenever it likes. A timer's snapshot or
 * backup opens the root, to flush the mount. */
static bool shows_use(const struct fuse_in_header *request)
{
    uint32_t op = request->opcode;
    return op != FUSE_STATFS && op != FUSE_FORGET && op != FUSE_BATCH_FORGET &&
           !(request->nodeid == DFS_ROOT_INO &&
             (op == FUSE_GETATTR || op == FUSE_GETXATTR || op == FUSE_OPENDIR || op == FUSE_RELEASEDIR));
}

/* These never wait for the bucket. `dynafs --status` needs the first two kinds, a cached file cannot be read
 * before it is opened, and a process cannot exit before its files are closed. */
static bool is_always_quick(const struct fuse_in_header *request)
{
    uint32_t op = request->opcode;
    return dfs_request_asks_for_status(request) || op == FUSE_STATFS || op == FUSE_OPEN ||
           op == FUSE_OPENDIR || op == FUSE_FLUSH || op == FUSE_RELEASE || op == FUSE_RELEASEDIR;
}

/* The listener's part for a mount of a bucket. Returns whether the request needs no thread now. */
static bool set_aside(struct dfs_wait **wait, struct dfs_loop *loop, const struct fuse_in_header *request)
{
    if (request->opcode == FUSE_INTERRUPT) {
        dfs_waits_interrupt(loop->daemon->waits, ((const struct fuse_interrupt_in *)(request + 1))->unique);
        return true;
    }
    *wait = dfs_waits_add(loop->daemon->waits, request);
    pthread_mutex_lock(&loop->lock);
    bool deferred = loop->busy_count >= MAX_WAITING_THREADS && !is_always_quick(request) &&
                    dfs_deferrals_add(&loop->backlog, request, *wait) == 0;
    pthread_mutex_unlock(&loop->lock);
    return deferred;
}

/* Returns the next request for this thread to handle, or NULL when there will be no more. */
static struct fuse_in_header *listen_for_request(struct dfs_wait **wait, struct worker *worker)
{
    struct dfs_loop *loop = worker->loop;
    struct fuse_in_header *request = (void *)(worker->memory + loop->request_off);
    do {
        if (!receive(worker))
            return NULL;
        if (shows_use(request))
            atomic_fetch_add_explicit(&loop->daemon->activity, 1, memory_order_relaxed);
        /* This is counted before the next request is read, since that one may ask for the count. */
        if (dfs_request_is_mapped(request))
            loop->daemon->mapped_received++;
        *wait = NULL;
    } while (loop->daemon->waits && set_aside(wait, loop, request));
    return request;
}

/* Handles the requests that were set aside. The thread ceases to count as busy under the same lock as it
 * finds none, or one that was set aside in between would be left without a thread. */
static void work_off_backlog(struct dfs_loop *loop)
{
    for (;;) {
        pthread_mutex_lock(&loop->lock);
        struct dfs_deferred *next =
            loop->busy_count <= MAX_WAITING_THREADS ? dfs_deferrals_take(&loop->backlog) : NULL;
        loop->busy_count -= !next;
        pthread_mutex_unlock(&loop->lock);
        if (!next)
            return;
        dfs_dispatch(loop->daemon, &next->request, next->wait);
        free(next);
    }
}

static void *run_worker(void *context)
{
    struct worker *worker = context;
    struct dfs_loop *loop = worker->loop;
    for (bool was_busy = false; become_listener(loop, was_busy); was_busy = !loop->daemon->waits) {
        struct dfs_wait *wait;
        struct fuse_in_header *request = listen_for_request(&wait, worker);
        if (!request)
            break;
        worker->spin = !takes_long(request);
        /* INIT is answered before anyone else may listen, since libfuse sets itself up then. */
        bool first = request->opcode == FUSE_INIT;
        if (!first)
            leave_place(loop, needs_relief(loop, request));
        dfs_dispatch(loop->daemon, request, wait);
        if (first)
            leave_place(loop, false);
        if (loop->daemon->waits)
            work_off_backlog(loop);
    }
    end_loop(loop);
    return NULL;
}

/* Under the lock. */
static int start_worker(struct dfs_loop *loop)
{
    struct dfs_engine *engine = loop->engine;
    struct worker *worker = &loop->workers[loop->worker_count];
    *worker = (struct worker){.loop = loop, .memory = dfs_engine_alloc(engine, loop->memory_len)};
    int err = worker->memory ? -pthread_create(&worker->thread, NULL, run_worker, worker) : -ENOMEM;
    if (!err)
        loop->worker_count++;
    else if (worker->memory)
        dfs_engine_release(engine, worker->memory, loop->memory_len);
    return err;
}

int dfs_loop_start(struct dfs_loop **out, struct dfs_daemon *daemon)
{
    struct dfs_loop *loop = calloc(1, sizeof *loop);
    if (!loop)
        return -ENOMEM;
    size_t page_size = sysconf(_SC_PAGESIZE);
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    loop->daemon = daemon;
    loop->engine = daemon->fs->engine;
    loop->device = fuse_session_fd(daemon->session);
    loop->ended = eventfd(0, EFD_CLOEXEC);
    /* A WRITE's data then starts on a page. */
    loop->request_off = page_size - sizeof(struct fuse_in_header) - sizeof(struct fuse_write_in);
    loop->memory_len = 2 * page_size + DFS_WINDOW;
    loop->may_spin = cores > 1;
    pthread_mutex_init(&loop->lock, NULL);
    dfs_cond_init(&loop->deputy_wake);
    dfs_cond_init(&loop->reserve_wake);

    int err = loop->ended < 0 || fcntl(loop->device, F_SETFL, O_NONBLOCK) ? -errno : 0;
    pthread_mutex_lock(&loop->lock);
    if (!err)
        err = start_worker(loop);
    pthread_mutex_unlock(&loop->lock);
    if (err)
        dfs_loop_stop(loop);
    else
        *out = loop;
    return err;
}

int dfs_loop_ended_fd(const struct dfs_loop *loop)
{
    return loop->ended;
}

void dfs_loop_stop(struct dfs_loop *loop)
{
    end_loop(loop);
    for (struct worker *worker = loop->workers; worker < loop->workers + loop->worker_count; worker++) {
        pthread_join(worker->thread, NULL);
        dfs_engine_release(loop->engine, worker->memory, loop->memory_len);
    }
    dfs_committer_await_answers(&loop->daemon->request->upkeep->committer);
    close(loop->ended);
    pthread_cond_destroy(&loop->deputy_wake);
    pthread_cond_destroy(&loop->reserve_wake);
    pthread_mutex_destroy(&loop->lock);
    free(loop);
}
