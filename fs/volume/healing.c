#include "fs/volume/healing.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/volume/commit.h"
#include "fs/volume/state.h"
#include "fs/volume/tethers.h"

/* The tether keeps the segment should its snapshots be deleted meanwhile. */
static int heal_closed(struct dfs_volume *volume, const struct dfs_meta_segment *segment)
{
    struct dfs_fs *fs = &volume->fs;
    struct dfs_claim claim = {.len = (uint64_t)segment->blocks * DFS_PAGE_SIZE};
    if (dfs_ledger_room(fs->ledger).now[DFS_FOR_CLEANER] <= claim.len)
        return -ENOSPC;
    struct dfs_array tether = {0};
    int err = dfs_tether_meta_segment(&tether, volume, segment->id);
    if (!err && tether.count) {
        dfs_ledger_take(fs->ledger, &claim);
        pthread_mutex_lock(&volume->writing->healing_lock);
        err = dfs_pages_heal(fs->pages, segment->id);
        pthread_mutex_unlock(&volume->writing->healing_lock);
        dfs_ledger_release(fs->ledger, &claim);
    }
    dfs_tether_end(&tether, volume);
    return err;
}

/* Of the one segment `only`, or of all for NULL. Returns 1 if that one needs a commit first. */
static int heal_distrusted(struct dfs_volume *volume, const struct dfs_segment_id *only)
{
    struct dfs_array segments = {0};
    int result = dfs_pages_segments(&segments, volume->fs.pages);
    for (size_t i = 0; i < segments.count; i++) {
        const struct dfs_meta_segment *segment = dfs_roster_at(&segments, i);
        if (!segment->pinned || !segment->damaged || (only && !dfs_segment_same(*only, segment->id)))
            continue;
        int err = segment->open || segment->shelved ? only != NULL : heal_closed(volume, segment);
        result = result || (!only && err == -EBADMSG) ? result : err;
    }
    free(segments.items);
    return result;
}

int dfs_volume_heal(struct dfs_volume *volume, struct dfs_segment_id id)
{
    dfs_pages_distrust(volume->fs.pages, id);
    int result = heal_distrusted(volume, &id);
    /* A commit that moves the heads closes a segment that is damaged, and takes the catalog out of it. */
    if (result > 0 && !(result = dfs_volume_commit(volume, DFS_COMMIT_HEAD)))
        result = heal_distrusted(volume, &id);
    return result > 0 ? -EBUSY : result;
}

int dfs_volume_heal_pinned(struct dfs_volume *volume)
{
    return heal_distrusted(volume, NULL);
}
