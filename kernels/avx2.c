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

enum { ROW_LEN = 16, ROWS = DFS_BOX_LEN / ROW_LEN, QUARTERS = 4, QUARTER_ROWS = ROWS / QUARTERS };

/* Within each quarter of the box, a row is stored XORed with the one before it. A shuffle yields zero for a
 * negative index, so counting an index down by rows sums those up to its own, which leaves just that row.
 * Halves instead of quarters take a quarter longer on Zen 3. */
struct box {
    __m256i rows[ROWS];
};

DFS_INLINE void box_load(struct box *box, const uint8_t *bytes)
{
    __m256i before = _mm256_setzero_si256();
    DFS_UNROLL
    for (size_t k = 0; k < ROWS; k++) {
        __m256i row = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(bytes + k * ROW_LEN)));
        box->rows[k] = k % QUARTER_ROWS ? _mm256_xor_si256(row, before) : row;
        before = row;
    }
}

DFS_INLINE vec box_apply(const struct box *box, vec words)
{
    __m256i bit7 = (__m256i)words, bit6 = _mm256_add_epi8(bit7, bit7);
    __m256i index = bit7 & _mm256_set1_epi8(QUARTER_ROWS * ROW_LEN - 1), found[QUARTERS] = {0};
    DFS_UNROLL
    for (size_t k = 0; k < QUARTER_ROWS; k++) {
        DFS_UNROLL
        for (size_t quarter = 0; quarter < QUARTERS; quarter++) {
            found[quarter] ^= _mm256_shuffle_epi8(box->rows[quarter * QUARTER_ROWS + k], index);
            __asm__("" : "+x"(found[quarter])); /* Or GCC makes all the shuffles first, and spills them. */
        }
        index = _mm256_sub_epi8(index, _mm256_set1_epi8(ROW_LEN));
    }
    return (vec)_mm256_blendv_epi8(_mm256_blendv_epi8(found[0], found[1], bit6),
                                   _mm256_blendv_epi8(found[2], found[3], bit6), bit7);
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
