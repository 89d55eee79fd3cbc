#include "fs/file/replace.h"

#include <errno.h>

#include "fs/node/node.h"

/* The ciphertext is in the log before any row names it. */
static int seal(struct dfs_extent *extent, struct dfs_buffer *buffer, struct dfs_fs *fs,
                const struct dfs_replacement *change)
{
    struct dfs_shared_keys *keys;
    int err = dfs_keys_take(&keys, fs, &change->inode);
    if (err)
        return err;
    struct dfs_batch batch = {.keys = keys->keys,
                              .out = buffer->bytes,
                              .in = change->data,
                              .len = change->len,
                              .chunk_size = change->inode.chunk_size,
                              .first_chunk = change->range.first,
                              .tags = buffer->tags};
    err = dfs_engine_seal(fs->engine, &batch, fs->identity->cipher);
    dfs_keys_give(fs, keys);
    if (err)
        return err;
    *extent = (struct dfs_extent){.ino = change->inode.ino,
                                  .first = batch.first_chunk,
                                  .last = batch.first_chunk + (batch.len - 1) / batch.chunk_size,
                                  .len = batch.len,
                                  .suite = batch.suite,
                                  .nonce = batch.nonce,
                                  .tags = batch.tags};
    err = dfs_datalog_append(fs->log, &extent->place, batch.out, batch.len,
                             change->upkeep ? DFS_CLEANER : DFS_WRITER);
    if (err && err != -ENOSPC)
        dfs_log(LOG_ERR, "cannot append to a data segment: %s; check the disk", strerror(-err));
    return err && err != -ENOSPC ? -EIO : err;
}

static int record(struct dfs_fs *fs, const struct dfs_replacement *change, const struct dfs_extent *extent)
{
    struct dfs_node *node;
    int err = dfs_fs_enter(fs, change->upkeep ? DFS_TO_TIDY : DFS_TO_CHANGE);
    if (!err)
        err = dfs_node_get(&node, fs, change->inode.ino);
    /* Nothing holds a file open for upkeep, so one without a name may be half reaped. */
    if (!err && change->upkeep && !node->inode.nlink)
        err = -ENOENT;
    if (err)
        return dfs_fs_leave(fs, err);
    struct dfs_inode *inode = &node->inode;
    uint64_t off = change->range.first * inode->chunk_size;
    if (!change->upkeep) {
        dfs_node_touch(fs, node);
        dfs_prefetch_forget(fs, inode->ino, off, (change->range.last + 1) * inode->chunk_size);
    }
    err = dfs_extent_cut(fs->store, inode, change->range.first, change->range.last, SIZE_MAX);
    if (!err && extent)
        err = dfs_extent_add(fs->store, inode, extent);
    if (!err && change->size != DFS_NO_SIZE)
        inode->size = change->size;
    else if (!err && extent)
        inode->size = dfs_max(inode->size, off + extent->len);
    return dfs_fs_leave(fs, err);
}

int dfs_replace(struct dfs_fs *fs, const struct dfs_replacement *change)
{
    if (!change->len)
        return record(fs, change, NULL);
    struct dfs_buffer *buffer = dfs_buffer_take(fs);
    struct dfs_extent extent;
    int err = buffer ? seal(&extent, buffer, fs, change) : -ENOMEM;
    if (!err) {
        err = record(fs, change, &extent);
        dfs_datalog_unpin(fs->log, extent.place.segment);
    }
    dfs_buffer_give(fs, buffer);
    return err;
}

int dfs_replace_begin(struct dfs_replacement *change, struct dfs_fs *fs, const struct dfs_inode *inode,
                      uint64_t from, uint64_t to)
{
    *change = (struct dfs_replacement){
        .range = {.ino = inode->ino, .first = from / inode->chunk_size, .last = (to - 1) / inode->chunk_size},
        .size = DFS_NO_SIZE};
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
