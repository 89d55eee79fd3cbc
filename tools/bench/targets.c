#include "tools/bench/targets.h"

#include <math.h>

#include "fs/base/identity.h"
#include "kernels/bytes.h"

/* The papers' ciphers were given their targets on one chunk of 16 KiB, and the others on a mount's chunks. */
enum {
    PAPER = 16 << 10,
    MOUNT = DFS_DEFAULT_CHUNK_SIZE,
    READ = 128 << 10,
    BATCH = DFS_SPEED_BATCH_LEN,
    ANY = 0
};
enum figure { RATE, VS_OPENSSL, VS_OLD_OPENSSL, SPEEDUP, VS_CEILING, VS_BEST_CPU, VS_FASTEST_GCM };

/* ANY takes every chunk size, the largest size, or the best thread count. */
static const struct goal {
    const char *text;
    enum dfs_speed_place place;
    const char *name;
    uint32_t chunk_size, len;
    unsigned threads;
    enum figure figure;
    double goal;
} goals[] = {
    {"one core, 16 KiB: MEAA alone / OpenSSL", DFS_ON_CPU, "meaa", PAPER, PAPER, 1, VS_OPENSSL, 1},
    {"one core, 16 KiB: MAA alone / OpenSSL", DFS_ON_CPU, "maa", PAPER, PAPER, 1, VS_OPENSSL, 1},
    {"one core, 16 KiB: ORSCA alone / OpenSSL", DFS_ON_CPU, "orsca", PAPER, PAPER, 1, VS_OPENSSL, 0.6},
    {"one core, 16 KiB: PLBC alone / OpenSSL", DFS_ON_CPU, "plbc", PAPER, PAPER, 1, VS_OPENSSL, 1},
    {"one core, 16 KiB: default suite / OpenSSL", DFS_ON_CPU, "maa+gcm", PAPER, PAPER, 1, VS_OPENSSL, 0.5},
    {"16 KiB: default suite, two threads / one", DFS_ON_CPU, "maa+gcm", PAPER, PAPER, 2, SPEEDUP, 1.8},
    {"one core, VAES: default suite / OpenSSL 3.0", DFS_ON_CPU, "maa+gcm", MOUNT, READ, 1, VS_OLD_OPENSSL, 2},
    {"one core, VAES: aes-256-gcm / OpenSSL 3.0", DFS_ON_CPU, "aes-256-gcm", MOUNT, READ, 1, VS_OLD_OPENSSL,
     3},
    {"one core, 128 KiB: default suite / fastest GCM", DFS_ON_CPU, "maa+gcm", ANY, READ, 1, VS_FASTEST_GCM,
     NAN},
    /* Each paper's mean over its sizes, with eight threads of an i7-7700HQ: 23.99 and 25.69 Gbit/s. */
    {"largest size: MAA, GB/s (paper, 8 threads)", DFS_ON_CPU, "maa", ANY, ANY, ANY, RATE, 3.0},
    {"largest size: PLBC, GB/s (paper, 8 threads)", DFS_ON_CPU, "plbc", ANY, ANY, ANY, RATE, 3.2},
    {"resident: MEAA / copy", DFS_RESIDENT, "meaa", ANY, ANY, ANY, VS_CEILING, 0.9},
    {"resident: ORSCA / copy", DFS_RESIDENT, "orsca", ANY, ANY, ANY, VS_CEILING, 0.85},
    {"resident: default suite, GB/s (H100, H200)", DFS_RESIDENT, "meaa+gcm", ANY, ANY, ANY, RATE, 200},
    {"host to host, 1 MiB: default suite, GB/s", DFS_HOST_TO_HOST, "meaa+gcm", ANY, BATCH, ANY, RATE, 25},
    {"host to host, largest: default suite / link", DFS_HOST_TO_HOST, "meaa+gcm", ANY, ANY, ANY, VS_CEILING,
     0.9},
    {"host to host, largest: default suite / best CPU", DFS_HOST_TO_HOST, "meaa+gcm", ANY, ANY, ANY,
     VS_BEST_CPU, NAN},
};

/* A subject's best rate on the CPU. */
static double cpu_rate(const struct dfs_speed_results *results, const char *name, size_t len,
                       unsigned threads, bool open)
{
    double best = NAN;
    for (size_t i = 0; i < results->count; i++) {
        const struct dfs_speed_row *row = &results->rows[i];
        if (row->place == DFS_ON_CPU && strcmp(row->name, name) == 0 && (len == ANY || row->len == len) &&
            (threads == ANY || row->threads == threads))
            best = fmax(best, open ? row->open.rate : row->seal.rate);
    }
    return best;
}

static double figure_of(const struct dfs_speed_row *row, enum figure figure,
                        const struct dfs_speed_results *results, bool open)
{
    const struct dfs_speed_figures *figures = open ? &row->open : &row->seal;
    const double values[] = {
        [RATE] = figures->rate,
        [VS_OPENSSL] = figures->vs_openssl,
        [VS_OLD_OPENSSL] = results->vaes_beside_old_openssl ? figures->vs_openssl : NAN,
        [SPEEDUP] = figures->speedup,
        [VS_CEILING] = figures->vs_ceiling,
        [VS_BEST_CPU] = figures->rate / cpu_rate(results, "maa+gcm", ANY, ANY, open),
        [VS_FASTEST_GCM] = figures->rate / cpu_rate(results, "fastest-gcm", row->len, row->threads, open),
    };
    return values[figure];
}

static double reached(const struct goal *goal, const struct dfs_speed_results *results, bool open)
{
    if (goal->chunk_size != ANY && results->chunk_size != goal->chunk_size)
        return NAN;
    double best = NAN;
    size_t len = 0;
    for (size_t i = 0; i < results->count; i++) {
        const struct dfs_speed_row *row = &results->rows[i];
        if (row->place != goal->place || strcmp(row->name, goal->name) != 0 || row->len < len ||
            (goal->len != ANY && row->len != goal->len) ||
            (goal->threads != ANY && row->threads != goal->threads))
            continue;
        double value = figure_of(row, goal->figure, results, open);
        best = row->len > len ? value : fmax(best, value);
        len = row->len;
    }
    return best;
}

bool dfs_speed_target_at(struct dfs_speed_target *target, const struct dfs_speed_results *results,
                         size_t index)
{
    if (index >= DFS_COUNT(goals))
        return false;
    const struct goal *goal = &goals[index];
    double seal = reached(goal, results, false), open = reached(goal, results, true);
    *target = (struct dfs_speed_target){goal->text, goal->goal, seal, open, fmin(seal, open) >= goal->goal};
    return true;
}
