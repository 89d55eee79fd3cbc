#include "tools/mount/background.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fs/base/array.h"
#include "kernels/bytes.h"
#include "tools/cli/cli.h"

static int ready_fd = -1;
static struct dfs_array inherited_fds; /* int */
static atomic_bool detached;
static pid_t child;
static volatile sig_atomic_t ending_signal;

static void log_line(int priority, const char *line)
{
    syslog(priority, "%s", line);
    if (!detached && priority <= LOG_WARNING)
        fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
}

static void pass_on(int signal_number)
{
    if (signal_number != SIGHUP) /* A daemon that is past its prompt ignores that one. */
        ending_signal = signal_number;
    kill(child, signal_number);
}

static int die_of(int signal_number)
{
    signal(signal_number, SIG_DFL);
    raise(signal_number);
    return DFS_EXIT_FAILURE;
}

/* The parent outlives the child's prompt, so that the shell gets the terminal back as it was. A child that is
 * signalled just as it mounts still does so, then unmounts at once. That is no success: whatever the caller
 * saved next would land in the bare mount point. */
static int await_child(int fd)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    sigset_t passed_on, usual;
    sigemptyset(&passed_on);
    for (size_t i = 0; i < DFS_COUNT(signals); i++) {
        struct sigaction inherited;
        sigaction(signals[i], NULL, &inherited);
        if (inherited.sa_handler != SIG_IGN)
            signal(signals[i], pass_on);
        sigaddset(&passed_on, signals[i]);
    }
    char byte;
    bool ready = TEMP_FAILURE_RETRY(read(fd, &byte, 1)) == 1;
    sigprocmask(SIG_BLOCK, &passed_on, &usual);
    if (ready && !ending_signal)
        return DFS_EXIT_OK;
    sigprocmask(SIG_SETMASK, &usual, NULL);
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return DFS_EXIT_FAILURE;
    if (WIFSIGNALED(status))
        return die_of(WTERMSIG(status));
    return ready ? die_of(ending_signal) : WEXITSTATUS(status);
}

/* Notes the descriptors that were inherited, which are those without FD_CLOEXEC. This must be done early,
 * since a library may later open such descriptors too. */
static void find_inherited(void)
{
    DIR *dir = opendir("/proc/self/fd");
    if (!dir)
        return;
    for (const struct dirent *entry; (entry = readdir(dir));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
            dfs_array_push(&inherited_fds, &fd);
    }
    closedir(dir);
}

int dfs_background_fork(void)
{
    int fds[2];
    if (pipe2(fds, O_CLOEXEC) || (child = fork()) < 0) {
        dfs_log(LOG_ERR, "cannot start the daemon: %s; raise the limit on processes, or use -f",
                strerror(errno));
        return DFS_EXIT_FAILURE;
    }
    close(fds[child ? 1 : 0]);
    if (child)
        return await_child(fds[0]);
    ready_fd = fds[1];
    find_inherited();
    openlog("dynafs", LOG_PID, LOG_DAEMON);
    dfs_log_set_sink(log_line);
    return -1;
}

void dfs_background_close_inherited(void)
{
    for (size_t i = 0; i < inherited_fds.count; i++)
        close(((int *)inherited_fds.items)[i]);
    free(inherited_fds.items);
    inherited_fds = (struct dfs_array){0};
}

void dfs_background_ready(void)
{
    detached = true;
    setsid();
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; null >= 0 && fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    if (null >= 0)
        close(null);
    if (write(ready_fd, "", 1) != 1)
        dfs_log(LOG_WARNING, "mounted, but the command that asked for it is gone");
    close(ready_fd);
}
