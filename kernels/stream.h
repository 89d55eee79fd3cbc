/* The papers' four ciphers on the CPU, over any part of a message. */
#pragma once

#include "kernels/tables.h"

enum { DFS_MAC_LEN = DFS_GROUP_LEN };

/* `out` is `in`, or apart from it. */
struct dfs_span {
    uint8_t *out;
    const uint8_t *in;
    size_t len;
    uint64_t first_word;
    bool decrypt; /* The MAC covers the ciphertext: `in` if this is set, or else `out`. */
};

/* Within 2^16 words, only bytes 1 and 6 of MAA's round differ between words a period apart. This is the rest,
 * for one period. The planes hold a byte of each word, in an order that the vector code chooses. */
struct dfs_maa_window {
    uint64_t words[DFS_MAA_PERIOD]; /* With SplitMix64's first addition made. */
    uint8_t input1[DFS_MAA_PERIOD], addend1[DFS_MAA_PERIOD], addend6[DFS_MAA_PERIOD];

    /* What one pass over a period leaves for the next. */
    uint8_t byte1[DFS_MAA_PERIOD], byte6[DFS_MAA_PERIOD];
    uint64_t folded[DFS_MAA_PERIOD / DFS_GROUP_WORDS];
};

/* One thread's use of some tables, with what consecutive spans can share. */
struct dfs_stream {
    _Alignas(64) union {
        struct dfs_maa_window window;
        uint64_t epoch_words[DFS_SEEDS];
    } cache;
    uint64_t cached; /* The number of the window or epoch in `cache`. */
    uint32_t filled; /* A bit for each part of `cache` that holds it. */
    const struct dfs_tables *tables;
    const struct dfs_loops *loops;
};

void dfs_stream_begin(struct dfs_stream *stream, const struct dfs_tables *tables);

/* Wipes the stream. */
void dfs_stream_end(struct dfs_stream *stream);

/* Transforms a span and XORs its share of the MAC into `sums`, which start at zero. A message may be cut at
 * any group, and its spans run in any order. For ORSCA the span is the whole message. */
void dfs_stream_run(struct dfs_stream *stream, uint64_t sums[DFS_GROUP_WORDS], const struct dfs_span *span);

/* Runs only `count` of the lanes of an ORSCA message. */
void dfs_stream_run_lanes(struct dfs_stream *stream, const struct dfs_span *message, size_t first,
                          size_t count);

static inline bool dfs_paper_has_mac(enum dfs_paper_id cipher)
{
    return cipher == DFS_PAPER_MEAA || cipher == DFS_PAPER_MAA;
}

/* The last step of MEAA's or MAA's MAC. */
void dfs_mac_finish(uint8_t mac[DFS_MAC_LEN], enum dfs_paper_id cipher, const uint8_t boxes[DFS_BOXES_LEN],
                    const uint64_t sums[DFS_GROUP_WORDS]);
