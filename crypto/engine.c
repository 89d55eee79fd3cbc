/* Chooses between the CPU and the GPU, and redoes on the CPU what the GPU fails to do. */
#include "crypto/engine.h"

#include "crypto/aead.h"
#include "crypto/batch.h"
#include "crypto/cpu.h"
#include "crypto/gpu_choice.h"
#include "crypto/gpu_keeper.h"
#include "crypto/memory.h"
#include "crypto/seam.h"
#include "kernels/vector.h"

#include <assert.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

struct dfs_engine {
    struct dfs_engine_options options;
    struct dfs_pool *pool;
    struct dfs_gpu *gpu; /* Stays after a failure, since other threads may be using it. */
    const char *no_gpu;  /* Why `gpu` is NULL. */
    /* Keeps the counters, which every call writes, off the cache line of the fields above. */
    uint8_t gap[64];
    _Atomic uint64_t gpu_sealed, gpu_opened, cpu_sealed, cpu_opened;
};

static const char *const mode_names[] = {"auto", "gpu", "cpu"};

const char *dfs_engine_mode_name(enum dfs_engine_mode mode)
{
    return mode_names[mode];
}

int dfs_engine_mode_parse(enum dfs_engine_mode *mode, const char *name)
{
    for (size_t i = 0; i < DFS_COUNT(mode_names); i++) {
        if (strcmp(mode_names[i], name) == 0) {
            *mode = i;
            return 0;
        }
    }
    return -EINVAL;
}

/* Returns NULL with the device to use in `*device`, or else why there is none. */
static const char *find_device(struct dfs_device **device, const struct dfs_engine_options *options)
{
    const char *unwanted = NULL;
    if (options->mode == DFS_ENGINE_CPU)
        unwanted = "the engine is set to cpu";
    else if (options->mode == DFS_ENGINE_AUTO && options->confirm_all)
        unwanted = "the CPU has to confirm every byte, so a GPU would save nothing";
    if (unwanted && *device)
        (*device)->ops->destroy(*device);
    return unwanted || *device ? unwanted : dfs_cuda_find(device);
}

int dfs_engine_new_on(struct dfs_engine **engine, char *why, size_t why_len,
                      const struct dfs_engine_options *options, struct dfs_device *device)
{
    struct dfs_gpu *gpu = NULL;
    const char *no_gpu = find_device(&device, options);
    if (no_gpu && options->mode == DFS_ENGINE_GPU) {
        snprintf(why, why_len, "%s", no_gpu);
        return -ENODEV;
    }
    int err = no_gpu ? 0 : dfs_gpu_new(&gpu, why, why_len, device, options);
    if (err == -ENODEV)
        return err;
    struct dfs_engine *made = err ? NULL : calloc(1, sizeof *made);
    if (!err)
        err = made ? dfs_pool_new(&made->pool, options->threads) : -ENOMEM;
    if (err) {
        snprintf(why, why_len, "%s", strerror(-err));
        dfs_gpu_free(gpu);
        free(made);
        return err;
    }
    made->options = *options;
    made->gpu = gpu;
    made->no_gpu = no_gpu;
    *engine = made;
    return 0;
}

int dfs_engine_new(struct dfs_engine **engine, char *why, size_t why_len,
                   const struct dfs_engine_options *options)
{
    return dfs_engine_new_on(engine, why, why_len, options, NULL);
}

void dfs_engine_free(struct dfs_engine *engine)
{
    if (!engine)
        return;
    dfs_pool_free(engine->pool);
    dfs_gpu_free(engine->gpu);
    dfs_aead_forget();
    free(engine);
}

struct dfs_gpu *dfs_engine_gpu(struct dfs_engine *engine)
{
    return engine->gpu && engine->gpu->job_len ? engine->gpu : NULL;
}

void dfs_engine_status(struct dfs_engine_status *status, struct dfs_engine *engine)
{
    *status = (struct dfs_engine_status){
        .mode = engine->options.mode,
        .vector = dfs_vector_name(dfs_vector_current()),
        .gpu_sealed = engine->gpu_sealed,
        .gpu_opened = engine->gpu_opened,
        .cpu_sealed = engine->cpu_sealed,
        .cpu_opened = engine->cpu_opened,
    };
    if (engine->gpu)
        status->gpu_active = dfs_gpu_describe(engine->gpu, status->gpu, sizeof status->gpu);
    else
        snprintf(status->gpu, sizeof status->gpu, "%s", engine->no_gpu);
}

void *dfs_engine_alloc(struct dfs_engine *engine, size_t len)
{
    if (!engine->gpu)
        return dfs_memory_map(len);
    void *memory = dfs_gpu_alloc(engine->gpu, len);
    if (memory && engine->options.mode == DFS_ENGINE_GPU)
        dfs_gpu_await_pin(engine->gpu, memory);
    return memory;
}

void dfs_engine_release(struct dfs_engine *engine, void *memory, size_t len)
{
    if (memory && engine->gpu)
        dfs_gpu_release(engine->gpu, memory, len);
    else if (memory)
        dfs_memory_unmap(memory, len);
}

static int seal_on_cpu(struct dfs_engine *engine, struct dfs_batch *batch, const struct dfs_cipher *cipher)
{
    int err = dfs_chunk_size_is_valid(batch->chunk_size) ? dfs_batch_begin_sealing(batch, cipher->cpu_suite)
                                                         : -EINVAL;
    if (!err)
        err = dfs_cpu_run_batch(engine->pool, batch, false);
    if (!err)
        engine->cpu_sealed += batch->len;
    return err;
}

static int open_on_cpu(struct dfs_engine *engine, const struct dfs_batch *batch)
{
    if (!dfs_suite_by_id(batch->suite) || !dfs_chunk_size_is_valid(batch->chunk_size))
        return -EBADMSG;
    int err = dfs_cpu_run_batch(engine->pool, batch, true);
    if (!err)
        engine->cpu_opened += batch->len;
    return err;
}

/* A batch has one suite and one nonce, so if the GPU left any of it, the CPU seals all of it. Nothing is kept
 * from a GPU that has been retired meanwhile, since samples may have missed the fault at first. */
static int end_sealing(struct dfs_engine *engine, struct dfs_batch *batch, const struct dfs_cipher *cipher,
                       const struct dfs_gpu_part *part, const struct dfs_gpu_part *end)
{
    while (part < end && part->done)
        part++;
    if (part < end || engine->gpu->retired)
        return seal_on_cpu(engine, batch, cipher);
    engine->gpu_sealed += batch->len;
    return 0;
}

/* The CPU opens what the GPU left, so it also has the last word on a tag that the GPU rejected. */
static int end_opening(struct dfs_engine *engine, const struct dfs_gpu_run *run,
                       const struct dfs_gpu_part *part, const struct dfs_gpu_part *end)
{
    for (; part < end; part++) {
        if (part->done && (!engine->gpu->retired || part->out == part->in)) {
            engine->gpu_opened += part->len;
            continue;
        }
        struct dfs_batch chunks = dfs_gpu_run_chunks(run, part);
        int err = open_on_cpu(engine, &chunks);
        if (err)
            return err;
        if (part->rejected)
            dfs_gpu_retire(engine->gpu, "it rejected data that is intact");
    }
    return 0;
}

static void end_run(struct dfs_engine *engine, struct dfs_job *job)
{
    struct dfs_gpu_run *run = job->run;
    dfs_gpu_await_job(run);
    const struct dfs_gpu_part *last = run->parts + run->work.count;
    for (const struct dfs_gpu_part *first = run->parts, *end = first; first < last; first = end) {
        while (end < last && end->index == first->index)
            end++;
        struct dfs_batch *batch = &job->batches[first->index];
        batch->err = job->cipher ? end_sealing(engine, batch, job->cipher, first, end)
                                 : end_opening(engine, run, first, end);
    }
    free(run);
    job->run = NULL;
}

void dfs_engine_submit(struct dfs_engine *engine, struct dfs_job *job)
{
    for (struct dfs_batch *batch = job->batches; batch < job->batches + job->count; batch++) {
        assert(!job->cipher || batch->out != batch->in);
        batch->err = 0;
    }
    job->run = engine->gpu ? dfs_gpu_take_job(engine->gpu, job) : NULL;
}

int dfs_engine_complete(struct dfs_engine *engine, struct dfs_job *job)
{
    /* The CPU does its own batches first, while the GPU is still at work. */
    for (struct dfs_batch *batch = job->batches; batch < job->batches + job->count; batch++) {
        if (batch->err != -EINPROGRESS)
            batch->err = job->cipher ? seal_on_cpu(engine, batch, job->cipher) : open_on_cpu(engine, batch);
    }
    if (job->run)
        end_run(engine, job);
    int first = 0;
    for (struct dfs_batch *batch = job->batches; batch < job->batches + job->count; batch++) {
        if (batch->err && !job->cipher)
            explicit_bzero(batch->out, batch->len);
        first = first ? first : batch->err;
    }
    return first;
}

int dfs_engine_seal(struct dfs_engine *engine, struct dfs_batch *batch, const struct dfs_cipher *cipher)
{
    struct dfs_job job = {batch, 1, .cipher = cipher};
    dfs_engine_submit(engine, &job);
    return dfs_engine_complete(engine, &job);
}

int dfs_engine_open(struct dfs_engine *engine, const struct dfs_batch *batch)
{
    struct dfs_batch copy = *batch;
    struct dfs_job job = {&copy, .count = 1};
    dfs_engine_submit(engine, &job);
    return dfs_engine_complete(engine, &job);
}

size_t dfs_engine_job_len(struct dfs_engine *engine)
{
    size_t gpu_len = engine->gpu ? engine->gpu->job_len : 0;
    return gpu_len ? gpu_len : DFS_CPU_JOB_LEN;
}

int dfs_paper_run(struct dfs_engine *engine, uint8_t *mac, const struct dfs_tables *tables,
                  const struct dfs_span *message)
{
    if (tables->count < dfs_tables_count(tables->cipher, message->first_word, message->len) ||
        (tables->cipher == DFS_PAPER_ORSCA && message->first_word))
        return -EINVAL;
    uint64_t sums[DFS_GROUP_WORDS] = {0};
    if (!engine || engine->options.mode != DFS_ENGINE_GPU) {
        dfs_cpu_run_message(engine ? engine->pool : NULL, sums, tables, message);
    } else if (tables->cipher == DFS_PAPER_MAA || message->first_word % DFS_GROUP_WORDS) {
        return -ENOTSUP;
    } else if (dfs_gpu_run_message(engine->gpu, sums, tables, message)) {
        return -EIO;
    }
    if (mac && dfs_paper_has_mac(tables->cipher))
        dfs_mac_finish(mac, tables->cipher, tables->boxes, sums);
    else if (mac)
        memset(mac, 0, DFS_MAC_LEN);
    return 0;
}
