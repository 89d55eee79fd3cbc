/* Names, inodes and attributes. */
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#include "fs/tree/acl.h"
#include "tests/core/rig.h"

#define DIR_MODE (S_IFDIR | 0755)
#define FILE_MODE (S_IFREG | 0644)

static void assert_time(struct timespec got, struct timespec wanted)
{
    assert_int_equal(got.tv_sec, wanted.tv_sec);
    assert_int_equal(got.tv_nsec, wanted.tv_nsec);
}

static void every_kind_of_inode_keeps_its_attributes(void **state)
{
    struct rig *rig = *state;
    const uint32_t types[] = {S_IFREG, S_IFDIR, S_IFLNK, S_IFCHR, S_IFBLK, S_IFIFO, S_IFSOCK};
    const struct dfs_inode times = {
        .atime = {-5000000000, 1}, .mtime = {99999999999, 999999999}, .ctime = {7, 8}};
    char target[DFS_TARGET_MAX + 1] = {0}, got[DFS_TARGET_MAX + 1];
    memset(target, 0xfe, DFS_TARGET_MAX);
    for (unsigned i = 0; i < DFS_COUNT(types); i++) {
        struct dfs_inode inode = times;
        struct dfs_new_inode what = {types[i] | 01776, 022, UINT32_MAX - 1, 70000, UINT64_MAX - i, target};
        uint64_t ino;
        assert_ok(rig_try_make(&ino, rig, (char[]){'a' + i, 0}, &what));
        assert_ok(dfs_inode_set(&inode, rig->fs, ino, DFS_SET_ATIME | DFS_SET_MTIME | DFS_SET_CTIME));
    }
    rig_remount(rig);
    for (unsigned i = 0; i < DFS_COUNT(types); i++) {
        struct dfs_inode inode = rig_stat(rig, (char[]){'a' + i, 0});
        assert_int_equal(inode.mode, types[i] | (S_ISLNK(types[i]) ? 01777 : 01754));
        assert_int_equal(inode.uid, UINT32_MAX - 1);
        assert_int_equal(inode.gid, 70000);
        assert_int_equal(inode.rdev, S_ISCHR(types[i]) || S_ISBLK(types[i]) ? UINT64_MAX - i : 0);
        assert_time(inode.atime, times.atime);
        assert_time(inode.mtime, times.mtime);
        assert_time(inode.ctime, times.ctime);
    }
    assert_ok(dfs_inode_readlink(got, rig->fs, rig_stat(rig, "c").ino));
    assert_string_equal(got, target);
}

static void names_are_bytes_of_limited_length(void **state)
{
    struct rig *rig = *state;
    char longest[DFS_NAME_MAX + 2] = {0};
    memset(longest, 'n', DFS_NAME_MAX);
    const char *const names[] = {"\xc3\xa9", "e\xcc\x81", "\xff\xfe", "A",  "a",
                                 "a ",       "1",         "01",       "\n", longest};
    for (size_t i = 0; i < DFS_COUNT(names); i++)
        rig_put(rig, names[i], 10, i);
    rig_remount(rig);
    for (size_t i = 0; i < DFS_COUNT(names); i++)
        assert_holds(rig, names[i], 10, i);
    longest[DFS_NAME_MAX] = 'n';
    assert_int_equal(rig_link(rig, "a", longest), -ENAMETOOLONG);
    assert_int_equal(rig_link(rig, "a", ".."), -EINVAL);
}

static void a_setgid_directory_passes_its_group_down(void **state)
{
    struct rig *rig = *state;
    uint64_t ino;
    assert_ok(rig_try_make(&ino, rig, "d", &(struct dfs_new_inode){.mode = DIR_MODE | S_ISGID, .gid = 42}));
    rig_make(rig, "d/sub", DIR_MODE);
    rig_make(rig, "d/sub/file", FILE_MODE);
    assert_int_equal(rig_stat(rig, "d/sub").mode, DIR_MODE | S_ISGID);
    assert_int_equal(rig_stat(rig, "d/sub/file").mode, FILE_MODE);
    assert_int_equal(rig_stat(rig, "d/sub/file").gid, 42);
}

static void a_rename_can_leave_a_whiteout(void **state)
{
    struct rig *rig = *state;
    rig_put(rig, "a", 10, 1);
    assert_int_equal(rig_rename(rig, "a", "b", RENAME_WHITEOUT | RENAME_EXCHANGE), -EINVAL);
    assert_ok(rig_rename(rig, "a", "b", RENAME_WHITEOUT));
    assert_int_equal(rig_stat(rig, "a").mode, S_IFCHR);
    assert_holds(rig, "b", 10, 1);
}

static void an_unlinked_file_lives_while_held_and_is_reaped_after_a_crash(void **state)
{
    struct rig *rig = *state;
    struct dfs_inode held, let_go, nameless;
    uint8_t *bytes = rig_bytes(9000, 1);
    rig_put(rig, "held", 9000, 1);
    rig_put(rig, "let go", 500, 2);
    assert_ok(dfs_dir_lookup(&held, rig->fs, DFS_ROOT_INO, "held"));
    assert_ok(dfs_dir_lookup(&let_go, rig->fs, DFS_ROOT_INO, "let go"));
    assert_ok(
        dfs_dir_create(&nameless, rig->fs, DFS_ROOT_INO, NULL, &(struct dfs_new_inode){.mode = FILE_MODE}));
    assert_ok(rig_write(rig, nameless.ino, 70, 0, 3));
    assert_ok(rig_unlink(rig, "held"));
    assert_ok(rig_unlink(rig, "let go"));
    assert_ok(dfs_inode_forget(rig->fs, let_go.ino, 1));
    rig_settle(rig, DFS_TIDY_URGENT);
    assert_contents(rig, held.ino, bytes, 9000);
    assert_int_equal(rig_status(rig).live_bytes, 9070);

    rig_cut_power(rig, SIM_LOSE_ALL);
    rig_open(rig);
    assert_int_equal(dfs_inode_get(&held, rig->fs, held.ino), -ENOENT);
    assert_int_equal(rig_status(rig).inodes, 1);
    assert_int_equal(rig_status(rig).live_bytes, 0);
    free(bytes);
}

static void a_nameless_file_can_be_given_a_name(void **state)
{
    struct rig *rig = *state;
    struct dfs_inode inode;
    assert_ok(
        dfs_dir_create(&inode, rig->fs, DFS_ROOT_INO, NULL, &(struct dfs_new_inode){.mode = FILE_MODE}));
    assert_ok(rig_write(rig, inode.ino, 70, 0, 3));
    rig_sync(rig);
    assert_ok(dfs_dir_link(&inode, rig->fs, inode.ino, DFS_ROOT_INO, "named"));
    rig_remount(rig);
    assert_holds(rig, "named", 70, 3);
}

static void inode_numbers_persist_and_never_recur(void **state)
{
    struct rig *rig = *state;
    uint64_t kept = rig_make(rig, "kept", FILE_MODE), highest = kept;
    rig_sync(rig);
    for (unsigned round = 0; round < 9; round++) {
        uint64_t ino = rig_make(rig, "passing", FILE_MODE);
        assert_true(ino > highest);
        highest = ino;
        assert_ok(rig_unlink(rig, "passing"));
        if (round % 3 == 0)
            rig_close(rig);
        else
            rig_cut_power(rig, SIM_LOSE_ALL);
        rig_open(rig);
    }
    assert_int_equal(rig_stat(rig, "kept").ino, kept);
}

struct page {
    unsigned numbers[7], count;
    uint64_t position;
};

static enum dfs_listed fill_page(void *context, const char *name, const struct dfs_inode *inode,
                                 uint64_t next)
{
    (void)inode;
    struct page *page = context;
    if (page->count == DFS_COUNT(page->numbers))
        return DFS_LIST_STOP;
    if (*name == 'f')
        page->numbers[page->count++] = strtoul(name + 1, NULL, 10);
    page->position = next;
    return DFS_LIST_ON;
}

static void a_listing_meets_each_entry_once_while_others_come_and_go(void **state)
{
    struct rig *rig = *state;
    enum { COUNT = 300 };
    unsigned seen[COUNT] = {0};
    char name[16], other[16];
    for (unsigned i = 0; i < COUNT; i++) {
        snprintf(name, sizeof name, "f%u", i);
        rig_make(rig, name, FILE_MODE);
    }
    struct page page = {0};
    do {
        page.count = 0;
        assert_ok(dfs_dir_list(rig->fs, DFS_ROOT_INO, page.position, fill_page, &page));
        for (unsigned i = 0; i < page.count; i++) {
            unsigned number = page.numbers[i];
            seen[number]++;
            snprintf(name, sizeof name, "f%u", number);
            snprintf(other, sizeof other, "f%u.x", number);
            assert_ok(number % 3 ? rig_unlink(rig, name) : rig_rename(rig, name, other, 0));
            if (number % 3 == 1)
                rig_make(rig, name, FILE_MODE);
        }
        if (page.count && page.numbers[0] % 5 == 0)
            rig_remount(rig);
    } while (page.count);
    for (unsigned i = 0; i < COUNT; i++)
        assert_int_equal(seen[i], 1);
}

static void extended_attributes_keep_their_rules_and_limits(void **state)
{
    struct rig *rig = *state;
    uint64_t ino = rig_make(rig, "file", FILE_MODE);
    uint8_t *value = rig_bytes(DFS_XATTR_MAX + 1, 1), got[DFS_XATTR_MAX];
    assert_int_equal(dfs_xattr_set(rig->fs, ino, "user.a", value, 1, XATTR_REPLACE), -ENODATA);
    assert_ok(dfs_xattr_set(rig->fs, ino, "user.a", value, DFS_XATTR_MAX, XATTR_CREATE));
    assert_int_equal(dfs_xattr_set(rig->fs, ino, "user.a", value, 1, XATTR_CREATE), -EEXIST);
    assert_int_equal(dfs_xattr_set(rig->fs, ino, "user.b", value, DFS_XATTR_MAX + 1, 0), -E2BIG);
    assert_int_equal(dfs_xattr_set(rig->fs, ino, "other.b", value, 1, 0), -EOPNOTSUPP);
    assert_ok(dfs_xattr_set(rig->fs, ino, "trusted.empty", NULL, 0, 0));
    rig_remount(rig);

    assert_int_equal(dfs_xattr_get(NULL, 0, rig->fs, ino, "user.a"), DFS_XATTR_MAX);
    assert_int_equal(dfs_xattr_get(got, 10, rig->fs, ino, "user.a"), -ERANGE);
    assert_int_equal(dfs_xattr_get(got, sizeof got, rig->fs, ino, "user.a"), DFS_XATTR_MAX);
    assert_memory_equal(got, value, DFS_XATTR_MAX);
    assert_int_equal(dfs_xattr_get(got, sizeof got, rig->fs, ino, "trusted.empty"), 0);
    assert_int_equal(dfs_xattr_list((char *)got, sizeof got, rig->fs, ino, true),
                     sizeof "trusted.empty\0user.a");
    assert_int_equal(dfs_xattr_list((char *)got, sizeof got, rig->fs, ino, false), sizeof "user.a");
    assert_string_equal((char *)got, "user.a");
    assert_ok(dfs_xattr_remove(rig->fs, ino, "user.a"));
    assert_int_equal(dfs_xattr_remove(rig->fs, ino, "user.a"), -ENODATA);
    free(value);
}

struct acl {
    uint8_t bytes[4 + 5 * 8];
};

/* The permissions are octal digits: the owner, user 1000, the group, the mask and others. */
static struct acl acl_of(unsigned permissions)
{
    const uint32_t tags[] = {ACL_USER_OBJ, ACL_USER, ACL_GROUP_OBJ, ACL_MASK, ACL_OTHER};
    struct acl acl;
    dfs_store32(acl.bytes, POSIX_ACL_XATTR_VERSION);
    for (unsigned i = 0; i < DFS_COUNT(tags); i++) {
        dfs_store32(acl.bytes + 4 + 8 * i, tags[i] | (permissions >> 3 * (4 - i) & 7) << 16);
        dfs_store32(acl.bytes + 8 + 8 * i, tags[i] == ACL_USER ? 1000 : UINT32_MAX);
    }
    return acl;
}

static void assert_acl(struct rig *rig, uint64_t ino, const char *name, unsigned permissions)
{
    struct acl got, wanted = acl_of(permissions);
    assert_int_equal(dfs_xattr_get(&got, sizeof got, rig->fs, ino, name), sizeof got);
    assert_memory_equal(&got, &wanted, sizeof got);
}

static void acls_are_inherited_and_keep_in_step_with_the_mode(void **state)
{
    struct rig *rig = *state;
    struct acl acl = acl_of(076571);
    uint64_t dir = rig_make(rig, "d", DIR_MODE), file, sub;
    assert_ok(dfs_xattr_set(rig->fs, dir, DFS_ACL_DEFAULT, &acl, sizeof acl, 0));
    assert_ok(rig_try_make(&file, rig, "d/f", &(struct dfs_new_inode){.mode = S_IFREG | 0666, .umask = 077}));
    assert_ok(rig_try_make(&sub, rig, "d/s", &(struct dfs_new_inode){.mode = S_IFDIR | 0777, .umask = 077}));
    rig_remount(rig);
    assert_int_equal(rig_stat(rig, "d/f").mode, S_IFREG | 0660);
    assert_acl(rig, file, DFS_ACL_ACCESS, 066560);
    assert_int_equal(rig_stat(rig, "d/s").mode, S_IFDIR | 0771);
    assert_acl(rig, sub, DFS_ACL_DEFAULT, 076571);

    assert_ok(dfs_inode_set(&(struct dfs_inode){.mode = 0412}, rig->fs, file, DFS_SET_MODE));
    assert_acl(rig, file, DFS_ACL_ACCESS, 046512);
    assert_ok(dfs_xattr_set(rig->fs, file, DFS_ACL_ACCESS, &acl, sizeof acl, 0));
    assert_int_equal(rig_stat(rig, "d/f").mode, S_IFREG | 0771);
    assert_int_equal(dfs_xattr_set(rig->fs, file, DFS_ACL_DEFAULT, &acl, sizeof acl, 0), -EACCES);
    assert_int_equal(dfs_xattr_set(rig->fs, file, DFS_ACL_ACCESS, &acl, sizeof acl - 1, 0), -EINVAL);
}

static void a_read_only_volume_refuses_every_change(void **state)
{
    struct rig *rig = *state;
    uint64_t ino = rig_put(rig, "file", 5000, 1), made;
    rig_close(rig);
    sim_set_read_only(rig->sim, true);
    rig->options.read_only = true;
    rig->threads = true;
    rig_open(rig);
    assert_int_equal(rig_try_make(&made, rig, "new", &(struct dfs_new_inode){.mode = FILE_MODE}), -EROFS);
    assert_int_equal(rig_write(rig, ino, 1, 0, 2), -EROFS);
    assert_int_equal(dfs_file_truncate(rig->fs, ino, 1), -EROFS);
    assert_int_equal(dfs_inode_set(&(struct dfs_inode){0}, rig->fs, ino, DFS_SET_UID), -EROFS);
    assert_int_equal(dfs_xattr_set(rig->fs, ino, "user.a", "", 0, 0), -EROFS);
    assert_int_equal(rig_rename(rig, "file", "other", 0), -EROFS);
    assert_int_equal(rig_unlink(rig, "file"), -EROFS);
    rig_sync(rig);
    assert_holds(rig, "file", 5000, 1);
    rig_close(rig);
    assert_int_equal(sim_refused(rig->sim), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(every_kind_of_inode_keeps_its_attributes),
        rig_test(names_are_bytes_of_limited_length),
        rig_test(a_setgid_directory_passes_its_group_down),
        rig_test(a_rename_can_leave_a_whiteout),
        rig_test(an_unlinked_file_lives_while_held_and_is_reaped_after_a_crash),
        rig_test(a_nameless_file_can_be_given_a_name),
        rig_test(inode_numbers_persist_and_never_recur),
        rig_test(a_listing_meets_each_entry_once_while_others_come_and_go),
        rig_test(extended_attributes_keep_their_rules_and_limits),
        rig_test(acls_are_inherited_and_keep_in_step_with_the_mode),
        rig_test(a_read_only_volume_refuses_every_change),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
