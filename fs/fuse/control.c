#include "fs/fuse/control.h"

#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "fs/base/clock.h"
#include "fs/base/text.h"

enum { WRITE_BACK_WAIT_S = 60 };

/* realpath() would ask the mount whether a path that ends in a slash is a directory, which a dead one cannot
 * say. */
int dfs_control_resolve(char resolved[static PATH_MAX], const char *path)
{
    int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t len = readlink(link, resolved, PATH_MAX - 1);
    int err = len < 0 ? -errno : 0;
    close(fd);
    resolved[err ? 0 : len] = '\0';
    return err;
}

dev_t dfs_control_device(const char *path)
{
    struct statx st;
    if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT, 0, &st))
        return 0;
    return makedev(st.stx_dev_major, st.stx_dev_minor);
}

struct mounts {
    FILE *table;
    struct mntent entry;
    char line[9 * PATH_MAX]; /* Two paths, in which any byte may be four. */
};

static bool open_mounts(struct mounts *mounts)
{
    mounts->table = setmntent("/proc/self/mounts", "re");
    return mounts->table != NULL;
}

static const struct mntent *next_mount(struct mounts *mounts)
{
    return getmntent_r(mounts->table, &mounts->entry, mounts->line, sizeof mounts->line);
}

static bool is_dynafs(const struct mntent *entry)
{
    return strcmp(entry->mnt_type, "fuse.dynafs") == 0;
}

int dfs_control_find(char source[static PATH_MAX], const char *mountpoint, struct dfs_error *error)
{
    struct mounts mounts;
    if (!open_mounts(&mounts))
        return dfs_fail(error, -EIO, "cannot read /proc/self/mounts: %s; mount /proc", strerror(errno));
    bool ours = false;
    for (const struct mntent *entry; (entry = next_mount(&mounts));) {
        if (strcmp(entry->mnt_dir, mountpoint) != 0)
            continue;
        ours = is_dynafs(entry);
        snprintf(source, PATH_MAX, "%s", entry->mnt_fsname);
    }
    endmntent(mounts.table);
    return ours ? 0
                : dfs_fail(error, -EINVAL,
                           "no dynafs volume is mounted here; findmnt -t fuse.dynafs lists them");
}

bool dfs_control_locate(char mountpoint[static PATH_MAX], const char *source, dev_t device)
{
    struct mounts mounts;
    if (!open_mounts(&mounts))
        return false;
    bool found = false;
    for (const struct mntent *entry; !found && (entry = next_mount(&mounts));) {
        found = is_dynafs(entry) && strcmp(entry->mnt_fsname, source) == 0 &&
                (!device || dfs_control_device(entry->mnt_dir) == device);
        if (found)
            snprintf(mountpoint, PATH_MAX, "%s", entry->mnt_dir);
    }
    endmntent(mounts.table);
    return found;
}

int dfs_control_check_alive(const char *mountpoint, struct dfs_error *error)
{
    struct statfs st;
    if (statfs(mountpoint, &st) == 0 || (errno != ENOTCONN && errno != ECONNABORTED))
        return 0;
    char source[PATH_MAX], quoted[sizeof error->text / 2] = "";
    FILE *out = fmemopen(quoted, sizeof quoted - 1, "w");
    if (out) {
        dfs_text_print_quoted(out, mountpoint);
        fclose(out);
    }
    return dfs_fail(
        error, -ENOTCONN, "the mount here is dead, since its daemon is gone; clear it with: %s %s",
        dfs_control_find(source, mountpoint, NULL) ? "fusermount3 -u" : "dynafs --unmount", quoted);
}

/* Its one line of complaint, if any, becomes ours. */
static int run_fusermount(const char *mountpoint, bool lazy, struct dfs_error *error)
{
    int pipe_fds[2];
    if (pipe2(pipe_fds, O_CLOEXEC))
        return dfs_fail(error, -EIO, "cannot run fusermount3: %s", strerror(errno));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, pipe_fds[1], STDERR_FILENO);
    char *const argv[] = {"fusermount3", lazy ? "-uz" : "-u", "--", (char *)mountpoint, NULL};
    pid_t pid;
    int failure = posix_spawnp(&pid, argv[0], &actions, NULL, argv, environ), status = 1;
    posix_spawn_file_actions_destroy(&actions);
    close(pipe_fds[1]);
    if (!failure)
        waitpid(pid, &status, 0);
    char said[512] = "";
    ssize_t len = read(pipe_fds[0], said, sizeof said - 1);
    close(pipe_fds[0]);
    if (failure)
        return dfs_fail(error, -failure, "cannot run fusermount3: %s; install the fuse3 package",
                        strerror(failure));
    if (len > 0 && strstr(said, strerror(EBUSY)))
        return -EBUSY;
    said[strcspn(said, "\n")] = '\0';
    return status ? dfs_fail(error, -EPERM, "%s; unmount as root or as the user who mounted it", said) : 0;
}

int dfs_control_detach(const char *mountpoint, bool lazy, struct dfs_error *error)
{
    int err = umount2(mountpoint, UMOUNT_NOFOLLOW | (lazy ? MNT_DETACH : 0)) ? -errno : 0;
    if (err == -EPERM)
        err = run_fusermount(mountpoint, lazy, error);
    else if (err)
        dfs_error_set(error, "cannot unmount: %s", strerror(-err));
    if (err == -EBUSY)
        dfs_error_set(
            error,
            "the mount is in use; close its files and leave its folders (fuser -vm shows who holds them)");
    return err;
}

/* Before Linux 6.16, syncfs() and munmap() only queue their writes, and an unmount throws away those that the
 * daemon has not read yet. The kernel passes on the next of them as each is answered, and requests are read
 * in order. So none is left once two questions in a row find the same number answered and none under way. */
static int await_mapped_writes(const char *mountpoint)
{
    uint64_t deadline = dfs_now_ns() + WRITE_BACK_WAIT_S * DFS_SECOND;
    char before[32] = "";
    while (dfs_now_ns() < deadline) {
        char now[sizeof before] = "";
        if (getxattr(mountpoint, DFS_MAPPED_XATTR, now, sizeof now - 1) < 0 && errno != EAGAIN)
            return -errno;
        if (*now && strcmp(now, before) == 0)
            return 0;
        if (!*now)
            usleep(1000);
        memcpy(before, now, sizeof now);
    }
    return -EBUSY;
}

int dfs_control_write_back(const char *mountpoint)
{
    /* Root may be unable to open a user's mount. That only leaves out files that are still mapped. */
    int fd = open(mountpoint, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        syncfs(fd);
        close(fd);
    }
    return await_mapped_writes(mountpoint);
}

/* A thread that waits on its own daemon cannot be killed once the others are, and keeps the device open for
 * good. So the child holds none of the daemon's descriptors. */
int dfs_control_in_child(int (*action)(const char *mountpoint), const char *mountpoint)
{
    pid_t pid = fork();
    if (pid == 0) {
        closefrom(STDERR_FILENO + 1);
        _exit(-action(mountpoint));
    }
    int status;
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        return -errno;
    return WIFEXITED(status) ? -WEXITSTATUS(status) : -EINTR;
}
