#include "crypto/aead.h"

#include <errno.h>
#include <limits.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* One for each thread. It remembers its key, since setting a nonce alone costs less than half as much. */
struct context {
    EVP_CIPHER_CTX *evp;
    struct dfs_key key;
    bool keyed;
};

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t context_key;
static EVP_CIPHER *gcm;

static void context_free(void *pointer)
{
    struct context *context = pointer;
    EVP_CIPHER_CTX_free(context->evp);
    OPENSSL_cleanse(context, sizeof *context);
    free(context);
}

static void set_up(void)
{
    if (pthread_key_create(&context_key, context_free) == 0)
        gcm = EVP_CIPHER_fetch(NULL, "AES-256-GCM", NULL);
}

static struct context *context_get(void)
{
    pthread_once(&once, set_up);
    if (!gcm)
        return NULL;
    struct context *context = pthread_getspecific(context_key);
    if (context)
        return context;
    context = calloc(1, sizeof *context);
    if (!context)
        return NULL;
    context->evp = EVP_CIPHER_CTX_new();
    if (!context->evp || !EVP_CipherInit_ex2(context->evp, gcm, NULL, NULL, 1, NULL) ||
        pthread_setspecific(context_key, context)) {
        context_free(context);
        return NULL;
    }
    return context;
}

void dfs_aead_forget(void)
{
    pthread_once(&once, set_up);
    struct context *context = gcm ? pthread_getspecific(context_key) : NULL;
    if (context) {
        pthread_setspecific(context_key, NULL);
        context_free(context);
    }
}

/* Runs all of the message but its tag. Returns NULL if OpenSSL fails. */
static EVP_CIPHER_CTX *transform(void *out, const void *in, size_t len, const struct dfs_aead_params *params,
                                 bool seal)
{
    struct context *context = context_get();
    if (!context || len > INT_MAX || params->ad_len > INT_MAX)
        return NULL;
    bool same_key = context->keyed && dfs_secrets_equal(&context->key, params->key, DFS_KEY_LEN);
    context->key = *params->key;
    context->keyed = EVP_CipherInit_ex2(context->evp, NULL, same_key ? NULL : params->key->bytes,
                                        params->nonce.bytes, seal, NULL);
    int written;
    if (!context->keyed ||
        (params->ad_len &&
         !EVP_CipherUpdate(context->evp, NULL, &written, params->ad, (int)params->ad_len)) ||
        (len && !EVP_CipherUpdate(context->evp, out, &written, in, (int)len)))
        return NULL;
    return context->evp;
}

int dfs_aead_seal(void *out, uint8_t tag[DFS_TAG_LEN], const void *in, size_t len,
                  const struct dfs_aead_params *params)
{
    OSSL_PARAM wanted[] = {OSSL_PARAM_octet_string("tag", tag, DFS_TAG_LEN), OSSL_PARAM_END};
    EVP_CIPHER_CTX *evp = transform(out, in, len, params, true);
    int written;
    return evp && EVP_EncryptFinal_ex(evp, tag, &written) && EVP_CIPHER_CTX_get_params(evp, wanted) ? 0
                                                                                                    : -EIO;
}

int dfs_aead_open(void *out, const void *in, size_t len, const uint8_t tag[DFS_TAG_LEN],
                  const struct dfs_aead_params *params)
{
    uint8_t expected[DFS_TAG_LEN];
    memcpy(expected, tag, sizeof expected);
    OSSL_PARAM given[] = {OSSL_PARAM_octet_string("tag", expected, sizeof expected), OSSL_PARAM_END};
    EVP_CIPHER_CTX *evp = transform(out, in, len, params, false);
    int written, err = -EIO;
    if (evp && EVP_CIPHER_CTX_set_params(evp, given))
        err = EVP_DecryptFinal_ex(evp, expected, &written) > 0 ? 0 : -EBADMSG;
    if (err && len)
        OPENSSL_cleanse(out, len);
    return err;
}
