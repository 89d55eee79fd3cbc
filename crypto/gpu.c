#include "crypto/gpu.h"

#include "crypto/memory.h"
#include "kernels/bytes.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>

/* With this many pieces under way, one is always on each direction of the link. */
enum { PIPELINE_DEPTH = 4, DEVICE_ALIGN = 256 };

/* A stream's pinned memory. Its device memory holds a piece's control, then its data. */
struct host_buffers {
    uint8_t staging[DFS_GPU_PIECE_LEN];
    struct dfs_gpu_control control;
    struct dfs_gpu_sums sums[DFS_GPU_PIECE_TILES];
};

enum { DEVICE_BUFFER_LEN = sizeof(struct dfs_gpu_control) + DEVICE_ALIGN + DFS_GPU_PIECE_LEN };

struct pinned {
    LIST_ENTRY(pinned) link;
    uintptr_t start, end;
};

struct dfs_gpu {
    struct dfs_device *device;
    struct host_buffers *host, *mapped; /* One for each stream, at the host's address and at the device's. */
    void *buffers[DFS_DEVICE_STREAMS];
    const char *_Atomic failure;

    pthread_mutex_t lock;
    pthread_cond_t returned;
    unsigned taken, waiting;    /* Under the lock: a bit for each stream, and the threads that want one. */
    LIST_HEAD(, pinned) pinned; /* Under the lock. */
};

static const char *set_up_streams(struct dfs_gpu *gpu)
{
    struct dfs_device *device = gpu->device;
    gpu->host = dfs_memory_map(DFS_DEVICE_STREAMS * sizeof *gpu->host);
    if (!gpu->host)
        return "out of memory";
    void *mapped;
    const char *failure =
        device->ops->pin(device, &mapped, gpu->host, DFS_DEVICE_STREAMS * sizeof *gpu->host);
    if (!failure)
        gpu->mapped = mapped;
    for (unsigned stream = 0; !failure && stream < DFS_DEVICE_STREAMS; stream++) {
        void *buffer;
        failure = device->ops->alloc(device, &buffer, DEVICE_BUFFER_LEN);
        if (failure)
            break;
        gpu->buffers[stream] = buffer;
        failure = device->ops->clear(device, stream, buffer, DEVICE_BUFFER_LEN);
        if (!failure)
            failure = device->ops->drain(device, stream);
    }
    return failure;
}

const char *dfs_gpu_new(struct dfs_gpu **gpu, struct dfs_device *device)
{
    struct dfs_gpu *made = calloc(1, sizeof *made);
    if (!made) {
        device->ops->close(device);
        return "out of memory";
    }
    made->device = device;
    pthread_mutex_init(&made->lock, NULL);
    pthread_cond_init(&made->returned, NULL);
    const char *failure = set_up_streams(made);
    if (failure)
        dfs_gpu_free(made);
    else
        *gpu = made;
    return failure;
}

void dfs_gpu_free(struct dfs_gpu *gpu)
{
    if (!gpu)
        return;
    struct dfs_device *device = gpu->device;
    for (unsigned stream = 0; stream < DFS_DEVICE_STREAMS && gpu->buffers[stream]; stream++) {
        device->ops->drain(device, stream);
        device->ops->release(device, gpu->buffers[stream]);
    }
    if (gpu->mapped)
        device->ops->unpin(device, gpu->host);
    if (gpu->host)
        dfs_memory_unmap(gpu->host, DFS_DEVICE_STREAMS * sizeof *gpu->host);
    device->ops->close(device);
    pthread_cond_destroy(&gpu->returned);
    pthread_mutex_destroy(&gpu->lock);
    free(gpu);
}

struct dfs_device *dfs_gpu_device(struct dfs_gpu *gpu)
{
    return gpu->device;
}

const char *dfs_gpu_failure(struct dfs_gpu *gpu)
{
    return gpu->failure;
}

void dfs_gpu_retire(struct dfs_gpu *gpu, const char *reason)
{
    const char *none = NULL;
    atomic_compare_exchange_strong(&gpu->failure, &none, reason);
}

bool dfs_gpu_pin(struct dfs_gpu *gpu, void *memory, size_t len)
{
    struct pinned *range = malloc(sizeof *range);
    void *mapped;
    if (!range || gpu->failure || gpu->device->ops->pin(gpu->device, &mapped, memory, len)) {
        free(range);
        return false;
    }
    *range = (struct pinned){.start = (uintptr_t)memory, .end = (uintptr_t)memory + len};
    pthread_mutex_lock(&gpu->lock);
    LIST_INSERT_HEAD(&gpu->pinned, range, link);
    pthread_mutex_unlock(&gpu->lock);
    return true;
}

/* The lock must be held. */
static struct pinned *find_pinned(struct dfs_gpu *gpu, const void *memory, size_t len)
{
    struct pinned *range = LIST_FIRST(&gpu->pinned);
    while (range && ((uintptr_t)memory < range->start || (uintptr_t)memory + len > range->end))
        range = LIST_NEXT(range, link);
    return range;
}

void dfs_gpu_unpin(struct dfs_gpu *gpu, void *memory)
{
    pthread_mutex_lock(&gpu->lock);
    struct pinned *range = find_pinned(gpu, memory, 1);
    if (range)
        LIST_REMOVE(range, link);
    pthread_mutex_unlock(&gpu->lock);
    if (range)
        gpu->device->ops->unpin(gpu->device, memory);
    free(range);
}

/* The lock must be held for these three. */
static unsigned count_free(const struct dfs_gpu *gpu)
{
    return DFS_DEVICE_STREAMS - __builtin_popcount(gpu->taken);
}

static void wait_for_free(struct dfs_gpu *gpu, unsigned count)
{
    gpu->waiting++;
    while (count_free(gpu) < count)
        pthread_cond_wait(&gpu->returned, &gpu->lock);
    gpu->waiting--;
}

static void take_free(struct dfs_gpu *gpu, unsigned *streams, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        streams[i] = __builtin_ctz(~gpu->taken);
        gpu->taken |= 1U << streams[i];
    }
}

void dfs_gpu_take_streams(struct dfs_gpu *gpu, unsigned *streams, unsigned count)
{
    pthread_mutex_lock(&gpu->lock);
    wait_for_free(gpu, count);
    take_free(gpu, streams, count);
    pthread_mutex_unlock(&gpu->lock);
}

void dfs_gpu_return_streams(struct dfs_gpu *gpu, const unsigned *streams, unsigned count)
{
    pthread_mutex_lock(&gpu->lock);
    for (unsigned i = 0; i < count; i++)
        gpu->taken &= ~(1U << streams[i]);
    pthread_cond_broadcast(&gpu->returned);
    pthread_mutex_unlock(&gpu->lock);
}

/* One caller's pieces under way, as a ring over its streams. */
struct pipeline {
    struct dfs_gpu *gpu;
    struct dfs_gpu_work *work;
    bool stage_in, stage_out;
    unsigned depth, streams[PIPELINE_DEPTH];
    struct dfs_gpu_piece pieces[PIPELINE_DEPTH];
};

static void pipeline_begin(struct pipeline *pipeline, bool patient)
{
    struct dfs_gpu *gpu = pipeline->gpu;
    const struct dfs_gpu_work *work = pipeline->work;
    pthread_mutex_lock(&gpu->lock);
    if (patient)
        wait_for_free(gpu, 1);
    unsigned wanted = gpu->waiting ? 1 : dfs_min(PIPELINE_DEPTH, dfs_div_up(work->len, DFS_GPU_PIECE_LEN));
    pipeline->depth = dfs_min(wanted, count_free(gpu));
    take_free(gpu, pipeline->streams, pipeline->depth);
    pipeline->stage_in = !find_pinned(gpu, work->in, work->len);
    /* A copy that fails halfway must not destroy the input. */
    pipeline->stage_out = work->out == work->in || !find_pinned(gpu, work->out, work->len);
    pthread_mutex_unlock(&gpu->lock);
}

static size_t control_len(const struct dfs_gpu_piece *piece)
{
    return offsetof(struct dfs_gpu_control, tables) + piece->tables_len;
}

/* Queues a piece. The wipe comes after the mark, so that nobody waits for it, and is tried even after a
 * failure. */
static const char *queue_piece(const struct pipeline *pipeline, unsigned stream, struct dfs_gpu_piece *piece)
{
    struct dfs_gpu *gpu = pipeline->gpu;
    struct dfs_device *device = gpu->device;
    const struct dfs_gpu_work *work = pipeline->work;
    struct dfs_gpu_job *job = &piece->job;
    uint8_t *buffer = gpu->buffers[stream];
    size_t data_off = dfs_div_up(control_len(piece), DEVICE_ALIGN) * DEVICE_ALIGN;
    job->keys = gpu->buffers[stream];
    job->tables = buffer + offsetof(struct dfs_gpu_control, tables);
    job->in = job->out = buffer + data_off;
    job->sums = gpu->mapped[stream].sums;
    job->tile_shift = DFS_GPU_TILE_SHIFT;

    if (pipeline->stage_in && work->in)
        memcpy(piece->staging, work->in + piece->off, job->len);
    const uint8_t *from = pipeline->stage_in ? piece->staging : work->in + piece->off;
    uint8_t *to = pipeline->stage_out ? piece->staging : work->out + piece->off;
    const char *failure = device->ops->copy(device, stream, buffer, piece->control, control_len(piece));
    if (!failure)
        failure = device->ops->copy(device, stream, job->out, from, job->len);
    for (size_t k = 0; !failure && k < piece->kernel_count; k++)
        failure = device->ops->launch(device, stream, piece->kernels[k],
                                      dfs_gpu_blocks(job, piece->kernels[k]), job);
    if (!failure)
        failure = device->ops->copy(device, stream, to, job->out, job->len);
    if (!failure)
        failure = device->ops->mark(device, stream);
    size_t used = data_off + dfs_div_up(job->len, DFS_GROUP_LEN) * DFS_GROUP_LEN;
    const char *unwiped = device->ops->clear(device, stream, buffer, used);
    return failure ? failure : unwiped;
}

static int start_piece(struct pipeline *pipeline, unsigned slot, size_t off)
{
    unsigned stream = pipeline->streams[slot];
    struct host_buffers *host = &pipeline->gpu->host[stream];
    struct dfs_gpu_piece *piece = &pipeline->pieces[slot];
    *piece = (struct dfs_gpu_piece){
        .off = off, .control = &host->control, .staging = host->staging, .sums = host->sums};
    piece->job.len = dfs_min(DFS_GPU_PIECE_LEN, pipeline->work->len - off);
    int err = pipeline->work->prepare(pipeline->work, piece);
    const char *failure = err ? NULL : queue_piece(pipeline, stream, piece);
    if (failure)
        dfs_gpu_retire(pipeline->gpu, failure);
    return failure ? -ENODEV : err;
}

/* Waits for a piece, delivers it unless something has already gone wrong, and wipes what it left on the host.
 */
static int end_piece(struct pipeline *pipeline, unsigned slot, int err)
{
    struct dfs_gpu *gpu = pipeline->gpu;
    struct dfs_gpu_work *work = pipeline->work;
    const struct dfs_gpu_piece *piece = &pipeline->pieces[slot];
    unsigned stream = pipeline->streams[slot];
    const char *failure = err ? NULL : gpu->device->ops->wait(gpu->device, stream);
    if (failure) {
        dfs_gpu_retire(gpu, failure);
        err = -ENODEV;
    }
    if (err)
        gpu->device->ops->drain(gpu->device, stream);
    else
        err = work->finish(work, piece);
    if (!err && pipeline->stage_out && work->out)
        memcpy(work->out + piece->off, piece->staging, piece->job.len);
    if (!err)
        work->done += piece->job.len;

    if (pipeline->stage_in || pipeline->stage_out)
        explicit_bzero(piece->staging, piece->job.len);
    explicit_bzero(piece->control, control_len(piece));
    explicit_bzero(gpu->host[stream].sums,
                   dfs_div_up(piece->job.len, 1 << DFS_GPU_TILE_SHIFT) * sizeof *piece->sums);
    return err;
}

int dfs_gpu_run(struct dfs_gpu *gpu, struct dfs_gpu_work *work, bool patient)
{
    work->done = 0;
    if (gpu->failure)
        return -ENODEV;
    if (!work->len)
        return 0;
    struct pipeline pipeline = {.gpu = gpu, .work = work};
    pipeline_begin(&pipeline, patient);
    const unsigned depth = pipeline.depth;
    if (!depth)
        return -EBUSY;

    int err = 0;
    size_t started = 0, ended = 0, off = 0;
    while (ended < started || (!err && off < work->len)) {
        if (!err && off < work->len && started - ended < depth) {
            unsigned slot = started++ % depth;
            err = start_piece(&pipeline, slot, off);
            off += pipeline.pieces[slot].job.len;
        } else {
            err = end_piece(&pipeline, ended++ % depth, err);
        }
    }
    dfs_gpu_return_streams(gpu, pipeline.streams, depth);
    return err;
}
