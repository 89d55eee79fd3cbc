#include "fs/fuse/control.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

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
            "the mount is in use; close its files and leave its folders (fuser -vm shows who is using them)");
    return err;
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
