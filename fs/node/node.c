#include "fs/node/node.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "fs/store/entries.h"

/* Loading a node again takes a few microseconds, so a full cache is simply emptied. */
enum { MAX_NODES = 65536, MAX_DIRTY_NODES = 1024, MAX_PATH_DEPTH = 4096 };

struct timespec dfs_wall_time(void)
{
    /* The clock that the kernel stamps files with, so that no time of ours lies ahead of its next one. */
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return now;
}

static int cache(struct dfs_node **node, struct dfs_fs *fs, const struct dfs_inode *inode)
{
    struct dfs_node *made = malloc(sizeof *made);
    struct dfs_cell *cell = made ? dfs_table_put(&fs->nodes, inode->ino) : NULL;
    if (!cell) {
        free(made);
        return -ENOMEM;
    }
    *made = (struct dfs_node){.inode = *inode};
    *node = cell->item = made;
    return 0;
}

int dfs_node_get(struct dfs_node **node, struct dfs_fs *fs, uint64_t ino)
{
    if (fs->failed && (dfs_table_find(&fs->changed[0], ino) || dfs_table_find(&fs->changed[1], ino)))
        return -EIO;
    *node = dfs_table_item(&fs->nodes, ino);
    if (*node)
        return (*node)->deleted ? -ENOENT : 0;
    struct dfs_inode inode;
    int err = dfs_inode_row_get(&inode, fs->store, ino);
    return err ? err : cache(node, fs, &inode);
}

int dfs_node_new(struct dfs_node **node, struct dfs_fs *fs, const struct dfs_inode *inode)
{
    struct dfs_inode numbered = *inode;
    numbered.ino = fs->counters.next_ino;
    int err = cache(node, fs, &numbered);
    if (err)
        return err;
    fs->counters.next_ino++;
    fs->counters.inodes++;
    dfs_node_touch(fs, *node);
    return 0;
}

static void note_change(struct dfs_fs *fs, unsigned which, uint64_t ino)
{
    if (!dfs_table_put(&fs->changed[which], ino))
        dfs_fs_fail(fs, "memory ran out");
}

void dfs_node_touch(struct dfs_fs *fs, struct dfs_node *node)
{
    fs->changes++;
    if (node->dirty)
        return;
    note_change(fs, 0, node->inode.ino);
    node->dirty = true;
    node->next_dirty = fs->dirty;
    fs->dirty = node;
    fs->dirty_count++;
}

void dfs_node_stamp(struct dfs_fs *fs, struct dfs_node *node)
{
    node->inode.ctime = dfs_wall_time();
    dfs_node_touch(fs, node);
}

int dfs_node_delete(struct dfs_fs *fs, struct dfs_node *node)
{
    int err = dfs_inode_row_delete(fs->store, &node->inode);
    if (err)
        return err;
    dfs_node_touch(fs, node);
    node->deleted = true;
    fs->counters.inodes--;
    return 0;
}

int dfs_node_hold(struct dfs_fs *fs, uint64_t ino)
{
    struct dfs_cell *cell = dfs_table_put(&fs->holds, ino);
    if (!cell)
        return -ENOMEM;
    cell->count++;
    return 0;
}

void dfs_node_drop(struct dfs_fs *fs, uint64_t ino, uint64_t count)
{
    struct dfs_cell *cell = dfs_table_find(&fs->holds, ino);
    if (cell && cell->count > count)
        cell->count -= count;
    else if (cell)
        dfs_table_remove(&fs->holds, cell);
}

bool dfs_node_is_held(const struct dfs_fs *fs, uint64_t ino)
{
    return dfs_table_find(&fs->holds, ino) != NULL;
}

char *dfs_node_path(struct dfs_fs *fs, uint64_t ino)
{
    char *path = strdup(ino == DFS_ROOT_INO ? "/" : "");
    for (unsigned depth = 0; path && ino != DFS_ROOT_INO; depth++) {
        struct dfs_node *node;
        char name[DFS_NAME_MAX + 1], *longer;
        bool named = depth < MAX_PATH_DEPTH && dfs_node_get(&node, fs, ino) == 0 && node->inode.nlink;
        uint64_t parent = named ? node->inode.parent : 0;
        named = named && dfs_entry_name_of(name, &parent, fs->store, ino) == 0;
        int len = named ? asprintf(&longer, "/%s%s", name, path)
                        : asprintf(&longer, "(inode %" PRIu64 ")%s", ino, path);
        free(path);
        path = len < 0 ? NULL : longer;
        ino = named ? parent : DFS_ROOT_INO;
    }
    return path;
}

int dfs_node_flush(struct dfs_fs *fs)
{
    /* Oldest first: new rows then go to the end of the table, which leaves its pages full. */
    struct dfs_node *oldest = NULL;
    while (fs->dirty) {
        struct dfs_node *node = fs->dirty;
        fs->dirty = node->next_dirty;
        node->next_dirty = oldest;
        oldest = node;
    }
    fs->dirty_count = 0;
    int err = 0;
    for (struct dfs_node *node = oldest, *next; node; node = next) {
        next = node->next_dirty;
        node->dirty = false;
        if (node->deleted) {
            dfs_table_remove(&fs->nodes, dfs_table_find(&fs->nodes, node->inode.ino));
            free(node);
        } else if (!err) {
            err = dfs_inode_row_put(fs->store, &node->inode);
        }
    }
    if (!err && memcmp(&fs->counters, &fs->stored_counters, sizeof fs->counters) != 0)
        err = dfs_counters_put(fs->store, &fs->counters);
    fs->stored_counters = fs->counters;
    if (err)
        dfs_fs_fail(fs, "the store could not take a changed inode");
    return err;
}

int dfs_node_trim_cache(struct dfs_fs *fs)
{
    bool full = fs->nodes.count > MAX_NODES;
    if (!full && fs->dirty_count <= MAX_DIRTY_NODES)
        return 0;
    int err = fs->failed ? 0 : dfs_node_flush(fs);
    if (full) {
        fs->dirty = NULL;
        fs->dirty_count = 0;
        dfs_table_clear(&fs->nodes, free);
    }
    return err;
}

void dfs_node_frozen(struct dfs_fs *fs)
{
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(&fs->changed[0], cell));)
        note_change(fs, 1, cell->key);
    dfs_table_clear(&fs->changed[0], NULL);
}

void dfs_node_durable(struct dfs_fs *fs)
{
    dfs_table_clear(&fs->changed[1], NULL);
}
