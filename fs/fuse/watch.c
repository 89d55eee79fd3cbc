#include "fs/fuse/watch.h"

#include <errno.h>
#include <poll.h>

#include "fs/base/clock.h"
#include "fs/fuse/commands.h"
#include "fs/fuse/control.h"

enum { LONGEST_TICK_MS = 1000, RETRY_MS = 250, SIGNALS_TO_GIVE_UP = 2 };

static struct dfs_health *health_of(const struct dfs_watch *watch)
{
    return &watch->daemon->fs->health;
}

static bool has_lost_changes(const struct dfs_watch *watch)
{
    return dfs_health_has(health_of(watch), DFS_DROPPED) || dfs_health_has(health_of(watch), DFS_FAILED);
}

/* Waits for one event, and deals with it. Returns false if `ended_fd` has become readable, or the unmount has
 * been forced. */
static bool attend(struct dfs_watch *watch, int ended_fd, int timeout_ms)
{
    const struct dfs_mount_request *request = watch->daemon->request;
    struct pollfd fds[] = {{ended_fd, POLLIN, 0},
                           {request->signals->fd, POLLIN, 0},
                           {dfs_channel_fd(request->channel), POLLIN, 0},
                           {dfs_follow_fd(&watch->follow), POLLIN, 0}};
    poll(fds, DFS_COUNT(fds), timeout_ms);
    if (fds[0].revents)
        return false;
    if (fds[1].revents)
        watch->daemon->signal_count += dfs_signals_take(request->signals);
    else if (fds[2].revents)
        dfs_channel_serve(request->channel, dfs_commands, watch->daemon);
    return watch->daemon->cutoff.stage != DFS_CUTOFF_FINAL;
}

/* A folder above the mount may have been renamed, or someone may have detached it and put another in its
 * place. */
static int act_on_mount(const struct dfs_watch *watch, int (*action)(const char *mountpoint))
{
    char mountpoint[PATH_MAX];
    if (!dfs_mounts_locate(mountpoint, watch->daemon->request->source, watch->daemon->device))
        return -ENOENT;
    int err = dfs_control_in_child(action, mountpoint);
    if (err && err != -ENOENT && err != -EBUSY)
        dfs_log(LOG_ERR, "%s: cannot unmount: %s; try dynafs --unmount", mountpoint, strerror(-err));
    return err;
}

/* The kernel refuses while a file is open or a folder is someone's current one. */
static int detach_if_unused(const char *mountpoint)
{
    return dfs_control_detach(mountpoint, false, NULL);
}

static int detach_lazily(const char *mountpoint)
{
    return dfs_control_detach(mountpoint, true, NULL);
}

static struct dfs_idle_sample sample(const struct dfs_watch *watch)
{
    struct timespec boot;
    clock_gettime(CLOCK_BOOTTIME, &boot);
    return (struct dfs_idle_sample){watch->daemon->activity, dfs_now_ns() / DFS_MS,
                                    (boot.tv_sec * DFS_SECOND + boot.tv_nsec) / DFS_MS};
}

/* Returns 0 if all is published, -EAGAIN if it soon will be, or else an error. */
static int publish_briefly(struct dfs_bucket *bucket)
{
    int err = dfs_bucket_await(bucket, dfs_bucket_ask(bucket), LONGEST_TICK_MS * DFS_MS);
    struct dfs_bucket_status status;
    dfs_bucket_status(&status, bucket);
    return err == -EAGAIN && status.failing_ms ? -ETIMEDOUT : err;
}

/* Nobody sees how an idle unmount ends, so a mount that has bad news stays until its user has heard it. */
static bool idle_unmount_must_wait(struct dfs_watch *watch)
{
    bool troubled = dfs_commit_pending(watch->daemon) || has_lost_changes(watch);
    int unpublished =
        !troubled && watch->daemon->syncer ? publish_briefly(watch->daemon->request->bucket) : 0;
    if (unpublished == -EAGAIN)
        return true;
    troubled |= unpublished != 0;
    if (troubled && !watch->idle_put_off)
        dfs_log(LOG_WARNING,
                "%s: staying mounted although it is idle, since not all changes are %s; see dynafs --status",
                watch->daemon->request->mountpoint, unpublished ? "in the bucket" : "committed");
    watch->idle_put_off = troubled;
    return troubled;
}

/* A mount that waits for a command or a commit goes as soon as it can. One that turns out to be in use starts
 * counting anew. */
static void unmount_idle(struct dfs_watch *watch)
{
    if (dfs_channel_is_busy(watch->daemon->request->channel) || idle_unmount_must_wait(watch))
        return;
    watch->idle.idle_ms = 0;
    if (act_on_mount(watch, dfs_mounts_write_back) == 0 && !idle_unmount_must_wait(watch) &&
        act_on_mount(watch, detach_if_unused) == 0)
        dfs_log(LOG_INFO, "%s: unmounted, since it was idle", watch->daemon->request->mountpoint);
}

/* Closing the device would cut off the programs that have files open. So the first signal only detaches the
 * mount, and serving goes on until they have closed them. */
static void leave(const struct dfs_watch *watch)
{
    act_on_mount(watch, dfs_mounts_write_back);
    dfs_commit_pending(watch->daemon);
    if (act_on_mount(watch, detach_lazily) == 0)
        dfs_log(LOG_INFO, "%s: detached on a signal; the daemon ends once no file is open",
                watch->daemon->request->mountpoint);
}

void dfs_watch_mount(struct dfs_watch *watch, int ended_fd)
{
    uint64_t idle_ms = watch->daemon->request->options.idle_ms;
    int tick_ms = idle_ms ? (int)dfs_min(idle_ms / 4 + 1, LONGEST_TICK_MS) : -1;
    watch->idle.last = sample(watch);
    while (!watch->daemon->signal_count) {
        if (idle_ms && dfs_idle_is_due(&watch->idle, sample(watch), idle_ms))
            unmount_idle(watch);
        int follow_ms = dfs_follow_attend(&watch->follow);
        if (!attend(watch, ended_fd,
                    follow_ms >= 0 && (tick_ms < 0 || follow_ms < tick_ms) ? follow_ms : tick_ms))
            return;
    }
    leave(watch);
    while (watch->daemon->signal_count < SIGNALS_TO_GIVE_UP &&
           attend(watch, ended_fd, dfs_follow_attend(&watch->follow)))
        continue;
}

int dfs_watch_last_commit(struct dfs_watch *watch, struct dfs_error *error)
{
    for (bool said = false; (watch->daemon->last_commit_err = dfs_commit_pending(watch->daemon)) &&
                            watch->daemon->signal_count < SIGNALS_TO_GIVE_UP;
         said = true) {
        struct dfs_error state;
        dfs_tell_state(&state, watch->daemon);
        if (!said)
            dfs_log(LOG_ERR, "%s: %s; the daemon keeps trying, and a second SIGTERM discards the changes",
                    watch->daemon->request->source, state.text);
        attend(watch, -1, RETRY_MS);
    }
    if (!has_lost_changes(watch))
        return 0;
    return dfs_fail(error, -EIO,
                    "unmounted, but some changes could not be committed: %s; see the log and run dynafs-fsck",
                    dfs_health_get(health_of(watch)).cause);
}
