/* Removing names, and then the inodes that nobody can reach. */
#include <errno.h>
#include <sys/stat.h>

#include "fs/base/interrupt.h"
#include "fs/file/file.h"
#include "fs/tree/names.h"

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
    if ((err = dfs_fs_check_deletion(fs, name.node->inode.nlink == 1 ? name.node->inode.stored : 0)))
        return err;
    *orphan = dfs_node_is_held(fs, name.entry.ino) ? 0 : name.entry.ino;
    return dfs_name_bind(fs, &name, NULL);
}

static int remove_and_reap(struct dfs_fs *fs, uint64_t parent, const char *name, bool want_dir)
{
    uint64_t orphan = 0;
    int err = dfs_fs_enter(fs, DFS_TO_FREE);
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

/* Returns 1 if the inode has neither a name nor a hold. */
static int find_unreachable(struct dfs_node **node, struct dfs_fs *fs, uint64_t ino)
{
    int err = dfs_node_is_held(fs, ino) ? -ENOENT : dfs_node_get(node, fs, ino);
    return err == -ENOENT ? 0 : err ? err : !(*node)->inode.nlink;
}

int dfs_inode_reap_step(struct dfs_fs *fs, uint64_t ino)
{
    struct dfs_node *node;
    int result = find_unreachable(&node, fs, ino);
    if (result <= 0)
        return result;
    /* The size stays as the contents go, so a large file does not become a small one half way. */
    if ((result = dfs_fs_check_deletion(fs, node->inode.size)))
        return result;
    dfs_node_touch(fs, node);
    result = S_ISREG(node->inode.mode) ? dfs_file_empty(fs, node) : 0;
    return result ? result : dfs_node_delete(fs, node);
}

/* The kernel forgets inodes whenever it likes, and that alone must neither wait nor wake a dormant writer. */
int dfs_inode_forget(struct dfs_fs *fs, uint64_t ino, uint64_t count)
{
    struct dfs_node *node;
    int result = dfs_fs_enter(fs, DFS_TO_READ);
    dfs_node_drop(fs, ino, count);
    result = dfs_fs_leave(fs, result || fs->read_only ? result : find_unreachable(&node, fs, ino));
    /* Nobody else would finish this, so it goes on even if the caller has left. */
    const struct dfs_interrupt *interrupt = dfs_interrupt_set(NULL);
    while (result > 0) {
        result = dfs_fs_enter(fs, DFS_TO_FREE);
        result = dfs_fs_leave(fs, result ? result : dfs_inode_reap_step(fs, ino));
    }
    dfs_interrupt_set(interrupt);
    if (result < 0)
        fs->orphans_left = true;
    return result;
}
