/* POLYVAL (RFC 8452), in constant time. The GPU's GHASH uses the same field, as the RFC's appendix A
 * shows. */
#pragma once

#include "kernels/field.h"

enum { DFS_BLOCK_LEN = 16, DFS_POLYVAL_POWERS = 8 };

struct dfs_polyval {
    struct dfs_field sum;
    struct dfs_field powers[DFS_POLYVAL_POWERS]; /* The key, its square, and so on. */
    const struct dfs_multiplier *multiplier;
};

struct dfs_multiplier {
    /* The RFC's dot(): a * b / x^128. */
    struct dfs_field (*dot)(struct dfs_field a, struct dfs_field b);
    void (*absorb)(struct dfs_polyval *hash, const uint8_t *blocks, size_t count);
};

extern const struct dfs_multiplier dfs_multiplier_portable;

/* The processor's carry-less multiplication if it has one, or else the portable multiplier. */
const struct dfs_multiplier *dfs_multiplier_best(void);

void dfs_polyval_begin(struct dfs_polyval *hash, const struct dfs_multiplier *multiplier,
                       const uint8_t key[DFS_BLOCK_LEN]);

/* Pads the data with zeros to a whole block. */
void dfs_polyval_update(struct dfs_polyval *hash, const void *data, size_t len);

/* Wipes `hash`. */
void dfs_polyval_end(uint8_t out[DFS_BLOCK_LEN], struct dfs_polyval *hash);
