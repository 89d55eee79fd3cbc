#include "fs/fuse/signals.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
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
    *signals = (struct dfs_signals){0};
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

static bool read_signal(int fd)
{
    struct signalfd_siginfo info;
    return read(fd, &info, sizeof info) == sizeof info && info.ssi_signo != SIGHUP;
}

static void *relay(void *context)
{
    struct dfs_signals *signals = context;
    struct pollfd fds[] = {
        {signals->stop_fd, POLLIN, 0}, {signals->source_fd, POLLIN, 0}, {signals->timer_fd, POLLIN, 0}};
    for (unsigned count = 0; count < 2;) {
        TEMP_FAILURE_RETRY(poll(fds, 3, -1));
        if (fds[0].revents)
            return NULL;
        if (fds[2].revents)
            break;
        if (fds[1].revents && read_signal(signals->source_fd)) {
            eventfd_write(signals->fd, 1);
            count++;
        }
    }
    /* The main thread is to give up too, even if it was the timer that said so. */
    eventfd_write(signals->fd, 2);
    signals->give_up(signals->context);
    return NULL;
}

static void close_if_open(int fd)
{
    if (fd >= 0)
        close(fd);
}

static void end_relay(struct dfs_signals *signals)
{
    close_if_open(signals->fd);
    close_if_open(signals->stop_fd);
    close_if_open(signals->timer_fd);
    signals->fd = signals->source_fd;
    signals->give_up = NULL;
}

int dfs_signals_relay(struct dfs_signals *signals, void (*give_up)(void *context), void *context)
{
    signals->give_up = give_up;
    signals->context = context;
    signals->source_fd = signals->fd;
    signals->fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
    signals->stop_fd = eventfd(0, EFD_CLOEXEC);
    signals->timer_fd = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC);
    bool failed = signals->fd < 0 || signals->stop_fd < 0 || signals->timer_fd < 0;
    int err = failed ? -errno : -pthread_create(&signals->relay, NULL, relay, signals);
    if (err)
        end_relay(signals);
    return err;
}

void dfs_signals_give_up_after(struct dfs_signals *signals, unsigned seconds)
{
    timerfd_settime(signals->timer_fd, 0, &(struct itimerspec){.it_value.tv_sec = seconds}, NULL);
}

void dfs_signals_destroy(struct dfs_signals *signals)
{
    dfs_signals_defer(signals);
    if (signals->give_up) {
        eventfd_write(signals->stop_fd, 1);
        pthread_join(signals->relay, NULL);
        end_relay(signals);
    }
    sem_destroy(&signals->deferred);
    close(signals->fd);
}

bool dfs_signals_take(struct dfs_signals *signals)
{
    return signals->give_up ? eventfd_read(signals->fd, &(eventfd_t){0}) == 0 : read_signal(signals->fd);
}
