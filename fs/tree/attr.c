/* An inode's own attributes. */
#include <errno.h>
#include <sys/stat.h>

#include "fs/file/file.h"
#include "fs/tree/acl.h"
#include "fs/tree/names.h"

int dfs_inode_get(struct dfs_inode *inode, struct dfs_fs *fs, uint64_t ino)
{
    struct dfs_node *node;
    int err = dfs_fs_enter(fs, DFS_TO_READ);
    if (!err)
        err = dfs_node_get(&node, fs, ino);
    if (!err)
        *inode = node->inode;
    return dfs_fs_leave(fs, err);
}

static int hold(struct dfs_inode *inode, struct dfs_fs *fs, uint64_t ino)
{
    struct dfs_node *node;
    int err = dfs_node_get(&node, fs, ino);
    if (err)
        return err;
    *inode = node->inode;
    return inode->nlink || dfs_node_is_held(fs, ino) ? dfs_node_hold(fs, ino) : -ENOENT;
}

int dfs_inode_hold(struct dfs_inode *inode, struct dfs_fs *fs, uint64_t ino)
{
    int err = dfs_fs_enter(fs, DFS_TO_READ);
    return dfs_fs_leave(fs, err ? err : hold(inode, fs, ino));
}

static int change(struct dfs_inode *given, struct dfs_fs *fs, uint64_t ino, unsigned which)
{
    struct dfs_node *node;
    int err = dfs_node_get(&node, fs, ino);
    if (err)
        return err;
    struct dfs_inode next = node->inode;
    if (which & DFS_SET_MODE)
        next.mode = (next.mode & S_IFMT) | (given->mode & ALLPERMS);
    next.uid = which & DFS_SET_UID ? given->uid : next.uid;
    next.gid = which & DFS_SET_GID ? given->gid : next.gid;
    next.atime = which & DFS_SET_ATIME ? given->atime : next.atime;
    next.mtime = which & DFS_SET_MTIME ? given->mtime : next.mtime;
    next.ctime = which & DFS_SET_CTIME ? given->ctime : dfs_wall_time();
    dfs_node_touch(fs, node);
    if ((which & DFS_SET_MODE) && (err = dfs_acl_follow_mode(fs->store, &next)))
        return err;
    *given = node->inode = next;
    return 0;
}

int dfs_inode_set(struct dfs_inode *inode, struct dfs_fs *fs, uint64_t ino, unsigned which)
{
    int err = which & DFS_SET_SIZE ? dfs_file_truncate(fs, ino, inode->size) : 0;
    if (err)
        return err;
    /* A truncation frees room, so what comes with it must not be refused for lack of room. */
    err = dfs_fs_enter(fs, which & DFS_SET_SIZE ? DFS_TO_FREE : DFS_TO_CHANGE);
    return dfs_fs_leave(fs, err ? err : change(inode, fs, ino, which));
}

static int read_target(char *target, struct dfs_fs *fs, uint64_t ino)
{
    struct dfs_node *node;
    int err = dfs_node_get(&node, fs, ino);
    if (err || !S_ISLNK(node->inode.mode))
        return err ? err : -EINVAL;
    ssize_t len = dfs_target_get(target, DFS_TARGET_MAX, fs->store, ino);
    if (len <= 0 || len > DFS_TARGET_MAX)
        return -EIO;
    target[len] = '\0';
    return 0;
}

int dfs_inode_readlink(char target[static DFS_TARGET_MAX + 1], struct dfs_fs *fs, uint64_t ino)
{
    int err = dfs_fs_enter(fs, DFS_TO_READ);
    return dfs_fs_leave(fs, err ? err : read_target(target, fs, ino));
}
