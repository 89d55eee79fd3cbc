#include "fs/volume/recount.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/volume/state.h"

/* If a snapshot's own table of segments is lost, it may need any segment that the live store knows. */
static int list_data_uses(struct dfs_array *uses, struct dfs_volume *volume, struct dfs_pages *pages)
{
    struct dfs_array usages = {0};
    struct dfs_store *store = NULL;
    int err = dfs_store_open(&store, pages, false, NULL);
    if (!err)
        err = dfs_usage_list(&usages, store);
    bool unknown = err == -EUCLEAN || (err && store && dfs_store_met_damage(store));
    dfs_store_close(store);
    if (unknown)
        err = dfs_volume_segments(&usages, volume);
    for (size_t i = 0; !err && i < usages.count; i++) {
        const struct dfs_usage *usage = (struct dfs_usage *)usages.items + i;
        struct dfs_segment_use use = {usage->id, true, usage->size, unknown ? usage->size : usage->live};
        err = use.live ? dfs_array_push(uses, &use) : 0;
    }
    free(usages.items);
    return err;
}

static int add_snapshot(struct dfs_catalog **catalog, struct dfs_volume *volume,
                        const struct dfs_catalog_entry *entry)
{
    struct dfs_pages *pages = NULL;
    struct dfs_array uses = {0};
    struct dfs_catalog *longer = NULL;
    int err = dfs_pages_open_snapshot(&pages, volume->fs.pages, entry->id, NULL);
    if (!err)
        err = dfs_pages_count_uses(&uses, pages);
    if (!err)
        err = list_data_uses(&uses, volume, pages);
    if (!err)
        err = dfs_catalog_with(&longer, *catalog, entry, &uses);
    dfs_catalog_release(*catalog);
    *catalog = longer;
    dfs_pages_free(pages);
    free(uses.items);
    return err;
}

int dfs_recount_snapshots(struct dfs_volume *volume, bool forced)
{
    struct dfs_pages_status status;
    dfs_pages_status(&status, volume->fs.pages);
    if (!forced && !status.catalog_lost[DFS_CATALOG_RUNS])
        return 0;
    struct dfs_catalog *old = dfs_pages_catalog(volume->fs.pages), *new = NULL;
    int err = 0;
    for (size_t i = 0; !err && i < dfs_catalog_count(old); i++)
        err = add_snapshot(&new, volume, dfs_catalog_by_id(old, ((uint64_t *)old->ids.items)[i]));
    if (!err)
        dfs_pages_stage_catalog(volume->fs.pages, new);
    dfs_catalog_release(old);
    dfs_catalog_release(new);
    return err;
}
