/* The thread that tells the kernel what to drop from its caches under -o follow. A notice may wait for a
 * request, and a request may wait for the main thread's next move, so that thread only queues them. */
#pragma once

#include <fuse_lowlevel.h>
#include <stdbool.h>

struct dfs_notices;

int dfs_notices_start(struct dfs_notices **out, struct fuse_session *session);
/* Drops what is queued. Call it while requests are still served. Accepts NULL. */
void dfs_notices_stop(struct dfs_notices *notices);

/* As the calls of struct dfs_change_listener. If memory runs out, they send the notice themselves. */
void dfs_notices_drop_inode(struct dfs_notices *notices, uint64_t ino, bool contents);
void dfs_notices_drop_name(struct dfs_notices *notices, uint64_t parent, const char *name, bool is_new);
