#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "fs/tree/names.h"

static bool is_dir(const struct dfs_node *node)
{
    return S_ISDIR(node->inode.mode);
}

/* A directory may not move beneath itself. */
static int check_destination(struct dfs_fs *fs, const struct dfs_name *name, struct dfs_node *dir)
{
    if (!is_dir(name->node) || dir == name->dir)
        return 0;
    if (dir->inode.nlink >= DFS_LINK_MAX)
        return -EMLINK;
    int err = 0;
    while (!err && dir->inode.ino != DFS_ROOT_INO)
        err = dir == name->node ? -EINVAL : dfs_node_get(&dir, fs, dir->inode.parent);
    return err;
}

static int check(struct dfs_fs *fs, const struct dfs_name *from, const struct dfs_name *to, unsigned flags)
{
    if (!from->node || (!to->node && (flags & RENAME_EXCHANGE)))
        return -ENOENT;
    if (to->node && (flags & RENAME_NOREPLACE))
        return -EEXIST;
    int err = check_destination(fs, from, to->dir);
    if (err || !to->node || to->node == from->node)
        return err;
    err = check_destination(fs, to, from->dir);
    if (flags & RENAME_EXCHANGE)
        return err;
    if (err && err != -EMLINK)
        return err == -EINVAL ? -ENOTEMPTY : err;
    if (is_dir(from->node) != is_dir(to->node))
        return is_dir(from->node) ? -ENOTDIR : -EISDIR;
    return is_dir(to->node) ? dfs_name_check_empty(fs, to->node) : 0;
}

static int move(uint64_t *replaced, struct dfs_fs *fs, const struct dfs_rename *rename)
{
    struct dfs_name from, to;
    int err = dfs_name_resolve(&from, fs, rename->from_parent, rename->from);
    if (!err)
        err = dfs_name_resolve(&to, fs, rename->to_parent, rename->to);
    if (!err)
        err = check(fs, &from, &to, rename->flags);
    if (err || from.node == to.node)
        return err;

    struct dfs_node *moving = from.node, *left_behind = NULL;
    if (rename->flags & RENAME_EXCHANGE)
        left_behind = to.node;
    else
        *replaced = to.entry.ino;
    if (rename->flags & RENAME_WHITEOUT)
        err = dfs_name_make_inode(
            &left_behind, fs, from.dir,
            &(struct dfs_new_inode){.mode = S_IFCHR, .uid = rename->uid, .gid = rename->gid});
    /* A plain rename within one directory keeps the entry's cookie. A listing that is under way then meets it
     * exactly once. */
    if (!to.node && !left_behind && to.dir == from.dir)
        to.entry.cookie = from.entry.cookie;
    if (!err)
        err = dfs_name_bind(fs, &from, left_behind);
    return err ? err : dfs_name_bind(fs, &to, moving);
}

int dfs_dir_rename(struct dfs_fs *fs, const struct dfs_rename *rename)
{
    unsigned flags = rename->flags;
    if ((flags & ~(unsigned)(RENAME_NOREPLACE | RENAME_EXCHANGE | RENAME_WHITEOUT)) ||
        ((flags & RENAME_EXCHANGE) && flags != RENAME_EXCHANGE))
        return -EINVAL;
    uint64_t replaced = 0;
    /* A name that is no longer than the old one adds nothing to the store. */
    bool grows = strlen(rename->to) > strlen(rename->from) || (flags & RENAME_WHITEOUT);
    int err = dfs_fs_enter(fs, grows ? DFS_TO_GROW : DFS_TO_CHANGE);
    err = dfs_fs_leave(fs, err ? err : move(&replaced, fs, rename));
    if (!err && replaced)
        dfs_inode_forget(fs, replaced, 0);
    return err;
}
