#include "fs/file/bin.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

struct dfs_bin *dfs_bin_new(struct dfs_fs *fs, size_t len)
{
    struct dfs_bin *bin = malloc(sizeof *bin);
    if (!bin)
        return NULL;
    memset(bin, 0,
           offsetof(struct dfs_bin, lots)); /* A bin for one small write should not cost 50 KB of zeros. */
    bin->emission = (struct dfs_emission){.fs = fs, .pieces = bin->pieces, .who = DFS_FOR_COMMIT};
    bin->area = dfs_area_take(fs, len);
    if (bin->area)
        return bin;
    free(bin);
    return NULL;
}

void dfs_bin_free(struct dfs_fs *fs, struct dfs_bin *bin)
{
    dfs_emit_end(&bin->emission);
    dfs_ledger_release(fs->ledger, &bin->claim);
    dfs_area_give(fs, bin->area);
    free(bin);
}

/* With room for a short chunk to grow, which is what the next small write usually does. */
static size_t capacity_for(size_t len)
{
    return dfs_div_up(len, DFS_MIN_CHUNK_SIZE) * DFS_MIN_CHUNK_SIZE;
}

struct dfs_lot *dfs_bin_reuse(struct dfs_bin *bin, const struct dfs_node *node, uint64_t first, size_t len)
{
    uint32_t chunk_size = node->inode.chunk_size;
    uint64_t from = first * chunk_size;
    for (size_t i = node->buffered ? bin->count : 0; i--;) {
        struct dfs_lot *lot = &bin->lots[i];
        uint64_t lot_from = lot->first * chunk_size;
        if (lot->node != node || !lot->len || from > lot_from + lot->len || from + len <= lot_from)
            continue;
        /* An older lot that also has these chunks lies beneath this one, so the search ends here. */
        if (from < lot_from)
            return NULL;
        size_t end = from - lot_from + len,
               more = capacity_for(end) - dfs_min(capacity_for(end), lot->capacity);
        if (more && (i + 1 < bin->count || end > DFS_WINDOW || bin->used + more > bin->area->len))
            return NULL;
        lot->capacity += more;
        bin->used += more;
        return lot;
    }
    return NULL;
}

bool dfs_bin_fits(const struct dfs_bin *bin, size_t len)
{
    return bin->count < DFS_BIN_LOTS && bin->used + capacity_for(len) <= bin->area->len;
}

struct dfs_lot *dfs_bin_add(struct dfs_bin *bin, struct dfs_node *node, uint64_t first, size_t len)
{
    struct dfs_lot *lot = &bin->lots[bin->count++];
    *lot = (struct dfs_lot){
        .node = node, .first = first, .bytes = bin->area->bytes + bin->used, .capacity = capacity_for(len)};
    bin->used += lot->capacity;
    node->buffered++;
    return lot;
}

void dfs_bin_find(struct iovec *chunks, const struct dfs_bin *bin, const struct dfs_node *node,
                  uint64_t first, uint64_t last)
{
    uint32_t chunk_size = node->inode.chunk_size;
    for (const struct dfs_lot *lot = bin->lots; lot < bin->lots + bin->count; lot++) {
        if (lot->node != node)
            continue;
        uint64_t end = dfs_min(last + 1, lot->first + dfs_div_up(lot->len, chunk_size));
        for (uint64_t chunk_no = dfs_max(first, lot->first); chunk_no < end; chunk_no++) {
            size_t at = (chunk_no - lot->first) * chunk_size;
            chunks[chunk_no - first] = (struct iovec){lot->bytes + at, dfs_min(chunk_size, lot->len - at)};
        }
    }
}

static void forget_growth(struct dfs_lot *lot)
{
    lot->node->inode.promised -= lot->growth;
    lot->growth = 0;
}

static void end_lot(struct dfs_lot *lot)
{
    forget_growth(lot);
    lot->node->buffered--;
    lot->node = NULL;
}

void dfs_bin_cut(struct dfs_bin *bin, struct dfs_node *node, uint64_t first)
{
    uint32_t chunk_size = node->inode.chunk_size;
    for (struct dfs_lot *lot = bin->lots; lot < bin->lots + bin->count; lot++) {
        if (lot->node != node || !lot->len || lot->first + dfs_div_up(lot->len, chunk_size) <= first)
            continue;
        if (lot->first >= first) {
            end_lot(lot);
        } else {
            forget_growth(lot);
            lot->len = (first - lot->first) * chunk_size;
        }
    }
}

void dfs_bin_prepare(struct dfs_bin *bin, struct dfs_fs *fs)
{
    dfs_emit_end(&bin->emission);
    bin->emission.count = 0;
    bin->emission.failed_syncs = fs->failed_syncs;
    for (struct dfs_lot *lot = bin->lots; lot < bin->lots + bin->count; lot++) {
        if (!lot->node)
            continue;
        lot->piece = bin->emission.count++;
        bin->pieces[lot->piece] = dfs_piece_of(&lot->node->inode, lot->first, lot->bytes, lot->len);
    }
}

static int record_lot(struct dfs_fs *fs, const struct dfs_bin *bin, struct dfs_lot *lot)
{
    struct dfs_node *node;
    int err = dfs_emit_is_stale(&bin->emission) ? -ERESTART : dfs_node_get(&node, fs, lot->node->inode.ino);
    if (err)
        return err;
    /* A truncation may have shortened the lot since it was sealed. */
    uint32_t chunk_size = node->inode.chunk_size;
    struct dfs_extent extent = dfs_extent_slice(&bin->pieces[lot->piece].extent, lot->first,
                                                lot->first + (lot->len - 1) / chunk_size, chunk_size);
    dfs_node_touch(fs, node);
    /* If all of it is growth, its chunks were holes. */
    if (lot->growth != lot->len)
        err = dfs_extent_cut(fs->store, &node->inode, extent.first, extent.last, SIZE_MAX);
    if (!err)
        err = dfs_extent_add(fs->store, &node->inode, &extent);
    if (!err)
        end_lot(lot);
    return err;
}

/* Drops a lot whose rows would have to go on a lost page of the store. It can never be recorded, and keeping
 * it would make every commit fail. The loss is reported, and reads of those bytes fail from now on. */
static void give_up(struct dfs_fs *fs, struct dfs_lot *lot)
{
    if (dfs_fs_enter(fs, DFS_TO_READ) == 0 && lot->node) {
        dfs_health_report(&fs->health, DFS_DROPPED,
                          "a write to inode %" PRIu64
                          " cannot be stored, because the metadata is damaged and needs dynafs-fsck",
                          lot->node->inode.ino);
        dfs_health_blame(&fs->health, lot->node->inode.ino);
        struct dfs_node *node = lot->node;
        uint64_t begin = lot->first * node->inode.chunk_size;
        node->lost_begin = node->lost_end ? dfs_min(node->lost_begin, begin) : begin;
        node->lost_end = dfs_max(node->lost_end, begin + lot->len);
        end_lot(lot);
    }
    dfs_fs_leave(fs, 0);
}

int dfs_bin_record(struct dfs_bin *bin, struct dfs_fs *fs)
{
    for (struct dfs_lot *lot = bin->lots; lot < bin->lots + bin->count; lot++) {
        int err = dfs_fs_enter(fs, DFS_TO_TIDY);
        bool damaged =
            !err && lot->node && (err = record_lot(fs, bin, lot)) == -EIO && dfs_store_met_damage(fs->store);
        if (dfs_fs_leave(fs, err) && !damaged)
            return err;
        if (damaged)
            give_up(fs, lot);
    }
    return 0;
}
