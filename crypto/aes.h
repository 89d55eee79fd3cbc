/* OpenSSL's AES-256 on single blocks, for the modes that it lacks or that finish outside it. */
#pragma once

#include "crypto/keys.h"

#include <openssl/types.h>

/* Starts zeroed, and belongs to one thread. */
struct dfs_aes {
    EVP_CIPHER_CTX *evp;
};

/* These return 0 or -EIO. `len` is a multiple of 16, and `out` may equal `in`. */
DFS_MUST_CHECK int dfs_aes_set_key(struct dfs_aes *aes, const uint8_t key[DFS_KEY_LEN]);
DFS_MUST_CHECK int dfs_aes_encrypt(struct dfs_aes *aes, void *out, const void *in, size_t len);

/* Wipes the key. */
void dfs_aes_end(struct dfs_aes *aes);
