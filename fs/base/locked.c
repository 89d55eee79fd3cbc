#include "fs/base/locked.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

int dfs_locked_fetch_mark(const char *mountpoint)
{
    struct statx st;
    return statx(AT_FDCWD, mountpoint, AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &st) ? -errno : 0;
}

/* Returns 1 if the open folder has the mark, 0 if it has not, or an error. */
static int has_mark(int fd)
{
    struct statx st;
    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_MODE | STATX_SIZE, &st))
        return -errno;
    return st.stx_mode == S_IFDIR && st.stx_size == DFS_LOCKED_SIZE;
}

/* The kernel shows the attributes in a user's mount to that user alone, and not even to root. */
static bool has_mark_for(int fd, uid_t uid, gid_t gid)
{
    pid_t pid = fork();
    if (pid == 0)
        _exit(setresgid(gid, gid, gid) || setresuid(uid, uid, uid) || has_mark(fd) != 1);
    int status;
    return pid > 0 && TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && status == 0;
}

bool dfs_locked_at(const char *mountpoint, uid_t uid, gid_t gid)
{
    int fd = open(mountpoint, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return false;
    int marked = has_mark(fd);
    if (marked == -EACCES && geteuid() == 0)
        marked = has_mark_for(fd, uid, gid);
    close(fd);
    return marked == 1;
}
