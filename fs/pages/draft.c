#include "fs/pages/draft.h"

#include <assert.h>
#include <stdlib.h>

#include "crypto/aead.h"
#include "fs/pages/patch.h"
#include "fs/pages/remap.h"

enum {
    BLOCKS_PER_APPEND = 1024,
    MAX_PATCH_LEN = DFS_PAGE_SIZE / 2, /* A page that has changed more is written whole. */
};

/* A page that the commit may have to write. Of two with one number, the first in this order counts. */
struct source {
    uint32_t page_no;
    enum { FROZEN, PATCHED, MOVED } kind;
    const uint8_t *bytes;
};

static struct dfs_block_addr next_addr(const struct dfs_draft *draft)
{
    return (struct dfs_block_addr){draft->start.segment,
                                   draft->start.block + draft->appended + draft->blocks.count};
}

static int append_blocks(struct dfs_draft *draft)
{
    size_t count = draft->blocks.count;
    draft->touched_disk = true;
    draft->appended += count;
    draft->blocks.count = 0;
    return dfs_segment_writer_append(draft->segment, draft->blocks.items, count * DFS_PAGE_SIZE);
}

static int add_block(void *context, struct dfs_ref *ref, const uint8_t page[DFS_PAGE_SIZE])
{
    struct dfs_draft *draft = context;
    int err = draft->blocks.count < BLOCKS_PER_APPEND ? 0 : append_blocks(draft);
    if (err)
        return err;
    *ref = (struct dfs_ref){.addr = next_addr(draft),
                            .nonce = dfs_nonce_add(draft->nonce, draft->appended + draft->blocks.count)};
    uint8_t block[DFS_PAGE_SIZE];
    err = dfs_aead_seal(block, ref->tag, page, DFS_PAGE_SIZE,
                        &(struct dfs_aead_params){.key = &draft->keys->page, .nonce = ref->nonce});
    return err ? err : dfs_array_push(&draft->blocks, &block);
}

static int add_blob(struct dfs_draft *draft, const uint8_t *bytes, size_t len)
{
    size_t max_pages =
        dfs_root_has_catalog(&draft->root) ? DFS_MAX_BLOB_PAGES_BESIDE_CATALOG : DFS_MAX_BLOB_PAGES;
    if (len > max_pages * DFS_PAGE_SIZE)
        return -EFBIG;
    draft->root.has_blob = true;
    draft->root.blob_len = len;
    int err = 0;
    for (size_t off = 0; !err && off < len; off += DFS_PAGE_SIZE) {
        uint8_t page[DFS_PAGE_SIZE] = {0};
        memcpy(page, bytes + off, dfs_min(sizeof page, len - off));
        err = add_block(draft, &draft->root.blob[off / DFS_PAGE_SIZE], page);
    }
    return err;
}

static int add_page(struct dfs_draft *draft, uint32_t page_no, const uint8_t page[DFS_PAGE_SIZE])
{
    struct dfs_root *root = &draft->root;
    struct dfs_map_item item = {.page_no = page_no};
    int err = add_block(draft, &item.ref, page);
    if (err)
        return err;
    if (root->checkpoint) {
        dfs_roster_refer(&draft->roster, item.ref.addr.segment, 1);
        return dfs_array_push(&draft->edits, &item);
    }
    assert(root->change_count < DFS_MAX_CHANGES);
    root->changes[root->change_count++] = (struct dfs_change){page_no, item.ref};
    return 0;
}

/* Returns whether the page could be stored as patches in the root. `later` pages of this commit are still to
 * come, and room is kept in the root to list each of them. */
static bool add_patches(struct dfs_draft *draft, const struct source *source, size_t later)
{
    struct dfs_root *root = &draft->root;
    const struct dfs_hot_page *hot = dfs_hot_find(&draft->view->hot, source->page_no);
    if (!draft->note || !hot)
        return false;
    size_t room = dfs_root_room(root, root->change_count + later, dfs_div_up(draft->note_len, DFS_PAGE_SIZE));
    ssize_t len = dfs_patches_make(root->packed + root->patches_len, dfs_min(room, MAX_PATCH_LEN),
                                   source->page_no, hot->bytes, source->bytes);
    root->patches_len += len < 0 ? 0 : len;
    return len >= 0;
}

/* What would only partly fill the note's last page goes into the root, if it fits. */
static int add_note(struct dfs_draft *draft)
{
    struct dfs_root *root = &draft->root;
    size_t end_len = draft->note_len % DFS_PAGE_SIZE;
    if (end_len > dfs_root_room(root, root->change_count, draft->note_len / DFS_PAGE_SIZE))
        end_len = 0;
    size_t blob_len = draft->note_len - end_len;
    memcpy(root->packed + root->patches_len, (const uint8_t *)draft->note + blob_len, end_len);
    root->note_end_len = end_len;
    return add_blob(draft, draft->note, blob_len);
}

static int list_moves(struct dfs_array *sources, struct dfs_draft *draft, const struct dfs_table *moves)
{
    int err = 0;
    for (struct dfs_cell *cell = NULL; !err && moves && (cell = dfs_table_next(moves, cell));) {
        const struct dfs_block_move *move = cell->item;
        struct dfs_map_item now = move->item;
        if (now.page_no >= draft->root.page_count)
            continue;
        err = dfs_page_view_find(&now, draft->view);
        if (!err && dfs_ref_same(&now.ref, &move->item.ref))
            err = now.level ? dfs_array_push(&draft->edits, &now)
                            : dfs_array_push(sources, (&(struct source){now.page_no, MOVED, move->page}));
        err = dfs_is_loss(err) ? 0 : err;
    }
    return err;
}

static int sources_in_order(const void *a, const void *b)
{
    const struct source *left = a, *right = b;
    return left->page_no != right->page_no ? DFS_ORDER(left->page_no, right->page_no)
                                           : DFS_ORDER(left->kind, right->kind);
}

/* Lists the pages that the commit may have to write. A commit without a note ends all earlier notes and
 * patches, so it must also write each patched page whole. */
static int list_sources(struct dfs_array *sources, struct dfs_draft *draft)
{
    int err = 0;
    for (struct dfs_cell *cell = NULL; !err && (cell = dfs_table_next(&draft->dirty->frozen, cell));)
        err = dfs_array_push(sources, (&(struct source){cell->key - 1, FROZEN, cell->item}));
    for (struct dfs_cell *cell = NULL;
         !err && !draft->note && (cell = dfs_table_next(&draft->view->hot, cell));) {
        const struct dfs_hot_page *hot = cell->item;
        err =
            hot->patched ? dfs_array_push(sources, (&(struct source){hot->page_no, PATCHED, hot->bytes})) : 0;
    }
    for (size_t i = 0; !err && i < DFS_COUNT(draft->moves); i++)
        err = list_moves(sources, draft, draft->moves[i]);
    dfs_array_sort(sources, sizeof(struct source), sources_in_order);
    return err;
}

/* In order, so that a scan of the store reads the meta log forwards. */
static int add_changed_pages(struct dfs_draft *draft)
{
    struct dfs_array list = {0};
    int err = list_sources(&list, draft);
    const struct source *sources = list.items;
    for (size_t i = 0; !err && i < list.count && sources[i].page_no < draft->root.page_count; i++) {
        if ((!i || sources[i].page_no != sources[i - 1].page_no) &&
            !add_patches(draft, &sources[i], list.count - i - 1))
            err = add_page(draft, sources[i].page_no, sources[i].bytes);
    }
    free(list.items);
    return err;
}

static int add_all_pages(struct dfs_draft *draft)
{
    int err = 0;
    for (uint32_t page_no = 0; !err && page_no < draft->root.page_count; page_no++) {
        uint8_t page[DFS_PAGE_SIZE];
        const uint8_t *frozen = dfs_dirty_frozen(draft->dirty, page_no);
        if (frozen || !(err = dfs_scratch_read(page, draft->dirty->base, page_no)))
            err = add_page(draft, page_no, frozen ? frozen : page);
    }
    return err;
}

static int edits_in_order(const void *a, const void *b)
{
    const struct dfs_map_item *left = a, *right = b;
    return left->page_no != right->page_no ? DFS_ORDER(left->page_no, right->page_no)
                                           : DFS_ORDER(left->level, right->level);
}

/* The changes since the last checkpoint go into the tree too, unless this commit replaces or drops them. */
static int edit_for_changes(struct dfs_draft *draft)
{
    const struct dfs_array *changes = &draft->view->map.changes;
    dfs_array_sort(&draft->edits, sizeof(struct dfs_map_item), edits_in_order);
    size_t own = draft->edits.count;
    int err = 0;
    for (size_t i = 0; !err && i < changes->count; i++) {
        const struct dfs_change *change = (const struct dfs_change *)changes->items + i;
        struct dfs_map_item item = {change->ref, 0, change->page_no};
        if (item.page_no >= draft->root.page_count ||
            (own && bsearch(&item, draft->edits.items, own, sizeof item, edits_in_order)))
            dfs_roster_refer(&draft->roster, item.ref.addr.segment, -1);
        else
            err = dfs_array_push(&draft->edits, &item);
    }
    dfs_array_sort(&draft->edits, sizeof(struct dfs_map_item), edits_in_order);
    return err;
}

static bool sheds_catalog(void *context, struct dfs_segment_id id)
{
    const struct dfs_meta_segment *segment = dfs_roster_find(&((struct dfs_draft *)context)->roster, id);
    return !segment || dfs_meta_segment_sheds_catalog(segment);
}

/* The catalog is written again only if it has changed or some of its pages must move. Most checkpoints just
 * refer to the same pages as the last. */
static int add_catalog(struct dfs_draft *draft)
{
    const struct dfs_shelf *old = &draft->view->shelf;
    draft->reshelved = draft->catalog != old->catalog || old->worn;
    for (size_t i = 0; i < draft->roster.count; i++)
        draft->reshelved |= dfs_meta_segment_sheds_catalog(dfs_roster_at(&draft->roster, i));
    struct dfs_sheaf_sink sink = {add_block, sheds_catalog, draft};
    int err = draft->reshelved ? dfs_shelf_write(&draft->shelf, old, draft->catalog, &sink) : 0;
    draft->root.catalog = draft->reshelved ? draft->shelf.record : old->record;
    return err;
}

static int add_tree_and_table(struct dfs_draft *draft)
{
    struct dfs_page_view *view = draft->view;
    struct dfs_remap remap = {.nodes = &view->nodes,
                              .edits = &draft->edits,
                              .old_page_count = view->page_count,
                              .page_count = draft->root.page_count,
                              .roster = &draft->roster,
                              .write = add_block,
                              .context = draft};
    draft->root.top = view->map.top;
    int err = edit_for_changes(draft);
    if (err || (err = dfs_remap_write(&draft->root.top, &remap)) || (err = add_catalog(draft)))
        return err;
    dfs_roster_find(&draft->roster, draft->start.segment)->blocks =
        next_addr(draft).block + dfs_div_up(draft->roster.count * DFS_ROSTER_ROW_LEN, DFS_PAGE_SIZE) + 1;
    struct dfs_array table = {0};
    err = dfs_roster_encode(&table, &draft->roster);
    if (!err)
        err = add_blob(draft, table.items, table.count);
    free(table.items);
    return err;
}

static int add_root(struct dfs_draft *draft)
{
    dfs_features_set(&draft->root.features, &dfs_known_features[DFS_FEATURE_SNAPSHOTS],
                     draft->root.checkpoint ? draft->catalog : draft->view->shelf.catalog);
    draft->root.own_blocks = draft->appended + draft->blocks.count;
    draft->root.addr = next_addr(draft);
    uint8_t block[DFS_PAGE_SIZE];
    int err = dfs_root_seal(block, &draft->root, draft->keys);
    return err ? err : dfs_array_push(&draft->blocks, &block);
}

/* Gets now what publishing will need, so that it cannot fail. */
static int prepare(struct dfs_draft *draft)
{
    struct dfs_page_view *view = draft->view;
    if (draft->root.checkpoint)
        return dfs_page_view_segments(&draft->roster, view);
    pthread_mutex_lock(&view->lock);
    int err = dfs_map_reserve(&view->map, DFS_MAX_CHANGES);
    pthread_mutex_unlock(&view->lock);
    return err;
}

int dfs_draft_write(struct dfs_draft *draft)
{
    draft->root.page_count = draft->dirty->frozen_count;
    int err = prepare(draft);
    if (!err)
        err = dfs_random(&draft->nonce, sizeof draft->nonce);
    if (!err)
        err = draft->dirty->base ? add_all_pages(draft) : add_changed_pages(draft);
    if (!err && draft->root.checkpoint)
        err = add_tree_and_table(draft);
    if (!err && draft->note)
        err = add_note(draft);
    if (!err)
        err = add_root(draft);
    return err ? err : append_blocks(draft);
}

/* After a commit with a note, keeps a hot copy of each page that it changed, as far as there is room. Such a
 * page counts as patched unless the root lists it as written whole. Pages that are hot already are updated
 * first, so that none of them is dropped to make room for another. */
static void heat_pages(struct dfs_draft *draft)
{
    struct dfs_table *hot = &draft->view->hot;
    const struct dfs_root *root = &draft->root;
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(&draft->dirty->frozen, cell));) {
        struct dfs_hot_page *page = dfs_hot_find(hot, cell->key - 1);
        if (!page)
            continue;
        memcpy(page->bytes, cell->item, DFS_PAGE_SIZE);
        page->patched = true;
        page->generation = root->generation;
    }
    for (size_t i = 0; i < root->change_count; i++) {
        uint32_t page_no = root->changes[i].page_no;
        struct dfs_hot_page *page = dfs_hot_find(hot, page_no);
        if (!page && !(page = dfs_hot_admit(hot, page_no)))
            continue;
        memcpy(page->bytes, dfs_dirty_frozen(draft->dirty, page_no), DFS_PAGE_SIZE);
        page->patched = false;
        page->generation = root->generation;
    }
}

/* After a commit without a note, no page is patched. */
static void refresh_hot_pages(struct dfs_draft *draft)
{
    struct dfs_page_view *view = draft->view;
    if (draft->dirty->base || draft->root.page_count < view->page_count)
        dfs_table_clear(&view->hot, free);
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(&view->hot, cell));) {
        struct dfs_hot_page *page = cell->item;
        const uint8_t *frozen = dfs_dirty_frozen(draft->dirty, page->page_no);
        if (frozen)
            memcpy(page->bytes, frozen, DFS_PAGE_SIZE);
        page->patched = false;
    }
}

static void adopt_checkpoint(struct dfs_draft *draft)
{
    struct dfs_page_view *view = draft->view;
    view->map.top = draft->root.top;
    free(view->map.changes.items);
    view->map.changes = (struct dfs_array){0};
    /* Other threads may have forgotten segments or marked them as damaged meanwhile, but have added none. */
    for (size_t i = 0; i < view->roster.count; i++) {
        struct dfs_meta_segment *segment = dfs_roster_at(&view->roster, i);
        segment->live = dfs_roster_find(&draft->roster, segment->id)->live;
    }
    if (!draft->reshelved)
        return;
    struct dfs_shelf former = view->shelf;
    view->shelf = draft->shelf;
    draft->shelf = former;
    int err = dfs_page_view_mark_pins(view);
    assert(!err);
}

void dfs_draft_publish(struct dfs_draft *draft)
{
    struct dfs_page_view *view = draft->view;
    pthread_mutex_lock(&view->lock);
    if (draft->root.checkpoint)
        adopt_checkpoint(draft);
    (draft->note ? heat_pages : refresh_hot_pages)(draft);
    int err = dfs_page_view_advance(view, &draft->root);
    assert(!err);
    pthread_mutex_unlock(&view->lock);
    dfs_dirty_committed(draft->dirty);
}

void dfs_draft_free(struct dfs_draft *draft)
{
    free(draft->blocks.items);
    free(draft->edits.items);
    free(draft->roster.items);
    dfs_shelf_clear(&draft->shelf);
}
