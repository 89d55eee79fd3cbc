#include "fs/pages/catalog.h"

#include <stdlib.h>

#include "fs/base/text.h"

/* A run ends once the live bytes differ from its own by this fraction of the segment. The runs then tell the
 * cleaner how much of a segment the snapshots still need, after the oldest of them have been deleted. */
enum { RUN_DIVISOR = 8 };

/* For anything that begins with a struct dfs_segment_use. */
static int uses_in_order(const void *a, const void *b)
{
    const struct dfs_segment_use *left = a, *right = b;
    return left->data != right->data ? DFS_ORDER(left->data, right->data)
                                     : DFS_ORDER(left->id.seq, right->id.seq);
}

static void *find_use(const struct dfs_array *sorted, size_t item_size, struct dfs_segment_id id, bool data)
{
    struct dfs_segment_use key = {.id = id, .data = data};
    struct dfs_segment_use *found =
        sorted->count ? bsearch(&key, sorted->items, sorted->count, item_size, uses_in_order) : NULL;
    return found && found->id.mount == id.mount ? found : NULL;
}

/* How many of the ids are `id` or less. */
static size_t count_up_to(const struct dfs_array *ids, uint64_t id)
{
    size_t low = 0;
    for (size_t high = ids->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (((const uint64_t *)ids->items)[middle] <= id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int index_entries(struct dfs_catalog *catalog)
{
    const struct dfs_catalog_entry *entries = catalog->entries.items;
    int err = catalog->entries.count > DFS_MAX_SNAPSHOTS ? -EPROTO : 0;
    for (size_t i = 0; !err && i < catalog->entries.count; i++)
        err = entries[i].id ? dfs_array_push(&catalog->ids, &entries[i].id) : -EPROTO;
    dfs_array_sort(&catalog->ids, sizeof(uint64_t), dfs_compare_u64);
    const uint64_t *ids = catalog->ids.items;
    for (size_t i = 1; !err && i < catalog->ids.count; i++)
        err = ids[i - 1] == ids[i] ? -EPROTO : 0;
    return err;
}

/* Adds a row to `pinned` for each run, and drops the runs that no snapshot is in. The last run takes the
 * position of a dropped one, so that the other rows stay in their pages and need not be stored again. */
static int list_runs(struct dfs_catalog *catalog)
{
    struct dfs_catalog_run *runs = catalog->runs.items;
    int err = 0;
    for (size_t i = 0; !err && i < catalog->runs.count;) {
        if (!runs[i].use.id.seq || !runs[i].first || runs[i].first > runs[i].last)
            return -EPROTO;
        size_t begin = count_up_to(&catalog->ids, runs[i].first - 1);
        size_t end = count_up_to(&catalog->ids, runs[i].last);
        if (begin == end) {
            runs[i] = runs[--catalog->runs.count];
            continue;
        }
        struct dfs_pinned_segment pinned = {runs[i++].use, end - begin,
                                            ((uint64_t *)catalog->ids.items)[begin]};
        err = dfs_array_push(&catalog->pinned, &pinned);
    }
    return err;
}

static int join_runs(struct dfs_array *pinned)
{
    dfs_array_sort(pinned, sizeof(struct dfs_pinned_segment), uses_in_order);
    struct dfs_pinned_segment *all = pinned->items;
    size_t kept = 0;
    for (size_t i = 0; i < pinned->count; i++) {
        if (!kept || uses_in_order(&all[kept - 1], &all[i])) {
            all[kept++] = all[i];
            continue;
        }
        struct dfs_pinned_segment *joined = &all[kept - 1];
        if (joined->use.id.mount != all[i].use.id.mount)
            return -EPROTO;
        joined->use.size = dfs_max(joined->use.size, all[i].use.size);
        joined->use.live = dfs_max(joined->use.live, all[i].use.live);
        joined->holders += all[i].holders;
    }
    pinned->count = kept;
    return 0;
}

int dfs_catalog_new(struct dfs_catalog **out, struct dfs_array entries, struct dfs_array runs)
{
    struct dfs_catalog *catalog = entries.count ? calloc(1, sizeof *catalog) : NULL;
    *out = NULL;
    if (!catalog) {
        free(entries.items);
        free(runs.items);
        return entries.count ? -ENOMEM : 0;
    }
    catalog->references = 1;
    catalog->entries = entries;
    catalog->runs = runs;
    int err = index_entries(catalog);
    if (!err)
        err = list_runs(catalog);
    if (!err)
        err = join_runs(&catalog->pinned);
    if (err)
        dfs_catalog_release(catalog);
    else
        *out = catalog;
    return err;
}

struct dfs_catalog *dfs_catalog_share(struct dfs_catalog *catalog)
{
    if (catalog)
        catalog->references++;
    return catalog;
}

void dfs_catalog_release(struct dfs_catalog *catalog)
{
    if (!catalog || --catalog->references)
        return;
    free(catalog->entries.items);
    free(catalog->runs.items);
    free(catalog->ids.items);
    free(catalog->pinned.items);
    free(catalog);
}

const char *dfs_catalog_name_fault(const char *name)
{
    if (!*name)
        return "it is empty";
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return "every folder already has an entry of that name";
    if (strchr(name, '/'))
        return "it has a slash";
    return dfs_text_is_plain(name) ? NULL : "it has a control character, or bytes that are not UTF-8";
}

const struct dfs_catalog_entry *dfs_catalog_by_id(const struct dfs_catalog *catalog, uint64_t id)
{
    for (size_t i = 0; i < dfs_catalog_count(catalog); i++) {
        const struct dfs_catalog_entry *entry = (struct dfs_catalog_entry *)catalog->entries.items + i;
        if (entry->id == id)
            return entry;
    }
    return NULL;
}

const struct dfs_catalog_entry *dfs_catalog_by_name(const struct dfs_catalog *catalog, const char *name)
{
    for (size_t i = 0; i < dfs_catalog_count(catalog); i++) {
        const struct dfs_catalog_entry *entry = (struct dfs_catalog_entry *)catalog->entries.items + i;
        if (strcmp(entry->name, name) == 0)
            return entry;
    }
    return NULL;
}

const struct dfs_pinned_segment *dfs_catalog_pinned(const struct dfs_catalog *catalog,
                                                    struct dfs_segment_id id, bool data)
{
    return catalog ? find_use(&catalog->pinned, sizeof(struct dfs_pinned_segment), id, data) : NULL;
}

int dfs_catalog_uses(struct dfs_array *uses, const struct dfs_catalog *catalog, uint64_t id)
{
    int err = 0;
    for (size_t i = 0; !err && catalog && i < catalog->runs.count; i++) {
        const struct dfs_catalog_run *run = (struct dfs_catalog_run *)catalog->runs.items + i;
        err = run->first <= id && id <= run->last ? dfs_array_push(uses, &run->use) : 0;
    }
    return err;
}

/* The rows of a catalog that is being made. */
struct rows {
    struct dfs_array entries, runs;
};

static int copy_rows(struct rows *rows, const struct dfs_catalog *old)
{
    *rows = (struct rows){0};
    if (!old)
        return 0;
    int err = dfs_array_append(&rows->entries, old->entries.items, old->entries.count,
                               sizeof(struct dfs_catalog_entry));
    return err ? err
               : dfs_array_append(&rows->runs, old->runs.items, old->runs.count,
                                  sizeof(struct dfs_catalog_run));
}

static int conclude(struct dfs_catalog **out, struct rows *rows, int err)
{
    if (!err)
        return dfs_catalog_new(out, rows->entries, rows->runs);
    free(rows->entries.items);
    free(rows->runs.items);
    return err;
}

/* Ends each run that the new snapshot does not continue. Where it does continue one, `live` is set to 0 in
 * that segment's use, which tells the caller that no new run is needed. */
static void continue_runs(struct dfs_array *runs, struct dfs_array *sorted_uses, uint64_t id)
{
    for (size_t i = 0; i < runs->count; i++) {
        struct dfs_catalog_run *run = (struct dfs_catalog_run *)runs->items + i;
        if (run->last != DFS_RUN_NOT_ENDED)
            continue;
        struct dfs_segment_use *use = find_use(sorted_uses, sizeof *use, run->use.id, run->use.data);
        if (use &&
            dfs_max(use->live, run->use.live) - dfs_min(use->live, run->use.live) <= use->size / RUN_DIVISOR)
            use->live = 0;
        else
            run->last = id - 1;
    }
}

int dfs_catalog_with(struct dfs_catalog **out, const struct dfs_catalog *old,
                     const struct dfs_catalog_entry *entry, const struct dfs_array *uses)
{
    struct rows rows;
    struct dfs_array sorted = {0};
    int err = copy_rows(&rows, old);
    if (!err)
        err = dfs_array_push(&rows.entries, entry);
    if (!err)
        err = dfs_array_append(&sorted, uses->items, uses->count, sizeof(struct dfs_segment_use));
    dfs_array_sort(&sorted, sizeof(struct dfs_segment_use), uses_in_order);
    continue_runs(&rows.runs, &sorted, entry->id);
    for (size_t i = 0; !err && i < sorted.count; i++) {
        struct dfs_catalog_run run = {((struct dfs_segment_use *)sorted.items)[i], entry->id,
                                      DFS_RUN_NOT_ENDED};
        err = run.use.live ? dfs_array_push(&rows.runs, &run) : 0;
    }
    free(sorted.items);
    return conclude(out, &rows, err);
}

int dfs_catalog_without(struct dfs_catalog **out, const struct dfs_catalog *old, uint64_t id)
{
    struct rows rows;
    int err = copy_rows(&rows, old);
    struct dfs_catalog_entry *entries = rows.entries.items;
    for (size_t i = 0; i < rows.entries.count; i++) {
        if (entries[i].id == id)
            entries[i] = entries[--rows.entries.count];
    }
    return conclude(out, &rows, err);
}
