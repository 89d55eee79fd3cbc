/* Reading the meta log. Each segment lies in two files, and a block that fails in one is taken from the
 * other. It has no lock. */
#pragma once

#include "fs/base/table.h"
#include "fs/pages/root.h"

/* What a line of commits knows of one of its meta segments. */
struct dfs_meta_segment {
    struct dfs_segment_id id;
    uint32_t blocks; /* Written, not counting the trailer. */
    uint32_t live;   /* Blocks that the page map refers to. */
    bool finished;   /* Both twins were given their checksum and synced. */
    bool damaged;    /* A twin was found wanting since the volume was opened. */
    bool stuck;      /* Deleting it has failed since then. */
};

enum { DFS_OPEN_TWINS = 64 };

struct dfs_open_twins {
    struct dfs_segment_id id;
    struct dfs_mount_keys keys;
    struct dfs_handle *files[2];
};

struct dfs_twins {
    struct dfs_storage *storage;
    const struct dfs_identity *identity;
    struct dfs_table segments;                  /* The line's struct dfs_meta_segment, by sequence number. */
    struct dfs_open_twins open[DFS_OPEN_TWINS]; /* A cache, indexed by sequence number. */
};

void dfs_twins_clear(struct dfs_twins *twins);

/* NULL if the line does not know it. */
struct dfs_meta_segment *dfs_twins_find(const struct dfs_twins *twins, struct dfs_segment_id id);
/* Finds it or adds it. NULL if memory ran out. */
struct dfs_meta_segment *dfs_twins_add(struct dfs_twins *twins, struct dfs_segment_id id);
/* Closes and unlinks both files. If that succeeds, it forgets and frees the segment. */
int dfs_twins_delete(struct dfs_twins *twins, struct dfs_segment_id id);

/* The table of segments as a checkpoint stores it. */
size_t dfs_twins_table_len(const struct dfs_twins *twins);
void dfs_twins_table_encode(uint8_t *out, const struct dfs_twins *twins);
int dfs_twins_table_decode(struct dfs_twins *twins, const uint8_t *in, size_t len);

/* These return -EBADMSG if the bytes are absent or wrong, and another error if the disk would not say. */
int dfs_twins_read_page(uint8_t page[DFS_PAGE_SIZE], struct dfs_twins *twins, const struct dfs_ref *ref);
int dfs_twins_read_copy(uint8_t page[DFS_PAGE_SIZE], struct dfs_twins *twins, const struct dfs_ref *ref,
                        enum dfs_segment_kind twin);
int dfs_twins_read_root(struct dfs_root *root, struct dfs_twins *twins, struct dfs_spot spot);
/* Appends a root's blob to an array of bytes. */
int dfs_twins_read_blob(struct dfs_array *bytes, struct dfs_twins *twins, const struct dfs_root *root);

/* Tries every block of a segment from `from` on, and visits each root. A nonzero answer ends the scan. Fails
 * if the disk would not read a block that may be a root. */
int dfs_twins_scan(struct dfs_twins *twins, struct dfs_spot from,
                   int (*visit)(void *context, const struct dfs_root *root), void *context);
