/* Chooses between the CPU and the GPU, and redoes on the CPU what the GPU fails to do. */
#include "crypto/engine.h"

#include "crypto/aead.h"
#include "crypto/batch.h"
#include "crypto/cpu.h"
#include "crypto/gpu_work.h"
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
    atomic_bool warned;
    uint8_t gap[64]; /* Every call reads the fields above and writes a counter, from any core. */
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

static const char *start_gpu(struct dfs_gpu **gpu, enum dfs_engine_mode mode, struct dfs_device *device)
{
    if (mode == DFS_ENGINE_CPU) {
        if (device)
            device->ops->close(device);
        return "the engine is set to cpu";
    }
    struct dfs_gpu *started = NULL;
    const char *failure = device ? NULL : dfs_cuda_open(&device);
    if (!failure)
        failure = dfs_gpu_new(&started, device);
    if (!failure)
        failure = dfs_gpu_check(started);
    if (failure)
        dfs_gpu_free(started);
    else
        *gpu = started;
    return failure;
}

int dfs_engine_new_on(struct dfs_engine **engine, char *why, size_t why_len,
                      const struct dfs_engine_options *options, struct dfs_device *device)
{
    struct dfs_gpu *gpu = NULL;
    const char *no_gpu = start_gpu(&gpu, options->mode, device);
    if (no_gpu && options->mode == DFS_ENGINE_GPU) {
        snprintf(why, why_len, "%s", no_gpu);
        return -ENODEV;
    }
    struct dfs_engine *made = calloc(1, sizeof *made);
    int err = made ? dfs_pool_new(&made->pool, options->threads) : -ENOMEM;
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
    return engine->gpu && !dfs_gpu_failure(engine->gpu) ? engine->gpu : NULL;
}

void dfs_engine_status(struct dfs_engine_status *status, struct dfs_engine *engine)
{
    const char *failure = engine->gpu ? dfs_gpu_failure(engine->gpu) : engine->no_gpu;
    *status = (struct dfs_engine_status){
        .mode = engine->options.mode,
        .gpu_active = !failure,
        .vector = dfs_vector_name(dfs_vector_current()),
        .gpu_sealed = engine->gpu_sealed,
        .gpu_opened = engine->gpu_opened,
        .cpu_sealed = engine->cpu_sealed,
        .cpu_opened = engine->cpu_opened,
    };
    if (failure)
        snprintf(status->gpu, sizeof status->gpu, "%s%s", engine->gpu ? "the GPU failed: " : "", failure);
    else
        snprintf(status->gpu, sizeof status->gpu, "%s", dfs_gpu_device(engine->gpu)->name);
}

void *dfs_engine_alloc(struct dfs_engine *engine, size_t len)
{
    void *memory = dfs_memory_map(len);
    if (memory && engine->gpu)
        dfs_gpu_pin(engine->gpu, memory, len); /* Memory that cannot be pinned is only slower. */
    return memory;
}

void dfs_engine_release(struct dfs_engine *engine, void *memory, size_t len)
{
    if (!memory)
        return;
    if (engine->gpu)
        dfs_gpu_unpin(engine->gpu, memory);
    dfs_memory_unmap(memory, len);
}

static void warn_if_retired(struct dfs_engine *engine)
{
    const char *failure = dfs_gpu_failure(engine->gpu);
    if (!failure || !engine->options.warn || atomic_exchange(&engine->warned, true))
        return;
    char line[256];
    snprintf(line, sizeof line, "the GPU failed (%s); the CPU does all the work from now on", failure);
    engine->options.warn(line);
}

static bool suits_gpu(struct dfs_engine *engine, const struct dfs_suite *suite, size_t len)
{
    if (!suite || !suite->on_gpu || !dfs_engine_gpu(engine))
        return false;
    return engine->options.mode == DFS_ENGINE_GPU || (suite->gpu_min_len && len >= suite->gpu_min_len);
}

/* When all its streams are taken, `auto` does better on the CPU than in a queue. */
static int run_on_gpu(struct dfs_engine *engine, size_t *done, const struct dfs_batch *batch, bool open)
{
    int err = dfs_gpu_run_batch(engine->gpu, done, batch, open, engine->options.mode == DFS_ENGINE_GPU);
    warn_if_retired(engine);
    return err;
}

static bool has_valid_chunk_size(const struct dfs_batch *batch)
{
    uint32_t size = batch->chunk_size;
    return size >= DFS_MIN_CHUNK_SIZE && size <= DFS_MAX_CHUNK_SIZE && !(size & (size - 1));
}

/* Each attempt has a nonce of its own, since a failed one may have left ciphertext behind. */
static int begin_attempt(struct dfs_batch *batch, enum dfs_suite_id suite)
{
    batch->suite = suite;
    return dfs_random(&batch->nonce, sizeof batch->nonce);
}

int dfs_engine_seal(struct dfs_engine *engine, struct dfs_batch *batch, const struct dfs_cipher *cipher)
{
    assert(batch->out != batch->in);
    if (!has_valid_chunk_size(batch))
        return -EINVAL;
    size_t done;
    if (suits_gpu(engine, dfs_suite_by_id(cipher->gpu_suite), batch->len) &&
        !begin_attempt(batch, cipher->gpu_suite) && !run_on_gpu(engine, &done, batch, false)) {
        engine->gpu_sealed += batch->len;
        return 0;
    }
    int err = begin_attempt(batch, cipher->cpu_suite);
    if (!err)
        err = dfs_cpu_run_batch(engine->pool, batch, false);
    if (!err)
        engine->cpu_sealed += batch->len;
    return err;
}

/* The CPU opens what the GPU leaves, so it also has the last word on a tag that the GPU rejects. */
static int open_chunks(struct dfs_engine *engine, const struct dfs_batch *batch)
{
    const struct dfs_suite *suite = dfs_suite_by_id(batch->suite);
    if (!suite || !has_valid_chunk_size(batch))
        return -EBADMSG;
    size_t done = 0;
    int gpu_err = suits_gpu(engine, suite, batch->len) ? run_on_gpu(engine, &done, batch, true) : 0;
    if (done < batch->len) {
        struct dfs_batch rest = dfs_batch_part(batch, done / batch->chunk_size, dfs_batch_chunks(batch));
        int err = dfs_cpu_run_batch(engine->pool, &rest, true);
        if (err)
            return err;
        engine->cpu_opened += rest.len;
    }
    if (done)
        engine->gpu_opened += done;
    if (gpu_err == -EBADMSG) {
        dfs_gpu_retire(engine->gpu, "it rejected sound data");
        warn_if_retired(engine);
    }
    return 0;
}

int dfs_engine_open(struct dfs_engine *engine, const struct dfs_batch *batch)
{
    int err = open_chunks(engine, batch);
    if (err)
        explicit_bzero(batch->out, batch->len);
    return err;
}

void dfs_engine_submit(struct dfs_engine *engine, struct dfs_job *job)
{
    (void)engine;
    for (size_t i = 0; i < job->count; i++)
        job->batches[i].err = -EINPROGRESS;
}

int dfs_engine_complete(struct dfs_engine *engine, struct dfs_job *job)
{
    int first = 0;
    for (struct dfs_batch *batch = job->batches; batch < job->batches + job->count; batch++) {
        batch->err =
            job->cipher ? dfs_engine_seal(engine, batch, job->cipher) : dfs_engine_open(engine, batch);
        first = first ? first : batch->err;
    }
    return first;
}

size_t dfs_engine_job_len(struct dfs_engine *engine)
{
    return dfs_engine_gpu(engine) ? 4 << 20 : DFS_CPU_JOB_LEN;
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
        warn_if_retired(engine);
        return -EIO;
    }
    if (mac && dfs_paper_has_mac(tables->cipher))
        dfs_mac_finish(mac, tables->cipher, tables->boxes, sums);
    else if (mac)
        memset(mac, 0, DFS_MAC_LEN);
    return 0;
}
