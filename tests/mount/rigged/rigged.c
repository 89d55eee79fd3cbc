/* Stands between dynafs and the system. While a file of one of these names is in the folder $RIGGED:
 *
 *   full       writing to a file fails with ENOSPC     broken     it fails with EIO
 *   slow       it takes a millisecond longer           unsyncable syncing a file fails with EIO
 *   hold-sync  syncing a file waits                    hold-open  opening the volume waits
 *   doomed     the next sync of a file also makes the volume fail for good
 *   slept      the machine seems to have been suspended for a day
 *
 * Whatever waits first makes the file "held". */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/volume/volume.h"

__typeof__(write) __real_write, __wrap_write;
__typeof__(fdatasync) __real_fdatasync, __wrap_fdatasync;
__typeof__(clock_gettime) __real_clock_gettime, __wrap_clock_gettime;
__typeof__(dfs_volume_open) __real_dfs_volume_open, __wrap_dfs_volume_open;

static struct dfs_health *_Atomic health;

static bool touch(const char *name, int flags)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", getenv("RIGGED"), name);
    int fd = open(path, O_RDONLY | O_CLOEXEC | flags, 0644);
    return fd >= 0 && close(fd) == 0;
}

static bool is_set(const char *name)
{
    return touch(name, 0);
}

static void hold_while(const char *name)
{
    if (is_set(name))
        touch("held", O_CREAT);
    while (is_set(name))
        usleep(1000);
}

static int fail_with(int error)
{
    errno = error;
    return -1;
}

ssize_t __wrap_write(int fd, const void *data, size_t len)
{
    struct stat st;
    if (fd > STDERR_FILENO && fstat(fd, &st) == 0 && S_ISREG(st.st_mode)) {
        if (is_set("full"))
            return fail_with(ENOSPC);
        if (is_set("broken"))
            return fail_with(EIO);
        if (is_set("slow"))
            usleep(1000);
    }
    return __real_write(fd, data, len);
}

int __wrap_fdatasync(int fd)
{
    hold_while("hold-sync");
    if (health && is_set("doomed"))
        dfs_health_report(health, DFS_FAILED, "the test has doomed it");
    return is_set("unsyncable") ? fail_with(EIO) : __real_fdatasync(fd);
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = __real_clock_gettime(clock, now);
    if (clock == CLOCK_BOOTTIME && is_set("slept"))
        now->tv_sec += 24 * 3600L;
    return result;
}

int __wrap_dfs_volume_open(struct dfs_volume **out, struct dfs_storage *storage,
                           const struct dfs_identity *identity, const struct dfs_volume_options *options,
                           struct dfs_error *error)
{
    hold_while("hold-open");
    int err = __real_dfs_volume_open(out, storage, identity, options, error);
    if (!err)
        health = &dfs_volume_fs(*out)->health;
    return err;
}
