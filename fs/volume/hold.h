/* A hold fixes one commit of an open volume as a set of files that never change, so that a copy or a check
 * can read them while the volume stays in use. Retention keeps those files until the hold is released. */
#pragma once

#include "fs/volume/volume.h"

/* Nothing in it changes while it lasts. */
struct dfs_hold {
    /* The bytes of a head that names the commit, and the manifest in them, which lists the files. Both are
     * empty in a read-only view of a volume that crashed, as only the key can tell what that one needs. */
    struct dfs_array head;
    struct dfs_manifest manifest;

    uint64_t generation;
    struct dfs_pages_options where; /* Makes dfs_view_find() open this commit. */
};

/* Commits all that was written before the call, and finishes the open segments of both logs. It changes no
 * stored byte in a read-only volume, if the writer is dormant, or if nothing has changed since the last hold.
 * Any thread may call it. It fails as dfs_volume_sync() does. */
int dfs_hold_take(struct dfs_hold **out, struct dfs_volume *volume);

/* Frees it. Every hold must be released before its volume is closed. Accepts NULL. */
void dfs_hold_release(struct dfs_hold *hold, struct dfs_volume *volume);
