/* AES-256-GCM on one message, from the fastest library at hand. Safe from any thread; `out` may equal
 * `in`. */
#pragma once

#include "crypto/keys.h"

struct dfs_aead_params {
    const struct dfs_key *key;
    struct dfs_nonce nonce;
    const void *ad;
    size_t ad_len;
};

DFS_MUST_CHECK int dfs_aead_seal(void *out, uint8_t tag[DFS_TAG_LEN], const void *in, size_t len,
                                 const struct dfs_aead_params *params);

/* Returns -EBADMSG, with `out` zeroed, unless the tag holds. */
DFS_MUST_CHECK int dfs_aead_open(void *out, const void *in, size_t len, const uint8_t tag[DFS_TAG_LEN],
                                 const struct dfs_aead_params *params);

/* A thread keeps the last key that it used until it exits or forks. This wipes the calling thread's at
 * once. */
void dfs_aead_forget(void);

/* Whose code does the work. All give the same bytes. */
enum dfs_aead_code { DFS_AEAD_OPENSSL, DFS_AEAD_IPSEC_AVX2, DFS_AEAD_IPSEC_AVX512, DFS_AEAD_COUNT };

/* "openssl", "ipsec-mb-avx2" or "ipsec-mb-avx512". */
const char *dfs_aead_name(enum dfs_aead_code code);

/* Whether this build has the code, and this processor can run it. */
bool dfs_aead_available(enum dfs_aead_code code);

/* The fastest on this processor, which is the default. The first call takes a millisecond or two to find
 * out. */
enum dfs_aead_code dfs_aead_best(void);
enum dfs_aead_code dfs_aead_current(void);

/* Sets the code for the whole process. Returns false, and changes nothing, if it is not available. */
bool dfs_aead_force(enum dfs_aead_code code);
