/* Handlers for file contents.
 *
 * There is none for FLUSH, since a close must not commit. Nor is there one for LSEEK: the kernel does not
 * write back before it asks, so data that is only in its cache would pass for a hole. */
#include <errno.h>
#include <linux/fuse.h>

#include "fs/file/file.h"
#include "fs/fuse/daemon.h"

/* No state belongs to an open file, so ENOSYS tells the kernel to stop asking. */
static void op_open(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *file)
{
    (void)ino;
    file->keep_cache = true;
    if (dfs_daemon_of(req)->skip_open)
        fuse_reply_err(req, ENOSYS);
    else
        fuse_reply_open(req, file);
}

/* All or nothing: the kernel would cache what a short reply left out as zeros. */
static void op_read(fuse_req_t req, fuse_ino_t ino, size_t size, off_t off, struct fuse_file_info *file)
{
    (void)file;
    struct dfs_fs *fs = dfs_fs_of(req);
    struct dfs_view view;
    int err = dfs_file_view(&view, fs, ino, off, size);
    if (err) {
        fuse_reply_err(req, -err);
        return;
    }
    fuse_reply_iov(req, view.parts, view.count);
    dfs_view_release(fs, &view);
}

/* All or an error: in writeback the kernel takes a short count for success. */
static void op_write(fuse_req_t req, fuse_ino_t ino, const char *data, size_t size, off_t off,
                     struct fuse_file_info *file)
{
    (void)file;
    const struct fuse_write_in *raw = dfs_loop_raw_argument();
    int err = raw->write_flags & FUSE_WRITE_KILL_SUIDGID ? dfs_drop_privilege(req, ino) : 0;
    if (!err)
        err = dfs_file_write(dfs_fs_of(req), ino, data, size, off);
    if (err)
        fuse_reply_err(req, -err);
    else
        fuse_reply_write(req, size);
}

static void op_fallocate(fuse_req_t req, fuse_ino_t ino, int mode, off_t off, off_t len,
                         struct fuse_file_info *file)
{
    (void)file;
    int err = dfs_drop_privilege_for_fallocate(req, ino);
    fuse_reply_err(req, -dfs_settle(req, err ? err : dfs_file_allocate(dfs_fs_of(req), ino, mode, off, len)));
}

static void op_fsync(fuse_req_t req, fuse_ino_t ino, int data_only, struct fuse_file_info *file)
{
    (void)ino, (void)data_only, (void)file;
    fuse_reply_err(req, -dfs_volume_sync(dfs_daemon_of(req)->request->volume));
}

void dfs_add_data_handlers(struct fuse_lowlevel_ops *ops)
{
    ops->open = op_open;
    ops->read = op_read;
    ops->write = op_write;
    ops->fallocate = op_fallocate;
    ops->fsync = ops->fsyncdir = op_fsync;
}
