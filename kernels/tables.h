/* What a dynamic key expands to: the two boxes, and one table that holds all that a cipher does to its
 * seeds before a word's index comes in. */
#pragma once

#include "kernels/rounds.h"

enum dfs_paper_id { DFS_PAPER_MEAA, DFS_PAPER_MAA, DFS_PAPER_ORSCA, DFS_PAPER_PLBC, DFS_PAPER_COUNT };

enum {
    DFS_DYNAMIC_KEY_LEN = 64,
    DFS_STRIDE_WORDS = 64, /* Vector code takes whole strides, so tables hold whole strides. */
    DFS_EPOCH_SHIFT = 32,  /* MEAA's table changes every 2^32 words. */
};

/* Word i's round starts from `i ^ words[i % DFS_SEEDS]`, or `i % DFS_MAA_PERIOD` in MAA. ORSCA's `words` are
 * its lanes' seeds. A shorter table is a prefix of a longer one. */
struct dfs_tables {
    uint8_t boxes[DFS_BOXES_LEN];
    enum dfs_paper_id cipher;
    size_t count;
    uint64_t *words;
};

/* The entries that a message of `len` bytes reaches, if it starts at `first_word`. */
size_t dfs_tables_count(enum dfs_paper_id cipher, uint64_t first_word, uint64_t len);

/* Fills the boxes and the words. The caller sets the other fields and owns `words`. Returns 0 or -ENOMEM, but
 * it can fail only for a table of more than DFS_SEEDS entries. */
__attribute__((warn_unused_result)) int dfs_tables_fill(struct dfs_tables *tables,
                                                        const uint8_t dynamic_key[DFS_DYNAMIC_KEY_LEN]);

/* The bytes from word `index` to the end of its epoch. */
static inline uint64_t dfs_epoch_left_len(uint64_t index)
{
    return ((uint64_t)(uint32_t)~index + 1) * DFS_WORD_LEN;
}

/* MEAA's entry for word `index` of any epoch. `words` itself is that of epoch 0. */
uint64_t dfs_tables_meaa_entry(const struct dfs_tables *tables, uint64_t index);

/* Copies the table, as it is for the epoch of word `index`. */
void dfs_tables_copy_words(uint64_t *words, const struct dfs_tables *tables, uint64_t index);
