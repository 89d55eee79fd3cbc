/* A key slot: the master key, wrapped under what Argon2id makes of one secret. */
#pragma once

#include "fs/base/identity.h"
#include "fs/header/secret.h"

enum {
    DFS_SLOT_LEN = 128,
    DFS_SALT_LEN = 32,
    DFS_KDF_DEFAULT_MIB = 256,
    DFS_KDF_MAX_MIB = 4096,
    DFS_KDF_DEFAULT_MS = 1000,
    DFS_KDF_MAX_MS = 10000,
};

struct dfs_kdf_cost {
    uint32_t memory_mib, passes, lanes;
};

/* Enough for a secret that cannot be guessed, as a recovery key cannot. */
#define DFS_KDF_LEAST ((struct dfs_kdf_cost){.memory_mib = 1, .passes = 1, .lanes = 1})

struct dfs_slot {
    enum dfs_secret_kind kind; /* DFS_SECRET_NONE: the slot is free, and all else is zero. */
    struct dfs_kdf_cost cost;
    uint64_t created; /* Seconds since 1970. */
    uint8_t salt[DFS_SALT_LEN];
    struct dfs_nonce nonce;
    uint8_t wrapped[DFS_KEY_LEN], tag[DFS_TAG_LEN];
};

/* Finds how many passes over that much memory take this machine about `target_ms`; at least one. */
DFS_MUST_CHECK int dfs_kdf_tune(struct dfs_kdf_cost *cost, uint32_t memory_mib, uint32_t target_ms,
                                struct dfs_error *error);

/* False if it asks for no work, or for absurd memory or time. */
bool dfs_kdf_is_sane(const struct dfs_kdf_cost *cost);

DFS_MUST_CHECK int dfs_slot_seal(struct dfs_slot *slot, const struct dfs_identity *identity,
                                 const struct dfs_secret *secret, const struct dfs_kdf_cost *cost,
                                 struct dfs_error *error);

/* Returns -EKEYREJECTED, and no message, unless the secret is this slot's. A password is also tried as a
 * recovery key. */
DFS_MUST_CHECK int dfs_slot_open(struct dfs_master_key *master, const struct dfs_slot *slot,
                                 const uint8_t id[static DFS_VOLUME_ID_LEN], const struct dfs_secret *secret,
                                 struct dfs_error *error);

bool dfs_slot_equal(const struct dfs_slot *a, const struct dfs_slot *b);
void dfs_slot_encode(uint8_t out[static DFS_SLOT_LEN], const struct dfs_slot *slot);

/* Returns false if a reserved byte is set. Kind and cost are the caller's to judge. */
DFS_MUST_CHECK bool dfs_slot_decode(struct dfs_slot *slot, const uint8_t in[static DFS_SLOT_LEN]);
