/* Finding data and holes. */
#include <errno.h>
#include <unistd.h>

#include "fs/file/buffer.h"

enum { MORE = 1 };

/* Moves `*off` past the data that it lies in, for as long as one step lasts. */
static int pass_data(uint64_t *off, struct dfs_fs *fs, const struct dfs_inode *inode)
{
    for (bool first_row = true; *off < inode->size; first_row = false) {
        if (!first_row && dfs_fs_step_is_over(fs))
            return MORE;
        uint64_t first, last, chunk_no = *off / inode->chunk_size;
        int err = dfs_extent_next(&first, &last, fs->store, inode, chunk_no);
        if (err || first > chunk_no)
            return err == -ENOENT ? 0 : err;
        *off = dfs_min(inode->size, (last + 1) * inode->chunk_size);
    }
    return 0;
}

static int pass_hole(uint64_t *off, struct dfs_fs *fs, const struct dfs_inode *inode)
{
    uint64_t first, last;
    int err = dfs_extent_next(&first, &last, fs->store, inode, *off / inode->chunk_size);
    if (!err)
        *off = dfs_max(*off, first * inode->chunk_size);
    return err == -ENOENT ? -ENXIO : err;
}

static int step(uint64_t *off, struct dfs_fs *fs, uint64_t ino, int whence, bool settled)
{
    struct dfs_node *node;
    int err = dfs_node_get(&node, fs, ino);
    if (err)
        return err;
    const struct dfs_inode *inode = &node->inode;
    if (*off >= inode->size)
        return -ENXIO;
    /* If the write buffer could not be emptied, the extents do not show where the holes are. lseek(2) may
     * always report a hole as data, so the whole file then counts as data. */
    if (!settled || inode->stored == inode->size) {
        *off = whence == SEEK_HOLE ? inode->size : *off;
        return 0;
    }
    return whence == SEEK_HOLE ? pass_data(off, fs, inode) : pass_hole(off, fs, inode);
}

int dfs_file_seek(struct dfs_fs *fs, uint64_t ino, uint64_t *off, int whence)
{
    struct dfs_inode inode;
    int result = whence == SEEK_DATA || whence == SEEK_HOLE ? dfs_file_inode(&inode, fs, ino) : -EINVAL;
    if (result)
        return result;
    bool settled = dfs_buffer_settle(fs, ino) == 0;
    do {
        result = dfs_fs_enter(fs, DFS_TO_READ);
        result = dfs_fs_leave(fs, result ? result : step(off, fs, ino, whence, settled));
    } while (result == MORE);
    return result;
}
