/* Any thread may work on the bins: a sealer, a writer that finds the buffer full, or a commit. */
#include "fs/file/buffer.h"
#include "fs/base/interrupt.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/file/bin.h"

enum {
    MAX_SEALERS = 4,
    SMALL_WRITE = 128 << 10, /* Up to here, copying under the lock costs less than a lot of its own. */
    NO_ROOM = 1,
};

/* The filesystem's lock guards all. */
struct dfs_write_buffer {
    pthread_t sealers[MAX_SEALERS];
    unsigned sealer_count;
    bool stopping, paused;
    bool failing; /* The last try failed, so sealers leave the next to a commit. */
    struct dfs_bin *oldest, *youngest;
    uint64_t bins_made;
    size_t bin_count, lot_count, len;
    pthread_cond_t work, progress;
};

static void wake_all(struct dfs_write_buffer *buffer)
{
    pthread_cond_signal(&buffer->work);
    pthread_cond_broadcast(&buffer->progress);
}

static void close_youngest(struct dfs_write_buffer *buffer)
{
    if (buffer->youngest && buffer->youngest->state == DFS_BIN_FILLING)
        buffer->youngest->state = DFS_BIN_CLOSED;
}

static void remove_oldest(struct dfs_fs *fs)
{
    struct dfs_write_buffer *buffer = fs->files->buffer;
    struct dfs_bin *bin = buffer->oldest;
    buffer->oldest = bin->next;
    if (!buffer->oldest)
        buffer->youngest = NULL;
    buffer->bin_count--;
    buffer->lot_count -= bin->count;
    buffer->len -= bin->used;
    dfs_bin_free(fs, bin);
}

static bool continues_unappended(const struct dfs_write_buffer *buffer, const struct dfs_bin *bin)
{
    for (const struct dfs_bin *older = buffer->oldest; older != bin; older = older->next) {
        if (older->state == DFS_BIN_EMITTING && older->lots[older->count - 1].node == bin->lots[0].node)
            return true;
    }
    return false;
}

/* Seals and appends a bin, without the lock meanwhile. Several bins may be sealed at once. But if this one
 * continues the file of an older bin, it waits for that to be appended first, so that the file lies in order
 * on the disk. */
static int emit(struct dfs_fs *fs, struct dfs_bin *bin)
{
    struct dfs_write_buffer *buffer = fs->files->buffer;
    bin->state = DFS_BIN_EMITTING;
    dfs_bin_prepare(bin, fs);
    pthread_mutex_unlock(&fs->lock);
    int err = dfs_emit_seal(&bin->emission);
    pthread_mutex_lock(&fs->lock);
    while (!err && continues_unappended(buffer, bin))
        pthread_cond_wait(&buffer->progress, &fs->lock);
    pthread_mutex_unlock(&fs->lock);
    if (!err)
        err = dfs_emit_append(&bin->emission, DFS_WRITER);
    if (err)
        dfs_emit_end(&bin->emission);
    pthread_mutex_lock(&fs->lock);
    bin->state = err ? DFS_BIN_CLOSED : DFS_BIN_APPENDED;
    return err;
}

static int record_oldest(struct dfs_fs *fs)
{
    struct dfs_bin *bin = fs->files->buffer->oldest;
    bin->state = DFS_BIN_RECORDING;
    pthread_mutex_unlock(&fs->lock);
    int err = dfs_bin_record(bin, fs);
    pthread_mutex_lock(&fs->lock);
    if (err)
        bin->state = err == -ERESTART ? DFS_BIN_CLOSED : DFS_BIN_APPENDED;
    else
        remove_oldest(fs);
    return err == -ERESTART ? 0 : err;
}

static struct dfs_bin *next_to_work_on(const struct dfs_write_buffer *buffer)
{
    struct dfs_bin *bin = buffer->oldest;
    if (bin && bin->state == DFS_BIN_APPENDED)
        return bin;
    while (bin && (bin->state != DFS_BIN_CLOSED || bin->copiers))
        bin = bin->next;
    return bin;
}

/* Takes a bin one state further. It drops the lock meanwhile. */
static int work_on(struct dfs_fs *fs, struct dfs_bin *bin)
{
    struct dfs_write_buffer *buffer = fs->files->buffer;
    int err = bin->state == DFS_BIN_APPENDED ? record_oldest(fs) : emit(fs, bin);
    buffer->failing = err != 0;
    pthread_cond_broadcast(&buffer->progress);
    return err;
}

static void *run_sealer(void *context)
{
    struct dfs_fs *fs = context;
    struct dfs_write_buffer *buffer = fs->files->buffer;
    pthread_mutex_lock(&fs->lock);
    while (!buffer->stopping) {
        struct dfs_bin *bin = buffer->failing ? NULL : next_to_work_on(buffer);
        if (bin)
            work_on(fs, bin);
        else
            pthread_cond_wait(&buffer->work, &fs->lock);
    }
    pthread_mutex_unlock(&fs->lock);
    return NULL;
}

/* Under the lock. */
static int have_sealers(struct dfs_fs *fs, unsigned threads)
{
    struct dfs_write_buffer *buffer = fs->files->buffer;
    int err = 0;
    while (!err && buffer->sealer_count < dfs_min(threads, MAX_SEALERS)) {
        err = -pthread_create(&buffer->sealers[buffer->sealer_count], NULL, run_sealer, fs);
        buffer->sealer_count += !err;
    }
    return err;
}

/* Under the lock. Returns once the bins up to that number are gone. */
static int drain_to(struct dfs_fs *fs, uint64_t number)
{
    struct dfs_write_buffer *buffer = fs->files->buffer;
    if (buffer->youngest && buffer->youngest->number <= number)
        close_youngest(buffer);
    int err = 0;
    while (!err && buffer->oldest && buffer->oldest->number <= number) {
        struct dfs_bin *bin = next_to_work_on(buffer);
        if (bin)
            err = work_on(fs, bin);
        else
            pthread_cond_wait(&buffer->progress, &fs->lock);
    }
    if (!err && next_to_work_on(buffer))
        pthread_cond_signal(&buffer->work);
    return err;
}

int dfs_files_drain(struct dfs_fs *fs)
{
    pthread_mutex_lock(&fs->lock);
    int err = drain_to(fs, fs->files->buffer->bins_made);
    pthread_mutex_unlock(&fs->lock);
    return err;
}

int dfs_files_pause(struct dfs_fs *fs)
{
    pthread_mutex_lock(&fs->lock);
    fs->files->buffer->paused = true;
    pthread_mutex_unlock(&fs->lock);
    return dfs_files_drain(fs);
}

void dfs_files_resume(struct dfs_fs *fs)
{
    pthread_mutex_lock(&fs->lock);
    fs->files->buffer->paused = false;
    pthread_cond_broadcast(&fs->files->buffer->progress);
    pthread_mutex_unlock(&fs->lock);
}

int dfs_buffer_settle(struct dfs_fs *fs, uint64_t ino)
{
    struct dfs_node *node;
    int err = dfs_fs_enter(fs, DFS_TO_READ);
    bool buffered = !err && !(err = dfs_node_get(&node, fs, ino)) && node->buffered;
    err = dfs_fs_leave(fs, err);
    return buffered ? dfs_files_drain(fs) : err;
}

/* Returns NO_ROOM if the buffer is full. It holds two bins for each sealer, one in hand and one waiting, and
 * two besides. More would only fall out of the processor's cache. The lots are limited too, because the
 * commit that empties the buffer must have room for the pages that they change. */
static int add_bin(struct dfs_bin **added, struct dfs_fs *fs, uint64_t limit)
{
    struct dfs_write_buffer *buffer = fs->files->buffer;
    close_youngest(buffer);
    /* A sealer sleeps while a GPU has its job, so it takes more sealers to keep a GPU busy. If they cannot be
     * started, writing is only slower. */
    if (buffer->sealer_count && dfs_engine_has_gpu(fs->engine))
        have_sealers(fs, DFS_GPU_JOBS);
    if (buffer->oldest)
        pthread_cond_signal(&buffer->work);
    if (buffer->bin_count >= 2 * buffer->sealer_count + 2 || buffer->lot_count > dfs_fs_batch_limit(fs))
        return NO_ROOM;
    struct dfs_bin *bin = dfs_bin_new(fs, dfs_min(dfs_engine_job_len(fs->engine), limit / 4));
    if (!bin)
        return -ENOMEM;
    bin->number = ++buffer->bins_made;
    *(buffer->youngest ? &buffer->youngest->next : &buffer->oldest) = bin;
    *added = buffer->youngest = bin;
    buffer->bin_count++;
    return 0;
}

/* The lot is in the youngest bin. */
static int find_lot(struct dfs_lot **lot, struct dfs_fs *fs, const struct dfs_buffered_write *write,
                    uint64_t limit)
{
    struct dfs_write_buffer *buffer = fs->files->buffer;
    struct dfs_node *node;
    int err = buffer->paused || (buffer->oldest && buffer->len + write->len > limit)
                  ? NO_ROOM
                  : dfs_node_get(&node, fs, write->ino);
    if (err)
        return err;
    struct dfs_bin *bin =
        buffer->youngest && buffer->youngest->state == DFS_BIN_FILLING ? buffer->youngest : NULL;
    size_t used = bin ? bin->used : 0;
    *lot = bin && write->len <= SMALL_WRITE ? dfs_bin_reuse(bin, node, write->first, write->len) : NULL;
    if (!*lot && !(bin && dfs_bin_fits(bin, write->len) && bin->count < dfs_fs_batch_limit(fs))) {
        if ((err = add_bin(&bin, fs, limit)))
            return err;
        used = 0;
    }
    if (!*lot) {
        *lot = dfs_bin_add(bin, node, write->first, write->len);
        buffer->lot_count++;
    }
    buffer->len += bin->used - used;
    return 0;
}

static int make_way(struct dfs_fs *fs)
{
    struct dfs_write_buffer *buffer = fs->files->buffer;
    pthread_mutex_lock(&fs->lock);
    while (buffer->paused)
        pthread_cond_wait(&buffer->progress, &fs->lock);
    int err = buffer->oldest ? drain_to(fs, buffer->oldest->number) : 0;
    pthread_mutex_unlock(&fs->lock);
    return err;
}

int dfs_buffer_put(struct dfs_fs *fs, const struct dfs_buffered_write *write)
{
    struct dfs_write_buffer *buffer = fs->files->buffer;
    uint64_t limit = dfs_ledger_room(fs->ledger).buffer;
    if (write->len > limit)
        return -E2BIG;
    struct dfs_lot *lot;
    for (;;) {
        int result = dfs_fs_enter(fs, DFS_TO_TIDY);
        if (!result && !dfs_interrupt_begin_change())
            result = -EINTR;
        if (!result && !(result = find_lot(&lot, fs, write, limit)))
            break;
        dfs_interrupt_end_change(false);
        if (dfs_fs_leave(fs, result) < 0 || (result = make_way(fs)))
            return result;
    }
    struct dfs_bin *bin = buffer->youngest;
    size_t at = (write->first - lot->first) * lot->node->inode.chunk_size;
    int err = 0;
    if (write->len <= SMALL_WRITE || dfs_interrupt_guards_changes()) {
        memcpy(lot->bytes + at, write->data, write->len);
    } else {
        bin->copiers++;
        dfs_fs_leave(fs, 0);
        memcpy(lot->bytes, write->data, write->len);
        err = dfs_fs_enter(fs, DFS_TO_TIDY);
        bin->copiers--;
    }
    /* An error here means that the volume has failed for good. It will never store this lot, so the lot need
     * not be taken back. */
    lot->len = dfs_max(lot->len, at + write->len);
    if (!err) {
        lot->growth += write->growth;
        lot->node->inode.promised += write->growth;
        bin->claim.len += write->claim.len;
        bin->claim.growth += write->claim.growth;
        write->accept(write->context, lot->node, &bin->claim);
    }
    if (bin->state == DFS_BIN_FILLING && bin->used == bin->area->len && lot->len == lot->capacity)
        bin->state = DFS_BIN_CLOSED;
    if (bin->state == DFS_BIN_CLOSED)
        wake_all(buffer);
    return dfs_fs_leave(fs, err);
}

void dfs_buffer_find(struct iovec *chunks, struct dfs_fs *fs, const struct dfs_node *node, uint64_t first,
                     uint64_t last)
{
    memset(chunks, 0, (last - first + 1) * sizeof *chunks);
    for (const struct dfs_bin *bin = fs->files->buffer->oldest; bin; bin = bin->next)
        dfs_bin_find(chunks, bin, node, first, last);
}

void dfs_buffer_cut(struct dfs_fs *fs, struct dfs_node *node, uint64_t first)
{
    for (struct dfs_bin *bin = fs->files->buffer->oldest; bin && node->buffered; bin = bin->next)
        dfs_bin_cut(bin, node, first);
}

int dfs_buffer_new(struct dfs_fs *fs)
{
    struct dfs_write_buffer *buffer = fs->files->buffer = calloc(1, sizeof *buffer);
    if (!buffer)
        return -ENOMEM;
    pthread_cond_init(&buffer->work, NULL);
    pthread_cond_init(&buffer->progress, NULL);
    return 0;
}

int dfs_buffer_start(struct dfs_fs *fs, unsigned threads)
{
    pthread_mutex_lock(&fs->lock);
    int err = have_sealers(fs, threads);
    pthread_mutex_unlock(&fs->lock);
    return err;
}

void dfs_buffer_free(struct dfs_fs *fs)
{
    struct dfs_write_buffer *buffer = fs->files->buffer;
    if (!buffer)
        return;
    pthread_mutex_lock(&fs->lock);
    buffer->stopping = true;
    pthread_cond_broadcast(&buffer->work);
    pthread_mutex_unlock(&fs->lock);
    for (unsigned i = 0; i < buffer->sealer_count; i++)
        pthread_join(buffer->sealers[i], NULL);
    while (buffer->oldest)
        remove_oldest(fs);
    pthread_cond_destroy(&buffer->work);
    pthread_cond_destroy(&buffer->progress);
    free(buffer);
}
