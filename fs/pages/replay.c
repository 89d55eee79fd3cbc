#include "fs/pages/replay.h"

#include <stdlib.h>

#include "fs/pages/patch.h"
#include "fs/pages/rescue.h"

struct replay {
    struct dfs_page_view *view;
    struct dfs_array *notes;
    bool rescue, notes_lost;
};

static int load_checkpoint(struct dfs_page_view *view, const struct dfs_root *root)
{
    struct dfs_array table = {0};
    int err = dfs_twins_read_blob(&table, &view->twins, root);
    if (!err)
        err = dfs_roster_decode(&view->roster, table.items, table.count);
    free(table.items);
    view->map.top = root->top;
    view->map.changes.count = 0;
    return err;
}

static int load_shelf(struct dfs_page_view *view, const struct dfs_root *root)
{
    dfs_shelf_clear(&view->shelf);
    int err = dfs_shelf_read(&view->shelf, &view->twins, &root->catalog);
    return err ? err : dfs_page_view_mark_pins(view);
}

/* Each note begins where the one before it ended. So if a rescue cannot read one, it does without all of
 * them. The data segment may well hold the same bytes, and the chunks' tags will show whether it does. */
static int load_note(struct replay *replay, const struct dfs_root *root)
{
    if (replay->notes_lost)
        return 0;
    int err = dfs_twins_read_blob(replay->notes, &replay->view->twins, root);
    if (!err)
        return dfs_array_append(replay->notes, root->packed + root->patches_len, root->note_end_len, 1);
    if (err != -EBADMSG || !replay->rescue)
        return err;
    replay->notes_lost = true;
    replay->notes->count = 0;
    return 0;
}

static int apply_patch(struct dfs_page_view *view, const struct dfs_patch *patch)
{
    struct dfs_hot_page *hot = dfs_hot_find(&view->hot, patch->page_no);
    if (!hot) {
        uint8_t page[DFS_PAGE_SIZE];
        int err = dfs_page_view_read(page, view, patch->page_no);
        if (err || !(hot = dfs_hot_add(&view->hot, patch->page_no)))
            return err ? err : -ENOMEM;
        hot->patched = true;
        memcpy(hot->bytes, page, sizeof page);
    }
    memcpy(hot->bytes + patch->off, patch->bytes, patch->len);
    return 0;
}

static int apply_patches(const struct replay *replay, const struct dfs_root *root)
{
    struct dfs_page_view *view = replay->view;
    for (size_t i = 0; i < root->change_count; i++)
        dfs_hot_drop(&view->hot, root->changes[i].page_no);
    int err = 0;
    size_t at = 0;
    for (struct dfs_patch patch; !err && dfs_patches_next(&patch, &at, root->packed, root->patches_len);) {
        err = apply_patch(view, &patch);
        /* The page to patch is lost. Its file may be restored one day, and the page would then be read
         * without these patches. So it is marked as lost for good. */
        if (err == -EBADMSG && replay->rescue)
            err = dfs_rescue_give_up(view, patch.page_no, (struct dfs_ref){.addr = root->addr});
    }
    return err;
}

/* `in_force` says that the root's note and patches still apply. A root without a note ends all earlier ones,
 * so that is true only for the roots after the last such root. */
static int apply_root(struct replay *replay, const struct dfs_root *root, bool in_force)
{
    struct dfs_page_view *view = replay->view;
    int err = 0;
    if (root->checkpoint) {
        err = replay->rescue ? dfs_rescue_checkpoint(view, root) : load_checkpoint(view, root);
        if (!err)
            err = load_shelf(view, root);
        /* The stored table does not say since when a segment has been dead. So we assume that the commit
         * before this one still used it. */
        for (size_t i = 0; i < view->roster.count; i++)
            dfs_roster_at(&view->roster, i)->last_used = root->generation - 1;
    }
    if (err || (err = dfs_page_view_advance(view, root)))
        return err;
    dfs_roster_find(&view->roster, root->addr.segment)->finished =
        (root->flags & DFS_ROOT_CLOSING) && root->generation == view->head.generation;
    if (in_force && !(err = load_note(replay, root)))
        err = apply_patches(replay, root);
    return err;
}

int dfs_replay_chain(struct dfs_page_view *view, struct dfs_array *notes, const struct dfs_chain *chain,
                     bool rescue, struct dfs_error *error)
{
    const struct dfs_link *first = dfs_chain_last_checkpoint(chain);
    const struct dfs_link *end = (const struct dfs_link *)chain->links.items + chain->links.count;
    const struct dfs_link *in_force = end;
    while (in_force != first && in_force[-1].noted)
        in_force--;
    notes->count = 0;
    dfs_table_clear(&view->hot, free);
    struct replay replay = {view, notes, rescue, false};
    int err = 0;
    for (const struct dfs_link *link = first; !err && link != end; link++) {
        struct dfs_root root;
        if ((err = dfs_twins_read_root(&root, &view->twins, link->self.addr)))
            break;
        uint32_t unknown = dfs_features_unknown(&root.features, DFS_INCOMPATIBLE);
        if (unknown)
            return dfs_fail(error, -ENOTSUP, "the metadata uses incompatible feature %d; use a newer dynafs",
                            __builtin_ctz(unknown));
        err = apply_root(&replay, &root, link >= in_force);
    }
    return err;
}
