/* Removing names, and then the inodes that nobody can reach. */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "fs/store/extents.h"
#include "fs/tree/names.h"

/* A large file goes in steps of a few milliseconds, between which others get the lock. */
enum { ROWS_PER_STEP = 1024 };

static int remove_name(uint64_t *orphan, struct dfs_fs *fs, uint64_t parent, const char *text, bool want_dir)
{
    struct dfs_name name;
    int err = dfs_name_resolve(&name, fs, parent, text);
    if (err || !name.node)
        return err ? err : -ENOENT;
    if (S_ISDIR(name.node->inode.mode) != want_dir)
        return want_dir ? -ENOTDIR : -EISDIR;
    if (want_dir && (err = dfs_name_check_empty(fs, name.node)))
        return err;
    *orphan = dfs_node_is_held(fs, name.entry.ino) ? 0 : name.entry.ino;
    return dfs_name_bind(fs, &name, NULL);
}

static int remove_and_reap(struct dfs_fs *fs, uint64_t parent, const char *name, bool want_dir)
{
    uint64_t orphan = 0;
    int err = dfs_fs_enter(fs, DFS_TO_CHANGE);
    err = dfs_fs_leave(fs, err ? err : remove_name(&orphan, fs, parent, name, want_dir));
    if (!err && orphan)
        dfs_inode_forget(fs, orphan, 0); /* If this fails, the name is gone all the same. */
    return err;
}

int dfs_dir_unlink(struct dfs_fs *fs, uint64_t parent, const char *name)
{
    return remove_and_reap(fs, parent, name, false);
}

int dfs_dir_rmdir(struct dfs_fs *fs, uint64_t parent, const char *name)
{
    return remove_and_reap(fs, parent, name, true);
}

/* Returns 1 if there is more to do. A crash between steps leaves an orphan, which the next mount finishes. */
static int reap_step(struct dfs_fs *fs, uint64_t ino)
{
    struct dfs_node *node;
    int err = dfs_node_get(&node, fs, ino);
    if (err || node->inode.nlink || dfs_node_is_held(fs, ino))
        return err == -ENOENT ? 0 : err;
    dfs_node_touch(fs, node);
    if (S_ISREG(node->inode.mode))
        err = dfs_extent_cut(fs->store, &node->inode, 0, INT64_MAX, ROWS_PER_STEP);
    return err ? err : dfs_node_delete(fs, node);
}

int dfs_inode_forget(struct dfs_fs *fs, uint64_t ino, uint64_t count)
{
    int result;
    do {
        result = dfs_fs_enter(fs, DFS_TO_CHANGE);
        dfs_node_drop(fs, ino, count);
        count = 0;
        result = dfs_fs_leave(fs, result ? result : reap_step(fs, ino));
    } while (result > 0);
    return result == -EROFS ? 0 : result;
}

int dfs_inode_reap_orphans(struct dfs_fs *fs)
{
    struct dfs_array orphans = {0};
    int err = dfs_fs_enter(fs, DFS_TO_TIDY);
    if (!err)
        err = dfs_node_flush(fs);
    err = dfs_fs_leave(fs, err ? err : dfs_inode_row_orphans(&orphans, fs->store));
    for (size_t i = 0; !err && i < orphans.count; i++)
        err = dfs_inode_forget(fs, ((uint64_t *)orphans.items)[i], UINT64_MAX);
    free(orphans.items);
    return err;
}
