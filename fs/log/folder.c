#include "fs/log/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <xxhash.h>

#include "kernels/bytes.h"

enum { LOCK_WAIT_MS = 3000, LOCK_RETRY_MS = 5 };

struct folder {
    struct dfs_storage storage;
    int fd, lock_fd;
    bool writable;
};

struct dfs_handle {
    int fd;
    char path[64]; /* That it was created under. */
};

static struct folder *folder_of(struct dfs_storage *storage)
{
    return (struct folder *)storage;
}

static int result_of(int status)
{
    return status < 0 ? -errno : 0;
}

/* O_NONBLOCK keeps a FIFO that stands in a file's place from hanging us; it does nothing to a file. */
static int open_handle(struct dfs_handle **file, int dir, const char *path, int flags)
{
    struct dfs_handle *handle = malloc(sizeof *handle);
    if (!handle)
        return -ENOMEM;
    handle->fd = openat(dir, path, flags | O_CLOEXEC | O_NONBLOCK, 0600);
    if (handle->fd < 0) {
        int err = -errno;
        free(handle);
        return err;
    }
    *file = handle;
    return 0;
}

static int open_dir(struct dfs_storage *storage, const char *path)
{
    return openat(folder_of(storage)->fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* For making something in it. Returns a descriptor or an error, and points `name` at the path's last part. */
static int open_parent(const char **name, struct dfs_storage *storage, const char *path)
{
    const char *slash = strrchr(path, '/');
    char parent[PATH_MAX] = ".";
    *name = slash ? slash + 1 : path;
    if (!folder_of(storage)->writable)
        return -EROFS;
    if (slash)
        snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
    int fd = open_dir(storage, parent);
    return fd < 0 ? -errno : fd;
}

/* What root makes in a user's volume must not lock that user out. It goes to the owner of the very folder
 * that it is in, so a symlink in the volume gains nobody a file elsewhere. Returns false where the
 * filesystem has no owners, which does no harm. */
static bool hand_over(int fd, int parent)
{
    struct stat st;
    return geteuid() != 0 || (fstat(parent, &st) == 0 && fchown(fd, st.st_uid, st.st_gid) == 0);
}

static int folder_create(struct dfs_storage *storage, struct dfs_handle **file, const char *path)
{
    const char *name;
    int parent = open_parent(&name, storage, path);
    if (parent < 0)
        return parent;
    int err = open_handle(file, parent, name, O_RDWR | O_CREAT | O_EXCL);
    if (!err) {
        snprintf((*file)->path, sizeof(*file)->path, "%s", path);
        hand_over((*file)->fd, parent);
    }
    close(parent);
    return err;
}

static int folder_open_file(struct dfs_storage *storage, struct dfs_handle **file, const char *path)
{
    return open_handle(file, folder_of(storage)->fd, path, O_RDONLY);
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
            return errno == EDQUOT ? -ENOSPC : -errno;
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
            return -errno;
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
        return -errno;
    *size = st.st_size;
    return 0;
}

static int folder_sync(struct dfs_storage *storage, struct dfs_handle *file)
{
    struct stat written, named;
    if (fdatasync(file->fd) || fstat(file->fd, &written))
        return -errno;
    if (fstatat(folder_of(storage)->fd, file->path, &named, AT_SYMLINK_NOFOLLOW))
        return errno == ENOENT ? -ESTALE : -errno;
    return named.st_dev == written.st_dev && named.st_ino == written.st_ino ? 0 : -ESTALE;
}

static void folder_start_sync(struct dfs_storage *storage, struct dfs_handle *file, uint64_t off,
                              uint64_t len)
{
    (void)storage;
    sync_file_range(file->fd, off, len, SYNC_FILE_RANGE_WRITE);
}

static int folder_mkdir(struct dfs_storage *storage, const char *path)
{
    int parent = open_parent(&path, storage, path);
    if (parent < 0)
        return parent;
    int err = result_of(mkdirat(parent, path, 0700));
    int fd = err ? -1 : openat(parent, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0) {
        hand_over(fd, parent);
        close(fd);
    }
    close(parent);
    return err;
}

static int folder_sync_dir(struct dfs_storage *storage, const char *path)
{
    int fd = open_dir(storage, path);
    if (fd < 0)
        return -errno;
    int err = result_of(fsync(fd));
    close(fd);
    /* SMB answers EINVAL: its server makes names durable by itself. */
    return err == -EINVAL ? 0 : err;
}

static int folder_list(struct dfs_storage *storage, const char *path, dfs_list_fn *visit, void *context)
{
    int fd = open_dir(storage, path);
    if (fd < 0)
        return -errno;
    DIR *dir = fdopendir(fd);
    if (!dir) {
        close(fd);
        return -ENOMEM;
    }
    int err = 0;
    while (!err) {
        errno = 0;
        const struct dirent *entry = readdir(dir);
        if (!entry) {
            err = -errno;
            break;
        }
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            err = visit(context, entry->d_name);
    }
    closedir(dir);
    return err;
}

static int folder_rename(struct dfs_storage *storage, const char *from, const char *to)
{
    struct folder *folder = folder_of(storage);
    return folder->writable ? result_of(renameat(folder->fd, from, folder->fd, to)) : -EROFS;
}

static int folder_unlink(struct dfs_storage *storage, const char *path)
{
    struct folder *folder = folder_of(storage);
    return folder->writable ? result_of(unlinkat(folder->fd, path, 0)) : -EROFS;
}

static int folder_space(struct dfs_storage *storage, struct dfs_space *space)
{
    struct statvfs st;
    if (fstatvfs(folder_of(storage)->fd, &st))
        return -errno;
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
    struct folder *folder = folder_of(storage);
    if (folder->lock_fd >= 0)
        close(folder->lock_fd);
    close(folder->fd);
    free(folder);
}

static const struct dfs_storage_ops folder_ops = {
    .create = folder_create,
    .open = folder_open_file,
    .close = folder_close,
    .append = folder_append,
    .read = folder_read,
    .size = folder_size,
    .sync = folder_sync,
    .start_sync = folder_start_sync,
    .mkdir = folder_mkdir,
    .sync_dir = folder_sync_dir,
    .list = folder_list,
    .rename = folder_rename,
    .unlink = folder_unlink,
    .space = folder_space,
    .free = folder_free,
};

static int lock_patiently(int fd, bool exclusive)
{
    for (unsigned waited_ms = 0; flock(fd, (exclusive ? LOCK_EX : LOCK_SH) | LOCK_NB);
         waited_ms += LOCK_RETRY_MS) {
        if (errno != EWOULDBLOCK)
            return -errno;
        if (waited_ms >= LOCK_WAIT_MS)
            return -EBUSY;
        usleep(LOCK_RETRY_MS * 1000);
    }
    return 0;
}

/* The folder's lock holds on this machine whatever happens to the files in it. The lock file's reaches
 * other machines too, where the filesystem has such locks. */
static int lock_folder(struct folder *folder)
{
    int err = lock_patiently(folder->fd, folder->writable);
    if (err)
        return err;
    folder->lock_fd =
        openat(folder->fd, DFS_LOCK_FILE, (folder->writable ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NONBLOCK);
    return folder->lock_fd >= 0 && lock_patiently(folder->lock_fd, folder->writable) == -EBUSY ? -EBUSY : 0;
}

static uint64_t origin_of(struct dfs_storage *storage, const char *path)
{
    struct {
        char machine[32], host[HOST_NAME_MAX + 1], path[PATH_MAX];
    } origin = {0};
    /* A part that cannot be had stays zero. */
    dfs_storage_read_file(storage, origin.machine, sizeof origin.machine, "/etc/machine-id");
    gethostname(origin.host, sizeof origin.host - 1);
    char *real = realpath(path, NULL);
    snprintf(origin.path, sizeof origin.path, "%s", real ? real : path);
    free(real);
    return XXH3_64bits(&origin, sizeof origin);
}

int dfs_folder_open(struct dfs_storage **storage, const char *path, enum dfs_folder_access access,
                    struct dfs_error *error)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) {
        int err = -errno;
        return dfs_fail(error, err, "cannot open the folder: %s; check its path and permissions",
                        strerror(-err));
    }
    struct folder *folder = malloc(sizeof *folder);
    if (!folder) {
        close(fd);
        return dfs_fail(error, -ENOMEM, "out of memory");
    }
    *folder = (struct folder){{&folder_ops, 0}, fd, -1, access == DFS_FOLDER_WRITE};
    int err = access == DFS_FOLDER_PEEK ? 0 : lock_folder(folder);
    if (err) {
        folder_free(&folder->storage);
        if (err == -EBUSY)
            return dfs_fail(error, err, "the volume is already mounted or being checked; unmount it first");
        return dfs_fail(error, err, "cannot lock the volume: %s; keep it on a filesystem with flock",
                        strerror(-err));
    }
    folder->storage.origin = origin_of(&folder->storage, path);
    *storage = &folder->storage;
    return 0;
}
