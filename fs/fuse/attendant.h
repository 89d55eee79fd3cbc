/* The threads that a mount of a bucket has beyond those of a folder. One of them, the attendant, never waits
 * for the bucket or for the filesystem's lock. It ends the waits of requests, and logs it when the writer has
 * been fenced or a reader has fallen behind. */
#pragma once

#include "fs/fuse/daemon.h"

struct dfs_attendant;

/* Sets the daemon's waits and syncer. Call it before any request is served. For a folder it gives NULL. */
int dfs_attendant_start(struct dfs_attendant **out, struct dfs_daemon *daemon);
/* Call it when no request is being handled any more. Accepts NULL. */
void dfs_attendant_stop(struct dfs_attendant *attendant);
