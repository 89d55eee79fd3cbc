/* A reference to a sealed page: where it lies, and the nonce and tag that only that page satisfies. */
#pragma once

#include "crypto/keys.h"
#include "fs/log/segment.h"
#include "kernels/bytes.h"

enum {
    DFS_PAGE_SIZE = DFS_BLOCK_SIZE,
    DFS_ADDR_LEN = 20,
    DFS_REF_LEN = DFS_ADDR_LEN + DFS_NONCE_LEN + DFS_TAG_LEN,
    DFS_PAIR_LEN = 2 * DFS_REF_LEN,
};

/* A block address: where a block lies in the meta log. */
struct dfs_block_addr {
    struct dfs_segment_id segment;
    uint32_t block;
};

/* All zeros refers to no page. */
struct dfs_ref {
    struct dfs_block_addr addr;
    struct dfs_nonce nonce;
    uint8_t tag[DFS_TAG_LEN];
};

static inline bool dfs_ref_is_set(const struct dfs_ref *ref)
{
    return ref->addr.segment.seq != 0;
}

static inline bool dfs_ref_same(const struct dfs_ref *a, const struct dfs_ref *b)
{
    return dfs_segment_same(a->addr.segment, b->addr.segment) && a->addr.block == b->addr.block &&
           memcmp(a->tag, b->tag, DFS_TAG_LEN) == 0;
}

/* Was `a` written after `b`? Both are of one line of commits. */
static inline bool dfs_addr_after(struct dfs_block_addr a, struct dfs_block_addr b)
{
    return a.segment.seq != b.segment.seq ? a.segment.seq > b.segment.seq : a.block > b.block;
}

static inline void dfs_addr_encode(uint8_t *out, struct dfs_block_addr addr)
{
    dfs_store64(out, addr.segment.seq);
    dfs_store64(out + 8, addr.segment.mount);
    dfs_store32(out + 16, addr.block);
}

static inline struct dfs_block_addr dfs_addr_decode(const uint8_t *in)
{
    return (struct dfs_block_addr){{dfs_load64(in), dfs_load64(in + 8)}, dfs_load32(in + 16)};
}

static inline void dfs_ref_encode(uint8_t *out, const struct dfs_ref *ref)
{
    dfs_addr_encode(out, ref->addr);
    memcpy(out + DFS_ADDR_LEN, ref->nonce.bytes, DFS_NONCE_LEN);
    memcpy(out + DFS_ADDR_LEN + DFS_NONCE_LEN, ref->tag, DFS_TAG_LEN);
}

static inline struct dfs_ref dfs_ref_decode(const uint8_t *in)
{
    struct dfs_ref ref = {.addr = dfs_addr_decode(in)};
    memcpy(ref.nonce.bytes, in + DFS_ADDR_LEN, DFS_NONCE_LEN);
    memcpy(ref.tag, in + DFS_ADDR_LEN + DFS_NONCE_LEN, DFS_TAG_LEN);
    return ref;
}

/* Two blocks that hold the same page. */
struct dfs_ref_pair {
    struct dfs_ref refs[2];
};

static inline void dfs_pair_encode(uint8_t *out, const struct dfs_ref_pair *pair)
{
    dfs_ref_encode(out, &pair->refs[0]);
    dfs_ref_encode(out + DFS_REF_LEN, &pair->refs[1]);
}

static inline struct dfs_ref_pair dfs_pair_decode(const uint8_t *in)
{
    return (struct dfs_ref_pair){{dfs_ref_decode(in), dfs_ref_decode(in + DFS_REF_LEN)}};
}
