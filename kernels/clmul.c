/* POLYVAL's multiplication with PCLMULQDQ on x86-64 and PMULL on AArch64. */
#include "kernels/polyval.h"
#include "kernels/rounds.h"

#if defined(__x86_64__) || defined(__AARCH64EL__)
#include <string.h>

typedef uint64_t pair __attribute__((vector_size(16)));

#ifdef __x86_64__
#include <immintrin.h>

#define MULTIPLY(a, a_half, b, b_half)                                                                       \
    ((pair)_mm_clmulepi64_si128((__m128i)(a), (__m128i)(b), (a_half) | (b_half) << 4))

static bool supported(void)
{
    return __builtin_cpu_supports("pclmul");
}
#else
#include <arm_neon.h>
#include <sys/auxv.h>

#define MULTIPLY(a, a_half, b, b_half) ((pair)vreinterpretq_u64_p128(vmull_p64((a)[a_half], (b)[b_half])))

static bool supported(void)
{
    return getauxval(AT_HWCAP) & HWCAP_PMULL;
}
#endif

/* A sum of 256-bit products, which share one reduction. */
struct product {
    pair low, middle, high;
};

DFS_INLINE pair load(const void *from)
{
    pair value;
    memcpy(&value, from, sizeof value);
    return value;
}

DFS_INLINE void add_product(struct product *sum, pair a, pair b)
{
    sum->low ^= MULTIPLY(a, 0, b, 0);
    sum->middle ^= MULTIPLY(a, 0, b, 1) ^ MULTIPLY(a, 1, b, 0);
    sum->high ^= MULTIPLY(a, 1, b, 1);
}

DFS_INLINE pair divide_by_x64(pair value)
{
    const pair modulus = {0xc200000000000000, 0};
    return (pair){value[1], value[0]} ^ MULTIPLY(value, 0, modulus, 0);
}

DFS_INLINE pair reduce(const struct product *sum)
{
    return divide_by_x64(divide_by_x64(sum->low) ^ sum->middle) ^ sum->high;
}

/* Each half gets a vector of its own. GCC joins two through the stack, where the load stalls. */
static struct dfs_field dot(struct dfs_field a, struct dfs_field b)
{
    const pair a_low = {a.low, 0}, a_high = {a.high, 0}, b_low = {b.low, 0}, b_high = {b.high, 0};
    struct product product = {MULTIPLY(a_low, 0, b_low, 0),
                              MULTIPLY(a_low, 0, b_high, 0) ^ MULTIPLY(a_high, 0, b_low, 0),
                              MULTIPLY(a_high, 0, b_high, 0)};
    pair result = reduce(&product);
    return (struct dfs_field){result[0], result[1]};
}

DFS_INLINE pair absorb_few(pair sum, const struct dfs_field *powers, const uint8_t *blocks, size_t count)
{
    struct product product = {{0}, {0}, {0}};
    DFS_UNROLL
    for (size_t k = 1; k < count; k++)
        add_product(&product, load(blocks + k * DFS_BLOCK_LEN), load(&powers[count - 1 - k]));
    add_product(&product, load(blocks) ^ sum, load(&powers[count - 1]));
    return reduce(&product);
}

static void absorb(struct dfs_polyval *hash, const uint8_t *blocks, size_t count)
{
    pair sum = load(&hash->sum);
    size_t done = 0;
    for (; count - done >= DFS_POLYVAL_POWERS; done += DFS_POLYVAL_POWERS)
        sum = absorb_few(sum, hash->powers, blocks + done * DFS_BLOCK_LEN, DFS_POLYVAL_POWERS);
    for (; done < count; done++)
        sum = absorb_few(sum, hash->powers, blocks + done * DFS_BLOCK_LEN, 1);
    hash->sum = (struct dfs_field){sum[0], sum[1]};
}

const struct dfs_multiplier *dfs_multiplier_best(void)
{
    static const struct dfs_multiplier carryless = {dot, absorb};
    return supported() ? &carryless : &dfs_multiplier_portable;
}
#else
const struct dfs_multiplier *dfs_multiplier_best(void)
{
    return &dfs_multiplier_portable;
}
#endif
