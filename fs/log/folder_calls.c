#include "fs/log/folder_calls.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "fs/log/beneath.h"
#include "fs/log/sharing.h"
#include "kernels/bytes.h"

/* FAT keeps times in steps of two seconds. */
enum { MTIME_STEP_S = 2 };

struct dfs_handle {
    int fd;
    char path[]; /* The path by which it was opened. */
};

static struct dfs_folder *folder_of(struct dfs_storage *storage)
{
    return (struct dfs_folder *)storage;
}

/* Takes over `fd`, which may be an error instead. */
static int make_handle(struct dfs_handle **file, int fd, const char *path)
{
    if (fd < 0)
        return fd;
    struct dfs_handle *handle = malloc(sizeof *handle + strlen(path) + 1);
    if (!handle) {
        close(fd);
        return -ENOMEM;
    }
    handle->fd = fd;
    memcpy(handle->path, path, strlen(path) + 1);
    *file = handle;
    return 0;
}

static int parent_to_change(const char **name, struct dfs_storage *storage, const char *path)
{
    *name = path;
    return folder_of(storage)->writable ? dfs_beneath_parent(name, folder_of(storage)->fd, path) : -EROFS;
}

/* O_EXCL follows no link, and never opens a file that is linked from elsewhere. */
static int folder_create(struct dfs_storage *storage, struct dfs_handle **file, const char *path)
{
    const char *name;
    int parent = parent_to_change(&name, storage, path);
    if (parent < 0)
        return parent;
    int fd = openat(parent, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int err = fd < 0 ? dfs_name_error() : dfs_sharing_apply(fd, parent, folder_of(storage)->mode_limit);
    if (err && fd >= 0) {
        close(fd);
        unlinkat(parent, name, 0);
    }
    close(parent);
    return err ? err : make_handle(file, fd, path);
}

static int folder_open_file(struct dfs_storage *storage, struct dfs_handle **file, const char *path)
{
    return make_handle(file, dfs_beneath_file(folder_of(storage)->fd, path, O_RDONLY), path);
}

static void folder_close(struct dfs_storage *storage, struct dfs_handle *file)
{
    (void)storage;
    close(file->fd);
    free(file);
}

static int folder_append(struct dfs_storage *storage, struct dfs_handle *file, const void *data, size_t len)
{
    (void)storage;
    for (size_t done = 0; done < len;) {
        ssize_t count = TEMP_FAILURE_RETRY(write(file->fd, (const char *)data + done, len - done));
        if (count < 0)
            return dfs_file_error();
        done += count;
    }
    return 0;
}

static ssize_t folder_read(struct dfs_storage *storage, struct dfs_handle *file, void *out, size_t len,
                           uint64_t off)
{
    (void)storage;
    size_t done = 0;
    while (done < len) {
        ssize_t count = TEMP_FAILURE_RETRY(pread(file->fd, (char *)out + done, len - done, off + done));
        if (count < 0)
            return dfs_file_error();
        if (count == 0)
            break;
        done += count;
    }
    return done;
}

static int folder_size(struct dfs_storage *storage, struct dfs_handle *file, uint64_t *size)
{
    (void)storage;
    struct stat st;
    if (fstat(file->fd, &st))
        return dfs_file_error();
    *size = st.st_size;
    return 0;
}

static int folder_sync(struct dfs_storage *storage, struct dfs_handle *file)
{
    struct stat written, named;
    if (TEMP_FAILURE_RETRY(fdatasync(file->fd)) || fstat(file->fd, &written))
        return dfs_file_error();
    int err = dfs_beneath_stat(&named, folder_of(storage)->fd, file->path);
    if (err)
        return err == -ENOENT || err == -ENOTDIR || err == -ELOOP ? -ESTALE : err;
    return named.st_dev == written.st_dev && named.st_ino == written.st_ino ? 0 : -ESTALE;
}

static void folder_start_sync(struct dfs_storage *storage, struct dfs_handle *file, uint64_t off,
                              uint64_t len)
{
    (void)storage;
    sync_file_range(file->fd, off, len, SYNC_FILE_RANGE_WRITE);
}

static void folder_uncache(struct dfs_storage *storage, struct dfs_handle *file)
{
    (void)storage;
    posix_fadvise(file->fd, 0, 0, POSIX_FADV_DONTNEED);
}

/* If a link, a FIFO or a device has the name that the folder needs, it is removed first. It holds none of the
 * volume's bytes, so nothing is lost. */
static int make_folder(int parent, const char *name, mode_t mode_limit)
{
    struct stat st;
    if (fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
        unlinkat(parent, name, 0);
    if (mkdirat(parent, name, 0700))
        return dfs_name_error();
    int fd = dfs_beneath_folder(parent, name);
    int err = fd < 0 ? fd : dfs_sharing_apply(fd, parent, mode_limit);
    if (fd >= 0)
        close(fd);
    if (err)
        unlinkat(parent, name, AT_REMOVEDIR);
    return err;
}

static int folder_mkdir(struct dfs_storage *storage, const char *path)
{
    int parent = parent_to_change(&path, storage, path);
    if (parent < 0)
        return parent;
    int err = make_folder(parent, path, folder_of(storage)->mode_limit);
    close(parent);
    return err;
}

static int folder_sync_dir(struct dfs_storage *storage, const char *path)
{
    int fd = dfs_beneath_folder(folder_of(storage)->fd, path);
    if (fd < 0)
        return fd;
    int err = TEMP_FAILURE_RETRY(fsync(fd)) ? dfs_file_error() : 0;
    close(fd);
    /* A store that cannot sync a folder, as SMB cannot, leaves it to its server to make names durable. */
    return err == -EINVAL || err == -ENOTSUP || err == -ENOSYS ? 0 : err;
}

static int folder_list(struct dfs_storage *storage, const char *path, dfs_list_fn *visit, void *context)
{
    int fd = dfs_beneath_folder(folder_of(storage)->fd, path);
    if (fd < 0)
        return fd;
    DIR *dir = fdopendir(fd);
    if (!dir) {
        int err = dfs_file_error();
        close(fd);
        return err;
    }
    int err = 0;
    while (!err) {
        errno = 0;
        const struct dirent *entry = readdir(dir);
        if (!entry) {
            err = dfs_file_error();
            break;
        }
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            err = visit(context, entry->d_name);
    }
    closedir(dir);
    return err;
}

/* Some FUSE filesystems, exfat-fuse for one, silently set neither time unless they are given both. */
static int set_mtime(int parent, const char *name, const struct stat *st, time_t mtime)
{
    const struct timespec times[] = {st->st_atim, {.tv_sec = mtime}};
    return utimensat(parent, name, times, AT_SYMLINK_NOFOLLOW) == 0 || dfs_is_unsupported(errno)
               ? 0
               : dfs_name_error();
}

/* rsync and its kind take a file for unchanged if its size and the whole seconds of its mtime are the same.
 * A head keeps its size, and may be replaced several times in one second. So each replacement is dated after
 * the last, even if that is ahead of the clock. A store that cannot set times is left to its own. */
static int date_after(int parent, const char *name, const struct stat *replaced)
{
    struct stat st;
    if (fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW))
        return dfs_name_error();
    time_t earliest;
    if (__builtin_add_overflow(replaced->st_mtime, MTIME_STEP_S, &earliest) || st.st_mtime >= earliest)
        return 0;
    int err = set_mtime(parent, name, &st, earliest);
    struct stat dated;
    if (err || fstatat(parent, name, &dated, AT_SYMLINK_NOFOLLOW))
        return err ? err : dfs_name_error();
    /* If the replaced file already has the latest time that the filesystem can store, every later head would
     * get that same time. In that case, go back to the time that the clock gave. */
    return dated.st_mtime == replaced->st_mtime ? set_mtime(parent, name, &st, st.st_mtime) : 0;
}

static int replace_name(int from_parent, const char *from, int to_parent, const char *to)
{
    struct stat replaced;
    int err = fstatat(to_parent, to, &replaced, AT_SYMLINK_NOFOLLOW) ? dfs_name_error() : 0;
    err = !err ? date_after(from_parent, from, &replaced) : err == -ENOENT ? 0 : err;
    return err ? err : renameat(from_parent, from, to_parent, to) ? dfs_name_error() : 0;
}

static int folder_rename(struct dfs_storage *storage, const char *from, const char *to)
{
    int from_parent = parent_to_change(&from, storage, from);
    if (from_parent < 0)
        return from_parent;
    int to_parent = parent_to_change(&to, storage, to);
    int err = to_parent < 0 ? to_parent : replace_name(from_parent, from, to_parent, to);
    if (to_parent >= 0)
        close(to_parent);
    close(from_parent);
    return err;
}

static int folder_unlink(struct dfs_storage *storage, const char *path)
{
    int parent = parent_to_change(&path, storage, path);
    if (parent < 0)
        return parent;
    int err = unlinkat(parent, path, 0) ? dfs_name_error() : 0;
    if (err == -EISDIR && unlinkat(parent, path, AT_REMOVEDIR) == 0)
        err = 0;
    close(parent);
    return err;
}

static int folder_space(struct dfs_storage *storage, struct dfs_space *space)
{
    struct statvfs st;
    if (fstatvfs(folder_of(storage)->fd, &st))
        return dfs_file_error();
    *space = (struct dfs_space){.total = (uint64_t)st.f_blocks * st.f_frsize,
                                .free = (uint64_t)st.f_bavail * st.f_frsize};
    /* Root may use all the free blocks but those that ext4 keeps for itself: 2%, up to 16 MiB. */
    uint64_t unused = (uint64_t)st.f_bfree * st.f_frsize;
    uint64_t others = space->free + dfs_min(space->total / 50, UINT64_C(16) << 20);
    space->reserve = geteuid() == 0 && unused > others ? unused - others : 0;
    /* Some network filesystems report no size at all, which does not mean that they are full. */
    if (!space->total)
        space->total = space->free = UINT64_C(1) << 50;
    return 0;
}

static void folder_free(struct dfs_storage *storage)
{
    struct dfs_folder *folder = folder_of(storage);
    if (folder->lock_fd >= 0)
        close(folder->lock_fd);
    if (folder->copy_fd >= 0)
        close(folder->copy_fd);
    close(folder->fd);
    free(folder);
}

const struct dfs_storage_ops dfs_folder_calls = {
    .create = folder_create,
    .open = folder_open_file,
    .close = folder_close,
    .append = folder_append,
    .read = folder_read,
    .size = folder_size,
    .sync = folder_sync,
    .start_sync = folder_start_sync,
    .uncache = folder_uncache,
    .mkdir = folder_mkdir,
    .sync_dir = folder_sync_dir,
    .list = folder_list,
    .rename = folder_rename,
    .unlink = folder_unlink,
    .space = folder_space,
    .free = folder_free,
};
