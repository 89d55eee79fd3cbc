/* New inodes and new names. */
#include <errno.h>
#include <sys/stat.h>

#include "fs/tree/acl.h"
#include "fs/tree/names.h"

int dfs_tree_plant(struct dfs_fs *fs, uint32_t uid, uint32_t gid)
{
    struct timespec now = dfs_wall_time();
    struct dfs_inode root = {.mode = S_IFDIR | 0755,
                             .nlink = 2,
                             .uid = uid,
                             .gid = gid,
                             .parent = DFS_ROOT_INO,
                             .atime = now,
                             .mtime = now,
                             .ctime = now};
    struct dfs_node *node;
    int err = dfs_fs_enter(fs, DFS_TO_TIDY);
    return dfs_fs_leave(fs, err ? err : dfs_node_new(&node, fs, &root));
}

static int check_request(const struct dfs_new_inode *what)
{
    switch (what->mode & S_IFMT) {
    case S_IFLNK:
        return !what->target || !*what->target         ? -ENOENT
               : strlen(what->target) > DFS_TARGET_MAX ? -ENAMETOOLONG
                                                       : 0;
    case S_IFREG:
    case S_IFDIR:
    case S_IFCHR:
    case S_IFBLK:
    case S_IFIFO:
    case S_IFSOCK:
        return 0;
    default:
        return -EINVAL;
    }
}

int dfs_name_make_inode(struct dfs_node **node, struct dfs_fs *fs, const struct dfs_node *dir,
                        const struct dfs_new_inode *what)
{
    struct timespec now = dfs_wall_time();
    struct dfs_inode inode = {.mode = what->mode & (S_IFMT | ALLPERMS),
                              .uid = what->uid,
                              .gid = what->gid,
                              .parent = dir->inode.ino,
                              .atime = now,
                              .mtime = now,
                              .ctime = now};
    if (dir->inode.mode & S_ISGID) {
        inode.gid = dir->inode.gid;
        inode.mode |= S_ISDIR(inode.mode) ? S_ISGID : 0;
    }
    int err = 0;
    if (S_ISREG(inode.mode)) {
        inode.chunk_size = fs->identity->chunk_size;
        err = dfs_random(&inode.nonce, sizeof inode.nonce);
    } else if (S_ISCHR(inode.mode) || S_ISBLK(inode.mode)) {
        inode.rdev = what->rdev;
    }
    if (S_ISLNK(inode.mode)) {
        inode.mode |= ACCESSPERMS;
        inode.size = strlen(what->target);
        err = dfs_target_put(fs->store, fs->nodes.counters.next_ino, what->target);
    } else if (!err) {
        inode.ino = fs->nodes.counters.next_ino;
        err = dfs_acl_inherit(fs->store, &inode, &dir->inode, what->umask);
    }
    return err ? err : dfs_node_new(node, fs, &inode);
}

static int resolve_free(struct dfs_name *name, struct dfs_fs *fs, uint64_t parent, const char *text)
{
    int err = dfs_name_resolve(name, fs, parent, text);
    return err ? err : name->node ? -EEXIST : 0;
}

static int hand_out(struct dfs_inode *inode, struct dfs_fs *fs, const struct dfs_node *node)
{
    *inode = node->inode;
    return dfs_node_hold(fs, inode->ino);
}

static int create(struct dfs_inode *inode, struct dfs_fs *fs, uint64_t parent, const char *text,
                  const struct dfs_new_inode *what)
{
    struct dfs_name name;
    struct dfs_node *node;
    int err = text ? resolve_free(&name, fs, parent, text) : dfs_node_get(&name.dir, fs, parent);
    if (!err && S_ISDIR(what->mode) && name.dir->inode.nlink >= DFS_LINK_MAX)
        err = -EMLINK;
    if (!err)
        err = dfs_name_make_inode(&node, fs, name.dir, what);
    if (!err && text)
        err = dfs_name_bind(fs, &name, node);
    return err ? err : hand_out(inode, fs, node);
}

int dfs_dir_create(struct dfs_inode *inode, struct dfs_fs *fs, uint64_t parent, const char *name,
                   const struct dfs_new_inode *what)
{
    int err = check_request(what);
    if (err)
        return err;
    err = dfs_fs_enter(fs, DFS_TO_GROW);
    return dfs_fs_leave(fs, err ? err : create(inode, fs, parent, name, what));
}

static int add_name(struct dfs_inode *inode, struct dfs_fs *fs, uint64_t ino, uint64_t parent,
                    const char *text)
{
    struct dfs_name name;
    struct dfs_node *node;
    int err = dfs_node_get(&node, fs, ino);
    if (!err)
        err = resolve_free(&name, fs, parent, text);
    if (err)
        return err;
    if (S_ISDIR(node->inode.mode))
        return -EPERM;
    if (node->inode.nlink >= DFS_LINK_MAX)
        return -EMLINK;
    if (!node->inode.nlink && !dfs_node_is_held(fs, ino))
        return -ENOENT; /* It is being deleted. */
    err = dfs_name_bind(fs, &name, node);
    return err ? err : hand_out(inode, fs, node);
}

int dfs_dir_link(struct dfs_inode *inode, struct dfs_fs *fs, uint64_t ino, uint64_t parent, const char *name)
{
    int err = dfs_fs_enter(fs, DFS_TO_GROW);
    return dfs_fs_leave(fs, err ? err : add_name(inode, fs, ino, parent, name));
}
