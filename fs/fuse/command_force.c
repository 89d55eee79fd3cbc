/* A forced unmount, from the daemon's side. Until the last step it can go back to serving. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/base/call.h"
#include "fs/base/clock.h"
#include "fs/base/locked.h"
#include "fs/fuse/commands.h"
#include "fs/fuse/control.h"

enum { INNER_WAIT_MS = 60 * 1000, DRAIN_WAIT_S = 60 };

/* A bucket's daemon that has ended without uploading everything has left the rest in its cache. */
static int force_inner_daemon(const struct dfs_call *call, bool of_bucket, struct dfs_error *reply)
{
    struct dfs_answer answer;
    int err = dfs_call_ask(&answer, call, DFS_COMMAND_FORCE, INNER_WAIT_MS);
    if (!err && !answer.err && answer.kind == DFS_ANSWER_REPLY)
        err = dfs_call_listen(&answer, call, INNER_WAIT_MS);
    if (!err && (!answer.err || (of_bucket && answer.kind == DFS_ANSWER_FAREWELL)))
        return 0;
    return dfs_fail(reply, -EBUSY, "a volume that is stored in this one cannot be locked: %s",
                    err ? "its daemon does not answer; unmount it first" : answer.said.text);
}

/* A mounted volume whose folder or cache lies in this mount could commit nothing afterwards, so it goes
 * first. Anyone can pose as its daemon, so another user's gets its chance, but cannot keep this mount
 * unlocked. */
static int force_inner_volumes(const struct dfs_daemon *daemon, struct dfs_error *reply)
{
    char on_this_device[32], cached_here[32];
    snprintf(cached_here, sizeof cached_here, "/%c%jx/", DFS_CHANNEL_CACHE, (uintmax_t)daemon->device);
    snprintf(on_this_device, sizeof on_this_device, "/%c%jx.", DFS_CHANNEL_VOLUME, (uintmax_t)daemon->device);
    bool serves_all = getuid() == 0 && daemon->request->options.allow_other;
    struct dfs_array list = {0};
    int err = dfs_call_list(&list);
    if (err)
        dfs_error_set(reply, "cannot list the daemons: %s; check that /proc is mounted", strerror(-err));
    const struct dfs_call_name *names = list.items;
    for (size_t i = 0; !err && i < list.count; i++) {
        struct dfs_call call;
        bool of_bucket = strstr(names[i].text, cached_here);
        if (!(of_bucket || strstr(names[i].text, on_this_device)) || dfs_call_open(&call, names[i].text))
            continue;
        if (call.uid == getuid())
            err = force_inner_daemon(&call, of_bucket, reply);
        else if (serves_all)
            force_inner_daemon(&call, of_bucket, &(struct dfs_error){""});
        dfs_call_close(&call);
    }
    free(list.items);
    return err;
}

/* Runs `action` on each place where this daemon's mount shows. It may show nowhere, if it was detached, and
 * only its root has the attributes that these actions ask for. So their results are of no account. */
static void act_on_mounts(const struct dfs_daemon *daemon, int (*action)(const char *mountpoint))
{
    struct dfs_array list = {0};
    dfs_mounts_list(&list);
    const struct dfs_listed_mount *mounts = list.items;
    for (size_t i = 0; i < list.count; i++) {
        if (dfs_mounts_device(mounts[i].mountpoint) == daemon->device)
            dfs_control_in_child(action, mounts[i].mountpoint);
    }
    free(list.items);
}

/* If any change has been lost, the forced unmount is refused. The programs that made that change may still
 * have it in memory, and must get the chance to save it elsewhere. */
static int commit_all(const struct dfs_daemon *daemon, struct dfs_error *reply)
{
    struct dfs_health *health = &daemon->fs->health;
    struct dfs_error why;
    int err = dfs_commit_pending(daemon);
    if (err) {
        dfs_explain_pending(&why, daemon, err);
        return dfs_fail(reply, err,
                        "%s and try again, or discard the changes by sending the daemon SIGTERM twice",
                        why.text);
    }
    if (dfs_health_has(health, DFS_DROPPED) || dfs_health_has(health, DFS_FAILED))
        return dfs_fail(
            reply, -EIO,
            "some changes could not be committed: %s; save your open files elsewhere, close them, "
            "and unmount without --force",
            dfs_health_get(health).cause);
    return 0;
}

static int list_known(struct dfs_array *inos, struct dfs_daemon *daemon)
{
    struct dfs_fs *fs = daemon->fs;
    int err = dfs_fs_enter(fs, DFS_TO_READ);
    for (struct dfs_cell *cell = NULL; !err && (cell = dfs_table_next(&fs->nodes.holds, cell));)
        err = dfs_array_push(inos, &cell->key);
    if ((err = dfs_fs_leave(fs, err)) || (err = dfs_cutoff_list(inos, &daemon->cutoff)))
        return err;
    return dfs_array_push(inos, &(uint64_t){DFS_ROOT_INO});
}

/* The kernel unmaps each page, writes it back if it is dirty, and drops it. Reads are being refused, so no
 * page can come back. A store through a mapping therefore either reaches us or gives its program SIGBUS. */
static int drop_caches(struct dfs_daemon *daemon)
{
    struct dfs_array inos = {0};
    int err = list_known(&inos, daemon);
    for (size_t i = 0; !err && i < inos.count; i++) {
        err = fuse_lowlevel_notify_inval_inode(daemon->session, ((uint64_t *)inos.items)[i], 0, 0);
        if (err == -ENOENT) /* The kernel has forgotten it by itself. */
            err = 0;
    }
    free(inos.items);
    return err;
}

/* Waits until no request is being handled, and no store through a mapping waits for its turn. */
static int drain(const struct dfs_daemon *daemon)
{
    uint64_t deadline = dfs_now_ns() + DRAIN_WAIT_S * DFS_SECOND;
    while (daemon->cutoff.under_way || daemon->mapped_answered != daemon->mapped_received) {
        if (dfs_now_ns() > deadline)
            return -ETIMEDOUT;
        usleep(1000);
    }
    return 0;
}

static int cut_off(struct dfs_daemon *daemon, struct dfs_error *reply)
{
    int err = drain(daemon);
    if (!err && !(err = drop_caches(daemon))) {
        act_on_mounts(daemon, dfs_mounts_write_back);
        err = drain(daemon);
    }
    if (err == -ETIMEDOUT)
        return dfs_fail(reply, err,
                        "requests are still waiting for the volume's storage; see dynafs --status");
    if (err)
        return dfs_fail(reply, err, "cannot empty the kernel's cache: %s; try again", strerror(-err));
    return commit_all(daemon, reply);
}

/* The first commit finds a full or failing disk before any program has been refused anything. */
static int run(void *context, struct dfs_order *order, struct dfs_error *reply)
{
    (void)order;
    struct dfs_daemon *daemon = context;
    if (daemon->cutoff.stage == DFS_CUTOFF_FINAL || daemon->last_commit_err)
        return 0; /* It is ending already, and the caller will hear how. */
    int err = force_inner_volumes(daemon, reply);
    if (err)
        return err;
    act_on_mounts(daemon, dfs_mounts_write_back);
    if ((err = commit_all(daemon, reply)))
        return err;
    daemon->cutoff.stage = DFS_CUTOFF_REFUSING;
    err = cut_off(daemon, reply);
    daemon->cutoff.stage = err ? DFS_CUTOFF_NONE : DFS_CUTOFF_FINAL;
    if (err)
        return err;
    act_on_mounts(daemon, dfs_locked_fetch_mark);
    dfs_log(LOG_INFO, "%s: locked by a forced unmount", daemon->request->mountpoint);
    return 0;
}

/* It is immediate because only the main thread may end the daemon, or keep a follower at its commit. */
const struct dfs_command dfs_force_command = {.name = DFS_COMMAND_FORCE, .run = run, .immediate = true};
