/* A root ends a commit and authenticates all of it. A checkpoint's root holds the top of the page map; the
 * roots between checkpoints only list the pages that changed, which makes a small commit cheap. */
#pragma once

#include "fs/pages/ref.h"
#include "fs/pages/seal.h"

enum {
    DFS_HASH_LEN = 32,
    DFS_ROOT_PLAIN_LEN = DFS_PAGE_SIZE - DFS_BOX_OVERHEAD,
    DFS_MAX_CHANGES = 48,
    DFS_MAX_NOTE_PAGES = 24,
    DFS_MAX_BLOB_PAGES = 80,
};

enum dfs_root_flag {
    DFS_ROOT_OPENING = 1, /* A mount's first: it holds no change of a user's. */
    DFS_ROOT_CLOSING = 2, /* A mount's last: its segment is finished before a head names it. */
};

struct dfs_hash {
    uint8_t bytes[DFS_HASH_LEN];
};

struct dfs_change {
    uint32_t page_no;
    struct dfs_ref ref;
};

struct dfs_root {
    uint64_t generation;
    struct dfs_hash parent;
    uint32_t compatible, read_only, incompatible; /* Feature bits, of which there are none yet. */
    uint32_t flags;
    uint32_t page_count; /* The store's length. */
    uint32_t own_blocks; /* How many blocks just before this one its commit wrote. */

    bool checkpoint;
    struct dfs_ref top; /* Of a checkpoint. */
    size_t change_count;
    struct dfs_change changes[DFS_MAX_CHANGES];

    /* Bytes in pages of their own: a checkpoint's table of segments, or another root's note. */
    bool has_blob;
    uint32_t blob_len;
    struct dfs_ref blob[DFS_MAX_BLOB_PAGES];

    /* Not in the root, but of it. */
    struct dfs_spot spot;
    struct dfs_hash hash;
};

static inline bool dfs_hash_same(const struct dfs_hash *a, const struct dfs_hash *b)
{
    return memcmp(a->bytes, b->bytes, DFS_HASH_LEN) == 0;
}

/* Parses an opened root. Returns -EPROTO if it is malformed. */
int dfs_root_decode(struct dfs_root *root, const uint8_t plain[DFS_ROOT_PLAIN_LEN]);

/* Seals it for `root->spot`, and sets `root->hash`. */
int dfs_root_seal(uint8_t block[DFS_PAGE_SIZE], struct dfs_root *root, const struct dfs_mount_keys *keys);

/* Returns -EBADMSG unless the block is a root that was sealed for this spot. */
int dfs_root_open(struct dfs_root *root, const uint8_t block[DFS_PAGE_SIZE], struct dfs_spot spot,
                  const struct dfs_mount_keys *keys);
