#include "fs/pages/recover.h"

#include <inttypes.h>

#include "fs/log/incoming.h"
#include "fs/pages/replay.h"

#define FINISH_OR_REPAIR "if this is a copy, finish copying it, or else run dynafs-fsck --repair"

/* Takes the higher head. Returns the error of a copy that the disk would not read, if there is one. */
static int read_heads(struct dfs_page_view *view)
{
    int doubt = 0;
    for (unsigned copy = 0; copy < DFS_HEAD_COPIES; copy++) {
        struct dfs_head head;
        int err = dfs_head_read(&head, dfs_handles_storage(view->twins.handles), view->twins.identity, copy);
        if (err && !dfs_is_loss(err))
            doubt = err;
        if (!err && head.generation > view->head.generation)
            view->head = head;
    }
    return doubt;
}

/* While a copy into the folder is under way, the roots after the heads' may be ones that it has not published
 * yet, and must be ignored. That is done only if the heads name a closing root. A writer moves the heads off
 * such a root before it acknowledges anything more, so no acknowledged commit is passed over. */
static int drop_incoming_roots(struct dfs_page_view *view, struct dfs_chain *chain)
{
    int incoming = chain->found.count > 1 ? dfs_incoming_exists(dfs_handles_storage(view->twins.handles)) : 0;
    if (incoming <= 0)
        return incoming;
    struct dfs_root root;
    int err = dfs_twins_read_root(&root, &view->twins, view->head.addr);
    if (!err && (root.flags & DFS_ROOT_CLOSING))
        chain->found.count = 1;
    return err;
}

static int start_at_head(struct dfs_page_view *view, struct dfs_chain *chain, struct dfs_recovery *recovery,
                         struct dfs_error *error)
{
    const struct dfs_head *head = &view->head;
    if (!head->generation)
        return dfs_fail(error, -ENOLINK, "head and head.bak are both missing or damaged; " FINISH_OR_REPAIR);
    int err = dfs_chain_scan(chain, &head->addr);
    const struct dfs_link *first = chain->found.items;
    if (!err && !(first && dfs_hash_same(&first->self.hash, &head->hash)))
        return dfs_fail(error, -ENOLINK,
                        "segments are missing: generation %" PRIu64
                        " is neither in %s nor in its mirror copy; " FINISH_OR_REPAIR,
                        head->generation, dfs_segment_path(head->addr.segment, DFS_TWIN_A).text);
    if (!err)
        err = drop_incoming_roots(view, chain);
    if (!err)
        err = dfs_chain_follow(chain, 0);
    recovery->broken_chain = chain->broken;
    return err ? err : dfs_replay_chain(view, &recovery->notes, chain, false, error);
}

static int start_at_checkpoint(struct dfs_page_view *view, struct dfs_chain *chain,
                               struct dfs_recovery *recovery, struct dfs_error *error)
{
    struct dfs_root root;
    int err = dfs_twins_read_root(&root, &view->twins, view->head.addr);
    if (!err && !(root.checkpoint && dfs_hash_same(&root.hash, &view->head.hash)))
        err = -EBADMSG;
    if (!err)
        err = dfs_array_push(&chain->links, (&(struct dfs_link){view->head, root.parent, true, false}));
    return err ? err : dfs_replay_chain(view, &recovery->notes, chain, false, error);
}

/* The heads say up to where both twins were synced. If they are missing, or do not name a commit of the tip's
 * segment, nothing says that. We then pretend that they name the end of the segment before, so that all of
 * the tip's segment counts as recent. */
static void distrust_head(struct dfs_page_view *view)
{
    struct dfs_segment_id tip = view->tip.addr.segment;
    if (view->head.addr.segment.mount != tip.mount || view->head.generation > view->tip.generation ||
        view->head.addr.segment.seq < tip.seq)
        view->head = (struct dfs_head){.addr = {{tip.seq - 1, tip.mount}, UINT32_MAX}};
}

static int start_at_newest(struct dfs_page_view *view, struct dfs_chain *chain, struct dfs_recovery *recovery,
                           struct dfs_error *error)
{
    bool rescue = recovery->start == DFS_START_RESCUE;
    int err = dfs_chain_scan(chain, rescue ? NULL : &(struct dfs_block_addr){{0, recovery->line}, 0});
    const struct dfs_link *found = chain->found.items;
    for (size_t i = 0; i < chain->found.count; i++)
        recovery->newest_generation = dfs_max(recovery->newest_generation, found[i].self.generation);
    if (recovery->below)
        dfs_chain_drop(chain, recovery->line, recovery->below);

    /* A checkpoint whose map leads to no page is of no use to a rescue, so it tries the one before. */
    size_t index = 0;
    while (!err && !(err = dfs_chain_newest_checkpoint(&index, chain, recovery->line, &view->head)) &&
           !(err = dfs_chain_follow(chain, index))) {
        err = dfs_replay_chain(view, &recovery->notes, chain, rescue, error);
        if (err != -EBADMSG || !rescue)
            break;
        const struct dfs_head *last = &dfs_chain_last_checkpoint(chain)->self;
        dfs_chain_drop(chain, last->addr.segment.mount, last->generation);
        err = 0;
    }
    recovery->broken_chain = chain->broken && !rescue;
    distrust_head(view);
    if (err == -ENOENT && recovery->line)
        return dfs_fail(error, -ENOLINK,
                        "no usable branch of history has the id %016" PRIx64
                        "; dynafs-fsck lists the branches",
                        recovery->line);
    if (err == -ENOENT)
        return dfs_fail(error, -ENOLINK, "no commit survives in meta/; restore the volume from a backup");
    return err;
}

static int explain(int err, const char *what, struct dfs_error *error)
{
    return dfs_fail(
        error, err, "cannot read %s: %s; %s", what, strerror(-err),
        err == -EIO ? "try again, and if the disk is failing, copy the volume to a healthy disk with ddrescue"
                    : "check the disk and the permissions, and try again");
}

int dfs_recover_view(struct dfs_page_view *view, struct dfs_recovery *recovery, struct dfs_error *error)
{
    /* If the disk would not read one head, that may be the higher of the two. But they differ only if a crash
     * came between their writes, and then nothing relies on the higher one yet. So the head that we could
     * read will do, provided that it leads to a commit. */
    view->head = recovery->at;
    int doubt = recovery->at.generation ? 0 : read_heads(view);
    if (doubt && !view->head.generation)
        return explain(doubt, "head or head.bak", error);
    recovery->newest_generation = view->head.generation;
    bool by_head = recovery->start == DFS_START_AT_HEAD && !recovery->line;
    struct dfs_chain chain = {.nodes = &view->nodes};
    int err = recovery->at.generation
                  ? start_at_checkpoint(view, &chain, recovery, error)
                  : (by_head ? start_at_head : start_at_newest)(view, &chain, recovery, error);
    dfs_chain_free(&chain);
    recovery->newest_generation = dfs_max(recovery->newest_generation, view->tip.generation);
    if (err == -EBADMSG)
        err = dfs_fail(error, -ENOLINK,
                       "segments are missing or damaged: both copies of a metadata page of the latest "
                       "commits are lost; " FINISH_OR_REPAIR);
    if (err == -ENOLINK && doubt && by_head)
        return explain(doubt, "head or head.bak", error);
    return !err || err == -ENOLINK || err == -ENOTSUP ? err : explain(err, "meta/", error);
}
