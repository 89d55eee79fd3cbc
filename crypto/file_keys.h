/* What the engine takes from a file's keys. Every call is safe from any thread. */
#pragma once

#include "crypto/engine.h"
#include "crypto/paper.h"

/* The key of a suite's envelope. */
DFS_MUST_CHECK int dfs_file_envelope_key(struct dfs_key *key, const struct dfs_file_keys *keys,
                                         const struct dfs_suite *suite);

/* The file's tables, covering at least a message of `len` bytes from `first_word`. They live as long as
 * `keys`. Returns NULL without memory. */
const struct dfs_tables *dfs_file_tables(struct dfs_file_keys *keys, enum dfs_paper_id cipher,
                                         uint64_t first_word, size_t len);

/* The tables of one chunk under a bare suite, with their words. */
struct dfs_bare_tables {
    struct dfs_tables tables;
    uint64_t words[DFS_SEEDS];
};

/* `nonce` is the chunk's own. The caller wipes `bare`. */
DFS_MUST_CHECK int dfs_file_bare_tables(struct dfs_bare_tables *bare, const struct dfs_file_keys *keys,
                                        const struct dfs_suite *suite, struct dfs_nonce nonce,
                                        uint64_t chunk_no, size_t len);
