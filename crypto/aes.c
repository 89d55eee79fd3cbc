#include "crypto/aes.h"

#include <errno.h>
#include <openssl/evp.h>
#include <pthread.h>

static pthread_once_t once = PTHREAD_ONCE_INIT;
static EVP_CIPHER *ecb;

static void fetch(void)
{
    ecb = EVP_CIPHER_fetch(NULL, "AES-256-ECB", NULL);
}

int dfs_aes_set_key(struct dfs_aes *aes, const uint8_t key[DFS_KEY_LEN])
{
    if (aes->evp)
        return EVP_EncryptInit_ex2(aes->evp, NULL, key, NULL, NULL) ? 0 : -EIO;
    pthread_once(&once, fetch);
    aes->evp = EVP_CIPHER_CTX_new();
    return aes->evp && EVP_EncryptInit_ex2(aes->evp, ecb, key, NULL, NULL) ? 0 : -EIO;
}

int dfs_aes_encrypt(struct dfs_aes *aes, void *out, const void *in, size_t len)
{
    int written;
    return EVP_EncryptUpdate(aes->evp, out, &written, in, (int)len) ? 0 : -EIO;
}

void dfs_aes_end(struct dfs_aes *aes)
{
    EVP_CIPHER_CTX_free(aes->evp);
    aes->evp = NULL;
}
