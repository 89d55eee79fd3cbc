/* A hash table from nonzero numbers to a count or a pointer. A zeroed table is empty. It has no lock. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct dfs_cell {
    uint64_t key; /* 0: unused. */
    union {
        uint64_t count;
        void *item;
    };
};

struct dfs_table {
    struct dfs_cell *cells;
    size_t capacity, count;
};

/* A cell's address holds until the table next gains or loses a key. */
struct dfs_cell *dfs_table_find(const struct dfs_table *table, uint64_t key);

/* Finds the key's cell, or adds a zeroed one. NULL if memory ran out. */
struct dfs_cell *dfs_table_put(struct dfs_table *table, uint64_t key);

void dfs_table_remove(struct dfs_table *table, struct dfs_cell *cell);

/* The used cell after `cell`, or the first for NULL, in no order. */
struct dfs_cell *dfs_table_next(const struct dfs_table *table, struct dfs_cell *cell);

/* Empties the table, passing each item to `release` unless that is NULL. */
void dfs_table_clear(struct dfs_table *table, void (*release)(void *item));

/* The item under `key`, or NULL. */
static inline void *dfs_table_item(const struct dfs_table *table, uint64_t key)
{
    struct dfs_cell *cell = dfs_table_find(table, key);
    return cell ? cell->item : NULL;
}
