/* Only a walk of the map can say which blocks of a segment are live. A closed segment never gains one, so the
 * list that one walk makes for it stays complete, and a walk makes lists for the likely victims of later
 * rounds too. A segment whose list is used up is never chosen again: what is still live in it is either on
 * its way to a commit, or lost, or beneath a lost node. */
#include "fs/pages/clean.h"

#include <stdlib.h>

enum {
    SMALL_BLOCKS = 256, /* Every writer leaves at least one segment, however little it did. */
    MAX_SMALL = 8,
    MAX_LISTED = 65536, /* 4 MiB of lists, for 256 MiB of live blocks. */
};

struct round {
    struct dfs_meta_cleaner *cleaner;
    const struct dfs_meta_cleaning *how;
    struct dfs_array candidates; /* struct dfs_meta_segment: closed and in use, the emptiest first. */
    bool merge_small;
    bool releasing; /* Moving the head brings a segment nearer to being unneeded. */
    size_t budget;
    struct dfs_table moves;
};

struct listing {
    struct dfs_page_view *view;
    struct dfs_table lists;
    uint64_t oldest_seq;
};

static void free_list(void *list)
{
    if (list)
        free(((struct dfs_array *)list)->items);
    free(list);
}

void dfs_meta_cleaner_destroy(struct dfs_meta_cleaner *cleaner)
{
    dfs_table_clear(&cleaner->lists, free_list);
}

static int emptiest_first(const void *a, const void *b)
{
    const struct dfs_meta_segment *left = a, *right = b;
    return DFS_ORDER((uint64_t)left->live * right->blocks, (uint64_t)right->live * left->blocks);
}

static int survey(struct round *round)
{
    struct dfs_array *segments = &round->candidates;
    int err = dfs_page_view_segments(segments, round->cleaner->view);
    size_t kept = 0, small = 0;
    for (size_t i = 0; i < segments->count; i++) {
        const struct dfs_meta_segment *segment = dfs_roster_at(segments, i);
        small += segment->live && !segment->pinned && segment->blocks < SMALL_BLOCKS;
        /* The next commit closes an open segment that is unwanted. */
        round->releasing |= segment->open ? dfs_meta_segment_is_unwanted(segment)
                                          : (segment->needed && !dfs_meta_segment_in_use(segment)) ||
                                                dfs_meta_segment_sheds_catalog(segment);
        if (segment->live && !segment->open)
            *dfs_roster_at(segments, kept++) = *segment;
    }
    segments->count = kept;
    dfs_array_sort(segments, sizeof(struct dfs_meta_segment), emptiest_first);
    round->merge_small =
        small > MAX_SMALL && round->cleaner->segment_size > SMALL_BLOCKS * (uint64_t)DFS_PAGE_SIZE;
    return err;
}

/* A segment that snapshots hold is healed in place, and so is not emptied for being damaged. */
static bool is_wanted(const struct round *round, const struct dfs_meta_segment *segment)
{
    if (segment->pinned)
        return round->how->leave_pinned &&
               dfs_pinned_is_sparse(segment->blocks, segment->pinned, segment->live, false);
    return dfs_meta_segment_is_unwanted(segment) || !segment->finished ||
           (round->merge_small && segment->blocks < SMALL_BLOCKS) ||
           segment->live < (uint64_t)segment->blocks * round->how->live_percent / 100;
}

/* Returns 1 if the map still leads to the item, 0 if not or if the way there is lost, or else an error. */
static int is_current(struct dfs_page_view *view, const struct dfs_map_item *item)
{
    struct dfs_map_item now = *item;
    int err = dfs_page_view_find(&now, view);
    return err ? (dfs_is_loss(err) ? 0 : err) : dfs_ref_same(&now.ref, &item->ref);
}

/* A node is written after all that it refers to. So if a node is older than every segment that we are
 * listing, so is all beneath it, and the walk skips it. */
static int list_item(void *context, const struct dfs_map_item *item, bool replaced)
{
    struct listing *listing = context;
    if (replaced || item->ref.addr.segment.seq < listing->oldest_seq)
        return DFS_WALK_SKIP;
    uint8_t node[DFS_PAGE_SIZE];
    int err = item->level ? dfs_map_nodes_read(node, &listing->view->nodes, item) : 0;
    if (dfs_is_loss(err)) {
        /* If a commit has replaced the node since the walk began, it is not lost, and we must walk again. */
        if ((err = is_current(listing->view, item)) <= 0)
            return err ? err : -EAGAIN;
        dfs_page_view_report_loss(listing->view);
        return DFS_WALK_SKIP;
    }
    struct dfs_array *list = dfs_table_item(&listing->lists, item->ref.addr.segment.seq);
    return err || !list ? err : dfs_array_push(list, item);
}

static int last_block_first(const void *a, const void *b)
{
    return DFS_ORDER(((const struct dfs_map_item *)b)->ref.addr.block,
                     ((const struct dfs_map_item *)a)->ref.addr.block);
}

static int walk_map(struct listing *listing)
{
    struct dfs_page_view *view = listing->view;
    pthread_mutex_lock(&view->lock);
    struct dfs_map map = {.top = view->map.top};
    int err = dfs_array_append(&map.changes, view->map.changes.items, view->map.changes.count,
                               sizeof(struct dfs_change));
    pthread_mutex_unlock(&view->lock);
    if (!err)
        err = dfs_map_walk(&map, &view->nodes, list_item, listing);
    free(map.changes.items);
    return err;
}

static int add_list(struct dfs_table *lists, uint64_t seq, struct dfs_array *list)
{
    struct dfs_cell *cell = list ? dfs_table_put(lists, seq) : NULL;
    if (cell)
        cell->item = list;
    else
        free_list(list);
    return cell ? 0 : -ENOMEM;
}

/* Keeps the lists of this round's candidates, and frees the others. Returns how many blocks they hold. */
static size_t prune_lists(struct round *round)
{
    struct dfs_table old = round->cleaner->lists;
    round->cleaner->lists = (struct dfs_table){0};
    size_t listed = 0;
    for (size_t i = 0; i < round->candidates.count; i++) {
        struct dfs_cell *cell = dfs_table_find(&old, dfs_roster_at(&round->candidates, i)->id.seq);
        if (!cell)
            continue;
        listed += ((struct dfs_array *)cell->item)->count;
        add_list(&round->cleaner->lists, cell->key, cell->item);
        cell->item = NULL;
    }
    dfs_table_clear(&old, free_list);
    return listed;
}

/* Lists the live blocks of the segment `victim`, by a walk of the map. That walk is costly, so it also makes
 * lists for other candidates, up to MAX_LISTED blocks in all: first for those that are to be emptied, and
 * then for those that lie on its way anyway. */
static int make_lists(struct round *round, const struct dfs_meta_segment *victim)
{
    struct dfs_table *lists = &round->cleaner->lists;
    struct listing listing = {.view = round->cleaner->view, .oldest_seq = victim->id.seq};
    size_t listed = prune_lists(round);
    int err = 0;
    for (unsigned pass = 0; pass < 2; pass++) {
        for (size_t i = 0; !err && i < round->candidates.count; i++) {
            const struct dfs_meta_segment *segment = dfs_roster_at(&round->candidates, i);
            uint64_t seq = segment->id.seq;
            bool worth =
                pass ? !is_wanted(round, segment) && seq > listing.oldest_seq : is_wanted(round, segment);
            if (!worth || dfs_table_find(lists, seq) ||
                (segment != victim && listed + segment->live > MAX_LISTED))
                continue;
            listed += segment->live;
            listing.oldest_seq = dfs_min(listing.oldest_seq, seq);
            err = add_list(&listing.lists, seq, calloc(1, sizeof(struct dfs_array)));
        }
    }
    if (!err)
        err = walk_map(&listing);
    for (struct dfs_cell *cell = NULL; !err && (cell = dfs_table_next(&listing.lists, cell));) {
        dfs_array_sort(cell->item, sizeof(struct dfs_map_item), last_block_first);
        err = add_list(lists, cell->key, cell->item);
        cell->item = NULL;
    }
    dfs_table_clear(&listing.lists, free_list);
    return err;
}

/* A block that is dead by now needs no move, and one that is lost stays where it is. */
static int move_item(struct round *round, const struct dfs_map_item *item)
{
    struct dfs_page_view *view = round->cleaner->view;
    int current = is_current(view, item);
    if (current <= 0)
        return current;
    int err = dfs_block_move_read(&round->moves, view, item);
    if (!dfs_is_loss(err))
        return err;
    current = is_current(view, item);
    if (current > 0)
        dfs_page_view_report_loss(view);
    return current < 0 ? current : 0;
}

static int empty_segment(struct round *round, const struct dfs_meta_segment *victim)
{
    struct dfs_table *lists = &round->cleaner->lists;
    int err = dfs_table_find(lists, victim->id.seq) ? 0 : make_lists(round, victim);
    if (err)
        return err;
    struct dfs_array *list = dfs_table_item(lists, victim->id.seq);
    while (!err && list->count && round->moves.count < round->budget) {
        err = move_item(round, (struct dfs_map_item *)list->items + list->count - 1);
        list->count -= !err;
    }
    if (!list->count) {
        free(list->items);
        *list = (struct dfs_array){0};
    }
    return err;
}

int dfs_meta_cleaner_run(struct dfs_meta_cleaner *cleaner, const struct dfs_meta_cleaning *how)
{
    enum { MAX_FAILURES = 4 };
    struct dfs_move_queue *queue = cleaner->queue;
    if (atomic_exchange(&queue->dropped, false))
        dfs_table_clear(&cleaner->lists, free_list);
    struct round round = {.cleaner = cleaner, .how = how};
    round.budget = how->max_pages - dfs_min(how->max_pages, queue->count);
    int err = survey(&round);
    /* One segment that the disk will not read must not hold up the others. But if several fail, the whole
     * disk probably does, and the round ends. */
    unsigned failures = 0;
    for (size_t i = 0;
         i < round.candidates.count && round.moves.count < round.budget && failures < MAX_FAILURES; i++) {
        const struct dfs_meta_segment *segment = dfs_roster_at(&round.candidates, i);
        /* A victim that exceeds the budget is taken only if it is the first, and it comes first again in the
         * next round. So even a small budget frees segments. */
        bool fits = !round.moves.count || round.moves.count + segment->live <= round.budget;
        int failure = fits && is_wanted(&round, segment) ? empty_segment(&round, segment) : 0;
        failures += failure != 0;
        err = err ? err : failure;
    }
    free(round.candidates.items);
    bool moving = round.moves.count || queue->count;
    dfs_move_queue_add(queue, &round.moves);
    return moving || round.releasing ? 1 : err;
}
