/* How a batch maps onto chunks, the same for the CPU and the GPU. */
#pragma once

#include "crypto/file_keys.h"
#include "kernels/bytes.h"

enum { DFS_CHUNK_AD_LEN = 9 };

/* Each attempt to seal has a nonce of its own, since a failed one may have left ciphertext behind. */
static inline int dfs_batch_begin_sealing(struct dfs_batch *batch, enum dfs_suite_id suite)
{
    batch->suite = suite;
    return dfs_random(&batch->nonce, sizeof batch->nonce);
}

/* Chunks `first` to `first + count` of a batch, or as many of them as it has. */
static inline struct dfs_batch dfs_batch_part(const struct dfs_batch *batch, size_t first, size_t count)
{
    struct dfs_batch part = *batch;
    size_t off = first * batch->chunk_size;
    part.out += off;
    part.in += off;
    part.len = dfs_min(batch->len - off, (uint64_t)count * batch->chunk_size);
    part.first_chunk += first;
    part.nonce = dfs_nonce_add(batch->nonce, first);
    part.tags += first * dfs_suite_tags_len(batch->suite);
    return part;
}

static inline size_t dfs_batch_chunks(const struct dfs_batch *batch)
{
    return dfs_div_up(batch->len, batch->chunk_size);
}

/* Inside an envelope, the word index runs on through the file. */
static inline uint64_t dfs_batch_first_word(const struct dfs_batch *batch)
{
    return batch->first_chunk * (batch->chunk_size / DFS_WORD_LEN);
}

/* The associated data of the batch's first chunk. */
static inline void dfs_batch_ad(uint8_t ad[DFS_CHUNK_AD_LEN], const struct dfs_batch *batch)
{
    dfs_store64(ad, batch->first_chunk);
    ad[8] = batch->suite;
}

/* The file's tables for a batch inside an envelope, or NULL without memory. */
static inline const struct dfs_tables *dfs_batch_tables(const struct dfs_batch *batch,
                                                        enum dfs_paper_id cipher)
{
    size_t message_len = cipher == DFS_PAPER_ORSCA ? dfs_min(batch->len, batch->chunk_size) : batch->len;
    return dfs_file_tables(batch->keys, cipher, dfs_batch_first_word(batch), message_len);
}
