/* Extended attributes. */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "fs/tree/acl.h"
#include "fs/tree/names.h"

static bool has_prefix(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

static bool is_acl(const char *name)
{
    return strcmp(name, DFS_ACL_ACCESS) == 0 || strcmp(name, DFS_ACL_DEFAULT) == 0;
}

static int check_name(const char *name)
{
    static const char *const namespaces[] = {"user.", "trusted.", "security."};
    if (strlen(name) > DFS_NAME_MAX)
        return -ERANGE;
    for (size_t i = 0; i < DFS_COUNT(namespaces); i++) {
        if (has_prefix(name, namespaces[i]))
            return name[strlen(namespaces[i])] ? 0 : -EINVAL;
    }
    return is_acl(name) ? 0 : -EOPNOTSUPP;
}

static int find_node(struct dfs_node **node, struct dfs_fs *fs, uint64_t ino, const char *name)
{
    int err = check_name(name);
    return err ? err : dfs_node_get(node, fs, ino);
}

static ssize_t fetch(void *value, size_t capacity, struct dfs_fs *fs, const struct dfs_node *node,
                     const char *name)
{
    ssize_t len = node->inode.has_xattrs
                      ? dfs_xattr_row_get(value, capacity, fs->store, node->inode.ino, name)
                      : -ENOENT;
    return len == -ENOENT ? -ENODATA : len;
}

static ssize_t fit(ssize_t len, size_t capacity)
{
    return len > 0 && capacity && (size_t)len > capacity ? -ERANGE : len;
}

ssize_t dfs_xattr_get(void *value, size_t capacity, struct dfs_fs *fs, uint64_t ino, const char *name)
{
    struct dfs_node *node;
    int err = dfs_fs_enter(fs, DFS_TO_READ);
    if (!err)
        err = find_node(&node, fs, ino, name);
    return fit(dfs_fs_leave(fs, err ? err : (int)fetch(value, capacity, fs, node, name)), capacity);
}

ssize_t dfs_xattr_list(char *names, size_t capacity, struct dfs_fs *fs, uint64_t ino, bool with_trusted)
{
    struct dfs_node *node;
    struct dfs_array all = {0};
    int err = dfs_fs_enter(fs, DFS_TO_READ);
    if (!err)
        err = dfs_node_get(&node, fs, ino);
    if (!err && node->inode.has_xattrs)
        err = dfs_xattr_row_names(&all, fs->store, ino);
    err = dfs_fs_leave(fs, err);

    size_t len = 0;
    for (size_t at = 0, step; !err && at < all.count; at += step) {
        const char *name = (const char *)all.items + at;
        step = strlen(name) + 1;
        if (!with_trusted && has_prefix(name, "trusted."))
            continue;
        if (len + step <= capacity)
            memcpy(names + len, name, step);
        len += step;
    }
    free(all.items);
    return err ? err : fit(len, capacity);
}

/* A list that is longer than the kernel passes on would hide every name in it. */
static int check_list_room(struct dfs_fs *fs, const struct dfs_node *node, const char *name)
{
    ssize_t len = node->inode.has_xattrs ? dfs_xattr_row_names_len(fs->store, node->inode.ino) : 0;
    return len < 0 ? (int)len : len + strlen(name) + 1 > DFS_XATTR_MAX ? -ENOSPC : 0;
}

/* Returns whether the attribute needs storing: an access ACL that the mode can express does not. */
static int apply_acl(struct dfs_inode *inode, const char *name, const void *value, size_t len, int flags)
{
    uint32_t mode = inode->mode;
    int extended = dfs_acl_to_mode(&mode, value, len);
    if (extended < 0 || S_ISLNK(mode))
        return extended < 0 ? extended : -EOPNOTSUPP;
    if (strcmp(name, DFS_ACL_DEFAULT) == 0)
        return S_ISDIR(mode) ? 1 : -EACCES;
    inode->mode = flags & DFS_XATTR_DROP_SETGID ? mode & ~(uint32_t)S_ISGID : mode;
    return extended;
}

static int set(struct dfs_fs *fs, uint64_t ino, const char *name, const void *value, size_t len, int flags)
{
    struct dfs_node *node;
    int err = find_node(&node, fs, ino, name);
    if (err)
        return err;
    ssize_t old_len = fetch(NULL, 0, fs, node, name);
    if (old_len == -ENODATA)
        err = flags & XATTR_REPLACE ? -ENODATA : check_list_room(fs, node, name);
    else
        err = old_len < 0 ? (int)old_len : flags & XATTR_CREATE ? -EEXIST : 0;
    if (err)
        return err;
    struct dfs_inode next = node->inode;
    int keep = is_acl(name) ? apply_acl(&next, name, value, len, flags) : 1;
    if (keep < 0)
        return keep;
    err = keep ? dfs_xattr_row_put(fs->store, ino, name, value, len)
               : dfs_xattr_row_delete(fs->store, ino, name);
    if (err)
        return err;
    next.has_xattrs |= keep;
    node->inode = next;
    dfs_node_stamp(fs, node);
    return 0;
}

int dfs_xattr_set(struct dfs_fs *fs, uint64_t ino, const char *name, const void *value, size_t len, int flags)
{
    if (len > DFS_XATTR_MAX)
        return -E2BIG;
    int err = dfs_fs_enter(fs, DFS_TO_GROW);
    return dfs_fs_leave(fs, err ? err : set(fs, ino, name, value, len, flags));
}

static int drop(struct dfs_fs *fs, uint64_t ino, const char *name)
{
    struct dfs_node *node;
    int err = find_node(&node, fs, ino, name);
    if (err)
        return err;
    ssize_t len = fetch(NULL, 0, fs, node, name);
    if (len < 0)
        return len == -ENODATA && is_acl(name) ? 0 : (int)len;
    err = dfs_xattr_row_delete(fs->store, ino, name);
    if (!err)
        dfs_node_stamp(fs, node);
    return err;
}

int dfs_xattr_remove(struct dfs_fs *fs, uint64_t ino, const char *name)
{
    int err = dfs_fs_enter(fs, DFS_TO_FREE);
    if (!err)
        err = dfs_fs_check_deletion(fs, 0);
    return dfs_fs_leave(fs, err ? err : drop(fs, ino, name));
}
