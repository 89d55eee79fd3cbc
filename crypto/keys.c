/* HMAC is spelled out over OpenSSL's SHA256_* calls, which 3.0 deprecates but keeps. Its EVP_KDF looks the
 * digest up under a lock and allocates on every derivation, which costs more than sealing a small file. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "crypto/keys.h"

#include "kernels/bytes.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

enum { MAX_INFO_LEN = 128, MAX_BLOCKS = 255, INNER_PAD = 0x36, OUTER_PAD = 0x5c };

static void absorb_padded_key(SHA256_CTX *hash, const struct dfs_master_key *master, uint8_t pad)
{
    uint8_t block[SHA256_CBLOCK];
    memset(block, pad, sizeof block);
    for (size_t i = 0; i < DFS_KEY_LEN; i++)
        block[i] ^= master->bytes[i];
    SHA256_Init(hash);
    SHA256_Update(hash, block, sizeof block);
    OPENSSL_cleanse(block, sizeof block);
}

int dfs_derive(void *out, size_t out_len, const struct dfs_master_key *master, const char *label,
               const void *context, size_t context_len)
{
    size_t label_len = strlen(label) + 1;
    if (label_len > MAX_INFO_LEN || context_len > MAX_INFO_LEN - label_len ||
        out_len > (size_t)MAX_BLOCKS * SHA256_DIGEST_LENGTH)
        return -EINVAL;

    struct {
        SHA256_CTX inner, outer, hash;
        uint8_t block[SHA256_DIGEST_LENGTH];
    } secret;
    absorb_padded_key(&secret.inner, master, INNER_PAD);
    absorb_padded_key(&secret.outer, master, OUTER_PAD);
    uint8_t counter = 1;
    for (size_t done = 0; done < out_len; done += sizeof secret.block, counter++) {
        secret.hash = secret.inner;
        if (done)
            SHA256_Update(&secret.hash, secret.block, sizeof secret.block);
        SHA256_Update(&secret.hash, label, label_len);
        SHA256_Update(&secret.hash, context, context_len);
        SHA256_Update(&secret.hash, &counter, 1);
        SHA256_Final(secret.block, &secret.hash);
        secret.hash = secret.outer;
        SHA256_Update(&secret.hash, secret.block, sizeof secret.block);
        SHA256_Final(secret.block, &secret.hash);
        memcpy((uint8_t *)out + done, secret.block, dfs_min(sizeof secret.block, out_len - done));
    }
    OPENSSL_cleanse(&secret, sizeof secret);
    return 0;
}
