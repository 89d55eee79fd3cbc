/* Room on the backing disk. Users' growth stops short of a full disk. If another program fills it anyway,
 * ballast files are given up one by one, so that commits, deletions and the cleaner can still write.
 * Every call is safe from any thread. */
#pragma once

#include "fs/log/storage.h"

struct dfs_room;

/* `piece_size` is that of one ballast file; 0 chooses it by the size of the disk. Changes nothing. */
int dfs_room_new(struct dfs_room **out, struct dfs_storage *storage, uint64_t piece_size);
void dfs_room_free(struct dfs_room *room);

/* The disk's size, and how much of it users may still fill. */
int dfs_room_space(struct dfs_space *space, struct dfs_room *room);

/* Keeps `len` bytes more from users, in place of the last such figure: for what the store is yet to write. */
void dfs_room_set_aside(struct dfs_room *room, uint64_t len);

/* What the volume's own upkeep could write, if it gave up all the ballast. */
uint64_t dfs_room_spare(struct dfs_room *room);

/* May a user add `len` bytes? Returns 0 or -ENOSPC. */
int dfs_room_admit(struct dfs_room *room, uint64_t len);

/* Gives up ballast until the volume's own upkeep can write `len` bytes. Returns whether it can. */
bool dfs_room_make(struct dfs_room *room, uint64_t len);

/* Gives up one piece, for a disk that said ENOSPC despite its figures. Returns whether there was one. */
bool dfs_room_yield(struct dfs_room *room);

/* Writes the missing ballast again, if there is room. Only one thread at a time may. */
void dfs_room_refill(struct dfs_room *room);
