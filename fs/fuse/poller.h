/* Under -o follow on a bucket: the thread that asks for new records, so that the main thread never waits for
 * a server that has gone quiet. It is also where requests that have fallen behind wait for the next move. */
#pragma once

#include "fs/bucket/bucket.h"

struct dfs_poller;

/* `name` is for the log, and must outlive the poller. */
int dfs_poller_start(struct dfs_poller **out, struct dfs_bucket *bucket, const char *name);
/* Ends every wait, now and later. Call dfs_bucket_give_up() too, or freeing may wait for the server. */
void dfs_poller_close(struct dfs_poller *poller);
/* Accepts NULL. */
void dfs_poller_free(struct dfs_poller *poller);

/* An eventfd that is written when the follower should look at the bucket. */
int dfs_poller_fd(const struct dfs_poller *poller);

/* The main thread says that the follower has moved, and up to which record it has nothing more to do. */
void dfs_poller_moved(struct dfs_poller *poller);
void dfs_poller_settled(struct dfs_poller *poller, uint64_t record);

uint64_t dfs_poller_moves(struct dfs_poller *poller);

/* Returns true once there have been more moves than that. Returns false if the newest record has led to none,
 * after `outage_ms`, or if dfs_interrupt_asked(). */
bool dfs_poller_await_move(struct dfs_poller *poller, uint64_t moves);
