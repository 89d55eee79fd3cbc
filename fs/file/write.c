/* Changing a file's contents. Every change replaces a range of chunks, under that range's lock, with one
 * newly sealed extent or with none. */
#include <errno.h>
#include <linux/falloc.h>

#include "fs/file/state.h"
#include "fs/node/node.h"

#define NO_SIZE UINT64_MAX

struct change {
    struct dfs_inode inode;
    struct dfs_range range; /* The chunks that are replaced. */
    const uint8_t *data;    /* What takes their place, from the first on. */
    size_t len;
    uint64_t size; /* The file's new size, or NO_SIZE: as large as the data needs. */
};

/* The ciphertext is in the log before any row names it. */
static int seal(struct dfs_extent *extent, struct dfs_buffer *buffer, struct dfs_fs *fs,
                const struct change *change)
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
    err = dfs_datalog_append(fs->log, &extent->place, batch.out, batch.len, DFS_WRITER);
    if (err && err != -ENOSPC)
        dfs_log(LOG_ERR, "cannot append to a data segment: %s; check the disk", strerror(-err));
    return err && err != -ENOSPC ? -EIO : err;
}

static int record(struct dfs_fs *fs, const struct change *change, const struct dfs_extent *extent)
{
    struct dfs_node *node;
    int err = dfs_fs_enter(fs, DFS_TO_CHANGE);
    if (!err)
        err = dfs_node_get(&node, fs, change->inode.ino);
    if (err)
        return dfs_fs_leave(fs, err);
    struct dfs_inode *inode = &node->inode;
    uint64_t off = change->range.first * inode->chunk_size;
    dfs_node_touch(fs, node);
    dfs_prefetch_forget(fs, inode->ino, off, (change->range.last + 1) * inode->chunk_size);
    err = dfs_extent_cut(fs->store, inode, change->range.first, change->range.last, SIZE_MAX);
    if (!err && extent)
        err = dfs_extent_add(fs->store, inode, extent);
    if (!err && change->size != NO_SIZE)
        inode->size = change->size;
    else if (!err && extent)
        inode->size = dfs_max(inode->size, off + extent->len);
    return dfs_fs_leave(fs, err);
}

static int apply(struct dfs_fs *fs, const struct change *change)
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

/* Locks the chunks that hold bytes `from` up to `to`, and refreshes the inode, which may have changed. */
static int begin(struct change *change, struct dfs_fs *fs, const struct dfs_inode *inode, uint64_t from,
                 uint64_t to)
{
    *change = (struct change){.range = {inode->ino, from / inode->chunk_size, (to - 1) / inode->chunk_size},
                              .size = NO_SIZE};
    dfs_range_lock(fs, &change->range);
    return dfs_file_inode(&change->inode, fs, inode->ino);
}

/* Lays the new bytes over what the first and last chunks hold now. */
static int merge(struct change *change, struct dfs_buffer *staging, struct dfs_fs *fs, const uint8_t *data,
                 size_t len, size_t skip)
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
    struct change change;
    struct dfs_buffer *staging = NULL;
    err = begin(&change, fs, inode, off, off + len);
    change.data = data;
    change.len = len;
    if (!err && (skip || ((off + len) % inode->chunk_size && off + len < change.inode.size))) {
        staging = dfs_buffer_take(fs);
        err = staging ? merge(&change, staging, fs, data, len, skip) : -ENOMEM;
    }
    if (!err)
        err = apply(fs, &change);
    dfs_range_unlock(fs, &change.range);
    dfs_buffer_give(fs, staging);
    return err;
}

static int check_range(struct dfs_inode *inode, struct dfs_fs *fs, uint64_t ino, uint64_t off, uint64_t len)
{
    int err = dfs_file_inode(inode, fs, ino);
    if (err || fs->read_only)
        return err ? err : -EROFS;
    return off > DFS_MAX_FILE_SIZE || len > DFS_MAX_FILE_SIZE - off ? -EFBIG : 0;
}

int dfs_file_write(struct dfs_fs *fs, uint64_t ino, const void *data, size_t len, uint64_t off)
{
    struct dfs_inode inode;
    int err = check_range(&inode, fs, ino, off, len);
    for (size_t done = 0, step; !err && done < len; done += step) {
        step = dfs_min(len - done, DFS_WINDOW - (off + done) % inode.chunk_size);
        err = write_window(fs, &inode, (const uint8_t *)data + done, step, off + done);
    }
    return err;
}

/* Replaces the change's chunks with the first of them, whose bytes `from` up to `to` become zeros. Zeros at
 * its end are cut off, not stored. */
static int apply_zeroed(struct dfs_fs *fs, struct change *change, size_t from, size_t to)
{
    uint32_t chunk_size = change->inode.chunk_size;
    struct dfs_load load = {.ino = change->inode.ino, .off = change->range.first * chunk_size, .len = 1};
    if (!from && (to == chunk_size || load.off + to >= change->inode.size))
        return apply(fs, change);
    struct dfs_buffer *staging = dfs_buffer_take(fs);
    int err = staging ? dfs_load(staging, fs, &load) : -ENOMEM;
    if (!err) {
        struct change rest = *change;
        rest.data = staging->bytes;
        rest.len = load.stored_len > to ? load.stored_len : from;
        memset(staging->bytes + from, 0, to - from);
        if (load.stored_len <= from) {
            rest.range.first++;
            rest.len = 0;
        }
        /* This is how a user frees space, so it may draw on the ballast. */
        if (rest.len)
            dfs_room_make(fs->room, rest.len);
        err = apply(fs, &rest);
    }
    dfs_buffer_give(fs, staging);
    return err;
}

static int resize(struct dfs_fs *fs, const struct dfs_inode *inode, uint64_t size, bool may_shrink)
{
    /* A write below this range cannot take the size past it, and none above it can run. */
    struct change change;
    int err = begin(&change, fs, inode, size, DFS_MAX_FILE_SIZE + 1);
    change.size = size;
    if (!err && size >= change.inode.size) {
        struct change growth = change;
        growth.range.first = growth.range.last + 1;
        err = apply(fs, &growth);
    } else if (!err && may_shrink) {
        err = apply_zeroed(fs, &change, size % inode->chunk_size, inode->chunk_size);
    }
    dfs_range_unlock(fs, &change.range);
    return err;
}

int dfs_file_truncate(struct dfs_fs *fs, uint64_t ino, uint64_t size)
{
    struct dfs_inode inode;
    int err = check_range(&inode, fs, ino, size, 0);
    return err ? err : resize(fs, &inode, size, true);
}

/* In up to three steps: part of a chunk, whole chunks, and part of another. */
static int punch(struct dfs_fs *fs, const struct dfs_inode *inode, uint64_t from, uint64_t to)
{
    int err = 0;
    for (uint64_t end; !err && from < to; from = end) {
        uint64_t chunk_off = from - from % inode->chunk_size;
        bool whole = from == chunk_off && to - from >= inode->chunk_size;
        end = whole ? to - to % inode->chunk_size : dfs_min(to, chunk_off + inode->chunk_size);
        struct change change;
        err = begin(&change, fs, inode, from, end);
        if (!err)
            err = apply_zeroed(fs, &change, from - chunk_off, dfs_min(end - chunk_off, inode->chunk_size));
        dfs_range_unlock(fs, &change.range);
    }
    return err;
}

static int check_room(struct dfs_fs *fs, const struct dfs_inode *inode, uint64_t len)
{
    return dfs_fs_admit(fs, len - dfs_min(len, inode->stored));
}

int dfs_file_allocate(struct dfs_fs *fs, uint64_t ino, int mode, uint64_t off, uint64_t len)
{
    int action = mode & ~FALLOC_FL_KEEP_SIZE;
    bool keep_size = mode & FALLOC_FL_KEEP_SIZE;
    if (action && action != FALLOC_FL_ZERO_RANGE && !(action == FALLOC_FL_PUNCH_HOLE && keep_size))
        return -EOPNOTSUPP;
    struct dfs_inode inode;
    int err = len ? check_range(&inode, fs, ino, off, len) : -EINVAL;
    if (!err)
        err = action ? punch(fs, &inode, off, off + len) : check_room(fs, &inode, len);
    return err || keep_size ? err : resize(fs, &inode, off + len, false);
}
