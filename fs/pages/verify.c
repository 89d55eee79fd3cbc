#include "fs/pages/verify.h"

#include <errno.h>
#include <openssl/sha.h>
#include <stdlib.h>

#include "fs/pages/state.h"

struct verifier {
    struct dfs_page_findings *findings;
    struct dfs_pages *pages;
    void (*progress)(void *context, uint64_t done, uint64_t total);
    void *context;
};

static int by_sequence(const void *a, const void *b)
{
    return DFS_ORDER(((const struct dfs_twin_findings *)a)->segment.id.seq,
                     ((const struct dfs_twin_findings *)b)->segment.id.seq);
}

static struct dfs_twin_findings *findings_of(const struct verifier *verifier, struct dfs_segment_id id)
{
    const struct dfs_array *all = &verifier->findings->segments;
    struct dfs_twin_findings key = {.segment.id = id};
    return all->count ? bsearch(&key, all->items, all->count, sizeof key, by_sequence) : NULL;
}

/* Returns -EBADMSG if the block is lost. */
static int verify_ref(const struct verifier *verifier, const struct dfs_ref *ref)
{
    struct dfs_twin_findings *found = findings_of(verifier, ref->spot.segment);
    bool recent = dfs_spot_after(ref->spot, verifier->pages->head.spot);
    int errs[2];
    for (enum dfs_segment_kind twin = DFS_TWIN_A; twin <= DFS_TWIN_B; twin++) {
        uint8_t page[DFS_PAGE_SIZE];
        errs[twin] = dfs_twins_read_copy(page, &verifier->pages->twins, ref, twin);
        if (errs[twin] && found)
            (recent ? found->lagging : found->bad)[twin]++;
    }
    verifier->findings->miscounted |= !found;
    return !errs[0] || !errs[1] ? 0 : errs[0] == -EBADMSG ? errs[1] : errs[0];
}

static int verify_item(void *context, const struct dfs_map_item *item)
{
    const struct verifier *verifier = context;
    struct dfs_twin_findings *found = findings_of(verifier, item->ref.spot.segment);
    if (found)
        found->referenced++;
    if (item->level == 1)
        verifier->progress(verifier->context, item->page_no, verifier->pages->page_count);
    int err = verify_ref(verifier, &item->ref);
    if (err != -EBADMSG)
        return err;
    verifier->findings->lost_nodes += item->level != 0;
    verifier->findings->lost_pages += item->level == 0;
    return DFS_WALK_SKIP;
}

static bool holds_root(struct dfs_storage *storage, const struct dfs_head *head, enum dfs_segment_kind twin)
{
    struct dfs_handle *file;
    if (storage->ops->open(storage, &file, dfs_segment_path(head->spot.segment, twin).text))
        return false;
    uint8_t block[DFS_PAGE_SIZE];
    struct dfs_hash hash;
    ssize_t got = storage->ops->read(storage, file, block, sizeof block, head->spot.block * sizeof block);
    storage->ops->close(storage, file);
    return got == DFS_PAGE_SIZE && SHA256(block, sizeof block, hash.bytes) &&
           dfs_hash_same(&hash, &head->hash);
}

/* The head's root and its table of segments, which the map does not refer to. */
static void verify_head(const struct verifier *verifier)
{
    struct dfs_pages *pages = verifier->pages;
    struct dfs_twin_findings *found = findings_of(verifier, pages->head.spot.segment);
    if (!pages->head.generation || !found)
        return;
    for (enum dfs_segment_kind twin = DFS_TWIN_A; twin <= DFS_TWIN_B; twin++)
        found->bad[twin] += !holds_root(pages->storage, &pages->head, twin);
    struct dfs_root root;
    if (dfs_twins_read_root(&root, &pages->twins, pages->head.spot))
        return;
    for (size_t i = 0; i < dfs_div_up(root.blob_len, DFS_PAGE_SIZE); i++)
        verify_ref(verifier, &root.blob[i]);
}

int dfs_pages_verify(struct dfs_page_findings *findings, struct dfs_pages *pages,
                     void (*progress)(void *context, uint64_t done, uint64_t total), void *context)
{
    *findings = (struct dfs_page_findings){0};
    const struct dfs_head *start =
        pages->head.generation ? &pages->head : &pages->tip; /* A rescue has none. */
    int err = 0;
    for (struct dfs_cell *cell = NULL; !err && (cell = dfs_table_next(&pages->twins.segments, cell));) {
        const struct dfs_meta_segment *segment = cell->item;
        struct dfs_twin_findings found = {
            .segment = *segment, .needed = segment->live || segment->id.seq >= start->spot.segment.seq};
        err = dfs_array_push(&findings->segments, &found);
    }
    dfs_array_sort(&findings->segments, sizeof(struct dfs_twin_findings), by_sequence);
    struct verifier verifier = {findings, pages, progress, context};
    if (err || (err = dfs_map_walk(&pages->map, verify_item, &verifier)))
        return err;
    verify_head(&verifier);
    for (size_t i = 0; !findings->lost_nodes && i < findings->segments.count; i++) {
        const struct dfs_twin_findings *found = (struct dfs_twin_findings *)findings->segments.items + i;
        findings->miscounted |= found->referenced != found->segment.live;
    }
    return 0;
}
