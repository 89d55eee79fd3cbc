/* Reading ahead. The kernel asks an unprivileged daemon for only 128 KiB at a time, so whole windows are
 * opened on other threads before it does: batches large enough for a GPU, and off the request's path. */
#include <errno.h>
#include <stdlib.h>

#include "fs/file/state.h"

enum {
    WINDOWS = 48,
    STREAMS = 16,
    MAX_AHEAD = 4,
    MAX_THREADS = 8,
    MIN_RUN = 256 * 1024,    /* A stream must have read this much before it is believed. */
    LARGE_READ = 128 * 1024, /* Reads of this size come from the kernel's readahead, not always in order. */
};

enum window_state { UNUSED, QUEUED, LOADING, LOADED };

struct dfs_window {
    enum window_state state;
    uint64_t ino; /* 0: forgotten, and unused as soon as its users are gone. */
    uint64_t off;
    size_t len, unread;
    uint64_t ticket; /* The order of queueing. */
    unsigned users;
    struct dfs_buffer *buffer;
};

struct stream {
    uint64_t ino;
    uint64_t next_off; /* Where the next read is expected. */
    uint64_t run;      /* Bytes read in sequence. */
    uint64_t queued_to;
    uint64_t ticket;
};

struct dfs_prefetcher {
    pthread_t threads[MAX_THREADS];
    unsigned thread_count;

    pthread_mutex_t lock; /* Guards the rest. The buffers' lock may be taken under it. */
    pthread_cond_t queued, loaded;
    bool stopping;
    uint64_t tickets;
    unsigned in_use;
    struct dfs_window windows[WINDOWS];
    struct stream streams[STREAMS];
};

static void release_if_done(struct dfs_fs *fs, struct dfs_window *window)
{
    if (window->ino || window->users)
        return;
    dfs_buffer_give(fs, window->buffer);
    *window = (struct dfs_window){0};
    fs->files->prefetcher->in_use--;
}

static void forget(struct dfs_fs *fs, struct dfs_window *window)
{
    window->ino = 0;
    release_if_done(fs, window);
}

/* Drops the lock meanwhile. The caller counts as a user. Damage is left for the reader's own try to report.
 */
static void load_window(struct dfs_fs *fs, struct dfs_window *window)
{
    struct dfs_prefetcher *prefetcher = fs->files->prefetcher;
    struct dfs_load load = {.ino = window->ino, .off = window->off, .len = window->len, .quiet = true};
    window->state = LOADING;
    pthread_mutex_unlock(&prefetcher->lock);
    struct dfs_buffer *buffer = dfs_buffer_take(fs);
    int err = buffer ? dfs_load(buffer, fs, &load) : -ENOMEM;
    pthread_mutex_lock(&prefetcher->lock);
    window->buffer = buffer;
    window->state = LOADED;
    if (err)
        window->ino = 0;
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

static void *run_thread(void *context)
{
    struct dfs_fs *fs = context;
    struct dfs_prefetcher *prefetcher = fs->files->prefetcher;
    pthread_mutex_lock(&prefetcher->lock);
    while (!prefetcher->stopping) {
        struct dfs_window *window = oldest(prefetcher, QUEUED);
        if (!window) {
            pthread_cond_wait(&prefetcher->queued, &prefetcher->lock);
            continue;
        }
        window->users++;
        load_window(fs, window);
        window->users--;
        release_if_done(fs, window);
    }
    pthread_mutex_unlock(&prefetcher->lock);
    return NULL;
}

int dfs_prefetcher_start(struct dfs_fs *fs, unsigned threads)
{
    struct dfs_prefetcher *prefetcher = fs->files->prefetcher = calloc(1, sizeof *prefetcher);
    if (!prefetcher)
        return -ENOMEM;
    pthread_mutex_init(&prefetcher->lock, NULL);
    pthread_cond_init(&prefetcher->queued, NULL);
    pthread_cond_init(&prefetcher->loaded, NULL);
    for (; prefetcher->thread_count < dfs_min(threads, MAX_THREADS); prefetcher->thread_count++) {
        int err = pthread_create(&prefetcher->threads[prefetcher->thread_count], NULL, run_thread, fs);
        if (err)
            return -err;
    }
    return 0;
}

void dfs_prefetcher_stop(struct dfs_fs *fs)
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
        dfs_buffer_give(fs, prefetcher->windows[i].buffer);
    pthread_cond_destroy(&prefetcher->queued);
    pthread_cond_destroy(&prefetcher->loaded);
    pthread_mutex_destroy(&prefetcher->lock);
    free(prefetcher);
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
    if (!prefetcher->thread_count || inode->size <= DFS_WINDOW)
        return;
    pthread_mutex_lock(&prefetcher->lock);
    struct stream *stream = stream_of(prefetcher, inode->ino, off, len);
    bool believed = stream->run >= MIN_RUN;
    stream->run += len;
    stream->next_off = dfs_max(stream->next_off, off + len);
    stream->ticket = ++prefetcher->tickets;
    if (believed) {
        uint64_t from = dfs_div_up(stream->next_off, DFS_WINDOW) * DFS_WINDOW;
        uint64_t to =
            dfs_min(inode->size, from + dfs_min(1 + stream->run / DFS_WINDOW, MAX_AHEAD) * DFS_WINDOW);
        for (stream->queued_to = dfs_max(stream->queued_to, from); stream->queued_to < to;
             stream->queued_to += DFS_WINDOW)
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
        if (window->state == QUEUED)
            load_window(fs, window);
        while (window->state == LOADING)
            pthread_cond_wait(&prefetcher->loaded, &prefetcher->lock);
        if (window->ino) {
            *bytes = window->buffer->bytes;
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
        if (window->ino == ino && window->off < to && from < window->off + DFS_WINDOW)
            forget(fs, window);
    }
    pthread_mutex_unlock(&prefetcher->lock);
}
