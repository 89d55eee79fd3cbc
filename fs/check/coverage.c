#include "fs/check/coverage.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/base/intervals.h"

struct fault {
    int err;
    struct dfs_table places;
};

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
    struct dfs_intervals *offsets = item_for(places, place.segment.seq, sizeof *offsets);
    return offsets ? dfs_intervals_add(offsets, (struct dfs_interval){place.off, place.off + len}) : -ENOMEM;
}

static bool covers(const struct dfs_table *places, struct dfs_place place, uint64_t len)
{
    const struct dfs_intervals *offsets = dfs_table_item(places, place.segment.seq);
    struct dfs_interval wanted = {place.off, place.off + len}, found;
    return offsets && dfs_intervals_first(&found, offsets, wanted) && found.to - found.from == len;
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

static void free_offsets(void *offsets)
{
    free(((struct dfs_intervals *)offsets)->items.items);
    free(offsets);
}

static void free_hurt_file(void *file)
{
    free(((struct dfs_hurt_file *)file)->path);
    free(file);
}

void dfs_coverage_clear(struct dfs_coverage *coverage)
{
    dfs_table_clear(&coverage->read, free_offsets);
    for (size_t i = 0; i < coverage->faults.count; i++)
        dfs_table_clear(&((struct fault *)coverage->faults.items)[i].places, free_offsets);
    free(coverage->faults.items);
    dfs_table_clear(&coverage->hurt, free_hurt_file);
    *coverage = (struct dfs_coverage){0};
}
