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
};

/* Call it before any thread starts. From then on SIGHUP is ignored, and SIGTERM and SIGINT still kill at
 * once, which is safe while nothing has been accepted. */
int dfs_signals_init(struct dfs_signals *signals);
void dfs_signals_destroy(struct dfs_signals *signals);

/* From now on they only make `fd` readable. */
void dfs_signals_defer(struct dfs_signals *signals);

/* Reads one signal, and returns whether it asks the daemon to end. */
bool dfs_signals_take(struct dfs_signals *signals);
