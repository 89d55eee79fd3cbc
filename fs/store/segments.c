#include "fs/store/segments.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/store/rows.h"

/* Nearly every write changes the same one or two rows, so rows are written only at a commit. */
struct tracked {
    struct dfs_usage usage;
    bool dirty; /* Its number is in the census's list of rows to write. */
    bool pinned;
};

struct addition {
    uint64_t seq, live;
};

/* The index of the first segment whose number is not below `seq`. */
static size_t position(const struct dfs_census *census, uint64_t seq)
{
    const struct tracked *all = census->segments.items;
    size_t low = 0, high = census->segments.count;
    if (high && all[high - 1].usage.id.seq == seq)
        return high - 1;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (all[middle].usage.id.seq < seq)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct tracked *find(const struct dfs_census *census, uint64_t seq)
{
    struct tracked *all = census->segments.items;
    size_t at = position(census, seq);
    return at < census->segments.count && all[at].usage.id.seq == seq ? &all[at] : NULL;
}

static struct tracked *insert(struct dfs_census *census, struct dfs_segment_id id)
{
    size_t at = position(census, id.seq);
    struct tracked fresh = {.usage.id = id};
    if (dfs_array_push(&census->segments, &fresh))
        return NULL;
    struct tracked *all = census->segments.items;
    memmove(&all[at + 1], &all[at], (census->segments.count - 1 - at) * sizeof *all);
    all[at] = fresh;
    return &all[at];
}

static uint64_t pinned_len(const struct tracked *tracked)
{
    return tracked->pinned ? tracked->usage.size - dfs_min(tracked->usage.size, tracked->usage.live) : 0;
}

static void assign(struct dfs_census *census, struct tracked *tracked, const struct dfs_usage *usage)
{
    census->live += usage->live - tracked->usage.live;
    census->size += usage->size - tracked->usage.size;
    census->pinned -= pinned_len(tracked);
    tracked->usage = *usage;
    census->pinned += pinned_len(tracked);
}

static int load_row(void *census, const void *row)
{
    const struct dfs_usage *usage = row;
    struct tracked *tracked = insert(census, usage->id);
    if (tracked)
        assign(census, tracked, usage);
    return tracked ? 0 : -ENOMEM;
}

void dfs_usage_unload(struct dfs_store *store)
{
    free(store->census.segments.items);
    free(store->census.dirty.items);
    free(store->census.undo.items);
    store->census = (struct dfs_census){0};
}

int dfs_usage_load(struct dfs_store *store)
{
    if (store->census.loaded)
        return 0;
    int err = dfs_rows_each(store, DFS_TABLE_SEGMENT, "SELECT * FROM segment ORDER BY seq", DFS_NO_ARGS,
                            load_row, &store->census);
    if (err)
        dfs_usage_unload(store);
    store->census.loaded = !err;
    return err;
}

static int mark_dirty(struct dfs_census *census, struct tracked *tracked)
{
    if (!tracked->dirty && dfs_array_push(&census->dirty, &tracked->usage.id.seq))
        return -ENOMEM;
    tracked->dirty = true;
    return 0;
}

static int merge(struct dfs_store *store, const struct dfs_usage *change)
{
    struct dfs_census *census = &store->census;
    int err = dfs_usage_load(store);
    if (err)
        return err;
    struct tracked *tracked = find(census, change->id.seq);
    if (!tracked && !(tracked = insert(census, change->id)))
        return -ENOMEM;
    if (mark_dirty(census, tracked) ||
        (change->live && dfs_array_push(&census->undo, (&(struct addition){change->id.seq, change->live}))))
        return -ENOMEM;
    struct dfs_usage merged = tracked->usage;
    merged.size = dfs_max(merged.size, change->size);
    merged.live += change->live;
    merged.state = dfs_max(merged.state, change->state);
    assign(census, tracked, &merged);
    return 0;
}

int dfs_usage_add(struct dfs_store *store, struct dfs_segment_id id, int64_t live_change, uint64_t end)
{
    return merge(store, &(struct dfs_usage){id, end, (uint64_t)live_change, DFS_SEGMENT_OPEN});
}

int dfs_usage_close(struct dfs_store *store, const struct dfs_closed_segment *segment)
{
    return merge(store,
                 &(struct dfs_usage){segment->id, segment->size, 0,
                                     segment->finished ? DFS_SEGMENT_FINISHED : DFS_SEGMENT_ABANDONED});
}

int dfs_usage_learn(struct dfs_store *store, const struct dfs_usage *usage)
{
    return merge(store, &(struct dfs_usage){usage->id, usage->size, 0, usage->state});
}

void dfs_usage_pin(struct dfs_store *store, uint64_t seq, bool pinned)
{
    struct tracked *tracked = find(&store->census, seq);
    if (!tracked)
        return;
    store->census.pinned -= pinned_len(tracked);
    tracked->pinned = pinned;
    store->census.pinned += pinned_len(tracked);
}

bool dfs_usage_is_pinned(const struct dfs_store *store, uint64_t seq)
{
    const struct tracked *tracked = find(&store->census, seq);
    return tracked && tracked->pinned;
}

int dfs_usage_forget(struct dfs_store *store, uint64_t seq)
{
    struct dfs_census *census = &store->census;
    int err = dfs_usage_load(store);
    struct tracked *tracked = find(census, seq), *all = census->segments.items;
    if (err || !tracked || (err = mark_dirty(census, tracked)))
        return err;
    assign(census, tracked, &(struct dfs_usage){0});
    memmove(tracked, tracked + 1, (--census->segments.count - (size_t)(tracked - all)) * sizeof *all);
    return 0;
}

void dfs_usage_end_operation(struct dfs_store *store, bool undo)
{
    struct dfs_census *census = &store->census;
    const struct addition *additions = census->undo.items;
    for (size_t i = 0; undo && i < census->undo.count; i++) {
        struct tracked *tracked = find(census, additions[i].seq);
        if (!tracked)
            continue;
        struct dfs_usage before = tracked->usage;
        before.live -= additions[i].live;
        assign(census, tracked, &before);
    }
    census->undo.count = 0;
    if (undo)
        census->released = census->released_before;
    census->released_before = census->released;
}

int dfs_usage_flush(struct dfs_store *store)
{
    const uint64_t *seqs = store->census.dirty.items;
    int err = 0;
    for (size_t i = 0; !err && i < store->census.dirty.count; i++) {
        const struct tracked *tracked = find(&store->census, seqs[i]);
        err = tracked ? dfs_rows_put(store, DFS_TABLE_SEGMENT, &tracked->usage)
                      : dfs_sql_run(store, "DELETE FROM segment WHERE seq = ?", DFS_ARGS(DFS_INT(seqs[i])));
    }
    return err;
}

void dfs_usage_flushed(struct dfs_store *store)
{
    struct dfs_census *census = &store->census;
    const uint64_t *seqs = census->dirty.items;
    for (size_t i = 0; i < census->dirty.count; i++) {
        struct tracked *tracked = find(census, seqs[i]);
        if (tracked)
            tracked->dirty = false;
    }
    census->dirty.count = 0;
}

int dfs_usage_list(struct dfs_array *segments, struct dfs_store *store)
{
    int err = dfs_usage_load(store);
    const struct tracked *all = store->census.segments.items;
    for (size_t i = 0; !err && i < store->census.segments.count; i++)
        err = dfs_array_push(segments, &all[i].usage);
    return err;
}

int dfs_usage_get(struct dfs_usage *usage, struct dfs_store *store, uint64_t seq)
{
    int err = dfs_usage_load(store);
    const struct tracked *tracked = find(&store->census, seq);
    if (tracked)
        *usage = tracked->usage;
    return err || tracked ? err : -ENOENT;
}

struct dfs_usage_totals dfs_usage_totals(const struct dfs_store *store)
{
    const struct dfs_census *census = &store->census;
    return (struct dfs_usage_totals){census->live, census->size, census->released, census->segments.count,
                                     census->pinned};
}
