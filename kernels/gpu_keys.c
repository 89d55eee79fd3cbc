#include "kernels/gpu_keys.h"

#include "kernels/bytes.h"

#include <pthread.h>

/* AES's byte arithmetic on four bytes at once. It uses no table, so the key picks no cache line. */
static const uint32_t each_byte = 0x01010101;

static uint32_t double_bytes(uint32_t bytes)
{
    return (bytes & 0x7f * each_byte) << 1 ^ (bytes >> 7 & each_byte) * 0x1b;
}

static uint32_t multiply_bytes(uint32_t a, uint32_t b)
{
    uint32_t product = 0;
    DFS_UNROLL
    for (unsigned bit = 0; bit < 8; bit++, a = double_bytes(a))
        product ^= a & (b >> bit & each_byte) * 0xff;
    return product;
}

/* The S-box: the inverse, as the 254th power, then the affine map. */
static uint32_t substitute_bytes(uint32_t bytes)
{
    uint32_t inverse = each_byte;
    for (unsigned k = 1; k < 8; k++) {
        bytes = multiply_bytes(bytes, bytes);
        inverse = multiply_bytes(inverse, bytes);
    }
    uint32_t result = 0x63 * each_byte;
    for (unsigned k = 0; k < 5; k++) {
        result ^= inverse;
        inverse = (inverse & 0x7f * each_byte) << 1 | (inverse >> 7 & each_byte);
    }
    return result;
}

static pthread_once_t once = PTHREAD_ONCE_INIT;
static uint32_t columns[DFS_BOX_LEN];

static void make_columns(void)
{
    for (uint32_t byte = 0; byte < DFS_BOX_LEN; byte++) {
        uint32_t single = substitute_bytes(byte) & 0xff, twice = double_bytes(single);
        columns[byte] = twice | single << 8 | single << 16 | (twice ^ single) << 24;
    }
}

static void expand_key(uint32_t words[DFS_GPU_ROUND_KEYS], const uint8_t key[DFS_GPU_KEY_LEN])
{
    enum { KEY_WORDS = DFS_GPU_KEY_LEN / 4 };
    for (size_t i = 0; i < KEY_WORDS; i++)
        words[i] = dfs_load32(key + 4 * i);
    for (size_t i = KEY_WORDS; i < DFS_GPU_ROUND_KEYS; i++) {
        uint32_t word = i % 4 ? words[i - 1] : substitute_bytes(words[i - 1]);
        if (i % KEY_WORDS == 0)
            word = dfs_rotl32(word, 24) ^ 1U << (i / KEY_WORDS - 1);
        words[i] = words[i - KEY_WORDS] ^ word;
    }
}

static struct dfs_field load_reversed(const uint8_t block[DFS_BLOCK_LEN])
{
    return (struct dfs_field){__builtin_bswap64(dfs_load64(block + 8)), __builtin_bswap64(dfs_load64(block))};
}

/* Divides by x in POLYVAL's field. */
static struct dfs_gpu_pair halve(struct dfs_gpu_pair value)
{
    return (struct dfs_gpu_pair){value.low >> 1 | value.high << 63,
                                 value.high >> 1 ^ (-(value.low & 1) & UINT64_C(0xe1) << 56)};
}

void dfs_gpu_keys_fill(struct dfs_gpu_keys *keys, const uint8_t key[DFS_GPU_KEY_LEN],
                       const uint8_t hash_key[DFS_BLOCK_LEN])
{
    pthread_once(&once, make_columns);
    memcpy(keys->columns, columns, sizeof columns);
    expand_key(keys->round_keys, key);

    /* GHASH's key, reversed and multiplied by x, is the POLYVAL key that hashes alike. */
    struct dfs_field reversed = load_reversed(hash_key);
    uint64_t overflow = -(reversed.high >> 63);
    const struct dfs_field base = {reversed.low << 1 ^ (overflow & 1),
                                   (reversed.high << 1 | reversed.low >> 63) ^
                                       (overflow & UINT64_C(0xc2) << 56)};
    const struct dfs_multiplier *multiplier = dfs_multiplier_best();
    struct dfs_field power = base;
    for (size_t k = 0; k < DFS_GPU_HASH_STRIDE; k++, power = multiplier->dot(power, base))
        keys->powers[k] = (struct dfs_gpu_pair){power.low, power.high};

    struct dfs_gpu_pair term = keys->powers[DFS_GPU_HASH_STRIDE - 1];
    power = (struct dfs_field){term.low, term.high};
    for (size_t blocks = DFS_GPU_HASH_STRIDE; blocks < DFS_GPU_HASH_LEAP; blocks *= 2)
        power = multiplier->dot(power, power);
    keys->leap = (struct dfs_gpu_pair){power.low, power.high};
    for (size_t bit = DFS_GPU_FIELD_BITS; bit-- > 0;)
        keys->basis[bit] = term = halve(term);
}

/* Moves a sum on by some blocks. */
static struct dfs_field advance(struct dfs_field sum, const struct dfs_gpu_keys *keys, size_t blocks)
{
    const struct dfs_multiplier *multiplier = dfs_multiplier_best();
    while (blocks) {
        size_t step = blocks >= DFS_GPU_HASH_LEAP ? DFS_GPU_HASH_LEAP : dfs_min(blocks, DFS_GPU_HASH_STRIDE);
        const struct dfs_gpu_pair *power = step == DFS_GPU_HASH_LEAP ? &keys->leap : &keys->powers[step - 1];
        sum = multiplier->dot(sum, (struct dfs_field){power->low, power->high});
        blocks -= step;
    }
    return sum;
}

void dfs_gpu_join_hashes(uint8_t hash[DFS_BLOCK_LEN], const struct dfs_gpu_keys *keys,
                         const uint8_t ad[DFS_BLOCK_LEN], size_t ad_len, const struct dfs_gpu_sums *sums,
                         size_t len, size_t tile_len)
{
    struct dfs_field sum = advance(load_reversed(ad), keys, 1);
    for (size_t off = 0; off < len; off += tile_len, sums++) {
        sum = advance(sum, keys, dfs_div_up(dfs_min(tile_len, len - off), DFS_BLOCK_LEN));
        sum.low ^= sums->words[DFS_GPU_HASH_SUM];
        sum.high ^= sums->words[DFS_GPU_HASH_SUM + 1];
    }
    sum.low ^= (uint64_t)len * 8;
    sum.high ^= (uint64_t)ad_len * 8;
    sum = advance(sum, keys, 1);
    dfs_store64(hash, __builtin_bswap64(sum.high));
    dfs_store64(hash + 8, __builtin_bswap64(sum.low));
}
