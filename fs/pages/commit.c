#include "fs/pages/commit.h"

#include <openssl/crypto.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "fs/pages/draft.h"

/* The most pages that may change between two checkpoints. The second may have to write a node for each of
 * them, so this bounds its size. */
enum { MAX_CHANGES_OVER_MAP = 512 };

/* A search of the map for blocks that may be durable in only one twin. The writer "owes" these: it must write
 * them again before the heads may move past them. */
struct debt {
    struct dfs_page_writer *writer;
    struct dfs_block_addr first; /* The oldest block that may not be durable in both twins. */
    bool may_lose;
};

/* A node is written after all that it refers to. So if a node is older than `first`, so is all beneath it,
 * and the walk skips it. */
static int owe_if_recent(void *context, const struct dfs_map_item *item, bool replaced)
{
    const struct debt *debt = context;
    struct dfs_page_writer *writer = debt->writer;
    if (replaced || dfs_addr_after(debt->first, item->ref.addr))
        return DFS_WALK_SKIP;
    const struct dfs_hot_page *hot = dfs_hot_find(&writer->view->hot, item->page_no);
    if (!item->level && ((hot && hot->patched) || dfs_dirty_frozen(&writer->dirty, item->page_no)))
        return 0;
    int err = dfs_block_move_read(&writer->owed, writer->view, item);
    return dfs_is_loss(err) && debt->may_lose ? DFS_WALK_SKIP : err;
}

static int owe_from(struct dfs_page_writer *writer, struct dfs_block_addr first, bool may_lose)
{
    struct dfs_page_view *view = writer->view;
    return dfs_map_walk(&view->map, &view->nodes, owe_if_recent, &(struct debt){writer, first, may_lose});
}

/* Marks a segment as damaged if either twin is missing or short, so that the cleaner empties it. Ordinary
 * reads use only the first twin, and would never notice that of the second. An error that may pass proves
 * nothing, and is ignored. */
static void compare_with_files(struct dfs_page_view *view, const struct dfs_meta_segment *segment)
{
    uint64_t len = (uint64_t)segment->blocks * DFS_PAGE_SIZE + (segment->finished ? DFS_TRAILER_LEN : 0);
    for (enum dfs_segment_kind twin = DFS_TWIN_A; len && twin <= DFS_TWIN_B; twin++) {
        uint8_t byte;
        struct dfs_segment_file file = {segment->id, twin};
        ssize_t got = dfs_handles_read(view->twins.handles, &byte, 1, file, len - 1);
        if (!got || (got < 0 && dfs_is_loss((int)got)))
            dfs_page_view_distrust(view, segment->id);
    }
}

int dfs_page_writer_init(struct dfs_page_writer *writer, struct dfs_page_view *view,
                         const struct dfs_recovery *recovery, uint64_t writer_id, uint64_t segment_size)
{
    *writer = (struct dfs_page_writer){.view = view,
                                       .appender = {.view = view, .next.segment.mount = writer_id},
                                       .segment_size = segment_size,
                                       .features = view->features,
                                       .catalog = dfs_catalog_share(view->shelf.catalog),
                                       .next_generation = recovery->newest_generation + 1};
    dfs_dirty_init(&writer->dirty, view->page_count);
    dfs_move_queue_init(&writer->queue);
    writer->features.bits[DFS_COMPATIBLE] &= ~dfs_features_unknown(&view->features, DFS_COMPATIBLE);
    dfs_features_set(&writer->features, &dfs_known_features[DFS_FEATURE_PATCHES], false);
    if (gethostname(writer->stamp.host, sizeof writer->stamp.host))
        writer->stamp.host[0] = '\0';

    struct dfs_array segments = {0};
    int err = dfs_page_view_segments(&segments, view);
    for (size_t i = 0; i < segments.count; i++) {
        compare_with_files(view, dfs_roster_at(&segments, i));
        writer->appender.next.segment.seq = dfs_roster_at(&segments, i)->id.seq;
    }
    free(segments.items);
    if (err || (err = dfs_twins_keys(&writer->keys, &view->twins, writer_id)))
        return err;
    /* The last writer may have crashed, so all that was written after the heads' root is owed. A rescue goes
     * on even if such a page is lost, and leaves that to the checker. */
    return owe_from(writer, view->head.addr, recovery->start == DFS_START_RESCUE);
}

void dfs_page_writer_destroy(struct dfs_page_writer *writer)
{
    dfs_meta_appender_destroy(&writer->appender);
    dfs_catalog_release(writer->catalog);
    dfs_table_clear(&writer->owed, free);
    dfs_move_queue_destroy(&writer->queue);
    dfs_dirty_destroy(&writer->dirty);
    OPENSSL_cleanse(&writer->keys, sizeof writer->keys);
}

static bool has_changes(const struct dfs_page_writer *writer)
{
    const struct dfs_dirty *dirty = &writer->dirty;
    return dirty->frozen.count || dirty->base || dirty->frozen_count != writer->view->page_count ||
           writer->view->noted || writer->owed.count || writer->features_changed ||
           writer->catalog != writer->view->shelf.catalog;
}

bool dfs_page_writer_has_work(const struct dfs_page_writer *writer)
{
    return has_changes(writer) || writer->unfinished;
}

/* A checkpoint lists every meta segment in a table of limited size. So a large store gets larger segments,
 * which keeps their number within that limit. */
static bool needs_new_segment(struct dfs_page_writer *writer)
{
    uint64_t limit = dfs_max(writer->segment_size / DFS_PAGE_SIZE, writer->dirty.frozen_count / 1024);
    struct dfs_meta_appender *appender = &writer->appender;
    return !appender->open || appender->next.block >= limit || dfs_meta_appender_is_unwanted(appender);
}

/* The heads are moved whenever a new segment begins. After a crash, the next writer scans and writes again
 * all that follows the heads, so this keeps that to one segment. */
static bool must_move_head(struct dfs_page_writer *writer)
{
    const struct dfs_head *head = &writer->view->head;
    return needs_new_segment(writer) || !dfs_segment_same(head->addr.segment, writer->appender.next.segment);
}

/* Can a root list the frozen pages and so many more, in place of a checkpoint? */
static bool can_list(const struct dfs_page_writer *writer, size_t more)
{
    const struct dfs_page_view *view = writer->view;
    return writer->dirty.frozen.count + more <= DFS_MAX_CHANGES &&
           writer->dirty.frozen_count >= view->page_count && view->map.changes.count < MAX_CHANGES_OVER_MAP;
}

/* Each note must begin where the one before it ended. A commit that failed may have taken a note with it, so
 * the next commit cannot have one. */
bool dfs_page_writer_can_note(struct dfs_page_writer *writer)
{
    return !writer->unfinished && !must_move_head(writer) && can_list(writer, 0);
}

uint64_t dfs_page_writer_commit_len(struct dfs_page_writer *writer)
{
    struct dfs_page_view *view = writer->view;
    const struct dfs_dirty *dirty = &writer->dirty;
    uint64_t pages =
        dirty->frozen.count + dfs_hot_patched(&view->hot) + writer->owed.count + writer->queue.frozen.count;
    pthread_mutex_lock(&view->lock);
    const struct dfs_meta_segment *unsafe = dfs_roster_find(&view->roster, writer->appender.unsafe_id);
    pages += unsafe && writer->appender.unsafe && !writer->unsafe_read ? unsafe->live : 0;
    bool reshelving = writer->catalog != view->shelf.catalog || view->shelf.worn;
    for (size_t i = 0; writer->catalog && i < view->roster.count; i++) {
        /* The open segment may be about to be closed, and any other to be emptied. */
        const struct dfs_meta_segment *segment = dfs_roster_at(&view->roster, i);
        reshelving |= segment->shelved &&
                      (!segment->pinned || segment->damaged || dfs_meta_segment_sheds_catalog(segment));
    }
    uint64_t table = dfs_div_up((view->roster.count + 1) * DFS_ROSTER_ROW_LEN, DFS_PAGE_SIZE);
    pthread_mutex_unlock(&view->lock);

    pages = dirty->base ? dirty->frozen_count : dfs_min(pages, dirty->frozen_count);
    uint64_t checkpoint = table + 1, edits = pages + view->map.changes.count + 1;
    for (unsigned level = 1; level <= DFS_MAP_DEPTH; level++)
        checkpoint += dfs_min(edits, dfs_div_up(dirty->frozen_count, dfs_map_span(level)));
    uint64_t note = dfs_page_writer_can_note(writer) ? DFS_MAX_NOTE_PAGES + 1 : 0;
    /* Two trailers may each begin a block, and two checkpoints without changes may follow. */
    uint64_t extra = 2 + 2 * (table + 1) + (reshelving ? dfs_shelf_max_blocks(writer->catalog) : 0);
    return 2 * (pages + dfs_max(checkpoint, note) + extra) * DFS_PAGE_SIZE;
}

static int fail_for_good(struct dfs_page_writer *writer, const char *what)
{
    if (writer->view->health)
        dfs_health_report(writer->view->health, DFS_FAILED, "%s is lost from both mirror copies in meta/",
                          what);
    return -EBADMSG;
}

/* Owes the live blocks of the appender's unsafe segment. No later segment has a commit, so these are simply
 * all the blocks from its start on. */
static int read_unsafe_segment(struct dfs_page_writer *writer)
{
    if (!writer->appender.unsafe || writer->unsafe_read)
        return 0;
    int err = owe_from(writer, (struct dfs_block_addr){writer->appender.unsafe_id, 0}, false);
    writer->unsafe_read = !err;
    return dfs_is_loss(err) ? fail_for_good(writer, "a metadata page of the latest commits") : err;
}

static void fill_root(struct dfs_root *root, struct dfs_page_writer *writer, enum dfs_commit_kind kind)
{
    const struct dfs_page_view *view = writer->view;
    uint64_t contents_generation = view->tip.generation - view->discount + !writer->repairing;
    root->generation = writer->next_generation;
    root->discount = root->generation - contents_generation;
    root->parent = view->tip.hash;
    root->features = writer->features;
    root->flags = (writer->opened ? 0 : DFS_ROOT_OPENING) | (kind == DFS_COMMIT_LAST ? DFS_ROOT_CLOSING : 0);
    root->stamp = writer->stamp;
    root->stamp.time = time(NULL);
}

static int write_draft(struct dfs_page_writer *writer, const struct dfs_commit *commit, bool checkpoint)
{
    struct dfs_meta_appender *appender = &writer->appender;
    bool cleaning = commit->kind != DFS_COMMIT_QUICK;
    struct dfs_draft draft = {.view = writer->view,
                              .dirty = &writer->dirty,
                              .keys = &writer->keys,
                              .segment = appender->open,
                              .start = appender->next,
                              .moves = {&writer->owed, cleaning ? &writer->queue.frozen : NULL},
                              .catalog = writer->catalog,
                              .note = commit->note,
                              .note_len = commit->note_len,
                              .root.checkpoint = checkpoint};
    fill_root(&draft.root, writer, commit->kind);
    /* A crash from here until the sync returns leaves this commit whole, or else the one before it. */
    int err = dfs_draft_write(&draft);
    if (err == -EBADMSG)
        fail_for_good(writer, "a part of the metadata's page map that has to change");
    if (err && draft.touched_disk)
        dfs_meta_appender_abandon(appender);
    if (!err && !(err = dfs_meta_appender_sync(appender, DFS_TWIN_A))) {
        writer->former_checkpoint = writer->view->checkpoint_generation;
        dfs_draft_publish(&draft);
        appender->next.block = draft.root.addr.block + 1;
        writer->next_generation++;
        dfs_table_clear(&writer->owed, free);
        dfs_meta_appender_made_safe(appender);
        writer->unsafe_read = writer->features_changed = false;
        if (cleaning)
            dfs_move_queue_release(&writer->queue, true);
    }
    dfs_draft_free(&draft);
    return err;
}

/* A crash between the two heads leaves one naming the old checkpoint and one the new. Both checkpoints are
 * whole, so either will do. */
static int move_head(struct dfs_page_writer *writer, const struct dfs_commit *commit)
{
    struct dfs_page_view *view = writer->view;
    struct dfs_manifest manifest = {0};
    bool last = commit->kind == DFS_COMMIT_LAST;
    int err = last ? dfs_meta_appender_finish(&writer->appender)
                   : dfs_meta_appender_sync(&writer->appender, DFS_TWIN_B);
    if (!err && last)
        err = dfs_page_view_manifest(&manifest, view, commit->manifest);
    if (!err)
        err = dfs_head_write(dfs_handles_storage(view->twins.handles), view->twins.identity, &view->tip,
                             &manifest);
    dfs_manifest_free(&manifest);
    if (err)
        return err;
    pthread_mutex_lock(&view->lock);
    view->head = view->tip;
    view->fallback_generation = writer->former_checkpoint;
    pthread_mutex_unlock(&view->lock);
    writer->opened = true;
    return 0;
}

/* Is the last checkpoint complete, except that the heads could not be written? Then only they are tried
 * again. Otherwise each try would add another checkpoint of the same pages. */
static bool lacks_only_head(struct dfs_page_writer *writer, const struct dfs_commit *commit)
{
    return writer->head_failed && writer->appender.open && commit->kind != DFS_COMMIT_LAST &&
           !writer->queue.frozen.count && !has_changes(writer);
}

/* Would a segment stay needed only for the sake of the checkpoint before the tip? */
static bool would_linger(struct dfs_page_writer *writer)
{
    struct dfs_page_view *view = writer->view;
    bool any = false;
    pthread_mutex_lock(&view->lock);
    for (size_t i = 0; i < view->roster.count; i++) {
        const struct dfs_meta_segment *segment = dfs_roster_at(&view->roster, i);
        any |= !segment->open && !dfs_meta_segment_in_use(segment) &&
               segment->last_used >= writer->former_checkpoint;
    }
    pthread_mutex_unlock(&view->lock);
    return any;
}

static int write_commit(struct dfs_page_writer *writer, const struct dfs_commit *commit, bool to_head)
{
    struct dfs_meta_appender *appender = &writer->appender;
    bool checkpoint = to_head || commit->kind == DFS_COMMIT_CHECKPOINT ||
                      (!commit->note && !can_list(writer, dfs_hot_patched(&writer->view->hot)));
    int err = to_head && appender->open && needs_new_segment(writer) ? dfs_meta_appender_finish(appender) : 0;
    if (!err)
        err = read_unsafe_segment(writer);
    if (!err && !appender->open)
        err = dfs_meta_appender_begin(appender);
    bool changes = has_changes(writer);
    if (!err)
        err = write_draft(writer, commit, checkpoint);
    /* If the root that the heads name is lost, a repair goes back to the checkpoint before it. But segments
     * that only this earlier checkpoint needs are about to be deleted. So we write the checkpoint a second
     * time, and the earlier one then has the same map. That costs only a table and a root. */
    if (!err && commit->kind == DFS_COMMIT_HEAD && writer->opened && (changes || would_linger(writer)))
        err = write_draft(writer, commit, true);
    return err;
}

static int commit_once(struct dfs_page_writer *writer, const struct dfs_commit *commit)
{
    bool to_head = commit->kind == DFS_COMMIT_HEAD || commit->kind == DFS_COMMIT_LAST ||
                   (!commit->note && must_move_head(writer));
    int err = to_head && lacks_only_head(writer, commit) ? 0 : write_commit(writer, commit, to_head);
    bool written = !err;
    if (written && to_head)
        err = move_head(writer, commit);
    else if (written && commit->kind == DFS_COMMIT_CHECKPOINT)
        err = dfs_meta_appender_sync(&writer->appender, DFS_TWIN_B);
    writer->head_failed = written && to_head && err;
    return err;
}

/* A writer's first root is marked as opening. If the writer crashes before the heads name it, the volume
 * should be as it was found, so an opening root never counts as a fork and may be passed over. Nothing may be
 * acknowledged on such a root alone, so a writer's first call makes two commits. */
int dfs_page_writer_commit(struct dfs_page_writer *writer, const struct dfs_commit *commit)
{
    if (commit->note && (commit->kind != DFS_COMMIT_QUICK || !dfs_page_writer_can_note(writer) ||
                         commit->note_len > DFS_MAX_NOTE_PAGES * (size_t)DFS_PAGE_SIZE))
        return -EMSGSIZE;
    int err = 0;
    if (!writer->opened && writer->view->tip.generation)
        err = commit_once(writer, &(struct dfs_commit){.kind = DFS_COMMIT_HEAD});
    if (!err)
        err = commit_once(writer, commit);
    writer->unfinished = err != 0;
    if (!err)
        return 0;
    /* The commit has failed. The cleaner's pages may be what did not fit on the disk, so they are dropped. If
     * a sync failed, the blocks that it left in doubt are read at once, while the kernel still has them in
     * its cache. Should that fail too, the next commit tries again. */
    dfs_move_queue_release(&writer->queue, false);
    read_unsafe_segment(writer);
    return err;
}
