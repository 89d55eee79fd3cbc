/* Handlers for attributes, extended ones too, and for the filesystem's own. */
#include <errno.h>
#include <linux/xattr.h>
#include <sys/statvfs.h>

#include "fs/fuse/control.h"
#include "fs/fuse/daemon.h"
#include "fs/tree/acl.h"

static void op_getattr(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *file)
{
    (void)file;
    struct dfs_inode inode;
    dfs_reply_attr(req, dfs_inode_get(&inode, dfs_fs_of(req), ino), &inode);
}

static unsigned attributes_to_set(int to_set)
{
    static const struct {
        int fuse;
        enum dfs_attribute ours;
    } pairs[] = {
        {FUSE_SET_ATTR_MODE, DFS_SET_MODE},   {FUSE_SET_ATTR_UID, DFS_SET_UID},
        {FUSE_SET_ATTR_GID, DFS_SET_GID},     {FUSE_SET_ATTR_SIZE, DFS_SET_SIZE},
        {FUSE_SET_ATTR_ATIME, DFS_SET_ATIME}, {FUSE_SET_ATTR_MTIME, DFS_SET_MTIME},
        {FUSE_SET_ATTR_CTIME, DFS_SET_CTIME},
    };
    unsigned which = 0;
    for (size_t i = 0; i < DFS_COUNT(pairs); i++)
        which |= to_set & pairs[i].fuse ? pairs[i].ours : 0;
    return which;
}

static void op_setattr(fuse_req_t req, fuse_ino_t ino, struct stat *st, int to_set,
                       struct fuse_file_info *file)
{
    (void)file;
    struct dfs_inode inode = {
        .mode = st->st_mode,
        .uid = st->st_uid,
        .gid = st->st_gid,
        .size = st->st_size,
        .atime = st->st_atim,
        .mtime = st->st_mtim,
        .ctime = st->st_ctim,
    };
    unsigned which = attributes_to_set(to_set);
    unsigned to_store = which;
    int err = dfs_filter_chown(&to_store, req, &inode);
    /* The bits go first, so that no commit shows them on a changed file. */
    if (!err)
        err = dfs_drop_privilege_for_setattr(req, ino, which);
    if (!err)
        err = dfs_inode_set(&inode, dfs_fs_of(req), ino, to_store);
    dfs_reply_attr(req, dfs_settle(req, err), &inode);
}

static void op_readlink(fuse_req_t req, fuse_ino_t ino)
{
    char target[DFS_TARGET_MAX + 1];
    int err = dfs_inode_readlink(target, dfs_fs_of(req), ino);
    if (err)
        dfs_reply_err(req, -err);
    else
        fuse_reply_readlink(req, target);
}

static void op_statfs(fuse_req_t req, fuse_ino_t ino)
{
    (void)ino;
    struct dfs_space space;
    uint64_t inodes;
    int err = dfs_volume_space(&space, &inodes, dfs_daemon_of(req)->request->volume);
    if (err) {
        dfs_reply_err(req, -err);
        return;
    }
    uint64_t free_blocks = space.free / DFS_BLOCK_SIZE;
    fuse_reply_statfs(req, &(struct statvfs){.f_bsize = DFS_BLOCK_SIZE,
                                             .f_frsize = DFS_BLOCK_SIZE,
                                             .f_blocks = space.total / DFS_BLOCK_SIZE,
                                             .f_bfree = free_blocks,
                                             .f_bavail = free_blocks,
                                             .f_files = inodes + free_blocks,
                                             .f_ffree = free_blocks,
                                             .f_namemax = DFS_NAME_MAX});
}

static bool has_labels(struct dfs_fs *fs)
{
    uint64_t ino;
    int err = dfs_fs_enter(fs, DFS_TO_READ);
    return dfs_fs_leave(fs, err ? err : dfs_xattr_row_labelled(&ino, fs->store)) != -ENOENT;
}

static void op_getxattr(fuse_req_t req, fuse_ino_t ino, const char *name, size_t size)
{
    if (ino == DFS_ROOT_INO && strncmp(name, DFS_XATTR_PREFIX, strlen(DFS_XATTR_PREFIX)) == 0) {
        dfs_reply_status(req, name, size);
        return;
    }
    char value[DFS_XATTR_MAX];
    ssize_t len = dfs_xattr_get(value, dfs_min(size, sizeof value), dfs_fs_of(req), ino, name);
    /* ls -l asks each file for its SELinux label, a round trip apiece, until it hears that there are none. */
    if (len == -ENODATA && strcmp(name, XATTR_NAME_SELINUX) == 0 && !has_labels(dfs_fs_of(req)))
        len = -EOPNOTSUPP;
    dfs_reply_sized(req, value, len, size);
}

static void op_listxattr(fuse_req_t req, fuse_ino_t ino, size_t size)
{
    char names[DFS_XATTR_MAX];
    bool privileged = fuse_req_ctx(req)->uid == 0;
    dfs_reply_sized(req, names,
                    dfs_xattr_list(names, dfs_min(size, sizeof names), dfs_fs_of(req), ino, privileged),
                    size);
}

static void op_setxattr(fuse_req_t req, fuse_ino_t ino, const char *name, const char *value, size_t size,
                        int flags)
{
    struct dfs_inode inode;
    if (strcmp(name, DFS_ACL_ACCESS) == 0 &&
        (dfs_inode_get(&inode, dfs_fs_of(req), ino) || !dfs_may_keep_setgid(req, &inode)))
        flags |= DFS_XATTR_DROP_SETGID;
    dfs_reply_err(req, -dfs_settle(req, dfs_xattr_set(dfs_fs_of(req), ino, name, value, size, flags)));
}

static void op_removexattr(fuse_req_t req, fuse_ino_t ino, const char *name)
{
    int err = dfs_xattr_remove(dfs_fs_of(req), ino, name);
    if (!err && strcmp(name, XATTR_NAME_CAPS) == 0)
        dfs_remember_capability_removal(req, ino);
    dfs_reply_err(req, -dfs_settle(req, err));
}

void dfs_add_attr_handlers(struct fuse_lowlevel_ops *ops)
{
    ops->getattr = op_getattr;
    ops->setattr = op_setattr;
    ops->readlink = op_readlink;
    ops->statfs = op_statfs;
    ops->getxattr = op_getxattr;
    ops->listxattr = op_listxattr;
    ops->setxattr = op_setxattr;
    ops->removexattr = op_removexattr;
}
