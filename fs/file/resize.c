/* Truncating, extending and punching holes. */
#include <errno.h>
#include <linux/falloc.h>

#include "fs/file/allocate.h"
#include "fs/file/buffer.h"
#include "fs/file/load.h"
#include "fs/file/replace.h"

/* A step holds the filesystem's lock for a few milliseconds, and changes about this many pages at most. */
enum { ROWS_PER_STEP = 1024 };
/* Where a step may end anywhere, it looks at the clock this often. */
enum { ROWS_PER_LOOK = 32 };

/* Field by field, since other threads change the link of a range that is locked. */
static struct dfs_replacement copy_of(const struct dfs_replacement *change)
{
    const struct dfs_range *range = &change->range;
    return (struct dfs_replacement){.inode = change->inode,
                                    .range = {.ino = range->ino, .first = range->first, .last = range->last},
                                    .size = change->size,
                                    .who = change->who,
                                    .intent = change->intent};
}

/* Empties a long range from its end until one step is left. Each step is a truncation or a hole in its own
 * right, so a commit may come between any two. */
static int shorten(struct dfs_fs *fs, const struct dfs_replacement *change)
{
    struct dfs_replacement step = copy_of(change);
    for (;;) {
        int err = dfs_fs_enter(fs, DFS_TO_FREE);
        if (!err)
            err = dfs_extent_last_rows(&step.range.first, fs->store, change->inode.ino, change->range.first,
                                       change->range.last, dfs_min(ROWS_PER_STEP, fs->pace.dirty_limit));
        if ((err = dfs_fs_leave(fs, err)))
            return err == -ENOENT ? 0 : err;
        if (change->size != DFS_NO_SIZE)
            step.size = step.range.first * change->inode.chunk_size;
        if ((err = dfs_replace(fs, &step)))
            return err;
    }
}

/* Storing the rest of a chunk is an overwrite, and waits for the cleaner as one does. Otherwise many small
 * holes would use up the ballast. Only a truncation that frees whole chunks may draw on that. */
static int store_rest(struct dfs_fs *fs, struct dfs_replacement *rest)
{
    struct dfs_claim claim = {.who = DFS_FOR_USERS, .len = rest->len};
    int err = dfs_fs_reserve(fs, &claim);
    if (err) {
        bool frees =
            rest->size != DFS_NO_SIZE && rest->inode.size > (rest->range.first + 1) * rest->inode.chunk_size;
        return err == -ENOSPC && frees ? dfs_replace(fs, rest) : err;
    }
    err = dfs_replace(fs, rest);
    dfs_ledger_release(fs->ledger, &claim);
    return err;
}

/* Replaces the change's chunks with the first of them, whose bytes `from` up to `to` become zeros. Zeros at
 * its end are cut off, not stored. */
static int apply_zeroed(struct dfs_fs *fs, struct dfs_replacement *change, size_t from, size_t to)
{
    uint32_t chunk_size = change->inode.chunk_size;
    struct dfs_load load = {.ino = change->inode.ino, .off = change->range.first * chunk_size, .len = 1};
    /* This is how a user frees room, so it may draw on the ballast. */
    change->who = DFS_FOR_COMMIT;
    change->intent = DFS_TO_FREE;
    int err = shorten(fs, change);
    if (err)
        return err;
    if (!from && (to == chunk_size || load.off + to >= change->inode.size))
        return dfs_replace(fs, change);
    struct dfs_area *staging = dfs_area_take(fs, DFS_WINDOW);
    load.bytes = staging ? staging->bytes : NULL;
    err = staging ? dfs_load(fs, &load) : -ENOMEM;
    if (!err) {
        struct dfs_replacement rest = copy_of(change);
        rest.data = staging->bytes;
        rest.len = load.stored_len > to ? load.stored_len : from;
        memset(staging->bytes + from, 0, to - from);
        if (load.stored_len <= from) {
            rest.range.first++;
            rest.len = 0;
        }
        err = rest.len ? store_rest(fs, &rest) : dfs_replace(fs, &rest);
    }
    dfs_area_give(fs, staging);
    return err;
}

/* May the file give up `len` of its bytes, on a disk that may be full? */
static int admit_deletion(struct dfs_fs *fs, const struct dfs_inode *inode, uint64_t len)
{
    int err = dfs_fs_enter(fs, DFS_TO_FREE);
    return dfs_fs_leave(fs, err ? err : dfs_fs_check_deletion(fs, dfs_min(len, inode->stored)));
}

/* The range is locked from `size` on. If the buffer cannot be drained, what it holds of the range is simply
 * cut, so that truncating works on a full disk. */
static int shrink(struct dfs_fs *fs, struct dfs_replacement *change, uint64_t size)
{
    uint32_t chunk_size = change->inode.chunk_size;
    int err = admit_deletion(fs, &change->inode, change->inode.size - size);
    if (err)
        return err;
    dfs_buffer_settle(fs, change->inode.ino);
    dfs_allocation_drop(fs, &change->inode, (struct dfs_interval){size, DFS_MAX_FILE_SIZE});
    change->size = size;
    return apply_zeroed(fs, change, size % chunk_size, chunk_size);
}

/* Replaces no chunk. The range is locked from `size` on, unless that is DFS_NO_SIZE. */
static int extend(struct dfs_fs *fs, const struct dfs_inode *inode, uint64_t size)
{
    return dfs_replace(fs,
                       &(struct dfs_replacement){
                           .inode = *inode, .range = {.first = 1}, .size = size, .intent = DFS_TO_CHANGE});
}

static int resize(struct dfs_fs *fs, const struct dfs_inode *inode, uint64_t size, bool may_shrink)
{
    /* A write below this range cannot take the size past it, and none above it can run. */
    struct dfs_replacement change;
    int err = dfs_replace_begin(&change, fs, inode, size, DFS_MAX_FILE_SIZE + 1);
    if (!err && size > change.inode.size)
        err = extend(fs, inode, size);
    else if (!err)
        err = may_shrink ? shrink(fs, &change, size) : extend(fs, inode, DFS_NO_SIZE);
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
    int err = admit_deletion(fs, inode, to - from);
    for (uint64_t end; !err && from < to; from = end) {
        uint64_t chunk_off = from - from % inode->chunk_size;
        bool whole = from == chunk_off && to - from >= inode->chunk_size;
        end = whole ? to - to % inode->chunk_size : dfs_min(to, chunk_off + inode->chunk_size);
        struct dfs_replacement change;
        err = dfs_replace_begin(&change, fs, inode, from, end);
        if (!err)
            err = dfs_buffer_settle(fs, inode->ino);
        if (!err && whole)
            dfs_allocation_drop(fs, &change.inode, (struct dfs_interval){from, end});
        if (!err)
            err = apply_zeroed(fs, &change, from - chunk_off, dfs_min(end - chunk_off, inode->chunk_size));
        dfs_range_unlock(fs, &change.range);
    }
    return err;
}

static int reserve(struct dfs_fs *fs, const struct dfs_inode *inode, uint64_t from, uint64_t to)
{
    struct dfs_replacement change;
    int err = dfs_replace_begin(&change, fs, inode, from, to);
    if (!err)
        err = dfs_allocation_add(fs, inode, (struct dfs_interval){from, to});
    dfs_range_unlock(fs, &change.range);
    return err;
}

int dfs_file_allocate(struct dfs_fs *fs, uint64_t ino, int mode, uint64_t off, uint64_t len)
{
    int action = mode & ~FALLOC_FL_KEEP_SIZE;
    bool keep_size = mode & FALLOC_FL_KEEP_SIZE;
    if (action && action != FALLOC_FL_ZERO_RANGE && !(action == FALLOC_FL_PUNCH_HOLE && keep_size))
        return -EOPNOTSUPP;
    struct dfs_inode inode;
    int err = len ? dfs_replace_check(&inode, fs, ino, off, len) : -EINVAL;
    /* Zeroing reserves before it punches too, so that one without room fails with the contents whole. */
    if (!err && action != FALLOC_FL_PUNCH_HOLE)
        err = reserve(fs, &inode, off, off + len);
    if (!err && action)
        err = punch(fs, &inode, off, off + len);
    if (!err && action == FALLOC_FL_ZERO_RANGE)
        err = reserve(fs, &inode, off, off + len);
    if (err || (action && keep_size))
        return err;
    return keep_size ? extend(fs, &inode, DFS_NO_SIZE) : resize(fs, &inode, off + len, false);
}

int dfs_file_empty(struct dfs_fs *fs, struct dfs_node *node)
{
    /* These cannot be undone, so they get a step in which nothing can fail. */
    if (node->buffered || node->allocation.len) {
        dfs_buffer_cut(fs, node, 0);
        dfs_ledger_release(fs->ledger, &(struct dfs_claim){.growth = dfs_allocation_take(node, UINT64_MAX)});
        return 1;
    }
    int result = 1;
    for (size_t rows = 0; result > 0 && rows < ROWS_PER_STEP && (!rows || !dfs_fs_step_is_over(fs));
         rows += ROWS_PER_LOOK)
        result = dfs_extent_cut(fs->store, &node->inode, 0, INT64_MAX, ROWS_PER_LOOK);
    return result;
}
