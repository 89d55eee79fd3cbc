/* Joins the parts of the page store: a view, and perhaps a writer with its dirty pages and its cleaner. */
#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

#include "fs/pages/scan.h"
#include "fs/pages/state.h"

int dfs_pages_open(struct dfs_pages **out, struct dfs_storage *storage, const struct dfs_identity *identity,
                   const struct dfs_pages_options *options, struct dfs_error *error)
{
    struct dfs_pages *pages = calloc(1, sizeof *pages);
    if (!pages || (!options->handles && dfs_handles_new(&pages->own_handles, storage))) {
        free(pages);
        return dfs_fail(error, -ENOMEM, "out of memory");
    }
    dfs_page_view_init(&pages->view, options->handles ? options->handles : pages->own_handles, identity,
                       options->health);
    pages->recovery = (struct dfs_recovery){
        .start = options->start, .line = options->line, .below = options->below, .at = options->at};
    int err = options->start == DFS_START_EMPTY ? 0 : dfs_recover_view(&pages->view, &pages->recovery, error);
    if (err)
        dfs_pages_free(pages);
    else
        *out = pages;
    return err;
}

static void free_writer(struct dfs_page_writer *writer)
{
    if (writer)
        dfs_page_writer_destroy(writer);
    free(writer);
}

int dfs_pages_attach(struct dfs_pages *pages, uint64_t writer_id, uint64_t segment_size,
                     struct dfs_error *error)
{
    struct dfs_page_view *view = &pages->view;
    assert(writer_id && !pages->writer);
    uint32_t unknown = dfs_features_unknown(&view->features, DFS_READ_ONLY);
    if (unknown)
        return dfs_fail(error, -ENOTSUP,
                        "the metadata uses read-only feature %d; use a newer dynafs to write to the volume, "
                        "or mount it with -o ro",
                        __builtin_ctz(unknown));
    if (pages->recovery.broken_chain)
        return dfs_fail(error, -ENOLINK,
                        "segments are missing or damaged: the commit after generation %" PRIu64
                        " is missing, but later commits exist; if this is a copy, finish copying it, or else "
                        "use -o ro or run dynafs-fsck --repair",
                        view->tip.generation - view->discount);
    if ((view->shelf.lost[DFS_CATALOG_ENTRIES] || view->shelf.lost[DFS_CATALOG_RUNS]) &&
        pages->recovery.start != DFS_START_RESCUE)
        return dfs_fail(error, -ENOLINK,
                        "segments are missing or damaged: part of the list of snapshots is lost; if this is "
                        "a copy, finish copying it, or else use -o ro or run dynafs-fsck --repair");
    struct dfs_page_writer *writer = malloc(sizeof *writer);
    int err =
        writer ? dfs_page_writer_init(writer, view, &pages->recovery, writer_id, segment_size) : -ENOMEM;
    if (err) {
        free_writer(writer);
        if (dfs_is_loss(err))
            return dfs_fail(error, err,
                            "a metadata page of the latest commits is lost; run dynafs-fsck --repair");
        return dfs_fail(error, err,
                        "cannot read meta/: %s; check the disk and the permissions, and try again",
                        strerror(-err));
    }
    pages->cleaner =
        (struct dfs_meta_cleaner){.view = view, .queue = &writer->queue, .segment_size = segment_size};
    pages->writer = writer;
    return 0;
}

void dfs_pages_free(struct dfs_pages *pages)
{
    if (!pages)
        return;
    dfs_meta_cleaner_destroy(&pages->cleaner);
    free_writer(pages->writer);
    dfs_page_view_destroy(&pages->view);
    dfs_handles_free(pages->own_handles);
    free(pages->recovery.notes.items);
    free(pages);
}

void dfs_pages_status(struct dfs_pages_status *status, struct dfs_pages *pages)
{
    struct dfs_page_view *view = &pages->view;
    pthread_mutex_lock(&view->lock);
    *status = (struct dfs_pages_status){
        .generation = view->tip.generation,
        .contents_generation = view->tip.generation - view->discount,
        .hash = view->tip.hash,
        .mount = view->tip.addr.segment.mount,
        .stamp = view->stamp,
        .features = view->features,
        .page_count = view->page_count,
        .log_bytes = 2 * view->log_blocks * DFS_PAGE_SIZE,
        .closing = view->closing,
        .pinned_bytes = 2 * view->pinned_blocks * DFS_PAGE_SIZE,
        .live_bytes = 2 * view->live_blocks * DFS_PAGE_SIZE,
        .segments = view->roster.count,
        .snapshots = dfs_catalog_count(view->shelf.catalog),
        .catalog_lost = {view->shelf.lost[DFS_CATALOG_ENTRIES], view->shelf.lost[DFS_CATALOG_RUNS]},
        .head_behind = view->head.generation != view->tip.generation,
        .broken_chain = pages->recovery.broken_chain,
    };
    pthread_mutex_unlock(&view->lock);
    if (pages->writer)
        status->page_count = dfs_dirty_count(&status->dirty_pages, &pages->writer->dirty);
}

uint32_t dfs_pages_count(struct dfs_pages *pages)
{
    return pages->writer ? dfs_dirty_count(NULL, &pages->writer->dirty) : pages->view.page_count;
}

/* A commit gives its pages to the view before it drops them from the dirty ones, so one of the two has
 * them. */
int dfs_pages_read(uint8_t page[DFS_PAGE_SIZE], struct dfs_pages *pages, uint32_t page_no)
{
    int found = pages->writer ? dfs_dirty_read(page, &pages->writer->dirty, page_no) : 0;
    return found ? (found < 0 ? found : 0) : dfs_page_view_read(page, &pages->view, page_no);
}

int dfs_pages_write(struct dfs_pages *pages, uint32_t page_no, const uint8_t page[DFS_PAGE_SIZE])
{
    if (!pages->writer)
        return -EROFS;
    return page_no < DFS_MAX_PAGES ? dfs_dirty_write(&pages->writer->dirty, page_no, page) : -EFBIG;
}

void dfs_pages_truncate(struct dfs_pages *pages, uint32_t page_count)
{
    if (pages->writer)
        dfs_dirty_truncate(&pages->writer->dirty, page_count);
}

void dfs_pages_discard(struct dfs_pages *pages)
{
    if (pages->writer)
        dfs_dirty_discard(&pages->writer->dirty);
}

void dfs_pages_take_notes(struct dfs_array *bytes, struct dfs_pages *pages)
{
    *bytes = pages->recovery.notes;
    pages->recovery.notes = (struct dfs_array){0};
}

static int keep_newest(void *context, const struct dfs_root *root)
{
    struct dfs_newest_root *newest = context;
    if (!(root->flags & DFS_ROOT_OPENING) && root->generation > newest->generation)
        *newest = (struct dfs_newest_root){root->generation, root->generation - root->discount, root->stamp};
    return 0;
}

int dfs_pages_newest_root(struct dfs_newest_root *newest, struct dfs_pages *pages, struct dfs_segment_id id)
{
    *newest = (struct dfs_newest_root){0};
    return dfs_scan_roots(&pages->view.twins, (struct dfs_block_addr){id, 0}, keep_newest, newest);
}

int dfs_pages_describe(struct dfs_array *head, struct dfs_head *commit, struct dfs_pages *pages,
                       const struct dfs_manifest *more)
{
    struct dfs_page_view *view = &pages->view;
    *commit = view->tip;
    /* A feature that forbids writing may need files that this version does not know of. */
    if (!view->closing || view->head.generation != view->tip.generation ||
        dfs_features_unknown(&view->features, DFS_READ_ONLY))
        return 0;
    struct dfs_manifest manifest = {0};
    int err = dfs_page_view_manifest(&manifest, view, more);
    if (!err)
        err = dfs_head_encode(head, view->twins.identity, commit, &manifest);
    dfs_manifest_free(&manifest);
    return err;
}

int dfs_pages_segments(struct dfs_array *segments, struct dfs_pages *pages)
{
    return dfs_page_view_segments(segments, &pages->view);
}

/* The checkpoint that the heads name still lists the segment, as dead. So if we crash before its files are
 * gone, the next writer deletes them. */
void dfs_pages_forget(struct dfs_pages *pages, struct dfs_segment_id id)
{
    struct dfs_page_view *view = &pages->view;
    pthread_mutex_lock(&view->lock);
    struct dfs_meta_segment *segment = dfs_roster_find(&view->roster, id);
    if (segment) {
        assert(!dfs_meta_segment_in_use(segment) && !segment->open);
        view->log_blocks -= segment->blocks;
        dfs_roster_remove(&view->roster, segment);
    }
    pthread_mutex_unlock(&view->lock);
    for (enum dfs_segment_kind twin = DFS_TWIN_A; twin <= DFS_TWIN_B; twin++)
        dfs_handles_drop(view->twins.handles, (struct dfs_segment_file){id, twin});
}

void dfs_pages_distrust(struct dfs_pages *pages, struct dfs_segment_id id)
{
    dfs_page_view_distrust(&pages->view, id);
}

void dfs_pages_doom(struct dfs_pages *pages, struct dfs_segment_id id)
{
    pthread_mutex_lock(&pages->view.lock);
    struct dfs_meta_segment *segment = dfs_roster_find(&pages->view.roster, id);
    if (segment)
        segment->doomed = true;
    pthread_mutex_unlock(&pages->view.lock);
}

int dfs_pages_clean(struct dfs_pages *pages, const struct dfs_meta_cleaning *how)
{
    return pages->writer ? dfs_meta_cleaner_run(&pages->cleaner, how) : -EROFS;
}

void dfs_pages_repair(struct dfs_pages *pages, const struct dfs_scratch *scratch)
{
    assert(!pages->writer->opened);
    pages->writer->repairing = true;
    if (scratch)
        dfs_dirty_replace(&pages->writer->dirty, scratch);
}

void dfs_pages_set_feature(struct dfs_pages *pages, const struct dfs_feature *feature, bool on)
{
    struct dfs_page_writer *writer = pages->writer;
    writer->features_changed |= dfs_features_has(&writer->features, feature) != on;
    dfs_features_set(&writer->features, feature, on);
}

int dfs_pages_freeze(struct dfs_pages *pages)
{
    if (!pages->writer)
        return -EROFS;
    dfs_move_queue_freeze(&pages->writer->queue);
    return dfs_dirty_freeze(&pages->writer->dirty);
}

bool dfs_pages_need_commit(struct dfs_pages *pages)
{
    return dfs_page_writer_has_work(pages->writer);
}

bool dfs_pages_can_note(struct dfs_pages *pages)
{
    return dfs_page_writer_can_note(pages->writer);
}

uint64_t dfs_pages_commit_len(struct dfs_pages *pages)
{
    return dfs_page_writer_commit_len(pages->writer);
}

int dfs_pages_commit(struct dfs_pages *pages, const struct dfs_commit *commit)
{
    return dfs_page_writer_commit(pages->writer, commit);
}
