/* Seals and opens batches of chunks, on CPU threads or on the GPU. Every call is safe from any thread. */
#pragma once

#include "crypto/keys.h"
#include "crypto/suite.h"

enum { DFS_MIN_CHUNK_SIZE = 4096, DFS_MAX_CHUNK_SIZE = 1 << 20 };

static inline bool dfs_chunk_size_is_valid(uint64_t size)
{
    return size >= DFS_MIN_CHUNK_SIZE && size <= DFS_MAX_CHUNK_SIZE && !(size & (size - 1));
}

/* All that is derived from the master key and one file's nonce. Tables are made on first use. */
struct dfs_file_keys;

DFS_MUST_CHECK int dfs_file_keys_new(struct dfs_file_keys **keys, const struct dfs_master_key *master,
                                     const struct dfs_file_nonce *nonce);
/* Wipes them. Accepts NULL. */
void dfs_file_keys_free(struct dfs_file_keys *keys);

/* Consecutive chunks of one file. All are full but the last, which holds at least one byte. */
struct dfs_batch {
    struct dfs_file_keys *keys;
    uint8_t *out; /* Opening may work in place. Sealing may not: a failed GPU batch is redone from `in`. */
    const uint8_t *in;
    size_t len;
    uint32_t chunk_size; /* A power of two. */
    uint64_t first_chunk;

    /* Sealing sets these three; opening reads them. */
    enum dfs_suite_id suite;
    struct dfs_nonce nonce; /* Chunk `first_chunk + k` uses `nonce + k`. */
    uint8_t *tags;          /* dfs_suite_tags_len() for each chunk, packed. Sealing needs DFS_MAX_TAGS_LEN. */

    int err; /* Its own result, once its job is complete. */
};

/* Batches, of any files and sizes, that are sealed or opened together. */
struct dfs_job {
    struct dfs_batch *batches;
    size_t count;
    const struct dfs_cipher *cipher; /* Seals under this cipher. NULL: opens. */
    struct dfs_gpu_run *run;         /* The engine's own. */
};

enum dfs_engine_mode { DFS_ENGINE_AUTO, DFS_ENGINE_GPU, DFS_ENGINE_CPU };

struct dfs_engine_options {
    enum dfs_engine_mode mode;
    unsigned threads; /* CPU threads on one batch, the caller's included; 0: one for each core. */

    /* Hears once of a GPU that has failed or cannot be used. It is called on any thread, and must not call
     * the engine. May be NULL. */
    void (*warn)(const char *line);

    /* The CPU confirms every byte that a GPU makes, and not only samples. The GPU then saves nothing, so
     * DFS_ENGINE_AUTO leaves it off. */
    bool confirm_all;
};

struct dfs_engine_status {
    enum dfs_engine_mode mode;
    bool gpu_active;
    char gpu[256];      /* The GPU's name if it is active, or else the reason for none. */
    const char *vector; /* The CPU code in use, such as "avx2". */
    uint64_t gpu_sealed, gpu_opened, cpu_sealed, cpu_opened; /* In bytes. */
};

struct dfs_engine;

/* Starts threads, so call it after any fork. DFS_ENGINE_AUTO leaves the GPU off until there is bulk work.
 * With DFS_ENGINE_GPU and no GPU that matches the CPU, it returns -ENODEV and puts the reason in `why`. No
 * call of the engine's waits for a GPU without a limit, or fails because of one. */
DFS_MUST_CHECK int dfs_engine_new(struct dfs_engine **engine, char *why, size_t why_len,
                                  const struct dfs_engine_options *options);
void dfs_engine_free(struct dfs_engine *engine);
void dfs_engine_status(struct dfs_engine_status *status, struct dfs_engine *engine);

/* "auto", "gpu" or "cpu". Parsing returns -EINVAL for any other word. */
const char *dfs_engine_mode_name(enum dfs_engine_mode mode);
DFS_MUST_CHECK int dfs_engine_mode_parse(enum dfs_engine_mode *mode, const char *name);

/* Page-aligned memory that the GPU can reach directly and that core dumps and children never see. Batches
 * may lie anywhere, but DFS_ENGINE_AUTO gives the GPU only those whose input and output are here, and
 * apart. An output that starts on a page spares the CPU a copy. Release wipes it, and must come
 * before dfs_engine_free(). */
void *dfs_engine_alloc(struct dfs_engine *engine, size_t len);
void dfs_engine_release(struct dfs_engine *engine, void *memory, size_t len);

/* Draws a fresh nonce, picks the cipher's CPU or GPU suite, and seals. */
DFS_MUST_CHECK int dfs_engine_seal(struct dfs_engine *engine, struct dfs_batch *batch,
                                   const struct dfs_cipher *cipher);

/* Verifies every tag. If any fails, returns -EBADMSG with all of `out` zeroed. */
DFS_MUST_CHECK int dfs_engine_open(struct dfs_engine *engine, const struct dfs_batch *batch);

/* Starts a job without waiting for it. Any number may be in flight. The job, its batches and their buffers
 * belong to the engine until dfs_engine_complete(), which must follow, from any thread and in any order.
 * Only in DFS_ENGINE_GPU, the first job of a suite and chunk size waits here for the GPU's exam. */
void dfs_engine_submit(struct dfs_engine *engine, struct dfs_job *job);

/* Ends a job, doing on the CPU whatever no GPU has done. Each batch is then as dfs_engine_seal() or
 * dfs_engine_open() would have left it, with its result in `err`. Returns the first of those that is not
 * 0. */
DFS_MUST_CHECK int dfs_engine_complete(struct dfs_engine *engine, struct dfs_job *job);

/* How many bytes a job should hold, if its caller has the choice. It changes as a GPU comes and goes. */
enum { DFS_CPU_JOB_LEN = 1 << 20, DFS_GPU_JOB_LEN = 4 << 20 };
size_t dfs_engine_job_len(struct dfs_engine *engine);

/* Whether a GPU takes work at present. Callers then do best to keep DFS_GPU_JOBS jobs in flight, however few
 * the cores are, and to open apart from the input. The CPU does best to open in place. */
enum { DFS_GPU_JOBS = 3 };
static inline bool dfs_engine_has_gpu(struct dfs_engine *engine)
{
    return dfs_engine_job_len(engine) > DFS_CPU_JOB_LEN;
}
