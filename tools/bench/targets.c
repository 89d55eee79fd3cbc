#include "tools/bench/targets.h"

#include <math.h>

#include "kernels/bytes.h"
#include "tools/bench/trial.h"

enum { CHUNK = DFS_BENCH_CHUNK_SIZE, BATCH = DFS_SPEED_BATCH_LEN, ANY = 0 };
enum figure { RATE, VS_OPENSSL, SPEEDUP, VS_CEILING, VS_BEST_CPU };

/* ANY takes the best thread count, or the largest size. */
static const struct goal {
    const char *text;
    enum dfs_speed_place place;
    const char *name;
    size_t len;
    unsigned threads;
    enum figure figure;
    double goal;
} goals[] = {
    {"one core, 16 KiB: MEAA alone / OpenSSL", DFS_ON_CPU, "meaa", CHUNK, 1, VS_OPENSSL, 1},
    {"one core, 16 KiB: MAA alone / OpenSSL", DFS_ON_CPU, "maa", CHUNK, 1, VS_OPENSSL, 1},
    {"one core, 16 KiB: ORSCA alone / OpenSSL", DFS_ON_CPU, "orsca", CHUNK, 1, VS_OPENSSL, 0.6},
    {"one core, 16 KiB: PLBC alone / OpenSSL", DFS_ON_CPU, "plbc", CHUNK, 1, VS_OPENSSL, 1},
    {"one core, 16 KiB: default suite / OpenSSL", DFS_ON_CPU, "maa+gcm", CHUNK, 1, VS_OPENSSL, 0.5},
    {"16 KiB: default suite, two threads / one", DFS_ON_CPU, "maa+gcm", CHUNK, 2, SPEEDUP, 1.8},
    /* Each paper's mean over its sizes, with eight threads of an i7-7700HQ: 23.99 and 25.69 Gbit/s. */
    {"largest size: MAA, GB/s (paper, 8 threads)", DFS_ON_CPU, "maa", ANY, ANY, RATE, 3.0},
    {"largest size: PLBC, GB/s (paper, 8 threads)", DFS_ON_CPU, "plbc", ANY, ANY, RATE, 3.2},
    {"resident: MEAA / copy", DFS_RESIDENT, "meaa", ANY, ANY, VS_CEILING, 0.9},
    {"resident: ORSCA / copy", DFS_RESIDENT, "orsca", ANY, ANY, VS_CEILING, 0.85},
    {"resident: default suite, GB/s (H100, H200)", DFS_RESIDENT, "meaa+gcm", ANY, ANY, RATE, 200},
    {"host to host, 1 MiB: default suite, GB/s", DFS_HOST_TO_HOST, "meaa+gcm", BATCH, ANY, RATE, 25},
    {"host to host, 1 MiB: default suite / link", DFS_HOST_TO_HOST, "meaa+gcm", BATCH, ANY, VS_CEILING, 0.9},
    {"host to host, 1 MiB: default suite / best CPU", DFS_HOST_TO_HOST, "meaa+gcm", BATCH, ANY, VS_BEST_CPU,
     NAN},
};

/* The default suite at any size and on any number of threads. */
static double best_cpu_rate(const struct dfs_speed_results *results, bool open)
{
    double best = NAN;
    for (size_t i = 0; i < results->count; i++) {
        const struct dfs_speed_row *row = &results->rows[i];
        if (row->place == DFS_ON_CPU && strcmp(row->name, "maa+gcm") == 0)
            best = fmax(best, open ? row->open.rate : row->seal.rate);
    }
    return best;
}

static double reached(const struct goal *goal, const struct dfs_speed_results *results, bool open)
{
    if (goal->len == CHUNK && results->chunk_size != CHUNK)
        return NAN;
    double best = NAN;
    size_t len = 0;
    for (size_t i = 0; i < results->count; i++) {
        const struct dfs_speed_row *row = &results->rows[i];
        if (row->place != goal->place || strcmp(row->name, goal->name) != 0 || row->len < len ||
            (goal->len != ANY && row->len != goal->len) ||
            (goal->threads != ANY && row->threads != goal->threads))
            continue;
        const struct dfs_speed_figures *figures = open ? &row->open : &row->seal;
        const double values[] = {figures->rate, figures->vs_openssl, figures->speedup, figures->vs_ceiling,
                                 figures->rate / best_cpu_rate(results, open)};
        best = row->len > len ? values[goal->figure] : fmax(best, values[goal->figure]);
        len = row->len;
    }
    return best;
}

bool dfs_target_at(struct dfs_target *target, const struct dfs_speed_results *results, size_t index)
{
    if (index >= DFS_COUNT(goals))
        return false;
    const struct goal *goal = &goals[index];
    double seal = reached(goal, results, false), open = reached(goal, results, true);
    *target = (struct dfs_target){goal->text, goal->goal, seal, open, fmin(seal, open) >= goal->goal};
    return true;
}
