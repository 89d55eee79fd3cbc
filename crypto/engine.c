#include "crypto/engine.h"

#include "crypto/batch.h"
#include "crypto/cpu.h"
#include "kernels/vector.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

struct dfs_engine {
    struct dfs_engine_options options;
    struct dfs_pool *pool;
    _Atomic uint64_t cpu_sealed, cpu_opened;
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

int dfs_engine_new(struct dfs_engine **engine, char *why, size_t why_len,
                   const struct dfs_engine_options *options)
{
    if (options->mode == DFS_ENGINE_GPU) {
        snprintf(why, why_len, "built without CUDA");
        return -ENODEV;
    }
    struct dfs_engine *made = calloc(1, sizeof *made);
    if (!made)
        return -ENOMEM;
    made->options = *options;
    int err = dfs_pool_new(&made->pool, options->threads);
    if (err) {
        free(made);
        return err;
    }
    *engine = made;
    return 0;
}

void dfs_engine_free(struct dfs_engine *engine)
{
    if (!engine)
        return;
    dfs_pool_free(engine->pool);
    free(engine);
}

void dfs_engine_status(struct dfs_engine_status *status, struct dfs_engine *engine)
{
    *status = (struct dfs_engine_status){.mode = engine->options.mode,
                                         .gpu = "built without CUDA",
                                         .vector = dfs_vector_name(dfs_vector_current()),
                                         .cpu_sealed = engine->cpu_sealed,
                                         .cpu_opened = engine->cpu_opened};
}

void *dfs_engine_alloc(struct dfs_engine *engine, size_t len)
{
    (void)engine;
    void *memory = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    if (madvise(memory, len, MADV_DONTDUMP) || madvise(memory, len, MADV_DONTFORK)) {
        munmap(memory, len);
        return NULL;
    }
    return memory;
}

void dfs_engine_release(struct dfs_engine *engine, void *memory, size_t len)
{
    (void)engine;
    if (!memory)
        return;
    explicit_bzero(memory, len);
    munmap(memory, len);
}

int dfs_engine_seal(struct dfs_engine *engine, struct dfs_batch *batch, const struct dfs_cipher *cipher)
{
    batch->suite = cipher->cpu_suite;
    int err = dfs_random(&batch->nonce, sizeof batch->nonce);
    if (!err)
        err = dfs_cpu_run_batch(engine->pool, batch, false);
    if (!err)
        engine->cpu_sealed += batch->len;
    return err;
}

int dfs_engine_open(struct dfs_engine *engine, const struct dfs_batch *batch)
{
    int err = dfs_suite_by_id(batch->suite) ? dfs_cpu_run_batch(engine->pool, batch, true) : -EBADMSG;
    if (err)
        explicit_bzero(batch->out, batch->len);
    else
        engine->cpu_opened += batch->len;
    return err;
}

int dfs_paper_run(struct dfs_engine *engine, uint8_t *mac, const struct dfs_tables *tables,
                  const struct dfs_span *message)
{
    if (tables->count < dfs_tables_count(tables->cipher, message->first_word, message->len) ||
        (tables->cipher == DFS_PAPER_ORSCA && message->first_word))
        return -EINVAL;
    uint64_t sums[DFS_GROUP_WORDS] = {0};
    dfs_cpu_run_message(engine ? engine->pool : NULL, sums, tables, message);
    if (mac && dfs_paper_has_mac(tables->cipher))
        dfs_mac_finish(mac, tables->cipher, tables->boxes, sums);
    else if (mac)
        memset(mac, 0, DFS_MAC_LEN);
    return 0;
}
