/* The vector loops for AVX-512 with VBMI, whose byte permutation looks up half a box at once. */
#include "kernels/loops.h"

#ifdef __x86_64__
#include <immintrin.h>

typedef uint64_t vec __attribute__((vector_size(64)));

DFS_INLINE vec multiply(vec words, uint64_t factor)
{
    return words * factor;
}

struct box {
    __m512i quarters[4];
};

DFS_INLINE void box_load(struct box *box, const uint8_t *bytes)
{
    DFS_UNROLL
    for (size_t k = 0; k < 4; k++)
        box->quarters[k] = _mm512_loadu_si512(bytes + k * sizeof(vec));
}

DFS_INLINE vec box_apply(const struct box *box, vec words)
{
    __m512i bytes = (__m512i)words;
    __m512i low = _mm512_permutex2var_epi8(box->quarters[0], bytes, box->quarters[1]);
    __m512i high = _mm512_permutex2var_epi8(box->quarters[2], bytes, box->quarters[3]);
    return (vec)_mm512_mask_blend_epi8(_mm512_movepi8_mask(bytes), low, high);
}

DFS_INLINE vec evens(vec a, vec b)
{
    return (vec)_mm512_unpacklo_epi64((__m512i)a, (__m512i)b);
}

DFS_INLINE vec odds(vec a, vec b)
{
    return (vec)_mm512_unpackhi_epi64((__m512i)a, (__m512i)b);
}

DFS_INLINE vec zip_low(vec a, vec b)
{
    return (vec)_mm512_unpacklo_epi8((__m512i)a, (__m512i)b);
}

DFS_INLINE vec zip_high(vec a, vec b)
{
    return (vec)_mm512_unpackhi_epi8((__m512i)a, (__m512i)b);
}

DFS_INLINE vec pick_bytes(vec a, vec b)
{
    return (vec)_mm512_shuffle_epi8((__m512i)a, (__m512i)b);
}

DFS_INLINE vec even_pairs(vec a, vec b)
{
    return (vec)_mm512_shuffle_i64x2((__m512i)a, (__m512i)b, 0x88);
}

DFS_INLINE vec odd_pairs(vec a, vec b)
{
    return (vec)_mm512_shuffle_i64x2((__m512i)a, (__m512i)b, 0xdd);
}

#include "kernels/simd.h"

const struct dfs_loops dfs_loops_avx512 = {run, orsca_step};
#endif
