/* A root ends a commit and authenticates all of it. A checkpoint's root holds the top of the page map. The
 * roots between checkpoints only list or patch the pages that changed, which makes a small commit cheap. */
#pragma once

#include "fs/pages/features.h"
#include "fs/pages/ref.h"
#include "fs/pages/seal.h"

enum {
    DFS_HASH_LEN = 32,
    DFS_ROOT_PLAIN_LEN = DFS_PAGE_SIZE - DFS_BOX_OVERHEAD,
    DFS_CHANGE_LEN = 4 + DFS_REF_LEN,
    DFS_MAX_CHANGES = 48,
    DFS_MAX_NOTE_PAGES = 24,
    DFS_MAX_BLOB_PAGES = 80,
    DFS_MAX_BLOB_PAGES_BESIDE_CATALOG = 75,
    DFS_MAX_CATALOG_ROWS = 1 << 23,
    DFS_MAX_HOST_LEN = 64,
};

enum dfs_root_flag {
    DFS_ROOT_OPENING = 1, /* A writer's first. Nothing in it is acknowledged until another root follows. */
    DFS_ROOT_CLOSING = 2, /* The last of its segment, which is finished before a head names it. */
};

struct dfs_hash {
    uint8_t bytes[DFS_HASH_LEN];
};

struct dfs_change {
    uint32_t page_no;
    struct dfs_ref ref;
};

/* When and where a commit was made, to tell the sides of a fork apart. All zeros if its root does not say. */
struct dfs_stamp {
    int64_t time;                    /* In seconds since 1970. */
    char host[DFS_MAX_HOST_LEN + 1]; /* Any bytes, so print it escaped. */
};

enum dfs_catalog_part { DFS_CATALOG_ENTRIES, DFS_CATALOG_RUNS, DFS_CATALOG_PARTS };

/* Where the catalog of snapshots lies. All zeros if there is none. */
struct dfs_catalog_record {
    struct {
        uint32_t rows;
        struct dfs_ref_pair top;
    } parts[DFS_CATALOG_PARTS];
};

struct dfs_root {
    uint64_t generation;
    struct dfs_hash parent;
    struct dfs_features features;
    uint32_t flags;
    uint32_t page_count; /* The store's length. */
    uint32_t own_blocks; /* How many blocks just before this one its commit wrote. */
    uint64_t discount;   /* How many generations repairs have made or skipped. */
    struct dfs_stamp stamp;

    bool checkpoint;
    struct dfs_ref top;                /* Of a checkpoint. */
    struct dfs_catalog_record catalog; /* Of a checkpoint. */
    size_t change_count;
    struct dfs_change changes[DFS_MAX_CHANGES];

    /* Bytes in pages of their own: a checkpoint's table of segments, or another root's note. */
    bool has_blob;
    uint32_t blob_len;
    struct dfs_ref blob[DFS_MAX_BLOB_PAGES];

    /* Only with a note: patches, and then those last bytes of the note that the blob leaves out. */
    size_t patches_len, note_end_len;
    uint8_t packed[DFS_ROOT_PLAIN_LEN];

    /* These two are not stored in the root: they are where it lies, and the hash of its sealed block. */
    struct dfs_block_addr addr;
    struct dfs_hash hash;
};

static inline bool dfs_hash_same(const struct dfs_hash *a, const struct dfs_hash *b)
{
    return memcmp(a->bytes, b->bytes, DFS_HASH_LEN) == 0;
}

static inline bool dfs_root_has_note(const struct dfs_root *root)
{
    return root->has_blob && !root->checkpoint;
}

static inline bool dfs_root_has_catalog(const struct dfs_root *root)
{
    return root->catalog.parts[DFS_CATALOG_ENTRIES].rows != 0;
}

/* How many more packed bytes fit in a root with a note, if it ends up with so many changes and blob pages. */
size_t dfs_root_room(const struct dfs_root *root, size_t change_count, size_t blob_pages);

/* Parses an opened root. Returns -EPROTO if it is malformed. */
int dfs_root_decode(struct dfs_root *root, const uint8_t plain[DFS_ROOT_PLAIN_LEN]);

/* Seals it for `root->addr`, and sets `root->hash`. */
int dfs_root_seal(uint8_t block[DFS_PAGE_SIZE], struct dfs_root *root, const struct dfs_writer_keys *keys);

/* Returns -EBADMSG unless the block is a root that was sealed for this address. */
int dfs_root_open(struct dfs_root *root, const uint8_t block[DFS_PAGE_SIZE], struct dfs_block_addr addr,
                  const struct dfs_writer_keys *keys);
