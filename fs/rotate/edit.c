#include "fs/rotate/edit.h"

#include <errno.h>
#include <sys/stat.h>

#include "fs/file/file.h"
#include "fs/rotate/trees.h"
#include "fs/store/extents.h"

/* Returns 1 if there is more to do. */
static int delete_step(struct dfs_fs *fs, uint64_t ino)
{
    struct dfs_node *node;
    int result = dfs_node_get(&node, fs, ino);
    if (result)
        return result == -ENOENT ? 0 : result;
    dfs_node_touch(fs, node);
    result = S_ISREG(node->inode.mode) ? dfs_file_empty(fs, node) : 0;
    return result ? result : dfs_node_delete(fs, node);
}

int dfs_edit_delete_inode(struct dfs_fs *fs, uint64_t ino)
{
    int result;
    do {
        result = dfs_fs_enter(fs, DFS_TO_FREE);
        result = dfs_fs_leave(fs, result ? result : delete_step(fs, ino));
    } while (result > 0);
    return result;
}

/* A file's keys follow from its nonce. Chunks can pass from an older snapshot to a later one only if the file
 * has the same nonce in both, even when it was absent in between. So this one is derived, and not drawn. */
static int derive_nonce(struct dfs_inode *inode, const struct dfs_identity *identity)
{
    uint8_t number[8];
    dfs_store64(number, inode->ino);
    return dfs_derive(&inode->nonce, sizeof inode->nonce, &identity->master, "dynafs rotated file", number,
                      sizeof number);
}

static int add_inode(struct dfs_node **node, struct dfs_fs *fs, const struct dfs_inode *model)
{
    struct dfs_inode inode = *model;
    inode.stored = 0;
    int err = 0;
    if (S_ISREG(inode.mode)) {
        inode.chunk_size = fs->identity->chunk_size;
        err = derive_nonce(&inode, fs->identity);
    }
    fs->nodes.counters.next_ino = inode.ino;
    return err ? err : dfs_node_new(node, fs, &inode);
}

static int put_inode(struct dfs_fs *fs, const struct dfs_inode *model, bool keep_size)
{
    struct dfs_node *node;
    int err = dfs_node_get(&node, fs, model->ino);
    if (err == -ENOENT)
        err = add_inode(&node, fs, model);
    if (err)
        return err;
    struct dfs_inode inode = *model;
    inode.size = keep_size ? dfs_max(node->inode.size, model->size) : model->size;
    inode.stored = node->inode.stored;
    inode.promised = node->inode.promised;
    inode.chunk_size = node->inode.chunk_size;
    inode.nonce = node->inode.nonce;
    /* A page that is not written again stays shared with the last snapshot. */
    if (!dfs_inode_looks_the_same(&node->inode, &inode)) {
        node->inode = inode;
        dfs_node_touch(fs, node);
    }
    return 0;
}

/* A deleted node stays in memory until the dirty ones are flushed, and until then its number cannot be
 * used. */
static int free_number(struct dfs_fs *fs, uint64_t ino)
{
    int err = dfs_fs_enter(fs, DFS_TO_READ);
    const struct dfs_node *node = dfs_table_item(&fs->nodes.cache, ino);
    bool lingers = node && node->deleted;
    if ((err = dfs_fs_leave(fs, err)) || !lingers)
        return err;
    err = dfs_fs_enter(fs, DFS_TO_TIDY);
    return dfs_fs_leave(fs, err ? err : dfs_nodes_flush(fs));
}

int dfs_edit_put_inode(struct dfs_fs *fs, const struct dfs_inode *model, bool keep_size)
{
    int err = free_number(fs, model->ino);
    if (err)
        return err;
    err = dfs_fs_enter(fs, DFS_TO_GROW);
    return dfs_fs_leave(fs, err ? err : put_inode(fs, model, keep_size));
}

/* For a change that touches no node. The committer goes by this count. */
static int leave_changed(struct dfs_fs *fs, int err)
{
    fs->changes += !err;
    return dfs_fs_leave(fs, err);
}

int dfs_edit_put_target(struct dfs_fs *fs, uint64_t ino, const char *target)
{
    int err = dfs_fs_enter(fs, DFS_TO_GROW);
    return leave_changed(fs, err ? err : dfs_target_put(fs->store, ino, target));
}

int dfs_edit_put_xattr(struct dfs_fs *fs, uint64_t ino, const char *name, const void *value, size_t len)
{
    int err = dfs_fs_enter(fs, DFS_TO_GROW);
    if (!err)
        err = value ? dfs_xattr_row_put(fs->store, ino, name, value, len)
                    : dfs_xattr_row_delete(fs->store, ino, name);
    return leave_changed(fs, err);
}

int dfs_edit_put_entry(struct dfs_fs *fs, const struct dfs_entry *entry)
{
    int err = dfs_fs_enter(fs, DFS_TO_GROW);
    return leave_changed(fs, err ? err : dfs_entry_put(fs->store, entry));
}

int dfs_edit_delete_entry(struct dfs_fs *fs, const struct dfs_entry *entry)
{
    int err = dfs_fs_enter(fs, DFS_TO_FREE);
    return leave_changed(fs, err ? err : dfs_entry_delete(fs->store, entry));
}

int dfs_edit_has_chunks(struct dfs_fs *fs, uint64_t ino)
{
    struct dfs_node *node;
    int result = dfs_fs_enter(fs, DFS_TO_READ);
    if (!result && !(result = dfs_node_get(&node, fs, ino)))
        result = node->inode.stored != 0;
    return dfs_fs_leave(fs, result == -ENOENT ? 0 : result);
}

/* Begins an operation on a node, which counts as changed. Leave it either way. */
static int enter_node(struct dfs_node **node, struct dfs_fs *fs, uint64_t ino, enum dfs_intent intent)
{
    int err = dfs_fs_enter(fs, intent);
    if (!err && !(err = dfs_node_get(node, fs, ino)))
        dfs_node_touch(fs, *node);
    return err;
}

int dfs_edit_cut(struct dfs_fs *fs, uint64_t ino, uint64_t off, size_t len)
{
    uint32_t chunk_size = fs->identity->chunk_size;
    struct dfs_node *node;
    int err = enter_node(&node, fs, ino, DFS_TO_FREE);
    if (!err)
        err =
            dfs_extent_cut(fs->store, &node->inode, off / chunk_size, (off + len) / chunk_size - 1, SIZE_MAX);
    return dfs_fs_leave(fs, err);
}

struct sharing {
    struct dfs_store *store;
    struct dfs_inode *inode;
};

static int add_extent(void *context, const struct dfs_extent *extent)
{
    const struct sharing *sharing = context;
    return dfs_extent_add(sharing->store, sharing->inode, extent);
}

int dfs_edit_share(struct dfs_fs *fs, struct dfs_fs *snapshot, uint64_t ino, uint64_t off, size_t len)
{
    struct dfs_inode earlier;
    int err = dfs_inode_row_get(&earlier, snapshot->store, ino);
    if (err)
        return err;
    struct dfs_node *node;
    err = enter_node(&node, fs, ino, DFS_TO_GROW);
    if (!err)
        err = dfs_extent_each(snapshot->store, &earlier, off / earlier.chunk_size,
                              (off + len) / earlier.chunk_size - 1, add_extent,
                              &(struct sharing){fs->store, &node->inode});
    return dfs_fs_leave(fs, err);
}

int dfs_edit_set_counters(struct dfs_fs *fs, const struct dfs_counters *model)
{
    int err = dfs_fs_enter(fs, DFS_TO_TIDY);
    fs->nodes.counters.next_ino = model->next_ino;
    fs->nodes.counters.next_cookie = model->next_cookie;
    return leave_changed(fs, err);
}
