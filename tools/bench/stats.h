/* The papers' security tables, taken anew, and the findings that such tables cannot show. */
#pragma once

#include "fs/base/report.h"
#include "tools/bench/findings.h"
#include "tools/bench/measures.h"

enum {
    /* No paper states the length behind its table. The extremes in MEAA's are whole bits of this one. */
    DFS_STATS_LEN = 10240,
    DFS_STATS_IMAGE_LEN = 512 * 512, /* The message of the papers' histograms. */
    DFS_STATS_EXCERPT_LEN = 4096,
    DFS_STATS_KEYS = 1000,
    DFS_STATS_FINDING_KEYS = 50,
    DFS_STATS_HITS = 5, /* From none to four or more. */

    /* AES-128 in counter mode with HMAC-SHA-256 shows what sound primitives score in the same tests. */
    DFS_STATS_CONTROL = DFS_PAPER_COUNT,
    DFS_STATS_CIPHERS,
};

enum dfs_measure {
    DFS_DIFFERENCE,
    DFS_KEY_SENSITIVITY,
    DFS_DYNAMIC_KEY_SENSITIVITY,
    DFS_MESSAGE_SENSITIVITY,
    DFS_ENTROPY,
    DFS_ENTROPY_256,
    DFS_ENTROPY_32,
    DFS_CORRELATION,
    DFS_CHI_SQUARE,
    DFS_MAC_KEY_SENSITIVITY, /* The first of those that need a MAC. */
    DFS_MAC_MESSAGE_SENSITIVITY,
    DFS_MAC_ENTROPY,
    DFS_MAC_DISTINCT,
    DFS_MAC_KEY_HITS,
    DFS_MAC_MESSAGE_HITS,
    DFS_MEASURES,
};

/* One message of DFS_STATS_IMAGE_LEN: its histogram, and its start for a recurrence plot. */
struct dfs_stats_image {
    uint32_t counts[DFS_BYTE_VALUES];
    uint8_t excerpt[DFS_STATS_EXCERPT_LEN];
};

struct dfs_stats_cipher {
    const char *name;
    size_t measures;              /* It has the first so many; none if it was not chosen. */
    double *values[DFS_MEASURES]; /* One for each key. */
    struct dfs_stats_image image;
};

struct dfs_stats {
    /* The caller sets these, and zeroes the rest. */
    uint32_t papers; /* A bit for each dfs_paper_id. */
    unsigned keys;
    uint64_t seed;

    struct dfs_stats_image plain;
    struct dfs_stats_cipher ciphers[DFS_STATS_CIPHERS];
    struct {
        unsigned keys, bare, enveloped; /* The keys tried, and those for which it held. */
    } findings[DFS_FINDINGS];
};

/* The engine seals for the findings. Free the results whatever this returns. */
DFS_MUST_CHECK int dfs_stats_run(struct dfs_stats *stats, struct dfs_engine *engine);
void dfs_stats_free(struct dfs_stats *stats);

/* The percentage of keys with each number of hits. */
void dfs_stats_hits(double percent[DFS_STATS_HITS], const double *values, unsigned keys);

void dfs_stats_print(FILE *out, const struct dfs_stats *stats);
/* Returns 0 or -ENOMEM. */
int dfs_stats_print_json(FILE *out, const struct dfs_stats *stats);
