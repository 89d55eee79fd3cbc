/* All that a block of GPU threads does. nvcc compiles this into the kernels and a C compiler into the
 * emulator, which differ only in the few definitions under __CUDACC__ here, in gpu_gcm.h and in field.h.
 * Threads share nothing but shared memory, and that only across a step. */
#pragma once

#include "kernels/gpu_gcm.h"

#ifdef __CUDACC__
/* Every thread of the block calls `step`, and then all wait for each other. */
#define DFS_GPU_STEP(step, ...)                                                                              \
    do {                                                                                                     \
        step(threadIdx.x, __VA_ARGS__);                                                                      \
        __syncthreads();                                                                                     \
    } while (0)

DFS_INLINE uint32_t dfs_gpu_warp_xor(uint32_t value)
{
#if __CUDA_ARCH__ >= 800
    return __reduce_xor_sync(0xffffffff, value);
#else
    DFS_UNROLL
    for (unsigned distance = DFS_GPU_WARP / 2; distance; distance /= 2)
        value ^= __shfl_xor_sync(0xffffffff, value, distance);
    return value;
#endif
}

/* Stores the XOR of `share` over a warp, all of whose threads must call this. Each of the first threads
 * stores half a word, which makes one write across the bus. */
DFS_INLINE void dfs_gpu_store_sums(struct dfs_gpu_sums *out, const struct dfs_gpu_sums *share, unsigned lane)
{
    uint32_t mine = 0;
    DFS_UNROLL
    for (unsigned k = 0; k < 2 * DFS_GPU_SUM_WORDS; k++) {
        uint32_t half = dfs_gpu_warp_xor((uint32_t)(share->words[k / 2] >> k % 2 * 32));
        mine = lane == k ? half : mine;
    }
    if (lane < 2 * DFS_GPU_SUM_WORDS)
        ((uint32_t *)out)[lane] = mine;
}
#else
#define DFS_GPU_STEP(step, ...)                                                                              \
    for (unsigned thread = 0; thread < DFS_GPU_THREADS; thread++)                                            \
    step(thread, __VA_ARGS__)

DFS_INLINE void dfs_gpu_store_sums(struct dfs_gpu_sums *out, const struct dfs_gpu_sums *share, unsigned lane)
{
    for (unsigned k = 0; k < DFS_GPU_SUM_WORDS; k++)
        out->words[k] = (lane ? out->words[k] : 0) ^ share->words[k];
}
#endif

DFS_INLINE bool dfs_gpu_has_gcm(enum dfs_gpu_kernel kernel)
{
    return kernel == DFS_GPU_GCM || kernel == DFS_GPU_MEAA_GCM;
}

DFS_INLINE bool dfs_gpu_has_meaa(enum dfs_gpu_kernel kernel)
{
    return kernel == DFS_GPU_MEAA || kernel == DFS_GPU_MEAA_GCM;
}

DFS_INLINE void dfs_gpu_load_group(uint64_t words[DFS_GROUP_WORDS], const uint8_t *from)
{
    struct dfs_gpu_pair first = ((const struct dfs_gpu_pair *)from)[0];
    struct dfs_gpu_pair second = ((const struct dfs_gpu_pair *)from)[1];
    words[0] = first.low;
    words[1] = first.high;
    words[2] = second.low;
    words[3] = second.high;
}

DFS_INLINE void dfs_gpu_store_group(uint8_t *to, const uint64_t words[DFS_GROUP_WORDS])
{
    struct dfs_gpu_pair first = {words[0], words[1]}, second = {words[2], words[3]};
    ((struct dfs_gpu_pair *)to)[0] = first;
    ((struct dfs_gpu_pair *)to)[1] = second;
}

/* dfs_gpu_store_group() for a whole warp, all of whose threads must call this on consecutive groups.
 *
 * A store moves 16 bytes a thread, and the cache takes writes in sectors of 32. If each thread stored its own
 * group, every sector would be written twice, half at a time. So two neighbours trade halves, and together
 * store first the even one's group and then the odd one's. */
DFS_INLINE void dfs_gpu_store_sectors(uint8_t *to, const uint64_t words[DFS_GROUP_WORDS], unsigned lane)
{
#ifdef __CUDACC__
    const unsigned odd = lane % 2;
    const uint64_t low = __shfl_xor_sync(0xffffffff, odd ? words[0] : words[2], 1);
    const uint64_t high = __shfl_xor_sync(0xffffffff, odd ? words[1] : words[3], 1);
    /* The even thread stores both first halves, and the odd thread both second halves. */
    const struct dfs_gpu_pair of_even = {odd ? low : words[0], odd ? high : words[1]};
    const struct dfs_gpu_pair of_odd = {odd ? words[2] : low, odd ? words[3] : high};
    struct dfs_gpu_pair *half = (struct dfs_gpu_pair *)to - odd;
    half[0] = of_even;
    half[2] = of_odd;
#else
    (void)lane;
    dfs_gpu_store_group(to, words);
#endif
}

/* The mask of word `k`'s bytes among the first `len` of a group. */
DFS_INLINE uint64_t dfs_gpu_word_mask(unsigned k, unsigned len)
{
    unsigned kept = len > k * DFS_WORD_LEN ? len - k * DFS_WORD_LEN : 0;
    return kept >= DFS_WORD_LEN ? ~UINT64_C(0) : (UINT64_C(1) << 8 * kept) - 1;
}

DFS_INLINE void dfs_gpu_paper_pad(uint64_t pad[DFS_GROUP_WORDS], enum dfs_gpu_kernel kernel,
                                  const uint8_t *tables, uint64_t index)
{
    dfs_gpu_load_group(pad, tables + DFS_BOXES_LEN + index % DFS_SEEDS * DFS_WORD_LEN);
    DFS_UNROLL
    for (unsigned k = 0; k < DFS_GROUP_WORDS; k++)
        pad[k] = dfs_gpu_has_meaa(kernel) ? dfs_splitmix(pad[k] ^ (index | k)) : pad[k] ^ (index | k);
    if (kernel == DFS_GPU_PLBC) {
        dfs_plbc_round(pad, tables);
        dfs_plbc_round(pad + 2, tables);
    }
}

/* What a thread knows of its tile, and its shares so far. */
struct dfs_gpu_tile {
    const uint8_t *in, *tables;
    uint8_t *out;
    uint64_t first_word;
    uint32_t len, first_counter, nonce[3];
    struct dfs_gpu_sums sums;
    struct dfs_gpu_pair hashes[2];
};

/* Both layers in one pass: each is a pad to XOR in, and they differ by direction only in what is hashed. */
DFS_INLINE void dfs_gpu_run_group(struct dfs_gpu_tile *tile, enum dfs_gpu_kernel kernel, bool open,
                                  const struct dfs_gpu_gcm *gcm, unsigned lane, uint32_t off)
{
    const uint64_t index = tile->first_word + off / DFS_WORD_LEN;
    const uint32_t left = tile->len - off;
    uint64_t in[DFS_GROUP_WORDS], paper[DFS_GROUP_WORDS] = {0}, envelope[DFS_GROUP_WORDS] = {0};
    dfs_gpu_load_group(in, tile->in + off);
    if (kernel != DFS_GPU_GCM)
        dfs_gpu_paper_pad(paper, kernel, tile->tables, index);
    if (dfs_gpu_has_gcm(kernel))
        dfs_gpu_aes_pad(envelope, gcm, lane, tile->nonce, tile->first_counter + off / 16);
    if (left < DFS_GROUP_LEN) {
        DFS_UNROLL
        for (unsigned k = 0; k < DFS_GROUP_WORDS; k++) {
            in[k] &= dfs_gpu_word_mask(k, left);
            paper[k] &= dfs_gpu_word_mask(k, left);
            envelope[k] &= dfs_gpu_word_mask(k, left);
        }
    }

    uint64_t out[DFS_GROUP_WORDS], inner[DFS_GROUP_WORDS], sealed[DFS_GROUP_WORDS];
    DFS_UNROLL
    for (unsigned k = 0; k < DFS_GROUP_WORDS; k++) {
        out[k] = in[k] ^ paper[k] ^ envelope[k];
        sealed[k] = open ? in[k] : out[k];
        inner[k] = sealed[k] ^ envelope[k];
    }
    /* Storing whole sectors pays only without AES. With it, a kernel waits for its table lookups and not for
     * memory. */
    if (!dfs_gpu_has_gcm(kernel) && (off | (DFS_GPU_WARP * DFS_GROUP_LEN - 1)) < tile->len)
        dfs_gpu_store_sectors(tile->out + off, out, lane);
    else
        dfs_gpu_store_group(tile->out + off, out);
    if (dfs_gpu_has_meaa(kernel))
        dfs_meaa_absorb(tile->sums.words, inner, tile->tables, index);
    if (dfs_gpu_has_gcm(kernel)) {
        const bool first = off < DFS_GPU_WARP * DFS_GROUP_LEN;
        dfs_gpu_hash_step(&tile->hashes[0], gcm, sealed, first);
        if (left > 16)
            dfs_gpu_hash_step(&tile->hashes[1], gcm, sealed + 2, first);
    }
}

/* A thread owns every 32nd group of its warp's tile. */
DFS_INLINE void dfs_gpu_run_tile(unsigned thread, unsigned block, const struct dfs_gpu_job *job,
                                 enum dfs_gpu_kernel kernel, const struct dfs_gpu_gcm *gcm)
{
    const unsigned lane = thread % DFS_GPU_WARP;
    const uint64_t number = (uint64_t)block * (DFS_GPU_THREADS / DFS_GPU_WARP) + thread / DFS_GPU_WARP;
    const uint64_t start = number << job->tile_shift, full_len = UINT64_C(1) << job->tile_shift;
    if (start >= job->len)
        return;
    const uint64_t chunk = start >> job->chunk_shift, nonce_low = job->nonce_low + chunk;
    const uint32_t chunk_off = (uint32_t)(start - (chunk << job->chunk_shift));
    struct dfs_gpu_tile tile = {
        job->in + start,
        job->tables + chunk * job->tables_stride,
        job->out + start,
        job->tables_stride ? chunk_off / DFS_WORD_LEN : job->first_word + start / DFS_WORD_LEN,
        (uint32_t)(job->len - start < full_len ? job->len - start : full_len),
        2 + chunk_off / 16, /* Counter 1 masks the tag. */
        {(uint32_t)nonce_low, (uint32_t)(nonce_low >> 32), job->nonce_high + (nonce_low < chunk)},
        {{0}},
        {{0, 0}, {0, 0}},
    };
    DFS_NO_UNROLL
    for (uint32_t off = lane * DFS_GROUP_LEN; off < tile.len; off += DFS_GPU_WARP * DFS_GROUP_LEN)
        dfs_gpu_run_group(&tile, kernel, job->open, gcm, lane, off);

    if (dfs_gpu_has_gcm(kernel)) {
        struct dfs_gpu_pair hash = dfs_gpu_hash_end(tile.hashes, job->keys, lane, (tile.len + 15) / 16);
        tile.sums.words[DFS_GPU_HASH_SUM] = hash.low;
        tile.sums.words[DFS_GPU_HASH_SUM + 1] = hash.high;
    }
    if (kernel != DFS_GPU_PLBC)
        dfs_gpu_store_sums(&job->sums[number], &tile.sums, lane);
}

DFS_INLINE void dfs_gpu_bare_block(unsigned block, const struct dfs_gpu_job *job, enum dfs_gpu_kernel kernel)
{
    DFS_GPU_STEP(dfs_gpu_run_tile, block, job, kernel, NULL);
}

DFS_INLINE void dfs_gpu_gcm_block(unsigned block, const struct dfs_gpu_job *job, enum dfs_gpu_kernel kernel,
                                  struct dfs_gpu_gcm *shared)
{
    DFS_GPU_STEP(dfs_gpu_gcm_load, shared, job->keys);
    DFS_GPU_STEP(dfs_gpu_run_tile, block, job, kernel, shared);
    DFS_GPU_STEP(dfs_gpu_gcm_wipe, shared);
}

/* Sets the boxes in shared memory, or with no source wipes them. */
DFS_INLINE void dfs_gpu_set_boxes(unsigned thread, volatile uint8_t *boxes, const uint8_t *source)
{
    for (unsigned k = thread; k < DFS_BOXES_LEN; k += DFS_GPU_THREADS)
        boxes[k] = source ? source[k] : 0;
}

/* A thread owns one lane of one chunk. It loads several words before it stores any, so that the loads
 * overlap. */
DFS_INLINE void dfs_gpu_run_lane(unsigned thread, unsigned block, const struct dfs_gpu_job *job,
                                 const uint8_t *boxes)
{
    enum { AT_ONCE = 8, LANE_LEN = DFS_ORSCA_STEPS * DFS_WORD_LEN };
    const uint64_t reach = ((uint64_t)block * DFS_GPU_THREADS + thread) * LANE_LEN;
    if (reach >= job->len)
        return;
    const uint64_t chunk = reach >> job->chunk_shift, start = chunk << job->chunk_shift;
    const uint64_t full_len = UINT64_C(1) << job->chunk_shift;
    const uint32_t len = (uint32_t)(job->len - start < full_len ? job->len - start : full_len);
    const uint32_t lanes = (uint32_t)dfs_orsca_lanes(len), lane = (uint32_t)(reach - start) / LANE_LEN;
    const uint32_t count = (len + DFS_WORD_LEN - 1) / DFS_WORD_LEN;
    const uint64_t *in = (const uint64_t *)(job->in + start);
    uint64_t *out = (uint64_t *)(job->out + start);
    uint64_t state = ((const uint64_t *)(job->tables + chunk * job->tables_stride + DFS_BOXES_LEN))[lane];
    DFS_NO_UNROLL
    for (uint32_t first = lane; first < count; first += AT_ONCE * lanes) {
        uint64_t words[AT_ONCE];
        DFS_UNROLL
        for (uint32_t k = 0; k < AT_ONCE; k++)
            words[k] = first + k * lanes < count ? in[first + k * lanes] : 0;
        DFS_UNROLL
        for (uint32_t k = 0; k < AT_ONCE; k++) {
            state = dfs_orsca_round(state, boxes);
            if (first + k * lanes < count)
                out[first + k * lanes] = words[k] ^ state;
        }
    }
}

/* All chunks of an ORSCA job have the same boxes. */
DFS_INLINE void dfs_gpu_orsca_block(unsigned block, const struct dfs_gpu_job *job, uint8_t *shared_boxes)
{
    DFS_GPU_STEP(dfs_gpu_set_boxes, shared_boxes, job->tables);
    DFS_GPU_STEP(dfs_gpu_run_lane, block, job, shared_boxes);
    DFS_GPU_STEP(dfs_gpu_set_boxes, shared_boxes, NULL);
}
