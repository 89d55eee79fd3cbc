/* The vector loops, written once for any width. The file that includes this defines first:
 *   vec                    a vector of 64-bit words
 *   multiply               each word times a constant
 *   struct box, box_load   a box in the form that box_apply, which substitutes every byte, wants
 *   evens, odds            the even or the odd words of two vectors, interleaved
 *   zip_low, zip_high      the low or the high bytes of each 128 bits of two vectors, interleaved
 *   pick_bytes             bytes by index from each 128 bits; a negative index gives zero
 *   even_pairs, odd_pairs  the even or the odd 128-bit pairs of two vectors, in any fixed order */
#pragma once

#include "kernels/bytes.h"
#include "kernels/loops.h"

#include <string.h>

typedef uint8_t byte_vec __attribute__((vector_size(sizeof(vec))));
typedef uint64_t group_vec __attribute__((vector_size(DFS_GROUP_LEN)));

enum { VEC_WORDS = sizeof(vec) / DFS_WORD_LEN, WINDOW_SHIFT = 16 };

DFS_INLINE vec load(const void *from)
{
    vec value;
    memcpy(&value, from, sizeof value);
    return value;
}

DFS_INLINE void store(void *to, vec value)
{
    memcpy(to, &value, sizeof value);
}

DFS_INLINE vec count_from(uint64_t first)
{
    static const uint64_t ramp[] = {0, 1, 2, 3, 4, 5, 6, 7};
    return load(ramp) + first;
}

DFS_INLINE vec add_bytes(vec a, vec b)
{
    return (vec)((byte_vec)a + (byte_vec)b);
}

/* The bits of `a` under the mask, and those of `b` elsewhere. */
DFS_INLINE vec select_bits(uint64_t mask, vec a, vec b)
{
    return (a & mask) | (b & ~mask);
}

/* SplitMix64 less its first addition, which a table can hold, and its last step, which commutes with XOR and
 * so can follow a whole sum. The vectors take each step together: a whole chain at a time fills the scheduler
 * with instructions that are waiting. */
DFS_INLINE void scramble(vec *v, size_t count)
{
    DFS_UNROLL
    for (size_t k = 0; k < count; k++)
        v[k] ^= v[k] >> 30;
    DFS_UNROLL
    for (size_t k = 0; k < count; k++)
        v[k] = multiply(v[k], DFS_SPLITMIX_FIRST);
    DFS_UNROLL
    for (size_t k = 0; k < count; k++)
        v[k] ^= v[k] >> 27;
    DFS_UNROLL
    for (size_t k = 0; k < count; k++)
        v[k] = multiply(v[k], DFS_SPLITMIX_SECOND);
}

DFS_INLINE vec finish_mix(vec words)
{
    return words ^ words >> 31;
}

DFS_INLINE vec splitmix(vec words)
{
    words += DFS_SPLITMIX_STEP;
    scramble(&words, 1);
    return finish_mix(words);
}

DFS_INLINE uint64_t xor_words(vec words)
{
    uint64_t sum = 0;
    for (unsigned k = 0; k < VEC_WORDS; k++)
        sum ^= words[k];
    return sum;
}

DFS_INLINE group_vec xor_groups(vec words)
{
    group_vec groups[VEC_WORDS / DFS_GROUP_WORDS], sum = {0};
    memcpy(groups, &words, sizeof groups);
    DFS_UNROLL
    for (size_t k = 0; k < DFS_COUNT(groups); k++)
        sum ^= groups[k];
    return sum;
}

/* Regroups four vectors, so that vector k holds word k of every group. */
DFS_INLINE void to_columns(vec v[DFS_GROUP_WORDS])
{
    vec even01 = evens(v[0], v[1]), odd01 = odds(v[0], v[1]);
    vec even23 = evens(v[2], v[3]), odd23 = odds(v[2], v[3]);
    v[0] = even_pairs(even01, even23);
    v[1] = even_pairs(odd01, odd23);
    v[2] = odd_pairs(even01, even23);
    v[3] = odd_pairs(odd01, odd23);
}

/* XORs keystream into the vector that starts at `word` of the span, and returns the ciphertext. */
DFS_INLINE vec apply(const struct dfs_span *span, size_t word, vec key)
{
    vec in = load(span->in + word * DFS_WORD_LEN);
    store(span->out + word * DFS_WORD_LEN, in ^ key);
    return span->decrypt ? in : in ^ key;
}

static const uint64_t *meaa_table(struct dfs_stream *stream, uint64_t index)
{
    uint64_t epoch = index >> DFS_EPOCH_SHIFT;
    if (!epoch)
        return stream->tables->words;
    if (stream->cached != epoch)
        dfs_tables_copy_words(stream->cache.epoch_words, stream->tables, index);
    stream->cached = epoch;
    stream->filled = 1;
    return stream->cache.epoch_words;
}

DFS_INLINE void meaa(struct dfs_stream *stream, uint64_t *result, const struct dfs_span span)
{
    const uint64_t *table = meaa_table(stream, span.first_word);
    /* AuthFun's two key bytes are plain addends, so they go in before the words are regrouped. */
    uint64_t addends[DFS_STRIDE_WORDS] = {0};
    for (size_t k = 0; k < DFS_STRIDE_WORDS; k += DFS_GROUP_WORDS) {
        addends[k] = stream->tables->boxes[k];
        addends[k + 2] = stream->tables->boxes[(k + 10) & 63];
    }
    vec sums[DFS_GROUP_WORDS] = {0}, index = count_from(span.first_word);
    for (size_t word = 0; word < span.len / DFS_WORD_LEN; word += DFS_GROUP_WORDS * VEC_WORDS) {
        const uint64_t *entries = table + (span.first_word + word) % DFS_SEEDS;
        vec v[DFS_GROUP_WORDS];
        DFS_UNROLL
        for (size_t k = 0; k < DFS_GROUP_WORDS; k++, index += (uint64_t)VEC_WORDS)
            v[k] = (index ^ load(entries + k * VEC_WORDS)) + DFS_SPLITMIX_STEP;
        scramble(v, DFS_GROUP_WORDS);
        DFS_UNROLL
        for (size_t k = 0; k < DFS_GROUP_WORDS; k++)
            v[k] = apply(&span, word + k * VEC_WORDS, finish_mix(v[k])) +
                   load(addends + word % DFS_STRIDE_WORDS + k * VEC_WORDS);
        to_columns(v);
        v[0] += v[1];
        v[3] ^= v[0];
        v[3] = v[3] >> 32 | v[3] << 32;
        v[2] += v[3];
        v[1] ^= v[2];
        v[1] = v[1] >> 24 | v[1] << 40;
        DFS_UNROLL
        for (size_t k = 0; k < DFS_GROUP_WORDS; k++)
            v[k] += DFS_SPLITMIX_STEP;
        scramble(v, DFS_GROUP_WORDS);
        DFS_UNROLL
        for (size_t k = 0; k < DFS_GROUP_WORDS; k++)
            sums[k] ^= v[k];
    }
    for (size_t k = 0; k < DFS_GROUP_WORDS; k++)
        result[k] ^= xor_words(finish_mix(sums[k]));
    explicit_bzero(addends, sizeof addends);
}

/* MAA works on slices of eight vectors, whose bytes make eight planes: a box then costs one lookup for a byte
 * of every word in the slice. */
enum { SLICE_WORDS = DFS_WORD_LEN * VEC_WORDS };

/* A byte's place among the same 128 bits of eight vectors is a 7-bit number, which each zip of the vectors
 * turns left by one bit. So four zips make planes of words, and three more make words again. */
enum { ZIPS_TO_PLANES = 4, ZIPS_TO_WORDS = 3 };

DFS_INLINE void zip_slice(vec v[DFS_WORD_LEN], unsigned zips)
{
    DFS_UNROLL
    for (unsigned zip = 0; zip < zips; zip++) {
        vec before[DFS_WORD_LEN];
        DFS_UNROLL
        for (size_t k = 0; k < DFS_WORD_LEN; k++)
            before[k] = v[k];
        DFS_UNROLL
        for (size_t k = 0; k < DFS_WORD_LEN / 2; k++) {
            v[2 * k] = zip_low(before[k], before[k + DFS_WORD_LEN / 2]);
            v[2 * k + 1] = zip_high(before[k], before[k + DFS_WORD_LEN / 2]);
        }
    }
}

DFS_INLINE void maa_fill_slice(struct dfs_stream *stream, size_t first, const struct box *s1,
                               const struct box *s2)
{
    struct dfs_maa_window *window = &stream->cache.window;
    vec v[DFS_WORD_LEN];
    DFS_UNROLL
    for (size_t k = 0; k < DFS_WORD_LEN; k++) {
        size_t at = first + k * VEC_WORDS;
        v[k] = load(stream->tables->words + at) ^ count_from((stream->cached << WINDOW_SHIFT) + at);
    }
    zip_slice(v, ZIPS_TO_PLANES);
    store(window->input1 + first, v[1]);
    store(window->addend1 + first, box_apply(s2, v[6]));
    store(window->addend6 + first, box_apply(s1, v[6]));
    DFS_UNROLL
    for (size_t k = 0; k < DFS_WORD_LEN; k++)
        v[k] = k == 1 || k == 6 ? (vec){0} : add_bytes(box_apply(s1, v[k]), box_apply(s2, v[7 - k]));
    zip_slice(v, ZIPS_TO_WORDS);
    DFS_UNROLL
    for (size_t k = 0; k < DFS_WORD_LEN; k++)
        store(window->words + first + k * VEC_WORDS, v[k] + DFS_SPLITMIX_STEP);
}

/* The bits of `filled` for the slices from word `first` to word `end` of a period. */
DFS_INLINE uint32_t slice_bits(size_t first, size_t end)
{
    return (1U << end / SLICE_WORDS) - (1U << first / SLICE_WORDS);
}

/* Fills those of the `wanted` slices that the window lacks. A long span needs this once in 128 periods. */
static __attribute__((noinline)) void maa_fill(struct dfs_stream *stream, uint32_t wanted)
{
    struct box s1, s2;
    box_load(&s1, stream->tables->boxes);
    box_load(&s2, stream->tables->boxes + DFS_BOX_LEN);
    for (uint32_t missing = wanted & ~stream->filled; missing; missing &= missing - 1)
        maa_fill_slice(stream, (size_t)__builtin_ctz(missing) * SLICE_WORDS, &s1, &s2);
    stream->filled |= wanted;
}

/* From the zipped planes of bytes 1 and 6, those of vector `k` of four, in their places among zeros. */
DFS_INLINE vec place_bytes(vec zipped, uint64_t k)
{
    const uint64_t both = UINT64_C(1) << 8 | UINT64_C(1) << 48, first_word = 0x8001808080800080;
    const uint64_t even = first_word + 4 * k * both, odd = even + 2 * both;
    return pick_bytes(zipped, evens((vec){0} + even, (vec){0} + odd));
}

/* XORs each group's four words. */
DFS_INLINE vec fold_groups(const vec v[DFS_GROUP_WORDS])
{
    vec pairs01 = evens(v[0], v[1]) ^ odds(v[0], v[1]), pairs23 = evens(v[2], v[3]) ^ odds(v[2], v[3]);
    return even_pairs(pairs01, pairs23) ^ odd_pairs(pairs01, pairs23);
}

/* Makes bytes 1 and 6 of the round for `count` words from `index`, within one period. */
DFS_INLINE void maa_prepare(struct dfs_stream *stream, uint64_t index, size_t count)
{
    struct dfs_maa_window *window = &stream->cache.window;
    const size_t first = index % DFS_MAA_PERIOD, end = first + count;
    if (stream->cached != index >> WINDOW_SHIFT) {
        stream->cached = index >> WINDOW_SHIFT;
        stream->filled = 0;
    }
    if (slice_bits(first, end) & ~stream->filled)
        maa_fill(stream, slice_bits(first, end));
    const uint8_t period_bits = (index - first) >> 8;
    struct box box;
    box_load(&box, stream->tables->boxes);
    for (size_t at = first; at < end; at += SLICE_WORDS) {
        vec input1 = (vec)((byte_vec)load(window->input1 + at) ^ period_bits);
        store(window->byte1 + at, add_bytes(box_apply(&box, input1), load(window->addend1 + at)));
    }
    box_load(&box, stream->tables->boxes + DFS_BOX_LEN);
    for (size_t at = first; at < end; at += SLICE_WORDS)
        store(window->byte6 + at,
              add_bytes(box_apply(&box, load(window->byte1 + at)), load(window->addend6 + at)));
}

/* Transforms a span within one prepared period, and folds its groups. Returns the XOR of its ciphertext. */
DFS_INLINE vec maa_transform(struct dfs_maa_window *window, const struct dfs_span span)
{
    vec sum = {0};
    for (size_t word = 0; word < span.len / DFS_WORD_LEN; word += SLICE_WORDS) {
        const size_t at = span.first_word % DFS_MAA_PERIOD + word;
        const vec byte1 = load(window->byte1 + at), byte6 = load(window->byte6 + at);
        vec zipped[2] = {zip_low(byte1, byte6), zip_high(byte1, byte6)}, v[DFS_WORD_LEN];
        DFS_UNROLL
        for (size_t k = 0; k < DFS_WORD_LEN; k++)
            v[k] = load(window->words + at + k * VEC_WORDS) + place_bytes(zipped[k / 4], k % 4);
        scramble(v, DFS_WORD_LEN);
        DFS_UNROLL
        for (size_t k = 0; k < DFS_WORD_LEN; k++) {
            v[k] = apply(&span, word + k * VEC_WORDS, finish_mix(v[k]));
            sum ^= v[k];
        }
        store(window->folded + word / DFS_GROUP_WORDS, fold_groups(v));
        store(window->folded + word / DFS_GROUP_WORDS + VEC_WORDS, fold_groups(v + DFS_GROUP_WORDS));
    }
    return sum;
}

/* The XOR of what the MAC's step makes of `count` folded groups. */
DFS_INLINE vec maa_mix(uint64_t *folded, size_t count, const uint8_t *boxes)
{
    enum { AT_ONCE = DFS_STRIDE_WORDS / DFS_GROUP_WORDS / VEC_WORDS };
    struct box s1;
    box_load(&s1, boxes);
    for (size_t at = 0; at < count; at += VEC_WORDS)
        store(folded + at, box_apply(&s1, load(folded + at)));
    vec sum = {0};
    for (size_t at = 0; at < count; at += (size_t)AT_ONCE * VEC_WORDS) {
        vec v[AT_ONCE];
        DFS_UNROLL
        for (size_t k = 0; k < AT_ONCE; k++)
            v[k] = load(folded + at + k * VEC_WORDS) + DFS_SPLITMIX_STEP;
        scramble(v, AT_ONCE);
        DFS_UNROLL
        for (size_t k = 0; k < AT_ONCE; k++)
            sum ^= v[k];
    }
    return finish_mix(sum);
}

/* A word passes three boxes and two mixes in a row, a chain too long for a processor to overlap with the
 * next. So each link is a short loop of its own over a period. */
DFS_INLINE void maa(struct dfs_stream *stream, uint64_t *result, const struct dfs_span span)
{
    struct dfs_maa_window *window = &stream->cache.window;
    vec cipher_sum = {0}, mixed_sum = {0};
    for (size_t off = 0; off < span.len;) {
        uint64_t index = span.first_word + off / DFS_WORD_LEN;
        size_t len = dfs_min((DFS_MAA_PERIOD - index % DFS_MAA_PERIOD) * DFS_WORD_LEN, span.len - off);
        maa_prepare(stream, index, len / DFS_WORD_LEN);
        cipher_sum ^=
            maa_transform(window, (struct dfs_span){span.out + off, span.in + off, len, index, span.decrypt});
        mixed_sum ^= maa_mix(window->folded, len / DFS_GROUP_LEN, stream->tables->boxes);
        off += len;
    }
    group_vec sums;
    memcpy(&sums, result, sizeof sums);
    sums ^= xor_groups(cipher_sum) ^ xor_words(mixed_sum);
    memcpy(result, &sums, sizeof sums);
}

static void plbc(const struct dfs_tables *tables, const struct dfs_span span)
{
    struct box s1;
    box_load(&s1, tables->boxes);
    vec index = count_from(span.first_word);
    for (size_t word = 0; word < span.len / DFS_WORD_LEN; word += 2 * VEC_WORDS) {
        const uint64_t *entries = tables->words + (span.first_word + word) % DFS_SEEDS;
        vec a = index ^ load(entries), b = (index + (uint64_t)VEC_WORDS) ^ load(entries + VEC_WORDS);
        vec even = box_apply(&s1, odds(a, b)), odd = splitmix(evens(a, b)) ^ even;
        apply(&span, word, evens(even, odd));
        apply(&span, word + VEC_WORDS, odds(even, odd));
        index += (uint64_t)2 * VEC_WORDS;
    }
}

static void run(struct dfs_stream *stream, uint64_t sums[DFS_GROUP_WORDS], const struct dfs_span *span)
{
    /* A constant direction gives each its own loop. */
    struct dfs_span encrypt = *span, decrypt = *span;
    encrypt.decrypt = false;
    decrypt.decrypt = true;
    if (stream->tables->cipher == DFS_PAPER_PLBC)
        plbc(stream->tables, *span);
    else if (stream->tables->cipher == DFS_PAPER_MEAA)
        span->decrypt ? meaa(stream, sums, decrypt) : meaa(stream, sums, encrypt);
    else
        span->decrypt ? maa(stream, sums, decrypt) : maa(stream, sums, encrypt);
}

/* Two vectors trade bytes, so that each box is looked up once for both. */
static void orsca_step(uint8_t *out, const uint8_t *in, size_t len, uint64_t *states, const uint8_t *boxes)
{
    const uint64_t even_bytes = 0x00ff00ff00ff00ff;
    struct box s1, s2;
    box_load(&s1, boxes);
    box_load(&s2, boxes + DFS_BOX_LEN);
    for (size_t off = 0; off < len; off += 2 * sizeof(vec), states += 2 * VEC_WORDS) {
        vec v[2] = {load(states) + DFS_SPLITMIX_STEP, load(states + VEC_WORDS) + DFS_SPLITMIX_STEP};
        scramble(v, 2);
        vec a = finish_mix(v[0]), b = finish_mix(v[1]);
        vec even = box_apply(&s1, select_bits(even_bytes, a, b << 8));
        vec odd = box_apply(&s2, select_bits(even_bytes, a >> 8, b));
        a = select_bits(even_bytes, even, odd << 8);
        b = select_bits(even_bytes, even >> 8, odd);
        store(states, a);
        store(states + VEC_WORDS, b);
        store(out + off, load(in + off) ^ a);
        store(out + off + sizeof a, load(in + off + sizeof a) ^ b);
    }
}
