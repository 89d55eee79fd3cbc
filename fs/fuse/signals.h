/* The signals that end a daemon. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

struct dfs_signals {
    int fd; /* Readable when dfs_signals_take() has one. */
    sem_t deferred;
    pthread_t receiver;
    bool fatal;

    /* While they are relayed, `fd` is an eventfd that counts them. */
    int source_fd, stop_fd, timer_fd;
    pthread_t relay;
    void (*give_up)(void *context); /* NULL unless they are. */
    void *context;
};

/* Call it before any thread starts. From then on SIGHUP is ignored, and SIGTERM and SIGINT still kill at
 * once, which is safe while nothing has been accepted. */
int dfs_signals_init(struct dfs_signals *signals);
void dfs_signals_destroy(struct dfs_signals *signals);

/* From now on they only make `fd` readable. */
void dfs_signals_defer(struct dfs_signals *signals);

/* After that: has a thread call `give_up` at the second signal, wherever the others may be waiting. That can
 * happen until the signals are destroyed. */
int dfs_signals_relay(struct dfs_signals *signals, void (*give_up)(void *context), void *context);

/* While they are relayed: has that thread call `give_up` after so many seconds too. */
void dfs_signals_give_up_after(struct dfs_signals *signals, unsigned seconds);

/* Reads one signal, and returns whether it asks the daemon to end. */
bool dfs_signals_take(struct dfs_signals *signals);
