/* A growing array of any one type. A zeroed array is empty; free() its items when done. */
#pragma once

#include <stddef.h>

struct dfs_array {
    void *items;
    size_t count, capacity;
};

/* Copies `count` items of `item_size` bytes to the end. Returns 0 or -ENOMEM. */
int dfs_array_append(struct dfs_array *array, const void *items, size_t count, size_t item_size);

#define dfs_array_push(array, item) dfs_array_append(array, item, 1, sizeof *(item))

void dfs_array_sort(struct dfs_array *array, size_t item_size, int (*compare)(const void *, const void *));

/* Negative, zero or positive, as qsort() wants. */
#define DFS_ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* Sorts an array of uint64_t upwards. */
int dfs_compare_u64(const void *a, const void *b);
