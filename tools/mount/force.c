/* Daemons are found by their control channels, since the mount table lacks the mounts that were detached
 * while in use, and those of other namespaces. The machine may be about to sleep, so each daemon gets a
 * process of its own, and one with a slow disk or network does not hold up the others. */
#include "tools/mount/force.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fs/base/mounts.h"
#include "tools/cli/cli.h"
#include "tools/mount/commands.h"

static bool is_ours(uid_t owner)
{
    return geteuid() == 0 || owner == geteuid();
}

static int force_daemon(const char *name)
{
    struct dfs_call call;
    struct dfs_error error;
    int err = dfs_call_open(&call, name);
    if (err == -ECONNREFUSED) /* It has ended since it was listed. */
        return DFS_EXIT_OK;
    if (err) {
        dfs_error_set(&error, "cannot reach a daemon: %s; try again", strerror(-err));
    } else {
        err = is_ours(call.uid) ? dfs_command_force_daemon(&call, &error) : 0;
        dfs_call_close(&call);
    }
    return err ? dfs_cli_fail(NULL, err, &error) : DFS_EXIT_OK;
}

static int force_daemons(const struct dfs_call_name *names, size_t count)
{
    int result = DFS_EXIT_OK;
    pid_t *pids = calloc(count, sizeof *pids);
    for (size_t i = 0; i < count; i++) {
        pid_t pid = pids ? (pids[i] = fork()) : -1;
        if (pid == 0)
            _exit(force_daemon(names[i].text));
        if (pid < 0 && force_daemon(names[i].text)) /* Locking in turn is better than not locking. */
            result = DFS_EXIT_FAILURE;
    }
    for (size_t i = 0; pids && i < count; i++) {
        int status;
        if (pids[i] > 0 && (TEMP_FAILURE_RETRY(waitpid(pids[i], &status, 0)) < 0 || status))
            result = DFS_EXIT_FAILURE;
    }
    free(pids);
    return result;
}

/* This also finds the mounts whose daemons have no channel that we can reach. */
static int name_the_unlocked(const struct dfs_listed_mount *mounts, size_t count)
{
    static const struct dfs_error error = {"it is not locked; try dynafs --unmount --force on it"};
    int result = DFS_EXIT_OK;
    for (const struct dfs_listed_mount *mount = mounts; mount < mounts + count; mount++) {
        char source[PATH_MAX];
        if (is_ours(mount->owner) && dfs_mounts_device(mount->mountpoint) &&
            dfs_mounts_find(source, mount->mountpoint, NULL) == 0 &&
            dfs_mounts_check_alive(mount->mountpoint, NULL) == 0)
            result = dfs_cli_fail(mount->mountpoint, -EBUSY, &error);
    }
    return result;
}

int dfs_force_all(void)
{
    struct dfs_array names = {0}, mounts = {0};
    int status = DFS_EXIT_OK, err = dfs_call_list(&names);
    if (!err && names.count)
        status = force_daemons(names.items, names.count);
    if (!err && !(err = dfs_mounts_list(&mounts)) && mounts.count &&
        name_the_unlocked(mounts.items, mounts.count))
        status = DFS_EXIT_FAILURE;
    free(names.items);
    free(mounts.items);
    if (!err)
        return status;
    struct dfs_error error;
    dfs_error_set(&error, "cannot list the mounts: %s; check that /proc is mounted", strerror(-err));
    return dfs_cli_fail(NULL, err, &error);
}
