/* Keys and nonces, each a type of its own so that swapping two cannot compile, and where they come from. */
#pragma once

#include "kernels/bytes.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DFS_MUST_CHECK __attribute__((warn_unused_result))

enum { DFS_KEY_LEN = 32, DFS_FILE_NONCE_LEN = 32, DFS_NONCE_LEN = 12, DFS_TAG_LEN = 16 };

struct dfs_master_key {
    uint8_t bytes[DFS_KEY_LEN];
};

struct dfs_key {
    uint8_t bytes[DFS_KEY_LEN];
};

struct dfs_file_nonce {
    uint8_t bytes[DFS_FILE_NONCE_LEN];
};

/* A 96-bit little-endian number. */
struct dfs_nonce {
    uint8_t bytes[DFS_NONCE_LEN];
};

/* Returns `nonce + count`, modulo 2^96. */
static inline struct dfs_nonce dfs_nonce_add(struct dfs_nonce nonce, uint64_t count)
{
    uint64_t low = dfs_load64(nonce.bytes) + count;
    dfs_store64(nonce.bytes, low);
    dfs_store32(nonce.bytes + 8, dfs_load32(nonce.bytes + 8) + (low < count));
    return nonce;
}

/* Compares in constant time. Every chunk needs this up to three times, so it is inline and takes a word at a
 * time. The empty assembly hides the sum from the compiler, which could otherwise stop at a difference. */
DFS_MUST_CHECK static inline bool dfs_secrets_equal(const void *a, const void *b, size_t len)
{
    const uint8_t *left = a, *right = b;
    uint64_t differences = 0;
    size_t off = 0;
    for (; len - off >= sizeof differences; off += sizeof differences) {
        differences |= dfs_load64(left + off) ^ dfs_load64(right + off);
        __asm__("" : "+r"(differences));
    }
    for (; off < len; off++) {
        differences |= left[off] ^ right[off];
        __asm__("" : "+r"(differences));
    }
    return !differences;
}

/* Fills `out` with random bytes. Returns 0 or -EIO. Keys and nonces come from the kernel, which is the faster
 * for so few bytes and leaves no state for a child or a copy of a virtual machine to replay. Filler of more
 * than 256 bytes comes from OpenSSL. */
DFS_MUST_CHECK int dfs_random(void *out, size_t len);

/* HKDF-Expand (RFC 5869) with SHA-256. The master key is uniformly random, so it serves as the PRK.
 * The info string is `label`, a zero byte, then `context`; together at most 128 bytes. */
DFS_MUST_CHECK int dfs_derive(void *out, size_t out_len, const struct dfs_master_key *master,
                              const char *label, const void *context, size_t context_len);
