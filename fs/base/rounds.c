#include "fs/base/rounds.h"

#include "fs/base/clock.h"

void dfs_rounds_init(struct dfs_rounds *rounds)
{
    *rounds = (struct dfs_rounds){0};
    dfs_cond_init(&rounds->wake);
    dfs_cond_init(&rounds->progress);
}

void dfs_rounds_destroy(struct dfs_rounds *rounds)
{
    pthread_cond_destroy(&rounds->wake);
    pthread_cond_destroy(&rounds->progress);
}

void dfs_rounds_ask(struct dfs_rounds *rounds)
{
    if (!dfs_rounds_wanted(rounds))
        pthread_cond_signal(&rounds->wake);
    rounds->wanted = rounds->begun + 1;
}

int dfs_rounds_await(struct dfs_rounds *rounds, pthread_mutex_t *lock, int unstaffed)
{
    dfs_rounds_ask(rounds);
    uint64_t ticket = rounds->wanted;
    while (rounds->staffed && rounds->ended < ticket)
        pthread_cond_wait(&rounds->progress, lock);
    return rounds->ended < ticket ? unstaffed : rounds->result;
}

void dfs_rounds_begin(struct dfs_rounds *rounds)
{
    rounds->begun++;
}

void dfs_rounds_end(struct dfs_rounds *rounds, int result)
{
    rounds->ended++;
    rounds->result = result;
    pthread_cond_broadcast(&rounds->progress);
}

bool dfs_rounds_dismiss(struct dfs_rounds *rounds)
{
    bool staffed = rounds->staffed;
    rounds->staffed = false;
    pthread_cond_signal(&rounds->wake);
    pthread_cond_broadcast(&rounds->progress);
    return staffed;
}
