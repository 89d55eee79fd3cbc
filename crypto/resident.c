#include "crypto/resident.h"

#include "crypto/gpu_work.h"
#include "crypto/memory.h"
#include "crypto/seam.h"
#include "kernels/bytes.h"

#include <errno.h>
#include <time.h>

/* With this much data there is no lack of warps, so tiles can be larger than a piece's. */
enum { MAX_TILE_SHIFT = 14, CONTROL_LEN = sizeof(struct dfs_gpu_control) };

static const struct {
    const char *name;
    bool layered, enveloped;
    enum dfs_paper_id paper;
} works[DFS_RESIDENT_COUNT] = {
    [DFS_RESIDENT_COPY] = {.name = "copy"},
    [DFS_RESIDENT_LINK] = {.name = "link"},
    [DFS_RESIDENT_MEAA] = {"meaa", true, false, DFS_PAPER_MEAA},
    [DFS_RESIDENT_ORSCA] = {"orsca", true, false, DFS_PAPER_ORSCA},
    [DFS_RESIDENT_PLBC] = {"plbc", true, false, DFS_PAPER_PLBC},
    [DFS_RESIDENT_GCM] = {"aes-256-gcm", .enveloped = true},
    [DFS_RESIDENT_MEAA_GCM] = {"meaa+gcm", true, true, DFS_PAPER_MEAA},
    [DFS_RESIDENT_ORSCA_GCM] = {"orsca+gcm", true, true, DFS_PAPER_ORSCA},
    [DFS_RESIDENT_PLBC_GCM] = {"plbc+gcm", true, true, DFS_PAPER_PLBC},
};

struct trial {
    struct dfs_device *device;
    enum dfs_resident_work work;
    unsigned streams[2];
    uint8_t *host; /* Pinned: the input, the output and the control. */
    struct dfs_gpu_piece piece;
};

const char *dfs_resident_name(enum dfs_resident_work work)
{
    return works[work].name;
}

static const char *queue_run(const struct trial *trial, void *device_in)
{
    struct dfs_device *device = trial->device;
    struct dfs_gpu_job job = trial->piece.job;
    if (trial->work == DFS_RESIDENT_COPY)
        return device->ops->copy(device, trial->streams[0], job.out, job.in, job.len);
    if (trial->work == DFS_RESIDENT_LINK) {
        const char *failure = device->ops->copy(device, trial->streams[0], device_in, trial->host, job.len);
        return failure
                   ? failure
                   : device->ops->copy(device, trial->streams[1], trial->host + job.len, job.out, job.len);
    }
    const char *failure = NULL;
    for (size_t k = 0; !failure && k < trial->piece.kernel_count; k++, job.in = job.out) {
        enum dfs_gpu_kernel kernel = trial->piece.kernels[k];
        failure = device->ops->launch(device, trial->streams[0], kernel, dfs_gpu_blocks(&job, kernel), &job);
    }
    return failure;
}

static bool run_and_drain(const struct trial *trial, void *device_in, unsigned repeats)
{
    bool sound = true;
    for (unsigned i = 0; sound && i < repeats; i++)
        sound = !queue_run(trial, device_in);
    for (size_t i = 0; i < DFS_COUNT(trial->streams); i++)
        sound = !trial->device->ops->drain(trial->device, trial->streams[i]) && sound;
    return sound;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* `memory` is the device's: the output, the input, the control and the sums. Random bytes stand in for data,
 * keys and tables, since any bytes make a kernel do the same work. */
static int time_in(struct trial *trial, double *seconds, uint8_t *memory, size_t padded_len, unsigned repeats)
{
    struct dfs_device *device = trial->device;
    uint8_t *in = memory + padded_len, *control = in + padded_len;
    struct dfs_gpu_job *job = &trial->piece.job;
    job->out = memory;
    job->in = in;
    job->keys = (void *)control;
    job->tables = control + offsetof(struct dfs_gpu_control, tables);
    job->sums = (void *)(control + CONTROL_LEN);
    for (size_t off = 0; off < padded_len + CONTROL_LEN; off += DFS_WORD_LEN)
        dfs_store64(trial->host + off, dfs_splitmix(off));
    bool sound = !device->ops->clear(device, trial->streams[0], memory, padded_len) &&
                 !device->ops->copy(device, trial->streams[0], in, trial->host, padded_len + CONTROL_LEN);
    sound = run_and_drain(trial, in, 0) && sound && run_and_drain(trial, in, 1);
    double start = now();
    sound = sound && run_and_drain(trial, in, repeats);
    *seconds = (now() - start) / repeats;
    return sound ? 0 : -EIO;
}

int dfs_resident_time(struct dfs_engine *engine, double *seconds, enum dfs_resident_work work, size_t len,
                      uint32_t chunk_size, unsigned repeats)
{
    struct dfs_gpu *gpu = dfs_engine_gpu(engine);
    if (!gpu)
        return -ENODEV;
    if (!len || !repeats)
        return -EINVAL;
    unsigned chunk_shift = __builtin_ctz(chunk_size), tile_shift = dfs_min(chunk_shift, MAX_TILE_SHIFT);
    struct trial trial = {dfs_gpu_device(gpu), work,
                          .piece.job = {.len = len, .chunk_shift = chunk_shift, .tile_shift = tile_shift}};
    dfs_gpu_choose_kernels(&trial.piece, works[work].layered ? &works[work].paper : NULL,
                           works[work].enveloped);
    size_t tiles = dfs_gpu_tiles(&trial.piece.job), padded_len = tiles << tile_shift;
    size_t host_len = 2 * padded_len + CONTROL_LEN;
    trial.host = dfs_memory_map(host_len);
    if (!trial.host)
        return -ENOMEM;

    int err = -ENOMEM;
    void *memory;
    if (dfs_gpu_pin(gpu, trial.host, host_len) &&
        !trial.device->ops->alloc(trial.device, &memory, host_len + tiles * sizeof(struct dfs_gpu_sums))) {
        dfs_gpu_take_streams(gpu, trial.streams, DFS_COUNT(trial.streams));
        err = time_in(&trial, seconds, memory, padded_len, repeats);
        dfs_gpu_return_streams(gpu, trial.streams, DFS_COUNT(trial.streams));
        trial.device->ops->release(trial.device, memory);
    }
    dfs_gpu_unpin(gpu, trial.host);
    dfs_memory_unmap(trial.host, host_len);
    return err;
}
