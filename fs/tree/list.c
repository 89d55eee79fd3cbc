/* Reading directories. */
#include <errno.h>
#include <sys/stat.h>

#include "fs/tree/names.h"

/* Positions below the first cookie. */
enum { AFTER_DOT = 1, AFTER_DOTS = 2 };

int dfs_dir_lookup(struct dfs_inode *inode, struct dfs_fs *fs, uint64_t parent, const char *name)
{
    struct dfs_name entry;
    int err = dfs_fs_enter(fs, DFS_TO_READ);
    if (!err)
        err = dfs_name_resolve(&entry, fs, parent, name);
    if (!err)
        err = entry.node ? dfs_node_hold(fs, entry.entry.ino) : -ENOENT;
    if (!err)
        *inode = entry.node->inode;
    return dfs_fs_leave(fs, err);
}

struct listing {
    struct dfs_fs *fs;
    dfs_listing_fn *visit;
    void *context;
};

static int visit_entry(void *context, const struct dfs_entry *entry)
{
    const struct listing *listing = context;
    struct dfs_node *node;
    struct dfs_inode unreadable = {.ino = entry->ino};
    const struct dfs_inode *inode = dfs_node_get(&node, listing->fs, entry->ino) ? &unreadable : &node->inode;
    /* The hold is taken before the entry is passed on, and dropped again if it is not wanted. Taking it can
     * fail, and an entry that has been passed on cannot be taken back. */
    int err = dfs_node_hold(listing->fs, entry->ino);
    if (err)
        return err;
    enum dfs_listed answer = listing->visit(listing->context, entry->name, inode, entry->cookie);
    if (answer != DFS_LIST_HOLD)
        dfs_node_drop(listing->fs, entry->ino, 1);
    return answer == DFS_LIST_STOP;
}

static int list(struct listing *listing, uint64_t ino, uint64_t position)
{
    struct dfs_node *dir;
    int err = dfs_node_get(&dir, listing->fs, ino);
    if (err || !S_ISDIR(dir->inode.mode))
        return err ? err : -ENOTDIR;
    for (; position < AFTER_DOTS; position++) {
        bool self = position < AFTER_DOT;
        struct dfs_inode dot = {.ino = self ? ino : dir->inode.parent, .mode = S_IFDIR};
        if (listing->visit(listing->context, self ? "." : "..", &dot, position + 1) == DFS_LIST_STOP)
            return 0;
    }
    err = dfs_entry_list(listing->fs->store, ino, position == AFTER_DOTS ? INT64_MAX : position, visit_entry,
                         listing);
    return err > 0 ? 0 : err;
}

int dfs_dir_list(struct dfs_fs *fs, uint64_t ino, uint64_t position, dfs_listing_fn *visit, void *context)
{
    int err = dfs_fs_enter(fs, DFS_TO_READ);
    return dfs_fs_leave(fs, err ? err : list(&(struct listing){fs, visit, context}, ino, position));
}
