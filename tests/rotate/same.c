#include <unistd.h>

#include "tests/rotate/rotor.h"

static void assert_same_time(struct timespec old, struct timespec new)
{
    assert_int_equal(old.tv_sec, new.tv_sec);
    assert_int_equal(old.tv_nsec, new.tv_nsec);
}

static void assert_same_xattrs(struct dfs_fs *old, struct dfs_fs *new, uint64_t ino)
{
    static char names[2][DFS_XATTR_MAX], values[2][DFS_XATTR_MAX];
    ssize_t len = dfs_xattr_list(names[0], DFS_XATTR_MAX, old, ino, true);
    assert_true(len >= 0);
    assert_int_equal(dfs_xattr_list(names[1], DFS_XATTR_MAX, new, ino, true), len);
    assert_ok(memcmp(names[0], names[1], len));
    for (const char *name = names[0]; name < names[0] + len; name += strlen(name) + 1) {
        ssize_t value_len = dfs_xattr_get(values[0], DFS_XATTR_MAX, old, ino, name);
        assert_true(value_len >= 0);
        assert_int_equal(dfs_xattr_get(values[1], DFS_XATTR_MAX, new, ino, name), value_len);
        assert_ok(memcmp(values[0], values[1], value_len));
    }
}

/* Gives the size if there is no more data. */
static uint64_t seek(struct dfs_fs *fs, const struct dfs_inode *inode, uint64_t off, int whence)
{
    int err = dfs_file_seek(fs, inode->ino, &off, whence);
    assert_true(err == 0 || err == -ENXIO);
    return err ? inode->size : off;
}

/* Goes by the data of one volume, so that a huge hole costs nothing. The other must have the same bytes
 * there, and data of its own within a chunk's length of it. */
static void assert_data_is_in(struct dfs_fs *fs, const struct dfs_inode *inode, struct dfs_fs *other,
                              const struct dfs_inode *other_inode)
{
    static uint8_t bytes[2][DFS_WINDOW];
    uint64_t unit = dfs_max(inode->chunk_size, other_inode->chunk_size);
    for (uint64_t off = 0; (off = seek(fs, inode, off, SEEK_DATA)) < inode->size;) {
        uint64_t end = seek(fs, inode, off, SEEK_HOLE);
        for (uint64_t at = off - off % unit; at < end; at += unit)
            assert_true(seek(other, other_inode, at, SEEK_DATA) < dfs_min(at + unit, inode->size));
        for (size_t len; off < end; off += len) {
            len = dfs_min(end - off, DFS_WINDOW);
            assert_int_equal(dfs_file_read(bytes[0], len, fs, inode->ino, off), len);
            assert_int_equal(dfs_file_read(bytes[1], len, other, inode->ino, off), len);
            assert_ok(memcmp(bytes[0], bytes[1], len));
        }
    }
}

struct listed {
    char name[DFS_NAME_MAX + 1];
    uint64_t ino, next;
};

static enum dfs_listed add_name(void *names, const char *name, const struct dfs_inode *inode, uint64_t next)
{
    struct listed listed = {.ino = inode->ino, .next = next};
    snprintf(listed.name, sizeof listed.name, "%s", name);
    assert_ok(dfs_array_push(names, &listed));
    return DFS_LIST_ON;
}

static void assert_same_inode(struct dfs_fs *old, struct dfs_fs *new, uint64_t ino);

static void assert_same_entries(struct dfs_fs *old, struct dfs_fs *new, uint64_t ino)
{
    struct dfs_array names[2] = {0};
    assert_ok(dfs_dir_list(old, ino, 0, add_name, &names[0]));
    assert_ok(dfs_dir_list(new, ino, 0, add_name, &names[1]));
    assert_int_equal(names[0].count, names[1].count);
    assert_memory_equal(names[0].items, names[1].items, names[0].count * sizeof(struct listed));
    for (size_t i = 2; i < names[0].count; i++)
        assert_same_inode(old, new, ((struct listed *)names[0].items)[i].ino);
    free(names[0].items);
    free(names[1].items);
}

static void assert_same_inode(struct dfs_fs *old, struct dfs_fs *new, uint64_t ino)
{
    struct dfs_inode was, is;
    assert_ok(dfs_inode_get(&was, old, ino));
    assert_ok(dfs_inode_get(&is, new, ino));
    assert_int_equal(was.mode, is.mode);
    assert_int_equal(was.nlink, is.nlink);
    assert_int_equal(was.uid, is.uid);
    assert_int_equal(was.gid, is.gid);
    assert_int_equal(was.rdev, is.rdev);
    assert_int_equal(was.size, is.size);
    assert_same_time(was.atime, is.atime);
    assert_same_time(was.mtime, is.mtime);
    assert_same_time(was.ctime, is.ctime);
    assert_same_xattrs(old, new, ino);
    if (S_ISDIR(was.mode)) {
        assert_same_entries(old, new, ino);
    } else if (S_ISLNK(was.mode)) {
        static char targets[2][DFS_TARGET_MAX + 1];
        assert_true(dfs_inode_readlink(targets[0], old, ino) >= 0);
        assert_true(dfs_inode_readlink(targets[1], new, ino) >= 0);
        assert_string_equal(targets[0], targets[1]);
    } else if (S_ISREG(was.mode)) {
        assert_int_equal(is.chunk_size, new->identity->chunk_size);
        assert_memory_not_equal(&was.nonce, &is.nonce, sizeof is.nonce);
        assert_true(is.chunk_size > was.chunk_size || is.stored == was.stored);
        assert_data_is_in(old, &was, new, &is);
        if (is.chunk_size != was.chunk_size)
            assert_data_is_in(new, &is, old, &was);
    }
}

void assert_same_volumes(struct dfs_volume *old, struct dfs_volume *new)
{
    assert_same_inode(dfs_volume_fs(old), dfs_volume_fs(new), DFS_ROOT_INO);
    struct dfs_array lists[2] = {0};
    assert_ok(dfs_snapshot_list(&lists[0], old));
    assert_ok(dfs_snapshot_list(&lists[1], new));
    assert_int_equal(lists[0].count, lists[1].count);
    const struct dfs_snapshot *was = lists[0].items, *is = lists[1].items;
    for (size_t i = 0; i < lists[0].count; i++) {
        assert_string_equal(was[i].name, is[i].name);
        assert_same_time(was[i].time, is[i].time);
        struct dfs_volume *views[2];
        assert_ok(dfs_snapshot_open(&views[0], old, was[i].id, NULL));
        assert_ok(dfs_snapshot_open(&views[1], new, is[i].id, NULL));
        assert_same_inode(dfs_volume_fs(views[0]), dfs_volume_fs(views[1]), DFS_ROOT_INO);
        dfs_snapshot_close(views[0]);
        dfs_snapshot_close(views[1]);
    }
    free(lists[0].items);
    free(lists[1].items);
}
