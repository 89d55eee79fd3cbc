#include "fs/file/move.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "fs/file/emit.h"
#include "fs/file/fetch.h"
#include "fs/store/segments.h"

/* A segment of tiny files has hundreds of thousands of extents. A lap of this many takes 8 MiB of memory. */
enum { LAP_EXTENTS = 65536, STEP_OVER = 1 };

/* Records why something had to stay in a segment. Once a loss is recorded, no later error replaces it, since
 * the cleaner gives up on a damaged segment but tries again after any other error. */
static int leave_behind(struct dfs_move *move, struct dfs_segment_id id, int err)
{
    struct dfs_cell *cell = dfs_table_put(&move->left, id.seq);
    if (!cell)
        return -ENOMEM;
    if (!dfs_is_loss(-(int)cell->count))
        cell->count = -err;
    return 0;
}

struct gathering {
    struct dfs_move *move;
    size_t visited;
};

static int gather_extent(void *context, const struct dfs_extent *extent)
{
    struct gathering *gathering = context;
    struct dfs_move *move = gathering->move;
    if (gathering->visited++ && dfs_fs_step_is_over(move->fs))
        return STEP_OVER;
    if (extent->len > DFS_WINDOW)
        return -EIO;
    if (extent->place.off < move->places[move->gathered].off)
        return 0;
    int err = dfs_array_append(&move->tags, extent->tags, dfs_extent_tags_len(extent), 1);
    return err ? err : dfs_array_push(&move->extents, extent);
}

static int file_order(const void *a, const void *b)
{
    const struct dfs_extent *left = a, *right = b;
    return left->ino != right->ino ? DFS_ORDER(left->ino, right->ino) : DFS_ORDER(left->first, right->first);
}

static int gather_lap(struct dfs_move *move)
{
    struct dfs_fs *fs = move->fs;
    move->extents.count = move->tags.count = move->next = 0;
    int err = 0;
    while (!err && move->gathered < move->count && move->extents.count < LAP_EXTENTS) {
        struct dfs_segment_id id = move->places[move->gathered].segment;
        int result = dfs_fs_enter(fs, DFS_TO_READ);
        if (!result)
            result = dfs_extent_each_in(&move->cursor, fs->store, id.seq, gather_extent,
                                        &(struct gathering){move, 0});
        bool damaged = result == -EIO && dfs_store_met_damage(fs->store);
        if (dfs_fs_leave(fs, result) == STEP_OVER)
            continue;
        err = result == -EIO ? leave_behind(move, id, damaged ? -EBADMSG : result) : result;
        move->gathered++;
        move->cursor = 0;
    }
    struct dfs_extent *extents = move->extents.items;
    const uint8_t *tags = move->tags.items;
    for (size_t i = 0; i < move->extents.count; tags += dfs_extent_tags_len(&extents[i++]))
        extents[i].tags = tags;
    dfs_array_sort(&move->extents, sizeof(struct dfs_extent), file_order);
    return err;
}

/* An extent whose file or segment has gone since it was gathered is passed over. */
static int add_if_live(struct dfs_fetch *fetch, struct dfs_move *move, const struct dfs_extent *extent,
                       uint8_t *plain, uint8_t *sealed)
{
    struct dfs_usage usage;
    struct dfs_node *node;
    int err = dfs_usage_get(&usage, move->fs->store, extent->place.segment.seq);
    if (!err)
        err = usage.live ? dfs_node_get(&node, move->fs, extent->ino) : -ENOENT;
    if (err == -EIO)
        return leave_behind(move, extent->place.segment,
                            dfs_store_met_damage(move->fs->store) ? -EBADMSG : err);
    return err == -ENOENT ? 0 : err ? err : dfs_fetch_add(fetch, &node->inode, extent, plain, sealed);
}

static int plan_window(struct dfs_fetch *fetch, struct dfs_move *move, uint8_t *plain, uint8_t *sealed)
{
    const struct dfs_extent *extents = move->extents.items;
    size_t len = 0;
    int err = dfs_fs_enter(move->fs, DFS_TO_READ);
    size_t end = dfs_min(move->extents.count, move->next + dfs_fs_batch_limit(move->fs));
    while (!err && move->next < end && len + extents[move->next].len <= DFS_WINDOW &&
           (!len || !dfs_fs_step_is_over(move->fs))) {
        const struct dfs_extent *extent = &extents[move->next++];
        err = add_if_live(fetch, move, extent, plain + len, sealed + len);
        len += extent->len;
    }
    return dfs_fs_leave(move->fs, err);
}

static void report_damage(struct dfs_move *move, const struct dfs_fetched *item)
{
    const struct dfs_cell *known = dfs_table_find(&move->left, item->extent.place.segment.seq);
    if (!dfs_is_loss(item->err) || (known && dfs_is_loss(-(int)known->count)))
        return;
    char what[200];
    snprintf(what, sizeof what, "%s is damaged, so it cannot be cleaned: %s, in inode %" PRIu64,
             dfs_segment_path(item->extent.place.segment, DFS_DATA).text, dfs_fetch_fault(item->err),
             item->extent.ino);
    if (dfs_health_has(&move->fs->health, DFS_DAMAGED))
        dfs_log(LOG_ERR, "%s; run dynafs-fsck", what);
    dfs_health_report(&move->fs->health, DFS_DAMAGED, "%s", what);
}

/* Packs the ciphertext of the items that verified at the start of `sealed`. */
static int keep_sound(size_t *len, struct dfs_move *move, const struct dfs_fetch *fetch, uint8_t *sealed)
{
    const struct dfs_fetched *items = fetch->items.items;
    int err = 0;
    *len = 0;
    for (const struct dfs_fetched *item = items; !err && item < items + fetch->items.count; item++) {
        if (item->err) {
            report_damage(move, item);
            if (dfs_is_loss(item->err))
                dfs_health_blame(&move->fs->health, item->extent.ino);
            else
                dfs_health_count(&move->fs->health, DFS_TROUBLE_READ);
            err = leave_behind(move, item->extent.place.segment, item->err);
            continue;
        }
        if (item->sealed != sealed + *len)
            memmove(sealed + *len, item->sealed, item->extent.len);
        *len += item->extent.len;
    }
    return err;
}

static int repoint(struct dfs_move *move, const struct dfs_fetch *fetch, struct dfs_place place,
                   unsigned failed_syncs)
{
    struct dfs_fs *fs = move->fs;
    const struct dfs_fetched *item = fetch->items.items, *end = item + fetch->items.count;
    int err = 0;
    while (!err && item < end) {
        err = dfs_fs_enter(fs, DFS_TO_TIDY);
        /* After a failed sync the copy may never become durable, and the original is still there. */
        if (!err && failed_syncs != fs->failed_syncs)
            err = -EIO;
        for (bool first = true; !err && item < end && (first || !dfs_fs_step_is_over(fs));
             first = false, item++) {
            if (item->err)
                continue;
            err = dfs_extent_move(fs->store, &item->extent, place);
            place.off += item->extent.len;
        }
        err = dfs_fs_leave(fs, err);
    }
    return err;
}

static int move_window(struct dfs_move *move, uint8_t *plain, uint8_t *sealed)
{
    struct dfs_fs *fs = move->fs;
    struct dfs_fetch fetch = {.fs = fs};
    size_t len = 0;
    int err = plan_window(&fetch, move, plain, sealed);
    if (!err && (err = dfs_fetch_run(&fetch)) != -ENOMEM)
        err = keep_sound(&len, move, &fetch, sealed);
    struct dfs_place place;
    unsigned failed_syncs = fs->failed_syncs;
    if (!err && len && !(err = dfs_emit_bytes(&place, fs, sealed, len, move->who, DFS_CLEANER))) {
        err = repoint(move, &fetch, place, failed_syncs);
        dfs_datalog_unpin(fs->log, place.segment);
        move->moved += len;
    }
    dfs_fetch_clear(&fetch);
    return err;
}

int dfs_move_step(struct dfs_move *move)
{
    if (move->next == move->extents.count) {
        int err = gather_lap(move);
        return err ? err : move->extents.count != 0;
    }
    struct dfs_area *plain = dfs_area_take(move->fs, DFS_WINDOW),
                    *sealed = dfs_area_take(move->fs, DFS_WINDOW);
    int err = plain && sealed ? move_window(move, plain->bytes, sealed->bytes) : -ENOMEM;
    dfs_area_give(move->fs, plain);
    dfs_area_give(move->fs, sealed);
    return err ? err : 1;
}

void dfs_move_end(struct dfs_move *move)
{
    dfs_table_clear(&move->left, NULL);
    free(move->extents.items);
    free(move->tags.items);
}
