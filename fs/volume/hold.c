#include "fs/volume/hold.h"

#include <stdlib.h>

#include "fs/volume/commit.h"
#include "fs/volume/retention.h"
#include "fs/volume/state.h"

static void free_hold(struct dfs_hold *hold)
{
    free(hold->head.items);
    dfs_manifest_free(&hold->manifest);
    free(hold);
}

static int describe(struct dfs_hold *hold, struct dfs_volume *volume)
{
    struct dfs_head commit;
    int err = dfs_volume_commit_for_hold(&hold->head, &commit, volume);
    if (err)
        return err;
    hold->generation = commit.generation;
    if (!hold->head.count) {
        hold->where =
            (struct dfs_pages_options){.line = commit.addr.segment.mount, .below = commit.generation + 1};
        return 0;
    }
    hold->where.at = commit;
    return dfs_manifest_parse(&hold->manifest, hold->head.items, hold->head.count);
}

int dfs_hold_take(struct dfs_hold **out, struct dfs_volume *volume)
{
    struct dfs_hold *hold = calloc(1, sizeof *hold);
    if (!hold)
        return -ENOMEM;
    dfs_retention_begin_hold(volume);
    int err = describe(hold, volume);
    int kept = dfs_retention_keep(volume, err ? NULL : &hold->manifest.rows);
    if (err || kept) {
        free_hold(hold);
        return err ? err : kept;
    }
    *out = hold;
    return 0;
}

void dfs_hold_release(struct dfs_hold *hold, struct dfs_volume *volume)
{
    if (!hold)
        return;
    dfs_retention_let_go(volume, &hold->manifest.rows);
    free_hold(hold);
}
