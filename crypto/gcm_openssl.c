/* AES-256-GCM from OpenSSL, which every build has and which the tests take as the reference. */
#include "crypto/gcm.h"

#include <errno.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

struct state {
    EVP_CIPHER_CTX *evp;
    struct dfs_key key;
    bool keyed;
};

static void state_free(void *pointer)
{
    struct state *state = pointer;
    EVP_CIPHER_CTX_free(state->evp);
    explicit_bzero(state, sizeof *state);
    free(state);
}

static void *state_new(void)
{
    struct state *state = calloc(1, sizeof *state);
    if (!state)
        return NULL;
    state->evp = EVP_CIPHER_CTX_new();
    if (!state->evp || !EVP_CipherInit_ex2(state->evp, EVP_aes_256_gcm(), NULL, NULL, 1, NULL)) {
        state_free(state);
        return NULL;
    }
    return state;
}

/* Runs all of the message but its tag. Setting a nonce alone costs less than half as much as setting a key
 * with it. */
static bool transform(struct state *state, void *out, const void *in, size_t len,
                      const struct dfs_aead_params *params, bool seal)
{
    bool same_key = state->keyed && dfs_secrets_equal(&state->key, params->key, DFS_KEY_LEN);
    state->key = *params->key;
    state->keyed = EVP_CipherInit_ex2(state->evp, NULL, same_key ? NULL : params->key->bytes,
                                      params->nonce.bytes, seal, NULL);
    int written;
    return state->keyed &&
           (!params->ad_len ||
            EVP_CipherUpdate(state->evp, NULL, &written, params->ad, (int)params->ad_len)) &&
           (!len || EVP_CipherUpdate(state->evp, out, &written, in, (int)len));
}

static int seal_message(void *pointer, void *out, uint8_t tag[DFS_TAG_LEN], const void *in, size_t len,
                        const struct dfs_aead_params *params)
{
    struct state *state = pointer;
    OSSL_PARAM wanted[] = {OSSL_PARAM_octet_string("tag", tag, DFS_TAG_LEN), OSSL_PARAM_END};
    int written;
    bool sealed = transform(state, out, in, len, params, true) &&
                  EVP_EncryptFinal_ex(state->evp, tag, &written) &&
                  EVP_CIPHER_CTX_get_params(state->evp, wanted);
    return sealed ? 0 : -EIO;
}

static int open_message(void *pointer, void *out, const void *in, size_t len, const uint8_t tag[DFS_TAG_LEN],
                        const struct dfs_aead_params *params)
{
    struct state *state = pointer;
    uint8_t expected[DFS_TAG_LEN];
    memcpy(expected, tag, sizeof expected);
    OSSL_PARAM given[] = {OSSL_PARAM_octet_string("tag", expected, sizeof expected), OSSL_PARAM_END};
    if (!transform(state, out, in, len, params, false) || !EVP_CIPHER_CTX_set_params(state->evp, given))
        return -EIO;
    int written;
    return EVP_DecryptFinal_ex(state->evp, expected, &written) > 0 ? 0 : -EBADMSG;
}

const struct dfs_gcm *dfs_gcm_openssl(void)
{
    static const struct dfs_gcm gcm = {state_new, state_free, seal_message, open_message};
    return &gcm;
}
