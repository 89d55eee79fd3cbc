/* The papers' round functions on single words, shared by the plain C ciphers and the CUDA kernels.
 * `boxes` is always the 512-byte table S1 || S2. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __CUDACC__
#define DFS_INLINE static __device__ __forceinline__
#define DFS_UNROLL _Pragma("unroll")
#define DFS_UNROLL_TWICE _Pragma("unroll 2")
#define DFS_NO_UNROLL _Pragma("unroll 1")
#else
#define DFS_INLINE static inline __attribute__((always_inline))
#define DFS_UNROLL _Pragma("GCC unroll 16")
#define DFS_UNROLL_TWICE _Pragma("GCC unroll 2")
#define DFS_NO_UNROLL
#endif

#define DFS_SPLITMIX_STEP UINT64_C(0x9e3779b97f4a7c15)
#define DFS_SPLITMIX_FIRST UINT64_C(0xbf58476d1ce4e5b9)
#define DFS_SPLITMIX_SECOND UINT64_C(0x94d049bb133111eb)

enum {
    DFS_WORD_LEN = 8,
    DFS_GROUP_WORDS = 4, /* The MACs take this many words at a time, and are as long. */
    DFS_GROUP_LEN = DFS_GROUP_WORDS * DFS_WORD_LEN,
    DFS_BOX_LEN = 256,
    DFS_BOXES_LEN = 2 * DFS_BOX_LEN,
    DFS_SEEDS = 1024,
    DFS_MAA_PERIOD = 512,
    DFS_ORSCA_STEPS = 32,
};

DFS_INLINE uint32_t dfs_rotl32(uint32_t value, unsigned count)
{
    return value << (count & 31) | value >> (-count & 31);
}

DFS_INLINE uint64_t dfs_rotr64(uint64_t value, unsigned count)
{
    return value >> (count & 63) | value << (-count & 63);
}

DFS_INLINE uint64_t dfs_splitmix(uint64_t word)
{
    word += DFS_SPLITMIX_STEP;
    word = (word ^ word >> 30) * DFS_SPLITMIX_FIRST;
    word = (word ^ word >> 27) * DFS_SPLITMIX_SECOND;
    return word ^ word >> 31;
}

/* Even bytes go through `even`, and odd ones through `odd`. */
DFS_INLINE uint64_t dfs_substitute(uint64_t word, const uint8_t *even, const uint8_t *odd)
{
    uint64_t result = 0;
    DFS_UNROLL
    for (unsigned byte = 0; byte < DFS_WORD_LEN; byte++)
        result |= (uint64_t)(byte & 1 ? odd : even)[word >> 8 * byte & 0xff] << 8 * byte;
    return result;
}

/* MEAA's AuthFun, on the group that starts at word `index`. */
DFS_INLINE void dfs_meaa_auth(uint64_t group[DFS_GROUP_WORDS], const uint8_t *boxes, uint64_t index)
{
    group[0] += group[1] + boxes[index & 63];
    group[3] = dfs_rotr64(group[3] ^ group[0], 32);
    group[2] += group[3] + boxes[(index + 10) & 63];
    group[1] = dfs_rotr64(group[1] ^ group[2], 24);
}

DFS_INLINE void dfs_meaa_absorb(uint64_t sums[DFS_GROUP_WORDS], const uint64_t cipher[DFS_GROUP_WORDS],
                                const uint8_t *boxes, uint64_t index)
{
    uint64_t group[DFS_GROUP_WORDS] = {cipher[0], cipher[1], cipher[2], cipher[3]};
    dfs_meaa_auth(group, boxes, index);
    DFS_UNROLL
    for (unsigned k = 0; k < DFS_GROUP_WORDS; k++)
        sums[k] ^= dfs_splitmix(group[k]);
}

/* Steps 3 to 11 of MAA's Algorithm 1. */
DFS_INLINE uint64_t dfs_maa_round(uint64_t word, const uint8_t *boxes)
{
    uint8_t bytes[DFS_WORD_LEN];
    uint64_t result = 0;
    DFS_UNROLL
    for (unsigned k = 0; k < DFS_WORD_LEN; k++)
        bytes[k] = (uint8_t)(word >> 8 * k);
    DFS_UNROLL
    for (unsigned k = 0; k < DFS_WORD_LEN; k++) {
        bytes[k] = (uint8_t)(boxes[bytes[k]] + boxes[DFS_BOX_LEN + bytes[7 - k]]);
        result |= (uint64_t)bytes[k] << 8 * k;
    }
    return dfs_splitmix(result);
}

DFS_INLINE void dfs_maa_absorb(uint64_t sums[DFS_GROUP_WORDS], const uint64_t cipher[DFS_GROUP_WORDS],
                               const uint8_t *boxes)
{
    uint64_t mixed =
        dfs_splitmix(dfs_substitute(cipher[0] ^ cipher[1] ^ cipher[2] ^ cipher[3], boxes, boxes));
    DFS_UNROLL
    for (unsigned k = 0; k < DFS_GROUP_WORDS; k++)
        sums[k] ^= cipher[k] ^ mixed;
}

/* A lane's next state, which is also its keystream word. */
DFS_INLINE uint64_t dfs_orsca_round(uint64_t state, const uint8_t *boxes)
{
    return dfs_substitute(dfs_splitmix(state), boxes, boxes + DFS_BOX_LEN);
}

DFS_INLINE uint64_t dfs_orsca_lanes(uint64_t len)
{
    const uint64_t lane_len = (uint64_t)DFS_ORSCA_STEPS * DFS_WORD_LEN;
    return (len + lane_len - 1) / lane_len;
}

/* Turns an even word and the next, each its index XOR its table entry, into their keystream. */
DFS_INLINE void dfs_plbc_round(uint64_t pair[2], const uint8_t *boxes)
{
    uint64_t substituted = dfs_substitute(pair[1], boxes, boxes);
    pair[1] = dfs_splitmix(pair[0]) ^ substituted;
    pair[0] = substituted;
}
