/* What aead.c asks of a library that has AES-256-GCM. */
#pragma once

#include "crypto/aead.h"

/* A state belongs to one thread, and keeps the schedule of the last key so that the next message can reuse
 * it. No length is above INT_MAX. */
struct dfs_gcm {
    void *(*state_new)(void);        /* NULL on failure. */
    void (*state_free)(void *state); /* Wipes it. */

    /* These return 0 or -EIO. Opening may also return -EBADMSG, and leaves wiping `out` to its caller. */
    int (*seal)(void *state, void *out, uint8_t tag[DFS_TAG_LEN], const void *in, size_t len,
                const struct dfs_aead_params *params);
    int (*open)(void *state, void *out, const void *in, size_t len, const uint8_t tag[DFS_TAG_LEN],
                const struct dfs_aead_params *params);
};

const struct dfs_gcm *dfs_gcm_openssl(void);

/* Intel's library. These return NULL if the build lacks it, or the processor lacks the instructions. */
const struct dfs_gcm *dfs_gcm_ipsec_avx2(void);
const struct dfs_gcm *dfs_gcm_ipsec_avx512(void);
