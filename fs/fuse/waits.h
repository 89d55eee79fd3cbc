/* The requests whose callers wait for a mount of a bucket, and ending those waits.
 *
 * During an outage a handler may be stuck behind a lock whose holder waits for the bucket, where it can
 * notice nothing. So a wait is ended by answering on the handler's behalf. The kernel then refuses the
 * handler's own answer, and fs/base/interrupt.h keeps the handler from changing anything. Every call is safe
 * from any thread. */
#pragma once

#include <linux/fuse.h>

#include "fs/bucket/bucket.h"

struct dfs_waits;
struct dfs_wait;

int dfs_waits_new(struct dfs_waits **out, int device);
/* Every wait must have been dropped. Accepts NULL. */
void dfs_waits_free(struct dfs_waits *waits);

/* Call it before the next request is read, which may be this one's interrupt. Returns NULL for a request that
 * nobody waits for. If memory runs out it does too, and that request cannot be interrupted. */
struct dfs_wait *dfs_waits_add(struct dfs_waits *waits, const struct fuse_in_header *request);

/* Takes the kernel's FUSE_INTERRUPT. */
void dfs_waits_interrupt(struct dfs_waits *waits, uint64_t unique);

/* One thread calls these in turn. The first sleeps for up to a second, and returns false once the waits have
 * been closed. The second ends those whose callers want that, or which have outlasted `outage_ms`. */
bool dfs_waits_pause(struct dfs_waits *waits);
void dfs_waits_review(struct dfs_waits *waits, const struct dfs_bucket_status *bucket);
void dfs_waits_close(struct dfs_waits *waits);

/* The rest accept a NULL wait. */

/* Makes it the calling thread's wait and interrupt. NULL ends that. Returns false if it has been answered. */
bool dfs_wait_enter(struct dfs_wait *wait);
/* The thread's wait, with another reference for a handler that answers later. */
struct dfs_wait *dfs_wait_keep(void);
/* Gives up that reference, or the one from dfs_waits_add(). */
void dfs_wait_drop(struct dfs_wait *wait);

/* Is the thread's request one that was interrupted before it changed anything? */
bool dfs_wait_was_interrupted(void);
/* Will its caller die without looking at the answer? */
bool dfs_wait_is_moot(void);
