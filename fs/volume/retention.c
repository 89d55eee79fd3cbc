#include "fs/volume/retention.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/log/incoming.h"
#include "fs/volume/state.h"
#include "fs/volume/tethers.h"

static uint64_t key_of(const struct dfs_retained *segment)
{
    return dfs_segment_key(segment->id, segment->data);
}

/* Under the filesystem's lock. */
static void mark_holds_taken(struct dfs_array *segments, size_t first, const struct dfs_writing *writing)
{
    for (size_t i = first; writing && i < segments->count; i++) {
        struct dfs_retained *segment = (struct dfs_retained *)segments->items + i;
        if (writing->holds_begun || dfs_table_find(&writing->held, key_of(segment)))
            segment->holds |= DFS_HOLD_TAKEN;
    }
}

/* Under the filesystem's lock, with a catalog that was fetched under it or before. */
static unsigned holds_of_snapshots(struct dfs_volume *volume, const struct dfs_catalog *catalog,
                                   const struct dfs_retained *segment)
{
    return (dfs_catalog_pinned(catalog, segment->id, segment->data) ? DFS_HOLD_SNAPSHOT : 0) |
           (dfs_tether_has(volume, segment->id, segment->data) ? DFS_HOLD_TETHER : 0);
}

/* Pins are taken under the filesystem's lock, and an appender's lasts until its extent is recorded. So a
 * segment that has no pin and nothing live, both seen under that lock, stays so. */
static unsigned holds_on_data(struct dfs_volume *volume, const struct dfs_usage *usage)
{
    bool open = usage->state == DFS_SEGMENT_OPEN && volume->writing && usage->id.mount == volume->writing->id;
    if (usage->live || open)
        return (usage->live ? DFS_HOLD_CONTENTS : 0) | (open ? DFS_HOLD_WRITER : 0);
    return volume->fs.log && dfs_datalog_pinned(volume->fs.log, usage->id) ? DFS_HOLD_READER : 0;
}

/* Adds the data segments that snapshots hold but the store does not know. A salvage of the store may have
 * lost their rows, so the catalog decides. */
static int list_unknown_pinned(struct dfs_array *segments, struct dfs_store *store,
                               const struct dfs_catalog *catalog)
{
    int err = 0;
    for (size_t i = 0; !err && catalog && i < catalog->pinned.count; i++) {
        const struct dfs_segment_use *use = &((struct dfs_pinned_segment *)catalog->pinned.items)[i].use;
        struct dfs_usage usage;
        if (use->data && dfs_usage_get(&usage, store, use->id.seq) == -ENOENT)
            err = dfs_array_push(segments, (&(struct dfs_retained){use->id, true, false, DFS_HOLD_SNAPSHOT}));
    }
    return err;
}

static int list_data_locked(struct dfs_array *segments, struct dfs_volume *volume)
{
    struct dfs_array usages = {0};
    size_t first = segments->count;
    struct dfs_catalog *catalog = dfs_pages_catalog(volume->fs.pages);
    int err = dfs_usage_list(&usages, volume->fs.store);
    for (size_t i = 0; !err && i < usages.count; i++) {
        const struct dfs_usage *usage = (struct dfs_usage *)usages.items + i;
        struct dfs_retained segment = {usage->id, true, usage->state == DFS_SEGMENT_FINISHED,
                                       holds_on_data(volume, usage)};
        segment.holds |= holds_of_snapshots(volume, catalog, &segment);
        err = dfs_array_push(segments, &segment);
    }
    if (!err)
        err = list_unknown_pinned(segments, volume->fs.store, catalog);
    dfs_catalog_release(catalog);
    free(usages.items);
    mark_holds_taken(segments, first, volume->writing);
    return err;
}

static int list_data(struct dfs_array *segments, struct dfs_volume *volume)
{
    int err = dfs_fs_enter(&volume->fs, DFS_TO_READ);
    return dfs_fs_leave(&volume->fs, err ? err : list_data_locked(segments, volume));
}

static int list_meta(struct dfs_array *segments, struct dfs_volume *volume)
{
    struct dfs_array known = {0};
    size_t first = segments->count;
    int err = dfs_pages_segments(&known, volume->fs.pages);
    pthread_mutex_lock(&volume->fs.lock);
    for (size_t i = 0; !err && i < known.count; i++) {
        const struct dfs_meta_segment *meta = (struct dfs_meta_segment *)known.items + i;
        struct dfs_retained segment = {meta->id, false, meta->finished,
                                       (meta->live ? DFS_HOLD_CONTENTS : 0) |
                                           (meta->needed ? DFS_HOLD_COMMITS : 0) |
                                           (meta->pinned || meta->shelved ? DFS_HOLD_SNAPSHOT : 0)};
        segment.holds |= holds_of_snapshots(volume, NULL, &segment);
        err = dfs_array_push(segments, &segment);
    }
    free(known.items);
    mark_holds_taken(segments, first, volume->writing);
    pthread_mutex_unlock(&volume->fs.lock);
    return err;
}

int dfs_retention_list(struct dfs_array *segments, struct dfs_volume *volume)
{
    int err = list_meta(segments, volume);
    return err ? err : list_data(segments, volume);
}

int dfs_retention_manifest(struct dfs_array *rows, struct dfs_volume *volume)
{
    struct dfs_array segments = {0};
    int err = list_data_locked(&segments, volume);
    for (size_t i = 0; !err && i < segments.count; i++) {
        const struct dfs_retained *segment = (struct dfs_retained *)segments.items + i;
        if (segment->holds & (DFS_HOLD_CONTENTS | DFS_HOLD_SNAPSHOT))
            err = segment->holds & DFS_HOLD_WRITER
                      ? -EAGAIN
                      : dfs_array_push(rows,
                                       (&(struct dfs_manifest_row){segment->id, true, segment->finished}));
    }
    free(segments.items);
    return err;
}

void dfs_retention_begin_hold(struct dfs_volume *volume)
{
    pthread_mutex_lock(&volume->fs.lock);
    if (volume->writing)
        volume->writing->holds_begun++;
    pthread_mutex_unlock(&volume->fs.lock);
}

static uint64_t key_of_row(const struct dfs_manifest_row *row)
{
    return dfs_segment_key(row->id, row->data);
}

static void count_down(struct dfs_table *held, const struct dfs_manifest_row *rows, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct dfs_cell *cell = dfs_table_find(held, key_of_row(&rows[i]));
        if (!--cell->count)
            dfs_table_remove(held, cell);
    }
}

int dfs_retention_keep(struct dfs_volume *volume, const struct dfs_array *rows)
{
    struct dfs_writing *writing = volume->writing;
    if (!writing)
        return 0;
    int err = 0;
    pthread_mutex_lock(&volume->fs.lock);
    for (size_t i = 0; !err && rows && i < rows->count; i++) {
        struct dfs_cell *cell =
            dfs_table_put(&writing->held, key_of_row((struct dfs_manifest_row *)rows->items + i));
        if (cell) {
            cell->count++;
        } else {
            count_down(&writing->held, rows->items, i);
            err = -ENOMEM;
        }
    }
    writing->holds_begun--;
    pthread_mutex_unlock(&volume->fs.lock);
    return err;
}

/* The cleaner may have fallen quiet while only the hold kept some segments. */
void dfs_retention_let_go(struct dfs_volume *volume, const struct dfs_array *rows)
{
    if (!volume->writing)
        return;
    pthread_mutex_lock(&volume->fs.lock);
    count_down(&volume->writing->held, rows->items, rows->count);
    dfs_rounds_ask(&volume->fs.pace.cleaning);
    pthread_mutex_unlock(&volume->fs.lock);
}

static int learn_pinned(struct dfs_store *store, const struct dfs_catalog *catalog)
{
    int err = 0;
    for (size_t i = 0; !err && catalog && i < catalog->pinned.count; i++) {
        const struct dfs_segment_use *use = &((struct dfs_pinned_segment *)catalog->pinned.items)[i].use;
        struct dfs_usage usage;
        if (use->data && dfs_usage_get(&usage, store, use->id.seq) == -ENOENT)
            err = dfs_usage_learn(store, &(struct dfs_usage){use->id, use->size, 0, DFS_SEGMENT_ABANDONED});
    }
    return err;
}

int dfs_retention_pin(struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    struct dfs_array usages = {0};
    int err = dfs_fs_enter(fs, DFS_TO_READ);
    struct dfs_catalog *catalog = dfs_pages_catalog(fs->pages);
    if (!err && volume->writing)
        err = learn_pinned(fs->store, catalog);
    /* Files can be read without the table of segments. */
    if (!err && dfs_usage_totals(fs->store).segments)
        err = dfs_usage_list(&usages, fs->store);
    for (size_t i = 0; i < usages.count; i++) {
        struct dfs_segment_id id = ((struct dfs_usage *)usages.items)[i].id;
        dfs_usage_pin(fs->store, id.seq, dfs_catalog_pinned(catalog, id, true));
    }
    dfs_fs_account(fs);
    dfs_catalog_release(catalog);
    free(usages.items);
    return dfs_fs_leave(fs, err);
}

/* Returns whether it was known already. */
static bool mark_undeletable(struct dfs_volume *volume, const struct dfs_retained *segment)
{
    pthread_mutex_lock(&volume->fs.lock);
    struct dfs_cell *cell = dfs_table_put(&volume->writing->undeletable, key_of(segment));
    bool known = cell && cell->count++;
    pthread_mutex_unlock(&volume->fs.lock);
    return known;
}

static bool all_undeletable(struct dfs_volume *volume, const struct dfs_array *segments)
{
    bool all = true;
    pthread_mutex_lock(&volume->fs.lock);
    for (size_t i = 0; all && i < segments->count; i++)
        all =
            dfs_table_find(&volume->writing->undeletable, key_of((struct dfs_retained *)segments->items + i));
    pthread_mutex_unlock(&volume->fs.lock);
    return all;
}

/* Keeps only the segments that nothing holds. */
static void keep_dead(struct dfs_dead *dead)
{
    struct dfs_retained *segments = dead->segments.items;
    size_t kept = 0;
    for (size_t i = 0; i < dead->segments.count; i++) {
        dead->more_soon |= segments[i].holds == DFS_HOLD_READER;
        if (!segments[i].holds)
            segments[kept++] = segments[i];
    }
    dead->segments.count = kept;
}

int dfs_retention_find_dead(struct dfs_dead *dead, struct dfs_volume *volume)
{
    *dead = (struct dfs_dead){0};
    int err = list_data(&dead->segments, volume);
    keep_dead(dead);
    /* If the only dead segments are ones that we have failed to delete before, report none. They are tried
     * again along with others, so that an idle volume does not commit for ever on their account. */
    if (err || all_undeletable(volume, &dead->segments))
        dead->segments.count = 0;
    return err;
}

static int remove_file(struct dfs_volume *volume, struct dfs_segment_file file)
{
    dfs_handles_drop(volume->handles, file);
    return dfs_storage_remove(volume->storage, dfs_segment_path(file.id, file.kind).text);
}

static enum dfs_segment_kind first_file(const struct dfs_retained *segment)
{
    return segment->data ? DFS_DATA : DFS_TWIN_A;
}

static void complain(struct dfs_volume *volume, const struct dfs_retained *segment, int err)
{
    if (!mark_undeletable(volume, segment))
        dfs_log(LOG_WARNING, "cannot delete %s%s: %s; it is not needed, so remove it by hand",
                dfs_segment_path(segment->id, first_file(segment)).text,
                segment->data ? "" : " or its mirror copy", strerror(-err));
}

/* For segments that share a folder. Keeps those whose removal is durable, and returns how many they are. */
static size_t remove_from_folder(struct dfs_volume *volume, struct dfs_retained *segments, size_t count)
{
    struct dfs_path folder = dfs_segment_folder(segments->id, first_file(segments));
    size_t gone = 0;
    for (const struct dfs_retained *segment = segments; segment < segments + count; segment++) {
        int err = remove_file(volume, (struct dfs_segment_file){segment->id, first_file(segment)});
        if (!err && !segment->data)
            err = remove_file(volume, (struct dfs_segment_file){segment->id, DFS_TWIN_B});
        if (err)
            complain(volume, segment, err);
        else
            segments[gone++] = *segment;
    }
    int err = gone ? volume->storage->ops->sync_dir(volume->storage, folder.text) : 0;
    for (size_t i = 0; err && err != -ENOENT && i < gone; i++)
        mark_undeletable(volume, &segments[i]);
    return err && err != -ENOENT ? 0 : gone;
}

/* Deleting a cleaned segment is safe only while the segments that took its chunks are still there. */
static int confirm_successors(struct dfs_volume *volume, const struct dfs_dead *dead)
{
    const struct dfs_retained *segments = dead->segments.items;
    for (size_t i = 0; i < dead->segments.count; i++)
        dfs_datalog_forget(volume->fs.log, segments[i].id);
    int err = dfs_datalog_confirm(volume->fs.log);
    if (dfs_is_loss(err))
        dfs_health_report(
            &volume->fs.health, DFS_DAMAGED,
            "another program has removed or truncated a new data segment, so no segments will be deleted");
    return err;
}

static bool share_folder(const struct dfs_retained *a, const struct dfs_retained *b)
{
    return strcmp(dfs_segment_folder(a->id, DFS_DATA).text, dfs_segment_folder(b->id, DFS_DATA).text) == 0;
}

/* A segment may die between the two commits that make a snapshot, and so be found dead just before the
 * catalog holds it. So the catalog is asked again before anything is deleted. */
static void spare_pinned(struct dfs_volume *volume, struct dfs_dead *dead)
{
    pthread_mutex_lock(&volume->fs.lock);
    struct dfs_catalog *catalog = dfs_pages_catalog(volume->fs.pages);
    for (size_t i = 0; i < dead->segments.count; i++) {
        struct dfs_retained *segment = (struct dfs_retained *)dead->segments.items + i;
        segment->holds = holds_of_snapshots(volume, catalog, segment);
    }
    pthread_mutex_unlock(&volume->fs.lock);
    dfs_catalog_release(catalog);
    keep_dead(dead);
}

/* The rows outlast the files, so a crash in between leaves no file that the store does not know. */
int dfs_retention_delete_data(struct dfs_volume *volume, struct dfs_dead *dead)
{
    struct dfs_fs *fs = &volume->fs;
    spare_pinned(volume, dead);
    struct dfs_retained *segments = dead->segments.items;
    int err = dead->segments.count ? confirm_successors(volume, dead) : 0;
    for (size_t begin = 0, end; !err && begin < dead->segments.count; begin = end) {
        for (end = begin + 1; end < dead->segments.count && share_folder(&segments[begin], &segments[end]);
             end++)
            continue;
        size_t gone = remove_from_folder(volume, segments + begin, end - begin);
        err = dfs_fs_enter(fs, DFS_TO_TIDY);
        for (size_t i = 0; !err && i < gone; i++)
            err = dfs_usage_forget(fs->store, segments[begin + i].id.seq);
        err = dfs_fs_leave(fs, err);
    }
    return err;
}

/* The checkpoint that the heads name still lists these segments, as dead. So if we crash before their files
 * are gone, the next writer deletes them. */
void dfs_retention_delete_meta(struct dfs_volume *volume)
{
    struct dfs_dead dead = {0};
    if (list_meta(&dead.segments, volume) == 0)
        keep_dead(&dead);
    else
        dead.segments.count = 0;
    struct dfs_retained *segments = dead.segments.items;
    size_t gone = dead.segments.count ? remove_from_folder(volume, segments, dead.segments.count) : 0;
    for (size_t i = 0; i < gone; i++)
        dfs_pages_forget(volume->fs.pages, segments[i].id);
    free(segments);
}

void dfs_retention_delete_leftovers(struct dfs_volume *volume)
{
    struct dfs_array *leftovers = &volume->writing->leftovers;
    for (size_t i = 0; i < leftovers->count; i++)
        remove_file(volume, ((struct dfs_segment_file *)leftovers->items)[i]);
    leftovers->count = 0;
}

int dfs_retention_delete_incoming(struct dfs_volume *volume)
{
    int found = dfs_incoming_exists(volume->storage);
    if (found <= 0)
        return found;
    int err = dfs_incoming_remove(volume->storage, &volume->writing->incoming);
    return err ? err : dfs_incoming_end(volume->storage);
}
