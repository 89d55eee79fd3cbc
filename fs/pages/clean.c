/* Emptying and deleting meta segments. A page is moved by writing it again, so healing a damaged twin,
 * tidying after a crash and winning back space are one and the same. */
#include <errno.h>
#include <stdlib.h>

#include "fs/pages/state.h"

enum {
    PAGES_PER_ROUND = 1024,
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
    if (dfs_table_find(&pages->pending, key) || dfs_table_find(&pages->frozen, key))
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

static int choose_victims(struct evacuation *evacuation, bool *any_dead)
{
    struct dfs_pages *pages = evacuation->pages;
    struct dfs_table *segments = &pages->twins.segments;
    size_t small = 0, chosen_pages = 0;
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(segments, cell));)
        small += ((struct dfs_meta_segment *)cell->item)->blocks < SMALL_BLOCKS;
    bool merge = small > MAX_SMALL && pages->options.segment_size > SMALL_BLOCKS * (uint64_t)DFS_PAGE_SIZE;

    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(segments, cell));) {
        const struct dfs_meta_segment *segment = cell->item;
        if (is_open(pages, segment))
            continue;
        *any_dead |= !segment->live;
        bool wanted = segment->damaged || !segment->finished || segment->live < segment->blocks / 3 ||
                      (merge && segment->blocks < SMALL_BLOCKS);
        if (!segment->live || !wanted || chosen_pages >= PAGES_PER_ROUND)
            continue;
        if (!dfs_table_put(&evacuation->victims, segment->id.seq))
            return -ENOMEM;
        chosen_pages += segment->live;
    }
    evacuation->budget = dfs_min(chosen_pages, 2 * PAGES_PER_ROUND);
    return 0;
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

    struct dfs_space space;
    int err = dfs_room_space(&space, pages->options.room);
    pthread_mutex_lock(&pages->lock);
    if (!err)
        err = choose_victims(&evacuation, &any_dead);
    /* On a full disk it moves only so little that the margin kept from users covers it. */
    if (!err)
        evacuation.budget = dfs_min(evacuation.budget, SMALL_BLOCKS / 4 + space.free / (2 * DFS_PAGE_SIZE));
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

static struct dfs_cell *find_dead(struct dfs_pages *pages)
{
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(&pages->twins.segments, cell));) {
        const struct dfs_meta_segment *segment = cell->item;
        if (!segment->live && segment->id.seq < pages->head.spot.segment.seq)
            return cell;
    }
    return NULL;
}

/* The head's table still lists these as dead, so after a crash the next mount knows to finish the job. */
int dfs_pages_delete_dead(struct dfs_pages *pages)
{
    int err = 0;
    bool any = false;
    pthread_mutex_lock(&pages->lock);
    for (struct dfs_cell *cell; !err && (cell = find_dead(pages)); any = true) {
        struct dfs_meta_segment *segment = cell->item;
        err = dfs_twins_unlink(&pages->twins, segment->id);
        dfs_table_remove(&pages->twins.segments, cell);
        free(segment);
    }
    pthread_mutex_unlock(&pages->lock);
    return err || !any ? err : pages->storage->ops->sync_dir(pages->storage, "meta");
}
