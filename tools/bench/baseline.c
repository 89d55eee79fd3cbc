#include "tools/bench/baseline.h"

#include <errno.h>
#include <openssl/evp.h>
#include <stdlib.h>

#include "crypto/aead.h"
#include "kernels/bytes.h"

/* The baselines get vector code as the papers' ciphers do, or the comparison would flatter those. */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define FOR_EACH_VECTOR_LEVEL __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define FOR_EACH_VECTOR_LEVEL
#endif

#define ROTL(word, count) ((word) << (count) | (word) >> (64 - (count)))

enum { SPECK_ROUNDS = 32, SIMON_ROUNDS = 68, LANES = 32, STRIDE_LEN = LANES * DFS_BLOCK_LEN };

struct dfs_baseline {
    enum dfs_baseline_id id;
    EVP_CIPHER_CTX *evp;
    struct dfs_key key;
    uint64_t round_keys[SIMON_ROUNDS];
};

/* Speck and Simon are from appendices B and C of Beaulieu et al., "The SIMON and SPECK Families of
 * Lightweight Block Ciphers", as little-endian bytes. AES is from FIPS 197, C.1, and GCM is test case 14 of
 * its specification. The plaintext is zeros, so a block cipher's input is the counter. */
static const struct {
    const char *name, *key, *counter, *output, *tag;
} ciphers[DFS_BASELINE_COUNT] = {
    [DFS_BASELINE_GCM] = {"openssl-gcm", "00", "00", "cea7403d4d606b6e074ec5d3baf39d18",
                          "d0d1c8a799996bf0265b98b5d48ab919"},
    [DFS_BASELINE_FASTEST_GCM] = {"fastest-gcm", "00", "00", "cea7403d4d606b6e074ec5d3baf39d18",
                                  "d0d1c8a799996bf0265b98b5d48ab919"},
    [DFS_BASELINE_AES] = {"aes-128-ctr", "000102030405060708090a0b0c0d0e0f",
                          "00112233445566778899aabbccddeeff", "69c4e0d86a7b0430d8cdb78070b4c55a", "00"},
    [DFS_BASELINE_SPECK] = {"speck-128-ctr", "000102030405060708090a0b0c0d0e0f",
                            "206d616465206974206571756976616c", "180d575cdffe60786532787951985da6", "00"},
    [DFS_BASELINE_SIMON] = {"simon-128-ctr", "000102030405060708090a0b0c0d0e0f",
                            "2074726176656c6c6572732064657363", "bc0b4ef82a83aa653ffe541e1e1b6849", "00"},
};

const char *dfs_baseline_name(enum dfs_baseline_id id)
{
    return ciphers[id].name;
}

static void expand_speck(uint64_t *round_keys, uint64_t low, uint64_t high)
{
    for (uint64_t round = 0; round < SPECK_ROUNDS; round++) {
        round_keys[round] = low;
        high = (ROTL(high, 56) + low) ^ round;
        low = ROTL(low, 3) ^ high;
    }
}

static void expand_simon(uint64_t *round_keys, uint64_t low, uint64_t high)
{
    static const char z2[] = "10101111011100000011010010011000101000010001111110010110110011";
    round_keys[0] = low;
    round_keys[1] = high;
    for (size_t round = 2; round < SIMON_ROUNDS; round++) {
        uint64_t last = round_keys[round - 1], bit = z2[(round - 2) % (sizeof z2 - 1)] - '0';
        round_keys[round] = ~round_keys[round - 2] ^ 3 ^ bit ^ ROTL(last, 61) ^ ROTL(last, 60);
    }
}

struct dfs_baseline *dfs_baseline_new(enum dfs_baseline_id id, const struct dfs_key *key)
{
    struct dfs_baseline *baseline = calloc(1, sizeof *baseline);
    if (!baseline)
        return NULL;
    baseline->id = id;
    baseline->key = *key;
    if (id == DFS_BASELINE_FASTEST_GCM)
        return baseline;
    if (id == DFS_BASELINE_SPECK || id == DFS_BASELINE_SIMON) {
        (id == DFS_BASELINE_SPECK ? expand_speck : expand_simon)(baseline->round_keys, dfs_load64(key->bytes),
                                                                 dfs_load64(key->bytes + 8));
        return baseline;
    }
    const EVP_CIPHER *mode = id == DFS_BASELINE_GCM ? EVP_aes_256_gcm() : EVP_aes_128_ctr();
    baseline->evp = EVP_CIPHER_CTX_new();
    if (baseline->evp && EVP_EncryptInit_ex(baseline->evp, mode, NULL, key->bytes, NULL))
        return baseline;
    dfs_baseline_free(baseline);
    return NULL;
}

void dfs_baseline_free(struct dfs_baseline *baseline)
{
    if (baseline)
        EVP_CIPHER_CTX_free(baseline->evp);
    free(baseline);
}

void dfs_baseline_counter(uint8_t counter[DFS_BLOCK_LEN], const struct dfs_baseline *baseline, uint64_t off)
{
    uint64_t block = off / DFS_BLOCK_LEN;
    bool little_endian = baseline->id == DFS_BASELINE_SPECK || baseline->id == DFS_BASELINE_SIMON;
    dfs_store64(counter, little_endian ? block : 0);
    dfs_store64(counter + 8, little_endian ? 0 : __builtin_bswap64(block));
}

/* XORs LANES blocks of keystream into the bytes. The compiler turns each loop over lanes into vectors. */
FOR_EACH_VECTOR_LEVEL
static void run_stride(const struct dfs_baseline *baseline, uint8_t *out, const uint8_t *in, uint64_t low,
                       uint64_t high)
{
    const uint64_t *keys = baseline->round_keys;
    uint64_t x[LANES], y[LANES], stream[2 * LANES];
    for (size_t lane = 0; lane < LANES; lane++) {
        x[lane] = high;
        y[lane] = low + lane;
    }
    if (baseline->id == DFS_BASELINE_SPECK) {
        for (size_t round = 0; round < SPECK_ROUNDS; round++) {
#pragma GCC unroll 8
            for (size_t lane = 0; lane < LANES; lane++) {
                x[lane] = (ROTL(x[lane], 56) + y[lane]) ^ keys[round];
                y[lane] = ROTL(y[lane], 3) ^ x[lane];
            }
        }
    } else {
        for (size_t round = 0; round < SIMON_ROUNDS; round += 2) {
#pragma GCC unroll 8
            for (size_t lane = 0; lane < LANES; lane++) {
                y[lane] ^= (ROTL(x[lane], 1) & ROTL(x[lane], 8)) ^ ROTL(x[lane], 2) ^ keys[round];
                x[lane] ^= (ROTL(y[lane], 1) & ROTL(y[lane], 8)) ^ ROTL(y[lane], 2) ^ keys[round + 1];
            }
        }
    }
    memcpy(stream, in, sizeof stream);
    for (size_t lane = 0; lane < LANES; lane++) {
        stream[2 * lane] ^= htole64(y[lane]);
        stream[2 * lane + 1] ^= htole64(x[lane]);
    }
    memcpy(out, stream, sizeof stream);
}

static void run_strides(const struct dfs_baseline *baseline, const struct dfs_baseline_chunk *chunk)
{
    uint64_t low = dfs_load64(chunk->counter), high = dfs_load64(chunk->counter + 8);
    size_t off = 0;
    for (; chunk->len - off >= STRIDE_LEN; off += STRIDE_LEN, low += LANES)
        run_stride(baseline, chunk->out + off, chunk->in + off, low, high);
    if (off < chunk->len) {
        uint8_t tail[STRIDE_LEN] = {0};
        memcpy(tail, chunk->in + off, chunk->len - off);
        run_stride(baseline, tail, tail, low, high);
        memcpy(chunk->out + off, tail, chunk->len - off);
    }
}

static int run_fastest_gcm(const struct dfs_baseline *baseline, const struct dfs_baseline_chunk *chunk)
{
    struct dfs_aead_params params = {.key = &baseline->key};
    memcpy(params.nonce.bytes, chunk->counter + DFS_BLOCK_LEN - DFS_NONCE_LEN, DFS_NONCE_LEN);
    return chunk->open ? dfs_aead_open(chunk->out, chunk->in, chunk->len, chunk->tag, &params)
                       : dfs_aead_seal(chunk->out, chunk->tag, chunk->in, chunk->len, &params);
}

int dfs_baseline_run(struct dfs_baseline *baseline, const struct dfs_baseline_chunk *chunk)
{
    if (baseline->id == DFS_BASELINE_FASTEST_GCM)
        return run_fastest_gcm(baseline, chunk);
    EVP_CIPHER_CTX *evp = baseline->evp;
    if (!evp) {
        run_strides(baseline, chunk);
        return 0;
    }
    bool gcm = baseline->id == DFS_BASELINE_GCM;
    const uint8_t *iv = chunk->counter + (gcm ? DFS_BLOCK_LEN - DFS_NONCE_LEN : 0);
    int len;
    if (!EVP_CipherInit_ex(evp, NULL, NULL, NULL, iv, !chunk->open) ||
        !EVP_CipherUpdate(evp, chunk->out, &len, chunk->in, chunk->len))
        return -EIO;
    if (!gcm)
        return 0;
    if (chunk->open && !EVP_CIPHER_CTX_ctrl(evp, EVP_CTRL_AEAD_SET_TAG, DFS_TAG_LEN, chunk->tag))
        return -EIO;
    if (!EVP_CipherFinal_ex(evp, chunk->out + len, &len))
        return -EBADMSG;
    return chunk->open || EVP_CIPHER_CTX_ctrl(evp, EVP_CTRL_AEAD_GET_TAG, DFS_TAG_LEN, chunk->tag) ? 0 : -EIO;
}

/* Bytes that the text leaves out stay as they are. */
static bool unhex(uint8_t *out, size_t room, const char *text)
{
    return OPENSSL_hexstr2buf_ex(out, room, NULL, text, '\0');
}

bool dfs_baseline_is_sound(enum dfs_baseline_id id)
{
    struct dfs_key key = {0};
    uint8_t block[DFS_BLOCK_LEN] = {0}, tag[DFS_TAG_LEN] = {0};
    uint8_t right_block[DFS_BLOCK_LEN], right_tag[DFS_TAG_LEN] = {0};
    struct dfs_baseline_chunk chunk = {block, block, sizeof block, .tag = tag};
    if (!unhex(key.bytes, sizeof key, ciphers[id].key) ||
        !unhex(chunk.counter, sizeof chunk.counter, ciphers[id].counter) ||
        !unhex(right_block, sizeof right_block, ciphers[id].output) ||
        !unhex(right_tag, sizeof right_tag, ciphers[id].tag))
        return false;
    struct dfs_baseline *baseline = dfs_baseline_new(id, &key);
    bool ran = baseline && dfs_baseline_run(baseline, &chunk) == 0;
    dfs_baseline_free(baseline);
    return ran && memcmp(block, right_block, sizeof block) == 0 && memcmp(tag, right_tag, sizeof tag) == 0;
}
