#include "fs/rotate/trees.h"

#include <errno.h>
#include <sys/stat.h>

int dfs_trees_list(struct dfs_trees *trees, struct dfs_volume *volume)
{
    *trees = (struct dfs_trees){.volume = volume};
    return dfs_snapshot_list(&trees->snapshots, volume);
}

const struct dfs_snapshot *dfs_trees_snapshot(const struct dfs_trees *trees, size_t index)
{
    return index < trees->snapshots.count ? (struct dfs_snapshot *)trees->snapshots.items + index : NULL;
}

int dfs_tree_open(struct dfs_tree *tree, const struct dfs_trees *trees, size_t index)
{
    *tree = (struct dfs_tree){0};
    const struct dfs_snapshot *snapshot = dfs_trees_snapshot(trees, index);
    int err = snapshot ? dfs_snapshot_open(&tree->view, trees->volume, snapshot->id, NULL) : 0;
    if (err)
        return err;
    tree->fs = dfs_volume_fs(snapshot ? tree->view : trees->volume);
    struct dfs_pages_status status;
    dfs_pages_status(&status, tree->fs->pages);
    if (!dfs_features_unknown(&status.features, DFS_READ_ONLY))
        return 0;
    dfs_tree_close(tree);
    return -ENOTSUP;
}

void dfs_tree_close(struct dfs_tree *tree)
{
    dfs_snapshot_close(tree->view);
    *tree = (struct dfs_tree){0};
}

int dfs_tree_inode(struct dfs_inode *inode, const struct dfs_tree *tree, uint64_t ino)
{
    int err = tree->fs ? dfs_inode_row_get(inode, tree->fs->store, ino) : -ENOENT;
    if (err || !inode->nlink)
        *inode = (struct dfs_inode){.ino = ino};
    return err == -ENOENT ? 0 : err;
}

bool dfs_inode_continues(const struct dfs_inode *earlier, const struct dfs_inode *later)
{
    if (!earlier->mode || (earlier->mode & S_IFMT) != (later->mode & S_IFMT))
        return false;
    return !S_ISREG(later->mode) || (earlier->chunk_size == later->chunk_size &&
                                     memcmp(&earlier->nonce, &later->nonce, sizeof later->nonce) == 0);
}

static bool is_same_time(struct timespec one, struct timespec other)
{
    return one.tv_sec == other.tv_sec && one.tv_nsec == other.tv_nsec;
}

bool dfs_inode_looks_the_same(const struct dfs_inode *one, const struct dfs_inode *other)
{
    return one->mode == other->mode && one->nlink == other->nlink && one->uid == other->uid &&
           one->gid == other->gid && one->rdev == other->rdev && one->size == other->size &&
           one->parent == other->parent && one->has_xattrs == other->has_xattrs &&
           is_same_time(one->atime, other->atime) && is_same_time(one->mtime, other->mtime) &&
           is_same_time(one->ctime, other->ctime);
}

int dfs_tree_xattr_names(struct dfs_array *names, const struct dfs_tree *tree, const struct dfs_inode *inode)
{
    return inode->has_xattrs ? dfs_xattr_row_names(names, tree->fs->store, inode->ino) : 0;
}
