/* Random operations give the same answers, and leave the same tree, as in a plain directory. */
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/falloc.h>
#include <unistd.h>

#include "tests/core/rig.h"

enum { SEEDS = 6, STEPS = 4000, MAX_SIZE = 200000, PATH_LEN = 16, SNAPSHOTS = 4 };

struct model {
    struct rig rig;
    int dir;
    uint64_t dice;
    unsigned successes;
    bool with_snapshots;
    uint64_t trees[SNAPSHOTS]; /* What each snapshot must hold, or 0 if there is none of that name. */
};

static uint64_t pick(struct model *model, uint64_t limit)
{
    return rig_roll(&model->dice) % limit;
}

/* Few names, so that they collide. Symlinks are only ever called "l", which no path passes through. */
static void pick_path(char path[static PATH_LEN], struct model *model)
{
    for (unsigned depth = pick(model, 5) / 2; depth; depth--) {
        *path++ = 'a' + pick(model, 2);
        *path++ = '/';
    }
    *path++ = 'a' + pick(model, 5);
    *path = '\0';
}

static uint64_t pick_offset(struct model *model)
{
    uint64_t off = pick(model, MAX_SIZE >> pick(model, 6));
    return pick(model, 2) ? off : off - off % model->rig.identity.chunk_size + pick(model, 2);
}

static int outcome(long status)
{
    return status < 0 ? -errno : 0;
}

/* Some filesystems cannot punch holes, so the plain side writes zeros. */
static void zero_plainly(int fd, uint64_t off, uint64_t len, bool keep_size)
{
    static const uint8_t zeros[2 * MAX_SIZE];
    uint64_t size = lseek(fd, 0, SEEK_END);
    len = keep_size ? dfs_min(len, size - dfs_min(size, off)) : len;
    assert_int_equal(pwrite(fd, zeros, len, off), len);
}

/* The plain side may have holes elsewhere, so it only has to agree that ours hold zeros. */
static void check_holes(struct model *model, uint64_t ino, int fd, uint64_t off)
{
    static const uint8_t zeros[3 * MAX_SIZE];
    static uint8_t plain[3 * MAX_SIZE];
    struct dfs_fs *fs = model->rig.fs;
    struct dfs_inode before, after;
    if (pick(model, 8))
        return;
    assert_ok(dfs_inode_get(&before, fs, ino));
    uint64_t hole = off, data;
    assert_int_equal(dfs_file_seek(fs, ino, &hole, SEEK_HOLE), off < before.size ? 0 : -ENXIO);
    /* Seeking drains the write buffer, which must not change the count of blocks. */
    assert_ok(dfs_inode_get(&after, fs, ino));
    assert_int_equal(after.stored + after.promised, before.stored + before.promised);
    if ((data = hole) >= before.size)
        return;
    if (dfs_file_seek(fs, ino, &data, SEEK_DATA) == -ENXIO)
        data = before.size;
    assert_in_range(data, hole + 1, before.size);
    assert_int_equal(pread(fd, plain, data - hole, hole), data - hole);
    assert_ok(memcmp(plain, zeros, data - hole));
}

static void change_contents(struct model *model, const char *path)
{
    struct rig *rig = &model->rig;
    struct dfs_inode inode;
    int fd = openat(model->dir, path, O_RDWR), wanted = outcome(fd), got = rig_find(&inode, rig, path);
    assert_int_equal(got ? got : S_ISDIR(inode.mode) ? -EISDIR : 0, wanted);
    if (wanted)
        return;
    uint64_t off = pick_offset(model), len = 1 + pick_offset(model), choice = pick(model, 8);
    uint8_t *bytes = rig_bytes(len, off), *plain = rig_bytes(len, 0);
    if (choice < 3) {
        assert_int_equal(pwrite(fd, bytes, len, off), len);
        assert_ok(dfs_file_write(rig->fs, inode.ino, bytes, len, off));
    } else if (choice == 3) {
        assert_ok(ftruncate(fd, off));
        assert_ok(dfs_file_truncate(rig->fs, inode.ino, off));
    } else if (choice < 6) {
        zero_plainly(fd, off, len, choice == 4);
        int mode = choice == 4 ? FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE : FALLOC_FL_ZERO_RANGE;
        assert_ok(dfs_file_allocate(rig->fs, inode.ino, mode, off, len));
    } else {
        ssize_t count = pread(fd, plain, len, off);
        assert_int_equal(dfs_file_read(bytes, len, rig->fs, inode.ino, off), count);
        assert_ok(memcmp(bytes, plain, count));
    }
    check_holes(model, inode.ino, fd, off);
    model->successes++;
    free(bytes);
    free(plain);
    close(fd);
}

static int change_mode(struct rig *rig, const char *path, uint32_t mode)
{
    struct dfs_inode inode;
    int err = rig_find(&inode, rig, path);
    inode.mode = mode;
    return err ? err : dfs_inode_set(&inode, rig->fs, inode.ino, DFS_SET_MODE);
}

static void change_names(struct model *model, char *path)
{
    struct rig *rig = &model->rig;
    char other[PATH_LEN];
    pick_path(other, model);
    uint64_t ino, choice = pick(model, 12);
    uint32_t mode = 0700 | pick(model, 0100);
    int dir = model->dir, got, wanted;
    if (choice < 3) {
        int fd = openat(dir, path, O_CREAT | O_EXCL | O_WRONLY, mode);
        wanted = outcome(fd < 0 ? fd : close(fd));
        got = rig_try_make(&ino, rig, path, &(struct dfs_new_inode){.mode = S_IFREG | mode});
    } else if (choice < 5) {
        wanted = outcome(mkdirat(dir, path, mode));
        got = rig_try_make(&ino, rig, path, &(struct dfs_new_inode){.mode = S_IFDIR | mode});
    } else if (choice == 5) {
        path[strlen(path) - 1] = 'l';
        wanted = outcome(symlinkat(other, dir, path));
        got = rig_try_make(&ino, rig, path, &(struct dfs_new_inode){.mode = S_IFLNK, .target = other});
        if (wanted == -EEXIST)
            assert_int_equal(rig_unlink(rig, path), outcome(unlinkat(dir, path, 0)));
    } else if (choice == 6) {
        wanted = outcome(linkat(dir, path, dir, other, 0));
        got = rig_link(rig, path, other);
    } else if (choice == 7) {
        bool is_dir = pick(model, 3) == 0;
        wanted = outcome(unlinkat(dir, path, is_dir ? AT_REMOVEDIR : 0));
        got = is_dir ? rig_rmdir(rig, path) : rig_unlink(rig, path);
    } else if (choice == 8) {
        wanted = outcome(fchmodat(dir, path, mode, 0));
        got = change_mode(rig, path, mode);
    } else {
        unsigned flags = (const unsigned[]){0, RENAME_NOREPLACE, RENAME_EXCHANGE}[choice - 9];
        wanted = outcome(renameat2(dir, path, dir, other, flags));
        got = rig_rename(rig, path, other, flags);
        /* POSIX allows either, and XFS gives the former. */
        wanted = wanted == -EEXIST && !flags ? -ENOTEMPTY : wanted;
    }
    if (got != wanted)
        fail_msg("choice %d on %s and %s gives %d, not %d", (int)choice, path, other, got, wanted);
    model->successes += !got;
}

static void compare_leaf(struct rig *rig, int dir, const struct rig_entry *entry, const struct stat *st)
{
    static char plain[3 * MAX_SIZE];
    char target[DFS_TARGET_MAX + 1];
    assert_int_equal(entry->inode.size, st->st_size);
    assert_int_equal(entry->inode.nlink, st->st_nlink);
    if (S_ISLNK(st->st_mode)) {
        assert_int_equal(readlinkat(dir, entry->name, plain, sizeof plain), st->st_size);
        assert_ok(dfs_inode_readlink(target, rig->fs, entry->inode.ino));
        assert_memory_equal(target, plain, st->st_size);
        return;
    }
    int fd = openat(dir, entry->name, O_RDONLY);
    assert_int_equal(read(fd, plain, sizeof plain), st->st_size);
    assert_contents(rig, entry->inode.ino, plain, st->st_size);
    close(fd);
}

static void compare_dir(struct rig *rig, const struct dfs_inode *inode, int parent, const char *name)
{
    int dir = openat(parent, name, O_RDONLY | O_DIRECTORY);
    struct dfs_array entries = {0};
    assert_ok(rig_list(&entries, rig, inode->ino));
    unsigned subdirs = 0;
    for (size_t i = 0; i < entries.count; i++) {
        const struct rig_entry *entry = (struct rig_entry *)entries.items + i;
        struct stat st;
        assert_ok(fstatat(dir, entry->name, &st, AT_SYMLINK_NOFOLLOW));
        assert_int_equal(entry->inode.mode, st.st_mode);
        if (S_ISDIR(st.st_mode)) {
            assert_int_equal(entry->inode.parent, inode->ino);
            compare_dir(rig, &entry->inode, dir, entry->name);
            subdirs++;
        } else {
            compare_leaf(rig, dir, entry, &st);
        }
    }
    assert_int_equal(inode->nlink, 2 + subdirs);
    size_t count = 0;
    DIR *listing = fdopendir(dir);
    while (listing && readdir(listing))
        count++;
    assert_int_equal(entries.count + 2, count);
    if (listing)
        closedir(listing);
    free(entries.items);
}

/* The plain directory cannot follow a rollback, so a second one undoes it. */
static void roll_back_and_forth(struct model *model, const char *name, uint64_t tree)
{
    struct rig *rig = &model->rig;
    assert_ok(dfs_snapshot_rollback(NULL, rig->volume, name, "present", NULL));
    rig_remount(rig);
    assert_int_equal(rig_digest(rig), tree);
    assert_ok(dfs_snapshot_rollback(NULL, rig->volume, "present", "past", NULL));
    rig_remount(rig);
    rig_delete_snapshot(rig, "present");
    rig_delete_snapshot(rig, "past");
}

static void change_snapshots(struct model *model)
{
    struct rig *rig = &model->rig;
    size_t slot = pick(model, SNAPSHOTS);
    const char name[] = {(char)('0' + slot), 0};
    uint64_t *tree = &model->trees[slot];
    if (!*tree) {
        struct rig view;
        rig_snapshot(rig, name);
        assert_ok(rig_try_view(&view, rig, name));
        struct dfs_inode root = rig_stat(&view, "");
        compare_dir(&view, &root, model->dir, ".");
        *tree = rig_digest(&view);
        dfs_snapshot_close(view.volume);
        return;
    }
    assert_int_equal(rig_snapshot_digest(rig, name), *tree);
    if (pick(model, 3) == 0) {
        roll_back_and_forth(model, name, *tree);
    } else {
        rig_delete_snapshot(rig, name);
        *tree = 0;
    }
}

static void do_upkeep(struct model *model)
{
    struct rig *rig = &model->rig;
    uint64_t choice = pick(model, 10);
    if (model->with_snapshots && pick(model, 3) == 0)
        change_snapshots(model);
    if (choice <= DFS_TIDY_URGENT) {
        assert_true(dfs_upkeep_tidy(&rig->upkeep, choice) >= 0);
    } else if (choice < 8) {
        rig_sync(rig);
    } else {
        rig_sync(rig);
        if (choice == 8)
            rig_close(rig);
        else
            rig_cut_power(rig, model->dice);
        rig_open(rig);
        struct dfs_inode root = rig_stat(rig, "");
        compare_dir(rig, &root, model->dir, ".");
    }
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *place)
{
    (void)st, (void)type, (void)place;
    return remove(path);
}

static void random_operations_match_a_plain_directory(void **state)
{
    (void)state;
    umask(0);
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        char folder[] = "/tmp/dynafs-test-XXXXXX", path[PATH_LEN];
        assert_non_null(mkdtemp(folder));
        struct model model = {
            .dir = open(folder, O_RDONLY | O_DIRECTORY), .dice = seed, .with_snapshots = seed >= SEEDS / 2};
        rig_format(&model.rig, dfs_cipher_at(seed), DFS_MIN_CHUNK_SIZE << seed % 3 * 2);
        model.rig.options.sizes.ballast_piece = seed % 2 ? 16 * KIB : 512 * KIB;
        rig_open(&model.rig);
        for (unsigned step = 0; step < STEPS; step++) {
            uint64_t choice = pick(&model, 20);
            pick_path(path, &model);
            if (choice == 0)
                do_upkeep(&model);
            else if (choice < 8)
                change_names(&model, path);
            else
                change_contents(&model, path);
        }
        struct dfs_inode root = rig_stat(&model.rig, "");
        compare_dir(&model.rig, &root, model.dir, ".");
        assert_true(model.successes > STEPS / 5);
        rig_close(&model.rig);
        assert_clean(&model.rig);
        rig_free(&model.rig);
        close(model.dir);
        assert_ok(nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_operations_match_a_plain_directory)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
