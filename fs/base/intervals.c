#include "fs/base/intervals.h"

#include <string.h>

/* The index of the first interval that ends after `number`. */
static size_t first_after(const struct dfs_intervals *set, uint64_t number)
{
    const struct dfs_interval *items = set->items.items;
    size_t low = 0, high = set->items.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (items[middle].to > number)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Puts `count` intervals in place of those from index `begin` up to `end`. */
static int splice(struct dfs_intervals *set, size_t begin, size_t end, const struct dfs_interval *with,
                  size_t count)
{
    size_t following = set->items.count - end;
    int err = count > end - begin ? dfs_array_push(&set->items, with) : 0;
    if (err || (!count && begin == end))
        return err;
    struct dfs_interval *items = set->items.items;
    memmove(items + begin + count, items + end, following * sizeof *items);
    memcpy(items + begin, with, count * sizeof *items);
    set->items.count = begin + count + following;
    return 0;
}

int dfs_intervals_add(struct dfs_intervals *set, struct dfs_interval interval)
{
    const struct dfs_interval *items = set->items.items;
    size_t begin = interval.from ? first_after(set, interval.from - 1) : 0, end = begin;
    for (; end < set->items.count && items[end].from <= interval.to; end++) {
        interval.from = items[end].from < interval.from ? items[end].from : interval.from;
        interval.to = items[end].to > interval.to ? items[end].to : interval.to;
    }
    return splice(set, begin, end, &interval, 1);
}

int dfs_intervals_remove(struct dfs_intervals *set, struct dfs_interval interval)
{
    const struct dfs_interval *items = set->items.items;
    struct dfs_interval kept[2];
    size_t begin = first_after(set, interval.from), end = begin, count = 0;
    for (; end < set->items.count && items[end].from < interval.to; end++) {
        if (items[end].from < interval.from)
            kept[count++] = (struct dfs_interval){items[end].from, interval.from};
        if (items[end].to > interval.to)
            kept[count++] = (struct dfs_interval){interval.to, items[end].to};
    }
    return splice(set, begin, end, kept, count);
}

bool dfs_intervals_first(struct dfs_interval *part, const struct dfs_intervals *set,
                         struct dfs_interval within)
{
    size_t index = first_after(set, within.from);
    if (index == set->items.count)
        return false;
    *part = ((const struct dfs_interval *)set->items.items)[index];
    part->from = part->from > within.from ? part->from : within.from;
    part->to = part->to < within.to ? part->to : within.to;
    return part->from < part->to;
}
