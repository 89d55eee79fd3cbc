/* Opening the source of a copy, and keeping its commit's files from being deleted meanwhile. */
#pragma once

#include "fs/base/call.h"
#include "fs/base/mounts.h"
#include "fs/replica/copy.h"

struct dfs_origin {
    char folder[PATH_MAX];
    char mountpoint[PATH_MAX]; /* Empty if the folder is read without a daemon's help. */
    struct dfs_call call;      /* The daemon holds the commit for as long as this lasts. */
    struct dfs_edition edition;
    struct dfs_copy_source source;
};

/* Sets the two paths from a mount point or a volume's folder. It changes nothing, and needs no closing. */
int dfs_origin_find(struct dfs_origin *origin, const char *path, struct dfs_error *error);

/* Close it even if this fails. Returns -EBUSY if a writer has the volume and cannot be asked for a hold. */
int dfs_origin_open(struct dfs_origin *origin, struct dfs_error *error);

/* Has the daemon ended, and its hold with it? */
bool dfs_origin_is_lost(const struct dfs_origin *origin);

void dfs_origin_close(struct dfs_origin *origin);
