#include "tools/mount/commands.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "fs/base/call.h"
#include "fs/base/clock.h"
#include "fs/fuse/control.h"
#include "tools/cli/progress.h"
#include "tools/cli/target.h"

enum {
    WRITER_WAIT_S = 120,
    READER_WAIT_S = 5,
    ASK_AGAIN_MS = 100,
    EXIT_WAIT_MS = 5000,
    SILENT_WAIT_MS = 5000
};

/* A daemon can outlive its mount. That is still a failure, since what is saved here now is not encrypted. */
static int find_mount(char source[static PATH_MAX], const char *mountpoint, struct dfs_error *error)
{
    int err = dfs_mounts_find(source, mountpoint, error);
    if (err)
        dfs_call_describe(error, DFS_CHANNEL_MOUNTPOINT, mountpoint);
    return err;
}

int dfs_command_status(FILE *out, const char *mountpoint, enum dfs_form form, struct dfs_error *error)
{
    static const char *const attributes[] = {[DFS_FORM_TEXT] = DFS_STATUS_XATTR,
                                             [DFS_FORM_JSON] = DFS_STATUS_JSON_XATTR,
                                             [DFS_FORM_PROMETHEUS] = DFS_STATUS_PROMETHEUS_XATTR};
    char source[PATH_MAX], text[65536];
    int err = find_mount(source, mountpoint, error);
    if (err || (err = dfs_mounts_check_alive(mountpoint, error)))
        return err;
    ssize_t len = getxattr(mountpoint, attributes[form], text, sizeof text);
    if (len < 0)
        return dfs_fail(error, -EIO,
                        "cannot get the mount's status: %s; ask as the user who mounted it, or see the log",
                        strerror(errno));
    fwrite(text, 1, len, out);
    return 0;
}

struct screen {
    FILE *out;
    struct dfs_progress bar;
};

static int print_output(void *context, const void *data, size_t len)
{
    struct screen *screen = context;
    dfs_progress_clear(&screen->bar);
    fwrite(data, 1, len, screen->out);
    fflush(screen->out);
    return 0;
}

static void show_progress(void *screen, uint64_t done, uint64_t total)
{
    dfs_progress_show(&((struct screen *)screen)->bar, "compact", done, total);
}

int dfs_command_compact(FILE *out, const char *mountpoint, enum dfs_form form, struct dfs_error *error)
{
    char source[PATH_MAX];
    struct dfs_target target;
    int err = find_mount(source, mountpoint, error);
    if (err || (err = dfs_target_open(&target, mountpoint, error)))
        return err;
    dfs_target_flush(&target);
    struct screen screen = {.out = out};
    struct dfs_argument argument = dfs_argument_text(form == DFS_FORM_JSON ? "json" : "text");
    err = dfs_call_run(error, &target.call, DFS_COMMAND_COMPACT, &argument, 1,
                       &(struct dfs_call_sink){print_output, show_progress, &screen});
    dfs_progress_clear(&screen.bar);
    dfs_target_close(&target);
    return err;
}

static int fail_unheard(struct dfs_error *error)
{
    return dfs_fail(error, -EIO,
                    "the daemon ended without confirming its last commit; see the log and run dynafs-fsck");
}

/* Passes on the daemon's last word, after waiting for it to exit. Until then it keeps the disks that hold its
 * program and its log from being unmounted. */
static int pass_on(const struct dfs_answer *farewell, const struct dfs_call *call, struct dfs_error *error)
{
    struct pollfd process = {(int)syscall(SYS_pidfd_open, call->pid, 0), POLLIN, 0};
    if (process.fd >= 0) {
        poll(&process, 1, EXIT_WAIT_MS);
        close(process.fd);
    }
    return farewell->err ? dfs_fail(error, -EIO, "%s", farewell->said.text) : 0;
}

/* The daemon does not answer while it makes its last commit, so a slow disk gets all the time that it
 * needs. */
static int await_farewell(const struct dfs_call *call, bool mounted_elsewhere, struct dfs_error *error)
{
    uint64_t start = dfs_now_ns();
    for (;;) {
        struct dfs_answer answer;
        int err = dfs_call_listen(&answer, call, ASK_AGAIN_MS);
        if (err == -ETIMEDOUT)
            err = dfs_call_ask(&answer, call, DFS_COMMAND_STATE, -1);
        if (err)
            return fail_unheard(error);
        if (answer.kind == DFS_ANSWER_FAREWELL)
            return pass_on(&answer, call, error);
        uint64_t waited_s = (dfs_now_ns() - start) / DFS_SECOND;
        bool serving = answer.err == 0 || answer.err == -EBUSY;
        if (serving && !mounted_elsewhere && waited_s < (answer.err ? WRITER_WAIT_S : READER_WAIT_S))
            continue;
        if (!answer.err) /* It lives on, but only reads. */
            return 0;
        dfs_call_quote(error, call, "",
                       serving ? "unmounted here, but the volume is still in use; unmount each bind mount of "
                                 "it (findmnt -t fuse.dynafs lists them), and stop any container that uses it"
                               : answer.said.text);
        return -EIO;
    }
}

static int write_back(const char *mountpoint, struct dfs_error *error)
{
    if (dfs_mounts_write_back(mountpoint) != -EBUSY)
        return 0;
    return dfs_fail(error, -EBUSY,
                    "the mount is in use: mapped files are still being written; try again later");
}

/* Sets `ended` if the daemon ended instead of replying, as it does when someone else was quicker. */
static int ask_while_mounted(bool *ended, const struct dfs_call *call, const char *command,
                             struct dfs_error *error)
{
    struct dfs_answer answer;
    int err = dfs_call_ask(&answer, call, command, isatty(STDERR_FILENO) ? SILENT_WAIT_MS : -1);
    if (err == -ETIMEDOUT) {
        dfs_log(LOG_NOTICE, "waiting until the last changes are stored; dynafs --status shows the progress");
        err = dfs_call_listen(&answer, call, -1);
    }
    if (err)
        return fail_unheard(error);
    *ended = answer.kind == DFS_ANSWER_FAREWELL;
    if (*ended)
        return pass_on(&answer, call, error);
    if (!answer.err)
        return 0;
    dfs_call_quote(error, call, "still mounted: ", answer.said.text);
    return -EIO;
}

static int unmount_with(const struct dfs_call *call, const char *mountpoint, const char *source,
                        struct dfs_error *error)
{
    bool ended = false;
    int err = write_back(mountpoint, error);
    if (err || (err = ask_while_mounted(&ended, call, DFS_COMMAND_COMMIT, error)) || ended)
        return err;
    /* A program may have stored through a mapping and let go of it while the commit ran. */
    dev_t device = dfs_mounts_device(mountpoint);
    if ((err = write_back(mountpoint, error)) || (err = dfs_control_detach(mountpoint, false, error)))
        return err;
    char elsewhere[PATH_MAX];
    return await_farewell(call, dfs_mounts_locate(elsewhere, source, device), error);
}

/* Unmounts although the daemon cannot be asked to commit first. Leaving it mounted would leave the files
 * readable, and the daemon makes its last commit whether or not anyone watches. */
static int unmount_unheard(const char *mountpoint, struct dfs_error *error)
{
    int err = write_back(mountpoint, error);
    if (err || (err = dfs_control_detach(mountpoint, false, error)))
        return err;
    return dfs_fail(error, -EIO,
                    "unmounted, but its daemon cannot be asked about the last commit, since it is from an "
                    "older version or in another network namespace; wait for it to exit, and see the log");
}

static int clear_dead_mount(const char *mountpoint, struct dfs_error *error)
{
    int err = dfs_control_detach(mountpoint, true, error);
    return err ? err
               : dfs_fail(error, -EIO,
                          "unmounted, but its daemon had died, so any change since the last commit is lost; "
                          "the volume can be mounted again");
}

int dfs_command_unmount(const char *mountpoint, struct dfs_error *error)
{
    char source[PATH_MAX];
    int err = find_mount(source, mountpoint, error);
    if (err)
        return err;
    if (dfs_mounts_is_locked(mountpoint))
        return dfs_control_detach(mountpoint, true, error);
    if (dfs_mounts_check_alive(mountpoint, NULL))
        return clear_dead_mount(mountpoint, error);
    struct dfs_call call = {0};
    err = dfs_call_open_mount(&call, mountpoint, error);
    if (err == -ECONNREFUSED)
        return unmount_unheard(mountpoint, error);
    if (err)
        return err;
    err = unmount_with(&call, mountpoint, source, error);
    dfs_call_close(&call);
    return err;
}

int dfs_command_force_daemon(const struct dfs_call *call, struct dfs_error *error)
{
    bool ended = false;
    int err = ask_while_mounted(&ended, call, DFS_COMMAND_FORCE, error);
    return err || ended ? err : await_farewell(call, false, error);
}

int dfs_command_force(const char *mountpoint, struct dfs_error *error)
{
    char source[PATH_MAX];
    struct dfs_call call = {0};
    int err = find_mount(source, mountpoint, error);
    if (err)
        return err;
    if ((err = dfs_mounts_check_alive(mountpoint, error)) ||
        (err = dfs_call_open_mount(&call, mountpoint, error)))
        return dfs_mounts_is_locked(mountpoint) ? 0 : err;
    /* For a volume in a bucket, this commit also waits until the bucket has everything. */
    bool ended = false;
    dfs_mounts_write_back(mountpoint);
    if (!(err = ask_while_mounted(&ended, &call, DFS_COMMAND_COMMIT, error)) && !ended)
        err = dfs_command_force_daemon(&call, error);
    dfs_call_close(&call);
    return err;
}
