/* Random overwrites leave a file in pieces, each with its own row, nonce and place. Moving them side by side
 * would spare the seeks, but only sealing them again makes one batch of them. */
#include <errno.h>

#include "fs/file/buffer.h"
#include "fs/file/load.h"
#include "fs/file/replace.h"
#include "fs/store/segments.h"

/* A window is sealed again only once it is in this many pieces. That takes at least eight overwrites, which
 * share the cost of rewriting it. */
enum { MIN_PIECES = 16, PAST_WINDOW = 1 };

struct window {
    struct dfs_inode inode;
    uint64_t off;
    size_t pieces, stored;
    struct dfs_extent previous;
    const struct dfs_store *store;
    bool pinned; /* Snapshots hold a piece of it, which would then be stored twice. */
};

static int count_piece(void *context, const struct dfs_extent *extent)
{
    struct window *window = context;
    uint64_t off = extent->first * window->inode.chunk_size;
    if (!window->pieces)
        window->off = off - off % DFS_WINDOW;
    if (off >= window->off + DFS_WINDOW)
        return PAST_WINDOW;
    window->pieces +=
        !window->pieces || !dfs_extent_continues(&window->previous, extent, window->inode.chunk_size);
    window->stored += dfs_min(extent->len, window->off + DFS_WINDOW - off);
    window->previous = *extent;
    window->pinned |= dfs_usage_is_pinned(window->store, extent->place.segment.seq);
    return 0;
}

static int survey(struct window *window, struct dfs_fs *fs, uint64_t ino, uint64_t from)
{
    *window = (struct window){.store = fs->store};
    int err = dfs_file_inode(&window->inode, fs, ino);
    if (err)
        return err;
    err = dfs_fs_enter(fs, DFS_TO_READ);
    if (!err)
        err = dfs_extent_each(fs->store, &window->inode, from / window->inode.chunk_size, INT64_MAX,
                              count_piece, window);
    err = dfs_fs_leave(fs, err);
    return err < 0 ? err : window->pieces ? 0 : -ENOENT;
}

/* Under the range's lock. A window with a hole is left as it is, since sealing it as one extent would fill
 * the hole. A damaged window is left too. */
static int seal_again(struct dfs_fs *fs, struct dfs_replacement *change, uint64_t off)
{
    struct window window;
    int err = dfs_buffer_settle(fs, change->inode.ino);
    if (!err)
        err = survey(&window, fs, change->inode.ino, off);
    if (err || window.off != off)
        return err;
    struct dfs_area *area = dfs_area_take(fs, DFS_WINDOW);
    if (!area)
        return -ENOMEM;
    struct dfs_load load = {
        .ino = change->inode.ino, .off = off, .len = DFS_WINDOW, .bytes = area->bytes, .quiet = true};
    if (dfs_load(fs, &load) == 0 && load.stored_len == window.stored) {
        change->data = area->bytes;
        change->len = load.stored_len;
        err = dfs_replace(fs, change);
    }
    dfs_area_give(fs, area);
    return err ? err : change->len != 0;
}

int dfs_file_rejoin(struct dfs_fs *fs, uint64_t ino, uint64_t *off)
{
    struct window window;
    int result = survey(&window, fs, ino, *off);
    if (result)
        return result;
    *off = window.off + DFS_WINDOW;
    uint32_t chunk_size = window.inode.chunk_size;
    struct dfs_replacement change = {
        .inode = window.inode,
        .range = {.ino = ino, .first = window.off / chunk_size, .last = *off / chunk_size - 1},
        .size = DFS_NO_SIZE,
        .who = DFS_FOR_CLEANER,
        .intent = DFS_TO_TIDY};
    /* A writer that holds the range may be waiting for the cleaner. */
    if (window.pieces < MIN_PIECES || window.pinned || !dfs_range_try_lock(fs, &change.range))
        return 0;
    result = seal_again(fs, &change, window.off);
    dfs_range_unlock(fs, &change.range);
    return result;
}
