/* Emptying and deleting meta segments. A page is moved by writing it again, so healing a damaged twin,
 * tidying after a crash and winning back space are one and the same. */
#include <errno.h>
#include <stdlib.h>

#include "fs/pages/state.h"

enum {
    PAGES_PER_ROUND = 2048,
    SMALL_BLOCKS = 256, /* Every mount leaves at least one segment, however little it did. */
    MAX_SMALL = 8,
};

struct evacuation {
    struct dfs_pages *pages;
    struct dfs_table victims; /* By sequence number. */
    size_t budget;
};

/* Under the lock. A page that is on its way to the log already needs no help. */
static int rewrite(struct dfs_pages *pages, const struct dfs_map_item *item)
{
    pages->need_checkpoint = true;
    if (item->level)
        return DFS_WALK_REWRITE;
    uint64_t key = item->page_no + UINT64_C(1);
    if (pages->base || dfs_table_find(&pages->pending, key) || dfs_table_find(&pages->frozen, key))
        return 0;
    uint8_t page[DFS_PAGE_SIZE];
    int err = dfs_twins_read_page(page, &pages->twins, &item->ref);
    return err ? err : dfs_pages_put(pages, item->page_no, page);
}

/* A node is written after all that it refers to, so nothing recent lies beneath an old one. */
static int rewrite_if_recent(void *context, const struct dfs_map_item *item)
{
    struct dfs_pages *pages = context;
    if (!dfs_spot_after(item->ref.spot, pages->head.spot))
        return DFS_WALK_SKIP;
    int answer = rewrite(pages, item);
    /* A rescue goes on without a page that is lost; the checker deals with it. */
    return answer == -EBADMSG && pages->options.start == DFS_START_RESCUE ? 0 : answer;
}

int dfs_pages_rewrite_recent(struct dfs_pages *pages)
{
    return dfs_map_walk(&pages->map, rewrite_if_recent, pages);
}

static int rewrite_if_victim(void *context, const struct dfs_map_item *item)
{
    struct evacuation *evacuation = context;
    if (!evacuation->budget)
        return DFS_WALK_SKIP;
    if (!dfs_table_find(&evacuation->victims, item->ref.spot.segment.seq))
        return DFS_WALK_ON;
    evacuation->budget--;
    return rewrite(evacuation->pages, item);
}

static bool is_open(const struct dfs_pages *pages, const struct dfs_meta_segment *segment)
{
    return segment == pages->open.segment;
}

static int emptiest_first(const void *a, const void *b)
{
    const struct dfs_meta_segment *left = a, *right = b;
    return DFS_ORDER((uint64_t)left->live * right->blocks, (uint64_t)right->live * left->blocks);
}

/* A victim that exceeds the limit is the only one, and comes first again in the next round. So even a small
 * limit frees segments. */
static int choose_victims(struct evacuation *evacuation, bool *any_dead, size_t limit, bool disk_is_full)
{
    struct dfs_pages *pages = evacuation->pages;
    struct dfs_array closed = {0};
    size_t small = 0;
    int err = 0;
    for (struct dfs_cell *cell = NULL; !err && (cell = dfs_table_next(&pages->twins.segments, cell));) {
        const struct dfs_meta_segment *segment = cell->item;
        small += segment->blocks < SMALL_BLOCKS;
        *any_dead |= !is_open(pages, segment) && !segment->live && !segment->stuck;
        err = is_open(pages, segment) || !segment->live ? 0 : dfs_array_push(&closed, segment);
    }
    bool merge = small > MAX_SMALL && pages->options.segment_size > SMALL_BLOCKS * (uint64_t)DFS_PAGE_SIZE;
    dfs_array_sort(&closed, sizeof(struct dfs_meta_segment), emptiest_first);
    for (size_t i = 0; !err && i < closed.count && evacuation->budget < limit; i++) {
        const struct dfs_meta_segment *segment = (struct dfs_meta_segment *)closed.items + i;
        bool wanted = segment->damaged || !segment->finished ||
                      segment->live < (disk_is_full ? segment->blocks * 3 / 5 : segment->blocks / 3) ||
                      (merge && segment->blocks < SMALL_BLOCKS);
        if (!wanted || (evacuation->budget && evacuation->budget + segment->live > limit))
            continue;
        err = dfs_table_put(&evacuation->victims, segment->id.seq) ? 0 : -ENOMEM;
        evacuation->budget = dfs_min(limit, evacuation->budget + segment->live);
    }
    free(closed.items);
    return err;
}

int dfs_pages_clean(struct dfs_pages *pages)
{
    struct evacuation evacuation = {.pages = pages};
    bool any_dead = false;
    pthread_mutex_lock(&pages->lock);
    bool open_damaged = pages->open.segment && pages->open.segment->damaged;
    pthread_mutex_unlock(&pages->lock);
    if (open_damaged)
        dfs_append_finish(pages);

    /* Half of the room is left for the users' changes, which share the commit. */
    size_t limit = dfs_min(PAGES_PER_ROUND, dfs_room_spare(pages->options.room) / (4 * DFS_PAGE_SIZE));
    struct dfs_space space;
    int err = dfs_room_space(&space, pages->options.room);
    pthread_mutex_lock(&pages->lock);
    if (!err)
        err = choose_victims(&evacuation, &any_dead, limit, space.free < pages->options.segment_size);
    bool moving = evacuation.budget != 0;
    if (!err && moving)
        err = dfs_map_walk(&pages->map, rewrite_if_victim, &evacuation);
    pthread_mutex_unlock(&pages->lock);
    dfs_table_clear(&evacuation.victims, NULL);
    return err ? err : any_dead || moving;
}

void dfs_pages_distrust(struct dfs_pages *pages, struct dfs_segment_id id)
{
    pthread_mutex_lock(&pages->lock);
    struct dfs_meta_segment *segment = dfs_twins_find(&pages->twins, id);
    if (segment)
        segment->damaged = true;
    pthread_mutex_unlock(&pages->lock);
}

static struct dfs_meta_segment *find_dead(struct dfs_pages *pages)
{
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(&pages->twins.segments, cell));) {
        struct dfs_meta_segment *segment = cell->item;
        if (!segment->live && !segment->stuck && segment->id.seq < pages->head.spot.segment.seq)
            return segment;
    }
    return NULL;
}

/* The head's table still lists these as dead, so after a crash the next mount knows to finish the job. So it
 * does for a file that will not go, which costs only room. */
int dfs_pages_delete_dead(struct dfs_pages *pages)
{
    bool any = false;
    pthread_mutex_lock(&pages->lock);
    for (struct dfs_meta_segment *segment; (segment = find_dead(pages)); any = true) {
        int err = dfs_twins_delete(&pages->twins, segment->id);
        if (!err)
            continue;
        segment->stuck = true;
        dfs_log(LOG_WARNING, "cannot delete %s or its twin: %s; they are not needed, so remove them by hand",
                dfs_segment_path(segment->id, DFS_TWIN_A).text, strerror(-err));
    }
    dfs_pages_measure(pages);
    pthread_mutex_unlock(&pages->lock);
    return any ? pages->storage->ops->sync_dir(pages->storage, "meta") : 0;
}
