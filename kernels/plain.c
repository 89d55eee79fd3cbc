/* The ciphers in plain C, a word at a time. This defines the answers that the other versions must match. */
#include "kernels/bytes.h"
#include "kernels/loops.h"

DFS_INLINE uint64_t keystream(const struct dfs_tables *tables, enum dfs_paper_id cipher, uint64_t index)
{
    if (cipher == DFS_PAPER_MAA)
        return dfs_maa_round(index ^ tables->words[index % DFS_MAA_PERIOD], tables->boxes);
    if (cipher == DFS_PAPER_MEAA) {
        bool first_epoch = !(index >> DFS_EPOCH_SHIFT);
        return dfs_splitmix(
            index ^ (first_epoch ? tables->words[index % DFS_SEEDS] : dfs_tables_meaa_entry(tables, index)));
    }
    uint64_t even = index - index % 2;
    uint64_t pair[2] = {even ^ tables->words[even % DFS_SEEDS],
                        (even + 1) ^ tables->words[even % DFS_SEEDS + 1]};
    dfs_plbc_round(pair, tables->boxes);
    return index % 2 ? pair[1] : pair[0];
}

/* XORs up to a word of keystream into the bytes. Returns what they held, padded with zeros. */
DFS_INLINE uint64_t apply(uint8_t *out, const uint8_t *in, size_t len, uint64_t *key)
{
    if (len >= DFS_WORD_LEN) {
        uint64_t word = dfs_load64(in);
        dfs_store64(out, word ^ *key);
        return word;
    }
    uint64_t word = 0;
    *key &= (UINT64_C(1) << 8 * len) - 1;
    for (size_t byte = 0; byte < len; byte++) {
        word |= (uint64_t)in[byte] << 8 * byte;
        out[byte] = (word ^ *key) >> 8 * byte;
    }
    return word;
}

DFS_INLINE void run_cipher(const struct dfs_tables *tables, enum dfs_paper_id cipher, uint64_t *result,
                           struct dfs_span span)
{
    uint64_t sums[DFS_GROUP_WORDS] = {0};
    for (size_t start = 0; start < span.len; start += DFS_GROUP_LEN) {
        uint64_t index = span.first_word + start / DFS_WORD_LEN, group[DFS_GROUP_WORDS] = {0};
        DFS_UNROLL
        for (size_t k = 0; k < DFS_GROUP_WORDS; k++) {
            size_t off = start + k * DFS_WORD_LEN;
            if (off >= span.len)
                break;
            uint64_t key = keystream(tables, cipher, index + k);
            uint64_t word = apply(span.out + off, span.in + off, span.len - off, &key);
            group[k] = span.decrypt ? word : word ^ key;
        }
        if (cipher == DFS_PAPER_MEAA)
            dfs_meaa_absorb(sums, group, tables->boxes, index);
        if (cipher == DFS_PAPER_MAA)
            dfs_maa_absorb(sums, group, tables->boxes);
    }
    for (size_t k = 0; k < DFS_GROUP_WORDS; k++)
        result[k] ^= sums[k];
}

static void run(struct dfs_stream *stream, uint64_t sums[DFS_GROUP_WORDS], const struct dfs_span *span)
{
    /* A constant cipher gives each its own loop. */
    if (stream->tables->cipher == DFS_PAPER_MEAA)
        run_cipher(stream->tables, DFS_PAPER_MEAA, sums, *span);
    else if (stream->tables->cipher == DFS_PAPER_MAA)
        run_cipher(stream->tables, DFS_PAPER_MAA, sums, *span);
    else
        run_cipher(stream->tables, DFS_PAPER_PLBC, sums, *span);
}

static void orsca_step(uint8_t *out, const uint8_t *in, size_t len, uint64_t *states, const uint8_t *boxes)
{
    for (size_t off = 0; off < len; off += DFS_WORD_LEN, states++) {
        uint64_t key = *states = dfs_orsca_round(*states, boxes);
        apply(out + off, in + off, len - off, &key);
    }
}

const struct dfs_loops dfs_loops_plain = {run, orsca_step};
