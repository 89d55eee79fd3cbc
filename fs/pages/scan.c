#include "fs/pages/scan.h"

#include <openssl/crypto.h>
#include <stdlib.h>

enum {
    WINDOW_BLOCKS = 64,
    MAX_BLOCKS = DFS_MAX_SEGMENT_LEN / DFS_PAGE_SIZE,
    /* No block is written as zeros. So many in a row, in both twins, are the hole of a sparse file. */
    MAX_BLANK_BLOCKS = 4096,
};

/* The part of one twin that was read last. */
struct window {
    uint32_t first, count;
    uint32_t end;       /* The file has no block from here on. */
    uint32_t rough_end; /* A large read has failed, so up to here each block is read by itself. */
    uint8_t blocks[WINDOW_BLOCKS][DFS_PAGE_SIZE];
};

struct scan {
    struct dfs_twins *twins;
    struct dfs_writer_keys keys;
    struct window windows[2];
    uint32_t blank_blocks;

    /* If the disk will not read a block in one twin, and the other twin has no root there, the unread block
     * may still be the newest root. `doubts` has each twin's error for such a block, or 0, and `first_doubt`
     * is the first such block. */
    int doubts[2];
    uint32_t first_doubt;
};

/* Returns -ENODATA past the end of the file. */
static int get_block(const uint8_t **block, struct scan *scan, struct dfs_block_addr addr,
                     enum dfs_segment_kind twin)
{
    struct window *window = &scan->windows[twin];
    while (addr.block < window->end && addr.block >= window->first + window->count) {
        size_t wanted = addr.block < window->rough_end ? 1 : WINDOW_BLOCKS;
        ssize_t got = dfs_twins_read_blocks(window->blocks, wanted, scan->twins, addr, twin);
        window->first = addr.block;
        window->count = got < 0 ? 0 : got;
        if (got < 0 && wanted == 1)
            return (int)got;
        if (got < 0)
            window->rough_end = addr.block + WINDOW_BLOCKS;
        else if ((size_t)got < wanted)
            window->end = addr.block + got;
    }
    if (addr.block >= window->end)
        return -ENODATA;
    *block = window->blocks[addr.block - window->first];
    return 0;
}

/* Returns -EBADMSG if there is no root here but the segment goes on, and -ENODATA if it does not. */
static int try_block(struct dfs_root *root, struct scan *scan, struct dfs_block_addr addr)
{
    static const uint8_t zeros[DFS_PAGE_SIZE];
    const uint8_t *tried = zeros, *block = NULL;
    int errs[2];
    for (enum dfs_segment_kind twin = DFS_TWIN_A; twin <= DFS_TWIN_B; twin++) {
        errs[twin] = get_block(&block, scan, addr, twin);
        if (errs[twin] || memcmp(block, tried, DFS_PAGE_SIZE) == 0)
            continue;
        tried = block;
        scan->blank_blocks = 0;
        int err = dfs_root_open(root, block, addr, &scan->keys);
        if (err != -EBADMSG)
            return err;
    }
    if (!scan->doubts[0] && !scan->doubts[1])
        scan->first_doubt = addr.block;
    for (unsigned twin = 0; twin < 2; twin++) {
        if (errs[twin] && errs[twin] != -ENODATA)
            scan->doubts[twin] = errs[twin];
    }
    return block && ++scan->blank_blocks <= MAX_BLANK_BLOCKS ? -EBADMSG : -ENODATA;
}

/* If some blocks of one twin could not be read, a root may have been missed, and this returns that error. But
 * if the other twin passes its checksum, it has every root, and the result is 0. */
static int settle_doubts(const struct scan *scan, struct dfs_segment_id id)
{
    enum dfs_segment_kind unread = scan->doubts[DFS_TWIN_A] ? DFS_TWIN_A : DFS_TWIN_B;
    struct dfs_segment_file other = {id, unread == DFS_TWIN_A ? DFS_TWIN_B : DFS_TWIN_A};
    if (!scan->doubts[unread] || scan->doubts[other.kind])
        return scan->doubts[unread];
    return dfs_segment_verify(dfs_handles_storage(scan->twins->handles), &other) ? scan->doubts[unread] : 0;
}

static int visit_roots(struct scan *scan, struct dfs_block_addr addr, dfs_root_fn *visit, void *context)
{
    for (;; addr.block++) {
        struct dfs_root root;
        int err = try_block(&root, scan, addr);
        if (err == -EBADMSG)
            continue;
        if (err == -ENODATA)
            return settle_doubts(scan, addr.segment);
        if (err || (err = visit(context, &root)))
            return err;
        /* If the unread blocks lie among this commit's own pages, none of them was a root. */
        if (addr.block - scan->first_doubt <= root.own_blocks)
            scan->doubts[0] = scan->doubts[1] = 0;
    }
}

int dfs_scan_roots(struct dfs_twins *twins, struct dfs_block_addr from, dfs_root_fn *visit, void *context)
{
    struct scan *scan = calloc(1, sizeof *scan);
    if (!scan)
        return -ENOMEM;
    scan->twins = twins;
    /* A file that is longer than any segment can be is passed over. */
    struct dfs_block_addr beyond = {from.segment, MAX_BLOCKS};
    for (enum dfs_segment_kind twin = DFS_TWIN_A; twin <= DFS_TWIN_B; twin++) {
        struct window *window = &scan->windows[twin];
        window->end = dfs_twins_read_blocks(window->blocks, 1, twins, beyond, twin) > 0 ? 0 : MAX_BLOCKS;
    }
    int err = dfs_twins_keys(&scan->keys, twins, from.segment.mount);
    if (!err)
        err = visit_roots(scan, from, visit, context);
    OPENSSL_cleanse(&scan->keys, sizeof scan->keys);
    free(scan);
    return err;
}
