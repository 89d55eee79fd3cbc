/* Moves: live blocks that have been read, so that a checkpoint can write them again. That is how a damaged
 * twin is healed, how what a crash left unsynced is made safe, and how room is won back.
 *
 * A move keeps the reference that it was read by, and the commit leaves it out if the map has another by
 * then. So a move never puts old contents over a newer write, however the two overlap. */
#pragma once

#include <stdatomic.h>

#include "fs/pages/view.h"

struct dfs_block_move {
    struct dfs_map_item item;
    uint8_t page[]; /* Not for a node, which is made anew. */
};

/* Reads a block into a table of struct dfs_block_move. */
int dfs_block_move_read(struct dfs_table *moves, struct dfs_page_view *view, const struct dfs_map_item *item);

/* The moves on their way from the cleaner's thread to a commit. */
struct dfs_move_queue {
    pthread_mutex_t lock; /* Guards `waiting`. No other lock is taken under it. */
    struct dfs_table waiting;
    struct dfs_table frozen; /* The committing thread's alone. */
    atomic_size_t count;     /* In both. */
    atomic_bool dropped;     /* Some were not written, so the cleaner has to find those blocks again. */
};

void dfs_move_queue_init(struct dfs_move_queue *queue);
void dfs_move_queue_destroy(struct dfs_move_queue *queue);

/* For the cleaner. It empties `moves`. */
void dfs_move_queue_add(struct dfs_move_queue *queue, struct dfs_table *moves);

/* For the thread that commits: sets aside the waiting moves, and frees those once it is done with them. */
void dfs_move_queue_freeze(struct dfs_move_queue *queue);
void dfs_move_queue_release(struct dfs_move_queue *queue, bool written);
