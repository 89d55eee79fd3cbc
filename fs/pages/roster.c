#include "fs/pages/roster.h"

#include <stdlib.h>

enum { LIVE_OFF = DFS_ADDR_LEN, FINISHED_OFF = LIVE_OFF + 4 };

static int in_order(const void *a, const void *b)
{
    struct dfs_segment_id left = ((const struct dfs_meta_segment *)a)->id;
    struct dfs_segment_id right = ((const struct dfs_meta_segment *)b)->id;
    return left.seq != right.seq ? DFS_ORDER(left.seq, right.seq) : DFS_ORDER(left.mount, right.mount);
}

struct dfs_meta_segment *dfs_roster_find(const struct dfs_array *roster, struct dfs_segment_id id)
{
    struct dfs_meta_segment key = {.id = id};
    return roster->count ? bsearch(&key, roster->items, roster->count, sizeof key, in_order) : NULL;
}

struct dfs_meta_segment *dfs_roster_add(struct dfs_array *roster, struct dfs_segment_id id)
{
    struct dfs_meta_segment added = {.id = id}, *row = dfs_roster_find(roster, id);
    if (row || dfs_array_push(roster, &added))
        return row;
    for (row = dfs_roster_at(roster, roster->count - 1);
         row != roster->items && in_order(row - 1, &added) > 0; row--)
        *row = row[-1];
    *row = added;
    return row;
}

void dfs_roster_remove(struct dfs_array *roster, struct dfs_meta_segment *segment)
{
    const struct dfs_meta_segment *last = dfs_roster_at(roster, --roster->count);
    memmove(segment, segment + 1, (last - segment) * sizeof *segment);
}

void dfs_roster_refer(struct dfs_array *roster, struct dfs_segment_id id, int change)
{
    struct dfs_meta_segment *segment = dfs_roster_find(roster, id);
    if (segment)
        segment->live += change;
}

int dfs_roster_encode(struct dfs_array *bytes, const struct dfs_array *roster)
{
    int err = 0;
    for (size_t i = 0; !err && i < roster->count; i++) {
        const struct dfs_meta_segment *segment = dfs_roster_at(roster, i);
        uint8_t row[DFS_ROSTER_ROW_LEN];
        dfs_addr_encode(row, (struct dfs_block_addr){segment->id, segment->blocks});
        dfs_store32(row + LIVE_OFF, segment->live);
        dfs_store32(row + FINISHED_OFF, segment->finished);
        err = dfs_array_append(bytes, row, sizeof row, 1);
    }
    return err;
}

int dfs_roster_decode(struct dfs_array *roster, const uint8_t *in, size_t len)
{
    roster->count = 0;
    int err = len % DFS_ROSTER_ROW_LEN ? -EPROTO : 0;
    for (size_t off = 0; !err && off < len; off += DFS_ROSTER_ROW_LEN) {
        struct dfs_block_addr end = dfs_addr_decode(in + off);
        uint32_t finished = dfs_load32(in + off + FINISHED_OFF);
        struct dfs_meta_segment segment = {.id = end.segment,
                                           .blocks = end.block,
                                           .live = dfs_load32(in + off + LIVE_OFF),
                                           .finished = finished};
        err = !end.segment.seq || finished > 1 ? -EPROTO : dfs_array_push(roster, &segment);
    }
    dfs_array_sort(roster, sizeof(struct dfs_meta_segment), in_order);
    for (size_t i = 1; !err && i < roster->count; i++)
        err = dfs_roster_at(roster, i - 1)->id.seq == dfs_roster_at(roster, i)->id.seq ? -EPROTO : 0;
    return err;
}
