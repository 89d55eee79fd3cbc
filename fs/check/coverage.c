#include "fs/check/coverage.h"

#include <errno.h>
#include <stdlib.h>

struct span {
    uint64_t begin, end;
};

struct fault {
    int err;
    struct dfs_table places;
};

/* The index of the first span that ends at or after `off`. */
static size_t search(const struct dfs_array *spans, uint64_t off)
{
    size_t low = 0, high = spans->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (((struct span *)spans->items)[middle].end < off)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool covers(const struct dfs_table *places, struct dfs_place place, uint64_t len)
{
    const struct dfs_array *spans = dfs_table_item(places, place.segment.seq);
    size_t at = spans ? search(spans, place.off + len) : 0;
    return spans && at < spans->count && ((struct span *)spans->items)[at].begin <= place.off;
}

/* Finds the item under a key, or adds a zeroed one. */
static void *item_for(struct dfs_table *table, uint64_t key, size_t size)
{
    struct dfs_cell *cell = dfs_table_put(table, key);
    if (cell && !cell->item && !(cell->item = calloc(1, size))) {
        dfs_table_remove(table, cell);
        return NULL;
    }
    return cell ? cell->item : NULL;
}

static int cover(struct dfs_table *places, struct dfs_place place, uint64_t len)
{
    struct span merged = {place.off, place.off + len};
    struct dfs_array *spans = item_for(places, place.segment.seq, sizeof *spans);
    if (!spans)
        return -ENOMEM;
    size_t count = spans->count, first = search(spans, merged.begin), end = first;
    if (dfs_array_push(spans, &merged)) /* This only makes room. */
        return -ENOMEM;
    struct span *all = spans->items;
    for (; end < count && all[end].begin <= merged.end; end++)
        merged = (struct span){dfs_min(merged.begin, all[end].begin), dfs_max(merged.end, all[end].end)};
    memmove(&all[first + 1], &all[end], (count - end) * sizeof *all);
    all[first] = merged;
    spans->count = first + 1 + count - end;
    return 0;
}

int dfs_coverage_add(struct dfs_coverage *coverage, const struct dfs_extent *extent)
{
    return cover(&coverage->read, extent->place, extent->len);
}

bool dfs_coverage_has(const struct dfs_coverage *coverage, const struct dfs_extent *extent)
{
    return covers(&coverage->read, extent->place, extent->len);
}

int dfs_coverage_fail(struct dfs_coverage *coverage, uint64_t ino, uint64_t off, uint64_t len,
                      struct dfs_place place, int err)
{
    struct dfs_hurt_file *file = item_for(&coverage->hurt, ino, sizeof *file);
    if (!file)
        return -ENOMEM;
    file->begin = file->end ? dfs_min(file->begin, off) : off;
    file->end = dfs_max(file->end, off + len);
    size_t at = 0;
    while (at < coverage->faults.count && ((struct fault *)coverage->faults.items)[at].err != err)
        at++;
    if (at == coverage->faults.count && dfs_array_push(&coverage->faults, &(struct fault){.err = err}))
        return -ENOMEM;
    return cover(&((struct fault *)coverage->faults.items)[at].places, place, len);
}

int dfs_coverage_fault(const struct dfs_coverage *coverage, struct dfs_place place)
{
    for (size_t i = 0; i < coverage->faults.count; i++) {
        const struct fault *fault = (struct fault *)coverage->faults.items + i;
        if (covers(&fault->places, place, 1))
            return fault->err;
    }
    return 0;
}

static void free_spans(void *spans)
{
    free(((struct dfs_array *)spans)->items);
    free(spans);
}

static void free_hurt_file(void *file)
{
    free(((struct dfs_hurt_file *)file)->path);
    free(file);
}

void dfs_coverage_clear(struct dfs_coverage *coverage)
{
    dfs_table_clear(&coverage->read, free_spans);
    for (size_t i = 0; i < coverage->faults.count; i++)
        dfs_table_clear(&((struct fault *)coverage->faults.items)[i].places, free_spans);
    free(coverage->faults.items);
    dfs_table_clear(&coverage->hurt, free_hurt_file);
    *coverage = (struct dfs_coverage){0};
}
