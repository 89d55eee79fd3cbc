/* A volume does not record its rollbacks, and there may be thousands of snapshots, so donors are found by
 * where the chunks lie. The data log only grows, so the chunks that first appear in one tree lie together in
 * a segment, and one range for each segment and tree is enough to tell whom to ask. The nonces then
 * decide. */
#include "fs/rotate/donors.h"

#include <errno.h>
#include <stdlib.h>

/* The chunks of a segment that a tree has and the tree before it lacks lie from `first` to `last`. */
struct arrival {
    size_t index;
    uint64_t first, last;
};

static void free_arrivals(void *item)
{
    free(((struct dfs_array *)item)->items);
    free(item);
}

static void close_donor(struct dfs_donor *donor)
{
    dfs_tree_close(&donor->old);
    dfs_tree_close(&donor->new);
    donor->ino = 0;
}

void dfs_donors_close(struct dfs_donors *donors)
{
    for (unsigned i = 0; i < DFS_OPEN_DONORS; i++)
        close_donor(&donors->open[i]);
}

void dfs_donors_clear(struct dfs_donors *donors)
{
    dfs_donors_close(donors);
    dfs_table_clear(&donors->arrivals, free_arrivals);
}

static int add_arrival(struct dfs_donors *donors, size_t index, struct dfs_place place)
{
    struct dfs_array *arrivals = dfs_table_item(&donors->arrivals, place.segment.seq);
    if (!arrivals) {
        arrivals = calloc(1, sizeof *arrivals);
        struct dfs_cell *cell = arrivals ? dfs_table_put(&donors->arrivals, place.segment.seq) : NULL;
        if (!cell) {
            free(arrivals);
            return -ENOMEM;
        }
        cell->item = arrivals;
    }
    struct arrival *last = arrivals->count ? (struct arrival *)arrivals->items + arrivals->count - 1 : NULL;
    if (!last || last->index != index)
        return dfs_array_push(arrivals, (&(struct arrival){index, place.off, place.off}));
    last->first = dfs_min(last->first, place.off);
    last->last = dfs_max(last->last, place.off);
    return 0;
}

int dfs_donors_learn(struct dfs_donors *donors, size_t index, const struct dfs_layout *layout,
                     const struct dfs_layout *base)
{
    int err = 0;
    for (unsigned i = 0; !err && i < layout->count; i++) {
        struct dfs_place place = layout->chunks[i].place;
        bool stayed = i < base->count && base->chunks[i].place.segment.seq == place.segment.seq &&
                      base->chunks[i].place.off == place.off;
        if (layout->chunks[i].len && !stayed)
            err = add_arrival(donors, index, place);
    }
    return err;
}

struct search {
    struct dfs_donors *donors;
    const struct dfs_inode *file;
    const struct dfs_layout *layout;
    struct dfs_part part;
    struct dfs_donor *found;
};

static int ask(struct search *search, struct dfs_donor *donor)
{
    uint64_t window = search->layout->window;
    if (donor->ino != search->file->ino || donor->layout.window != window) {
        struct dfs_version version = {.fs = donor->old.fs};
        int err = dfs_tree_inode(&version.inode, &donor->old, search->file->ino);
        if (!dfs_inode_continues(&version.inode, search->file))
            version.inode = (struct dfs_inode){0};
        if (err || (err = dfs_layout_read(&donor->layout, &version, window)))
            return err;
        donor->ino = search->file->ino;
    }
    if (dfs_layout_shares(search->layout, &donor->layout, search->part))
        search->found = donor;
    return 0;
}

/* Opens that tree as a donor, and asks it. If too many are open, the oldest is closed: the nearer a snapshot
 * is to the one that was rolled back to, the more chunks it has to give. */
static int open_and_ask(struct search *search, size_t index)
{
    struct dfs_donors *donors = search->donors;
    struct dfs_donor *spare = donors->open;
    for (struct dfs_donor *donor = donors->open; donor < donors->open + DFS_OPEN_DONORS; donor++) {
        if (donor->old.fs && donor->index == index)
            return 0;
        if (spare->old.fs && (!donor->old.fs || donor->index < spare->index))
            spare = donor;
    }
    close_donor(spare);
    spare->index = index;
    int err = dfs_tree_open(&spare->old, donors->old_trees, index);
    if (!err)
        err = dfs_tree_open(&spare->new, donors->new_trees, index);
    return err ? err : ask(search, spare);
}

static int ask_the_open(struct search *search)
{
    int err = 0;
    for (unsigned i = 0; !err && !search->found && i < DFS_OPEN_DONORS; i++)
        err = search->donors->open[i].old.fs ? ask(search, &search->donors->open[i]) : 0;
    return err;
}

/* Asks the trees before `below` in which a chunk may have arrived at that place. */
static int ask_about(struct search *search, size_t below, struct dfs_place place)
{
    const struct dfs_array *arrivals = dfs_table_item(&search->donors->arrivals, place.segment.seq);
    int err = 0;
    for (size_t i = arrivals ? arrivals->count : 0; !err && !search->found && i-- > 0;) {
        const struct arrival *arrival = (struct arrival *)arrivals->items + i;
        if (arrival->index >= below || place.off < arrival->first || place.off > arrival->last)
            continue;
        err = open_and_ask(search, arrival->index);
    }
    return err;
}

int dfs_donors_find(const struct dfs_donor **donor, struct dfs_donors *donors, size_t index,
                    const struct dfs_inode *file, const struct dfs_layout *layout, struct dfs_part part)
{
    struct search search = {donors, file, layout, part, NULL};
    unsigned end = index < 2 ? 0 : dfs_min(layout->count, (part.off + part.len) / layout->chunk_size);
    /* The donors that are open are asked first. They also have the chunks that the cleaner has moved since
     * the rollback, which cannot be found by their places. */
    int err = dfs_layout_stored(layout, part) ? ask_the_open(&search) : 0;
    for (unsigned i = part.off / layout->chunk_size; !err && !search.found && i < end; i++) {
        if (layout->chunks[i].len)
            err = ask_about(&search, index - 1, layout->chunks[i].place);
    }
    *donor = search.found;
    return err;
}
