/* The page store as its user sees it: pages in memory, in front of the map. */
#include <assert.h>
#include <errno.h>
#include <openssl/crypto.h>
#include <stdlib.h>

#include "fs/pages/state.h"

static uint64_t largest_commit(uint32_t page_count)
{
    return dfs_min(page_count, DFS_MAX_DIRTY_PAGES);
}

/* Deleting a file writes pages too, so on a full disk it relies on the cleaner. That gains room only from
 * segments that are well dead, and in a log of twice the store's size some always are. A commit frees
 * nothing until it is written, so it must fit on top of that. */
static void set_room_aside(struct dfs_pages *pages)
{
    uint64_t allowed = UINT64_C(2) * pages->page_count + largest_commit(pages->page_count);
    uint64_t blocks =
        dfs_max(allowed - dfs_min(allowed, pages->log_blocks), pages->pending.count + pages->frozen.count);
    if (pages->options.mount)
        dfs_room_set_aside(pages->options.room, 2 * blocks * DFS_PAGE_SIZE);
}

void dfs_pages_measure(struct dfs_pages *pages)
{
    pages->log_blocks = 0;
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(&pages->twins.segments, cell));)
        pages->log_blocks += ((struct dfs_meta_segment *)cell->item)->blocks;
    set_room_aside(pages);
}

int dfs_pages_open(struct dfs_pages **out, struct dfs_storage *storage, const struct dfs_identity *identity,
                   const struct dfs_pages_options *options, struct dfs_error *error)
{
    struct dfs_pages *pages = calloc(1, sizeof *pages);
    if (!pages)
        return dfs_fail(error, -ENOMEM, "out of memory");
    pages->storage = pages->twins.storage = storage;
    pages->identity = pages->twins.identity = identity;
    pages->options = *options;
    pages->map.twins = &pages->twins;
    pages->next_seq = pages->next_generation = 1;
    pthread_mutex_init(&pages->lock, NULL);

    int err = dfs_mount_keys_derive(&pages->keys, identity, options->mount);
    if (err)
        dfs_error_set(error, "cannot derive keys: OpenSSL failed");
    else if (options->start != DFS_START_EMPTY)
        err = dfs_pages_recover(pages, error);
    if (!err && options->mount && (err = dfs_pages_rewrite_recent(pages)))
        dfs_error_set(error, "cannot read the latest changes to the store; run dynafs-fsck --repair");
    if (err) {
        dfs_pages_free(pages);
        return err;
    }
    dfs_pages_measure(pages);
    *out = pages;
    return 0;
}

void dfs_pages_free(struct dfs_pages *pages)
{
    if (!pages)
        return;
    dfs_append_drop(pages);
    dfs_map_reset(&pages->map, NULL);
    dfs_twins_clear(&pages->twins);
    dfs_table_clear(&pages->pending, free);
    dfs_table_clear(&pages->frozen, free);
    free(pages->notes.items);
    free(pages->manifest.items);
    pthread_mutex_destroy(&pages->lock);
    OPENSSL_cleanse(&pages->keys, sizeof pages->keys);
    free(pages);
}

void dfs_pages_status(struct dfs_pages_status *status, struct dfs_pages *pages)
{
    pthread_mutex_lock(&pages->lock);
    *status = (struct dfs_pages_status){
        .generation = pages->tip.generation,
        .hash = pages->tip.hash,
        .mount = pages->tip.spot.segment.mount,
        .dirty_pages = pages->pending.count,
        .log_bytes = 2 * pages->log_blocks * DFS_PAGE_SIZE,
        .head_behind = pages->head.generation != pages->tip.generation,
        .broken_chain = pages->broken_chain,
    };
    pthread_mutex_unlock(&pages->lock);
}

uint32_t dfs_pages_count(struct dfs_pages *pages)
{
    pthread_mutex_lock(&pages->lock);
    uint32_t count = pages->page_count;
    pthread_mutex_unlock(&pages->lock);
    return count;
}

uint64_t dfs_pages_commit_room(struct dfs_pages *pages)
{
    return 2 * largest_commit(dfs_pages_count(pages)) * DFS_PAGE_SIZE;
}

static int read_locked(uint8_t page[DFS_PAGE_SIZE], struct dfs_pages *pages, uint32_t page_no)
{
    const uint8_t *held = dfs_table_item(&pages->pending, page_no + UINT64_C(1));
    if (held || (held = dfs_table_item(&pages->frozen, page_no + UINT64_C(1)))) {
        memcpy(page, held, DFS_PAGE_SIZE);
        return 0;
    }
    if (pages->base)
        return dfs_scratch_read(page, pages->base, page_no);
    struct dfs_ref ref;
    int err = dfs_map_get(&ref, &pages->map, page_no);
    if (err || dfs_ref_is_set(&ref))
        return err ? err : dfs_twins_read_page(page, &pages->twins, &ref);
    memset(page, 0, DFS_PAGE_SIZE);
    return 0;
}

int dfs_pages_read(uint8_t page[DFS_PAGE_SIZE], struct dfs_pages *pages, uint32_t page_no)
{
    pthread_mutex_lock(&pages->lock);
    int err = read_locked(page, pages, page_no);
    pthread_mutex_unlock(&pages->lock);
    return err;
}

int dfs_pages_put(struct dfs_pages *pages, uint32_t page_no, const uint8_t page[DFS_PAGE_SIZE])
{
    struct dfs_cell *cell = dfs_table_put(&pages->pending, page_no + UINT64_C(1));
    if (!cell)
        return -ENOMEM;
    if (!cell->item && !(cell->item = malloc(DFS_PAGE_SIZE))) {
        dfs_table_remove(&pages->pending, cell);
        return -ENOMEM;
    }
    memcpy(cell->item, page, DFS_PAGE_SIZE);
    return 0;
}

int dfs_pages_write(struct dfs_pages *pages, uint32_t page_no, const uint8_t page[DFS_PAGE_SIZE])
{
    if (!pages->options.mount || page_no >= DFS_MAX_PAGES)
        return pages->options.mount ? -EFBIG : -EROFS;
    pthread_mutex_lock(&pages->lock);
    int err = dfs_pages_put(pages, page_no, page);
    if (!err && page_no >= pages->page_count)
        pages->page_count = page_no + 1;
    set_room_aside(pages);
    pthread_mutex_unlock(&pages->lock);
    return err;
}

void dfs_pages_truncate(struct dfs_pages *pages, uint32_t page_count)
{
    pthread_mutex_lock(&pages->lock);
    pages->page_count = page_count;
    pthread_mutex_unlock(&pages->lock);
}

void dfs_pages_discard(struct dfs_pages *pages)
{
    pthread_mutex_lock(&pages->lock);
    dfs_table_clear(&pages->pending, free);
    pages->page_count = pages->frozen_count;
    pthread_mutex_unlock(&pages->lock);
}

void dfs_pages_replace(struct dfs_pages *pages, const struct dfs_scratch *scratch)
{
    pthread_mutex_lock(&pages->lock);
    assert(!pages->opened && !pages->frozen.count);
    dfs_table_clear(&pages->pending, free);
    pages->base = scratch;
    pages->page_count = pages->frozen_count = dfs_scratch_count(scratch);
    pages->need_checkpoint = true;
    pthread_mutex_unlock(&pages->lock);
}

int dfs_pages_freeze(struct dfs_pages *pages)
{
    int err = 0;
    pthread_mutex_lock(&pages->lock);
    if (!pages->frozen.count) {
        dfs_table_clear(&pages->frozen, NULL);
        pages->frozen = pages->pending;
        pages->pending = (struct dfs_table){0};
    }
    /* Otherwise a commit found no room, and this one takes its pages along. */
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(&pages->pending, cell));) {
        struct dfs_cell *target = dfs_table_put(&pages->frozen, cell->key);
        if (!target) {
            err = -ENOMEM;
            pages->failed = err;
            break;
        }
        free(target->item);
        target->item = cell->item;
        cell->item = NULL;
    }
    dfs_table_clear(&pages->pending, free);
    pages->frozen_count = pages->page_count;
    pthread_mutex_unlock(&pages->lock);
    return err;
}

void dfs_pages_take_notes(struct dfs_array *bytes, struct dfs_pages *pages)
{
    *bytes = pages->notes;
    pages->notes = (struct dfs_array){0};
}

int dfs_pages_segments(struct dfs_array *segments, struct dfs_pages *pages)
{
    int err = 0;
    pthread_mutex_lock(&pages->lock);
    for (struct dfs_cell *cell = NULL; !err && (cell = dfs_table_next(&pages->twins.segments, cell));)
        err = dfs_array_push(segments, (struct dfs_meta_segment *)cell->item);
    pthread_mutex_unlock(&pages->lock);
    return err;
}

static int note_generation(void *context, const struct dfs_root *root)
{
    uint64_t *generation = context;
    if (!(root->flags & DFS_ROOT_OPENING))
        *generation = dfs_max(*generation, root->generation);
    return 0;
}

int dfs_pages_newest_root(uint64_t *generation, struct dfs_pages *pages, struct dfs_segment_id id)
{
    *generation = 0;
    pthread_mutex_lock(&pages->lock);
    int err = dfs_twins_scan(&pages->twins, (struct dfs_spot){id, 0}, note_generation, generation);
    pthread_mutex_unlock(&pages->lock);
    return err;
}
