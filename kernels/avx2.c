/* The vector loops for AVX2. Its byte shuffle reaches 16 bytes, so a box takes 16 of them. */
#include "kernels/loops.h"

#ifdef __x86_64__
#include <immintrin.h>

typedef uint64_t vec __attribute__((vector_size(32)));

/* One 32-bit multiplication makes both cross terms, an instruction fewer than compilers use. */
DFS_INLINE vec multiply(vec words, uint64_t factor)
{
    vec cross =
        (vec)_mm256_mullo_epi32((__m256i)words, _mm256_set1_epi64x((long long)dfs_rotr64(factor, 32)));
    vec low = (vec)_mm256_mul_epu32((__m256i)words, _mm256_set1_epi64x((long long)factor));
    return low + ((cross << 32) + (cross & UINT64_C(0xffffffff00000000)));
}

enum { ROW_LEN = 16, HALF_ROWS = DFS_BOX_LEN / ROW_LEN / 2 };

/* Within each half of the box, a row is stored XORed with the one before it. A shuffle yields zero for a
 * negative index, so counting an index down by rows sums those up to its own, which leaves just that row. */
struct box {
    __m256i rows[2 * HALF_ROWS];
};

DFS_INLINE void box_load(struct box *box, const uint8_t *bytes)
{
    __m256i before = _mm256_setzero_si256();
    DFS_UNROLL
    for (size_t k = 0; k < (size_t)2 * HALF_ROWS; k++) {
        __m256i row = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(bytes + k * ROW_LEN)));
        box->rows[k] = k % HALF_ROWS ? _mm256_xor_si256(row, before) : row;
        before = row;
    }
}

DFS_INLINE vec box_apply(const struct box *box, vec words)
{
    __m256i index = (__m256i)words & _mm256_set1_epi8(0x7f);
    __m256i low = _mm256_setzero_si256(), high = low;
    DFS_UNROLL
    for (size_t k = 0; k < HALF_ROWS; k++) {
        low ^= _mm256_shuffle_epi8(box->rows[k], index);
        high ^= _mm256_shuffle_epi8(box->rows[HALF_ROWS + k], index);
        index = _mm256_sub_epi8(index, _mm256_set1_epi8(ROW_LEN));
    }
    return (vec)_mm256_blendv_epi8(low, high, (__m256i)words);
}

DFS_INLINE vec evens(vec a, vec b)
{
    return (vec)_mm256_unpacklo_epi64((__m256i)a, (__m256i)b);
}

DFS_INLINE vec odds(vec a, vec b)
{
    return (vec)_mm256_unpackhi_epi64((__m256i)a, (__m256i)b);
}

DFS_INLINE vec zip_low(vec a, vec b)
{
    return (vec)_mm256_unpacklo_epi8((__m256i)a, (__m256i)b);
}

DFS_INLINE vec zip_high(vec a, vec b)
{
    return (vec)_mm256_unpackhi_epi8((__m256i)a, (__m256i)b);
}

DFS_INLINE vec pick_bytes(vec a, vec b)
{
    return (vec)_mm256_shuffle_epi8((__m256i)a, (__m256i)b);
}

DFS_INLINE vec even_pairs(vec a, vec b)
{
    return (vec)_mm256_permute2x128_si256((__m256i)a, (__m256i)b, 0x20);
}

DFS_INLINE vec odd_pairs(vec a, vec b)
{
    return (vec)_mm256_permute2x128_si256((__m256i)a, (__m256i)b, 0x31);
}

#include "kernels/simd.h"

const struct dfs_loops dfs_loops_avx2 = {run, orsca_step};
#endif
