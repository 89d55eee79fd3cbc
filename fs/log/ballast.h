/* Files of random bytes that hold room on the disk. If a quota or another program takes what is free, they
 * are given up one by one, so that accepted changes and deletions can still be stored. They are in pieces so
 * that the other program cannot take all that is given up at once. Every call is safe from any thread.
 *
 * Every volume has the fixed pieces. One with many files also has extra pieces, which are numbered on from
 * those without a gap, and are given up first. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "fs/log/storage.h"

enum { DFS_BALLAST_PIECES = 8 };

struct dfs_ballast {
    struct dfs_storage *storage;
    uint64_t piece_len, extra_piece_len;
    atomic_uint present;  /* A bit for each whole one of the fixed pieces. */
    atomic_uint extras;   /* How many extra pieces there are. */
    pthread_mutex_t lock; /* Held while a piece is written or removed. */
};

/* Looks for the pieces, and changes nothing. */
void dfs_ballast_init(struct dfs_ballast *ballast, struct dfs_storage *storage, uint64_t piece_len,
                      uint64_t extra_piece_len);
void dfs_ballast_destroy(struct dfs_ballast *ballast);

/* The bytes that are on the disk: in the fixed pieces, in the extra ones, and in all. */
static inline uint64_t dfs_ballast_fixed(const struct dfs_ballast *ballast)
{
    return __builtin_popcount(ballast->present) * ballast->piece_len;
}

static inline uint64_t dfs_ballast_extra(const struct dfs_ballast *ballast)
{
    return ballast->extras * ballast->extra_piece_len;
}

static inline uint64_t dfs_ballast_held(const struct dfs_ballast *ballast)
{
    return dfs_ballast_fixed(ballast) + dfs_ballast_extra(ballast);
}

/* Removes an extra piece, or else a fixed one if those hold more than `keep` bytes. Returns its length, or
 * 0. */
uint64_t dfs_ballast_yield(struct dfs_ballast *ballast, uint64_t keep);

/* Removes extra pieces until they hold at most `keep` bytes. */
void dfs_ballast_trim(struct dfs_ballast *ballast, uint64_t keep);

/* Writes a fixed piece if one is missing, or else another extra piece. */
int dfs_ballast_add(struct dfs_ballast *ballast);
