/* Opening a volume's folder: its lock, and what is refused at the start. */
#include "fs/log/folder.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>
#include <xxhash.h>

#include "fs/log/beneath.h"
#include "fs/log/folder_calls.h"
#include "fs/log/readers.h"
#include "fs/log/segment.h"
#include "fs/log/sharing.h"
#include "kernels/bytes.h"

enum { LOCK_WAIT_MS = 3000, LOCK_RETRY_MS = 5 };

/* Returns -ENOLCK if the filesystem has no such lock. */
static int lock_patiently(int fd, bool exclusive)
{
    for (unsigned waited_ms = 0; flock(fd, (exclusive ? LOCK_EX : LOCK_SH) | LOCK_NB);
         waited_ms += LOCK_RETRY_MS) {
        if (errno != EWOULDBLOCK)
            return dfs_is_unsupported(errno) || errno == EBADF ? -ENOLCK : dfs_file_error();
        if (waited_ms >= LOCK_WAIT_MS)
            return -EBUSY;
        usleep(LOCK_RETRY_MS * 1000);
    }
    return 0;
}

/* A lock file that is gone, is a link, or is closed to this user gives no lock. */
static int lock_by_file(struct dfs_folder *folder)
{
    int fd = dfs_beneath_file(folder->fd, DFS_LOCK_FILE, folder->writable ? O_RDWR : O_RDONLY);
    if (fd < 0)
        return fd == -ENOENT || fd == -ELOOP || fd == -EROFS || dfs_is_unsupported(-fd) ? -ENOLCK : fd;
    folder->lock_fd = fd;
    int err = lock_patiently(fd, folder->exclusive);
    folder->file_locked = !err;
    return err;
}

/* We take two locks. The one on the folder itself holds on this machine, whatever happens to the files in it.
 * The one on the lock file reaches other machines too, if the filesystem supports that. A writer needs at
 * least one of them. A reader can harm nothing, so it is refused only if someone else holds a lock. */
static int lock_folder(struct dfs_folder *folder, struct dfs_error *error)
{
    int err = lock_patiently(folder->fd, folder->exclusive);
    folder->folder_locked = !err;
    if (!err || err == -ENOLCK) {
        int file_err = lock_by_file(folder);
        err = file_err == -ENOLCK ? err : file_err;
    }
    if (err == -EBUSY)
        return dfs_fail(error, err, "the volume is already mounted or being checked; unmount it first");
    if (!err || !folder->writable)
        return 0;
    if (err == -ENOLCK)
        return dfs_fail(error, err,
                        "cannot lock the volume, because its filesystem does not support flock; read it with "
                        "-o ro, or copy it to another filesystem");
    return dfs_fail(error, err, "cannot lock the volume: %s; check the disk, and try again", strerror(-err));
}

struct link_check {
    int top;
    struct dfs_error *error;
};

/* Refuses only a symbolic link. Any other trouble with the name is reported later, by whoever needs it. */
static int refuse_link(const struct link_check *check, const char *path)
{
    struct stat st;
    if (dfs_beneath_stat(&st, check->top, path) || !S_ISLNK(st.st_mode))
        return 0;
    return dfs_fail(check->error, -ELOOP,
                    "%s is a symbolic link, and dynafs follows no links inside a volume; if you made it, "
                    "move or bind-mount its target in its place, or else remove it",
                    path);
}

static int refuse_data_link(void *check, const char *name)
{
    char path[sizeof "data/" + NAME_MAX];
    snprintf(path, sizeof path, "data/%s", name);
    return dfs_segment_is_subfolder(name) ? refuse_link(check, path) : 0;
}

/* No storage call follows a link, so a link in place of one of these names would fail later with a bare error
 * number. Refusing it here lets us explain the cause. */
static int refuse_links(struct dfs_folder *folder, struct dfs_error *error)
{
    static const char *const vital[] = {"header", "header.bak", "head", "head.bak", "meta", "data"};
    struct link_check check = {folder->fd, error};
    for (size_t i = 0; i < DFS_COUNT(vital); i++) {
        if (refuse_link(&check, vital[i]))
            return -ELOOP;
    }
    return dfs_folder_calls.list(&folder->storage, "data", refuse_data_link, &check) == -ELOOP ? -ELOOP : 0;
}

static uint64_t origin_of(const char *path)
{
    struct {
        char machine[32], host[HOST_NAME_MAX + 1], path[PATH_MAX];
    } origin = {0};
    /* A part that cannot be had stays zero. */
    FILE *file = fopen("/etc/machine-id", "re");
    if (file) {
        if (!fread(origin.machine, 1, sizeof origin.machine, file))
            memset(origin.machine, 0, sizeof origin.machine);
        fclose(file);
    }
    gethostname(origin.host, sizeof origin.host - 1);
    char *real = realpath(path, NULL);
    snprintf(origin.path, sizeof origin.path, "%s", real ? real : path);
    free(real);
    return XXH3_64bits(&origin, sizeof origin);
}

static int cannot_open(int err, struct dfs_error *error)
{
    return dfs_fail(error, err, "cannot open the folder: %s; check its path and permissions", strerror(-err));
}

static int prepare(struct dfs_folder *folder, struct dfs_error *error)
{
    int err = lock_folder(folder, error);
    /* A reader that cannot mark still shares the lock, and a copy that finds no mark then deletes nothing. */
    if (!err && !folder->writable)
        dfs_readers_mark(&folder->storage, DFS_ANY_GENERATION);
    if (!err)
        err = refuse_links(folder, error);
    if (!err && folder->writable && (err = dfs_sharing_limit(&folder->mode_limit, folder->fd)))
        return cannot_open(err, error);
    return err;
}

int dfs_folder_open(struct dfs_storage **storage, const char *path, enum dfs_folder_access access,
                    struct dfs_error *error)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return cannot_open(dfs_name_error(), error);
    struct dfs_folder *folder = malloc(sizeof *folder);
    if (!folder) {
        close(fd);
        return dfs_fail(error, -ENOMEM, "out of memory");
    }
    *folder = (struct dfs_folder){.storage = {&dfs_folder_calls, origin_of(path)},
                                  .fd = fd,
                                  .lock_fd = -1,
                                  .copy_fd = -1,
                                  .writable = access == DFS_FOLDER_WRITE || access == DFS_FOLDER_RECEIVE,
                                  .exclusive = access == DFS_FOLDER_WRITE};
    int err = access == DFS_FOLDER_PEEK ? 0 : prepare(folder, error);
    if (err)
        dfs_folder_calls.free(&folder->storage);
    else
        *storage = &folder->storage;
    return err;
}

/* Only a missing feature is an error here. A disk that is full or failing says nothing about features, and
 * the user must still be able to mount the volume in order to delete files. */
static int try_file(struct dfs_storage *storage, struct dfs_handle *file, struct dfs_error *error)
{
    static const char text[] = "dynafs";
    char copy[sizeof text];
    if (storage->ops->append(storage, file, text, sizeof text))
        return 0;
    int err = storage->ops->sync(storage, file);
    if (err == -ESTALE || dfs_is_unsupported(-err))
        return dfs_fail(error, -ENOTSUP,
                        "the volume's filesystem cannot sync a file under its name (%s); use -o ro, or keep "
                        "the volume elsewhere",
                        strerror(-err));
    if (err)
        return 0;
    storage->ops->uncache(storage, file);
    ssize_t got = storage->ops->read(storage, file, copy, sizeof copy, 0);
    if (got == sizeof text && memcmp(copy, text, sizeof text) == 0)
        return 0;
    return dfs_fail(error, -ENOTSUP,
                    "the volume's filesystem cannot read a file that is open for writing (%s); give rclone "
                    "mount --vfs-cache-mode writes, use -o ro, or keep the volume elsewhere",
                    got < 0 ? strerror((int)-got) : "it returned the wrong bytes");
}

int dfs_folder_probe(struct dfs_storage *storage, struct dfs_error *error)
{
    struct dfs_handle *file;
    if (dfs_storage_remove(storage, DFS_PROBE_FILE) || storage->ops->create(storage, &file, DFS_PROBE_FILE))
        return 0;
    int err = try_file(storage, file, error);
    storage->ops->close(storage, file);
    dfs_storage_remove(storage, DFS_PROBE_FILE);
    return err;
}
