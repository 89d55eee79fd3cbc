/* Multiplying in POLYVAL's field, in constant time, where there is no carry-less multiply: on a GPU, and on
 * some processors. Compiles as C and as CUDA. */
#pragma once

#include "kernels/rounds.h"

struct dfs_field {
    uint64_t low, high;
};

DFS_INLINE uint64_t dfs_wide_product(uint32_t a, uint32_t b)
{
#ifdef __CUDACC__
    /* Left to itself, nvcc widens masked factors first, and then spends an instruction on adding a zero. */
    uint64_t product;
    asm("mul.wide.u32 %0, %1, %2;" : "=l"(product) : "r"(a), "r"(b));
    return product;
#else
    return (uint64_t)a * b;
#endif
}

/* An integer product of numbers with a bit in every fourth place sums at most eight ones to a place, so the
 * carries stay in the gaps and each place's lowest bit is the carry-less result. */
DFS_INLINE uint64_t dfs_carryless32(uint32_t a, uint32_t b)
{
    const uint64_t places = 0x1111111111111111;
    uint64_t product = 0;
    DFS_UNROLL
    for (unsigned place = 0; place < 4; place++) {
        uint64_t sum = 0;
        DFS_UNROLL
        for (unsigned k = 0; k < 4; k++)
            sum ^= dfs_wide_product(a & (uint32_t)places << k, b & (uint32_t)places << (place - k) % 4);
        product |= sum & places << place;
    }
    return product;
}

/* This and the next use Karatsuba's method, which takes three products of halves instead of four. */
DFS_INLINE struct dfs_field dfs_carryless64(uint64_t a, uint64_t b)
{
    const uint64_t low = dfs_carryless32((uint32_t)a, (uint32_t)b);
    const uint64_t high = dfs_carryless32((uint32_t)(a >> 32), (uint32_t)(b >> 32));
    const uint64_t middle = dfs_carryless32((uint32_t)(a ^ a >> 32), (uint32_t)(b ^ b >> 32)) ^ low ^ high;
    const struct dfs_field product = {low ^ middle << 32, high ^ middle >> 32};
    return product;
}

/* RFC 8452's dot(): a * b / x^128. */
DFS_INLINE struct dfs_field dfs_field_dot(struct dfs_field a, struct dfs_field b)
{
    const struct dfs_field low = dfs_carryless64(a.low, b.low), high = dfs_carryless64(a.high, b.high);
    const struct dfs_field middle = dfs_carryless64(a.low ^ a.high, b.low ^ b.high);
    uint64_t words[4] = {low.low, low.high ^ middle.low ^ low.low ^ high.low,
                         high.low ^ middle.high ^ low.high ^ high.high, high.high};
    /* Adding a word times x^128 + x^127 + x^126 + x^121 + 1 cancels that word. */
    DFS_UNROLL
    for (size_t k = 0; k < 2; k++) {
        const uint64_t word = words[k];
        words[k + 1] ^= word << 63 ^ word << 62 ^ word << 57;
        words[k + 2] ^= word ^ word >> 1 ^ word >> 2 ^ word >> 7;
    }
    const struct dfs_field product = {words[2], words[3]};
    return product;
}
