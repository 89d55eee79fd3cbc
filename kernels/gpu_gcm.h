/* One GPU thread's AES-256 and GHASH. Compiles as C and as CUDA.
 *
 * Both look up secret indices in shared memory, in tables laid out so that no two threads of a warp ever meet
 * in a bank. That is the fastest layout, and its timing does not depend on the indices. */
#pragma once

#include "kernels/field.h"
#include "kernels/gpu_job.h"

enum {
    DFS_GPU_NIBBLES = DFS_GPU_FIELD_BITS / 4,
    DFS_GPU_PRODUCTS = 16 * DFS_GPU_NIBBLES,
    DFS_GPU_AES_ROUNDS = 14
};

struct __attribute__((aligned(16))) dfs_gpu_gcm {
    union {
        uint32_t copies[DFS_GPU_WARP];               /* One in each bank. */
        struct dfs_gpu_pair pairs[DFS_GPU_WARP / 4]; /* The same, to store four at a time. */
    } columns[DFS_BOX_LEN];
    /* Each nibble of a field element times H^DFS_GPU_HASH_STRIDE: a row of 16 low words for each nibble, and
     * then the rows of high words. A row spans the banks exactly once. */
    uint64_t products[2 * DFS_GPU_PRODUCTS];
    uint32_t round_keys[DFS_GPU_ROUND_KEYS];
};

/* A table is indexed by one byte of a word, and its entries are at most 255 bytes apart. dfs_gpu_entry()
 * gives the address of the entry. */
#ifdef __CUDACC__
/* A dot product of bytes picks the byte, scales it and adds the table's address in one instruction. It also
 * runs on the multiplier, while shifts and masks would queue with the cipher's own XORs and rotations. */
DFS_INLINE const void *dfs_gpu_entry(const void *table, unsigned stride, uint32_t word, unsigned byte)
{
    return __cvta_shared_to_generic(
        __dp4a(word, stride << 8 * byte, (uint32_t)__cvta_generic_to_shared(table)));
}

/* Byte i of the result is byte (picks >> 4 * i & 7) of `high` and `low` together. */
DFS_INLINE uint32_t dfs_gpu_pick_bytes(uint32_t low, uint32_t high, unsigned picks)
{
    return __byte_perm(low, high, picks);
}
#else
DFS_INLINE const void *dfs_gpu_entry(const void *table, unsigned stride, uint32_t word, unsigned byte)
{
    return (const uint8_t *)table + (size_t)stride * (word >> 8 * byte & 0xff);
}

DFS_INLINE uint32_t dfs_gpu_pick_bytes(uint32_t low, uint32_t high, unsigned picks)
{
    uint32_t result = 0;
    DFS_UNROLL
    for (unsigned i = 0; i < 4; i++)
        result |= (uint32_t)(((uint64_t)high << 32 | low) >> 8 * (picks >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}
#endif

DFS_INLINE uint32_t dfs_gpu_swap32(uint32_t word)
{
    return dfs_gpu_pick_bytes(word, 0, 0x0123);
}

DFS_INLINE uint64_t dfs_gpu_swap64(uint64_t word)
{
    return (uint64_t)dfs_gpu_swap32((uint32_t)word) << 32 | dfs_gpu_swap32((uint32_t)(word >> 32));
}

DFS_INLINE void dfs_gpu_gcm_load(unsigned thread, struct dfs_gpu_gcm *gcm, const struct dfs_gpu_keys *keys)
{
    enum { ROW_PAIRS = DFS_GPU_WARP / 4 };
    DFS_UNROLL
    for (unsigned first = 0; first < DFS_BOX_LEN; first += DFS_GPU_THREADS / ROW_PAIRS) {
        const unsigned row = first + thread / ROW_PAIRS;
        const uint64_t twice = (uint64_t)keys->columns[row] << 32 | keys->columns[row];
        const struct dfs_gpu_pair copies = {twice, twice};
        gcm->columns[row].pairs[thread % ROW_PAIRS] = copies;
    }
    DFS_UNROLL
    for (unsigned first = 0; first < DFS_GPU_PRODUCTS; first += DFS_GPU_THREADS) {
        const unsigned entry = first + thread;
        uint64_t low = 0, high = 0;
        DFS_UNROLL
        for (unsigned bit = 0; bit < 4; bit++) {
            struct dfs_gpu_pair term = keys->basis[entry / 16 * 4 + bit];
            low ^= entry >> bit & 1 ? term.low : 0;
            high ^= entry >> bit & 1 ? term.high : 0;
        }
        gcm->products[entry] = low;
        gcm->products[DFS_GPU_PRODUCTS + entry] = high;
    }
    if (thread < DFS_GPU_ROUND_KEYS)
        gcm->round_keys[thread] = keys->round_keys[thread];
}

/* Shared memory keeps its contents after a block ends. The stores are volatile, or they would be dropped. */
DFS_INLINE void dfs_gpu_gcm_wipe(unsigned thread, volatile struct dfs_gpu_gcm *gcm)
{
    DFS_UNROLL
    for (unsigned first = 0; first < DFS_GPU_PRODUCTS; first += DFS_GPU_THREADS) {
        const unsigned entry = first + thread;
        gcm->products[entry] = 0;
        gcm->products[DFS_GPU_PRODUCTS + entry] = 0;
    }
    if (thread < DFS_GPU_ROUND_KEYS)
        gcm->round_keys[thread] = 0;
}

DFS_INLINE uint32_t dfs_gpu_column(const struct dfs_gpu_gcm *gcm, unsigned lane, uint32_t word, unsigned byte)
{
    return *(const uint32_t *)dfs_gpu_entry(&gcm->columns[0].copies[lane], sizeof gcm->columns[0], word,
                                            byte);
}

/* A state is four columns, each little-endian. */
DFS_INLINE void dfs_gpu_aes_round(uint32_t state[4], const struct dfs_gpu_gcm *gcm, unsigned lane,
                                  unsigned round, bool last)
{
    uint32_t next[4];
    DFS_UNROLL
    for (unsigned column = 0; column < 4; column++) {
        uint32_t mixed[4];
        DFS_UNROLL
        for (unsigned row = 0; row < 4; row++)
            mixed[row] = dfs_gpu_column(gcm, lane, state[(column + row) % 4], row);
        /* The last round mixes nothing. Byte 1 of a column is the S-box's own byte. */
        next[column] =
            last ? dfs_gpu_pick_bytes(dfs_gpu_pick_bytes(mixed[0], mixed[1], 0x51),
                                      dfs_gpu_pick_bytes(mixed[2], mixed[3], 0x51), 0x5410)
                 : mixed[0] ^ dfs_rotl32(mixed[1], 8) ^ dfs_rotl32(mixed[2], 16) ^ dfs_rotl32(mixed[3], 24);
        next[column] ^= gcm->round_keys[4 * round + column];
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

/* Multiplies by H^DFS_GPU_HASH_STRIDE. */
DFS_INLINE struct dfs_gpu_pair dfs_gpu_hash_stride(struct dfs_gpu_pair value, const struct dfs_gpu_gcm *gcm)
{
    struct dfs_gpu_pair product = {0, 0};
    DFS_UNROLL
    for (unsigned part = 0; part < 4; part++) {
        const uint32_t word = (uint32_t)((part < 2 ? value.low : value.high) >> part % 2 * 32);
        DFS_UNROLL
        for (unsigned k = 0; k < 8; k++) {
            const unsigned row = (8 * part + k) * 16;
            const uint32_t nibbles = word >> k % 2 * 4 & 0x0f0f0f0f;
            const uint64_t *entry =
                (const uint64_t *)dfs_gpu_entry(gcm->products, sizeof *entry, nibbles, k / 2);
            product.low ^= entry[row];
            product.high ^= entry[DFS_GPU_PRODUCTS + row];
        }
    }
    return product;
}

/* One step of Horner's rule over every DFS_GPU_HASH_STRIDE-th block. Before the `first` the sum is zero, and
 * needs no multiplying. Reversing a block's bytes takes it from GHASH's field to POLYVAL's. */
DFS_INLINE void dfs_gpu_hash_step(struct dfs_gpu_pair *sum, const struct dfs_gpu_gcm *gcm,
                                  const uint64_t block[2], bool first)
{
    if (!first)
        *sum = dfs_gpu_hash_stride(*sum, gcm);
    sum->low ^= dfs_gpu_swap64(block[1]);
    sum->high ^= dfs_gpu_swap64(block[0]);
}

/* Brings a thread's two sums, of the even and the odd blocks of its groups, to the end of a tile of `blocks`.
 * Every thread needs other powers of H for that, so no shared table can serve. */
DFS_INLINE struct dfs_gpu_pair dfs_gpu_hash_end(const struct dfs_gpu_pair sums[2],
                                                const struct dfs_gpu_keys *keys, unsigned lane,
                                                unsigned blocks)
{
    struct dfs_gpu_pair total = {0, 0}, sum = sums[0];
    /* Two products side by side would not fit the registers. */
    DFS_NO_UNROLL
    for (unsigned block = 2 * lane; block < 2 * lane + 2; block++, sum = sums[1]) {
        const struct dfs_gpu_pair power = keys->powers[(blocks - 1 - block) % DFS_GPU_HASH_STRIDE];
        const struct dfs_field a = {sum.low, sum.high}, b = {power.low, power.high};
        const struct dfs_field term = dfs_field_dot(a, b);
        total.low ^= term.low;
        total.high ^= term.high;
    }
    return total;
}
