/* The tree by paths, as the kernel would walk it. */
#include <xxhash.h>

#include "fs/node/node.h"
#include "fs/store/extents.h"
#include "tests/core/rig.h"

/* As dfs_inode_forget() for an inode that still has a name, which works on a failed volume too. */
static void let_go(struct rig *rig, uint64_t ino)
{
    pthread_mutex_lock(&rig->fs->lock);
    dfs_node_drop(rig->fs, ino, 1);
    pthread_mutex_unlock(&rig->fs->lock);
}

static int step_down(struct dfs_inode *inode, struct rig *rig, uint64_t parent, const char *name)
{
    int err = dfs_dir_lookup(inode, rig->fs, parent, name);
    if (!err)
        let_go(rig, inode->ino);
    return err;
}

int rig_parent(uint64_t *parent, const char **name, struct rig *rig, const char *path)
{
    struct dfs_inode dir = {.ino = DFS_ROOT_INO, .mode = S_IFDIR};
    int err = 0;
    for (const char *slash; !err && (slash = strchr(path, '/')); path = slash + 1) {
        char part[DFS_NAME_MAX + 1];
        snprintf(part, sizeof part, "%.*s", (int)(slash - path), path);
        err = step_down(&dir, rig, dir.ino, part);
    }
    *parent = dir.ino;
    *name = path;
    return err ? err : S_ISDIR(dir.mode) ? 0 : -ENOTDIR;
}

int rig_find(struct dfs_inode *inode, struct rig *rig, const char *path)
{
    uint64_t parent;
    const char *name;
    *inode = (struct dfs_inode){0};
    int err = rig_parent(&parent, &name, rig, path);
    return err ? err : *name ? step_down(inode, rig, parent, name) : dfs_inode_get(inode, rig->fs, parent);
}

struct dfs_inode rig_stat(struct rig *rig, const char *path)
{
    struct dfs_inode inode;
    assert_ok(rig_find(&inode, rig, path));
    return inode;
}

bool rig_exists(struct rig *rig, const char *path)
{
    struct dfs_inode inode;
    int err = rig_find(&inode, rig, path);
    assert_true(!err || err == -ENOENT);
    return !err;
}

int rig_try_make(uint64_t *ino, struct rig *rig, const char *path, const struct dfs_new_inode *what)
{
    uint64_t parent;
    const char *name;
    struct dfs_inode inode = {0};
    int err = rig_parent(&parent, &name, rig, path);
    if (!err && !(err = dfs_dir_create(&inode, rig->fs, parent, name, what)))
        let_go(rig, inode.ino);
    *ino = inode.ino;
    return err;
}

uint64_t rig_make(struct rig *rig, const char *path, uint32_t mode)
{
    uint64_t ino;
    assert_ok(rig_try_make(&ino, rig, path, &(struct dfs_new_inode){.mode = mode}));
    return ino;
}

uint64_t rig_put(struct rig *rig, const char *path, size_t len, uint64_t seed)
{
    uint64_t ino = rig_make(rig, path, S_IFREG | 0644);
    assert_ok(rig_write(rig, ino, len, 0, seed));
    return ino;
}

int rig_link(struct rig *rig, const char *from, const char *to)
{
    uint64_t parent;
    const char *name;
    struct dfs_inode inode;
    int err = rig_find(&inode, rig, from);
    if (!err)
        err = rig_parent(&parent, &name, rig, to);
    if (!err && !(err = dfs_dir_link(&inode, rig->fs, inode.ino, parent, name)))
        let_go(rig, inode.ino);
    return err;
}

int rig_unlink(struct rig *rig, const char *path)
{
    uint64_t parent;
    const char *name;
    int err = rig_parent(&parent, &name, rig, path);
    return err ? err : dfs_dir_unlink(rig->fs, parent, name);
}

int rig_rmdir(struct rig *rig, const char *path)
{
    uint64_t parent;
    const char *name;
    int err = rig_parent(&parent, &name, rig, path);
    return err ? err : dfs_dir_rmdir(rig->fs, parent, name);
}

int rig_rename(struct rig *rig, const char *from, const char *to, unsigned flags)
{
    struct dfs_rename rename = {.flags = flags};
    int err = rig_parent(&rename.from_parent, &rename.from, rig, from);
    if (!err)
        err = rig_parent(&rename.to_parent, &rename.to, rig, to);
    return err ? err : dfs_dir_rename(rig->fs, &rename);
}

int rig_write(struct rig *rig, uint64_t ino, size_t len, uint64_t off, uint64_t seed)
{
    uint8_t *bytes = rig_bytes(len, seed);
    int err = dfs_file_write(rig->fs, ino, bytes, len, off);
    free(bytes);
    return err;
}

void assert_contents(struct rig *rig, uint64_t ino, const void *bytes, size_t len)
{
    uint8_t *got = malloc(len + 1);
    if (!got)
        abort();
    assert_int_equal(dfs_file_read(got, len + 1, rig->fs, ino, 0), len);
    assert_ok(memcmp(got, bytes, len));
    free(got);
}

void assert_holds(struct rig *rig, const char *path, size_t len, uint64_t seed)
{
    uint8_t *bytes = rig_bytes(len, seed);
    assert_contents(rig, rig_stat(rig, path).ino, bytes, len);
    free(bytes);
}

struct pieces {
    struct dfs_inode inode;
    struct dfs_extent previous;
    size_t count;
};

static int count_piece(void *context, const struct dfs_extent *extent)
{
    struct pieces *pieces = context;
    pieces->count +=
        !pieces->count || !dfs_extent_continues(&pieces->previous, extent, pieces->inode.chunk_size);
    pieces->previous = *extent;
    return 0;
}

size_t rig_pieces(struct rig *rig, uint64_t ino)
{
    struct pieces pieces = {0};
    assert_ok(dfs_inode_get(&pieces.inode, rig->fs, ino));
    rig_drain(rig);
    assert_ok(dfs_fs_enter(rig->fs, DFS_TO_READ));
    int err = dfs_extent_each(rig->fs->store, &pieces.inode, 0, INT64_MAX, count_piece, &pieces);
    assert_ok(dfs_fs_leave(rig->fs, err));
    return pieces.count;
}

static enum dfs_listed add_entry(void *context, const char *name, const struct dfs_inode *inode,
                                 uint64_t next)
{
    (void)next;
    struct rig_entry entry = {.inode = *inode};
    snprintf(entry.name, sizeof entry.name, "%s", name);
    if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
        dfs_array_push((struct dfs_array *)context, &entry))
        abort();
    return DFS_LIST_ON;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct rig_entry *)a)->name, ((const struct rig_entry *)b)->name);
}

int rig_list(struct dfs_array *entries, struct rig *rig, uint64_t dir)
{
    int err = dfs_dir_list(rig->fs, dir, 0, add_entry, entries);
    dfs_array_sort(entries, sizeof(struct rig_entry), by_name);
    return err;
}

static void mix(uint64_t *digest, const void *bytes, size_t len)
{
    *digest = XXH3_64bits_withSeed(bytes, len, *digest);
}

static int mix_xattrs(uint64_t *digest, struct rig *rig, uint64_t ino)
{
    char names[4096], value[DFS_XATTR_MAX];
    ssize_t names_len = dfs_xattr_list(names, sizeof names, rig->fs, ino, true);
    for (const char *name = names; name - names < names_len; name += strlen(name) + 1) {
        ssize_t len = dfs_xattr_get(value, sizeof value, rig->fs, ino, name);
        if (len < 0)
            return len;
        mix(digest, name, strlen(name));
        mix(digest, value, len);
    }
    return names_len < 0 ? names_len : 0;
}

static int mix_contents(uint64_t *digest, struct rig *rig, const struct dfs_inode *inode)
{
    for (uint64_t off = 0; off < inode->size; off += DFS_WINDOW) {
        struct dfs_loan loan;
        int err = dfs_file_borrow(&loan, rig->fs, inode->ino, off, DFS_WINDOW);
        if (err)
            return err;
        mix(digest, loan.parts[0].iov_base, loan.parts[0].iov_len);
        dfs_loan_return(rig->fs, &loan);
    }
    return 0;
}

static int mix_inode(uint64_t *digest, struct rig *rig, const struct dfs_inode *inode)
{
    const uint64_t numbers[] = {inode->ino, inode->mode, inode->nlink, inode->uid,
                                inode->gid, inode->rdev, inode->size,  inode->stored + inode->promised};
    mix(digest, numbers, sizeof numbers);
    int err = inode->mode ? mix_xattrs(digest, rig, inode->ino) : -EIO;
    if (!err && S_ISREG(inode->mode))
        err = mix_contents(digest, rig, inode);
    char target[DFS_TARGET_MAX + 1];
    if (!err && S_ISLNK(inode->mode) && !(err = dfs_inode_readlink(target, rig->fs, inode->ino)))
        mix(digest, target, strlen(target));

    struct dfs_array entries = {0};
    if (!err && S_ISDIR(inode->mode))
        err = rig_list(&entries, rig, inode->ino);
    for (size_t i = 0; !err && i < entries.count; i++) {
        const struct rig_entry *entry = (struct rig_entry *)entries.items + i;
        mix(digest, entry->name, strlen(entry->name));
        err = mix_inode(digest, rig, &entry->inode);
    }
    mix(digest, &entries.count, sizeof entries.count);
    free(entries.items);
    return err;
}

int rig_try_digest(uint64_t *digest, struct rig *rig)
{
    struct dfs_inode root;
    *digest = 0;
    int err = dfs_inode_get(&root, rig->fs, DFS_ROOT_INO);
    return err ? err : mix_inode(digest, rig, &root);
}

uint64_t rig_digest(struct rig *rig)
{
    uint64_t digest;
    assert_ok(rig_try_digest(&digest, rig));
    return digest;
}
