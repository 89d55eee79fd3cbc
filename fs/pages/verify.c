#include "fs/pages/verify.h"

#include <stdlib.h>

#include "fs/pages/state.h"

struct verifier {
    struct dfs_page_findings *findings;
    struct dfs_page_view *view;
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

/* Reads one twin's copy of a page, or with `head` of the root that it names. An error that may pass gets a
 * second try. */
static int read_copy(struct dfs_page_view *view, const struct dfs_ref *ref, const struct dfs_head *head,
                     enum dfs_segment_kind twin)
{
    int err = 0;
    for (unsigned tries = 0; !tries || (tries < 2 && err && !dfs_is_loss(err)); tries++) {
        uint8_t page[DFS_PAGE_SIZE];
        struct dfs_root root;
        err = head ? dfs_twins_read_root_copy(&root, &view->twins, head->addr, twin)
                   : dfs_twins_read_copy(page, &view->twins, ref, twin);
        if (!err && head && !dfs_hash_same(&root.hash, &head->hash))
            err = -EBADMSG;
    }
    return err;
}

/* Returns -EBADMSG if the block is lost. A copy that gives -EIO twice has a bad sector, and counts as bad so
 * that a repair writes it elsewhere. No other error says anything about the file. */
static int verify_block(const struct verifier *verifier, const struct dfs_ref *ref,
                        const struct dfs_head *head)
{
    struct dfs_twin_findings *found = findings_of(verifier, ref->addr.segment);
    bool recent = dfs_addr_after(ref->addr, verifier->view->head.addr);
    int errs[2];
    for (enum dfs_segment_kind twin = DFS_TWIN_A; twin <= DFS_TWIN_B; twin++) {
        errs[twin] = read_copy(verifier->view, ref, head, twin);
        if (errs[twin] && errs[twin] != -EIO && !dfs_is_loss(errs[twin]))
            return errs[twin];
        if (errs[twin] && found)
            (recent ? found->lagging : found->bad)[twin]++;
    }
    verifier->findings->miscounted |= !found;
    return !errs[0] || !errs[1] ? 0 : errs[0] == -EBADMSG ? errs[1] : errs[0];
}

static int verify_item(void *context, const struct dfs_map_item *item, bool replaced)
{
    const struct verifier *verifier = context;
    struct dfs_twin_findings *found = findings_of(verifier, item->ref.addr.segment);
    if (found)
        found->referenced++;
    if (replaced)
        return 0;
    if (item->level == 1)
        verifier->progress(verifier->context, item->page_no, verifier->view->page_count);
    int err = verify_block(verifier, &item->ref, NULL);
    if (err != -EBADMSG)
        return err;
    verifier->findings->lost_nodes += item->level != 0;
    verifier->findings->lost_pages += item->level == 0;
    return DFS_WALK_SKIP;
}

/* The head's root and its table of segments, which the map does not refer to. */
static int verify_head(const struct verifier *verifier)
{
    struct dfs_page_view *view = verifier->view;
    if (!view->head.generation || !findings_of(verifier, view->head.addr.segment))
        return 0;
    struct dfs_root root = {0};
    int err = verify_block(verifier, &(struct dfs_ref){.addr = view->head.addr}, &view->head);
    if (!err)
        err = dfs_twins_read_root(&root, &view->twins, view->head.addr);
    for (size_t i = 0; !err && i < dfs_div_up(root.blob_len, DFS_PAGE_SIZE); i++)
        err = verify_block(verifier, &root.blob[i], NULL);
    return dfs_is_loss(err) ? 0 : err;
}

/* A block of the catalog counts against its twins, but the status says whether any rows are lost. */
static int verify_shelved(void *verifier, const struct dfs_ref *ref, const struct dfs_sheaf_page *page)
{
    (void)page;
    int err = verify_block(verifier, ref, NULL);
    return err == -EBADMSG ? 0 : err;
}

int dfs_pages_verify(struct dfs_page_findings *findings, struct dfs_pages *pages,
                     void (*progress)(void *context, uint64_t done, uint64_t total), void *context)
{
    *findings = (struct dfs_page_findings){0};
    struct dfs_page_view *view = &pages->view;
    const struct dfs_head *start = view->head.generation ? &view->head : &view->tip; /* A rescue has none. */
    int err = 0;
    for (size_t i = 0; !err && i < view->roster.count; i++) {
        const struct dfs_meta_segment *segment = dfs_roster_at(&view->roster, i);
        struct dfs_twin_findings found = {.segment = *segment,
                                          .needed = dfs_meta_segment_in_use(segment) ||
                                                    segment->id.seq >= start->addr.segment.seq};
        err = dfs_array_push(&findings->segments, &found);
    }
    struct verifier verifier = {findings, view, progress, context};
    if (err || (err = dfs_map_walk(&view->map, &view->nodes, verify_item, &verifier)))
        return err;
    err = verify_head(&verifier);
    if (!err)
        err = dfs_shelf_each_block(&view->shelf, verify_shelved, &verifier);
    for (size_t i = 0; !findings->lost_nodes && !view->of_snapshot && i < findings->segments.count; i++) {
        const struct dfs_twin_findings *found = (struct dfs_twin_findings *)findings->segments.items + i;
        findings->miscounted |= found->referenced != found->segment.live;
    }
    return err;
}
