/* Handlers for file contents. There is none for FLUSH, since a close must not commit. */
#include <errno.h>
#include <linux/fuse.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/file/file.h"
#include "fs/fuse/daemon.h"
#include "fs/fuse/syncer.h"
#include "fs/fuse/waits.h"

/* No state belongs to an open file, so the kernel could be told to stop asking. But it would then let
 * programs open a snapshot's files for writing, and change what readers see through a shared mapping. */
static void op_open(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *file)
{
    (void)ino;
    file->keep_cache = true;
    fuse_reply_open(req, file);
}

/* All or nothing: the kernel would cache what a short reply left out as zeros. */
static void op_read(fuse_req_t req, fuse_ino_t ino, size_t size, off_t off, struct fuse_file_info *file)
{
    (void)file;
    struct dfs_fs *fs = dfs_fs_of(req);
    struct dfs_loan loan;
    int err = dfs_file_borrow(&loan, fs, ino, off, size);
    if (err) {
        dfs_reply_err(req, -err);
        return;
    }
    fuse_reply_iov(req, loan.parts, loan.count);
    dfs_loan_return(fs, &loan);
}

/* A write(2) that fails must have changed nothing, so one that got part of the way gives a short count. When
 * it writes back a mapping, the kernel would take that for success. */
static void op_write(fuse_req_t req, fuse_ino_t ino, const char *data, size_t size, off_t off,
                     struct fuse_file_info *file)
{
    (void)file;
    const struct fuse_write_in *raw = dfs_raw_argument();
    size_t done = 0;
    int err = raw->write_flags & FUSE_WRITE_KILL_SUIDGID ? dfs_drop_privilege(req, ino) : 0;
    if (!err && (raw->write_flags & FUSE_WRITE_CACHE))
        err = dfs_file_write_mapped(dfs_fs_of(req), ino, data, size, off);
    else if (!err)
        err = dfs_file_write_counted(&done, dfs_fs_of(req), ino, data, size, off);
    if (err && !done)
        dfs_reply_err(req, -err);
    else
        fuse_reply_write(req, err ? done : size);
}

static void op_fallocate(fuse_req_t req, fuse_ino_t ino, int mode, off_t off, off_t len,
                         struct fuse_file_info *file)
{
    (void)file;
    int err = dfs_drop_privilege_for_fallocate(req, ino);
    dfs_reply_err(req, -dfs_settle(req, err ? err : dfs_file_allocate(dfs_fs_of(req), ino, mode, off, len)));
}

/* Has the kernel write back what programs have stored into a hole through mappings, which it does not do by
 * itself before it asks about holes. This also drops those pages from its cache, where they are mostly
 * zeros. */
static void write_back_hole(fuse_req_t req, fuse_ino_t ino, uint64_t from, uint64_t to)
{
    if (!dfs_options_of(req)->read_only)
        fuse_lowlevel_notify_inval_inode(dfs_daemon_of(req)->session, ino, (off_t)from, (off_t)(to - from));
}

/* Returns 1, and leaves `*off` alone, if it lies in data. Otherwise moves it to the end of its hole. */
static int pass_hole(uint64_t *off, fuse_req_t req, const struct dfs_inode *inode)
{
    uint64_t from = *off;
    int err = 0;
    for (unsigned look = 0; look < 2 && !err; look++) {
        if (look)
            write_back_hole(req, inode->ino, from, *off);
        *off = from;
        if ((err = dfs_file_seek(dfs_fs_of(req), inode->ino, off, SEEK_DATA)) == -ENXIO) {
            *off = dfs_max(from, inode->size);
            err = 0;
        }
        if (!err && *off == from)
            return from < inode->size;
    }
    return err;
}

static int seek(uint64_t *off, fuse_req_t req, fuse_ino_t ino, int whence)
{
    struct dfs_inode inode;
    int result = dfs_inode_get(&inode, dfs_fs_of(req), ino);
    if (result || *off >= inode.size)
        return result ? result : -ENXIO;
    if (whence == SEEK_DATA) {
        result = pass_hole(off, req, &inode);
        return result < 0 ? result : *off < inode.size ? 0 : -ENXIO;
    }
    /* A hole that turns out to begin with data is passed like any other data. */
    for (result = 1; result > 0 && !(result = dfs_file_seek(dfs_fs_of(req), ino, off, whence));)
        result = pass_hole(&(uint64_t){*off}, req, &inode);
    return result;
}

static void op_lseek(fuse_req_t req, fuse_ino_t ino, off_t off, int whence, struct fuse_file_info *file)
{
    (void)file;
    uint64_t found = off;
    int err = seek(&found, req, ino, whence);
    if (err)
        dfs_reply_err(req, -err);
    else
        fuse_reply_lseek(req, (off_t)found);
}

struct fsync_request {
    fuse_req_t req;
    fuse_ino_t ino;
    struct dfs_wait *wait;
};

static void reply_synced(void *context, int err)
{
    struct fsync_request *request = context;
    if (!err && dfs_file_lost_write(dfs_fs_of(request->req), request->ino))
        err = -EIO;
    dfs_reply_err(request->req, -err);
    dfs_wait_drop(request->wait);
    free(request);
}

static void op_fsync(fuse_req_t req, fuse_ino_t ino, int data_only, struct fuse_file_info *file)
{
    (void)data_only, (void)file;
    struct fsync_request *request = malloc(sizeof *request);
    if (!request) {
        dfs_reply_err(req, ENOMEM);
        return;
    }
    *request = (struct fsync_request){req, ino, dfs_wait_keep()};
    const struct dfs_daemon *daemon = dfs_daemon_of(req);
    if (daemon->syncer)
        dfs_syncer_add(daemon->syncer, reply_synced, request);
    else
        dfs_committer_sync(&daemon->request->upkeep->committer, reply_synced, request);
}

void dfs_add_data_handlers(struct fuse_lowlevel_ops *ops)
{
    ops->open = op_open;
    ops->read = op_read;
    ops->write = op_write;
    ops->fallocate = op_fallocate;
    ops->lseek = op_lseek;
    ops->fsync = ops->fsyncdir = op_fsync;
}
