#include "fs/file/replace.h"

#include <errno.h>

#include "fs/base/interrupt.h"
#include "fs/file/allocate.h"
#include "fs/file/buffer.h"
#include "fs/file/emit.h"
#include "fs/file/prefetch.h"

uint64_t dfs_replace_accept(struct dfs_fs *fs, const struct dfs_replacement *change, struct dfs_node *node)
{
    struct dfs_inode *inode = &node->inode;
    uint64_t off = change->range.first * inode->chunk_size;
    dfs_node_stamp_contents(fs, node);
    dfs_prefetch_forget(fs, inode->ino, off, (change->range.last + 1) * inode->chunk_size);
    if (change->size != DFS_NO_SIZE)
        inode->size = change->size;
    else if (change->len)
        inode->size = dfs_max(inode->size, off + change->len);
    return change->allocated ? dfs_allocation_take(node, change->allocated) : 0;
}

static int record(struct dfs_fs *fs, const struct dfs_replacement *change,
                  const struct dfs_emission *emission)
{
    struct dfs_node *node;
    bool upkeep = change->who == DFS_FOR_CLEANER;
    int err =
        change->len && dfs_emit_is_stale(emission) ? -ERESTART : dfs_node_get(&node, fs, change->inode.ino);
    /* The cleaner does not hold the files that it rejoins. So a file without a name may be half deleted by
     * now, and must not get a new extent. */
    if (!err && upkeep && !node->inode.nlink)
        err = -ENOENT;
    if (!err)
        err = dfs_extent_cut(fs->store, &node->inode, change->range.first, change->range.last, SIZE_MAX);
    if (!err && change->len)
        err = dfs_extent_add(fs->store, &node->inode, &emission->pieces->extent);
    if (err || upkeep)
        return err;
    if (change->size != DFS_NO_SIZE && change->range.first <= change->range.last)
        dfs_buffer_cut(fs, node, change->range.first);
    dfs_ledger_release(fs->ledger, &(struct dfs_claim){.growth = dfs_replace_accept(fs, change, node)});
    return 0;
}

int dfs_replace(struct dfs_fs *fs, const struct dfs_replacement *change)
{
    int err;
    do {
        struct dfs_piece piece = dfs_piece_of(&change->inode, change->range.first, change->data, change->len);
        struct dfs_emission emission = {
            .fs = fs, .pieces = &piece, .count = change->len != 0, .who = change->who};
        err = dfs_emit_seal(&emission);
        if (!err)
            err = dfs_emit_append(&emission, change->who == DFS_FOR_CLEANER ? DFS_CLEANER : DFS_WRITER);
        if (!err) {
            err = dfs_fs_enter(fs, change->intent);
            if (!err && !dfs_interrupt_begin_change())
                err = -EINTR;
            err = dfs_fs_leave(fs, err ? err : record(fs, change, &emission));
        }
        dfs_emit_end(&emission);
    } while (err == -ERESTART);
    return err;
}

int dfs_replace_begin(struct dfs_replacement *change, struct dfs_fs *fs, const struct dfs_inode *inode,
                      uint64_t from, uint64_t to)
{
    *change = (struct dfs_replacement){
        .range = {.ino = inode->ino, .first = from / inode->chunk_size, .last = (to - 1) / inode->chunk_size},
        .size = DFS_NO_SIZE,
        .intent = DFS_TO_TIDY};
    dfs_range_lock(fs, &change->range);
    return dfs_file_inode(&change->inode, fs, inode->ino);
}

int dfs_replace_check(struct dfs_inode *inode, struct dfs_fs *fs, uint64_t ino, uint64_t off, uint64_t len)
{
    int err = dfs_file_inode(inode, fs, ino);
    if (err || fs->read_only)
        return err ? err : -EROFS;
    return off > DFS_MAX_FILE_SIZE || len > DFS_MAX_FILE_SIZE - off ? -EFBIG : 0;
}
