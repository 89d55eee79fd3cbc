/* Listing snapshots, and opening views of them. */
#include "fs/volume/snapshots.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "fs/volume/state.h"
#include "fs/volume/tethers.h"
#include "fs/volume/view.h"

enum { VIEW_CACHE_KIB = 1024 };

int dfs_snapshot_check_name(const char *name, struct dfs_error *error)
{
    if (strlen(name) > DFS_MAX_SNAPSHOT_NAME)
        return dfs_fail(
            error, -ENAMETOOLONG,
            "a snapshot's name can have up to %d bytes, and this one has %zu; choose a shorter one",
            DFS_MAX_SNAPSHOT_NAME, strlen(name));
    const char *fault = dfs_catalog_name_fault(name);
    return fault ? dfs_fail(error, -EINVAL,
                            "'%s' is not a valid name for a snapshot: %s; choose another name", name, fault)
                 : 0;
}

static int oldest_first(const void *a, const void *b)
{
    return DFS_ORDER(((const struct dfs_snapshot *)a)->id, ((const struct dfs_snapshot *)b)->id);
}

/* Adds to what deleting one snapshot would free. Snapshots hold whole segments, so a segment counts only if
 * no other snapshot holds it, and then only with its dead bytes, which the caller passes as `len`. */
static void credit(struct dfs_array *snapshots, const struct dfs_pinned_segment *pinned, uint64_t len)
{
    if (!pinned || pinned->holders != 1)
        return;
    struct dfs_snapshot *holder = bsearch(&(struct dfs_snapshot){.id = pinned->holder}, snapshots->items,
                                          snapshots->count, sizeof *holder, oldest_first);
    if (holder)
        holder->exclusive_bytes += len;
}

static int measure(struct dfs_array *snapshots, struct dfs_volume *volume, const struct dfs_catalog *catalog)
{
    struct dfs_array meta = {0}, data = {0};
    int err = dfs_pages_segments(&meta, volume->fs.pages);
    for (size_t i = 0; !err && i < meta.count; i++) {
        const struct dfs_meta_segment *segment = dfs_roster_at(&meta, i);
        credit(snapshots, dfs_catalog_pinned(catalog, segment->id, false),
               2 * (uint64_t)dfs_meta_segment_dead(segment) * DFS_PAGE_SIZE);
    }
    /* The snapshots of a volume whose own store is damaged can still be listed. */
    if (!err && volume->fs.store && dfs_volume_segments(&data, volume) == -ENOMEM)
        err = -ENOMEM;
    for (size_t i = 0; !err && i < data.count; i++) {
        const struct dfs_usage *usage = (struct dfs_usage *)data.items + i;
        credit(snapshots, dfs_catalog_pinned(catalog, usage->id, true),
               usage->size - dfs_min(usage->size, usage->live));
    }
    free(meta.items);
    free(data.items);
    return err;
}

/* Lists the snapshot with that name, or all of them for NULL. */
static int list(struct dfs_array *snapshots, struct dfs_volume *volume, const char *name)
{
    struct dfs_catalog *catalog = dfs_pages_catalog(volume->fs.pages);
    struct dfs_array found = {0};
    int err = 0;
    for (size_t i = 0; !err && i < dfs_catalog_count(catalog); i++) {
        const struct dfs_catalog_entry *entry = (struct dfs_catalog_entry *)catalog->entries.items + i;
        if (name && strcmp(name, entry->name) != 0)
            continue;
        struct dfs_snapshot snapshot = {.id = entry->id,
                                        .time = entry->time,
                                        .generation = entry->generation,
                                        .file_bytes = entry->file_bytes};
        memcpy(snapshot.name, entry->name, sizeof snapshot.name);
        err = dfs_array_push(&found, &snapshot);
    }
    dfs_array_sort(&found, sizeof(struct dfs_snapshot), oldest_first);
    if (!err && found.count && !(err = measure(&found, volume, catalog)))
        err = dfs_array_append(snapshots, found.items, found.count, sizeof(struct dfs_snapshot));
    free(found.items);
    dfs_catalog_release(catalog);
    return err;
}

int dfs_snapshot_list(struct dfs_array *snapshots, struct dfs_volume *volume)
{
    return list(snapshots, volume, NULL);
}

int dfs_snapshot_find(struct dfs_snapshot *snapshot, struct dfs_volume *volume, const char *name,
                      struct dfs_error *error)
{
    struct dfs_array found = {0};
    int err = list(&found, volume, name);
    if (err)
        dfs_error_set(error, "out of memory");
    else if (found.count)
        *snapshot = *(struct dfs_snapshot *)found.items;
    else
        err =
            dfs_fail(error, -ENOENT, "no snapshot is named '%.300s'; dynafs-snapshot list shows them", name);
    free(found.items);
    return err;
}

size_t dfs_snapshot_count(struct dfs_volume *volume)
{
    struct dfs_pages_status status;
    dfs_pages_status(&status, volume->fs.pages);
    return status.snapshots;
}

int dfs_snapshot_open_pages(struct dfs_volume **out, struct dfs_volume *volume, uint64_t id,
                            struct dfs_error *error)
{
    struct dfs_volume *view = calloc(1, sizeof *view);
    if (!view)
        return dfs_fail(error, -ENOMEM, "out of memory");
    dfs_fs_init(&view->fs);
    view->fs.health.origin = &volume->fs.health;
    view->fs.identity = volume->fs.identity;
    view->fs.engine = volume->fs.engine;
    view->fs.ledger = volume->fs.ledger;
    view->fs.read_only = true;
    view->storage = volume->storage;
    view->handles = volume->handles;
    view->sizes = volume->sizes;
    view->origin = volume;
    int err = dfs_tether_snapshot(&view->tether, volume, id);
    if (!err)
        err = dfs_pages_open_snapshot(&view->fs.pages, volume->fs.pages, id, &view->fs.health);
    if (!err) {
        *out = view;
        return 0;
    }
    dfs_volume_abandon(view);
    return dfs_fail(error, err, "%s",
                    err == -ENOENT    ? "the snapshot has been deleted"
                    : err == -ENOTSUP ? "the snapshot uses a feature that needs a newer dynafs"
                                      : "out of memory");
}

int dfs_snapshot_open(struct dfs_volume **out, struct dfs_volume *volume, uint64_t id,
                      struct dfs_error *error)
{
    struct dfs_volume *view;
    int err = dfs_snapshot_open_pages(&view, volume, id, error);
    if (err)
        return err;
    err = dfs_view_load(view);
    if (!err) {
        dfs_store_limit_cache(view->fs.store, VIEW_CACHE_KIB);
        *out = view;
        return 0;
    }
    dfs_volume_abandon(view);
    if (err == -EUCLEAN)
        return dfs_fail(error, err, "the snapshot's metadata is damaged; run dynafs-fsck");
    return dfs_fail(error, err, "cannot read the snapshot: %s; check the disk, and try again",
                    strerror(-err));
}

void dfs_snapshot_close(struct dfs_volume *view)
{
    dfs_volume_abandon(view);
}
