#include "fs/pages/view.h"

#include <stdlib.h>

bool dfs_page_view_distrust(struct dfs_page_view *view, struct dfs_segment_id id)
{
    pthread_mutex_lock(&view->lock);
    struct dfs_meta_segment *segment = dfs_roster_find(&view->roster, id);
    bool news = segment && !segment->damaged && segment->finished;
    if (segment)
        segment->damaged = true;
    pthread_mutex_unlock(&view->lock);
    return news;
}

static void notice_damage(void *context, struct dfs_segment_id id)
{
    struct dfs_page_view *view = context;
    if (view->health)
        dfs_health_count(view->health, DFS_TROUBLE_TWIN);
    if (dfs_page_view_distrust(view, id))
        dfs_log(LOG_WARNING, "%s is damaged or missing; reading its mirror copy instead",
                dfs_segment_path(id, DFS_TWIN_A).text);
}

void dfs_page_view_init(struct dfs_page_view *view, struct dfs_handles *handles,
                        const struct dfs_identity *identity, struct dfs_health *health)
{
    *view = (struct dfs_page_view){.health = health};
    dfs_twins_init(&view->twins, handles, identity);
    view->twins.on_damage = notice_damage;
    view->twins.context = view;
    dfs_map_nodes_init(&view->nodes, &view->twins);
    pthread_mutex_init(&view->lock, NULL);
}

void dfs_page_view_destroy(struct dfs_page_view *view)
{
    dfs_table_clear(&view->hot, free);
    free(view->map.changes.items);
    free(view->roster.items);
    dfs_shelf_clear(&view->shelf);
    pthread_mutex_destroy(&view->lock);
    dfs_map_nodes_destroy(&view->nodes);
    dfs_twins_destroy(&view->twins);
}

void dfs_page_view_report_loss(struct dfs_page_view *view)
{
    if (view->health)
        dfs_health_report(view->health, DFS_DAMAGED,
                          "a metadata page is lost from both mirror copies in meta/");
}

/* Finds the item, and also reads it if `page` is not NULL. Sets the generation of the tree that it used. */
static int try_fetch(uint8_t *page, struct dfs_map_item *item, uint64_t *generation,
                     struct dfs_page_view *view)
{
    pthread_mutex_lock(&view->lock);
    const struct dfs_hot_page *hot = page ? dfs_hot_find(&view->hot, item->page_no) : NULL;
    const struct dfs_ref *changed = item->level ? NULL : dfs_map_changed(&view->map, item->page_no);
    struct dfs_ref top = view->map.top;
    if (hot)
        memcpy(page, hot->bytes, DFS_PAGE_SIZE);
    if (changed)
        item->ref = *changed;
    *generation = view->checkpoint_generation;
    pthread_mutex_unlock(&view->lock);

    int err = hot || changed ? 0 : dfs_map_nodes_find(item, &view->nodes, &top);
    if (err || hot || !page)
        return err;
    if (dfs_ref_is_set(&item->ref))
        return dfs_twins_read_page(page, &view->twins, &item->ref);
    memset(page, 0, DFS_PAGE_SIZE);
    return 0;
}

/* A commit may move a block between its lookup and its reading, and its segment may then be unlinked. So a
 * failure counts only if no checkpoint came between. */
static int fetch(uint8_t *page, struct dfs_map_item *item, struct dfs_page_view *view)
{
    for (;;) {
        uint64_t generation;
        int err = try_fetch(page, item, &generation, view);
        if (!err)
            return 0;
        pthread_mutex_lock(&view->lock);
        bool overtaken = generation != view->checkpoint_generation;
        pthread_mutex_unlock(&view->lock);
        if (overtaken)
            continue;
        if (dfs_is_loss(err))
            dfs_page_view_report_loss(view);
        return err;
    }
}

int dfs_page_view_find(struct dfs_map_item *item, struct dfs_page_view *view)
{
    return fetch(NULL, item, view);
}

int dfs_page_view_read(uint8_t page[DFS_PAGE_SIZE], struct dfs_page_view *view, uint32_t page_no)
{
    return fetch(page, &(struct dfs_map_item){.page_no = page_no}, view);
}

/* The checkpoint before the head's stays whole, for a repair to go back to if a block of the head's is lost
 * from both twins. A damaged segment is not kept for that, so that healing it takes one commit. */
static bool is_needed(const struct dfs_page_view *view, const struct dfs_meta_segment *segment)
{
    uint64_t oldest = segment->damaged ? view->head.generation : view->fallback_generation;
    return segment->open || dfs_meta_segment_in_use(segment) ||
           (segment->last_used && segment->last_used >= oldest);
}

int dfs_page_view_segments(struct dfs_array *segments, struct dfs_page_view *view)
{
    size_t first = segments->count;
    pthread_mutex_lock(&view->lock);
    int err =
        dfs_array_append(segments, view->roster.items, view->roster.count, sizeof(struct dfs_meta_segment));
    for (size_t i = first; i < segments->count; i++)
        dfs_roster_at(segments, i)->needed = is_needed(view, dfs_roster_at(segments, i));
    pthread_mutex_unlock(&view->lock);
    return err;
}

int dfs_page_view_manifest(struct dfs_manifest *manifest, struct dfs_page_view *view,
                           const struct dfs_manifest *more)
{
    manifest->generation = view->tip.generation;
    manifest->contents_generation = view->tip.generation - view->discount;
    struct dfs_array segments = {0}, *rows = &manifest->rows;
    int err = dfs_page_view_segments(&segments, view);
    for (size_t i = 0; !err && i < segments.count; i++) {
        const struct dfs_meta_segment *segment = dfs_roster_at(&segments, i);
        if (dfs_meta_segment_in_use(segment) || dfs_segment_same(segment->id, view->tip.addr.segment))
            err = dfs_array_push(rows, (&(struct dfs_manifest_row){segment->id, false, segment->finished}));
    }
    free(segments.items);
    if (err || !more)
        return err;
    err = dfs_array_append(rows, more->rows.items, more->rows.count, sizeof(struct dfs_manifest_row));
    return err ? err
               : dfs_array_append(&manifest->ancestors, more->ancestors.items, more->ancestors.count,
                                  sizeof(struct dfs_ancestor));
}

static int count_shelved(void *roster, const struct dfs_ref *ref, const struct dfs_sheaf_page *page)
{
    (void)page;
    struct dfs_meta_segment *segment = dfs_roster_add(roster, ref->addr.segment);
    if (!segment)
        return -ENOMEM;
    segment->blocks = dfs_max(segment->blocks, ref->addr.block + 1);
    segment->shelved++;
    return 0;
}

/* A rescue may have done without the table of segments, and then learns of some only here. */
int dfs_page_view_mark_pins(struct dfs_page_view *view)
{
    const struct dfs_catalog *catalog = view->shelf.catalog;
    for (size_t i = 0; i < view->roster.count; i++) {
        struct dfs_meta_segment *segment = dfs_roster_at(&view->roster, i);
        segment->shelved = 0;
        segment->pinned = catalog && view->shelf.lost[DFS_CATALOG_RUNS] ? segment->blocks : 0;
    }
    const struct dfs_pinned_segment *pinned = catalog ? catalog->pinned.items : NULL;
    for (size_t i = 0; pinned && i < catalog->pinned.count && !pinned[i].use.data; i++) {
        struct dfs_meta_segment *segment = dfs_roster_add(&view->roster, pinned[i].use.id);
        if (!segment)
            return -ENOMEM;
        segment->blocks = dfs_max(segment->blocks, pinned[i].use.size / DFS_PAGE_SIZE);
        segment->pinned = dfs_max(1, dfs_min(segment->blocks, pinned[i].use.live / DFS_PAGE_SIZE));
    }
    return dfs_shelf_each_block(&view->shelf, count_shelved, &view->roster);
}

int dfs_page_view_advance(struct dfs_page_view *view, const struct dfs_root *root)
{
    struct dfs_meta_segment *own = dfs_roster_add(&view->roster, root->addr.segment);
    if (!own)
        return -ENOMEM;
    view->log_blocks += root->addr.block + UINT64_C(1) - own->blocks;
    own->blocks = root->addr.block + 1;
    own->last_used = root->generation;
    if (root->checkpoint) {
        view->checkpoint_generation = root->generation;
        view->log_blocks = view->live_blocks = view->pinned_blocks = 0;
        for (size_t i = 0; i < view->roster.count; i++) {
            struct dfs_meta_segment *segment = dfs_roster_at(&view->roster, i);
            view->log_blocks += segment->blocks;
            view->live_blocks += segment->live + (segment->pinned ? 0 : segment->shelved);
            view->pinned_blocks += segment->pinned ? dfs_meta_segment_dead(segment) : 0;
            if (dfs_meta_segment_in_use(segment))
                segment->last_used = root->generation;
        }
    }
    view->tip = (struct dfs_head){root->generation, root->addr, root->hash};
    view->page_count = root->page_count;
    view->discount = root->discount;
    view->features = root->features;
    view->stamp = root->stamp;
    view->noted = dfs_root_has_note(root);
    view->closing = root->flags & DFS_ROOT_CLOSING;
    int err = 0;
    for (size_t i = 0; !err && i < root->change_count; i++)
        err = dfs_map_change(&view->map, &view->roster, &root->changes[i]);
    return err;
}
