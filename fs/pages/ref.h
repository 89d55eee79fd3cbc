/* A reference to a sealed page: where it lies, and the nonce and tag that only that page satisfies. */
#pragma once

#include "crypto/keys.h"
#include "fs/log/segment.h"
#include "kernels/bytes.h"

enum {
    DFS_PAGE_SIZE = DFS_BLOCK_SIZE,
    DFS_SPOT_LEN = 20,
    DFS_REF_LEN = DFS_SPOT_LEN + DFS_NONCE_LEN + DFS_TAG_LEN
};

/* A block of the meta log. */
struct dfs_spot {
    struct dfs_segment_id segment;
    uint32_t block;
};

/* All zeros refers to no page. */
struct dfs_ref {
    struct dfs_spot spot;
    struct dfs_nonce nonce;
    uint8_t tag[DFS_TAG_LEN];
};

static inline bool dfs_ref_is_set(const struct dfs_ref *ref)
{
    return ref->spot.segment.seq != 0;
}

/* Was `a` written after `b`? Both are of one line of commits. */
static inline bool dfs_spot_after(struct dfs_spot a, struct dfs_spot b)
{
    return a.segment.seq != b.segment.seq ? a.segment.seq > b.segment.seq : a.block > b.block;
}

static inline void dfs_spot_encode(uint8_t *out, struct dfs_spot spot)
{
    dfs_store64(out, spot.segment.seq);
    dfs_store64(out + 8, spot.segment.mount);
    dfs_store32(out + 16, spot.block);
}

static inline struct dfs_spot dfs_spot_decode(const uint8_t *in)
{
    return (struct dfs_spot){{dfs_load64(in), dfs_load64(in + 8)}, dfs_load32(in + 16)};
}

static inline void dfs_ref_encode(uint8_t *out, const struct dfs_ref *ref)
{
    dfs_spot_encode(out, ref->spot);
    memcpy(out + DFS_SPOT_LEN, ref->nonce.bytes, DFS_NONCE_LEN);
    memcpy(out + DFS_SPOT_LEN + DFS_NONCE_LEN, ref->tag, DFS_TAG_LEN);
}

static inline struct dfs_ref dfs_ref_decode(const uint8_t *in)
{
    struct dfs_ref ref = {.spot = dfs_spot_decode(in)};
    memcpy(ref.nonce.bytes, in + DFS_SPOT_LEN, DFS_NONCE_LEN);
    memcpy(ref.tag, in + DFS_SPOT_LEN + DFS_NONCE_LEN, DFS_TAG_LEN);
    return ref;
}
