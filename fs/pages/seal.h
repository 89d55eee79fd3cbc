/* The keys of the meta log, and the self-contained boxes that roots and heads are sealed in. */
#pragma once

#include "fs/base/identity.h"

enum { DFS_BOX_OVERHEAD = DFS_NONCE_LEN + DFS_TAG_LEN };

struct dfs_writer_keys {
    struct dfs_key page, root;
};

DFS_MUST_CHECK int dfs_writer_keys_derive(struct dfs_writer_keys *keys, const struct dfs_identity *identity,
                                          uint64_t writer_id);
DFS_MUST_CHECK int dfs_head_key_derive(struct dfs_key *key, const struct dfs_identity *identity);

/* A box is a random nonce, `len` bytes of ciphertext and the tag. */
DFS_MUST_CHECK int dfs_box_seal(uint8_t *box, const uint8_t *plain, size_t len, const struct dfs_key *key,
                                const void *ad, size_t ad_len);
DFS_MUST_CHECK int dfs_box_open(uint8_t *plain, size_t len, const uint8_t *box, const struct dfs_key *key,
                                const void *ad, size_t ad_len);
