#include "fs/pages/heal.h"

#include <stdlib.h>

struct healing {
    struct dfs_page_view *view;
    const struct dfs_meta_segment *segment;
    bool sound[2]; /* Its checksum holds. */
    bool surveyed;
    struct dfs_table refs;  /* struct dfs_ref, by its block plus one: all that lead into the segment. */
    struct dfs_table nodes; /* Those that have been visited, by the start of their tags. */
    bool lost;
};

static int keep_ref(struct healing *healing, const struct dfs_ref *ref)
{
    uint64_t key = ref->addr.block + UINT64_C(1);
    if (!dfs_segment_same(ref->addr.segment, healing->segment->id) || dfs_table_find(&healing->refs, key))
        return 0;
    struct dfs_ref *copy = malloc(sizeof *copy);
    struct dfs_cell *cell = copy ? dfs_table_put(&healing->refs, key) : NULL;
    if (!cell) {
        free(copy);
        return -ENOMEM;
    }
    *copy = *ref;
    cell->item = copy;
    return 0;
}

/* Collects the references into the segment. A node is written after all that it refers to, so the walk skips
 * nodes that are older than the segment. It also skips nodes that it has seen, since most are shared by many
 * snapshots. */
static int survey_item(void *context, const struct dfs_map_item *item, bool replaced)
{
    (void)replaced;
    struct healing *healing = context;
    int err = keep_ref(healing, &item->ref);
    if (err || !item->level || item->ref.addr.segment.seq < healing->segment->id.seq)
        return err ? err : DFS_WALK_SKIP;
    struct dfs_cell *visited = dfs_table_put(&healing->nodes, dfs_load64(item->ref.tag) | 1);
    if (!visited || visited->count++)
        return visited ? DFS_WALK_SKIP : -ENOMEM;
    uint8_t node[DFS_PAGE_SIZE];
    err = dfs_map_nodes_read(node, &healing->view->nodes, item);
    return dfs_is_loss(err) ? DFS_WALK_SKIP : err;
}

static int survey_shelved(void *healing, const struct dfs_ref *ref, const struct dfs_sheaf_page *page)
{
    (void)page;
    return keep_ref(healing, ref);
}

static int survey(struct healing *healing)
{
    struct dfs_page_view *view = healing->view;
    healing->surveyed = true;
    pthread_mutex_lock(&view->lock);
    struct dfs_catalog *catalog = dfs_catalog_share(view->shelf.catalog);
    struct dfs_map map = {.top = view->map.top};
    int err = dfs_shelf_each_block(&view->shelf, survey_shelved, healing);
    for (size_t i = 0; !err && i < view->map.changes.count; i++)
        err = keep_ref(healing, &((struct dfs_change *)view->map.changes.items)[i].ref);
    pthread_mutex_unlock(&view->lock);
    if (!err)
        err = dfs_map_walk(&map, &view->nodes, survey_item, healing);
    for (size_t i = 0; !err && i < dfs_catalog_count(catalog); i++) {
        map.top = ((struct dfs_catalog_entry *)catalog->entries.items)[i].top;
        err = dfs_map_walk(&map, &view->nodes, survey_item, healing);
    }
    dfs_catalog_release(catalog);
    return err;
}

struct copies {
    uint8_t blocks[2][DFS_PAGE_SIZE];
    ssize_t got[2]; /* 1, 0 if the twin lacks the block, or an error. */
};

/* Returns the twin from which the new file of twin `own` takes a block, or an error. If the copies differ, a
 * reference to the block tells which is right, or else the files' checksums do. If neither can tell, each
 * twin keeps its own copy. */
static int choose(struct healing *healing, const struct copies *copies, uint32_t block,
                  enum dfs_segment_kind own)
{
    const ssize_t *got = copies->got;
    bool doubtful = got[0] < 0 || got[1] < 0 ||
                    (got[0] && got[1] && memcmp(copies->blocks[0], copies->blocks[1], DFS_PAGE_SIZE) != 0);
    int err = doubtful && !healing->surveyed ? survey(healing) : 0;
    if (err)
        return err;
    const struct dfs_ref *ref = dfs_table_item(&healing->refs, block + UINT64_C(1));
    for (int tries = 0, twin = own; ref && tries < 2; tries++, twin = !twin) {
        uint8_t page[DFS_PAGE_SIZE];
        int failure = got[twin] < 0 ? (int)got[twin]
                      : got[twin]   ? dfs_twins_read_copy(page, &healing->view->twins, ref, twin)
                                    : -EBADMSG;
        if (!failure)
            return twin;
        err = dfs_is_loss(failure) ? err : failure;
    }
    if (err)
        return err;
    healing->lost |= ref != NULL;
    return got[!own] > 0 && (got[own] <= 0 || (healing->sound[!own] && !healing->sound[own])) ? (int)!own
                                                                                              : (int)own;
}

/* Returns 1 if the new file differs from the twin, or else 0 or an error. */
static int write_twin(struct healing *healing, struct dfs_handle *file, struct dfs_checksum *checksum,
                      enum dfs_segment_kind own)
{
    struct dfs_twins *twins = &healing->view->twins;
    struct dfs_storage *storage = dfs_handles_storage(twins->handles);
    bool differs = false;
    for (struct dfs_block_addr addr = {healing->segment->id, 0};; addr.block++) {
        struct copies copies;
        for (enum dfs_segment_kind twin = DFS_TWIN_A; twin <= DFS_TWIN_B; twin++) {
            if ((copies.got[twin] = dfs_twins_read_blocks(copies.blocks[twin], 1, twins, addr, twin)) <= 0)
                memset(copies.blocks[twin], 0, DFS_PAGE_SIZE);
        }
        if (addr.block >= healing->segment->blocks && copies.got[0] <= 0 && copies.got[1] <= 0)
            break;
        int from = choose(healing, &copies, addr.block, own);
        int err = from < 0 ? from : storage->ops->append(storage, file, copies.blocks[from], DFS_PAGE_SIZE);
        if (err)
            return err;
        dfs_checksum_add(checksum, copies.blocks[from], DFS_PAGE_SIZE);
        differs |=
            copies.got[own] <= 0 || memcmp(copies.blocks[own], copies.blocks[from], DFS_PAGE_SIZE) != 0;
    }
    /* If a block is lost, the new file gets no trailer. A valid checksum would hide the loss from a check
     * without the key. */
    if (!healing->segment->finished || healing->lost)
        return differs;
    uint8_t trailer[DFS_TRAILER_LEN];
    dfs_checksum_trailer(trailer, checksum);
    int err = storage->ops->append(storage, file, trailer, sizeof trailer);
    return err ? err : differs || !healing->sound[own];
}

/* A crash leaves the old twin or the new, and perhaps a draft that the next healing replaces. */
static int replace_twin(struct healing *healing, enum dfs_segment_kind own)
{
    struct dfs_handles *handles = healing->view->twins.handles;
    struct dfs_storage *storage = dfs_handles_storage(handles);
    struct dfs_segment_file twin = {healing->segment->id, own};
    struct dfs_path path = dfs_segment_path(twin.id, own);
    char draft[sizeof path.text + 8];
    snprintf(draft, sizeof draft, "%s.healed", path.text);
    struct dfs_handle *file;
    int result = dfs_storage_remove(storage, draft);
    if (result || (result = storage->ops->create(storage, &file, draft)))
        return result;
    struct dfs_checksum *checksum = dfs_checksum_new(twin.id);
    result = checksum ? write_twin(healing, file, checksum, own) : -ENOMEM;
    dfs_checksum_free(checksum);
    int err = result > 0 ? storage->ops->sync(storage, file) : result;
    storage->ops->close(storage, file);
    dfs_handles_drop(handles, twin);
    if (result > 0 && !err && !(err = storage->ops->rename(storage, draft, path.text))) {
        dfs_handles_drop(handles, twin);
        return storage->ops->sync_dir(storage, dfs_segment_folder(twin.id, own).text);
    }
    dfs_storage_remove(storage, draft);
    return err;
}

int dfs_heal_segment(struct dfs_page_view *view, const struct dfs_meta_segment *segment)
{
    struct healing healing = {.view = view, .segment = segment};
    bool gone = true;
    for (enum dfs_segment_kind twin = DFS_TWIN_A; twin <= DFS_TWIN_B; twin++) {
        struct dfs_segment_file file = {segment->id, twin};
        dfs_handles_drop(view->twins.handles, file); /* Its name may lead to another file by now. */
        int verdict = dfs_segment_verify(dfs_handles_storage(view->twins.handles), &file);
        healing.sound[twin] = verdict == 0;
        gone &= verdict == -ENOENT;
    }
    /* If both files are gone, healing would make two files of zeros. A later copy would take those for the
     * segment and not bring the real one, so we make none. */
    if (gone)
        return -EBADMSG;
    int err = healing.sound[DFS_TWIN_A] || healing.sound[DFS_TWIN_B] ? 0 : survey(&healing);
    for (enum dfs_segment_kind twin = DFS_TWIN_A; !err && twin <= DFS_TWIN_B; twin++)
        err = replace_twin(&healing, twin);
    dfs_table_clear(&healing.refs, free);
    dfs_table_clear(&healing.nodes, NULL);
    return err ? err : healing.lost ? -EBADMSG : 0;
}
