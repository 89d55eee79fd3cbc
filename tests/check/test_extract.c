/* Copying a volume's tree out without a mount. */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "fs/tree/acl.h"
#include "tests/check/folder.h"

static struct stat stat_of(const char *path)
{
    struct stat st = {0};
    if (lstat(path, &st))
        fail_msg("%s: %s", path, strerror(errno));
    return st;
}

/* `path` is the one in the volume. */
static void assert_copied(const char *path, size_t len, uint64_t seed)
{
    char place[512];
    snprintf(place, sizeof place, "out/%s", path);
    uint8_t *expected = bytes_less_losses(path, len, seed), *bytes = rig_bytes(len + 1, 0);
    int fd = open(place, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    assert_true(fd >= 0);
    assert_int_equal(read(fd, bytes, len + 1), len);
    assert_ok(memcmp(bytes, expected, len));
    close(fd);
    free(expected);
    free(bytes);
}

static void make_symlink(struct rig *rig, const char *path, const char *target)
{
    uint64_t ino;
    assert_ok(
        rig_try_make(&ino, rig, path, &(struct dfs_new_inode){.mode = S_IFLNK | 0777, .target = target}));
}

static void contents_links_and_attributes_are_copied(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    const struct dfs_inode wanted = {
        .mode = 04551, .uid = 12, .gid = 34, .atime = {1000, 1}, .mtime = {1234567890, 123456789}};
    const char *const paths[] = {"dir/big", "dir/sub", "link"};
    for (size_t i = 0; i < DFS_COUNT(paths); i++) {
        struct dfs_inode inode = wanted;
        unsigned which =
            DFS_SET_UID | DFS_SET_GID | DFS_SET_ATIME | DFS_SET_MTIME | (i < 2 ? DFS_SET_MODE : 0);
        assert_ok(dfs_inode_set(&inode, rig->fs, rig_stat(rig, paths[i]).ino, which));
    }
    rig_close(rig);
    assert_ok(run_extract(rig, "out", 0));
    assert_int_equal(found.result.damage, 0);
    bool is_root = geteuid() == 0;
    assert_true(is_root || find(DFS_NOTE_NOT_KEPT, NULL));
    const char *const copies[] = {"out/dir/big", "out/dir/sub", "out/link"};
    for (size_t i = 0; i < DFS_COUNT(copies); i++) {
        struct stat st = stat_of(copies[i]);
        assert_int_equal(st.st_mode & ALLPERMS, i == 2 ? 0777 : is_root ? 04551 : 0551);
        assert_int_equal(st.st_uid, is_root ? wanted.uid : geteuid());
        assert_int_equal(st.st_gid, is_root ? wanted.gid : getegid());
        assert_memory_equal(&st.st_mtim, &wanted.mtime, sizeof st.st_mtim);
        assert_memory_equal(&st.st_atim, &wanted.atime, sizeof st.st_atim);
    }
    assert_ok(chmod("out/dir/sub", 0700));
    assert_copied("dir/big", BIG_LEN, BIG_SEED);
    assert_copied("twin", SMALL_LEN, SMALL_SEED);
    assert_int_equal(stat_of("out/twin").st_ino, stat_of("out/dir/sub/small").st_ino);
    assert_int_equal(stat_of("out/twin").st_nlink, 2);
    expect(0, "dir,link,twin,dir\n", "ls -A out | tr '\\n' ,; readlink out/link");
    char value[8] = "";
    if (getxattr("out/twin", "user.colour", value, sizeof value) < 0 && errno == ENOTSUP)
        assert_found(DFS_NOTE_NOT_KEPT, NULL);
    else
        assert_string_equal(value, "green");
}

static void special_files_are_copied_or_named(void **state)
{
    struct rig *rig = *state;
    const uint32_t types[] = {S_IFIFO, S_IFSOCK, S_IFCHR, S_IFBLK};
    const char *const copies[] = {"out/fifo", "out/socket", "out/char", "out/block"};
    const dev_t unassigned = makedev(60, 9);
    rig_open(rig);
    for (size_t i = 0; i < DFS_COUNT(types); i++) {
        uint64_t ino;
        struct dfs_new_inode what = {.mode = types[i] | 0640, .rdev = i < 2 ? 0 : unassigned};
        assert_ok(rig_try_make(&ino, rig, copies[i] + 4, &what));
    }
    assert_ok(rig_link(rig, "fifo", "dir/fifo"));
    assert_ok(rig_link(rig, "link", "dir/link"));
    rig_close(rig);
    assert_ok(run_extract(rig, "out", 0));
    bool may_make_devices = mknod("probe", S_IFCHR, unassigned) == 0;
    for (size_t i = 0; i < DFS_COUNT(types); i++) {
        if (i >= 2 && !may_make_devices) {
            assert_found(DFS_NOT_EXTRACTED, copies[i] + 3);
            continue;
        }
        assert_int_equal(stat_of(copies[i]).st_mode, types[i] | 0640);
        assert_int_equal(stat_of(copies[i]).st_rdev, i < 2 ? 0 : unassigned);
    }
    assert_int_equal(stat_of("out/dir/fifo").st_ino, stat_of("out/fifo").st_ino);
    assert_int_equal(stat_of("out/dir/link").st_ino, stat_of("out/link").st_ino);
}

static void holes_stay_holes(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    struct dfs_inode inode = {.size = 1024 * DFS_MIB};
    uint64_t ino = rig_make(rig, "sparse", S_IFREG | 0600);
    assert_ok(rig_write(rig, ino, 10, 500 * DFS_MIB + 3, 1));
    assert_ok(dfs_inode_set(&inode, rig->fs, ino, DFS_SET_SIZE));
    rig_close(rig);
    assert_ok(run_extract(rig, "out", 0));
    assert_int_equal(stat_of("out/sparse").st_size, 1024 * DFS_MIB);
    assert_in_range(stat_of("out/sparse").st_blocks, 0, 8192);
    uint8_t expected[20] = {0}, bytes[20];
    rig_fill(expected + 3, 10, 1);
    int fd = open("out/sparse", O_RDONLY | O_CLOEXEC);
    assert_int_equal(pread(fd, bytes, sizeof bytes, 500 * DFS_MIB), sizeof bytes);
    assert_memory_equal(bytes, expected, sizeof bytes);
    close(fd);
}

static void a_damaged_volume_gives_all_that_is_readable(void **state)
{
    struct rig *rig = *state;
    spoil_chunk(rig, "dir/big", 3);
    spoil_chunk(rig, "dir/big", 4);
    struct dfs_map_item entries = page_of(rig, "entry");
    lose_page(rig->sim, &entries);
    sim_delete(rig->sim, "head");
    sim_delete(rig->sim, "head.bak");
    assert_ok(run_extract(rig, "out", 0));
    assert_int_equal(found.result.counts[DFS_LOST_BYTES], 1);
    assert_lost("/dir/big", 3 * CHUNK, 2 * CHUNK);
    assert_copied("dir/big", BIG_LEN, BIG_SEED);
    assert_copied("dir/sub/small", SMALL_LEN, SMALL_SEED);
}

static void either_line_of_a_fork_can_be_copied(void **state)
{
    struct fork fork = make_fork(*state);
    assert_ok(run_extract(*state, "a", fork.lines[0]));
    assert_ok(run_extract(*state, "b", fork.lines[1]));
    expect(0, "a/here b/there\n", "echo ?/*here");
}

static void any_name_and_any_depth_are_copied(void **state)
{
    struct rig *rig = *state;
    char longest[DFS_NAME_MAX + 1] = "";
    memset(longest, 'n', DFS_NAME_MAX);
    const char *const names[] = {"...", "-rf", "a\nb", "\xff\xfe", "..\\up", " ", "%s%n", longest};
    rig_open(rig);
    for (size_t i = 0; i < DFS_COUNT(names); i++)
        rig_put(rig, names[i], 10, i);
    struct dfs_inode dir = rig_stat(rig, "dir");
    for (unsigned depth = 0; depth < 40; depth++)
        assert_ok(
            dfs_dir_create(&dir, rig->fs, dir.ino, longest, &(struct dfs_new_inode){.mode = S_IFDIR | 0700}));
    rig_close(rig);
    assert_ok(run_extract(rig, "out", 0));
    assert_int_equal(found.result.damage, 0);
    for (size_t i = 0; i < DFS_COUNT(names); i++)
        assert_copied(names[i], 10, i);
    expect(0, "40\n", "find out/dir -name 'nnn*' -printf '\\n' | wc -l");
}

#define INO_OF_LINK "(SELECT ino FROM entry WHERE name = CAST('up' AS BLOB))"

/* Whoever has the key can write rows that no mount would. */
static void nothing_leads_outside_the_folder(void **state)
{
    struct rig *rig = *state;
    expect(0, "",
           "mkdir outside && echo mine >outside/file && chmod 640 outside/file && touch -d @5 outside/file "
           "outside");
    rig_open(rig);
    make_symlink(rig, "up", "../outside");
    make_symlink(rig, "at", "../outside/file");
    make_symlink(rig, "nowhere", "../outside/new");
    assert_ok(rig_link(rig, "at", "at2"));
    assert_ok(dfs_xattr_set(rig->fs, rig_stat(rig, "at").ino, "trusted.mark", "x", 1, 0));
    const char *const names[] = {"a", "b", "c", "d", "e"};
    for (size_t i = 0; i < DFS_COUNT(names); i++)
        rig_put(rig, names[i], 10, i);
    rig_close(rig);
    run_sql(rig, "UPDATE entry SET name = CAST('../outside/a' AS BLOB) WHERE name = x'61';"
                 "UPDATE entry SET name = CAST('up/b' AS BLOB) WHERE name = x'62';"
                 "UPDATE entry SET name = CAST('nowhere' AS BLOB) || x'00' WHERE name = x'63';"
                 "UPDATE entry SET parent = " INO_OF_LINK " WHERE name = x'64';"
                 "UPDATE entry SET name = CAST('..' AS BLOB) WHERE name = CAST('sub' AS BLOB);"
                 "UPDATE entry SET name = 'at' WHERE name = x'65'");
    assert_ok(run_extract(rig, "out", 0));
    assert_true(found.result.damage > 0);
    expect(0, "out outside outside/file\n5 5 640 1 mine\n",
           "echo * outside/*; echo $(stat -c %Y outside) $(stat -c '%Y %a %h' outside/file) $(cat "
           "outside/file)");
    assert_true(getxattr("outside/file", "trusted.mark", NULL, 0) < 0);
    assert_true(S_ISLNK(stat_of("out/at2").st_mode));
}

static void the_copies_inherit_no_acl_from_the_target(void **state)
{
    /* user::rwx, user:77:rwx, group::---, mask::rwx, other::--- */
    static const uint32_t fields[] = {2, 0x70001, ~0U, 0x70002, 77, 4, ~0U, 0x70010, ~0U, 0x20, ~0U};
    uint8_t acl[sizeof fields];
    for (size_t i = 0; i < DFS_COUNT(fields); i++)
        dfs_store32(acl + 4 * i, fields[i]);
    if (setxattr(".", DFS_ACL_DEFAULT, acl, sizeof acl, 0))
        assert_int_equal(errno, ENOTSUP);
    assert_ok(run_extract(*state, "out", 0));
    assert_true(getxattr("out", DFS_ACL_ACCESS, NULL, 0) < 0);
    assert_true(getxattr("out/twin", DFS_ACL_ACCESS, NULL, 0) < 0);
    assert_true(getxattr("out/dir", DFS_ACL_DEFAULT, NULL, 0) < 0);
}

static void a_file_that_the_target_refuses_is_named_and_the_rest_is_copied(void **state)
{
    struct rlimit usual;
    assert_ok(getrlimit(RLIMIT_FSIZE, &usual));
    signal(SIGXFSZ, SIG_IGN);
    assert_ok(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100 * KIB, usual.rlim_max}));
    int err = run_extract(*state, "out", 0);
    assert_ok(setrlimit(RLIMIT_FSIZE, &usual));
    assert_ok(err);
    assert_found(DFS_NOT_EXTRACTED, "/dir/big");
    assert_copied("dir/sub/small", SMALL_LEN, SMALL_SEED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(contents_links_and_attributes_are_copied),
        folder_test(special_files_are_copied_or_named),
        folder_test(holes_stay_holes),
        folder_test(a_damaged_volume_gives_all_that_is_readable),
        folder_test(either_line_of_a_fork_can_be_copied),
        folder_test(any_name_and_any_depth_are_copied),
        folder_test(nothing_leads_outside_the_folder),
        folder_test(the_copies_inherit_no_acl_from_the_target),
        folder_test(a_file_that_the_target_refuses_is_named_and_the_rest_is_copied),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
