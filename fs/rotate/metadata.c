#include "fs/rotate/metadata.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "fs/rotate/edit.h"
#include "fs/tree/tree.h"

/* Sets `found->ino` to 0 if the directory has no entry of that name. */
static int find_entry(struct dfs_entry *found, const struct dfs_tree *tree, const struct dfs_inode *dir,
                      const char *name)
{
    *found = (struct dfs_entry){.parent = dir->ino, .name = name};
    int err = S_ISDIR(dir->mode) ? dfs_entry_find(found, tree->fs->store) : 0;
    return err == -ENOENT ? 0 : err;
}

static int delete_if_gone(void *context, const struct dfs_entry *entry)
{
    const struct dfs_inode_change *change = context;
    struct dfs_entry now;
    int err = find_entry(&now, change->tree, &change->inode, entry->name);
    return err || now.ino ? err : dfs_edit_delete_entry(change->new, entry);
}

static int put_if_changed(void *context, const struct dfs_entry *entry)
{
    const struct dfs_inode_change *change = context;
    struct dfs_entry was;
    int err = find_entry(&was, change->base, &change->was, entry->name);
    if (err || (was.ino == entry->ino && was.cookie == entry->cookie))
        return err;
    return dfs_edit_put_entry(change->new, entry);
}

static int replay_target(const struct dfs_inode_change *change)
{
    char target[DFS_TARGET_MAX + 1] = "", was[DFS_TARGET_MAX + 1] = "";
    uint64_t ino = change->inode.ino;
    ssize_t len = dfs_target_get(target, DFS_TARGET_MAX, change->tree->fs->store, ino);
    if (len >= 0 && change->continues)
        len = dfs_target_get(was, DFS_TARGET_MAX, change->base->fs->store, ino);
    if (len < 0)
        return (int)len;
    return strcmp(target, was) == 0 ? 0 : dfs_edit_put_target(change->new, ino, target);
}

/* `values` has room for two. */
static int replay_xattr(const struct dfs_inode_change *change, const char *name, uint8_t *values)
{
    uint64_t ino = change->inode.ino;
    uint8_t *was = values + DFS_XATTR_MAX;
    ssize_t len = dfs_xattr_row_get(values, DFS_XATTR_MAX, change->tree->fs->store, ino, name);
    ssize_t was_len = change->continues && change->was.has_xattrs
                          ? dfs_xattr_row_get(was, DFS_XATTR_MAX, change->base->fs->store, ino, name)
                          : -ENOENT;
    if (len < 0 || (was_len < 0 && was_len != -ENOENT))
        return (int)(len < 0 ? len : was_len);
    if (len > DFS_XATTR_MAX)
        return -EUCLEAN;
    bool same = len == was_len && memcmp(values, was, len) == 0;
    return same ? 0 : dfs_edit_put_xattr(change->new, ino, name, values, len);
}

static int put_xattrs(const struct dfs_inode_change *change)
{
    struct dfs_array names = {0};
    int err = dfs_tree_xattr_names(&names, change->tree, &change->inode);
    uint8_t *values = names.count ? malloc(2 * (size_t)DFS_XATTR_MAX) : NULL;
    for (size_t at = 0; !err && at < names.count; at += strlen((char *)names.items + at) + 1)
        err = values ? replay_xattr(change, (char *)names.items + at, values) : -ENOMEM;
    free(values);
    free(names.items);
    return err;
}

static int delete_xattrs(const struct dfs_inode_change *change)
{
    struct dfs_array names = {0};
    int err = dfs_tree_xattr_names(&names, change->base, &change->was);
    for (size_t at = 0; !err && at < names.count; at += strlen((char *)names.items + at) + 1) {
        const char *name = (char *)names.items + at;
        ssize_t len = dfs_xattr_row_get(NULL, 0, change->tree->fs->store, change->inode.ino, name);
        if (len == -ENOENT)
            err = dfs_edit_put_xattr(change->new, change->inode.ino, name, NULL, 0);
        else if (len < 0)
            err = (int)len;
    }
    free(names.items);
    return err;
}

int dfs_metadata_replay(const struct dfs_inode_change *change, struct dfs_spans cookies)
{
    int err = dfs_spans_each_entry(cookies, change->base, &change->was, delete_if_gone, (void *)change);
    if (!err)
        err = dfs_spans_each_entry(cookies, change->tree, &change->inode, put_if_changed, (void *)change);
    if (!err && S_ISLNK(change->inode.mode))
        err = replay_target(change);
    if (!err && change->continues)
        err = delete_xattrs(change);
    return err ? err : put_xattrs(change);
}
