#include "fs/bucket/fetch.h"

#include <stdlib.h>

#include "fs/base/clock.h"
#include "fs/bucket/refresh.h"
#include "fs/bucket/threads.h"
#include "kernels/bytes.h"

/* At 20 ms to a round trip, a block takes about as long to arrive as to be asked for. */
#define BLOCK_LEN DFS_MIB
/* Far ahead of a long stream, one request brings so much, which spares both ends work and costs less. */
#define WIDE_LEN (4 * BLOCK_LEN)

enum {
    MAX_AHEAD = 48,  /* Blocks, for one stream. */
    WIDE_FROM = 16,  /* A stream is long once so many are fetched ahead of it. */
    MAX_QUEUED = 64, /* Beyond so many fetches, none is added that nobody waits for. */
    /* The volume reads a stream with several threads, so its blocks come only roughly in order. */
    DISORDER = 4,
};

/* The part of one block, or of a wide run of them, that lies in one piece, so that it takes one request. */
struct dfs_block_fetch {
    struct dfs_block_fetch *next;
    struct dfs_bucket_file *file;
    uint64_t off, len;
    unsigned waiters;
    bool begun, done;
    bool listed; /* It is freed once it is neither listed nor waited for. */
    int err;
    uint8_t *bytes;
};

/* Under the lock: the piece that holds that byte, cut down to the byte's place in a grid of `span`. */
static struct dfs_piece locate(uint64_t *begin, const struct dfs_bucket_file *file, uint64_t off,
                               uint64_t span)
{
    const struct dfs_piece *pieces = file->published.pieces.items;
    uint64_t piece_off = 0, block_off = off - off % span;
    for (size_t i = 0; i < file->published.pieces.count; piece_off += pieces[i++].len) {
        if (off >= piece_off + pieces[i].len)
            continue;
        *begin = dfs_max(piece_off, block_off);
        uint64_t end = dfs_min(piece_off + pieces[i].len, block_off + span);
        return (struct dfs_piece){pieces[i].object, pieces[i].off + (*begin - piece_off), end - *begin};
    }
    *begin = off;
    return (struct dfs_piece){0};
}

/* Finds where a fetch's bytes are now. The writer may have merged their piece into a larger one since they
 * were asked for. */
static struct dfs_piece source_of(struct dfs_bucket *bucket, const struct dfs_block_fetch *fetch, bool *named)
{
    uint64_t begin;
    dfs_bucket_lock(bucket);
    struct dfs_piece piece = locate(&begin, fetch->file, fetch->off, WIDE_LEN);
    *named = fetch->file->names;
    dfs_bucket_unlock(bucket);
    piece.off += fetch->off - begin;
    piece.len = begin + piece.len >= fetch->off + fetch->len ? fetch->len : 0;
    return piece;
}

/* An object that is gone is a loss only if the newest record still names it. */
static int judge_absence(struct dfs_bucket *bucket, const struct dfs_block_fetch *fetch,
                         struct dfs_piece tried)
{
    if (bucket->options.unpublished)
        return -ENODATA;
    int err = dfs_refresh_files(bucket, DFS_TRY_ONCE, NULL);
    if (err < 0)
        return dfs_is_loss(err) || err == -ENOTSUP ? -ESTALE : err;
    bool named;
    struct dfs_piece piece = source_of(bucket, fetch, &named);
    if (dfs_object_compare(&piece.object, &tried.object) != 0)
        return -ERESTART;
    dfs_bucket_lock(bucket);
    if (named && bucket->options.fresh)
        fetch->file->absent = tried.object;
    dfs_bucket_unlock(bucket);
    return named ? -ENODATA : -ESTALE;
}

/* A check asks for each chunk of a lost object by itself, and each try would cost a GET and a LIST. So a file
 * remembers the last of its objects that was found to be lost. */
static bool is_known_absent(struct dfs_bucket *bucket, const struct dfs_block_fetch *fetch,
                            struct dfs_piece piece)
{
    dfs_bucket_lock(bucket);
    bool absent = dfs_object_compare(&fetch->file->absent, &piece.object) == 0;
    dfs_bucket_unlock(bucket);
    return absent;
}

static int try_download(struct dfs_bucket *bucket, struct dfs_block_fetch *fetch)
{
    int err;
    do {
        bool named;
        struct dfs_piece piece = source_of(bucket, fetch, &named);
        if (!piece.len)
            return -ESTALE;
        if (is_known_absent(bucket, fetch, piece))
            return -ENODATA;
        ssize_t got = dfs_remote_get(dfs_bucket_requester(bucket, DFS_TRY_ONCE, NULL), fetch->bytes,
                                     piece.len, dfs_object_key(piece.object).text, piece.off);
        err = got == -ENOENT    ? judge_absence(bucket, fetch, piece)
              : got < 0         ? (int)got
              : got < piece.len ? -ENODATA
                                : 0;
    } while (err == -ERESTART);
    return err;
}

static void free_if_unused(struct dfs_bucket *bucket, struct dfs_block_fetch *fetch)
{
    if (fetch->listed || fetch->waiters)
        return;
    dfs_bucket_file_release(&bucket->files, fetch->file);
    free(fetch->bytes);
    free(fetch);
}

static void unlist(struct dfs_bucket *bucket, struct dfs_block_fetch *fetch)
{
    struct dfs_block_fetch **link = &bucket->fetchers.fetches;
    while (*link != fetch)
        link = &(*link)->next;
    *link = fetch->next;
    bucket->fetchers.fetch_count--;
    fetch->listed = false;
    free_if_unused(bucket, fetch);
}

/* Under the lock, which it drops meanwhile. It tries for as long as somebody waits. Callers go on as soon as
 * the bytes are here, and those who come while the cache takes them find them here too. */
static void carry_out(struct dfs_bucket *bucket, struct dfs_block_fetch *fetch)
{
    fetch->begun = true;
    fetch->bytes = malloc(fetch->len);
    int err = fetch->bytes ? -EAGAIN : -ENOMEM;
    for (unsigned failures = 0; (err == -EAGAIN || err == -EACCES) && (!failures || fetch->waiters);
         failures++) {
        dfs_bucket_unlock(bucket);
        err = failures ? dfs_retrier_pause(&bucket->retrier, failures) : 0;
        if (!err)
            err = try_download(bucket, fetch);
        dfs_bucket_lock(bucket);
    }
    fetch->err = err;
    fetch->done = true;
    if (fetch->waiters)
        pthread_cond_broadcast(&bucket->fetchers.done);
    if (!err) {
        dfs_bucket_unlock(bucket);
        dfs_cache_keep(bucket->cache, fetch->bytes, fetch->len, fetch->file->id, fetch->off);
        dfs_bucket_lock(bucket);
    }
    unlist(bucket, fetch);
}

/* Those that somebody waits for come first. */
static struct dfs_block_fetch *choose(const struct dfs_fetchers *fetchers)
{
    struct dfs_block_fetch *ahead = NULL;
    for (struct dfs_block_fetch *fetch = fetchers->fetches; fetch; fetch = fetch->next) {
        if (!fetch->begun && fetch->waiters)
            return fetch;
        if (!fetch->begun && !ahead)
            ahead = fetch;
    }
    return ahead;
}

static void *run(void *context)
{
    struct dfs_bucket *bucket = context;
    struct dfs_fetchers *fetchers = &bucket->fetchers;
    dfs_bucket_lock(bucket);
    while (!bucket->given_up) {
        struct dfs_block_fetch *fetch = choose(fetchers);
        if (fetch)
            carry_out(bucket, fetch);
        else
            pthread_cond_wait(&fetchers->work, &bucket->lock);
    }
    dfs_bucket_unlock(bucket);
    return NULL;
}

/* Under the lock: finds the fetch that brings that byte, or adds one. NULL if that is not possible. */
static struct dfs_block_fetch *order(struct dfs_bucket *bucket, struct dfs_bucket_file *file, uint64_t off,
                                     uint64_t span)
{
    struct dfs_fetchers *fetchers = &bucket->fetchers;
    struct dfs_block_fetch **link = &fetchers->fetches;
    for (; *link; link = &(*link)->next) {
        if ((*link)->file == file && off - (*link)->off < (*link)->len)
            return *link;
    }
    if (fetchers->thread_count < DFS_MAX_FETCHERS && fetchers->thread_count <= fetchers->fetch_count)
        fetchers->thread_count +=
            dfs_thread_start(&fetchers->threads[fetchers->thread_count], run, bucket) == 0;
    uint64_t begin, len = locate(&begin, file, off, span).len;
    struct dfs_block_fetch *fetch = fetchers->thread_count && len ? malloc(sizeof *fetch) : NULL;
    if (!fetch)
        return NULL;
    *fetch = (struct dfs_block_fetch){.file = file, .off = begin, .len = len, .listed = true};
    file->references++;
    fetchers->fetch_count++;
    pthread_cond_signal(&fetchers->work);
    return *link = fetch;
}

/* The data segment at that index, or NULL. A large file goes on from one segment to the next. */
static struct dfs_bucket_file *segment_at(const struct dfs_bucket_files *files, size_t index)
{
    const struct dfs_bucket_entry *entry =
        index < files->entries.count ? dfs_bucket_entry_at(files, index) : NULL;
    return entry && strncmp(entry->path, "data/", strlen("data/")) == 0 ? dfs_bucket_entry_file(entry) : NULL;
}

/* Returns how many of the blocks lie beyond the file's end. */
static uint64_t order_blocks(struct dfs_bucket *bucket, struct dfs_bucket_file *file, uint64_t off,
                             uint64_t count, bool wide)
{
    uint64_t end = off + count * BLOCK_LEN, len = file->published.len;
    while (!file->spool && off < dfs_min(end, len) && bucket->fetchers.fetch_count < MAX_QUEUED) {
        uint64_t begin, part_len = locate(&begin, file, off, BLOCK_LEN).len;
        if (!dfs_cache_has(bucket->cache, file->id, off)) {
            uint64_t wide_begin;
            locate(&wide_begin, file, off, WIDE_LEN);
            order(bucket, file, off, wide && wide_begin == begin ? WIDE_LEN : BLOCK_LEN);
        }
        off = begin + part_len;
    }
    return end > len ? dfs_min(count, (end - len) / BLOCK_LEN) : 0;
}

/* Under the lock. The further a stream has come, the more is fetched ahead of it. */
static void read_ahead(struct dfs_bucket *bucket, struct dfs_bucket_file *file, const char *path,
                       uint64_t off)
{
    uint32_t block = off / BLOCK_LEN + 1, last = file->last_block;
    if (block <= last && block + DISORDER > last)
        return;
    bool goes_on = block > last && block < last + DISORDER && (last || block == 1 || file->streak);
    file->streak = goes_on ? dfs_min(file->streak + 1, MAX_AHEAD) : 0;
    file->last_block = block;
    if (file->streak < 2)
        return;
    uint64_t most = dfs_min(MAX_AHEAD, dfs_cache_use(bucket->cache).size / 4 / BLOCK_LEN);
    uint64_t count = dfs_min(most, UINT64_C(2) << file->streak);
    bool wide = count >= WIDE_FROM;
    count = order_blocks(bucket, file, block * BLOCK_LEN, count, wide);
    size_t index = dfs_bucket_entry_seek(&bucket->files, path);
    for (size_t ahead = 1; count && ahead <= MAX_AHEAD; ahead++) {
        struct dfs_bucket_file *next = segment_at(&bucket->files, index + ahead);
        if (!next)
            break;
        count = order_blocks(bucket, next, 0, count, wide);
        next->streak = file->streak;
        next->last_block = 0;
    }
}

/* Under the lock, which it drops meanwhile. */
static ssize_t await(struct dfs_bucket *bucket, void *out, size_t len, struct dfs_block_fetch *fetch,
                     uint64_t off)
{
    int err = 0;
    fetch->waiters++;
    for (uint64_t began_ns = dfs_now_ns(); !err && !fetch->done;)
        err = dfs_bucket_wait(bucket, &bucket->fetchers.done, began_ns);
    err = err ? err : fetch->err;
    len = dfs_min(len, fetch->off + fetch->len - off);
    if (!err) {
        dfs_bucket_unlock(bucket);
        memcpy(out, fetch->bytes + (off - fetch->off), len);
        dfs_bucket_lock(bucket);
    }
    fetch->file->swept |= err == -ESTALE && !fetch->file->names;
    fetch->waiters--;
    free_if_unused(bucket, fetch);
    return err ? err : (ssize_t)len;
}

ssize_t dfs_fetchers_read(struct dfs_bucket *bucket, void *out, size_t len, struct dfs_bucket_file *file,
                          const char *path, uint64_t off)
{
    ssize_t got = 0;
    while (!got) {
        got = (ssize_t)dfs_cache_read(bucket->cache, out, len, file->id, off);
        dfs_bucket_lock(bucket);
        if (bucket->given_up) {
            got = got ? got : -ECANCELED;
        } else if (got) {
            read_ahead(bucket, file, path, off);
        } else if (file->swept && !file->names) { /* Each try would cost a GET and a LIST. */
            got = -ESTALE;
        } else if (!dfs_cache_has(bucket->cache, file->id, off)) { /* A fetch may have ended just now. */
            struct dfs_block_fetch *fetch = order(bucket, file, off, BLOCK_LEN);
            read_ahead(bucket, file, path, off);
            got = fetch ? await(bucket, out, len, fetch, off) : -ENOMEM;
        }
        bucket->stale_reads += got == -ESTALE;
        dfs_bucket_unlock(bucket);
    }
    return got;
}

void dfs_fetchers_stop(struct dfs_bucket *bucket)
{
    struct dfs_fetchers *fetchers = &bucket->fetchers;
    for (unsigned i = 0; i < fetchers->thread_count; i++)
        pthread_join(fetchers->threads[i], NULL);
    while (fetchers->fetches)
        unlist(bucket, fetchers->fetches);
}
