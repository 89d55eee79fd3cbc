#include "fs/file/allocate.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/base/interrupt.h"
#include "fs/file/buffer.h"

enum { STEP_OVER = 1 };

struct tally {
    struct dfs_fs *fs;
    uint32_t chunk_size;
    struct dfs_interval left;
    uint64_t stored;
};

static int count_stored(void *context, const struct dfs_extent *extent)
{
    struct tally *tally = context;
    uint64_t from = extent->first * tally->chunk_size;
    uint64_t to = dfs_min(from + extent->len, tally->left.to);
    tally->stored += to - dfs_min(to, dfs_max(from, tally->left.from));
    tally->left.from = (extent->last + 1) * tally->chunk_size;
    return dfs_fs_step_is_over(tally->fs) ? STEP_OVER : 0;
}

/* Adds the bytes of a range that no extent holds. */
static int count_holes(uint64_t *holes, struct dfs_fs *fs, const struct dfs_inode *inode,
                       struct dfs_interval bytes)
{
    struct tally tally = {fs, inode->chunk_size, bytes, 0};
    int result = STEP_OVER;
    while (result == STEP_OVER && tally.left.from < bytes.to) {
        struct dfs_node *node;
        result = dfs_fs_enter(fs, DFS_TO_READ);
        if (!result && !(result = dfs_node_get(&node, fs, inode->ino)))
            result = dfs_extent_each(fs->store, &node->inode, tally.left.from / tally.chunk_size,
                                     (bytes.to - 1) / tally.chunk_size, count_stored, &tally);
        result = dfs_fs_leave(fs, result);
    }
    *holes += bytes.to - bytes.from - tally.stored;
    return result < 0 ? result : 0;
}

/* Finds the first reserved part of `within`. If there is none, the part is empty and lies at its end. */
static int next_reserved(struct dfs_interval *part, struct dfs_fs *fs, uint64_t ino,
                         struct dfs_interval within)
{
    struct dfs_node *node;
    int err = dfs_fs_enter(fs, DFS_TO_READ);
    if (!err)
        err = dfs_node_get(&node, fs, ino);
    if (err || !dfs_intervals_first(part, &node->allocation.bytes, within))
        *part = (struct dfs_interval){within.to, within.to};
    return dfs_fs_leave(fs, err);
}

/* Counts the holes in those parts of a range that are reserved, or in those that are not. */
static int count_holes_where(uint64_t *holes, struct dfs_fs *fs, const struct dfs_inode *inode,
                             struct dfs_interval bytes, bool reserved)
{
    *holes = 0;
    int err = 0;
    for (struct dfs_interval part; !err && bytes.from < bytes.to; bytes.from = part.to) {
        if (!(err = next_reserved(&part, fs, inode->ino, bytes)))
            err =
                count_holes(holes, fs, inode, reserved ? part : (struct dfs_interval){bytes.from, part.from});
    }
    return err;
}

int dfs_allocation_add(struct dfs_fs *fs, const struct dfs_inode *inode, struct dfs_interval bytes)
{
    /* A chunk is stored from its start, whichever of its bytes is written. */
    bytes.from -= bytes.from % inode->chunk_size;
    struct dfs_claim claim = {.who = DFS_FOR_USERS};
    int err = dfs_buffer_settle(fs, inode->ino);
    if (!err)
        err = count_holes_where(&claim.growth, fs, inode, bytes, false);
    if (err || !claim.growth || (err = dfs_fs_reserve(fs, &claim)))
        return err;
    struct dfs_node *node;
    err = dfs_fs_enter(fs, DFS_TO_TIDY);
    if (!err)
        err = dfs_interrupt_begin_change() ? dfs_node_get(&node, fs, inode->ino) : -EINTR;
    if (!err && !(err = dfs_intervals_add(&node->allocation.bytes, bytes))) {
        node->allocation.len += claim.growth;
        node->inode.promised += claim.growth;
    }
    if (dfs_fs_leave(fs, err))
        dfs_ledger_release(fs->ledger, &claim);
    return err;
}

/* If anything here fails, the room stays reserved, which harms no file. */
void dfs_allocation_drop(struct dfs_fs *fs, const struct dfs_inode *inode, struct dfs_interval bytes)
{
    struct dfs_claim claim = {.who = DFS_FOR_USERS};
    if (!inode->promised || count_holes_where(&claim.growth, fs, inode, bytes, true))
        return;
    struct dfs_node *node;
    bool dropped = dfs_fs_enter(fs, DFS_TO_TIDY) == 0 && dfs_node_get(&node, fs, inode->ino) == 0 &&
                   dfs_intervals_remove(&node->allocation.bytes, bytes) == 0;
    if (dropped) {
        claim.growth =
            dfs_allocation_take(node, node->allocation.bytes.items.count ? claim.growth : UINT64_MAX);
        dfs_ledger_release(fs->ledger, &claim);
    }
    dfs_fs_leave(fs, 0);
}

uint64_t dfs_allocation_covers(const struct dfs_node *node, struct dfs_interval bytes, uint64_t growth)
{
    uint64_t reserved = 0;
    for (struct dfs_interval part; dfs_intervals_first(&part, &node->allocation.bytes, bytes);
         bytes.from = part.to)
        reserved += part.to - part.from;
    return dfs_min(growth, dfs_min(reserved, node->allocation.len));
}

uint64_t dfs_allocation_take(struct dfs_node *node, uint64_t len)
{
    struct dfs_allocation *allocation = &node->allocation;
    len = dfs_min(len, allocation->len);
    allocation->len -= len;
    node->inode.promised -= len;
    if (!allocation->len) {
        free(allocation->bytes.items.items);
        allocation->bytes = (struct dfs_intervals){0};
    }
    return len;
}
