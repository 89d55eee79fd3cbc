#include "crypto/siv.h"

#include "kernels/bytes.h"
#include "kernels/polyval.h"

#include <errno.h>

/* The subkeys are cut from the pieces T0, T1, ..., each the first half of an AES block. */
enum { PIECE_LEN = 8, RFC_PIECES = 6, MAX_PIECES = 12, KEYSTREAM_LEN = 4096 };

struct subkeys {
    uint8_t pieces[MAX_PIECES * PIECE_LEN]; /* POLYVAL's key is the first two. */
    const uint8_t *tag, *start, *counter;   /* The RFC has no key for the first counter block. */
};

typedef uint32_t block_words __attribute__((vector_size(DFS_BLOCK_LEN)));

static int encrypt_under(struct dfs_siv *siv, const uint8_t *key, uint8_t *blocks, size_t len)
{
    int err = dfs_aes_set_key(&siv->aes, key);
    return err ? err : dfs_aes_encrypt(&siv->aes, blocks, blocks, len);
}

static int derive_subkeys(struct dfs_siv *siv, struct subkeys *keys, const struct dfs_aead_params *params)
{
    uint8_t blocks[MAX_PIECES][DFS_BLOCK_LEN];
    size_t count = siv->four_keys ? MAX_PIECES : RFC_PIECES;
    for (size_t i = 0; i < count; i++) {
        dfs_store32(blocks[i], i);
        memcpy(blocks[i] + 4, params->nonce.bytes, DFS_NONCE_LEN);
    }
    int err = encrypt_under(siv, params->key->bytes, (uint8_t *)blocks, count * DFS_BLOCK_LEN);
    for (size_t i = 0; i < count; i++)
        memcpy(keys->pieces + i * PIECE_LEN, blocks[i], PIECE_LEN);
    explicit_bzero(blocks, sizeof blocks);
    keys->tag = keys->pieces + (siv->four_keys ? 1 : 2) * PIECE_LEN;
    keys->start = siv->four_keys ? keys->pieces + 5 * PIECE_LEN : NULL;
    keys->counter = siv->four_keys ? keys->pieces + 8 * PIECE_LEN : keys->tag;
    return err;
}

static int make_tag(struct dfs_siv *siv, uint8_t tag[DFS_TAG_LEN], const struct subkeys *keys,
                    const void *plain, size_t len, const struct dfs_aead_params *params)
{
    uint8_t lengths[DFS_BLOCK_LEN];
    dfs_store64(lengths, (uint64_t)params->ad_len * 8);
    dfs_store64(lengths + 8, (uint64_t)len * 8);
    struct dfs_polyval hash;
    dfs_polyval_begin(&hash, dfs_multiplier_best(), keys->pieces);
    dfs_polyval_update(&hash, params->ad, params->ad_len);
    dfs_polyval_update(&hash, plain, len);
    dfs_polyval_update(&hash, lengths, sizeof lengths);
    dfs_polyval_end(tag, &hash);
    for (size_t i = 0; i < DFS_NONCE_LEN; i++)
        tag[i] ^= params->nonce.bytes[i];
    tag[DFS_TAG_LEN - 1] &= 0x7f;
    return encrypt_under(siv, keys->tag, tag, DFS_TAG_LEN);
}

static void xor_keystream(uint8_t *out, const uint8_t *in, const block_words *keystream, size_t len)
{
    size_t off = 0;
    for (; len - off >= DFS_BLOCK_LEN; off += DFS_BLOCK_LEN) {
        block_words block;
        memcpy(&block, in + off, sizeof block);
        block ^= keystream[off / DFS_BLOCK_LEN];
        memcpy(out + off, &block, sizeof block);
    }
    for (; off < len; off++)
        out[off] = in[off] ^ ((const uint8_t *)keystream)[off];
}

/* The counter is the block's first 32 bits, little-endian, which OpenSSL's counter mode cannot follow. */
static int run_counter(struct dfs_siv *siv, uint8_t *out, const uint8_t *in, size_t len,
                       const struct subkeys *keys, const uint8_t tag[DFS_TAG_LEN])
{
    uint8_t start[DFS_BLOCK_LEN];
    memcpy(start, tag, sizeof start);
    int err = keys->start ? encrypt_under(siv, keys->start, start, sizeof start) : 0;
    if (!err)
        err = dfs_aes_set_key(&siv->aes, keys->counter);
    start[DFS_BLOCK_LEN - 1] |= 0x80;
    uint32_t counter = dfs_load32(start);
    block_words fixed, keystream[KEYSTREAM_LEN / DFS_BLOCK_LEN];
    memcpy(&fixed, start, sizeof fixed);
    fixed[0] = 0;
    for (size_t off = 0; !err && off < len; off += KEYSTREAM_LEN) {
        size_t step = dfs_min(KEYSTREAM_LEN, len - off), blocks = dfs_div_up(step, DFS_BLOCK_LEN);
        for (size_t k = 0; k < blocks; k++)
            keystream[k] = fixed | (block_words){htole32(counter++)};
        err = dfs_aes_encrypt(&siv->aes, keystream, keystream, blocks * DFS_BLOCK_LEN);
        if (!err)
            xor_keystream(out + off, in + off, keystream, step);
    }
    explicit_bzero(keystream, sizeof keystream);
    return err;
}

int dfs_siv_seal(struct dfs_siv *siv, void *out, uint8_t tag[DFS_TAG_LEN], const void *in, size_t len,
                 const struct dfs_aead_params *params)
{
    struct subkeys keys;
    int err = derive_subkeys(siv, &keys, params);
    if (!err)
        err = make_tag(siv, tag, &keys, in, len, params);
    if (!err)
        err = run_counter(siv, out, in, len, &keys, tag);
    explicit_bzero(&keys, sizeof keys);
    return err;
}

int dfs_siv_open(struct dfs_siv *siv, void *out, const void *in, size_t len, const uint8_t tag[DFS_TAG_LEN],
                 const struct dfs_aead_params *params)
{
    struct subkeys keys;
    uint8_t expected[DFS_TAG_LEN];
    int err = derive_subkeys(siv, &keys, params);
    if (!err)
        err = run_counter(siv, out, in, len, &keys, tag);
    if (!err)
        err = make_tag(siv, expected, &keys, out, len, params);
    if (!err && !dfs_secrets_equal(expected, tag, DFS_TAG_LEN))
        err = -EBADMSG;
    if (err && len)
        explicit_bzero(out, len);
    explicit_bzero(&keys, sizeof keys);
    explicit_bzero(expected, sizeof expected);
    return err;
}
