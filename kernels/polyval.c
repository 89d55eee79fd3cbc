#include "kernels/polyval.h"

#include "kernels/bytes.h"

static struct dfs_field dot(struct dfs_field a, struct dfs_field b)
{
    return dfs_field_dot(a, b);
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
