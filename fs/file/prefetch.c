#include "fs/file/prefetch.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/file/load.h"

enum {
    WINDOWS = 48,
    STREAMS = 16,
    MIN_AHEAD = 4,
    MAX_JOB_WINDOWS = 8,
    MAX_APART = 24, /* Windows whose ciphertext has an area of its own. More are opened in place. */
    MAX_THREADS = 8,
    MIN_RUN = 256 * 1024,    /* Reads count as a stream once this much was read in order. */
    LARGE_READ = 128 * 1024, /* Reads of this size come from the kernel's readahead, not always in order. */
};

enum window_state { UNUSED, QUEUED, READING, OPENING, LOADED };

struct dfs_window {
    enum window_state state;
    uint64_t ino; /* 0: forgotten, and unused as soon as its users are gone. */
    uint64_t off;
    size_t len, unread;
    uint64_t ticket; /* The order of queueing. */
    unsigned users;
    struct dfs_area *area;
};

struct stream {
    uint64_t ino;
    uint64_t next_off; /* Where the next read is expected. */
    uint64_t run;      /* Bytes read in sequence. */
    uint64_t queued_to;
    uint64_t ticket;
};

struct dfs_prefetcher {
    bool started;

    pthread_mutex_t lock; /* Guards the rest. The areas' lock may be taken under it. */
    pthread_t threads[MAX_THREADS];
    unsigned thread_count;
    pthread_cond_t queued, loaded;
    bool stopping;
    uint64_t tickets;
    unsigned in_use, apart;
    struct dfs_window windows[WINDOWS];
    struct stream streams[STREAMS];
};

static void release_if_done(struct dfs_fs *fs, struct dfs_window *window)
{
    if (window->ino || window->users)
        return;
    dfs_area_give(fs, window->area);
    *window = (struct dfs_window){0};
    fs->files->prefetcher->in_use--;
}

static void forget(struct dfs_fs *fs, struct dfs_window *window)
{
    window->ino = 0;
    release_if_done(fs, window);
}

static struct dfs_window *find_window(struct dfs_prefetcher *prefetcher, uint64_t ino, uint64_t off)
{
    for (unsigned i = 0; prefetcher->in_use && i < WINDOWS; i++) {
        struct dfs_window *window = &prefetcher->windows[i];
        if (window->ino == ino && window->off == off)
            return window;
    }
    return NULL;
}

static size_t job_windows(struct dfs_fs *fs)
{
    return dfs_min(MAX_JOB_WINDOWS, dfs_div_up(dfs_engine_job_len(fs->engine), DFS_WINDOW));
}

/* A file's windows are read one job at a time, and in order. A network mount is fast in no other way. */
static bool has_its_turn(const struct dfs_prefetcher *prefetcher, const struct dfs_window *window)
{
    for (const struct dfs_window *other = prefetcher->windows; other < prefetcher->windows + WINDOWS;
         other++) {
        if (other->ino == window->ino &&
            (other->state == READING || (other->state == QUEUED && other->ticket < window->ticket)))
            return false;
    }
    return window->state == QUEUED;
}

/* With `sealed`, each window's ciphertext gets an area of its own there. */
static int plan_windows(struct dfs_fetch *fetch, struct dfs_load *loads, struct dfs_area **areas,
                        struct dfs_area **sealed, size_t count)
{
    int err = 0;
    for (size_t i = 0; !err && i < count; i++) {
        if (!(areas[i] = dfs_area_take(fetch->fs, DFS_WINDOW)) ||
            (sealed && !(sealed[i] = dfs_area_take(fetch->fs, DFS_WINDOW))))
            return -ENOMEM;
        loads[i].bytes = areas[i]->bytes;
        loads[i].sealed = sealed ? sealed[i]->bytes : NULL;
        err = dfs_load_plan(fetch, &loads[i]);
    }
    return err;
}

/* Loads a queued window, and those that follow it as far as they fill one job. It drops the lock meanwhile.
 * A failure is left for the reader's own try to report. */
static void load_windows(struct dfs_fs *fs, struct dfs_window *window)
{
    struct dfs_prefetcher *prefetcher = fs->files->prefetcher;
    struct dfs_window *windows[MAX_JOB_WINDOWS];
    struct dfs_load loads[MAX_JOB_WINDOWS];
    struct dfs_area *areas[MAX_JOB_WINDOWS] = {0}, *sealed[MAX_JOB_WINDOWS] = {0};
    size_t count = 0;
    for (size_t most = job_windows(fs); count < most && window && window->state == QUEUED; count++) {
        window->state = READING;
        window->users++;
        windows[count] = window;
        loads[count] = (struct dfs_load){.ino = window->ino, .off = window->off, .len = window->len};
        window = find_window(prefetcher, window->ino, window->off + DFS_WINDOW);
    }
    bool apart = dfs_engine_has_gpu(fs->engine) && prefetcher->apart + count <= MAX_APART;
    prefetcher->apart += apart ? count : 0;
    pthread_mutex_unlock(&prefetcher->lock);
    struct dfs_fetch fetch = {.fs = fs};
    int err = plan_windows(&fetch, loads, areas, apart ? sealed : NULL, count);
    if (!err)
        dfs_fetch_read(&fetch);

    pthread_mutex_lock(&prefetcher->lock);
    for (size_t i = 0; i < count; i++)
        windows[i]->state = OPENING;
    pthread_cond_signal(&prefetcher->queued);
    pthread_mutex_unlock(&prefetcher->lock);
    if (!err) {
        dfs_fetch_submit(&fetch);
        err = dfs_fetch_complete(&fetch);
    }
    dfs_fetch_clear(&fetch);

    pthread_mutex_lock(&prefetcher->lock);
    prefetcher->apart -= apart ? count : 0;
    for (size_t i = 0; i < count; i++) {
        dfs_area_give(fs, sealed[i]);
        windows[i]->area = areas[i];
        windows[i]->state = LOADED;
        windows[i]->ino = err ? 0 : windows[i]->ino;
        windows[i]->users--;
        release_if_done(fs, windows[i]);
    }
    pthread_cond_broadcast(&prefetcher->loaded);
}

static struct dfs_window *oldest(struct dfs_prefetcher *prefetcher, enum window_state state)
{
    struct dfs_window *found = NULL;
    for (struct dfs_window *window = prefetcher->windows; window < prefetcher->windows + WINDOWS; window++) {
        if (window->state == state && !window->users && (!found || window->ticket < found->ticket))
            found = window;
    }
    return found;
}

static struct dfs_window *next_to_load(struct dfs_prefetcher *prefetcher)
{
    struct dfs_window *found = NULL;
    for (struct dfs_window *window = prefetcher->windows; window < prefetcher->windows + WINDOWS; window++) {
        if (window->state == QUEUED && window->ino && (!found || window->ticket < found->ticket) &&
            has_its_turn(prefetcher, window))
            found = window;
    }
    return found;
}

static void *run_thread(void *context)
{
    struct dfs_fs *fs = context;
    struct dfs_prefetcher *prefetcher = fs->files->prefetcher;
    pthread_mutex_lock(&prefetcher->lock);
    while (!prefetcher->stopping) {
        struct dfs_window *window = next_to_load(prefetcher);
        if (window)
            load_windows(fs, window);
        else
            pthread_cond_wait(&prefetcher->queued, &prefetcher->lock);
    }
    pthread_mutex_unlock(&prefetcher->lock);
    return NULL;
}

int dfs_prefetcher_new(struct dfs_fs *fs)
{
    struct dfs_prefetcher *prefetcher = fs->files->prefetcher = calloc(1, sizeof *prefetcher);
    if (!prefetcher)
        return -ENOMEM;
    pthread_mutex_init(&prefetcher->lock, NULL);
    pthread_cond_init(&prefetcher->queued, NULL);
    pthread_cond_init(&prefetcher->loaded, NULL);
    return 0;
}

/* Under the lock. */
static int have_threads(struct dfs_fs *fs, unsigned threads)
{
    struct dfs_prefetcher *prefetcher = fs->files->prefetcher;
    for (; prefetcher->thread_count < dfs_min(threads, MAX_THREADS); prefetcher->thread_count++) {
        int err = pthread_create(&prefetcher->threads[prefetcher->thread_count], NULL, run_thread, fs);
        if (err)
            return -err;
    }
    return 0;
}

int dfs_prefetcher_start(struct dfs_fs *fs, unsigned threads)
{
    struct dfs_prefetcher *prefetcher = fs->files->prefetcher;
    pthread_mutex_lock(&prefetcher->lock);
    int err = have_threads(fs, threads);
    prefetcher->started = true;
    pthread_mutex_unlock(&prefetcher->lock);
    return err;
}

void dfs_prefetcher_free(struct dfs_fs *fs)
{
    struct dfs_prefetcher *prefetcher = fs->files->prefetcher;
    if (!prefetcher)
        return;
    pthread_mutex_lock(&prefetcher->lock);
    prefetcher->stopping = true;
    pthread_cond_broadcast(&prefetcher->queued);
    pthread_mutex_unlock(&prefetcher->lock);
    for (unsigned i = 0; i < prefetcher->thread_count; i++)
        pthread_join(prefetcher->threads[i], NULL);
    for (unsigned i = 0; i < WINDOWS; i++)
        dfs_area_give(fs, prefetcher->windows[i].area);
    pthread_cond_destroy(&prefetcher->queued);
    pthread_cond_destroy(&prefetcher->loaded);
    pthread_mutex_destroy(&prefetcher->lock);
    free(prefetcher);
}

static void queue_window(struct dfs_fs *fs, const struct dfs_inode *inode, uint64_t off)
{
    struct dfs_prefetcher *prefetcher = fs->files->prefetcher;
    if (find_window(prefetcher, inode->ino, off))
        return;
    struct dfs_window *window = oldest(prefetcher, UNUSED);
    if (!window && (window = oldest(prefetcher, LOADED)))
        forget(fs, window);
    if (!window)
        return;
    size_t len = dfs_min(DFS_WINDOW, inode->size - off);
    *window =
        (struct dfs_window){QUEUED, inode->ino, off, len, .unread = len, .ticket = ++prefetcher->tickets};
    prefetcher->in_use++;
    pthread_cond_signal(&prefetcher->queued);
}

/* The stream that this read continues, or else the stalest, begun anew. */
static struct stream *stream_of(struct dfs_prefetcher *prefetcher, uint64_t ino, uint64_t off, size_t len)
{
    struct stream *stalest = prefetcher->streams;
    for (struct stream *stream = prefetcher->streams; stream < prefetcher->streams + STREAMS; stream++) {
        uint64_t slack = len >= LARGE_READ && stream->run >= MIN_RUN ? 2 * DFS_WINDOW : 0;
        if (stream->ino == ino && off + slack >= stream->next_off && off <= stream->next_off + slack)
            return stream;
        if (stream->ticket < stalest->ticket)
            stalest = stream;
    }
    *stalest = (struct stream){.ino = ino};
    return stalest;
}

void dfs_prefetch_notice(struct dfs_fs *fs, const struct dfs_inode *inode, uint64_t off, size_t len)
{
    struct dfs_prefetcher *prefetcher = fs->files->prefetcher;
    if (!prefetcher->started || inode->size <= DFS_WINDOW)
        return;
    pthread_mutex_lock(&prefetcher->lock);
    struct stream *stream = stream_of(prefetcher, inode->ino, off, len);
    bool believed = stream->run >= MIN_RUN;
    stream->run += len;
    stream->next_off = dfs_max(stream->next_off, off + len);
    stream->ticket = ++prefetcher->tickets;
    if (believed) {
        /* A thread sleeps while a GPU has its job, so it takes more threads to keep a GPU busy. If they
         * cannot be started, reading is only slower. */
        if (dfs_engine_has_gpu(fs->engine))
            have_threads(fs, DFS_GPU_JOBS);
        uint64_t from = dfs_div_up(stream->next_off, DFS_WINDOW) * DFS_WINDOW;
        size_t job = job_windows(fs), ahead = dfs_max(MIN_AHEAD, DFS_GPU_JOBS * job);
        uint64_t to = from + dfs_min(1 + stream->run / DFS_WINDOW, ahead) * DFS_WINDOW;
        /* A long stream is queued in whole jobs. */
        if (stream->run / DFS_WINDOW >= ahead)
            to -= to % (job * DFS_WINDOW);
        for (stream->queued_to = dfs_max(stream->queued_to, from);
             stream->queued_to < dfs_min(to, inode->size); stream->queued_to += DFS_WINDOW)
            queue_window(fs, inode, stream->queued_to);
    }
    pthread_mutex_unlock(&prefetcher->lock);
}

struct dfs_window *dfs_window_take(const uint8_t **bytes, struct dfs_fs *fs, uint64_t ino, uint64_t off,
                                   size_t len)
{
    struct dfs_prefetcher *prefetcher = fs->files->prefetcher;
    pthread_mutex_lock(&prefetcher->lock);
    struct dfs_window *window = find_window(prefetcher, ino, off - off % DFS_WINDOW);
    if (window && off + len <= window->off + window->len) {
        window->users++;
        while (window->ino && window->state != LOADED) {
            if (window->state == QUEUED && has_its_turn(prefetcher, window))
                load_windows(fs, window);
            else
                pthread_cond_wait(&prefetcher->loaded, &prefetcher->lock);
        }
        if (window->ino) {
            *bytes = window->area->bytes;
            window->unread -= dfs_min(len, window->unread);
            pthread_mutex_unlock(&prefetcher->lock);
            return window;
        }
        window->users--;
        release_if_done(fs, window);
    }
    pthread_mutex_unlock(&prefetcher->lock);
    return NULL;
}

void dfs_window_give(struct dfs_fs *fs, struct dfs_window *window)
{
    pthread_mutex_lock(&fs->files->prefetcher->lock);
    window->users--;
    if (!window->unread)
        window->ino = 0;
    release_if_done(fs, window);
    pthread_mutex_unlock(&fs->files->prefetcher->lock);
}

void dfs_prefetch_forget(struct dfs_fs *fs, uint64_t ino, uint64_t from, uint64_t to)
{
    struct dfs_prefetcher *prefetcher = fs->files->prefetcher;
    pthread_mutex_lock(&prefetcher->lock);
    for (unsigned i = 0; prefetcher->in_use && i < WINDOWS; i++) {
        struct dfs_window *window = &prefetcher->windows[i];
        if (window->ino != ino || window->off >= to || from >= window->off + DFS_WINDOW)
            continue;
        forget(fs, window);
        /* A reader may be waiting for it, or a later window for its turn. */
        pthread_cond_broadcast(&prefetcher->loaded);
        pthread_cond_signal(&prefetcher->queued);
    }
    pthread_mutex_unlock(&prefetcher->lock);
}
