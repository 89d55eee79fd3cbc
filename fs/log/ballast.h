/* Files of random bytes that hold room on the disk. If a quota or another program takes what is free, they
 * are given up one by one, so that accepted changes and deletions can still be stored. They are in pieces so
 * that the other program cannot take all that is given up at once. Every call is safe from any thread. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "fs/log/storage.h"

enum { DFS_BALLAST_PIECES = 8 };

struct dfs_ballast {
    struct dfs_storage *storage;
    uint64_t piece_len;
    atomic_uint present;  /* A bit for each whole piece. */
    pthread_mutex_t lock; /* Held while a piece is written or removed. */
};

/* Looks for the pieces, and changes nothing. */
void dfs_ballast_init(struct dfs_ballast *ballast, struct dfs_storage *storage, uint64_t piece_len);
void dfs_ballast_destroy(struct dfs_ballast *ballast);

/* The bytes that are on the disk. */
static inline uint64_t dfs_ballast_held(const struct dfs_ballast *ballast)
{
    return __builtin_popcount(ballast->present) * ballast->piece_len;
}

/* Removes one piece, if more than `keep` bytes are held. Returns whether it did. */
bool dfs_ballast_yield(struct dfs_ballast *ballast, uint64_t keep);

/* Writes one piece, if any is missing. */
int dfs_ballast_restore(struct dfs_ballast *ballast);
