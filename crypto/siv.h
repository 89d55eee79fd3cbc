/* AES-256-GCM-SIV (RFC 8452) and its four-key variant, on one message. `out` may equal `in`. */
#pragma once

#include "crypto/aead.h"
#include "crypto/aes.h"

#include <stdbool.h>

struct dfs_siv {
    struct dfs_aes aes; /* Starts zeroed, serves any number of messages, and is the caller's to end. */
    bool four_keys;
};

DFS_MUST_CHECK int dfs_siv_seal(struct dfs_siv *siv, void *out, uint8_t tag[DFS_TAG_LEN], const void *in,
                                size_t len, const struct dfs_aead_params *params);

/* Returns -EBADMSG, with `out` zeroed, unless the tag holds. */
DFS_MUST_CHECK int dfs_siv_open(struct dfs_siv *siv, void *out, const void *in, size_t len,
                                const uint8_t tag[DFS_TAG_LEN], const struct dfs_aead_params *params);
