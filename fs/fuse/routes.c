/* Sends each request to the handler for the live files, or to the one for the snapshot directory. */
#include <errno.h>
#include <fcntl.h>

#include "fs/fuse/snapdir.h"

static struct fuse_lowlevel_ops live;

static bool is_snapdir_name(fuse_ino_t parent, const char *name)
{
    return parent == DFS_ROOT_INO && strcmp(name, DFS_SNAPDIR_NAME) == 0;
}

/* Is that name inside the snapshot directory, or the directory itself with no real entry in its place? */
static bool names_snapdir(fuse_req_t req, fuse_ino_t parent, const char *name)
{
    if (!is_snapdir_name(parent, name))
        return dfs_in_snapdir(parent);
    struct dfs_inode real;
    int err = dfs_dir_lookup(&real, dfs_fs_of(req), parent, name);
    if (!err)
        dfs_inode_forget(dfs_fs_of(req), real.ino, 1);
    return err == -ENOENT;
}

/* The kernel must not cache that the snapshot directory's name is absent, since a first snapshot ends
 * that. */
static void op_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
    if (dfs_in_snapdir(parent)) {
        dfs_snapdir_lookup(req, parent, name);
    } else if (is_snapdir_name(parent, name)) {
        struct dfs_inode real;
        int err = dfs_dir_lookup(&real, dfs_fs_of(req), parent, name);
        if (err == -ENOENT)
            dfs_snapdir_enter(req);
        else
            dfs_reply_entry(req, err, &real, NULL);
    } else {
        live.lookup(req, parent, name);
    }
}

static void op_forget(fuse_req_t req, fuse_ino_t ino, uint64_t count)
{
    if (dfs_in_snapdir(ino)) {
        dfs_cutoff_forget(&dfs_daemon_of(req)->cutoff, ino, count);
        fuse_reply_none(req);
    } else {
        live.forget(req, ino, count);
    }
}

static void op_getattr(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *file)
{
    if (dfs_in_snapdir(ino))
        dfs_snapdir_getattr(req, ino);
    else
        live.getattr(req, ino, file);
}

static void op_readlink(fuse_req_t req, fuse_ino_t ino)
{
    if (dfs_in_snapdir(ino))
        dfs_snapdir_readlink(req, ino);
    else
        live.readlink(req, ino);
}

static void op_getxattr(fuse_req_t req, fuse_ino_t ino, const char *name, size_t size)
{
    if (dfs_in_snapdir(ino))
        dfs_snapdir_getxattr(req, ino, name, size);
    else
        live.getxattr(req, ino, name, size);
}

static void op_listxattr(fuse_req_t req, fuse_ino_t ino, size_t size)
{
    if (dfs_in_snapdir(ino))
        dfs_snapdir_listxattr(req, ino, size);
    else
        live.listxattr(req, ino, size);
}

static void op_readdirplus(fuse_req_t req, fuse_ino_t ino, size_t size, off_t position,
                           struct fuse_file_info *file)
{
    if (dfs_in_snapdir(ino))
        dfs_snapdir_readdirplus(req, ino, size, position);
    else
        live.readdirplus(req, ino, size, position, file);
}

static void op_read(fuse_req_t req, fuse_ino_t ino, size_t size, off_t off, struct fuse_file_info *file)
{
    if (dfs_in_snapdir(ino))
        dfs_snapdir_read(req, ino, size, off);
    else
        live.read(req, ino, size, off, file);
}

static void op_lseek(fuse_req_t req, fuse_ino_t ino, off_t off, int whence, struct fuse_file_info *file)
{
    if (dfs_in_snapdir(ino))
        dfs_snapdir_lseek(req, ino, off, whence);
    else
        live.lseek(req, ino, off, whence, file);
}

/* WRITE and FALLOCATE need a file that is open for writing, so this keeps them from the snapshots too. */
static void op_open(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *file)
{
    if (dfs_in_snapdir(ino) && (file->flags & O_ACCMODE) != O_RDONLY)
        dfs_reply_err(req, EROFS);
    else
        live.open(req, ino, file);
}

static void op_setattr(fuse_req_t req, fuse_ino_t ino, struct stat *st, int to_set,
                       struct fuse_file_info *file)
{
    if (dfs_in_snapdir(ino))
        dfs_reply_err(req, EROFS);
    else
        live.setattr(req, ino, st, to_set, file);
}

static void op_setxattr(fuse_req_t req, fuse_ino_t ino, const char *name, const char *value, size_t size,
                        int flags)
{
    if (dfs_in_snapdir(ino))
        dfs_reply_err(req, EROFS);
    else
        live.setxattr(req, ino, name, value, size, flags);
}

static void op_removexattr(fuse_req_t req, fuse_ino_t ino, const char *name)
{
    if (dfs_in_snapdir(ino))
        dfs_reply_err(req, EROFS);
    else
        live.removexattr(req, ino, name);
}

static void op_mknod(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode, dev_t rdev)
{
    if (dfs_in_snapdir(parent))
        dfs_reply_err(req, EROFS);
    else
        live.mknod(req, parent, name, mode, rdev);
}

static void op_mkdir(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode)
{
    if (dfs_in_snapdir(parent))
        dfs_reply_err(req, EROFS);
    else
        live.mkdir(req, parent, name, mode);
}

static void op_symlink(fuse_req_t req, const char *target, fuse_ino_t parent, const char *name)
{
    if (dfs_in_snapdir(parent))
        dfs_reply_err(req, EROFS);
    else
        live.symlink(req, target, parent, name);
}

static void op_create(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode,
                      struct fuse_file_info *file)
{
    if (dfs_in_snapdir(parent))
        dfs_reply_err(req, EROFS);
    else
        live.create(req, parent, name, mode, file);
}

#if FUSE_VERSION >= FUSE_MAKE_VERSION(3, 17)
static void op_tmpfile(fuse_req_t req, fuse_ino_t parent, mode_t mode, struct fuse_file_info *file)
{
    if (dfs_in_snapdir(parent))
        dfs_reply_err(req, EROFS);
    else
        live.tmpfile(req, parent, mode, file);
}
#endif

static void op_link(fuse_req_t req, fuse_ino_t ino, fuse_ino_t parent, const char *name)
{
    if (dfs_in_snapdir(parent) || dfs_in_snapdir(ino))
        dfs_reply_err(req, dfs_in_snapdir(parent) ? EROFS : EXDEV);
    else
        live.link(req, ino, parent, name);
}

static void op_unlink(fuse_req_t req, fuse_ino_t parent, const char *name)
{
    if (dfs_in_snapdir(parent))
        dfs_reply_err(req, EROFS);
    else
        live.unlink(req, parent, name);
}

static void op_rmdir(fuse_req_t req, fuse_ino_t parent, const char *name)
{
    if (names_snapdir(req, parent, name))
        dfs_reply_err(req, EROFS);
    else
        live.rmdir(req, parent, name);
}

/* A directory may be renamed onto the snapshot directory. That is how a real one takes its place, since the
 * kernel refuses a mkdir of a name that it has found. */
static void op_rename(fuse_req_t req, fuse_ino_t from_parent, const char *from, fuse_ino_t to_parent,
                      const char *to, unsigned flags)
{
    if (names_snapdir(req, from_parent, from) || dfs_in_snapdir(to_parent) ||
        ((flags & RENAME_EXCHANGE) && names_snapdir(req, to_parent, to)))
        dfs_reply_err(req, EROFS);
    else
        live.rename(req, from_parent, from, to_parent, to, flags);
}

void dfs_add_routes(struct fuse_lowlevel_ops *ops)
{
    live = *ops;
    ops->lookup = op_lookup;
    ops->forget = op_forget;
    ops->getattr = op_getattr;
    ops->readlink = op_readlink;
    ops->getxattr = op_getxattr;
    ops->listxattr = op_listxattr;
    ops->readdirplus = op_readdirplus;
    ops->read = op_read;
    ops->lseek = op_lseek;
    ops->open = op_open;
    ops->setattr = op_setattr;
    ops->setxattr = op_setxattr;
    ops->removexattr = op_removexattr;
    ops->mknod = op_mknod;
    ops->mkdir = op_mkdir;
    ops->symlink = op_symlink;
    ops->create = op_create;
    ops->link = op_link;
    ops->unlink = op_unlink;
    ops->rmdir = op_rmdir;
    ops->rename = op_rename;
#if FUSE_VERSION >= FUSE_MAKE_VERSION(3, 17)
    ops->tmpfile = op_tmpfile;
#endif
}
