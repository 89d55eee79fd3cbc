#include "fs/replica/edition.h"

#include <stdlib.h>

#include "fs/log/incoming.h"

void dfs_edition_free(struct dfs_edition *edition)
{
    free(edition->head.items);
    edition->head = (struct dfs_array){0};
    dfs_manifest_free(&edition->manifest);
}

int dfs_edition_take_commit(struct dfs_edition *edition, const void *head, size_t len)
{
    int err = dfs_manifest_parse(&edition->manifest, head, len);
    if (!err && !dfs_manifest_tip(&edition->manifest))
        err = -EBADMSG;
    edition->sound_heads = edition->current_heads = DFS_HEAD_COPIES;
    return err ? err : dfs_array_append(&edition->head, head, len, 1);
}

static uint64_t tip_seq(const struct dfs_manifest *manifest)
{
    const struct dfs_manifest_row *tip = dfs_manifest_tip(manifest);
    return tip ? tip->id.seq : 0;
}

/* Counts in `listing_heads` a copy that has a manifest. */
static int read_head(struct dfs_edition *edition, unsigned *listing_heads, struct dfs_storage *storage,
                     unsigned copy)
{
    struct dfs_array head = {0};
    struct dfs_manifest manifest = {0};
    int err = dfs_manifest_load(&head, storage, dfs_head_paths[copy]);
    if (!err)
        err = dfs_manifest_parse(&manifest, head.items, head.count);
    uint64_t seq = err ? 0 : tip_seq(&manifest), best_seq = tip_seq(&edition->manifest);
    edition->sound_heads += !err;
    *listing_heads += seq != 0;
    if (seq > best_seq) {
        dfs_edition_free(edition);
        edition->head = head;
        edition->manifest = manifest;
        edition->current_heads = 1;
        return 0;
    }
    edition->current_heads +=
        seq && dfs_segment_same(dfs_manifest_tip(&manifest)->id, dfs_manifest_tip(&edition->manifest)->id);
    free(head.items);
    dfs_manifest_free(&manifest);
    return dfs_is_loss(err) ? 0 : err;
}

/* A head with a manifest names the last root of its segment, so any later commit lies in a later segment.
 * Returns 1 if there is one that no copy has brought, or else 0 or an error. */
static int may_go_on(const struct dfs_edition *edition, struct dfs_storage *storage, bool heads_agree)
{
    struct dfs_array files = {0};
    int err = dfs_segment_list_meta(&files, storage);
    bool later = files.count && ((struct dfs_segment_file *)files.items)[files.count - 1].id.seq >
                                    tip_seq(&edition->manifest);
    free(files.items);
    if (err || !later)
        return err;
    int incoming = heads_agree ? dfs_incoming_exists(storage) : 0;
    return incoming < 0 ? incoming : !incoming;
}

int dfs_edition_read_commit(struct dfs_edition *edition, struct dfs_storage *storage)
{
    int err = 0;
    unsigned listing_heads = 0;
    for (unsigned copy = 0; !err && copy < DFS_HEAD_COPIES; copy++)
        err = read_head(edition, &listing_heads, storage, copy);
    int unsettled =
        err || !listing_heads ? err : may_go_on(edition, storage, listing_heads == edition->sound_heads);
    if (unsettled)
        dfs_edition_free(edition);
    return unsettled < 0 ? unsettled : 0;
}

/* The last commit that the line took from that writer, or 0 for none. */
static uint64_t last_generation_of(const struct dfs_manifest *manifest, uint64_t writer_id)
{
    if (writer_id == dfs_manifest_tip(manifest)->id.mount)
        return manifest->generation;
    const struct dfs_ancestor *ancestors = manifest->ancestors.items;
    for (size_t i = 0; i < manifest->ancestors.count; i++) {
        if (ancestors[i].id == writer_id)
            return ancestors[i].last_generation;
    }
    return 0;
}

bool dfs_descent_has(const struct dfs_manifest *manifest, uint64_t writer_id)
{
    return !manifest->generation || last_generation_of(manifest, writer_id);
}

/* Does `child` descend from `parent`? One writer's commits follow one another, so it is enough to know how
 * far the child's line followed the parent's writer. Version 0.1.0 wrote manifests without a line of descent.
 * Such a manifest is from an unmount, and so names its writer's last commit. It still proves descent from the
 * commit that ends any meta segment which it lists as finished. */
static bool descends(const struct dfs_manifest *child, const struct dfs_manifest *parent)
{
    struct dfs_segment_id tip = dfs_manifest_tip(parent)->id;
    if (child->generation)
        return last_generation_of(child, tip.mount) >=
               (parent->generation ? parent->generation : DFS_ALL_GENERATIONS);
    const struct dfs_manifest_row *row = dfs_manifest_find(&child->rows, tip, false);
    return row && row->finished;
}

enum dfs_kinship dfs_kinship_of(const struct dfs_manifest *dest, const struct dfs_manifest *source)
{
    if (dfs_segment_same(dfs_manifest_tip(dest)->id, dfs_manifest_tip(source)->id))
        return DFS_KIN_SAME;
    /* A line numbers its meta segments upwards. */
    bool behind = tip_seq(dest) < tip_seq(source);
    bool ahead = tip_seq(dest) > tip_seq(source);
    if (behind && descends(source, dest))
        return DFS_KIN_OLDER;
    if (ahead && descends(dest, source))
        return DFS_KIN_NEWER;
    if (behind && !source->generation)
        return DFS_KIN_UNKNOWN;
    return ahead && !dest->generation ? DFS_KIN_NOT_OLDER : DFS_KIN_DIVERGED;
}
