#include "fs/base/array.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int dfs_array_append(struct dfs_array *array, const void *items, size_t count, size_t item_size)
{
    if (!count)
        return 0;
    if (array->count + count > array->capacity) {
        size_t capacity = 2 * (array->count + count);
        void *grown = reallocarray(array->items, capacity, item_size);
        if (!grown)
            return -ENOMEM;
        array->items = grown;
        array->capacity = capacity;
    }
    memcpy((char *)array->items + array->count * item_size, items, count * item_size);
    array->count += count;
    return 0;
}

void dfs_array_sort(struct dfs_array *array, size_t item_size, int (*compare)(const void *, const void *))
{
    if (array->count)
        qsort(array->items, array->count, item_size, compare);
}

int dfs_compare_u64(const void *a, const void *b)
{
    return DFS_ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}
