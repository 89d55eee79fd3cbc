#include "fs/volume/tethers.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/volume/state.h"

bool dfs_tether_has(const struct dfs_volume *volume, struct dfs_segment_id id, bool data)
{
    return dfs_table_find(&volume->tethered, dfs_segment_key(id, data));
}

/* Call it under the same hold of the filesystem's lock as the look at the catalog. `tether` has a struct
 * dfs_segment_use for each segment. After a failure, it keeps only those that were tied. */
static int tie(struct dfs_array *tether, struct dfs_volume *volume)
{
    for (size_t i = 0; i < tether->count; i++) {
        const struct dfs_segment_use *use = (struct dfs_segment_use *)tether->items + i;
        struct dfs_cell *cell = dfs_table_put(&volume->tethered, dfs_segment_key(use->id, use->data));
        if (!cell) {
            tether->count = i;
            return -ENOMEM;
        }
        cell->count++;
    }
    return 0;
}

int dfs_tether_snapshot(struct dfs_array *tether, struct dfs_volume *volume, uint64_t id)
{
    pthread_mutex_lock(&volume->fs.lock);
    struct dfs_catalog *catalog = dfs_pages_catalog(volume->fs.pages);
    int err = volume->writing && dfs_catalog_by_id(catalog, id) ? dfs_catalog_uses(tether, catalog, id) : 0;
    int tie_err = tie(tether, volume);
    pthread_mutex_unlock(&volume->fs.lock);
    dfs_catalog_release(catalog);
    return err ? err : tie_err;
}

int dfs_tether_meta_segment(struct dfs_array *tether, struct dfs_volume *volume, struct dfs_segment_id id)
{
    pthread_mutex_lock(&volume->fs.lock);
    struct dfs_catalog *catalog = dfs_pages_catalog(volume->fs.pages);
    const struct dfs_pinned_segment *pinned = dfs_catalog_pinned(catalog, id, false);
    int err = pinned ? dfs_array_push(tether, &pinned->use) : 0;
    if (!err)
        err = tie(tether, volume);
    pthread_mutex_unlock(&volume->fs.lock);
    dfs_catalog_release(catalog);
    return err;
}

/* The cleaner may have fallen quiet while only this tether kept a segment. */
void dfs_tether_end(struct dfs_array *tether, struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    pthread_mutex_lock(&fs->lock);
    struct dfs_catalog *catalog = dfs_pages_catalog(fs->pages);
    for (size_t i = 0; i < tether->count; i++) {
        const struct dfs_segment_use *use = (struct dfs_segment_use *)tether->items + i;
        struct dfs_cell *cell = dfs_table_find(&volume->tethered, dfs_segment_key(use->id, use->data));
        if (--cell->count)
            continue;
        dfs_table_remove(&volume->tethered, cell);
        if (!dfs_catalog_pinned(catalog, use->id, use->data))
            dfs_rounds_ask(&fs->pace.cleaning);
    }
    pthread_mutex_unlock(&fs->lock);
    dfs_catalog_release(catalog);
    free(tether->items);
    *tether = (struct dfs_array){0};
}
