#include "fs/pages/verify.h"

#include <stdlib.h>

#include "fs/pages/state.h"

struct verifier {
    struct dfs_page_findings *findings;
    struct dfs_page_view *view;
    void (*progress)(void *context, uint64_t done, uint64_t total);
    void *context;
    struct dfs_table verdicts; /* On the blocks of snapshots, in two bits each. */
};

enum verdict {
    UNSEEN,
    WHOLE, /* It is sound, and so is all that lies beneath it. */
    LOST,
    HOLLOW, /* A sound node, beneath which something is not. */
};

enum { VERDICTS_PER_CELL = 32 };

static uint64_t cell_key(struct dfs_block_addr addr)
{
    return addr.segment.seq * (UINT32_MAX / VERDICTS_PER_CELL + UINT64_C(1)) + addr.block / VERDICTS_PER_CELL;
}

static enum verdict verdict_on(const struct verifier *verifier, struct dfs_block_addr addr)
{
    const struct dfs_cell *cell = dfs_table_find(&verifier->verdicts, cell_key(addr));
    return cell ? cell->count >> (2 * (addr.block % VERDICTS_PER_CELL)) & 3 : UNSEEN;
}

static int keep_verdict(struct verifier *verifier, struct dfs_block_addr addr, enum verdict verdict)
{
    struct dfs_cell *cell = dfs_table_put(&verifier->verdicts, cell_key(addr));
    if (cell)
        cell->count |= (uint64_t)verdict << (2 * (addr.block % VERDICTS_PER_CELL));
    return cell ? 0 : -ENOMEM;
}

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
static int verify_copies(const struct verifier *verifier, const struct dfs_ref *ref,
                         const struct dfs_head *head, bool recent)
{
    struct dfs_twin_findings *found = findings_of(verifier, ref->addr.segment);
    int errs[2];
    for (enum dfs_segment_kind twin = DFS_TWIN_A; twin <= DFS_TWIN_B; twin++) {
        errs[twin] = read_copy(verifier->view, ref, head, twin);
        if (errs[twin] && errs[twin] != -EIO && !dfs_is_loss(errs[twin]))
            return errs[twin];
        if (errs[twin] && found)
            (recent ? found->lagging : found->bad)[twin]++;
    }
    return !errs[0] || !errs[1] ? 0 : errs[0] == -EBADMSG ? errs[1] : errs[0];
}

static int verify_block(const struct verifier *verifier, const struct dfs_ref *ref,
                        const struct dfs_head *head)
{
    verifier->findings->miscounted |= !findings_of(verifier, ref->addr.segment);
    return verify_copies(verifier, ref, head, dfs_addr_after(ref->addr, verifier->view->head.addr));
}

static int check_held(const struct verifier *verifier, struct dfs_segment_id id)
{
    const struct dfs_twin_findings *found = findings_of(verifier, id);
    struct dfs_array *unheld = &verifier->findings->unheld;
    bool known = found && found->segment.pinned;
    for (size_t i = 0; !known && i < unheld->count; i++)
        known = dfs_segment_same(((struct dfs_segment_id *)unheld->items)[i], id);
    return known ? 0 : dfs_array_push(unheld, &id);
}

/* Verifies an item of a snapshot's map with all beneath it, but for what an earlier walk has been through.
 * Returns its verdict or an error. Every block of a snapshot was durable in both twins. */
static int verify_pinned(struct verifier *verifier, struct dfs_snapshot_findings *snapshot,
                         uint32_t page_count, const struct dfs_map_item *item)
{
    struct dfs_block_addr addr = item->ref.addr;
    enum verdict known = dfs_ref_is_set(&item->ref) ? verdict_on(verifier, addr) : WHOLE;
    if (known == WHOLE)
        return WHOLE;
    int err = known ? 0 : check_held(verifier, addr.segment);
    if (!known && !err)
        err = verify_copies(verifier, &item->ref, NULL, false);
    snapshot->unreadable |= err == -EIO;
    if (err && err != -EBADMSG)
        return err == -EIO ? UNSEEN : err;
    struct dfs_twin_findings *found = findings_of(verifier, addr.segment);
    if (err && found)
        found->lost++;
    enum verdict verdict = err || known == LOST ? LOST : WHOLE;
    if (verdict == LOST) {
        snapshot->lost_pages +=
            dfs_min(dfs_map_span(item->level), page_count - dfs_min(page_count, item->page_no));
    } else if (item->level) {
        uint8_t node[DFS_PAGE_SIZE];
        if ((err = dfs_map_nodes_read(node, &verifier->view->nodes, item)))
            return err;
        for (unsigned i = 0; i < DFS_MAP_FANOUT; i++) {
            struct dfs_map_item child = dfs_map_child(item, node, i);
            int beneath = verify_pinned(verifier, snapshot, page_count, &child);
            if (beneath < 0)
                return beneath;
            verdict = beneath == WHOLE ? verdict : HOLLOW;
        }
    }
    return keep_verdict(verifier, addr, verdict) ? -ENOMEM : (int)verdict;
}

static int verify_snapshots(struct verifier *verifier)
{
    const struct dfs_catalog *catalog = verifier->view->shelf.catalog;
    int err = 0;
    for (size_t i = 0; err >= 0 && i < dfs_catalog_count(catalog); i++) {
        const struct dfs_catalog_entry *entry = (struct dfs_catalog_entry *)catalog->entries.items + i;
        struct dfs_snapshot_findings snapshot = {.id = entry->id};
        verifier->progress(verifier->context, i, dfs_catalog_count(catalog));
        err = verify_pinned(verifier, &snapshot, entry->page_count,
                            &(struct dfs_map_item){entry->top, DFS_MAP_DEPTH, 0});
        if (err >= 0 && (snapshot.lost_pages || snapshot.unreadable))
            err = dfs_array_push(&verifier->findings->snapshots, &snapshot);
    }
    return err < 0 ? err : 0;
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
    /* A rescue marks a page as lost by a reference that no block satisfies, whatever lies at its address. */
    static const uint8_t given_up[DFS_TAG_LEN];
    enum verdict known =
        memcmp(item->ref.tag, given_up, DFS_TAG_LEN) ? verdict_on(verifier, item->ref.addr) : UNSEEN;
    int err = !known ? verify_block(verifier, &item->ref, NULL) : known == LOST ? -EBADMSG : 0;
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

/* A bad block of the catalog is counted against its twins. It is no error here even if both are bad, since
 * dfs_pages_status() says whether rows of the catalog are lost. */
static int verify_shelved(void *verifier, const struct dfs_ref *ref, const struct dfs_sheaf_page *page)
{
    (void)page;
    int err = verify_block(verifier, ref, NULL);
    return err == -EBADMSG ? 0 : err;
}

void dfs_page_findings_free(struct dfs_page_findings *findings)
{
    free(findings->segments.items);
    free(findings->snapshots.items);
    free(findings->unheld.items);
    *findings = (struct dfs_page_findings){0};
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
    struct verifier verifier = {findings, view, progress, context, .verdicts = {0}};
    if (!err)
        err = verify_snapshots(&verifier);
    if (!err)
        err = dfs_map_walk(&view->map, &view->nodes, verify_item, &verifier);
    dfs_table_clear(&verifier.verdicts, NULL);
    if (err)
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
