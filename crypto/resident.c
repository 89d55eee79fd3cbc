#include "crypto/resident.h"

#include "crypto/gpu_keeper.h"
#include "crypto/gpu_work.h"
#include "crypto/memory.h"
#include "crypto/seam.h"
#include "kernels/bytes.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>

/* With this much data there is no lack of warps, so tiles can be larger than a piece's. */
enum { MAX_TILE_SHIFT = 14, STREAMS = 2 };
enum { CONTROL_LEN = sizeof(struct dfs_gpu_keys) + DFS_GPU_PART_TABLES * DFS_GPU_TABLES_LEN };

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
    unsigned repeats;
    uint8_t *host; /* Pinned: the input, the output and the control. */
    struct dfs_gpu_launch launch;
    double seconds;
    int err;
};

const char *dfs_resident_name(enum dfs_resident_work work)
{
    return works[work].name;
}

static const char *queue_run(const struct trial *trial, void *device_in)
{
    struct dfs_device *device = trial->device;
    struct dfs_gpu_job job = trial->launch.job;
    if (trial->work == DFS_RESIDENT_COPY)
        return device->ops->copy(device, 0, job.out, job.in, job.len);
    if (trial->work == DFS_RESIDENT_LINK) {
        const char *failure = device->ops->copy(device, 0, device_in, trial->host, job.len);
        return failure ? failure : device->ops->copy(device, 1, trial->host + job.len, job.out, job.len);
    }
    const char *failure = NULL;
    for (size_t k = 0; !failure && k < trial->launch.kernel_count; k++, job.in = job.out) {
        enum dfs_gpu_kernel kernel = trial->launch.kernels[k];
        failure = device->ops->launch(device, 0, kernel, dfs_gpu_blocks(&job, kernel), &job);
    }
    return failure;
}

static bool run_and_drain(const struct trial *trial, void *device_in, unsigned repeats)
{
    bool sound = true;
    for (unsigned i = 0; sound && i < repeats; i++)
        sound = !queue_run(trial, device_in);
    for (unsigned stream = 0; stream < STREAMS; stream++)
        sound = !trial->device->ops->drain(trial->device, stream) && sound;
    return sound;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* `memory` is the device's: the output, the input, the control, the sums and the blocks' marks. Random bytes
 * stand in for data, keys and tables, since any bytes make a kernel do the same work. */
static int time_in(struct trial *trial, uint8_t *memory, size_t padded_len)
{
    struct dfs_device *device = trial->device;
    uint8_t *in = memory + padded_len, *control = in + padded_len;
    struct dfs_gpu_job *job = &trial->launch.job;
    job->out = memory;
    job->in = in;
    job->keys = (void *)control;
    job->tables = control + sizeof *job->keys;
    job->sums = (void *)(control + CONTROL_LEN);
    job->ran = (void *)(job->sums + dfs_gpu_tiles(job));
    for (size_t off = 0; off < padded_len + CONTROL_LEN; off += DFS_WORD_LEN)
        dfs_store64(trial->host + off, dfs_splitmix(off));
    bool sound = !device->ops->clear(device, 0, memory, padded_len) &&
                 !device->ops->copy(device, 0, in, trial->host, padded_len + CONTROL_LEN);
    sound = run_and_drain(trial, in, 0) && sound && run_and_drain(trial, in, 1);
    double start = now();
    sound = sound && run_and_drain(trial, in, trial->repeats);
    trial->seconds = (now() - start) / trial->repeats;
    return sound ? 0 : -EIO;
}

/* The keeper's errand. */
static void run_trial(struct dfs_device *device, void *arg)
{
    struct trial *trial = arg;
    const struct dfs_gpu_job *job = &trial->launch.job;
    size_t tiles = dfs_gpu_tiles(job), padded_len = tiles << job->tile_shift;
    size_t host_len = 2 * padded_len + CONTROL_LEN;
    size_t device_len = host_len + tiles * (sizeof *job->sums + sizeof *job->ran);
    trial->device = device;
    trial->err = -ENOMEM;
    trial->host = dfs_memory_map(host_len);
    if (!trial->host)
        return;
    void *mapped, *memory;
    if (!device->ops->pin(device, &mapped, trial->host, host_len)) {
        if (!device->ops->alloc(device, &memory, device_len)) {
            trial->err = time_in(trial, memory, padded_len);
            device->ops->release(device, memory);
        }
        device->ops->unpin(device, trial->host);
    }
    dfs_memory_unmap(trial->host, host_len);
}

int dfs_resident_time(struct dfs_engine *engine, double *seconds, enum dfs_resident_work work, size_t len,
                      uint32_t chunk_size, unsigned repeats)
{
    struct dfs_gpu *gpu = dfs_engine_gpu(engine);
    if (!gpu || gpu->mode != DFS_ENGINE_GPU)
        return -ENODEV;
    if (!len || !repeats)
        return -EINVAL;
    struct trial *trial = malloc(sizeof *trial);
    if (!trial)
        return -ENOMEM;
    unsigned chunk_shift = __builtin_ctz(chunk_size), tile_shift = dfs_min(chunk_shift, MAX_TILE_SHIFT);
    *trial = (struct trial){.work = work,
                            .repeats = repeats,
                            .launch.job = {.len = len, .chunk_shift = chunk_shift, .tile_shift = tile_shift}};
    dfs_gpu_choose_kernels(&trial->launch, works[work].layered ? &works[work].paper : NULL,
                           works[work].enveloped);
    if (!dfs_gpu_run_errand(gpu, run_trial, trial))
        return -EIO;
    int err = trial->err;
    *seconds = trial->seconds;
    free(trial);
    return err;
}
