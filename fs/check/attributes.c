#include "fs/check/attributes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "fs/tree/acl.h"
#include "fs/tree/tree.h"

static int set_xattr(int fd, const char *name, const char *key, const void *value, size_t len)
{
    if (!name)
        return fsetxattr(fd, key, value, len, 0);
    char path[DFS_NAME_MAX + 32];
    snprintf(path, sizeof path, "/proc/self/fd/%d/%s", fd, name);
    return lsetxattr(path, key, value, len, 0);
}

/* An ACL changes the mode, and may take away the write permission that the others need. So it comes last. */
static int copy_xattrs(int *refusal, uint32_t *mode, int fd, const char *name, struct dfs_store *store,
                       uint64_t ino)
{
    struct dfs_array keys = {0};
    uint8_t *value = malloc(DFS_XATTR_MAX);
    int err = value ? dfs_xattr_row_names(&keys, store, ino) : -ENOMEM;
    for (int acl_turn = 0; acl_turn < 2; acl_turn++) {
        for (size_t at = 0; !err && at < keys.count; at += strlen((char *)keys.items + at) + 1) {
            const char *key = (char *)keys.items + at;
            if ((strcmp(key, DFS_ACL_ACCESS) == 0) != acl_turn)
                continue;
            ssize_t len = dfs_xattr_row_get(value, DFS_XATTR_MAX, store, ino, key);
            err = len < 0 ? (int)len : 0;
            if (err || set_xattr(fd, name, key, value, len) == 0)
                continue;
            *refusal = -errno;
            /* Beside an ACL the group bits are its mask, which may be more than the group itself had. */
            *mode &= acl_turn ? ~(uint32_t)S_IRWXG : UINT32_MAX;
        }
    }
    free(keys.items);
    free(value);
    return err;
}

int dfs_attributes_apply(int errs[DFS_RESTORED_KINDS], int fd, const char *name, struct dfs_store *store,
                         const struct dfs_inode *inode)
{
    memset(errs, 0, DFS_RESTORED_KINDS * sizeof *errs);
    uint32_t mode = inode->mode & ALLPERMS;
    /* The owner comes first, since changing it clears capabilities and the setuid bit. */
    if (name ? fchownat(fd, name, inode->uid, inode->gid, AT_SYMLINK_NOFOLLOW)
             : fchown(fd, inode->uid, inode->gid)) {
        errs[DFS_RESTORED_OWNER] = -errno;
        mode &= ~(uint32_t)(S_ISUID | S_ISGID); /* They would lend the rights of whoever extracts. */
    }
    int err =
        inode->has_xattrs ? copy_xattrs(&errs[DFS_RESTORED_XATTRS], &mode, fd, name, store, inode->ino) : 0;
    if (!S_ISLNK(inode->mode) && (name ? fchmodat(fd, name, mode, AT_SYMLINK_NOFOLLOW) : fchmod(fd, mode)))
        errs[DFS_RESTORED_MODE] = -errno;
    const struct timespec times[] = {inode->atime, inode->mtime};
    if (name ? utimensat(fd, name, times, AT_SYMLINK_NOFOLLOW) : futimens(fd, times))
        errs[DFS_RESTORED_TIMES] = -errno;
    return err;
}
