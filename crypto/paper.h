/* The papers' one-round ciphers as published: bare, on one whole message. This is for measuring and studying
 * them; they keep nothing secret. kernels/vector.h chooses the CPU code that runs them. */
#pragma once

#include "crypto/engine.h"
#include "kernels/stream.h"

/* The papers' K and N. */
struct dfs_paper_secret {
    uint8_t bytes[DFS_DYNAMIC_KEY_LEN];
};

struct dfs_paper_nonce {
    uint8_t bytes[DFS_DYNAMIC_KEY_LEN];
};

/* "meaa", "maa", "orsca" or "plbc". Parsing returns -EINVAL for any other word. */
const char *dfs_paper_name(enum dfs_paper_id cipher);
DFS_MUST_CHECK int dfs_paper_parse(enum dfs_paper_id *cipher, const char *name);

/* dfs_tables_fill() from the dynamic key, SHA-512(K xor N). */
DFS_MUST_CHECK int dfs_paper_fill_tables(struct dfs_tables *tables, const struct dfs_paper_secret *secret,
                                         const struct dfs_paper_nonce *nonce);

/* Allocates a cipher's tables. ORSCA has a seed for each 256 bytes, so its tables serve messages of up to
 * `max_len` bytes; the others' serve any. Threads may share them. */
DFS_MUST_CHECK int dfs_paper_tables_new(struct dfs_tables **tables, enum dfs_paper_id cipher,
                                        const struct dfs_paper_secret *secret,
                                        const struct dfs_paper_nonce *nonce, size_t max_len);
/* Wipes them. Accepts NULL. */
void dfs_paper_tables_free(struct dfs_tables *tables);

/* Encrypts or decrypts a message, and gives the MAC of its ciphertext, or zeros if the cipher has none.
 * `mac` may be NULL. ORSCA has no word index, so its `first_word` must be 0.
 *
 * With no engine, this runs on the calling thread; with a DFS_ENGINE_GPU engine, on the GPU; with any other,
 * on that engine's threads. Nothing is redone elsewhere. The GPU answers -ENOTSUP for MAA and for a first
 * word that does not start a group of four, and -EIO if it fails. A message that the tables do not serve is
 * -EINVAL. */
DFS_MUST_CHECK int dfs_paper_run(struct dfs_engine *engine, uint8_t *mac, const struct dfs_tables *tables,
                                 const struct dfs_span *message);
