/* A chunk keeps its nonce when the cleaner moves it, and gets a new one whenever it is written. So nonces
 * show whether a file was written. Its times do not, since users can set them and they advance only every few
 * milliseconds. The exception is a window that dfs_file_rejoin() has sealed again, where every nonce is new
 * although no byte is. */
#include "fs/file/compare.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/file/buffer.h"
#include "fs/file/file.h"

/* The cleaner seals a window again from 16 pieces on, and its own moves may have made some of those. */
enum { MIN_PIECES = 8, PAST_WINDOW = 1 };

#define NO_DATA UINT64_MAX

struct window {
    uint32_t chunk_size;
    uint64_t off;
    unsigned pieces, sealings;
    struct dfs_extent previous;
    struct {
        struct dfs_nonce nonce;
        uint32_t len; /* 0 for a hole. */
    } chunks[DFS_WINDOW_CHUNKS];
};

static int add_extent(void *context, const struct dfs_extent *whole)
{
    struct window *window = context;
    uint32_t chunk_size = window->chunk_size;
    if (window->off == NO_DATA)
        window->off = whole->first * chunk_size / DFS_WINDOW * DFS_WINDOW;
    uint64_t first = window->off / chunk_size, last = first + DFS_WINDOW / chunk_size - 1;
    if (whole->first > last)
        return PAST_WINDOW;
    struct dfs_extent extent = dfs_extent_slice(whole, first, last, chunk_size);
    struct dfs_nonce expected = dfs_nonce_add(window->previous.nonce, extent.first - window->previous.first);
    window->sealings += !window->pieces || memcmp(&expected, &extent.nonce, sizeof expected) != 0;
    window->pieces += !window->pieces || !dfs_extent_continues(&window->previous, &extent, chunk_size);
    window->previous = extent;
    for (uint64_t chunk_no = extent.first; chunk_no <= extent.last; chunk_no++) {
        struct dfs_extent chunk = dfs_extent_slice(&extent, chunk_no, chunk_no, chunk_size);
        window->chunks[chunk_no - first].nonce = chunk.nonce;
        window->chunks[chunk_no - first].len = chunk.len;
    }
    return 0;
}

static int survey(struct window *window, const struct dfs_version *version, uint64_t from)
{
    struct dfs_fs *fs = version->fs;
    *window = (struct window){.chunk_size = version->inode.chunk_size, .off = NO_DATA};
    int err = dfs_fs_enter(fs, DFS_TO_READ);
    if (!err)
        err = dfs_extent_each(fs->store, &version->inode, from / window->chunk_size, INT64_MAX, add_extent,
                              window);
    err = dfs_fs_leave(fs, err);
    return err < 0 ? err : 0;
}

static int compare_bytes(const struct dfs_version versions[static 2], uint64_t off)
{
    uint8_t *bytes = malloc(2 * (size_t)DFS_WINDOW);
    if (!bytes)
        return -ENOMEM;
    ssize_t first = dfs_file_read(bytes, DFS_WINDOW, versions[0].fs, versions[0].inode.ino, off);
    ssize_t second =
        dfs_file_read(bytes + DFS_WINDOW, DFS_WINDOW, versions[1].fs, versions[1].inode.ino, off);
    bool alike = first >= 0 && first == second && memcmp(bytes, bytes + DFS_WINDOW, first) == 0;
    free(bytes);
    return alike ? DFS_ALIKE_SO_FAR : DFS_UNLIKE;
}

/* Every chunk has another nonce in the two versions of a window, so either a user or the cleaner has sealed
 * it again. The cleaner seals a window as one batch, only if it was in many pieces, and leaves the ctime
 * alone. If the last two signs disagree, the bytes decide. */
static int compare_resealed(const struct dfs_version versions[static 2],
                            const struct window windows[static 2])
{
    if (windows[0].sealings > 1 && windows[1].sealings > 1)
        return DFS_UNLIKE;
    bool was_due = windows[0].pieces >= MIN_PIECES || windows[1].pieces >= MIN_PIECES;
    bool untouched = versions[0].inode.ctime.tv_sec == versions[1].inode.ctime.tv_sec &&
                     versions[0].inode.ctime.tv_nsec == versions[1].inode.ctime.tv_nsec;
    if (was_due != untouched)
        return compare_bytes(versions, windows[0].off);
    return untouched ? DFS_ALIKE_SO_FAR : DFS_UNLIKE;
}

int dfs_file_compare(uint64_t *off, const struct dfs_version versions[static 2])
{
    struct window windows[2];
    for (unsigned side = 0; side < 2; side++) {
        /* If the write buffer cannot be emptied, it still holds writes to this file. Those came after the
         * last commit, so the file has changed. */
        if (!*off && dfs_buffer_settle(versions[side].fs, versions[side].inode.ino))
            return DFS_UNLIKE;
        int err = survey(&windows[side], &versions[side], *off);
        if (err)
            return err;
    }
    if (windows[0].off != windows[1].off || windows[0].off == NO_DATA)
        return windows[0].off == windows[1].off ? DFS_ALIKE : DFS_UNLIKE;
    unsigned stored = 0, renewed = 0;
    for (unsigned i = 0; i < DFS_WINDOW_CHUNKS; i++) {
        if (windows[0].chunks[i].len != windows[1].chunks[i].len)
            return DFS_UNLIKE;
        stored += windows[0].chunks[i].len != 0;
        renewed += memcmp(&windows[0].chunks[i].nonce, &windows[1].chunks[i].nonce, DFS_NONCE_LEN) != 0;
    }
    *off = windows[0].off + DFS_WINDOW;
    int result = DFS_ALIKE_SO_FAR;
    if (renewed)
        result = renewed == stored && stored >= MIN_PIECES ? compare_resealed(versions, windows) : DFS_UNLIKE;
    return result == DFS_ALIKE_SO_FAR && *off >= versions[0].inode.size ? DFS_ALIKE : result;
}
