#include <assert.h>
#include <errno.h>

#include "fs/file/state.h"

/* Adds a range that lies within one window. */
static int add_part(struct dfs_view *view, struct dfs_fs *fs, const struct dfs_inode *inode, uint64_t off,
                    size_t len)
{
    int part = view->count++;
    const uint8_t *bytes;
    view->windows[part] = dfs_window_take(&bytes, fs, inode->ino, off, len);
    if (view->windows[part]) {
        view->parts[part] = (struct iovec){(uint8_t *)bytes + off % DFS_WINDOW, len};
        return 0;
    }
    struct dfs_buffer *buffer = view->buffers[part] = dfs_buffer_take(fs);
    if (!buffer)
        return -ENOMEM;
    size_t skip = off % inode->chunk_size;
    view->parts[part] = (struct iovec){buffer->bytes + skip, len};
    return dfs_load(buffer, fs, &(struct dfs_load){.ino = inode->ino, .off = off - skip, .len = skip + len});
}

int dfs_file_view(struct dfs_view *view, struct dfs_fs *fs, uint64_t ino, uint64_t off, size_t len)
{
    *view = (struct dfs_view){0};
    struct dfs_inode inode;
    int err = len > DFS_WINDOW ? -EINVAL : dfs_file_inode(&inode, fs, ino);
    if (err || off >= inode.size)
        return err;
    len = dfs_min(len, inode.size - off);
    dfs_prefetch_notice(fs, &inode, off, len);
    while (!err && len) {
        size_t part_len = dfs_min(len, DFS_WINDOW - off % DFS_WINDOW);
        err = add_part(view, fs, &inode, off, part_len);
        off += part_len;
        len -= part_len;
    }
    if (err)
        dfs_view_release(fs, view);
    return err;
}

void dfs_view_release(struct dfs_fs *fs, struct dfs_view *view)
{
    for (int part = 0; part < view->count; part++) {
        if (view->windows[part])
            dfs_window_give(fs, view->windows[part]);
        dfs_buffer_give(fs, view->buffers[part]);
    }
    view->count = 0;
}

ssize_t dfs_file_read(void *out, size_t len, struct dfs_fs *fs, uint64_t ino, uint64_t off)
{
    size_t done = 0;
    for (bool more = true; more;) {
        struct dfs_view view;
        int err = dfs_file_view(&view, fs, ino, off + done, dfs_min(len - done, DFS_WINDOW));
        if (err)
            return err;
        assert(view.count <= (int)DFS_COUNT(view.parts));
        for (int part = 0; part < view.count; part++) {
            memcpy((uint8_t *)out + done, view.parts[part].iov_base, view.parts[part].iov_len);
            done += view.parts[part].iov_len;
        }
        more = view.count && done < len;
        dfs_view_release(fs, &view);
    }
    return done;
}
