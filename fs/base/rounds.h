/* A job that one background thread does in numbered rounds. Others ask for a round, and may wait for it.
 * Every call needs the one lock that the job's users share. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct dfs_rounds {
    bool staffed; /* A thread is doing the job. Otherwise nobody waits for it. */
    uint64_t wanted, begun, ended;
    int result;              /* Of the round that ended last. */
    pthread_cond_t wake;     /* For that thread. */
    pthread_cond_t progress; /* For those who wait. */
};

void dfs_rounds_init(struct dfs_rounds *rounds);
void dfs_rounds_destroy(struct dfs_rounds *rounds);

/* Asks for a round that has not begun yet. */
void dfs_rounds_ask(struct dfs_rounds *rounds);

/* Asks for a round, and waits until one that began after this call has ended. Returns the result of the
 * latest round, or the value `unstaffed` if no thread does the job. */
int dfs_rounds_await(struct dfs_rounds *rounds, pthread_mutex_t *lock, int unstaffed);

/* For the thread that does the job. */
static inline bool dfs_rounds_wanted(const struct dfs_rounds *rounds)
{
    return rounds->wanted > rounds->begun;
}
void dfs_rounds_begin(struct dfs_rounds *rounds);
void dfs_rounds_end(struct dfs_rounds *rounds, int result);

/* Tells the thread to end, and releases those who wait for it. Returns whether there was one. */
bool dfs_rounds_dismiss(struct dfs_rounds *rounds);
