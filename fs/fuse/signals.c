#include "fs/fuse/signals.h"

#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

static sigset_t ending_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGINT);
    return set;
}

/* Threads inherit the blocked signals for life. While this one lives and leaves them unblocked, they take
 * their default action, wherever the others may be stuck. */
static void *receive(void *context)
{
    struct dfs_signals *signals = context;
    sigset_t set = ending_signals();
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    TEMP_FAILURE_RETRY(sem_wait(&signals->deferred));
    return NULL;
}

int dfs_signals_init(struct dfs_signals *signals)
{
    sigset_t set = ending_signals();
    sigaddset(&set, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signals->fd = signalfd(-1, &set, SFD_CLOEXEC);
    if (signals->fd < 0)
        return -errno;
    sem_init(&signals->deferred, 0, 0);
    int err = -pthread_create(&signals->receiver, NULL, receive, signals);
    signals->fatal = !err;
    if (err)
        dfs_signals_destroy(signals);
    return err;
}

void dfs_signals_defer(struct dfs_signals *signals)
{
    if (!signals->fatal)
        return;
    sem_post(&signals->deferred);
    pthread_join(signals->receiver, NULL);
    signals->fatal = false;
}

void dfs_signals_destroy(struct dfs_signals *signals)
{
    dfs_signals_defer(signals);
    sem_destroy(&signals->deferred);
    close(signals->fd);
}

bool dfs_signals_take(struct dfs_signals *signals)
{
    struct signalfd_siginfo info;
    return read(signals->fd, &info, sizeof info) == sizeof info && info.ssi_signo != SIGHUP;
}
