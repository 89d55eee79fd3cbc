#include "fs/log/sharing.h"

#include <errno.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "fs/log/beneath.h"

int dfs_sharing_limit(mode_t *limit, int top)
{
    struct stat st;
    int err = dfs_beneath_stat(&st, top, "header");
    if (err ? err == -ENOENT : !S_ISREG(st.st_mode))
        err = dfs_beneath_stat(&st, top, "header.bak");
    if (err && err != -ENOENT)
        return err;
    mode_t readers = err || !S_ISREG(st.st_mode) ? S_IRGRP : st.st_mode;
    *limit = S_IRWXU | (readers & S_IRGRP ? S_IRWXG : 0) | (readers & S_IROTH ? S_IRWXO : 0);
    return 0;
}

/* In a folder with an ACL, the group's bits are only the ACL's mask. Unless the folder also has a default
 * ACL, a new file would grant them to the whole group. Returns 1 if so, or else 0 or an error. */
static int would_widen_acl(int parent)
{
    int folder = dfs_beneath_folder(parent, ".");
    if (folder < 0)
        return folder;
    int result = 0;
    if (fgetxattr(folder, "system.posix_acl_access", NULL, 0) > 0)
        result = fgetxattr(folder, "system.posix_acl_default", NULL, 0) <= 0;
    else if (errno != ENODATA && !dfs_is_unsupported(errno))
        result = dfs_file_error();
    close(folder);
    return result;
}

int dfs_sharing_apply(int fd, int parent, mode_t limit)
{
    struct stat folder, made;
    if (fstat(parent, &folder) || fstat(fd, &made))
        return dfs_file_error();
    mode_t mode = (folder.st_mode & limit) | S_IRWXU;
    mode = S_ISDIR(made.st_mode) ? mode | (folder.st_mode & S_ISGID) : mode & DEFFILEMODE;

    /* What root makes in a user's volume must not lock that user out. */
    uid_t owner = geteuid() == 0 ? folder.st_uid : made.st_uid;
    gid_t group = geteuid() == 0 || (mode & S_IRWXG) ? folder.st_gid : made.st_gid;
    if ((owner != made.st_uid || group != made.st_gid) && fchown(fd, owner, group)) {
        if (!dfs_is_unsupported(errno))
            return dfs_file_error();
        if (group != made.st_gid)
            mode &= ~S_IRWXG;
    }
    int widens = mode & S_IRWXG ? would_widen_acl(parent) : 0;
    if (widens < 0)
        return widens;
    if (widens)
        mode &= ~S_IRWXG;
    return mode == (made.st_mode & ALLPERMS) || fchmod(fd, mode) == 0 || dfs_is_unsupported(errno)
               ? 0
               : dfs_file_error();
}
