/* Finding the newest commit. A mount moves the head to its opening commit before it makes another, so all the
 * commits after the head's are that same mount's, each the child of the one before. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "fs/pages/rescue.h"

/* Enough of a root to find its place in a chain. */
struct found {
    struct dfs_head self;
    struct dfs_hash parent;
    bool checkpoint;
};

struct recovery {
    struct dfs_pages *pages;
    struct dfs_array files; /* struct dfs_segment_file */
    struct dfs_array found; /* struct found, in the order of the log */
    struct dfs_array chain; /* struct found, from the starting checkpoint to the tip */
    bool notes_lost;
};

static int collect(void *context, const struct dfs_root *root)
{
    struct found found = {{root->generation, root->spot, root->hash}, root->parent, root->checkpoint};
    return dfs_array_push((struct dfs_array *)context, &found);
}

/* Collects the roots from `start` on in its mount's segments, or for NULL all that there are. */
static int scan(struct recovery *recovery, const struct dfs_spot *start)
{
    const struct dfs_segment_file *files = recovery->files.items;
    int err = 0;
    for (size_t i = 0; !err && i < recovery->files.count; i++) {
        struct dfs_spot from = {files[i].id, 0};
        if (i && dfs_segment_same(from.segment, files[i - 1].id))
            continue;
        if (start && (from.segment.mount != start->segment.mount || from.segment.seq < start->segment.seq))
            continue;
        if (start && from.segment.seq == start->segment.seq)
            from = *start;
        err = dfs_twins_scan(&recovery->pages->twins, from, collect, &recovery->found);
    }
    return err;
}

struct own_pages {
    struct dfs_twins *twins;
    const struct dfs_root *root;
};

static int verify_if_own(void *context, const struct dfs_map_item *item)
{
    const struct own_pages *own = context;
    struct dfs_spot spot = item->ref.spot;
    if (!dfs_segment_same(spot.segment, own->root->spot.segment) ||
        spot.block + own->root->own_blocks < own->root->spot.block)
        return DFS_WALK_SKIP;
    uint8_t page[DFS_PAGE_SIZE];
    return dfs_twins_read_page(page, own->twins, &item->ref);
}

/* Returns -EBADMSG for a commit that was cut short: its root reached the disk, but not all of its pages. */
static int verify_commit(struct dfs_twins *twins, struct dfs_spot spot)
{
    struct dfs_root root;
    int err = dfs_twins_read_root(&root, twins, spot);
    if (err)
        return err;
    struct own_pages own = {twins, &root};
    for (size_t i = 0; err >= 0 && i < root.change_count; i++)
        err = verify_if_own(&own, &(struct dfs_map_item){.ref = root.changes[i].ref});
    for (size_t i = 0; err >= 0 && i < dfs_div_up(root.blob_len, DFS_PAGE_SIZE); i++)
        err = verify_if_own(&own, &(struct dfs_map_item){.ref = root.blob[i]});
    if (err < 0)
        return err;
    struct dfs_map map = {.twins = twins};
    dfs_map_reset(&map, &root.top);
    err = dfs_map_walk(&map, verify_if_own, &own);
    dfs_map_reset(&map, NULL);
    return err;
}

static bool is_child(const struct found *child, const struct found *parent)
{
    return dfs_hash_same(&child->parent, &parent->self.hash) &&
           child->self.spot.segment.mount == parent->self.spot.segment.mount;
}

static bool has_child(const struct recovery *recovery, size_t index)
{
    const struct found *found = recovery->found.items;
    for (size_t i = index + 1; i < recovery->found.count; i++) {
        if (is_child(&found[i], &found[index]))
            return true;
    }
    return false;
}

/* Moves `index` to its child, or returns -ENOENT. There are several if an append failed and the commit was
 * made again; the last one counts. A root that has a child was synced, so only a childless one can be torn.
 */
static int step_to_child(size_t *index, struct recovery *recovery)
{
    const struct found *found = recovery->found.items;
    for (size_t i = recovery->found.count - 1; i > *index; i--) {
        if (!is_child(&found[i], &found[*index]))
            continue;
        int err = has_child(recovery, i) ? 0 : verify_commit(&recovery->pages->twins, found[i].self.spot);
        if (!err)
            *index = i;
        if (err != -EBADMSG)
            return err;
    }
    return -ENOENT;
}

static int follow_chain(struct recovery *recovery, size_t index)
{
    const struct found *found = recovery->found.items;
    int err;
    do
        err = dfs_array_push(&recovery->chain, &found[index]);
    while (!err && !(err = step_to_child(&index, recovery)));

    const struct dfs_head *tip = &found[index].self;
    for (size_t i = index; i < recovery->found.count; i++) {
        recovery->pages->broken_chain |= found[i].self.spot.segment.mount == tip->spot.segment.mount &&
                                         found[i].self.generation > tip->generation + 1;
    }
    return err == -ENOENT ? 0 : err;
}

/* Takes the higher head. A copy that the disk would not read may be the higher, but the chain from the other
 * leads to the same place. */
static int read_heads(struct dfs_pages *pages)
{
    int err = -ENOLINK;
    for (unsigned copy = 0; copy < DFS_HEAD_COPIES; copy++) {
        struct dfs_head head;
        if (dfs_head_read(&head, pages->storage, pages->identity, copy))
            continue;
        err = 0;
        if (head.generation > pages->head.generation)
            pages->head = head;
    }
    return err;
}

static int start_at_head(struct recovery *recovery, struct dfs_error *error)
{
    struct dfs_pages *pages = recovery->pages;
    if (read_heads(pages))
        return dfs_fail(
            error, -ENOLINK,
            "head and head.bak are both missing or damaged; if this is a copy, finish copying it, "
            "or else run dynafs-fsck --repair");
    int err = scan(recovery, &pages->head.spot);
    const struct found *first = recovery->found.items;
    if (!err && !(first && dfs_hash_same(&first->self.hash, &pages->head.hash)))
        return dfs_fail(error, -ENOLINK,
                        "segments are missing: generation %" PRIu64
                        " is neither in %s nor in its twin; if this "
                        "is a copy, finish copying it, or else run dynafs-fsck --repair",
                        pages->head.generation, dfs_segment_path(pages->head.spot.segment, DFS_TWIN_A).text);
    return err ? err : follow_chain(recovery, 0);
}

/* Returns -ENOENT if no checkpoint of the wanted line is left. */
static int newest_checkpoint(size_t *index, struct recovery *recovery)
{
    struct dfs_pages *pages = recovery->pages;
    const struct found *found = recovery->found.items, *best = NULL;
    for (size_t i = recovery->found.count; i--;) {
        const struct dfs_head *self = &found[i].self;
        if (!found[i].checkpoint ||
            (pages->options.line && pages->options.line != self->spot.segment.mount) ||
            (best && best->self.generation >= self->generation))
            continue;
        bool trusted = dfs_hash_same(&self->hash, &pages->head.hash) || has_child(recovery, i);
        int err = trusted ? 0 : verify_commit(&pages->twins, self->spot);
        if (err && err != -EBADMSG)
            return err;
        if (!err) {
            best = &found[i];
            *index = i;
        }
    }
    return best ? 0 : -ENOENT;
}

static int load_checkpoint(struct dfs_pages *pages, const struct dfs_root *root)
{
    if (pages->options.start == DFS_START_RESCUE)
        return dfs_rescue_checkpoint(pages, root);
    struct dfs_array table = {0};
    int err = dfs_twins_read_blob(&table, &pages->twins, root);
    if (!err)
        err = dfs_twins_table_decode(&pages->twins, table.items, table.count);
    free(table.items);
    dfs_map_reset(&pages->map, &root->top);
    return err;
}

/* Notes continue one another, so a rescue that lacks one does without all. The data segment may well hold
 * the same bytes, and their tags tell. */
static int load_note(struct recovery *recovery, const struct dfs_root *root)
{
    struct dfs_pages *pages = recovery->pages;
    int err = recovery->notes_lost ? 0 : dfs_twins_read_blob(&pages->notes, &pages->twins, root);
    if (err != -EBADMSG || pages->options.start != DFS_START_RESCUE)
        return err;
    recovery->notes_lost = true;
    pages->notes.count = 0;
    return 0;
}

static int apply_root(struct recovery *recovery, const struct dfs_root *root)
{
    struct dfs_pages *pages = recovery->pages;
    if (root->checkpoint || !root->has_blob) {
        pages->notes.count = 0;
        recovery->notes_lost = false;
    }
    int err = root->checkpoint ? load_checkpoint(pages, root) : load_note(recovery, root);
    struct dfs_meta_segment *segment = dfs_twins_add(&pages->twins, root->spot.segment);
    if (err || !segment)
        return err ? err : -ENOMEM;
    segment->blocks = root->spot.block + 1;
    segment->finished = (root->flags & DFS_ROOT_CLOSING) && root->generation == pages->head.generation;
    for (size_t i = 0; !err && i < root->change_count; i++)
        err = dfs_map_set(&pages->map, root->changes[i].page_no, &root->changes[i].ref);
    pages->page_count = pages->frozen_count = pages->mapped_count = root->page_count;
    pages->tip = (struct dfs_head){root->generation, root->spot, root->hash};
    return err;
}

static int check_features(const struct dfs_pages *pages, const struct dfs_root *root, struct dfs_error *error)
{
    if (root->incompatible)
        return dfs_fail(error, -ENOTSUP, "the store uses incompatible feature %d, which needs a newer dynafs",
                        __builtin_ctz(root->incompatible));
    if (root->read_only && pages->options.mount)
        return dfs_fail(error, -ENOTSUP,
                        "the store uses read-only feature %d; writing needs a newer dynafs, but -o ro works",
                        __builtin_ctz(root->read_only));
    return 0;
}

static int replay(struct recovery *recovery, struct dfs_error *error)
{
    struct dfs_pages *pages = recovery->pages;
    const struct found *chain = recovery->chain.items;
    size_t first = 0;
    for (size_t i = 0; i < recovery->chain.count; i++)
        first = chain[i].checkpoint ? i : first;
    int err = 0;
    for (size_t i = first; !err && i < recovery->chain.count; i++) {
        struct dfs_root root;
        err = dfs_twins_read_root(&root, &pages->twins, chain[i].self.spot);
        if (!err)
            err = check_features(pages, &root, error);
        if (!err)
            err = apply_root(recovery, &root);
    }
    return err;
}

static int recover_from_head(struct recovery *recovery, struct dfs_error *error)
{
    int err = start_at_head(recovery, error);
    if (!err)
        err = replay(recovery, error);
    if (err == -EBADMSG)
        return dfs_fail(
            error, -ENOLINK,
            "segments are missing or damaged: both copies of a page of the store's map are gone; if "
            "this is a copy, finish copying it, or else run dynafs-fsck --repair");
    return err;
}

/* Forgets the last checkpoint of the chain, and all that its mount made after it. */
static void drop_checkpoint(struct recovery *recovery)
{
    const struct found *last = (struct found *)recovery->chain.items + recovery->chain.count - 1;
    while (!last->checkpoint)
        last--;
    struct found *found = recovery->found.items;
    size_t kept = 0;
    for (size_t i = 0; i < recovery->found.count; i++) {
        if (found[i].self.spot.segment.mount != last->self.spot.segment.mount ||
            found[i].self.generation < last->self.generation)
            found[kept++] = found[i];
    }
    recovery->found.count = kept;
    recovery->chain.count = 0;
}

/* Without a head to say how far both twins were synced, the whole of the tip's segment counts as recent. */
static void distrust_head(struct dfs_pages *pages)
{
    struct dfs_segment_id tip = pages->tip.spot.segment;
    if (pages->head.spot.segment.mount != tip.mount || pages->head.generation > pages->tip.generation)
        pages->head = (struct dfs_head){.spot = {{tip.seq - 1, tip.mount}, UINT32_MAX}};
}

static int rescue(struct recovery *recovery, struct dfs_error *error)
{
    struct dfs_pages *pages = recovery->pages;
    read_heads(pages);
    int err = scan(recovery, NULL);
    /* The opening commit must outrank every head and every other line. */
    const struct found *found = recovery->found.items;
    pages->next_generation = pages->head.generation + 1;
    for (size_t i = 0; i < recovery->found.count; i++)
        pages->next_generation = dfs_max(pages->next_generation, found[i].self.generation + 1);

    /* A checkpoint whose map leads to no page is of no use, so the one before it is tried. */
    for (size_t index = 0; !err && !(err = newest_checkpoint(&index, recovery));) {
        err = follow_chain(recovery, index);
        if (err || (err = replay(recovery, error)) != -EBADMSG)
            break;
        drop_checkpoint(recovery);
        err = 0;
    }
    pages->broken_chain = false;
    distrust_head(pages);
    if (err == -ENOENT && pages->options.line)
        return dfs_fail(error, -ENOLINK,
                        "no usable line of commits has the id %016" PRIx64 "; dynafs-fsck lists them",
                        pages->options.line);
    if (err == -ENOENT)
        return dfs_fail(error, -ENOLINK, "no commit survives in meta/; restore the volume from a backup");
    return err;
}

/* A segment with a twin that is lost or cut short is emptied and deleted like any other damaged one. No read
 * would show that of the second twin. */
static void compare_with_files(struct dfs_pages *pages)
{
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(&pages->twins.segments, cell));) {
        struct dfs_meta_segment *segment = cell->item;
        uint64_t len = (uint64_t)segment->blocks * DFS_PAGE_SIZE + (segment->finished ? DFS_TRAILER_LEN : 0);
        for (enum dfs_segment_kind twin = DFS_TWIN_A; pages->options.mount && twin <= DFS_TWIN_B; twin++)
            segment->damaged |=
                !dfs_storage_reaches(pages->storage, dfs_segment_path(segment->id, twin).text, len);
        pages->next_seq = dfs_max(pages->next_seq, segment->id.seq + 1);
    }
}

int dfs_pages_recover(struct dfs_pages *pages, struct dfs_error *error)
{
    struct recovery recovery = {.pages = pages};
    int err = dfs_segment_list_meta(&recovery.files, pages->storage);
    if (!err)
        err = (pages->options.start == DFS_START_RESCUE ? rescue : recover_from_head)(&recovery, error);
    if (!err && pages->broken_chain && pages->options.mount)
        err =
            dfs_fail(error, -ENOLINK,
                     "segments are missing or damaged: the commit after generation %" PRIu64 " is gone, but "
                     "later ones exist; if this is a copy, finish copying it, or else use -o ro or run "
                     "dynafs-fsck --repair",
                     pages->tip.generation);
    if (!err)
        compare_with_files(pages);
    else if (err != -ENOLINK && err != -ENOTSUP)
        dfs_error_set(error, "cannot read meta/: %s; %s", strerror(-err),
                      err == -EIO ? "if the disk is failing, copy the volume to a sound one with ddrescue"
                                  : "check the disk and the permissions");
    pages->next_generation = dfs_max(pages->next_generation, pages->tip.generation + 1);
    free(recovery.files.items);
    free(recovery.found.items);
    free(recovery.chain.items);
    return err;
}
