/* One subject at one size, on one engine and some threads: how to check it, and how to run it. */
#pragma once

#include "crypto/paper.h"
#include "crypto/pool.h"
#include "tools/bench/baseline.h"
#include "tools/bench/subject.h"

enum { DFS_BENCH_MAX_THREADS = 256 };

/* One caller's request. Sealing fills `sealed` and the tags, and opening writes `plain` again. */
struct dfs_trial_request {
    uint8_t *plain, *sealed, *tags;
    size_t len;
    uint32_t chunk_size;
    struct dfs_nonce nonce; /* That of the last sealing on the CPU, which takes the request as one batch. */
    struct dfs_batch *batches; /* Those of the last sealing on the GPU. See jobs.h. */
    uint8_t gap[128]; /* Keeps the next caller's request out of the cache line that sealing writes. */
};

/* The memory is the engine's. Free it whatever the result. */
DFS_MUST_CHECK int dfs_trial_request_init(struct dfs_trial_request *request, struct dfs_engine *engine,
                                          size_t len, uint32_t chunk_size);
void dfs_trial_request_free(struct dfs_trial_request *request, struct dfs_engine *engine);

struct dfs_trial {
    /* The caller sets these, and zeroes the rest. */
    struct dfs_subject subject;
    struct dfs_engine *gpu; /* NULL for the CPU. */
    unsigned threads;
    bool shared; /* The threads split one request, or else each is a caller with its own. */
    struct dfs_trial_request *requests; /* One for each caller. Trials may use the same ones in turn. */

    struct dfs_engine *cpu;
    struct dfs_pool *pool;
    struct dfs_file_keys *keys;
    struct dfs_tables *tables;
    struct dfs_baseline *baselines[DFS_BENCH_MAX_THREADS];
};

static inline unsigned dfs_trial_callers(const struct dfs_trial *trial)
{
    return trial->shared ? 1 : trial->threads;
}

/* Makes random keys and their tables, which therefore are not timed. End it whatever the result. */
DFS_MUST_CHECK int dfs_trial_begin(struct dfs_trial *trial);
void dfs_trial_end(struct dfs_trial *trial);

/* Seals a caller's request, or opens what this trial last sealed there. Callers may run at the same time. */
DFS_MUST_CHECK int dfs_trial_run(const struct dfs_trial *trial, unsigned caller, bool open);

/* Returns -EBADMSG unless what the trial seals opens rightly, in the trial and in plain C on one thread, and
 * a changed byte fails its tag. Nothing else may run a cipher meanwhile. */
DFS_MUST_CHECK int dfs_trial_check(const struct dfs_trial *trial);

/* Runs every caller for `slice_ns`, and at least once. Gives their bytes together, in GB/s. */
DFS_MUST_CHECK int dfs_trial_time(const struct dfs_trial *trial, double *rate, bool open, uint64_t slice_ns);
