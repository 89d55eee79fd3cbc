/* The steps pick their paths from a small set, so many are refused for ordinary reasons. That does no harm.
 */
#include <linux/falloc.h>
#include <sys/sysmacros.h>

#include "fs/tree/acl.h"
#include "tests/rotate/rotor.h"

struct history {
    struct rig *rig;
    uint64_t state;
    unsigned names; /* Of snapshots so far. */
};

struct word {
    char text[128];
};

static uint64_t below(struct history *history, uint64_t limit)
{
    return rig_roll(&history->state) % limit;
}

static struct word pick_path(struct history *history)
{
    static const char *const folders[] = {"", "", "d0/", "d1/", "d0/d1/"};
    struct word path;
    const char *folder = folders[below(history, DFS_COUNT(folders))];
    snprintf(path.text, sizeof path.text, "%sf%u", folder, (unsigned)below(history, 4));
    return path;
}

static struct word pick_folder(struct history *history)
{
    static const struct word folders[] = {{"d0"}, {"d1"}, {"d0/d1"}, {"d1/d1"}};
    return folders[below(history, DFS_COUNT(folders))];
}

/* Falls back on the root. */
static struct dfs_inode pick_inode(struct history *history)
{
    struct dfs_inode inode;
    struct word path = below(history, 5) ? pick_path(history) : pick_folder(history);
    if (rig_find(&inode, history->rig, path.text))
        assert_ok(dfs_inode_get(&inode, history->rig->fs, DFS_ROOT_INO));
    return inode;
}

/* Mostly near the start, and at times across a window's end or far out. */
static uint64_t pick_offset(struct history *history)
{
    static const uint64_t starts[] = {0, 0, 0, 0, DFS_WINDOW - 20 * KIB, UINT64_C(1) << 45};
    uint64_t start = starts[below(history, DFS_COUNT(starts))];
    return start + (below(history, 2) ? below(history, 40 * KIB) : below(history, 10) * 4 * KIB);
}

static void change_contents(struct history *history)
{
    struct rig *rig = history->rig;
    struct dfs_inode inode;
    struct word path = pick_path(history);
    uint64_t ino, off = pick_offset(history), len = 1 + below(history, 40 * KIB), kind = below(history, 6);
    rig_try_make(&ino, rig, path.text, &(struct dfs_new_inode){.mode = S_IFREG | 0644});
    if (rig_find(&inode, rig, path.text) || !S_ISREG(inode.mode))
        return;
    if (kind == 0)
        assert_ok(dfs_file_truncate(rig->fs, inode.ino, off));
    else if (kind == 1)
        assert_ok(
            dfs_file_allocate(rig->fs, inode.ino, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, off, len));
    else
        assert_ok(rig_write(rig, inode.ino, len, off, history->state));
}

static void make_special(struct history *history)
{
    static const uint32_t types[] = {S_IFLNK, S_IFLNK, S_IFCHR, S_IFBLK, S_IFIFO, S_IFSOCK};
    struct word target = pick_path(history);
    struct dfs_new_inode what = {.mode = types[below(history, DFS_COUNT(types))] | 0640,
                                 .target = target.text};
    what.rdev = makedev(8, (unsigned)below(history, 99));
    rig_try_make(&(uint64_t){0}, history->rig, pick_path(history).text, &what);
}

static void change_attributes(struct history *history)
{
    struct dfs_inode inode = pick_inode(history);
    inode.mode = (inode.mode & S_IFMT) | below(history, 010000);
    inode.uid = below(history, UINT32_MAX);
    inode.gid = below(history, UINT32_MAX);
    inode.atime.tv_sec = (time_t)below(history, UINT32_MAX) - INT32_MAX;
    inode.mtime.tv_nsec = (long)below(history, 1000000000);
    /* With the old ctime, only the rows themselves show what has changed. */
    unsigned which = DFS_SET_UID | DFS_SET_GID | DFS_SET_ATIME | DFS_SET_MTIME | DFS_SET_CTIME;
    which |= S_ISLNK(inode.mode) ? 0 : DFS_SET_MODE;
    assert_ok(dfs_inode_set(&inode, history->rig->fs, inode.ino, which & (unsigned)below(history, 128)));
}

static void change_xattr(struct history *history)
{
    static const char *const names[] = {"user.a", "trusted.b", "security.selinux"};
    static const size_t lens[] = {0, 9, 3000, 9000};
    /* user::rw-, user:7:r--, group::r--, mask::r--, other::--- */
    static const uint8_t acl[] = {2, 0, 0,   0,   1,   0,   6,  0, 255, 255, 255, 255, 2,   0,  4,
                                  0, 7, 0,   0,   0,   4,   0,  4, 0,   255, 255, 255, 255, 16, 0,
                                  4, 0, 255, 255, 255, 255, 32, 0, 0,   0,   255, 255, 255, 255};
    struct dfs_fs *fs = history->rig->fs;
    struct dfs_inode inode = pick_inode(history);
    const char *name = names[below(history, DFS_COUNT(names))];
    size_t len = lens[below(history, DFS_COUNT(lens))];
    uint8_t *value = rig_bytes(len + 1, history->state);
    uint64_t kind = below(history, 5);
    if (kind == 0)
        dfs_xattr_remove(fs, inode.ino, name);
    else if (kind == 1 && !S_ISLNK(inode.mode))
        assert_ok(dfs_xattr_set(fs, inode.ino, S_ISDIR(inode.mode) ? DFS_ACL_DEFAULT : DFS_ACL_ACCESS, acl,
                                sizeof acl, 0));
    else
        assert_ok(dfs_xattr_set(fs, inode.ino, name, value, len, 0));
    free(value);
}

static struct word name_of(unsigned number)
{
    struct word name;
    snprintf(name.text, sizeof name.text, "snapshot %u", number);
    return name;
}

/* The snapshot holds a file without a name, which may get one afterwards. */
static void snapshot_with_orphan(struct history *history)
{
    struct rig *rig = history->rig;
    struct dfs_inode inode, linked;
    assert_ok(dfs_dir_create(&inode, rig->fs, DFS_ROOT_INO, NULL, &(struct dfs_new_inode){.mode = S_IFREG}));
    assert_ok(rig_write(rig, inode.ino, 9 * KIB, 0, history->state));
    assert_ok(dfs_xattr_set(rig->fs, inode.ino, "user.a", "kept", 4, 0));
    rig_snapshot(rig, name_of(history->names++).text);
    bool named = dfs_dir_link(&linked, rig->fs, inode.ino, DFS_ROOT_INO, "f0") == 0;
    assert_ok(dfs_inode_forget(rig->fs, inode.ino, 1 + named));
}

void roll_back(struct rig *rig, const char *name, const char *saved_name)
{
    assert_ok(dfs_snapshot_rollback(NULL, rig->volume, name, saved_name, &rig->error));
    rig_remount(rig);
}

static void change_snapshots(struct history *history)
{
    struct rig *rig = history->rig;
    struct word earlier = name_of(below(history, history->names + 1));
    bool exists = dfs_snapshot_find(&(struct dfs_snapshot){0}, rig->volume, earlier.text, NULL) == 0;
    uint64_t kind = below(history, 8);
    if (kind < 2 && exists)
        roll_back(rig, earlier.text, name_of(history->names++).text);
    else if (kind == 2 && exists)
        rig_delete_snapshot(rig, earlier.text);
    else if (kind == 3)
        snapshot_with_orphan(history);
    else if (kind == 4)
        rig_settle(rig, DFS_TIDY_IDLE);
    else
        rig_snapshot(rig, name_of(history->names++).text);
}

static void change_names(struct history *history)
{
    struct rig *rig = history->rig;
    uint64_t kind = below(history, 8);
    struct word from = kind < 4 ? pick_path(history) : pick_folder(history);
    struct word to = kind < 4 ? pick_path(history) : pick_folder(history);
    struct dfs_inode inode;
    if (rig_find(&inode, rig, from.text))
        rig_try_make(&inode.ino, rig, pick_folder(history).text,
                     &(struct dfs_new_inode){.mode = S_IFDIR | 0755});
    else if (kind == 0)
        assert_ok(rig_unlink(rig, from.text));
    else if (kind == 1)
        rig_link(rig, from.text, to.text);
    else if (kind == 4)
        rig_rmdir(rig, from.text);
    else
        rig_rename(rig, from.text, to.text, kind % 2 ? RENAME_EXCHANGE : 0);
}

void make_history(struct rig *rig, uint64_t seed, unsigned steps)
{
    static void (*const kinds[])(struct history * history) = {
        change_contents, change_contents, change_contents,   change_contents,
        change_contents, change_names,    change_names,      change_names,
        change_xattr,    make_special,    change_attributes, change_snapshots};
    struct history history = {rig, seed, 0};
    while (steps--)
        kinds[below(&history, DFS_COUNT(kinds))](&history);
    rig_close(rig);
}
