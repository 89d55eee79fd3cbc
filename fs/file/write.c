#include <errno.h>

#include "fs/file/replace.h"

/* Lays the new bytes over what the first and last chunks hold now. */
static int merge(struct dfs_replacement *change, struct dfs_buffer *staging, struct dfs_fs *fs,
                 const uint8_t *data, size_t len, size_t skip)
{
    uint32_t chunk_size = change->inode.chunk_size;
    uint64_t off = change->range.first * chunk_size;
    size_t end = skip + len, last_at = (change->range.last - change->range.first) * chunk_size;
    struct dfs_load head = {.ino = change->inode.ino, .off = off, .len = skip};
    struct dfs_load tail = {.ino = change->inode.ino, .off = off + last_at, .len = 1, .at = last_at};
    int err = skip ? dfs_load(staging, fs, &head) : 0;
    if (skip && !last_at)
        tail = head;
    else if (!err && end % chunk_size && off + end < change->inode.size)
        err = dfs_load(staging, fs, &tail);
    memcpy(staging->bytes + skip, data, len);
    change->data = staging->bytes;
    change->len = dfs_max(end, last_at + tail.stored_len);
    return err;
}

/* The range's chunks fit one window. */
static int write_window(struct dfs_fs *fs, const struct dfs_inode *inode, const uint8_t *data, size_t len,
                        uint64_t off)
{
    size_t skip = off % inode->chunk_size;
    int err = dfs_fs_admit(fs, skip + len);
    if (err)
        return err;
    struct dfs_replacement change;
    struct dfs_buffer *staging = NULL;
    err = dfs_replace_begin(&change, fs, inode, off, off + len);
    change.data = data;
    change.len = len;
    if (!err && (skip || ((off + len) % inode->chunk_size && off + len < change.inode.size))) {
        staging = dfs_buffer_take(fs);
        err = staging ? merge(&change, staging, fs, data, len, skip) : -ENOMEM;
    }
    if (!err)
        err = dfs_replace(fs, &change);
    dfs_range_unlock(fs, &change.range);
    dfs_buffer_give(fs, staging);
    return err;
}

int dfs_file_write(struct dfs_fs *fs, uint64_t ino, const void *data, size_t len, uint64_t off)
{
    struct dfs_inode inode;
    int err = dfs_replace_check(&inode, fs, ino, off, len);
    for (size_t done = 0, step; !err && done < len; done += step) {
        step = dfs_min(len - done, DFS_WINDOW - (off + done) % inode.chunk_size);
        err = write_window(fs, &inode, (const uint8_t *)data + done, step, off + done);
    }
    return err;
}
