/* Making a mount, and ending it. What happens in between is in watch.c. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "fs/fuse/attendant.h"
#include "fs/fuse/control.h"
#include "fs/fuse/session.h"
#include "fs/fuse/snapviews.h"
#include "fs/fuse/watch.h"

static int mount_session(struct dfs_daemon *daemon, struct dfs_error *error)
{
    struct fuse_lowlevel_ops ops = {0};
    dfs_add_init_handler(&ops);
    dfs_add_name_handlers(&ops);
    dfs_add_data_handlers(&ops);
    dfs_add_attr_handlers(&ops);
    dfs_add_routes(&ops);
    daemon->session = dfs_session_new(&ops, &daemon->request->options, daemon->request->source, daemon);
    if (!daemon->session)
        return dfs_fail(error, -EINVAL, "libfuse refused the mount options; see dynafs(1)");
    if (fuse_session_mount(daemon->session, daemon->request->mountpoint))
        return dfs_fail(
            error, -EPERM,
            "cannot mount; you need write access to the mount point and the fuse3 package; allow_other also "
            "needs user_allow_other in /etc/fuse.conf, and a context needs SELinux");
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

static int probe(const char *mountpoint)
{
    struct statfs st;
    return statfs(mountpoint, &st) ? -errno : 0;
}

/* libfuse does not know this flag, so it is added afterwards. */
static int forbid_symlinks(const char *mountpoint)
{
    struct mount_attr attr = {.attr_set = MOUNT_ATTR_NOSYMFOLLOW};
    return mount_setattr(AT_FDCWD, mountpoint, 0, &attr, sizeof attr) ? -errno : 0;
}

static int finish_mounting(const struct dfs_mount_request *request, struct dfs_error *error)
{
    int err = dfs_control_in_child(probe, request->mountpoint);
    if (err)
        return dfs_fail(error, err, "the mount does not answer: %s; check the volume's disk", strerror(-err));
    if (request->options.nosymfollow && (err = dfs_control_in_child(forbid_symlinks, request->mountpoint)))
        return dfs_fail(error, err, "cannot apply nosymfollow: %s; it needs root and Linux 5.14",
                        strerror(-err));
    return 0;
}

static int try_access(const char *mountpoint)
{
    if (access(mountpoint, R_OK | W_OK | X_OK) == 0 ||
        (errno == EROFS && access(mountpoint, R_OK | X_OK) == 0))
        return 0;
    return -errno;
}

/* The mount stays, since it may be meant for someone else, or only for reading. */
static void warn_of_lockout(const struct dfs_daemon *daemon)
{
    const struct dfs_mount_request *request = daemon->request;
    const struct dfs_mount_options *options = &request->options;
    struct dfs_inode root;
    if (dfs_inode_get(&root, daemon->fs, DFS_ROOT_INO))
        return;
    uid_t owner = options->uid.given ? options->uid.value : root.uid;
    if (owner == getuid())
        return;
    if (dfs_control_in_child(try_access, request->mountpoint) == -EACCES)
        dfs_log(LOG_WARNING,
                "%s: the files belong to uid %u, and you (uid %u) have no permission to use them; unmount, "
                "and mount with -o uid=%u,gid=%u",
                request->mountpoint, owner, getuid(), getuid(), getgid());
    else if (options->uid.given && !options->allow_other && !(options->allow_root && owner == 0))
        dfs_log(LOG_WARNING, "%s: uid %u owns the files, but may not enter your mount; add -o allow_other",
                request->mountpoint, owner);
}

static void give_up_bucket(void *bucket)
{
    dfs_bucket_give_up(bucket);
}

/* Once the mount is gone, a reader needs nothing more from its bucket. A writer that has been locked must not
 * keep its keys for as long as an outage lasts, and its cache keeps the changes. */
static void limit_patience(const struct dfs_daemon *daemon)
{
    enum { LOCKED_PATIENCE_S = 10 };
    const struct dfs_mount_request *request = daemon->request;
    if (request->bucket && request->options.read_only)
        dfs_bucket_give_up(request->bucket);
    else if (request->bucket && daemon->cutoff.stage == DFS_CUTOFF_FINAL)
        dfs_signals_give_up_after(request->signals, LOCKED_PATIENCE_S);
}

static int serve(bool *leave_path, struct dfs_watch *watch, struct dfs_error *error)
{
    struct dfs_daemon *daemon = watch->daemon;
    const struct dfs_mount_request *request = daemon->request;
    struct dfs_loop *loop = NULL;
    struct dfs_attendant *attendant = NULL;
    int err = request->bucket ? dfs_signals_relay(request->signals, give_up_bucket, request->bucket) : 0;
    if (err || (err = dfs_follow_begin(&watch->follow)) || (err = dfs_attendant_start(&attendant, daemon)) ||
        (err = dfs_loop_start(&loop, daemon)))
        dfs_error_set(error,
                      "cannot start the daemon's threads: %s; raise the limits on memory and processes",
                      strerror(-err));
    else
        err = finish_mounting(request, error);
    if (!err) {
        daemon->device = dfs_mounts_device(request->mountpoint);
        raise_read_ahead(daemon->device);
        warn_of_lockout(daemon);
        request->ready(request->context);
        dfs_watch_mount(watch, dfs_loop_ended_fd(loop));
    }
    limit_patience(daemon);
    if (!err) {
        dfs_channel_cancel(request->channel);
        *leave_path = daemon->cutoff.stage == DFS_CUTOFF_FINAL ||
                      dfs_mounts_device(request->mountpoint) != daemon->device;
    }
    dfs_follow_stop(&watch->follow);
    if (loop)
        dfs_loop_stop(loop);
    dfs_attendant_stop(attendant);
    return err;
}

int dfs_mount_serve(struct dfs_mount_request *request, struct dfs_error *error)
{
    struct dfs_daemon daemon = {
        .request = request, .fs = dfs_volume_fs(request->volume), .cutoff = DFS_CUTOFF_INIT};
    struct dfs_watch watch = {.daemon = &daemon, .follow.daemon = &daemon};
    bool leave_path = false;
    dfs_signals_defer(request->signals);
    int err = dfs_snapviews_new(&daemon.snapviews);
    if (err || (err = dfs_snapviews_refresh(daemon.snapviews, request->volume)))
        dfs_error_set(error, "out of memory");
    else
        err = mount_session(&daemon, error);
    if (!err)
        err = serve(&leave_path, &watch, error);
    if (daemon.session)
        dfs_session_end(daemon.session, leave_path);
    dfs_cutoff_destroy(&daemon.cutoff);
    dfs_snapviews_free(daemon.snapviews);
    dfs_follow_end(&watch.follow);
    return err ? err : dfs_watch_last_commit(&watch, error);
}
