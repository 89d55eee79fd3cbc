/* SHA512_* is deprecated but kept, and unlike EVP_Digest neither allocates nor takes a lock. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "crypto/paper.h"

#include "kernels/bytes.h"

#include <errno.h>
#include <openssl/sha.h>
#include <stdlib.h>

static const char *const names[DFS_PAPER_COUNT] = {"meaa", "maa", "orsca", "plbc"};

const char *dfs_paper_name(enum dfs_paper_id cipher)
{
    return names[cipher];
}

int dfs_paper_parse(enum dfs_paper_id *cipher, const char *name)
{
    for (size_t i = 0; i < DFS_COUNT(names); i++) {
        if (strcmp(names[i], name) == 0) {
            *cipher = i;
            return 0;
        }
    }
    return -EINVAL;
}

int dfs_paper_fill_tables(struct dfs_tables *tables, const struct dfs_paper_secret *secret,
                          const struct dfs_paper_nonce *nonce)
{
    uint8_t key[DFS_DYNAMIC_KEY_LEN];
    for (size_t i = 0; i < sizeof key; i++)
        key[i] = secret->bytes[i] ^ nonce->bytes[i];
    SHA512_CTX hash;
    SHA512_Init(&hash);
    SHA512_Update(&hash, key, sizeof key);
    SHA512_Final(key, &hash);
    int err = dfs_tables_fill(tables, key);
    explicit_bzero(&hash, sizeof hash);
    explicit_bzero(key, sizeof key);
    return err;
}

int dfs_paper_tables_new(struct dfs_tables **tables, enum dfs_paper_id cipher,
                         const struct dfs_paper_secret *secret, const struct dfs_paper_nonce *nonce,
                         size_t max_len)
{
    size_t count = dfs_tables_count(cipher, DFS_SEEDS, cipher == DFS_PAPER_ORSCA ? max_len : 0);
    struct dfs_tables *made = malloc(sizeof *made + count * sizeof made->words[0]);
    if (!made)
        return -ENOMEM;
    *made = (struct dfs_tables){.cipher = cipher, .count = count, .words = (void *)(made + 1)};
    int err = dfs_paper_fill_tables(made, secret, nonce);
    if (err) {
        dfs_paper_tables_free(made);
        return err;
    }
    *tables = made;
    return 0;
}

void dfs_paper_tables_free(struct dfs_tables *tables)
{
    if (tables)
        explicit_bzero(tables, sizeof *tables + tables->count * sizeof tables->words[0]);
    free(tables);
}
