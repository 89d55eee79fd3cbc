#include "fs/base/table.h"

#include <assert.h>
#include <stdbool.h>
#include <stdlib.h>

static size_t home_of(const struct dfs_table *table, uint64_t key)
{
    return (key * UINT64_C(0x9e3779b97f4a7c15) >> 32) & (table->capacity - 1);
}

/* The key's cell, or the unused one where it belongs. */
static struct dfs_cell *probe(const struct dfs_table *table, uint64_t key)
{
    size_t at = home_of(table, key);
    while (table->cells[at].key && table->cells[at].key != key)
        at = (at + 1) & (table->capacity - 1);
    return &table->cells[at];
}

struct dfs_cell *dfs_table_find(const struct dfs_table *table, uint64_t key)
{
    struct dfs_cell *cell = table->count ? probe(table, key) : NULL;
    return cell && cell->key ? cell : NULL;
}

static bool grow(struct dfs_table *table)
{
    struct dfs_table larger = {.capacity = table->capacity ? 2 * table->capacity : 16, .count = table->count};
    larger.cells = calloc(larger.capacity, sizeof *larger.cells);
    if (!larger.cells)
        return false;
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(table, cell));)
        *probe(&larger, cell->key) = *cell;
    free(table->cells);
    *table = larger;
    return true;
}

struct dfs_cell *dfs_table_put(struct dfs_table *table, uint64_t key)
{
    assert(key);
    struct dfs_cell *cell = dfs_table_find(table, key);
    if (cell)
        return cell;
    if (table->count >= table->capacity / 4 * 3 && !grow(table))
        return NULL;
    cell = probe(table, key);
    cell->key = key;
    table->count++;
    return cell;
}

void dfs_table_remove(struct dfs_table *table, struct dfs_cell *cell)
{
    size_t mask = table->capacity - 1, gap = cell - table->cells;
    /* Pull back each later cell whose probe would otherwise stop at the gap. */
    for (size_t at = (gap + 1) & mask; table->cells[at].key; at = (at + 1) & mask) {
        if (((at - home_of(table, table->cells[at].key)) & mask) >= ((at - gap) & mask)) {
            table->cells[gap] = table->cells[at];
            gap = at;
        }
    }
    table->cells[gap] = (struct dfs_cell){0};
    table->count--;
}

struct dfs_cell *dfs_table_next(const struct dfs_table *table, struct dfs_cell *cell)
{
    for (size_t at = cell ? (size_t)(cell - table->cells) + 1 : 0; at < table->capacity; at++) {
        if (table->cells[at].key)
            return &table->cells[at];
    }
    return NULL;
}

void dfs_table_clear(struct dfs_table *table, void (*release)(void *item))
{
    for (struct dfs_cell *cell = NULL; release && (cell = dfs_table_next(table, cell));)
        release(cell->item);
    free(table->cells);
    *table = (struct dfs_table){0};
}
