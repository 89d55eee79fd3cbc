#include "tools/cli/ending.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

#include "fs/bucket/threads.h"
#include "kernels/bytes.h"

enum { PATIENCE_S = 30 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct dfs_ending *endings; /* Guarded by `lock`. */
static atomic_int caught;
static sem_t signalled;

static void die(int ignored)
{
    (void)ignored;
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, caught);
    signal(caught, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    raise(caught);
}

static void note_signal(int number)
{
    int first = 0, saved = errno;
    if (atomic_compare_exchange_strong(&caught, &first, number)) {
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = die}, NULL);
        alarm(PATIENCE_S);
        sem_post(&signalled);
    }
    errno = saved;
}

static void *watch(void *unused)
{
    while (sem_wait(&signalled))
        continue;
    pthread_mutex_lock(&lock);
    for (const struct dfs_ending *ending = endings; ending; ending = ending->next)
        ending->run(ending->context);
    die(0);
    return unused;
}

/* A second SIGINT kills at once. The other signals do not, since timeout(1) and a closing terminal send
 * theirs twice. */
static int start(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    pthread_t thread;
    sem_init(&signalled, 0, 0);
    int err = dfs_thread_start(&thread, watch, NULL);
    if (err)
        return err;
    pthread_detach(thread);
    for (size_t i = 0; i < DFS_COUNT(signals); i++) {
        struct sigaction inherited, action = {.sa_handler = note_signal};
        action.sa_flags = SA_RESTART | (signals[i] == SIGINT ? (int)SA_RESETHAND : 0);
        if (sigaction(signals[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaction(signals[i], &action, NULL);
    }
    return 0;
}

int dfs_ending_add(struct dfs_ending *ending)
{
    static bool started;
    int err = started ? 0 : start();
    if (err)
        return err;
    started = true;
    dfs_ending_hold();
    ending->next = endings;
    endings = ending;
    dfs_ending_allow();
    return 0;
}

void dfs_ending_hold(void)
{
    pthread_mutex_lock(&lock);
}

void dfs_ending_allow(void)
{
    pthread_mutex_unlock(&lock);
    while (caught)
        pause();
}

void dfs_ending_remove(const struct dfs_ending *ending)
{
    struct dfs_ending **link = &endings;
    while (*link && *link != ending)
        link = &(*link)->next;
    if (*link)
        *link = ending->next;
}
