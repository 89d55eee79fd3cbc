#include "fs/tree/names.h"

#include <errno.h>
#include <sys/stat.h>

static int check_text(const char *text)
{
    if (strlen(text) > DFS_NAME_MAX)
        return -ENAMETOOLONG;
    return !*text || strchr(text, '/') || strcmp(text, ".") == 0 || strcmp(text, "..") == 0 ? -EINVAL : 0;
}

int dfs_name_resolve(struct dfs_name *name, struct dfs_fs *fs, uint64_t parent, const char *text)
{
    *name = (struct dfs_name){.entry = {.parent = parent, .name = text}};
    int err = dfs_node_get(&name->dir, fs, parent);
    if (!err)
        err = !S_ISDIR(name->dir->inode.mode) ? -ENOTDIR
              : !name->dir->inode.nlink       ? -ENOENT
                                              : check_text(text);
    if (err)
        return err;
    err = dfs_entry_find(&name->entry, fs->store);
    if (err)
        return err == -ENOENT ? 0 : err;
    err = dfs_node_get(&name->node, fs, name->entry.ino);
    return err == -ENOENT ? -EIO : err;
}

static int refuse_any(void *context, const struct dfs_entry *entry)
{
    (void)context, (void)entry;
    return -ENOTEMPTY;
}

int dfs_name_check_empty(struct dfs_fs *fs, const struct dfs_node *dir)
{
    return dfs_entry_list(fs->store, dir->inode.ino, INT64_MAX, refuse_any, NULL);
}

/* A directory has a link from its name, one from its own ".", and one from each subdirectory's "..". While a
 * rename runs it may have two names, which is why the count is only ever adjusted. */
static void count_link(struct dfs_fs *fs, struct dfs_node *dir, struct dfs_node *node, int change)
{
    bool is_dir = S_ISDIR(node->inode.mode);
    node->inode.nlink += is_dir ? 2 * change : change;
    dir->inode.nlink += is_dir ? change : 0;
    dfs_node_stamp(fs, node);
}

int dfs_name_bind(struct dfs_fs *fs, struct dfs_name *name, struct dfs_node *node)
{
    if (node && !name->entry.cookie)
        name->entry.cookie = fs->nodes.counters.next_cookie++;
    name->entry.ino = node ? node->inode.ino : 0;
    int err = node ? dfs_entry_put(fs->store, &name->entry) : dfs_entry_delete(fs->store, &name->entry);
    dfs_node_stamp(fs, name->dir);
    if (err)
        return err;
    name->dir->inode.mtime = name->dir->inode.ctime;
    if (name->node)
        count_link(fs, name->dir, name->node, -1);
    if (node) {
        count_link(fs, name->dir, node, 1);
        node->inode.parent = name->entry.parent;
    }
    name->node = node;
    return 0;
}
