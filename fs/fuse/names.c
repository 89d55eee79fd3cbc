/* Handlers for directories and names. */
#include <errno.h>
#include <linux/fuse.h>
#include <stdlib.h>

#include "fs/fuse/daemon.h"

/* The kernel leaves -o dirsync to the filesystem. */
static int settle(fuse_req_t req, int err)
{
    return !err && dfs_options_of(req)->dirsync ? dfs_sync_change(req) : dfs_settle(req, err);
}

static void reply_made(fuse_req_t req, int err, const struct dfs_inode *inode, struct fuse_file_info *file)
{
    if (!err && (err = settle(req, 0)))
        dfs_inode_forget(dfs_fs_of(req), inode->ino, 1);
    dfs_reply_entry(req, err, inode, file);
}

/* The kernel asks for "." and ".." only to turn a file handle back into an inode that it has forgotten. */
static int look_up(struct dfs_inode *inode, struct dfs_fs *fs, uint64_t ino, const char *name)
{
    if (strcmp(name, ".") == 0)
        return dfs_inode_hold(inode, fs, ino);
    if (strcmp(name, "..") != 0)
        return dfs_dir_lookup(inode, fs, ino, name);
    int err = dfs_inode_get(inode, fs, ino);
    return err ? err : dfs_inode_hold(inode, fs, inode->parent);
}

static void op_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
    struct dfs_inode inode;
    int err = look_up(&inode, dfs_fs_of(req), parent, name);
    if (err == -ENOENT) /* Unlike the error, an entry without an inode is cached. */
        fuse_reply_entry(req, &(struct fuse_entry_param){.entry_timeout = dfs_entry_timeout(req)});
    else
        dfs_reply_entry(req, err, &inode, NULL);
}

static void op_forget(fuse_req_t req, fuse_ino_t ino, uint64_t count)
{
    dfs_inode_forget(dfs_fs_of(req), ino, count);
    fuse_reply_none(req);
}

static void make(fuse_req_t req, fuse_ino_t parent, const char *name, struct dfs_new_inode what,
                 struct fuse_file_info *file)
{
    what.umask = fuse_req_ctx(req)->umask;
    struct dfs_inode inode = {0};
    int err = dfs_choose_owners(&what, req);
    reply_made(req, err ? err : dfs_dir_create(&inode, dfs_fs_of(req), parent, name, &what), &inode, file);
}

static void op_mknod(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode, dev_t rdev)
{
    make(req, parent, name, (struct dfs_new_inode){.mode = mode, .rdev = rdev}, NULL);
}

static void op_mkdir(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode)
{
    make(req, parent, name, (struct dfs_new_inode){.mode = S_IFDIR | (mode & ALLPERMS)}, NULL);
}

static void op_symlink(fuse_req_t req, const char *target, fuse_ino_t parent, const char *name)
{
    make(req, parent, name, (struct dfs_new_inode){.mode = S_IFLNK, .target = target}, NULL);
}

static void op_create(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode,
                      struct fuse_file_info *file)
{
    make(req, parent, name, (struct dfs_new_inode){.mode = S_IFREG | (mode & ALLPERMS)}, file);
}

#if FUSE_VERSION >= FUSE_MAKE_VERSION(3, 17)
/* The kernel takes one link off what it is told, as it does for a local filesystem's new inode. */
static void op_tmpfile(fuse_req_t req, fuse_ino_t parent, mode_t mode, struct fuse_file_info *file)
{
    struct dfs_new_inode what = {.mode = S_IFREG | (mode & ALLPERMS), .umask = fuse_req_ctx(req)->umask};
    struct dfs_inode inode;
    int err = dfs_choose_owners(&what, req);
    if (!err)
        err = dfs_dir_create(&inode, dfs_fs_of(req), parent, NULL, &what);
    inode.nlink = 1;
    dfs_reply_entry(req, err, &inode, file);
}
#endif

static void op_link(fuse_req_t req, fuse_ino_t ino, fuse_ino_t parent, const char *name)
{
    struct dfs_inode inode;
    reply_made(req, dfs_dir_link(&inode, dfs_fs_of(req), ino, parent, name), &inode, NULL);
}

static void op_unlink(fuse_req_t req, fuse_ino_t parent, const char *name)
{
    dfs_reply_err(req, -settle(req, dfs_dir_unlink(dfs_fs_of(req), parent, name)));
}

static void op_rmdir(fuse_req_t req, fuse_ino_t parent, const char *name)
{
    dfs_reply_err(req, -settle(req, dfs_dir_rmdir(dfs_fs_of(req), parent, name)));
}

/* The kernel drops the cached listings of the two parents, but not that of a directory which has moved, whose
 * ".." is now wrong. It keeps both parents locked, so the name still leads to what has moved. No request is
 * sent under the lock of a listing's page, so this cannot deadlock. */
static void drop_cached_listing(fuse_req_t req, fuse_ino_t parent, const char *name)
{
    struct dfs_inode inode;
    if (dfs_dir_lookup(&inode, dfs_fs_of(req), parent, name))
        return;
    if (S_ISDIR(inode.mode))
        fuse_lowlevel_notify_inval_inode(dfs_daemon_of(req)->session, inode.ino, 0, 0);
    dfs_inode_forget(dfs_fs_of(req), inode.ino, 1);
}

static void op_rename(fuse_req_t req, fuse_ino_t from_parent, const char *from, fuse_ino_t to_parent,
                      const char *to, unsigned flags)
{
    struct dfs_new_inode whiteout = {0};
    int err = dfs_choose_owners(&whiteout, req);
    struct dfs_rename rename = {from_parent, to_parent, from, to, flags, whiteout.uid, whiteout.gid};
    if (!err)
        err = dfs_dir_rename(dfs_fs_of(req), &rename);
    if (!err && from_parent != to_parent) {
        drop_cached_listing(req, to_parent, to);
        if (flags & RENAME_EXCHANGE)
            drop_cached_listing(req, from_parent, from);
    }
    dfs_reply_err(req, -settle(req, err));
}

static void op_opendir(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *file)
{
    /* Opening the root does not show that the mount is in use, so reading it must reach the daemon. */
    file->cache_readdir = file->keep_cache = ino != DFS_ROOT_INO || !dfs_options_of(req)->idle_ms;
    if (dfs_daemon_of(req)->skip_opendir)
        dfs_reply_err(req, ENOSYS);
    else
        fuse_reply_open(req, file);
}

struct listing {
    fuse_req_t req;
    char *buffer;
    size_t capacity, len;
};

/* An entry with the number 0 carries no inode, and the kernel counts no lookup for it. */
static enum dfs_listed add_entry(void *context, const char *name, const struct dfs_inode *inode,
                                 uint64_t next)
{
    struct listing *listing = context;
    struct fuse_entry_param entry;
    dfs_entry_from_inode(&entry, listing->req, inode);
    if (!inode->nlink)
        entry.ino = 0;
    size_t room = listing->capacity - listing->len;
    size_t len =
        fuse_add_direntry_plus(listing->req, listing->buffer + listing->len, room, name, &entry, (off_t)next);
    if (len > room)
        return DFS_LIST_STOP;
    listing->len += len;
    return entry.ino ? DFS_LIST_HOLD : DFS_LIST_ON;
}

/* The request was interrupted, so the kernel will never forget these entries. */
static void forget_listed(struct dfs_fs *fs, const struct listing *listing)
{
    for (size_t at = 0; at < listing->len;) {
        const struct fuse_direntplus *entry = (const void *)(listing->buffer + at);
        if (entry->entry_out.nodeid)
            dfs_inode_forget(fs, entry->entry_out.nodeid, 1);
        at += FUSE_DIRENTPLUS_SIZE(entry);
    }
}

static void op_readdirplus(fuse_req_t req, fuse_ino_t ino, size_t size, off_t position,
                           struct fuse_file_info *file)
{
    (void)file;
    struct listing listing = {req, malloc(size), size, 0};
    struct dfs_fs *fs = dfs_fs_of(req);
    int err = listing.buffer ? dfs_dir_list(fs, ino, position, add_entry, &listing) : -ENOMEM;
    /* The entries before an error are held, so they go out; the next request meets the error again. */
    if (err && !listing.len)
        dfs_reply_err(req, -err);
    else if (fuse_reply_buf(req, listing.buffer, listing.len) == -ENOENT)
        forget_listed(fs, &listing);
    free(listing.buffer);
}

void dfs_add_name_handlers(struct fuse_lowlevel_ops *ops)
{
    ops->lookup = op_lookup;
    ops->forget = op_forget;
    ops->mknod = op_mknod;
    ops->mkdir = op_mkdir;
    ops->symlink = op_symlink;
    ops->create = op_create;
#if FUSE_VERSION >= FUSE_MAKE_VERSION(3, 17)
    ops->tmpfile = op_tmpfile;
#endif
    ops->link = op_link;
    ops->unlink = op_unlink;
    ops->rmdir = op_rmdir;
    ops->rename = op_rename;
    ops->opendir = op_opendir;
    ops->readdirplus = op_readdirplus;
}
