/* The thread that decides when a round of publishing is due, and makes it. The calls of bucket.h that wait
 * for a round are in publisher.c too. */
#pragma once

#include "fs/bucket/state.h"

/* It ends once `writer.ending` or `given_up` is set, or the writer is fenced. */
int dfs_publisher_start(struct dfs_bucket *bucket);

/* Without the lock: reserves room in the cache for an append. It waits for as long as publishing can free
 * some, and otherwise lets the cache pass its size, since nothing else would ever end the wait. */
void dfs_publisher_reserve(struct dfs_bucket *bucket, uint64_t len);

/* Without the lock, for a disk that has refused `len` bytes: frees what it can, and returns whether another
 * try may work. The append began at `began_ns`. */
bool dfs_publisher_relieve(struct dfs_bucket *bucket, uint64_t len, uint64_t began_ns);
