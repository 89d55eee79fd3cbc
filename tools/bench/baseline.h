/* The ciphers that the papers compare with, and AES-256-GCM with no engine around it: OpenSSL's, and the
 * fastest that this machine has. They are here to be timed: nonces are positions, and no volume can use
 * them. */
#pragma once

#include <stdbool.h>

#include "crypto/keys.h"

enum dfs_baseline_id {
    DFS_BASELINE_GCM,
    DFS_BASELINE_FASTEST_GCM,
    DFS_BASELINE_AES,
    DFS_BASELINE_SPECK,
    DFS_BASELINE_SIMON,
    DFS_BASELINE_COUNT,
};

enum { DFS_BLOCK_LEN = 16 };

/* A keyed cipher. It belongs to one thread at a time. */
struct dfs_baseline;

/* "openssl-gcm", "fastest-gcm", "aes-128-ctr", "speck-128-ctr" or "simon-128-ctr". */
const char *dfs_baseline_name(enum dfs_baseline_id id);

static inline bool dfs_baseline_is_gcm(enum dfs_baseline_id id)
{
    return id == DFS_BASELINE_GCM || id == DFS_BASELINE_FASTEST_GCM;
}

/* GCM takes all of the key, and the others its first half. Returns NULL without memory. */
struct dfs_baseline *dfs_baseline_new(enum dfs_baseline_id id, const struct dfs_key *key);
void dfs_baseline_free(struct dfs_baseline *baseline);

struct dfs_baseline_chunk {
    uint8_t *out;
    const uint8_t *in;
    size_t len;
    uint8_t counter[DFS_BLOCK_LEN]; /* The first counter block. GCM's nonce is its last 12 bytes. */
    uint8_t *tag;                   /* Only for GCM. */
    bool open;
};

/* The counter block of the byte at `off`, a multiple of the block's length, in a message counted from 0. */
void dfs_baseline_counter(uint8_t counter[DFS_BLOCK_LEN], const struct dfs_baseline *baseline, uint64_t off);

/* Returns 0, -EBADMSG for a wrong tag, or -EIO. */
DFS_MUST_CHECK int dfs_baseline_run(struct dfs_baseline *baseline, const struct dfs_baseline_chunk *chunk);

/* Whether dfs_baseline_run() gives the cipher's published test vector. */
bool dfs_baseline_is_sound(enum dfs_baseline_id id);
