#include "kernels/polyval.h"

#include "kernels/bytes.h"
#include "kernels/rounds.h"

/* An integer product of numbers with a bit in every fourth place sums at most eight ones to a place, so the
 * carries stay in the gaps and each place's lowest bit is the carry-less result. */
static uint64_t multiply32(uint32_t a, uint32_t b)
{
    const uint64_t places = 0x1111111111111111;
    uint64_t product = 0;
    DFS_UNROLL
    for (unsigned place = 0; place < 4; place++) {
        uint64_t sum = 0;
        DFS_UNROLL
        for (unsigned k = 0; k < 4; k++)
            sum ^= (a & places << k) * (b & places << (place - k) % 4);
        product |= sum & places << place;
    }
    return product;
}

static struct dfs_field multiply64(uint64_t a, uint64_t b)
{
    uint64_t low = multiply32(a, b), high = multiply32(a >> 32, b >> 32);
    uint64_t middle = multiply32(a ^ a >> 32, b ^ b >> 32) ^ low ^ high;
    return (struct dfs_field){low ^ middle << 32, high ^ middle >> 32};
}

static struct dfs_field dot(struct dfs_field a, struct dfs_field b)
{
    struct dfs_field low = multiply64(a.low, b.low), high = multiply64(a.high, b.high);
    struct dfs_field middle = multiply64(a.low ^ a.high, b.low ^ b.high);
    uint64_t words[4] = {low.low, low.high ^ middle.low ^ low.low ^ high.low,
                         high.low ^ middle.high ^ low.high ^ high.high, high.high};
    /* Adding a word times x^128 + x^127 + x^126 + x^121 + 1 cancels that word. */
    for (size_t k = 0; k < 2; k++) {
        uint64_t word = words[k];
        words[k + 1] ^= word << 63 ^ word << 62 ^ word << 57;
        words[k + 2] ^= word ^ word >> 1 ^ word >> 2 ^ word >> 7;
    }
    return (struct dfs_field){words[2], words[3]};
}

static void absorb(struct dfs_polyval *hash, const uint8_t *blocks, size_t count)
{
    for (; count; count--, blocks += DFS_BLOCK_LEN) {
        hash->sum.low ^= dfs_load64(blocks);
        hash->sum.high ^= dfs_load64(blocks + 8);
        hash->sum = dot(hash->sum, hash->powers[0]);
    }
}

const struct dfs_multiplier dfs_multiplier_portable = {dot, absorb};

void dfs_polyval_begin(struct dfs_polyval *hash, const struct dfs_multiplier *multiplier,
                       const uint8_t key[DFS_BLOCK_LEN])
{
    hash->multiplier = multiplier;
    hash->sum = (struct dfs_field){0, 0};
    hash->powers[0] = (struct dfs_field){dfs_load64(key), dfs_load64(key + 8)};
    for (size_t k = 1; k < DFS_POLYVAL_POWERS; k++)
        hash->powers[k] = multiplier->dot(hash->powers[k - 1], hash->powers[0]);
}

void dfs_polyval_update(struct dfs_polyval *hash, const void *data, size_t len)
{
    size_t tail_len = len % DFS_BLOCK_LEN;
    hash->multiplier->absorb(hash, data, len / DFS_BLOCK_LEN);
    if (tail_len) {
        uint8_t block[DFS_BLOCK_LEN] = {0};
        memcpy(block, (const uint8_t *)data + len - tail_len, tail_len);
        hash->multiplier->absorb(hash, block, 1);
        explicit_bzero(block, sizeof block);
    }
}

void dfs_polyval_end(uint8_t out[DFS_BLOCK_LEN], struct dfs_polyval *hash)
{
    dfs_store64(out, hash->sum.low);
    dfs_store64(out + 8, hash->sum.high);
    explicit_bzero(hash, sizeof *hash);
}
