#include "fs/pages/moves.h"

#include <stdlib.h>

static int put(struct dfs_table *moves, struct dfs_block_move *move)
{
    struct dfs_cell *cell = dfs_table_put(moves, dfs_map_key(move->item.level, move->item.page_no));
    if (!cell) {
        free(move);
        return -ENOMEM;
    }
    free(cell->item);
    cell->item = move;
    return 0;
}

int dfs_block_move_read(struct dfs_table *moves, struct dfs_page_view *view, const struct dfs_map_item *item)
{
    struct dfs_block_move *move = malloc(sizeof *move + (item->level ? 0 : DFS_PAGE_SIZE));
    if (!move)
        return -ENOMEM;
    move->item = *item;
    uint8_t node[DFS_PAGE_SIZE];
    int err = item->level ? dfs_map_nodes_read(node, &view->nodes, item)
                          : dfs_twins_read_page(move->page, &view->twins, &item->ref);
    if (err)
        free(move);
    return err ? err : put(moves, move);
}

void dfs_move_queue_init(struct dfs_move_queue *queue)
{
    *queue = (struct dfs_move_queue){0};
    pthread_mutex_init(&queue->lock, NULL);
}

void dfs_move_queue_destroy(struct dfs_move_queue *queue)
{
    dfs_table_clear(&queue->waiting, free);
    dfs_table_clear(&queue->frozen, free);
    pthread_mutex_destroy(&queue->lock);
}

/* Empties `from` into one of the queue's tables. Its moves are counted already. */
static void join(struct dfs_move_queue *queue, struct dfs_table *to, struct dfs_table *from)
{
    size_t before = to->count + from->count;
    if (!to->count) {
        struct dfs_table empty = *to;
        *to = *from;
        *from = empty;
    }
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(from, cell));) {
        if (put(to, cell->item))
            queue->dropped = true;
    }
    dfs_table_clear(from, NULL);
    queue->count -= before - to->count;
}

void dfs_move_queue_add(struct dfs_move_queue *queue, struct dfs_table *moves)
{
    pthread_mutex_lock(&queue->lock);
    queue->count += moves->count;
    join(queue, &queue->waiting, moves);
    pthread_mutex_unlock(&queue->lock);
}

void dfs_move_queue_freeze(struct dfs_move_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    join(queue, &queue->frozen, &queue->waiting);
    pthread_mutex_unlock(&queue->lock);
}

void dfs_move_queue_release(struct dfs_move_queue *queue, bool written)
{
    if (!written && queue->frozen.count)
        queue->dropped = true;
    queue->count -= queue->frozen.count;
    dfs_table_clear(&queue->frozen, free);
}
