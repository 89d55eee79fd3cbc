#include "fs/pages/chain.h"

#include <stdlib.h>

#include "fs/pages/scan.h"
#include "fs/pages/shelf.h"

void dfs_chain_free(struct dfs_chain *chain)
{
    free(chain->found.items);
    free(chain->links.items);
}

static uint64_t writer_of(const struct dfs_link *link)
{
    return link->self.addr.segment.mount;
}

static int collect(void *found, const struct dfs_root *root)
{
    struct dfs_link link = {
        {root->generation, root->addr, root->hash}, root->parent, root->checkpoint, dfs_root_has_note(root)};
    return dfs_array_push((struct dfs_array *)found, &link);
}

int dfs_chain_scan(struct dfs_chain *chain, const struct dfs_block_addr *start)
{
    struct dfs_twins *twins = chain->nodes->twins;
    struct dfs_array listing = {0};
    int err = dfs_segment_list_meta(&listing, dfs_handles_storage(twins->handles));
    const struct dfs_segment_file *files = listing.items;
    for (size_t i = 0; !err && i < listing.count; i++) {
        struct dfs_block_addr from = {files[i].id, 0};
        if (i && dfs_segment_same(from.segment, files[i - 1].id))
            continue;
        if (start && (from.segment.mount != start->segment.mount || from.segment.seq < start->segment.seq))
            continue;
        if (start && from.segment.seq == start->segment.seq)
            from = *start;
        err = dfs_scan_roots(twins, from, collect, &chain->found);
    }
    free(listing.items);
    return err;
}

struct own_pages {
    struct dfs_twins *twins;
    const struct dfs_root *root;
};

static int verify_if_own(void *context, const struct dfs_map_item *item, bool replaced)
{
    (void)replaced;
    const struct own_pages *own = context;
    struct dfs_block_addr addr = item->ref.addr;
    if (!dfs_segment_same(addr.segment, own->root->addr.segment) ||
        addr.block + own->root->own_blocks < own->root->addr.block)
        return DFS_WALK_SKIP;
    uint8_t page[DFS_PAGE_SIZE];
    return dfs_twins_read_page(page, own->twins, &item->ref);
}

static int verify_shelved(void *own, const struct dfs_ref *ref, const struct dfs_sheaf_page *page)
{
    return page->found == DFS_NO_BLOCK ? verify_if_own(own, &(struct dfs_map_item){.ref = *ref}, false) : 0;
}

static int verify_catalog(struct own_pages *own)
{
    struct dfs_shelf shelf = {0};
    int err = dfs_shelf_read(&shelf, own->twins, &own->root->catalog);
    if (!err)
        err = dfs_shelf_each_block(&shelf, verify_shelved, own);
    dfs_shelf_clear(&shelf);
    return err;
}

/* Returns -EBADMSG for a commit that was cut short: its root reached the disk, but not all of its pages. */
static int verify_commit(struct dfs_map_nodes *nodes, struct dfs_block_addr addr)
{
    struct dfs_root root;
    int err = dfs_twins_read_root(&root, nodes->twins, addr);
    if (err)
        return err;
    struct own_pages own = {nodes->twins, &root};
    for (size_t i = 0; err >= 0 && i < root.change_count; i++)
        err = verify_if_own(&own, &(struct dfs_map_item){.ref = root.changes[i].ref}, false);
    for (size_t i = 0; err >= 0 && i < dfs_div_up(root.blob_len, DFS_PAGE_SIZE); i++)
        err = verify_if_own(&own, &(struct dfs_map_item){.ref = root.blob[i]}, false);
    if (err >= 0)
        err = verify_catalog(&own);
    return err < 0 ? err : dfs_map_walk(&(struct dfs_map){.top = root.top}, nodes, verify_if_own, &own);
}

static bool is_child(const struct dfs_link *child, const struct dfs_link *parent)
{
    return dfs_hash_same(&child->parent, &parent->self.hash) && writer_of(child) == writer_of(parent);
}

/* A writer makes its next commit only once the last is synced. So a root with a child is whole, and only a
 * root without one needs its pages verified. */
static int check_whole(struct dfs_chain *chain, size_t index)
{
    const struct dfs_link *found = chain->found.items;
    for (size_t i = index + 1; i < chain->found.count; i++) {
        if (is_child(&found[i], &found[index]))
            return 0;
    }
    return verify_commit(chain->nodes, found[index].self.addr);
}

/* Moves `index` to its child, or returns -ENOENT. There are several if a commit failed and was made again,
 * and then the last one counts. */
static int step_to_child(size_t *index, struct dfs_chain *chain)
{
    const struct dfs_link *found = chain->found.items;
    for (size_t i = chain->found.count - 1; i > *index; i--) {
        int err = is_child(&found[i], &found[*index]) ? check_whole(chain, i) : -EBADMSG;
        if (!err)
            *index = i;
        if (err != -EBADMSG)
            return err;
    }
    return -ENOENT;
}

int dfs_chain_follow(struct dfs_chain *chain, size_t index)
{
    const struct dfs_link *found = chain->found.items;
    chain->links.count = 0;
    int err;
    do
        err = dfs_array_push(&chain->links, &found[index]);
    while (!err && !(err = step_to_child(&index, chain)));

    const struct dfs_link *tip = &found[index];
    chain->broken = false;
    for (size_t i = index; i < chain->found.count; i++)
        chain->broken |=
            writer_of(&found[i]) == writer_of(tip) && found[i].self.generation > tip->self.generation + 1;
    return err == -ENOENT ? 0 : err;
}

int dfs_chain_newest_checkpoint(size_t *index, struct dfs_chain *chain, uint64_t writer_id,
                                const struct dfs_head *head)
{
    const struct dfs_link *found = chain->found.items, *best = NULL;
    for (size_t i = chain->found.count; i--;) {
        if (!found[i].checkpoint || (writer_id && writer_id != writer_of(&found[i])) ||
            (best && best->self.generation >= found[i].self.generation))
            continue;
        int err = dfs_hash_same(&found[i].self.hash, &head->hash) ? 0 : check_whole(chain, i);
        if (err && err != -EBADMSG)
            return err;
        if (!err) {
            best = &found[i];
            *index = i;
        }
    }
    return best ? 0 : -ENOENT;
}

void dfs_chain_drop(struct dfs_chain *chain, uint64_t writer_id, uint64_t generation)
{
    struct dfs_link *found = chain->found.items;
    size_t kept = 0;
    for (size_t i = 0; i < chain->found.count; i++) {
        if (writer_of(&found[i]) != writer_id || found[i].self.generation < generation)
            found[kept++] = found[i];
    }
    chain->found.count = kept;
}

const struct dfs_link *dfs_chain_last_checkpoint(const struct dfs_chain *chain)
{
    const struct dfs_link *link = (const struct dfs_link *)chain->links.items + chain->links.count - 1;
    while (link != chain->links.items && !link->checkpoint)
        link--;
    return link;
}
