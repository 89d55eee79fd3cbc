/* One GPU thread's AES-256 and GHASH. Compiles as C and as CUDA.
 *
 * Both look up secret indices in shared memory, in tables laid out so that no two threads of a warp ever meet
 * in a bank. That is the fastest layout, and its timing does not depend on the indices. */
#pragma once

#include "kernels/gpu_job.h"

enum { DFS_GPU_NIBBLES = DFS_GPU_FIELD_BITS / 4, DFS_GPU_AES_ROUNDS = 14 };

struct __attribute__((aligned(16))) dfs_gpu_gcm {
    uint32_t columns[DFS_BOX_LEN][DFS_GPU_WARP]; /* A copy in each bank. */
    /* Each nibble of a field element times H^DFS_GPU_HASH_STRIDE. A row spans the banks exactly once. */
    uint64_t low[DFS_GPU_NIBBLES][16], high[DFS_GPU_NIBBLES][16];
    uint32_t round_keys[DFS_GPU_ROUND_KEYS];
};

#ifdef __CUDACC__
DFS_INLINE uint32_t dfs_gpu_byte(uint32_t word, unsigned byte)
{
    return __byte_perm(word, 0, 0x4440 + byte);
}

DFS_INLINE uint32_t dfs_gpu_swap32(uint32_t word)
{
    return __byte_perm(word, 0, 0x0123);
}

/* The same load as the host's below. Left to itself, nvcc spends two instructions on the address. */
DFS_INLINE uint32_t dfs_gpu_column(const struct dfs_gpu_gcm *gcm, unsigned lane, uint32_t byte)
{
    uint32_t first = (uint32_t)__cvta_generic_to_shared(&gcm->columns[0][lane]), address;
    asm("mad.lo.u32 %0, %1, %2, %3;"
        : "=r"(address)
        : "r"(byte), "n"((int)sizeof gcm->columns[0]), "r"(first));
    return *(const uint32_t *)__cvta_shared_to_generic(address);
}
#else
DFS_INLINE uint32_t dfs_gpu_byte(uint32_t word, unsigned byte)
{
    return word >> 8 * byte & 0xff;
}

DFS_INLINE uint32_t dfs_gpu_swap32(uint32_t word)
{
    return __builtin_bswap32(word);
}

DFS_INLINE uint32_t dfs_gpu_column(const struct dfs_gpu_gcm *gcm, unsigned lane, uint32_t byte)
{
    return gcm->columns[byte][lane];
}
#endif

DFS_INLINE uint64_t dfs_gpu_swap64(uint64_t word)
{
    return (uint64_t)dfs_gpu_swap32((uint32_t)word) << 32 | dfs_gpu_swap32((uint32_t)(word >> 32));
}

DFS_INLINE void dfs_gpu_gcm_load(unsigned thread, struct dfs_gpu_gcm *gcm, const struct dfs_gpu_keys *keys)
{
    for (unsigned row = thread / DFS_GPU_WARP; row < DFS_BOX_LEN; row += DFS_GPU_THREADS / DFS_GPU_WARP)
        gcm->columns[row][thread % DFS_GPU_WARP] = keys->columns[row];
    for (unsigned entry = thread; entry < DFS_GPU_NIBBLES * 16; entry += DFS_GPU_THREADS) {
        uint64_t low = 0, high = 0;
        DFS_UNROLL
        for (unsigned bit = 0; bit < 4; bit++) {
            struct dfs_gpu_pair term = keys->basis[entry / 16 * 4 + bit];
            low ^= entry >> bit & 1 ? term.low : 0;
            high ^= entry >> bit & 1 ? term.high : 0;
        }
        gcm->low[entry / 16][entry % 16] = low;
        gcm->high[entry / 16][entry % 16] = high;
    }
    if (thread < DFS_GPU_ROUND_KEYS)
        gcm->round_keys[thread] = keys->round_keys[thread];
}

/* Shared memory keeps its contents after a block ends. The stores are volatile, or they would be dropped. */
DFS_INLINE void dfs_gpu_gcm_wipe(unsigned thread, volatile struct dfs_gpu_gcm *gcm)
{
    for (unsigned entry = thread; entry < DFS_GPU_NIBBLES * 16; entry += DFS_GPU_THREADS) {
        gcm->low[entry / 16][entry % 16] = 0;
        gcm->high[entry / 16][entry % 16] = 0;
    }
    if (thread < DFS_GPU_ROUND_KEYS)
        gcm->round_keys[thread] = 0;
}

/* A state is four columns, each little-endian. */
DFS_INLINE void dfs_gpu_aes_round(uint32_t state[4], const struct dfs_gpu_gcm *gcm, unsigned lane,
                                  unsigned round, bool last)
{
    uint32_t next[4];
    DFS_UNROLL
    for (unsigned column = 0; column < 4; column++) {
        next[column] = gcm->round_keys[4 * round + column];
        DFS_UNROLL
        for (unsigned row = 0; row < 4; row++) {
            uint32_t mixed = dfs_gpu_column(gcm, lane, dfs_gpu_byte(state[(column + row) % 4], row));
            next[column] ^= dfs_rotl32(last ? dfs_gpu_byte(mixed, 1) : mixed, 8 * row);
        }
    }
    DFS_UNROLL
    for (unsigned column = 0; column < 4; column++)
        state[column] = next[column];
}

/* The keystream of two blocks, from the one whose counter is given. */
DFS_INLINE void dfs_gpu_aes_pad(uint64_t pad[DFS_GROUP_WORDS], const struct dfs_gpu_gcm *gcm, unsigned lane,
                                const uint32_t nonce[3], uint32_t counter)
{
    uint32_t states[2][4];
    DFS_UNROLL
    for (unsigned block = 0; block < 2; block++) {
        DFS_UNROLL
        for (unsigned column = 0; column < 3; column++)
            states[block][column] = nonce[column] ^ gcm->round_keys[column];
        states[block][3] = dfs_gpu_swap32(counter + block) ^ gcm->round_keys[3];
    }
    /* The first round stands apart, so that its twelve lookups of the nonce are made once for a tile. The
     * others stay a loop, which fits the instruction cache. */
    dfs_gpu_aes_round(states[0], gcm, lane, 1, false);
    dfs_gpu_aes_round(states[1], gcm, lane, 1, false);
    DFS_UNROLL_TWICE
    for (unsigned round = 2; round < DFS_GPU_AES_ROUNDS; round++) {
        dfs_gpu_aes_round(states[0], gcm, lane, round, false);
        dfs_gpu_aes_round(states[1], gcm, lane, round, false);
    }
    DFS_UNROLL
    for (size_t block = 0; block < 2; block++) {
        dfs_gpu_aes_round(states[block], gcm, lane, DFS_GPU_AES_ROUNDS, true);
        pad[2 * block] = states[block][0] | (uint64_t)states[block][1] << 32;
        pad[2 * block + 1] = states[block][2] | (uint64_t)states[block][3] << 32;
    }
}

/* One step of Horner's rule over every DFS_GPU_HASH_STRIDE-th block. Reversing a block's bytes takes it from
 * GHASH's field to POLYVAL's. */
DFS_INLINE void dfs_gpu_hash_step(struct dfs_gpu_pair *sum, const struct dfs_gpu_gcm *gcm,
                                  const uint64_t block[2])
{
    uint64_t low = dfs_gpu_swap64(block[1]), high = dfs_gpu_swap64(block[0]);
    DFS_UNROLL
    for (unsigned k = 0; k < DFS_GPU_NIBBLES / 2; k++) {
        unsigned first = sum->low >> 4 * k & 15, second = sum->high >> 4 * k & 15;
        low ^= gcm->low[k][first] ^ gcm->low[DFS_GPU_NIBBLES / 2 + k][second];
        high ^= gcm->high[k][first] ^ gcm->high[DFS_GPU_NIBBLES / 2 + k][second];
    }
    sum->low = low;
    sum->high = high;
}

/* Brings a thread's two sums, of the even and the odd blocks of its groups, to the end of a tile of `blocks`.
 */
DFS_INLINE struct dfs_gpu_pair dfs_gpu_hash_end(const struct dfs_gpu_pair sums[2],
                                                const struct dfs_gpu_keys *keys, unsigned lane,
                                                unsigned blocks)
{
    struct dfs_gpu_pair even = keys->powers[(blocks - 1 - 2 * lane) % DFS_GPU_HASH_STRIDE];
    struct dfs_gpu_pair odd = keys->powers[(blocks - 2 - 2 * lane) % DFS_GPU_HASH_STRIDE];
    struct dfs_gpu_pair total = {0, 0};
    DFS_UNROLL
    for (unsigned part = 0; part < 4; part++) {
        uint32_t even_bits = (uint32_t)((part < 2 ? sums[0].low : sums[0].high) >> part % 2 * 32);
        uint32_t odd_bits = (uint32_t)((part < 2 ? sums[1].low : sums[1].high) >> part % 2 * 32);
        DFS_UNROLL_TWICE
        for (unsigned bit = 0; bit < 32; bit++) {
            uint64_t even_mask = -(uint64_t)(even_bits >> bit & 1),
                     odd_mask = -(uint64_t)(odd_bits >> bit & 1);
            total.low ^= (even.low & even_mask) ^ (odd.low & odd_mask);
            total.high ^= (even.high & even_mask) ^ (odd.high & odd_mask);
            total = dfs_gpu_halve(total);
        }
    }
    return total;
}
