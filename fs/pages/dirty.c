#include "fs/pages/dirty.h"

#include <assert.h>
#include <stdlib.h>

void dfs_dirty_init(struct dfs_dirty *dirty, uint32_t page_count)
{
    *dirty = (struct dfs_dirty){.page_count = page_count, .frozen_count = page_count};
    pthread_mutex_init(&dirty->lock, NULL);
}

void dfs_dirty_destroy(struct dfs_dirty *dirty)
{
    dfs_table_clear(&dirty->pending, free);
    dfs_table_clear(&dirty->frozen, free);
    pthread_mutex_destroy(&dirty->lock);
}

int dfs_dirty_read(uint8_t page[DFS_PAGE_SIZE], struct dfs_dirty *dirty, uint32_t page_no)
{
    pthread_mutex_lock(&dirty->lock);
    const uint8_t *held = dfs_table_item(&dirty->pending, page_no + UINT64_C(1));
    if (held || (held = dfs_dirty_frozen(dirty, page_no)))
        memcpy(page, held, DFS_PAGE_SIZE);
    const struct dfs_scratch *base = dirty->base;
    pthread_mutex_unlock(&dirty->lock);
    if (held || !base)
        return held != NULL;
    int err = dfs_scratch_read(page, base, page_no);
    return err ? err : 1;
}

int dfs_dirty_write(struct dfs_dirty *dirty, uint32_t page_no, const uint8_t page[DFS_PAGE_SIZE])
{
    uint8_t *spare = malloc(DFS_PAGE_SIZE);
    if (!spare)
        return -ENOMEM;
    memcpy(spare, page, DFS_PAGE_SIZE);
    pthread_mutex_lock(&dirty->lock);
    struct dfs_cell *cell = dfs_table_put(&dirty->pending, page_no + UINT64_C(1));
    if (cell) {
        uint8_t *former = cell->item;
        cell->item = spare;
        spare = former;
        dirty->page_count = dfs_max(dirty->page_count, page_no + 1);
    }
    pthread_mutex_unlock(&dirty->lock);
    free(spare);
    return cell ? 0 : -ENOMEM;
}

void dfs_dirty_truncate(struct dfs_dirty *dirty, uint32_t page_count)
{
    pthread_mutex_lock(&dirty->lock);
    dirty->page_count = page_count;
    pthread_mutex_unlock(&dirty->lock);
}

void dfs_dirty_discard(struct dfs_dirty *dirty)
{
    pthread_mutex_lock(&dirty->lock);
    dfs_table_clear(&dirty->pending, free);
    dirty->page_count = dirty->frozen_count;
    pthread_mutex_unlock(&dirty->lock);
}

void dfs_dirty_replace(struct dfs_dirty *dirty, const struct dfs_scratch *scratch)
{
    pthread_mutex_lock(&dirty->lock);
    assert(!dirty->frozen.count);
    dfs_table_clear(&dirty->pending, free);
    dirty->base = scratch;
    dirty->page_count = dirty->frozen_count = dfs_scratch_count(scratch);
    pthread_mutex_unlock(&dirty->lock);
}

/* After a commit has failed, the next one takes its pages along. They are joined in a new table, so that
 * nothing has changed if memory runs out. */
static int join_frozen(struct dfs_dirty *dirty)
{
    struct dfs_table joined = {0}, *tables[] = {&dirty->frozen, &dirty->pending};
    for (size_t i = 0; i < DFS_COUNT(tables); i++) {
        for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(tables[i], cell));) {
            struct dfs_cell *target = dfs_table_put(&joined, cell->key);
            if (!target) {
                dfs_table_clear(&joined, NULL);
                return -ENOMEM;
            }
            target->item = cell->item;
        }
    }
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(&dirty->pending, cell));)
        free(dfs_table_item(&dirty->frozen, cell->key));
    dfs_table_clear(&dirty->pending, NULL);
    dirty->pending = joined;
    return 0;
}

int dfs_dirty_freeze(struct dfs_dirty *dirty)
{
    pthread_mutex_lock(&dirty->lock);
    int err = dirty->frozen.count && dirty->pending.count ? join_frozen(dirty) : 0;
    if (!err && dirty->pending.count) {
        dfs_table_clear(&dirty->frozen, NULL);
        dirty->frozen = dirty->pending;
        dirty->pending = (struct dfs_table){0};
    }
    if (!err)
        dirty->frozen_count = dirty->page_count;
    pthread_mutex_unlock(&dirty->lock);
    return err;
}

uint32_t dfs_dirty_count(size_t *pending, struct dfs_dirty *dirty)
{
    pthread_mutex_lock(&dirty->lock);
    uint32_t count = dirty->page_count;
    if (pending)
        *pending = dirty->pending.count;
    pthread_mutex_unlock(&dirty->lock);
    return count;
}

void dfs_dirty_committed(struct dfs_dirty *dirty)
{
    pthread_mutex_lock(&dirty->lock);
    struct dfs_table written = dirty->frozen;
    dirty->frozen = (struct dfs_table){0};
    dirty->base = NULL;
    pthread_mutex_unlock(&dirty->lock);
    dfs_table_clear(&written, free);
}
