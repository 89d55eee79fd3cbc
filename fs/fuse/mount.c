/* The life of a mount: from mounting, through signals and idleness, to the end of the connection. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fs/base/clock.h"
#include "fs/fuse/control.h"
#include "fs/fuse/daemon.h"

static sigset_t ending_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    return signals;
}

void dfs_mount_block_signals(void)
{
    sigset_t signals = ending_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

static void log_from_libfuse(enum fuse_log_level level, const char *format, va_list args)
    __attribute__((format(printf, 2, 0)));

static void log_from_libfuse(enum fuse_log_level level, const char *format, va_list args)
{
    char line[1024];
    vsnprintf(line, sizeof line, format, args);
    line[strcspn(line, "\n")] = '\0';
    dfs_log((int)level, "%s", line);
}

static int mount_session(struct dfs_daemon *daemon, struct dfs_error *error)
{
    struct fuse_lowlevel_ops ops = {0};
    dfs_add_init_handler(&ops);
    dfs_add_name_handlers(&ops);
    dfs_add_data_handlers(&ops);
    dfs_add_attr_handlers(&ops);
    char *argv[] = {"dynafs", "-o",
                    dfs_mount_options_for_fuse(&daemon->request->options, daemon->request->source), NULL};
    struct fuse_args args = FUSE_ARGS_INIT(3, argv);
    fuse_set_log_func(log_from_libfuse);
    daemon->session = argv[2] ? fuse_session_new(&args, &ops, sizeof ops, daemon) : NULL;
    fuse_opt_free_args(&args);
    free(argv[2]);
    if (!daemon->session)
        return dfs_fail(error, -EINVAL, "libfuse refused the mount options; see dynafs(1)");
    if (fuse_session_mount(daemon->session, daemon->request->mountpoint))
        return dfs_fail(error, -EPERM,
                        "cannot mount; you need write access to the mount point, the fuse3 package, "
                        "and for allow_other, user_allow_other in /etc/fuse.conf");
    int err = dfs_handshake_prepare(daemon->session);
    return err ? dfs_fail(error, err, "out of memory") : 0;
}

/* The kernel reads ahead 128 KiB unless root says otherwise, and that cuts a stream into requests too small
 * to be opened at full speed. INIT would lower the value again, so this must follow it. */
static void raise_read_ahead(dev_t device)
{
    enum { READ_AHEAD_KIB = 4096 };
    char path[64];
    snprintf(path, sizeof path, "/sys/class/bdi/%u:%u/read_ahead_kb", major(device), minor(device));
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    dprintf(fd, "%d\n", READ_AHEAD_KIB);
    close(fd);
}

struct watch {
    struct dfs_daemon *daemon;
    dev_t device;
    bool leaving;
    uint64_t activity, active_ns;
};

/* A thread that waits on its own daemon cannot be killed once the others are, and keeps the device open for
 * good. So whatever waits on the mount runs in a child that holds none of our descriptors. */
static int in_child(int (*action)(const char *mountpoint), const char *mountpoint)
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

static int probe(const char *mountpoint)
{
    struct statfs st;
    return statfs(mountpoint, &st) ? -errno : 0;
}

static int detach_if_unused(const char *mountpoint)
{
    return dfs_control_detach(mountpoint, false, NULL);
}

static int write_back_and_detach(const char *mountpoint)
{
    dfs_control_commit(mountpoint);
    return dfs_control_detach(mountpoint, true, NULL);
}

/* A folder above the mount may have been renamed, or someone may have detached it and put another in its
 * place. */
static int detach(const struct watch *watch, int (*how)(const char *mountpoint))
{
    char mountpoint[PATH_MAX];
    if (!dfs_control_locate(mountpoint, watch->daemon->request->source, watch->device))
        return -ENOENT;
    int err = in_child(how, mountpoint);
    if (err && err != -ENOENT && err != -EBUSY)
        dfs_log(LOG_ERR, "%s: cannot unmount: %s; try dynafs --unmount", mountpoint, strerror(-err));
    return err;
}

/* The kernel refuses to unmount while a file is open or a folder is someone's current one. */
static void check_idleness(struct watch *watch)
{
    uint64_t activity = atomic_load(&watch->daemon->activity), now = dfs_now_ns();
    bool due = activity == watch->activity &&
               (now - watch->active_ns) / DFS_MS >= watch->daemon->request->options.idle_ms;
    if (due && detach(watch, detach_if_unused) == 0)
        dfs_log(LOG_INFO, "%s: unmounted, since it was idle", watch->daemon->request->mountpoint);
    if (due || activity != watch->activity)
        watch->active_ns = now;
    watch->activity = activity;
}

/* Closing the device would lose what the kernel still caches for open files. So the first signal only
 * detaches the mount, and serving goes on until they are closed. Returns false for a second one, which does
 * not wait. */
static bool handle_signal(struct watch *watch, int signal_fd)
{
    struct signalfd_siginfo info;
    if (read(signal_fd, &info, sizeof info) != sizeof info || info.ssi_signo == SIGHUP)
        return true;
    if (watch->leaving)
        return false;
    watch->leaving = true;
    detach(watch, write_back_and_detach);
    return true;
}

static void watch_until_gone(struct watch *watch, int ended_fd, int signal_fd)
{
    uint64_t idle_ms = watch->daemon->request->options.idle_ms;
    struct pollfd fds[] = {{ended_fd, POLLIN, 0}, {signal_fd, POLLIN, 0}};
    for (;;) {
        int ready =
            poll(fds, DFS_COUNT(fds), idle_ms && !watch->leaving ? (int)dfs_min(idle_ms / 4 + 1, 10000) : -1);
        if (!ready)
            check_idleness(watch);
        else if (ready > 0 && (fds[0].revents || !handle_signal(watch, signal_fd)))
            return;
    }
}

static int serve(bool *detached, struct dfs_daemon *daemon, int signal_fd, struct dfs_error *error)
{
    const struct dfs_mount_request *request = daemon->request;
    struct dfs_loop *loop;
    int err = dfs_loop_start(&loop, daemon);
    if (err)
        return dfs_fail(error, err,
                        "cannot start the daemon's threads: %s; raise the limits on memory and processes",
                        strerror(-err));
    err = in_child(probe, request->mountpoint);
    if (err) {
        dfs_error_set(error, "the mount does not answer: %s; check the volume's disk", strerror(-err));
    } else {
        struct watch watch = {
            .daemon = daemon, .device = dfs_control_device(request->mountpoint), .active_ns = dfs_now_ns()};
        raise_read_ahead(watch.device);
        request->ready(request->context);
        watch_until_gone(&watch, dfs_loop_ended_fd(loop), signal_fd);
        *detached = dfs_control_device(request->mountpoint) != watch.device;
    }
    dfs_loop_stop(loop);
    return err;
}

/* Unless its device polls as an error, libfuse unmounts by path, which after a detach may be another mount's.
 * Putting a broken pipe in the device's place ends the connection, and tells libfuse so. */
static void end_session(struct fuse_session *session, bool detached)
{
    int ends[2];
    bool may_unmount = !detached;
    if (detached && pipe2(ends, O_CLOEXEC) == 0) {
        may_unmount = dup3(ends[1], fuse_session_fd(session), O_CLOEXEC) >= 0;
        close(ends[0]);
        close(ends[1]);
    }
    if (may_unmount)
        fuse_session_unmount(session);
    fuse_session_destroy(session);
}

int dfs_mount_serve(const struct dfs_mount_request *request, struct dfs_error *error)
{
    struct dfs_daemon daemon = {.request = request, .fs = dfs_volume_fs(request->volume)};
    sigset_t signals = ending_signals();
    int signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
    if (signal_fd < 0)
        return dfs_fail(error, -EMFILE, "cannot watch for signals: %s", strerror(errno));
    bool detached = false;
    int err = mount_session(&daemon, error);
    if (!err)
        err = serve(&detached, &daemon, signal_fd, error);
    if (daemon.session)
        end_session(daemon.session, detached);
    close(signal_fd);
    return err;
}
