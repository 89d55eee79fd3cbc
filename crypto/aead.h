/* AES-256-GCM on one message, from OpenSSL. Safe from any thread; `out` may equal `in`. */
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

/* A thread keeps the last key that it used until it exits. This wipes the calling thread's at once. */
void dfs_aead_forget(void);
