/* The calls of pages.h under "Snapshots". */
#include <assert.h>
#include <stdlib.h>

#include "fs/pages/heal.h"
#include "fs/pages/state.h"

struct dfs_catalog *dfs_pages_catalog(struct dfs_pages *pages)
{
    pthread_mutex_lock(&pages->view.lock);
    struct dfs_catalog *catalog = dfs_catalog_share(pages->view.shelf.catalog);
    pthread_mutex_unlock(&pages->view.lock);
    return catalog;
}

static int list_uses(struct dfs_array *uses, struct dfs_page_view *view)
{
    int err = 0;
    pthread_mutex_lock(&view->lock);
    for (size_t i = 0; !err && i < view->roster.count; i++) {
        const struct dfs_meta_segment *segment = dfs_roster_at(&view->roster, i);
        struct dfs_segment_use use = {segment->id, false, (uint64_t)segment->blocks * DFS_PAGE_SIZE,
                                      (uint64_t)segment->live * DFS_PAGE_SIZE};
        err = use.live ? dfs_array_push(uses, &use) : 0;
    }
    pthread_mutex_unlock(&view->lock);
    return err;
}

int dfs_pages_draft_entry(struct dfs_catalog_entry *entry, struct dfs_array *uses, struct dfs_pages *pages)
{
    struct dfs_page_view *view = &pages->view;
    assert(view->checkpoint_generation == view->tip.generation);
    *entry = (struct dfs_catalog_entry){.id = view->tip.generation,
                                        .generation = view->tip.generation - view->discount,
                                        .writer_id = view->tip.addr.segment.mount,
                                        .page_count = view->page_count,
                                        .features = view->features,
                                        .top = view->map.top};
    dfs_features_set(&entry->features, &dfs_known_features[DFS_FEATURE_SNAPSHOTS], false);
    return list_uses(uses, view);
}

void dfs_pages_stage_catalog(struct dfs_pages *pages, struct dfs_catalog *catalog)
{
    struct dfs_page_writer *writer = pages->writer;
    dfs_catalog_share(catalog);
    dfs_catalog_release(writer->catalog);
    writer->catalog = catalog;
}

/* Under the origin's lock. If runs are lost, the snapshot may hold any segment. */
static int copy_roster(struct dfs_array *roster, const struct dfs_page_view *origin, uint64_t id)
{
    struct dfs_array uses = {0};
    int err = origin->shelf.lost[DFS_CATALOG_RUNS]
                  ? dfs_array_append(roster, origin->roster.items, origin->roster.count,
                                     sizeof(struct dfs_meta_segment))
                  : dfs_catalog_uses(&uses, origin->shelf.catalog, id);
    for (size_t i = 0; !err && i < uses.count; i++) {
        const struct dfs_segment_use *use = (struct dfs_segment_use *)uses.items + i;
        const struct dfs_meta_segment *known = use->data ? NULL : dfs_roster_find(&origin->roster, use->id);
        struct dfs_meta_segment *row = known ? dfs_roster_add(roster, use->id) : NULL;
        if (row)
            *row = (struct dfs_meta_segment){.id = use->id,
                                             .blocks = known->blocks,
                                             .live = use->live / DFS_PAGE_SIZE,
                                             .finished = known->finished};
        err = known && !row ? -ENOMEM : 0;
    }
    free(uses.items);
    return err;
}

static int show_snapshot(struct dfs_page_view *view, const struct dfs_page_view *origin, uint64_t id)
{
    const struct dfs_catalog_entry *entry = dfs_catalog_by_id(origin->shelf.catalog, id);
    if (!entry || dfs_features_unknown(&entry->features, DFS_INCOMPATIBLE))
        return entry ? -ENOTSUP : -ENOENT;
    view->of_snapshot = true;
    view->map.top = entry->top;
    view->page_count = entry->page_count;
    view->features = entry->features;
    view->stamp.time = entry->time.tv_sec;
    view->tip = (struct dfs_head){.generation = id, .addr.segment.mount = entry->writer_id};
    view->discount = id - entry->generation;
    view->checkpoint_generation = id;
    view->head.addr.segment.seq = UINT64_MAX; /* Every block was durable in both twins. */
    return copy_roster(&view->roster, origin, id);
}

int dfs_pages_open_snapshot(struct dfs_pages **out, struct dfs_pages *origin, uint64_t id,
                            struct dfs_health *health)
{
    struct dfs_pages *pages = calloc(1, sizeof *pages);
    if (!pages)
        return -ENOMEM;
    dfs_page_view_init(&pages->view, origin->view.twins.handles, origin->view.twins.identity, health);
    /* Damage is reported to the origin, which alone can heal a twin. */
    pages->view.twins.context = &origin->view;
    pthread_mutex_lock(&origin->view.lock);
    int err = show_snapshot(&pages->view, &origin->view, id);
    pthread_mutex_unlock(&origin->view.lock);
    if (err)
        dfs_pages_free(pages);
    else
        *out = pages;
    return err;
}

static int count_use(void *context, const struct dfs_map_item *item, bool replaced)
{
    (void)replaced;
    struct dfs_page_view *view = context;
    struct dfs_meta_segment *segment = dfs_roster_add(&view->roster, item->ref.addr.segment);
    if (!segment)
        return -ENOMEM;
    segment->live++;
    segment->blocks = dfs_max(segment->blocks, item->ref.addr.block + 1);
    uint8_t node[DFS_PAGE_SIZE];
    int err = item->level ? dfs_map_nodes_read(node, &view->nodes, item) : 0;
    return dfs_is_loss(err) ? DFS_WALK_SKIP : err;
}

int dfs_pages_count_uses(struct dfs_array *uses, struct dfs_pages *pages)
{
    struct dfs_page_view *view = &pages->view;
    assert(view->of_snapshot);
    for (size_t i = 0; i < view->roster.count; i++)
        dfs_roster_at(&view->roster, i)->live = 0;
    int err = dfs_map_walk(&view->map, &view->nodes, count_use, view);
    return err ? err : list_uses(uses, view);
}

int dfs_pages_heal(struct dfs_pages *pages, struct dfs_segment_id id)
{
    struct dfs_page_view *view = &pages->view;
    pthread_mutex_lock(&view->lock);
    struct dfs_meta_segment segment = *dfs_roster_find(&view->roster, id);
    pthread_mutex_unlock(&view->lock);
    int err = segment.damaged ? dfs_heal_segment(view, &segment) : 0;
    if (err == -EBADMSG)
        dfs_page_view_report_loss(view);
    pthread_mutex_lock(&view->lock);
    dfs_roster_find(&view->roster, id)->damaged = err && err != -EBADMSG;
    pthread_mutex_unlock(&view->lock);
    return err;
}

static int count_reference(void *roster, const struct dfs_map_item *item, bool replaced)
{
    (void)replaced;
    struct dfs_meta_segment *segment = dfs_roster_find(roster, item->ref.addr.segment);
    if (!segment)
        return -EBADMSG;
    segment->live++;
    return DFS_WALK_ON;
}

int dfs_pages_revert(struct dfs_pages *pages, uint64_t id)
{
    struct dfs_page_view *view = &pages->view;
    struct dfs_page_writer *writer = pages->writer;
    const struct dfs_catalog_entry *entry = dfs_catalog_by_id(view->shelf.catalog, id);
    assert(entry && !view->map.changes.count && !writer->dirty.frozen.count && !writer->owed.count);
    if (dfs_features_unknown(&entry->features, DFS_READ_ONLY))
        return -ENOTSUP;
    struct dfs_array roster = {0};
    int err = dfs_page_view_segments(&roster, view);
    for (size_t i = 0; i < roster.count; i++)
        dfs_roster_at(&roster, i)->live = 0;
    if (!err)
        err = dfs_map_walk(&(struct dfs_map){.top = entry->top}, &view->nodes, count_reference, &roster);
    if (err) {
        free(roster.items);
        return err;
    }
    pthread_mutex_lock(&view->lock);
    free(view->roster.items);
    view->roster = roster;
    view->map.top = entry->top;
    view->page_count = entry->page_count;
    view->features = entry->features;
    dfs_table_clear(&view->hot, free);
    pthread_mutex_unlock(&view->lock);
    dfs_dirty_destroy(&writer->dirty);
    dfs_dirty_init(&writer->dirty, entry->page_count);
    dfs_meta_cleaner_destroy(&pages->cleaner);
    writer->features = entry->features;
    writer->features.bits[DFS_COMPATIBLE] &= ~dfs_features_unknown(&entry->features, DFS_COMPATIBLE);
    writer->features_changed = true;
    return 0;
}
