#include "fs/log/beneath.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* To us, EBADMSG and ENODATA prove that bytes are lost. But ext4 and XFS answer EBADMSG when their own
 * records fail a checksum, and some network filesystems answer ENODATA to a timeout. So both become EIO. */
int dfs_name_error(void)
{
    if (errno == EDQUOT)
        return -ENOSPC;
    return errno == EBADMSG || errno == ENODATA ? -EIO : -errno;
}

/* A network filesystem may lose track of an open file and answer ENOENT. That does not prove that the file is
 * gone, which only opening its name again can tell, so it becomes ESTALE. */
int dfs_file_error(void)
{
    return errno == ENOENT ? -ESTALE : dfs_name_error();
}

bool dfs_is_unsupported(int error_number)
{
    return error_number == ENOTSUP || error_number == ENOSYS || error_number == EINVAL ||
           error_number == EPERM || error_number == EACCES || error_number == ENOLCK;
}

static int open_subfolder(int parent, const char *name, int flags)
{
    int fd = openat(parent, name, flags | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0 || errno != ENOTDIR)
        return fd >= 0 ? fd : dfs_name_error();
    struct stat st;
    if (fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW))
        return dfs_name_error();
    return S_ISLNK(st.st_mode) ? -ELOOP : -ENOTDIR;
}

int dfs_beneath_parent(const char **name, int top, const char *path)
{
    int fd = open_subfolder(top, ".", O_PATH);
    for (const char *slash; fd >= 0 && (slash = strchr(path, '/')); path = slash + 1) {
        char part[NAME_MAX + 1];
        snprintf(part, sizeof part, "%.*s", (int)(slash - path), path);
        int parent = fd;
        fd = open_subfolder(parent, part, O_PATH);
        close(parent);
    }
    *name = path;
    return fd;
}

int dfs_beneath_folder(int top, const char *path)
{
    int parent = dfs_beneath_parent(&path, top, path);
    if (parent < 0)
        return parent;
    int fd = open_subfolder(parent, path, O_RDONLY);
    close(parent);
    return fd;
}

/* We look at the name first, so as not to open a device or a FIFO. Someone may replace the file between that
 * look and the opening, so its type is checked again afterwards. O_NONBLOCK keeps such a FIFO from hanging
 * us, and has no effect on a regular file. */
static int open_regular(int parent, const char *name, int access)
{
    struct stat st;
    if (fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW))
        return dfs_name_error();
    if (!S_ISREG(st.st_mode))
        return S_ISLNK(st.st_mode) ? -ELOOP : -ENOENT;
    int fd = openat(parent, name, access | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return dfs_name_error();
    int err = fstat(fd, &st) ? dfs_file_error() : S_ISREG(st.st_mode) ? 0 : -ENOENT;
    if (err)
        close(fd);
    return err ? err : fd;
}

int dfs_beneath_file(int top, const char *path, int access)
{
    int parent = dfs_beneath_parent(&path, top, path);
    if (parent < 0)
        return parent == -ENOTDIR ? -ENOENT : parent;
    int fd = open_regular(parent, path, access);
    close(parent);
    return fd;
}

int dfs_beneath_stat(struct stat *st, int top, const char *path)
{
    int parent = dfs_beneath_parent(&path, top, path);
    if (parent < 0)
        return parent;
    int err = fstatat(parent, path, st, AT_SYMLINK_NOFOLLOW) ? dfs_name_error() : 0;
    close(parent);
    return err;
}
