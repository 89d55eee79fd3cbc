/* Truncating, extending and punching holes. */
#include <errno.h>
#include <linux/falloc.h>

#include "fs/file/replace.h"

/* A step holds the filesystem's lock for a few milliseconds, and changes about this many pages at most. */
enum { ROWS_PER_STEP = 1024 };

/* Field by field, since other threads change the link of a range that is locked. */
static struct dfs_replacement copy_of(const struct dfs_replacement *change)
{
    const struct dfs_range *range = &change->range;
    return (struct dfs_replacement){.inode = change->inode,
                                    .range = {.ino = range->ino, .first = range->first, .last = range->last},
                                    .size = change->size};
}

/* Empties a long range from its end until one step is left. Each step is a truncation or a hole in its own
 * right, so a commit may come between any two. */
static int shorten(struct dfs_fs *fs, const struct dfs_replacement *change)
{
    struct dfs_replacement step = copy_of(change);
    for (;;) {
        int err = dfs_fs_enter(fs, DFS_TO_READ);
        if (!err)
            err = dfs_extent_last_rows(&step.range.first, fs->store, change->inode.ino, change->range.first,
                                       change->range.last, ROWS_PER_STEP);
        if ((err = dfs_fs_leave(fs, err)))
            return err == -ENOENT ? 0 : err;
        if (change->size != DFS_NO_SIZE)
            step.size = step.range.first * change->inode.chunk_size;
        if ((err = dfs_replace(fs, &step)))
            return err;
    }
}

/* Replaces the change's chunks with the first of them, whose bytes `from` up to `to` become zeros. Zeros at
 * its end are cut off, not stored. */
static int apply_zeroed(struct dfs_fs *fs, struct dfs_replacement *change, size_t from, size_t to)
{
    uint32_t chunk_size = change->inode.chunk_size;
    struct dfs_load load = {.ino = change->inode.ino, .off = change->range.first * chunk_size, .len = 1};
    int err = shorten(fs, change);
    if (err)
        return err;
    if (!from && (to == chunk_size || load.off + to >= change->inode.size))
        return dfs_replace(fs, change);
    struct dfs_buffer *staging = dfs_buffer_take(fs);
    err = staging ? dfs_load(staging, fs, &load) : -ENOMEM;
    if (!err) {
        struct dfs_replacement rest = copy_of(change);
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
        err = dfs_replace(fs, &rest);
    }
    dfs_buffer_give(fs, staging);
    return err;
}

static int resize(struct dfs_fs *fs, const struct dfs_inode *inode, uint64_t size, bool may_shrink)
{
    /* A write below this range cannot take the size past it, and none above it can run. */
    struct dfs_replacement change;
    int err = dfs_replace_begin(&change, fs, inode, size, DFS_MAX_FILE_SIZE + 1);
    change.size = size;
    if (!err && size >= change.inode.size) {
        struct dfs_replacement growth = copy_of(&change);
        growth.range.first = growth.range.last + 1;
        err = dfs_replace(fs, &growth);
    } else if (!err && may_shrink) {
        err = apply_zeroed(fs, &change, size % inode->chunk_size, inode->chunk_size);
    }
    dfs_range_unlock(fs, &change.range);
    return err;
}

int dfs_file_truncate(struct dfs_fs *fs, uint64_t ino, uint64_t size)
{
    struct dfs_inode inode;
    int err = dfs_replace_check(&inode, fs, ino, size, 0);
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
        struct dfs_replacement change;
        err = dfs_replace_begin(&change, fs, inode, from, end);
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
    int err = len ? dfs_replace_check(&inode, fs, ino, off, len) : -EINVAL;
    if (!err)
        err = action ? punch(fs, &inode, off, off + len) : check_room(fs, &inode, len);
    return err || keep_size ? err : resize(fs, &inode, off + len, false);
}
