#include "fs/tree/acl.h"

#include <errno.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "fs/tree/tree.h"

enum {
    HEAD_LEN = sizeof(struct posix_acl_xattr_header),
    ENTRY_LEN = sizeof(struct posix_acl_xattr_entry),
    PERMISSIONS_OFF = offsetof(struct posix_acl_xattr_entry, e_perm),
    CLASSES = 3,
};

/* Finds the bytes that hold the permissions of others, the group class and the owner, in the mode's order.
 * The mask stands for the group class if there is one. Returns what dfs_acl_to_mode() does. */
static int find_classes(size_t offs[CLASSES], const uint8_t *acl, size_t len)
{
    if (len < HEAD_LEN || (len - HEAD_LEN) % ENTRY_LEN || dfs_load32(acl) != POSIX_ACL_XATTR_VERSION)
        return -EINVAL;
    offs[0] = offs[1] = offs[2] = 0;
    for (size_t off = HEAD_LEN; off < len; off += ENTRY_LEN) {
        uint32_t tag = dfs_load32(acl + off) & UINT16_MAX;
        if (tag == ACL_OTHER)
            offs[0] = off + PERMISSIONS_OFF;
        else if (tag == ACL_MASK || (tag == ACL_GROUP_OBJ && !offs[1]))
            offs[1] = off + PERMISSIONS_OFF;
        else if (tag == ACL_USER_OBJ)
            offs[2] = off + PERMISSIONS_OFF;
    }
    return offs[0] && offs[1] && offs[2] ? len > HEAD_LEN + CLASSES * ENTRY_LEN : -EINVAL;
}

int dfs_acl_to_mode(uint32_t *mode, const void *acl, size_t len)
{
    size_t offs[CLASSES];
    int extended = find_classes(offs, acl, len);
    if (extended < 0)
        return extended;
    *mode &= ~(uint32_t)ACCESSPERMS;
    for (unsigned i = 0; i < CLASSES; i++)
        *mode |= (((const uint8_t *)acl)[offs[i]] & S_IRWXO) << 3 * i;
    return extended;
}

static int store_with_mode(struct dfs_store *store, const struct dfs_inode *inode, uint8_t *acl, size_t len)
{
    size_t offs[CLASSES];
    if (find_classes(offs, acl, len) < 0)
        return -EIO;
    for (unsigned i = 0; i < CLASSES; i++)
        acl[offs[i]] = inode->mode >> 3 * i & S_IRWXO;
    return dfs_xattr_row_put(store, inode->ino, DFS_ACL_ACCESS, acl, len);
}

/* Returns the length, or 0 if the inode has no such ACL. Free `*acl` either way. */
static ssize_t load(uint8_t **acl, struct dfs_store *store, const struct dfs_inode *inode, const char *name)
{
    *acl = inode->has_xattrs ? malloc(DFS_XATTR_MAX) : NULL;
    if (!*acl)
        return inode->has_xattrs ? -ENOMEM : 0;
    ssize_t len = dfs_xattr_row_get(*acl, DFS_XATTR_MAX, store, inode->ino, name);
    return len == -ENOENT ? 0 : len > DFS_XATTR_MAX ? -EIO : len;
}

int dfs_acl_follow_mode(struct dfs_store *store, const struct dfs_inode *inode)
{
    uint8_t *acl;
    ssize_t len = load(&acl, store, inode, DFS_ACL_ACCESS);
    int err = len > 0 ? store_with_mode(store, inode, acl, len) : (int)len;
    free(acl);
    return err;
}

static int inherit(struct dfs_store *store, struct dfs_inode *inode, uint8_t *acl, size_t len)
{
    uint32_t allowed = UINT32_MAX;
    int extended = dfs_acl_to_mode(&allowed, acl, len);
    if (extended < 0)
        return -EIO;
    inode->mode &= allowed;
    inode->has_xattrs = extended || S_ISDIR(inode->mode);
    int err = S_ISDIR(inode->mode) ? dfs_xattr_row_put(store, inode->ino, DFS_ACL_DEFAULT, acl, len) : 0;
    return err || !extended ? err : store_with_mode(store, inode, acl, len);
}

int dfs_acl_inherit(struct dfs_store *store, struct dfs_inode *inode, const struct dfs_inode *dir,
                    uint32_t umask)
{
    uint8_t *acl;
    ssize_t len = load(&acl, store, dir, DFS_ACL_DEFAULT);
    if (!len)
        inode->mode &= ~(umask & ACCESSPERMS);
    int err = len > 0 ? inherit(store, inode, acl, len) : (int)len;
    free(acl);
    return err;
}
