/* Throughput by subject, size, engine and thread count. All that is timed at one size takes turns, round
 * after round, so that a machine that slows down slows both sides of each ratio. */
#pragma once

#include "crypto/engine.h"
#include "fs/base/report.h"
#include "tools/bench/jobs.h"

enum {
    DFS_SPEED_MAX_LIST = 32,
    DFS_SPEED_MAX_ROUNDS = 99,
    DFS_SPEED_BATCH_LEN =
        DFS_JOBS_BATCH_LEN, /* The filesystem's largest size. From here on CPU threads share a request. */
    DFS_SPEED_JOBS_LEN = 32 << 20, /* Enough for several jobs. A larger request has the GPU to itself. */
};

struct dfs_speed_list {
    size_t count;
    uint64_t values[DFS_SPEED_MAX_LIST];
};

/* Keeps the list in order and without repeats. Returns false if it is full. */
bool dfs_speed_list_add(struct dfs_speed_list *list, uint64_t value);

struct dfs_speed_plan {
    uint32_t subjects;
    struct dfs_speed_list sizes, resident_sizes;
    struct dfs_speed_list cpu_threads, gpu_threads; /* Each starts with 1, or is empty to skip that engine. */
    unsigned rounds;                                /* 0: enough for each size. */
    uint32_t chunk_size;                            /* 0: that of a new volume. */
    uint64_t slice_ns;
};

/* Gives the filesystem's sizes, every subject and so on to whatever the plan leaves empty. */
void dfs_speed_plan_complete(struct dfs_speed_plan *plan, const struct dfs_speed_list *threads,
                             enum dfs_engine_mode mode, bool have_gpu);

enum dfs_speed_place { DFS_ON_CPU, DFS_HOST_TO_HOST, DFS_RESIDENT, DFS_PLACE_COUNT };

/* Medians over the rounds, of rates and of each round's ratios. NAN stands for what does not apply. */
struct dfs_speed_figures {
    double rate;       /* In GB/s. */
    double vs_openssl; /* On one core, at this size. */
    double speedup;    /* Over the same on one thread. */
    double vs_ceiling; /* The link from host to host, and a copy for resident data. */
};

struct dfs_speed_row {
    enum dfs_speed_place place;
    unsigned threads, rounds;
    bool shared;
    const char *name, *kind;
    size_t len;
    struct dfs_speed_figures seal, open; /* Resident data is only sealed. */
};

struct dfs_speed_results {
    struct dfs_speed_row *rows; /* For the caller to free, whatever the result. */
    size_t count;
    uint32_t chunk_size;
    bool vaes_beside_old_openssl; /* dynafs can use AVX-512 VAES here, and OpenSSL is 3.0, which cannot. */
    struct dfs_engine_status engine;
};

/* `engine` supplies the memory. If the plan has GPU threads, it must be a new DFS_ENGINE_GPU engine. */
DFS_MUST_CHECK int dfs_speed_measure(struct dfs_speed_results *results, const struct dfs_speed_plan *plan,
                                     struct dfs_engine *engine, struct dfs_error *error);

void dfs_speed_print(FILE *out, const struct dfs_speed_results *results);
/* Returns 0 or -ENOMEM. */
int dfs_speed_print_json(FILE *out, const struct dfs_speed_results *results);
