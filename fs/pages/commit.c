/* A commit: the frozen pages, then for a checkpoint the changed map and the table of segments, then a root.
 * All but the largest are one append to each twin. */
#include <errno.h>
#include <stdlib.h>

#include "crypto/aead.h"
#include "fs/pages/state.h"

enum {
    MAX_TRIES = 3,
    BLOCKS_PER_APPEND = 1024,
    MAX_DIRTY_NODES = 512, /* Bounds the memory, and the next checkpoint, that small commits can pile up. */
};

struct draft {
    struct dfs_pages *pages;
    struct dfs_array blocks; /* Sealed, and not appended yet. */
    uint32_t appended;
    bool append_failed;
    struct dfs_nonce nonce;
    struct dfs_root root;
};

static struct dfs_spot next_spot(const struct draft *draft)
{
    const struct dfs_open_segment *open = &draft->pages->open;
    return (struct dfs_spot){open->segment->id, open->blocks + draft->blocks.count};
}

static int add_page(void *context, struct dfs_ref *ref, const uint8_t page[DFS_PAGE_SIZE])
{
    struct draft *draft = context;
    *ref = (struct dfs_ref){.spot = next_spot(draft),
                            .nonce = dfs_nonce_add(draft->nonce, draft->appended + draft->blocks.count)};
    uint8_t block[DFS_PAGE_SIZE];
    int err = dfs_aead_seal(block, ref->tag, page, DFS_PAGE_SIZE,
                            &(struct dfs_aead_params){.key = &draft->pages->keys.page, .nonce = ref->nonce});
    return err ? err : dfs_array_push(&draft->blocks, &block);
}

static int add_blob(struct draft *draft, const uint8_t *bytes, size_t len)
{
    if (len > DFS_MAX_BLOB_PAGES * (size_t)DFS_PAGE_SIZE)
        return -EFBIG;
    draft->root.has_blob = true;
    draft->root.blob_len = len;
    int err = 0;
    for (size_t off = 0; !err && off < len; off += DFS_PAGE_SIZE) {
        uint8_t page[DFS_PAGE_SIZE] = {0};
        memcpy(page, bytes + off, dfs_min(sizeof page, len - off));
        err = add_page(draft, &draft->root.blob[off / DFS_PAGE_SIZE], page);
    }
    return err;
}

static int append_draft(struct draft *draft)
{
    int err = dfs_append_blocks(draft->pages, draft->blocks.items, draft->blocks.count);
    draft->append_failed = err != 0;
    draft->appended += draft->blocks.count;
    draft->blocks.count = 0;
    return err;
}

static int compare_cells(const void *a, const void *b)
{
    return DFS_ORDER(((const struct dfs_cell *)a)->key, ((const struct dfs_cell *)b)->key);
}

static int add_store_page(struct draft *draft, uint32_t page_no, const uint8_t page[DFS_PAGE_SIZE])
{
    struct dfs_pages *pages = draft->pages;
    struct dfs_change change = {.page_no = page_no};
    int err = draft->blocks.count < BLOCKS_PER_APPEND ? 0 : append_draft(draft);
    if (err || (err = add_page(draft, &change.ref, page)))
        return err;
    if (!draft->root.checkpoint)
        draft->root.changes[draft->root.change_count++] = change;
    /* Readers still find the page among the frozen, so the map may run ahead of the disk. */
    pthread_mutex_lock(&pages->lock);
    err = dfs_map_set(&pages->map, change.page_no, &change.ref);
    pages->mapped_count = dfs_max(pages->mapped_count, page_no + 1);
    pthread_mutex_unlock(&pages->lock);
    return err;
}

/* In order, so that a scan of the store reads the log forwards. */
static int add_frozen(struct draft *draft)
{
    struct dfs_table *frozen = &draft->pages->frozen;
    struct dfs_array sorted = {0};
    int err = 0;
    for (struct dfs_cell *cell = NULL; !err && (cell = dfs_table_next(frozen, cell));)
        err = cell->key <= draft->root.page_count ? dfs_array_push(&sorted, cell) : 0;
    dfs_array_sort(&sorted, sizeof(struct dfs_cell), compare_cells);
    const struct dfs_cell *cells = sorted.items;
    for (size_t i = 0; !err && i < sorted.count; i++)
        err = add_store_page(draft, cells[i].key - 1, cells[i].item);
    free(sorted.items);
    return err;
}

static int add_base(struct draft *draft)
{
    struct dfs_pages *pages = draft->pages;
    int err = 0;
    for (uint32_t page_no = 0; !err && pages->base && page_no < draft->root.page_count; page_no++) {
        uint8_t page[DFS_PAGE_SIZE];
        if (!dfs_table_find(&pages->frozen, page_no + UINT64_C(1)) &&
            !(err = dfs_scratch_read(page, pages->base, page_no)))
            err = add_store_page(draft, page_no, page);
    }
    return err;
}

static int add_checkpoint(struct draft *draft)
{
    struct dfs_pages *pages = draft->pages;
    int err = 0;
    while (!err && pages->mapped_count > draft->root.page_count)
        err = dfs_map_set(&pages->map, --pages->mapped_count, &(struct dfs_ref){0});
    if (!err)
        err = dfs_map_flush(&draft->root.top, &pages->map, add_page, draft);
    if (err)
        return err;
    size_t len = dfs_twins_table_len(&pages->twins);
    uint8_t *table = malloc(len);
    if (!table)
        return -ENOMEM;
    pages->open.segment->blocks = next_spot(draft).block + dfs_div_up(len, DFS_PAGE_SIZE) + 1;
    dfs_twins_table_encode(table, &pages->twins);
    err = add_blob(draft, table, len);
    free(table);
    return err;
}

static int compose(struct draft *draft, const struct dfs_commit *commit)
{
    struct dfs_pages *pages = draft->pages;
    int err = dfs_random(&draft->nonce, sizeof draft->nonce);
    if (!err)
        err = add_base(draft);
    if (!err)
        err = add_frozen(draft);
    if (!err && draft->root.checkpoint) {
        pthread_mutex_lock(&pages->lock);
        err = add_checkpoint(draft);
        pthread_mutex_unlock(&pages->lock);
    } else if (!err && commit->note) {
        err = add_blob(draft, commit->note, commit->note_len);
    }
    if (err)
        return err;
    draft->root.own_blocks = draft->appended + draft->blocks.count;
    draft->root.spot = next_spot(draft);
    uint8_t block[DFS_PAGE_SIZE];
    err = dfs_root_seal(block, &draft->root, &pages->keys);
    return err ? err : dfs_array_push(&draft->blocks, &block);
}

/* Segments grow with the store, so that their table always fits a root's blob. */
static bool segment_is_full(const struct dfs_pages *pages)
{
    return pages->open.blocks >=
           dfs_max(pages->options.segment_size / DFS_PAGE_SIZE, pages->frozen_count / 1024);
}

static size_t dirty_nodes(struct dfs_pages *pages)
{
    pthread_mutex_lock(&pages->lock);
    size_t count = dfs_map_dirty(&pages->map);
    pthread_mutex_unlock(&pages->lock);
    return count;
}

bool dfs_pages_can_note(struct dfs_pages *pages)
{
    return pages->open.segment && !segment_is_full(pages) && !pages->need_checkpoint &&
           pages->frozen.count <= DFS_MAX_CHANGES && pages->frozen_count >= pages->mapped_count &&
           dirty_nodes(pages) < MAX_DIRTY_NODES;
}

bool dfs_pages_need_commit(struct dfs_pages *pages)
{
    return pages->frozen.count || pages->noted || pages->need_checkpoint;
}

static void publish(struct dfs_pages *pages, const struct dfs_root *root)
{
    pthread_mutex_lock(&pages->lock);
    if (root->checkpoint)
        dfs_map_settle(&pages->map);
    struct dfs_table written = pages->frozen;
    pages->frozen = (struct dfs_table){0};
    pages->base = NULL;
    pages->open.has_commit = true;
    pages->open.segment->blocks = pages->open.blocks;
    pages->tip = (struct dfs_head){root->generation, root->spot, root->hash};
    dfs_pages_measure(pages);
    pthread_mutex_unlock(&pages->lock);
    dfs_table_clear(&written, free);
    pages->next_generation++;
    pages->need_checkpoint = false;
    pages->noted = root->has_blob && !root->checkpoint;
}

static int try_commit(struct dfs_pages *pages, const struct dfs_commit *commit, bool checkpoint)
{
    int err = pages->open.segment ? 0 : dfs_append_begin(pages);
    if (err)
        return err;
    struct draft draft = {
        .pages = pages,
        .root = {.generation = pages->next_generation,
                 .parent = pages->tip.hash,
                 .flags = (pages->opened ? 0 : DFS_ROOT_OPENING) |
                          (commit->kind == DFS_COMMIT_LAST ? DFS_ROOT_CLOSING : 0),
                 .page_count = pages->frozen_count,
                 .checkpoint = checkpoint},
    };
    pages->need_checkpoint = true; /* Should this attempt fail, the map is left half changed. */
    err = compose(&draft, commit);
    if (!draft.append_failed)
        pages->failed = err;
    /* A crash from here until the sync returns leaves this commit whole, or else the one before it. */
    if (!err)
        err = append_draft(&draft);
    if (!err)
        err = dfs_append_sync(pages, DFS_TWIN_A);
    if (!err)
        publish(pages, &draft.root);
    free(draft.blocks.items);
    return err;
}

static int list_meta_segments(struct dfs_pages *pages)
{
    int err = 0;
    pthread_mutex_lock(&pages->lock);
    for (struct dfs_cell *cell = NULL; !err && (cell = dfs_table_next(&pages->twins.segments, cell));) {
        const struct dfs_meta_segment *segment = cell->item;
        if (segment->live || segment->id.seq == pages->tip.spot.segment.seq)
            err = dfs_pages_list(pages, &(struct dfs_manifest_row){segment->id, false, segment->finished});
    }
    pthread_mutex_unlock(&pages->lock);
    return err;
}

int dfs_pages_list(struct dfs_pages *pages, const struct dfs_manifest_row *row)
{
    return dfs_array_push(&pages->manifest, row);
}

/* Until both heads are replaced, a crash leaves either of two checkpoints named, and both are whole. */
static int move_head(struct dfs_pages *pages, enum dfs_commit_kind kind)
{
    bool last = kind == DFS_COMMIT_LAST;
    int err = last ? dfs_append_finish(pages) : dfs_append_sync(pages, DFS_TWIN_B);
    if (!err && last)
        err = list_meta_segments(pages);
    if (err)
        return err;
    do
        err = dfs_head_write(pages->storage, pages->identity, &pages->tip, last ? &pages->manifest : NULL);
    while (err == -ENOSPC && dfs_room_yield(pages->options.room));
    if (err)
        return err;
    pthread_mutex_lock(&pages->lock);
    pages->head = pages->tip;
    pthread_mutex_unlock(&pages->lock);
    pages->opened = true;
    return dfs_pages_delete_dead(pages);
}

/* A failed append leaves what was synced before it intact, so the commit can be made again in a new segment.
 */
static int commit_with_retries(struct dfs_pages *pages, const struct dfs_commit *commit, bool checkpoint)
{
    for (unsigned tries = 1;; tries++) {
        /* Each page may dirty a node of the map, but rarely does. */
        size_t count = pages->base ? pages->frozen_count : pages->frozen.count;
        size_t blocks =
            count + count / 8 + dirty_nodes(pages) + commit->note_len / DFS_PAGE_SIZE + DFS_MAP_DEPTH + 2;
        dfs_room_make(pages->options.room, 2 * blocks * DFS_PAGE_SIZE);
        int err = try_commit(pages, commit, checkpoint);
        if (!err || pages->failed || tries == MAX_TRIES)
            return err;
        if (err == -ENOSPC)
            dfs_room_yield(pages->options.room);
        /* A checkpoint cannot have a note, so the caller must first make that needless. */
        if (commit->note)
            return -EAGAIN;
        checkpoint = true;
    }
}

int dfs_pages_commit(struct dfs_pages *pages, const struct dfs_commit *commit)
{
    if (pages->failed)
        return -EIO;
    /* The head follows into each new segment, which bounds what a mount has to scan and write again. */
    bool new_segment = !pages->open.segment || segment_is_full(pages);
    bool to_head = commit->kind != DFS_COMMIT_QUICK || new_segment || !pages->opened;
    bool checkpoint = to_head || (!commit->note && !dfs_pages_can_note(pages));
    if (pages->open.segment && new_segment)
        dfs_append_finish(pages); /* One that stays unfinished is the cleaner's. */
    int err = pages->failed ? -EIO : commit_with_retries(pages, commit, checkpoint);
    if (!err && to_head)
        err = move_head(pages, commit->kind);
    if (err && err != -ENOSPC && err != -EAGAIN && !pages->failed)
        pages->failed = err;
    return err && pages->failed ? -EIO : err;
}

int dfs_pages_failure(struct dfs_pages *pages)
{
    return pages->failed;
}
