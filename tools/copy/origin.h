/* Opening the source of a copy, and keeping its commit's files from being deleted meanwhile. */
#pragma once

#include "fs/replica/copy.h"
#include "tools/cli/target.h"
#include "tools/cli/unlock.h"

struct dfs_origin {
    /* Its mount point is empty if the volume is read without a daemon's help. Otherwise the daemon holds the
     * commit for as long as its call lasts. */
    struct dfs_target target;
    struct dfs_unlocked volume;
    struct dfs_edition edition;
    struct dfs_copy_source source;
};

/* Sets the target from a mount point, a volume's folder or a URL. It changes nothing, and needs no
 * closing. */
int dfs_origin_find(struct dfs_origin *origin, const char *path, struct dfs_error *error);

/* Close it even if this fails. Returns -EBUSY if a writer has the volume and cannot be asked for a hold. */
int dfs_origin_open(struct dfs_origin *origin, const struct dfs_bucket_settings *settings,
                    struct dfs_error *error);

/* Has the daemon ended, and its hold with it? */
bool dfs_origin_is_lost(const struct dfs_origin *origin);

/* As dfs_cli_close(). */
int dfs_origin_close(struct dfs_origin *origin, int err, struct dfs_error *error);
