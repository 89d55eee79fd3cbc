#include "crypto/gpu_queue.h"

#include "crypto/memory.h"

#include <signal.h>
#include <stdlib.h>

struct dfs_gpu_feeder {
    struct dfs_gpu *gpu;
    pthread_t thread;
    bool started, dismissed;
    struct dfs_gpu_piece piece;

    /* Under the lock: the work whose piece the device has, or may still have after a failure. Its owner takes
     * the piece back from a retired GPU by clearing this. */
    struct dfs_gpu_work *on_device;
};

int dfs_gpu_start_thread(pthread_t *thread, void *(*run)(void *arg), void *arg)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int err = -pthread_create(thread, NULL, run, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!err)
        pthread_setname_np(*thread, "dynafs-gpu");
    return err;
}

static void end_parts(struct dfs_gpu_work *work, size_t count)
{
    struct dfs_gpu *gpu = work->gpu;
    work->ended += count;
    if (!count || work->ended < work->count)
        return;
    gpu->users--;
    gpu->last_used_ns = dfs_gpu_now(gpu);
    pthread_cond_broadcast(&gpu->for_callers);
}

/* Called and returns with the lock held. While the piece is on the host, the work's owner waits for it
 * without a limit, since nothing there can hang. */
static void feed(struct dfs_gpu_feeder *feeder, struct dfs_gpu_work *work)
{
    struct dfs_gpu *gpu = feeder->gpu;
    struct dfs_gpu_piece *piece = &feeder->piece;
    dfs_gpu_piece_plan(piece, work);
    if (work->taken == work->count)
        TAILQ_REMOVE(&gpu->queue, work, link);
    pthread_mutex_unlock(&gpu->lock);
    dfs_gpu_piece_prepare(piece, work);
    pthread_mutex_lock(&gpu->lock);

    if (!gpu->retired) {
        feeder->on_device = work;
        dfs_gpu_enter_driver(gpu, piece->stream, DFS_GPU_PIECE_LIMIT_MS);
        const char *failure = dfs_gpu_piece_run(piece);
        dfs_gpu_leave_driver(gpu, piece->stream);
        if (failure)
            dfs_gpu_retire_as(gpu, DFS_GPU_FAILED, failure);
        if (failure || !feeder->on_device)
            return;
        feeder->on_device = NULL;
    }

    pthread_mutex_unlock(&gpu->lock);
    dfs_gpu_piece_deliver(piece, work);
    dfs_gpu_piece_wipe(piece);
    pthread_mutex_lock(&gpu->lock);
    end_parts(work, piece->count);
}

static void *feeder_main(void *arg)
{
    struct dfs_gpu_feeder *feeder = arg;
    struct dfs_gpu *gpu = feeder->gpu;
    pthread_mutex_lock(&gpu->lock);
    while (!feeder->dismissed && !gpu->retired) {
        struct dfs_gpu_work *work = TAILQ_FIRST(&gpu->queue);
        while (work && work->streams && !(work->streams >> feeder->piece.stream & 1))
            work = TAILQ_NEXT(work, link);
        if (work)
            feed(feeder, work);
        else
            pthread_cond_wait(&gpu->for_feeders, &gpu->lock);
    }
    pthread_mutex_unlock(&gpu->lock);
    return NULL;
}

void dfs_gpu_submit(struct dfs_gpu_work *work)
{
    struct dfs_gpu *gpu = work->gpu;
    pthread_mutex_lock(&gpu->lock);
    bool taken_on = work->count && gpu->feeders && !gpu->retired;
    work->taken = work->ended = taken_on ? 0 : work->count;
    if (taken_on) {
        gpu->users++;
        TAILQ_INSERT_TAIL(&gpu->queue, work, link);
        if (work->count == 1 && !work->streams)
            pthread_cond_signal(&gpu->for_feeders);
        else
            pthread_cond_broadcast(&gpu->for_feeders);
    }
    pthread_mutex_unlock(&gpu->lock);
}

/* Ends the parts that a retired GPU has not begun, and those that it has not handed back. */
static void take_back(struct dfs_gpu_work *work)
{
    struct dfs_gpu *gpu = work->gpu;
    if (work->taken < work->count) {
        TAILQ_REMOVE(&gpu->queue, work, link);
        end_parts(work, work->count - work->taken);
        work->taken = work->count;
    }
    for (size_t i = 0; gpu->feeders && i < DFS_DEVICE_STREAMS; i++) {
        struct dfs_gpu_feeder *feeder = &gpu->feeders[i];
        if (feeder->on_device != work)
            continue;
        feeder->on_device = NULL;
        dfs_gpu_piece_take_back(&feeder->piece);
        end_parts(work, feeder->piece.count);
    }
}

uint64_t dfs_gpu_await(struct dfs_gpu_work *work)
{
    struct dfs_gpu *gpu = work->gpu;
    uint64_t start = dfs_gpu_now(gpu);
    pthread_mutex_lock(&gpu->lock);
    for (;;) {
        if (gpu->retired)
            take_back(work);
        if (work->ended == work->count)
            break;
        dfs_gpu_wait(gpu, &gpu->for_callers);
    }
    pthread_mutex_unlock(&gpu->lock);
    return dfs_gpu_now(gpu) - start;
}

static const char *set_up_stream(struct dfs_gpu_piece *piece)
{
    struct dfs_device *device = piece->device;
    void *mapped, *buffer;
    piece->host = dfs_memory_map(sizeof *piece->host);
    if (!piece->host)
        return "out of memory";
    const char *failure = device->ops->pin(device, &mapped, piece->host, sizeof *piece->host);
    if (failure)
        return failure;
    piece->mapped = mapped;
    failure = device->ops->alloc(device, &buffer, DFS_GPU_DEVICE_BUFFER_LEN);
    if (failure)
        return failure;
    piece->buffer = buffer;
    failure = device->ops->clear(device, piece->stream, buffer, DFS_GPU_DEVICE_BUFFER_LEN);
    return failure ? failure : device->ops->drain(device, piece->stream);
}

static void tear_down_stream(const struct dfs_gpu_piece *piece)
{
    struct dfs_device *device = piece->device;
    if (piece->buffer) {
        device->ops->drain(device, piece->stream);
        device->ops->release(device, piece->buffer);
    }
    if (piece->mapped)
        device->ops->unpin(device, piece->host);
    if (piece->host)
        dfs_memory_unmap(piece->host, sizeof *piece->host);
}

void dfs_gpu_feeders_start(struct dfs_gpu *gpu)
{
    struct dfs_gpu_feeder *feeders = calloc(DFS_DEVICE_STREAMS, sizeof *feeders);
    const char *failure = feeders ? NULL : "out of memory";
    dfs_gpu_enter_driver(gpu, DFS_GPU_KEEPER, DFS_GPU_OPEN_LIMIT_MS);
    for (unsigned stream = 0; !failure && stream < DFS_DEVICE_STREAMS; stream++) {
        struct dfs_gpu_feeder *feeder = &feeders[stream];
        feeder->gpu = gpu;
        feeder->piece.device = gpu->device;
        feeder->piece.stream = stream;
        failure = set_up_stream(&feeder->piece);
        feeder->started = !failure && !dfs_gpu_start_thread(&feeder->thread, feeder_main, feeder);
        if (!failure && !feeder->started)
            failure = "a thread could not be started";
    }
    dfs_gpu_leave_driver(gpu, DFS_GPU_KEEPER);
    gpu->feeders = feeders;
    if (failure)
        dfs_gpu_retire_as(gpu, DFS_GPU_FAILED, failure);
}

void dfs_gpu_feeders_stop(struct dfs_gpu *gpu)
{
    struct dfs_gpu_feeder *feeders = gpu->feeders;
    if (!feeders)
        return;
    /* A caller takes its piece back from a failed GPU by way of the feeder that has it. So the feeders stay
     * until no caller has work left. */
    while (gpu->users)
        pthread_cond_wait(&gpu->for_callers, &gpu->lock);
    gpu->feeders = NULL;
    for (size_t i = 0; i < DFS_DEVICE_STREAMS; i++)
        feeders[i].dismissed = true;
    pthread_cond_broadcast(&gpu->for_feeders);
    pthread_mutex_unlock(&gpu->lock);
    for (size_t i = 0; i < DFS_DEVICE_STREAMS; i++)
        if (feeders[i].started)
            pthread_join(feeders[i].thread, NULL);
    pthread_mutex_lock(&gpu->lock);

    dfs_gpu_enter_driver(gpu, DFS_GPU_KEEPER, DFS_GPU_OPEN_LIMIT_MS);
    for (size_t i = 0; i < DFS_DEVICE_STREAMS; i++)
        tear_down_stream(&feeders[i].piece);
    dfs_gpu_leave_driver(gpu, DFS_GPU_KEEPER);
    free(feeders);
}
