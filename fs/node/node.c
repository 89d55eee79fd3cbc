#include "fs/node/node.h"

#include <errno.h>
#include <stdlib.h>

/* Loading a node again takes a few microseconds, so a full cache is simply emptied. */
enum { MAX_NODES = 65536 };

struct saved_node {
    struct dfs_node *node;
    struct dfs_inode inode;
    bool deleted;
};

struct timespec dfs_wall_time(void)
{
    /* The clock that the kernel stamps files with, so that no time of ours lies ahead of its next one. */
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return now;
}

static void free_node(void *item)
{
    struct dfs_node *node = item;
    free(node->allocation.bytes.items.items);
    free(node);
}

void dfs_nodes_clear(struct dfs_nodes *nodes)
{
    dfs_table_clear(&nodes->cache, free_node);
    dfs_table_clear(&nodes->holds, NULL);
    dfs_table_clear(&nodes->changed, NULL);
    dfs_table_clear(&nodes->frozen, NULL);
    free(nodes->saved.items);
}

static int cache(struct dfs_node **node, struct dfs_nodes *nodes, const struct dfs_inode *inode)
{
    struct dfs_node *made = malloc(sizeof *made);
    struct dfs_cell *cell = made ? dfs_table_put(&nodes->cache, inode->ino) : NULL;
    if (!cell) {
        free(made);
        return -ENOMEM;
    }
    *made = (struct dfs_node){.inode = *inode};
    *node = cell->item = made;
    return 0;
}

static int save(struct dfs_nodes *nodes, struct dfs_node *node)
{
    if (!nodes->changing || node->saved)
        return 0;
    int err = dfs_array_push(&nodes->saved, (&(struct saved_node){node, node->inode, node->deleted}));
    node->saved = !err;
    return err;
}

int dfs_node_get(struct dfs_node **node, struct dfs_fs *fs, uint64_t ino)
{
    struct dfs_nodes *nodes = &fs->nodes;
    if (dfs_health_has(&fs->health, DFS_FAILED) &&
        (dfs_table_find(&nodes->changed, ino) || dfs_table_find(&nodes->frozen, ino)))
        return -EIO;
    *node = dfs_table_item(&nodes->cache, ino);
    if (*node)
        return (*node)->deleted ? -ENOENT : save(nodes, *node);
    struct dfs_inode inode;
    int err = dfs_inode_row_get(&inode, fs->store, ino);
    if (!err)
        err = cache(node, nodes, &inode);
    return err ? err : save(nodes, *node);
}

int dfs_node_new(struct dfs_node **node, struct dfs_fs *fs, const struct dfs_inode *inode)
{
    struct dfs_nodes *nodes = &fs->nodes;
    struct dfs_inode numbered = *inode;
    numbered.ino = nodes->counters.next_ino;
    int err = cache(node, nodes, &numbered);
    if (err)
        return err;
    nodes->counters.next_ino++;
    nodes->counters.inodes++;
    dfs_node_touch(fs, *node);
    /* It is saved as deleted, so that undoing the operation deletes it. */
    (*node)->deleted = true;
    err = save(nodes, *node);
    (*node)->deleted = err != 0;
    return err;
}

static void remember_change(struct dfs_fs *fs, struct dfs_table *inos, uint64_t ino)
{
    if (!dfs_table_put(inos, ino))
        dfs_health_report(&fs->health, DFS_FAILED, "memory ran out");
}

void dfs_node_touch(struct dfs_fs *fs, struct dfs_node *node)
{
    fs->changes++;
    if (node->dirty)
        return;
    remember_change(fs, &fs->nodes.changed, node->inode.ino);
    node->dirty = true;
    node->next_dirty = fs->nodes.dirty;
    fs->nodes.dirty = node;
    fs->nodes.dirty_count++;
}

void dfs_node_stamp(struct dfs_fs *fs, struct dfs_node *node)
{
    node->inode.ctime = dfs_wall_time();
    dfs_node_touch(fs, node);
}

void dfs_node_stamp_contents(struct dfs_fs *fs, struct dfs_node *node)
{
    dfs_node_stamp(fs, node);
    node->inode.mtime = node->inode.ctime;
}

int dfs_node_delete(struct dfs_fs *fs, struct dfs_node *node)
{
    int err = dfs_inode_row_delete(fs->store, &node->inode);
    if (err)
        return err;
    dfs_node_touch(fs, node);
    node->deleted = true;
    fs->nodes.counters.inodes--;
    return 0;
}

int dfs_node_hold(struct dfs_fs *fs, uint64_t ino)
{
    struct dfs_cell *cell = dfs_table_put(&fs->nodes.holds, ino);
    if (!cell)
        return -ENOMEM;
    cell->count++;
    return 0;
}

void dfs_node_drop(struct dfs_fs *fs, uint64_t ino, uint64_t count)
{
    struct dfs_cell *cell = dfs_table_find(&fs->nodes.holds, ino);
    if (cell && cell->count > count)
        cell->count -= count;
    else if (cell)
        dfs_table_remove(&fs->nodes.holds, cell);
}

bool dfs_node_is_held(const struct dfs_fs *fs, uint64_t ino)
{
    return dfs_table_find(&fs->nodes.holds, ino) != NULL;
}

static void put_oldest_first(struct dfs_nodes *nodes)
{
    struct dfs_node *oldest = NULL;
    while (nodes->dirty) {
        struct dfs_node *node = nodes->dirty;
        nodes->dirty = node->next_dirty;
        node->next_dirty = oldest;
        oldest = node;
    }
    nodes->dirty = oldest;
}

int dfs_nodes_flush(struct dfs_fs *fs)
{
    struct dfs_nodes *nodes = &fs->nodes;
    dfs_store_end_operation(fs->store, 0);
    /* New rows then go to the end of the table, which leaves its pages full. */
    put_oldest_first(nodes);
    int err = 0;
    for (struct dfs_node *node = nodes->dirty; node && !err; node = node->next_dirty)
        err = node->deleted ? 0 : dfs_inode_row_put(fs->store, &node->inode);
    if (!err && memcmp(&nodes->counters, &nodes->stored_counters, sizeof nodes->counters) != 0)
        err = dfs_counters_put(fs->store, &nodes->counters);
    dfs_store_end_operation(fs->store, err);
    if (err)
        return err;
    nodes->stored_counters = nodes->counters;
    for (nodes->dirty_count = 0; nodes->dirty;) {
        struct dfs_node *node = nodes->dirty;
        nodes->dirty = node->next_dirty;
        node->dirty = false;
        if (node->deleted) {
            dfs_table_remove(&nodes->cache, dfs_table_find(&nodes->cache, node->inode.ino));
            free_node(node);
        }
    }
    return 0;
}

static bool must_stay(const struct dfs_node *node)
{
    return node->dirty || node->lost_end || node->buffered || node->allocation.bytes.items.count;
}

static void empty_cache(struct dfs_nodes *nodes)
{
    struct dfs_table kept = {0};
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(&nodes->cache, cell));) {
        struct dfs_cell *copy = must_stay(cell->item) ? dfs_table_put(&kept, cell->key) : cell;
        if (!copy) {
            dfs_table_clear(&kept, NULL);
            return;
        }
        copy->item = cell->item;
    }
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(&nodes->cache, cell));) {
        if (!must_stay(cell->item))
            free_node(cell->item);
    }
    dfs_table_clear(&nodes->cache, NULL);
    nodes->cache = kept;
    nodes->pinned_at_trim = kept.count;
}

void dfs_nodes_begin(struct dfs_nodes *nodes, bool changing)
{
    nodes->changing = changing;
    nodes->saved_inodes = nodes->counters.inodes;
}

void dfs_nodes_end(struct dfs_fs *fs, bool undo)
{
    struct dfs_nodes *nodes = &fs->nodes;
    for (size_t i = 0; i < nodes->saved.count; i++) {
        const struct saved_node *saved = (struct saved_node *)nodes->saved.items + i;
        saved->node->saved = false;
        if (undo) {
            saved->node->inode = saved->inode;
            saved->node->deleted = saved->deleted;
        }
    }
    if (undo)
        nodes->counters.inodes = nodes->saved_inodes;
    /* Each dirty node may change a page, which is counted only once its row is written. */
    size_t most_dirty = fs->pace.dirty_limit / 4;
    /* If the rows cannot be written now, the nodes stay dirty for the commit. */
    if (nodes->changing && nodes->dirty_count > most_dirty && !dfs_health_has(&fs->health, DFS_FAILED))
        dfs_nodes_flush(fs);
    nodes->saved.count = 0;
    nodes->changing = false;
    if (nodes->cache.count > MAX_NODES + nodes->pinned_at_trim)
        empty_cache(nodes);
}

void dfs_nodes_frozen(struct dfs_fs *fs)
{
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(&fs->nodes.changed, cell));)
        remember_change(fs, &fs->nodes.frozen, cell->key);
    dfs_table_clear(&fs->nodes.changed, NULL);
}

void dfs_nodes_durable(struct dfs_fs *fs)
{
    dfs_table_clear(&fs->nodes.frozen, NULL);
}
