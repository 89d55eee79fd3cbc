/* Who may do what: modes, ACLs, the bits that give privilege, and extended attributes. */
#include <linux/capability.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#include "fs/tree/acl.h"
#include "fs/tree/tree.h"
#include "tests/mount/files.h"

static void mount_for_all(void)
{
    need_root();
    mount_volume("-o allow_other,suid");
}

/* Everything for the owner, `permissions` for the guest, and nothing for anyone else. */
static void grant_guest(const char *path, const char *name, uint16_t permissions)
{
    const uint32_t nobody = ACL_UNDEFINED_ID;
    const struct {
        struct posix_acl_xattr_header header;
        struct posix_acl_xattr_entry entries[5];
    } acl = {{htole32(POSIX_ACL_XATTR_VERSION)},
             {{htole16(ACL_USER_OBJ), htole16(S_IRWXO), nobody},
              {htole16(ACL_USER), htole16(permissions), htole32(GUEST)},
              {htole16(ACL_GROUP_OBJ), 0, nobody},
              {htole16(ACL_MASK), htole16(permissions), nobody},
              {htole16(ACL_OTHER), 0, nobody}}};
    succeeds(setxattr(path, name, &acl, sizeof acl, 0));
}

static void only_the_owner_gets_in_unless_others_are_allowed(void **state)
{
    (void)state;
    need_root();
    mount_volume("");
    shell("echo words >mnt/file && mkdir -m 1777 mnt/shared && touch mnt/shared/roots");
    expect(1, "Permission denied", AS_GUEST "cat mnt/file");
    shell("cp \"$(command -v dynafs)\" .");
    expect_line(1, "ask as the user who mounted it", AS_GUEST "./dynafs --status mnt");
    unmount_volume();
    mount_for_all();
    expect(0, "root hash", AS_GUEST "./dynafs --status mnt");
    expect(0, "words", AS_GUEST "cat mnt/file");
    expect(1, "Permission denied", AS_GUEST "truncate -s 0 mnt/file");
    expect(1, "not permitted", AS_GUEST "rm -f mnt/shared/roots");
    shell(AS_GUEST "touch mnt/shared/own");
    assert_int_equal(stat_of("mnt/shared/own").st_uid, GUEST);
}

static void an_acl_is_enforced_and_follows_the_mode(void **state)
{
    (void)state;
    mount_for_all();
    shell("echo words >mnt/file && chmod 600 mnt/file");
    grant_guest("mnt/file", DFS_ACL_ACCESS, ACL_READ);
    for (unsigned pass = 0; pass < 2; pass++, remount()) {
        assert_int_equal(stat_of("mnt/file").st_mode, S_IFREG | 0740);
        expect(0, "words", AS_GUEST "cat mnt/file");
        expect(1, "Permission denied", AS_GUEST "truncate -s 0 mnt/file");
    }
    expect(0, "words", AS_GUEST "cat mnt/file");
    succeeds(chmod("mnt/file", 0710));
    for (unsigned pass = 0; pass < 2; pass++, remount())
        expect(1, "Permission denied", AS_GUEST "cat mnt/file");
    succeeds(chmod("mnt/file", 0640));
    expect(0, "words", AS_GUEST "cat mnt/file");
    succeeds(removexattr("mnt/file", DFS_ACL_ACCESS));
    expect(1, "Permission denied", AS_GUEST "cat mnt/file");
}

static void a_default_acl_is_inherited_in_place_of_the_umask(void **state)
{
    (void)state;
    mount_for_all();
    succeeds(mkdir("mnt/folder", 0755));
    grant_guest("mnt/folder", DFS_ACL_DEFAULT, ACL_READ | ACL_WRITE | ACL_EXECUTE);
    shell("umask 077 && mkdir mnt/folder/inner && touch mnt/folder/inner/file mnt/outside");
    for (unsigned pass = 0; pass < 2; pass++, remount()) {
        expect_line(0, "770,660,600",
                    "cd mnt && stat -c %a folder/inner folder/inner/file outside | paste -sd,");
        shell(AS_GUEST "truncate -s 1 mnt/folder/inner/file");
    }
}

static void a_setgid_folder_passes_its_group_on(void **state)
{
    (void)state;
    mount_for_all();
    shell("cd mnt && mkdir folder && chgrp 77 folder && chmod 2777 folder && " AS_GUEST
          "sh -c 'mkdir folder/inner && touch folder/inner/file'");
    remount();
    expect_line(0, "77 2755,77 644", "cd mnt/folder && stat -c '%g %a' inner inner/file | paste -sd,");
}

static void changing_a_file_takes_away_its_privilege(void **state)
{
    (void)state;
    static const struct {
        mode_t before, after;
        const char *command;
    } cases[] = {
        {06777, 0777, AS_GUEST "sh -c 'echo >>$0'"},
        {06777, 0777, AS_GUEST "sh -c ': >$0'"},
        {06777, 0777, AS_GUEST "sh -c 'echo | dd of=$0 oflag=direct conv=notrunc'"},
        {06777, 0777, AS_GUEST "truncate -s 1"},
        {06777, 0777, AS_GUEST "fallocate -p -l 1"},
        {06777, 0777, "chown 5"},
        {06777, 0777, "chgrp 5"},
        {06777, 06777, "sh -c 'echo >>$0'"},
        {06777, 06777, "truncate -s 1"},
        {06777, 06777, AS_GUEST "touch"},
        {06777, 06777, "sh -c 'ln $0 $0+ && mv $0+ $0++ && rm $0++'"},
        /* Without group execution, setgid stays for those in the group. */
        {02666, 0666, AS_GUEST "sh -c 'echo >>$0'"},
        {02666, 0666, AS_GUEST "truncate -s 1"},
        {02666, 0666, AS_GUEST "sh -c 'echo | dd of=$0 oflag=direct conv=notrunc'"},
        {06666, 02666, "setpriv --reuid 4321 --regid 4321 --groups 0 sh -c 'echo >>$0'"},
        {06666, 02666, "chown 5"},
    };
    char paths[DFS_COUNT(cases)][16];
    mount_for_all();
    for (size_t i = 0; i < DFS_COUNT(cases); i++) {
        snprintf(paths[i], sizeof *paths, "mnt/%zu", i);
        write_file(paths[i], "words", 5);
        succeeds(chmod(paths[i], cases[i].before));
        /* Asking for the mode alone lets the kernel answer from its cache. */
        shell("%s %s && stat -c %%a %s | tee /dev/stderr | grep -qx %o", cases[i].command, paths[i], paths[i],
              cases[i].after);
    }
    remount();
    for (size_t i = 0; i < DFS_COUNT(cases); i++)
        assert_int_equal(stat_of(paths[i]).st_mode, S_IFREG | cases[i].after);
}

static void changing_a_file_takes_away_its_capabilities(void **state)
{
    (void)state;
    static const char *const commands[] = {"echo >>mnt/file", "truncate -s 1 mnt/file", "chown 5 mnt/file"};
    const struct vfs_cap_data capabilities = {htole32(VFS_CAP_REVISION_2), {{htole32(1 << CAP_NET_RAW), 0}}};
    mount_for_all();
    write_file("mnt/file", "words", 5);
    for (size_t i = 0; i < DFS_COUNT(commands); i++) {
        succeeds(setxattr("mnt/file", "security.capability", &capabilities, sizeof capabilities, 0));
        shell("%s", commands[i]);
        fails_with(ENODATA, getxattr("mnt/file", "security.capability", NULL, 0));
    }
}

static void extended_attributes_keep_any_value(void **state)
{
    (void)state;
    static uint8_t value[DFS_XATTR_MAX], found[DFS_XATTR_MAX];
    fill(value, sizeof value, 1);
    mount_volume("");
    write_file("mnt/file", "", 0);
    succeeds(setxattr("mnt/file", "user.large", value, sizeof value, XATTR_CREATE));
    succeeds(setxattr("mnt/file", "user.empty", "x", 1, 0));
    succeeds(setxattr("mnt/file", "user.empty", "", 0, XATTR_REPLACE));
    succeeds(setxattr("mnt/file", "user.gone", "x", 1, 0));
    succeeds(removexattr("mnt/file", "user.gone"));
    fails_with(EEXIST, setxattr("mnt/file", "user.empty", "x", 1, XATTR_CREATE));
    fails_with(ENODATA, setxattr("mnt/file", "user.gone", "x", 1, XATTR_REPLACE));
    fails_with(EOPNOTSUPP, setxattr("mnt/file", "other.name", "x", 1, 0));
    remount();
    assert_int_equal(getxattr("mnt/file", "user.large", found, sizeof found), sizeof value);
    assert_memory_equal(found, value, sizeof value);
    fails_with(ERANGE, getxattr("mnt/file", "user.large", found, 10));
    assert_int_equal(getxattr("mnt/file", "user.empty", found, sizeof found), 0);
    assert_int_equal(listxattr("mnt/file", (char *)found, sizeof found), sizeof "user.empty\0user.large");
    assert_int_equal(listxattr("mnt", NULL, 0), 0);
}

static void labels_are_unsupported_only_while_there_are_none(void **state)
{
    (void)state;
    const char *label = "security.selinux", value[] = "system_u:object_r:tmp_t:s0";
    need_root();
    mount_volume("");
    write_file("mnt/plain", "", 0);
    write_file("mnt/labelled", "", 0);
    succeeds(setxattr("mnt/plain", "user.note", "x", 1, 0));
    fails_with(EOPNOTSUPP, getxattr("mnt/plain", label, NULL, 0));
    succeeds(setxattr("mnt/labelled", label, value, sizeof value, 0));
    fails_with(ENODATA, getxattr("mnt/plain", label, NULL, 0));
    remount();
    fails_with(ENODATA, getxattr("mnt/plain", label, NULL, 0));
    assert_int_equal(getxattr("mnt/labelled", label, NULL, 0), sizeof value);
    succeeds(removexattr("mnt/labelled", label));
    fails_with(EOPNOTSUPP, getxattr("mnt/labelled", label, NULL, 0));
}

static bool guest_sees_only_security(unsigned index)
{
    (void)index;
    char names[64];
    return setuid(GUEST) == 0 && llistxattr("mnt/symlink", names, sizeof names) == sizeof "security.label" &&
           lgetxattr("mnt/symlink", "security.label", NULL, 0) == 3 &&
           lgetxattr("mnt/symlink", "trusted.note", NULL, 0) < 0;
}

static void trusted_attributes_are_for_root_alone(void **state)
{
    (void)state;
    mount_for_all();
    succeeds(symlink("nowhere", "mnt/symlink"));
    succeeds(lsetxattr("mnt/symlink", "trusted.note", "ab", 2, 0));
    succeeds(lsetxattr("mnt/symlink", "security.label", "abc", 3, 0));
    remount();
    assert_int_equal(lgetxattr("mnt/symlink", "trusted.note", NULL, 0), 2);
    assert_int_equal(llistxattr("mnt/symlink", NULL, 0), sizeof "security.label\0trusted.note");
    in_parallel(1, guest_sees_only_security);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mount_test(only_the_owner_gets_in_unless_others_are_allowed),
        mount_test(an_acl_is_enforced_and_follows_the_mode),
        mount_test(a_default_acl_is_inherited_in_place_of_the_umask),
        mount_test(a_setgid_folder_passes_its_group_on),
        mount_test(changing_a_file_takes_away_its_privilege),
        mount_test(changing_a_file_takes_away_its_capabilities),
        mount_test(extended_attributes_keep_any_value),
        mount_test(labels_are_unsupported_only_while_there_are_none),
        mount_test(trusted_attributes_are_for_root_alone),
    };
    return run_mount_tests(tests);
}
