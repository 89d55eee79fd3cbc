/* Who may do what: modes, ACLs, the bits that give privilege, and extended attributes. */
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

static void allow_root_keeps_others_out_whatever_is_cached(void **state)
{
    (void)state;
    need_root();
    mount_volume("-o allow_root");
    shell("cd mnt && mkdir folder && echo words >folder/file && ln -s file folder/link && chown -R 4321 .");
    static const char *const commands[] = {"cat file",         "ls",    "stat -c %s file",
                                           "readlink -v link", "ls ..", "cat ../../mnt/folder/file"};
    for (size_t i = 0; i < DFS_COUNT(commands); i++)
        shell("cd mnt/folder && %s && ! " AS_GUEST "%s", commands[i], commands[i]);
}

/* The guest mounts, so in this program's own mount table /dev/fuse becomes what the fuse3 package makes it.
 */
static void a_mount_that_locks_its_user_out_names_the_options_that_mend_it(void **state)
{
    (void)state;
    mount_for_all();
    shell("echo words >mnt/file && chmod 600 mnt/file && chmod 700 mnt && chown -R 77:78 mnt");
    unmount_volume();
    shell("cp \"$(command -v dynafs)\" . && chown -R 65534:65534 . && mkdir nodes && "
          "mount -t tmpfs none nodes && cp -a /dev/fuse nodes && chmod 666 nodes/fuse");
    shell("unshare -m sh -exc 'mount --bind nodes/fuse /dev/fuse; trap \"umount -lq mnt || true\" EXIT;"
          "user() { setpriv --reuid 65534 --regid 65534 --clear-groups \"$@\" 2>&1; };"
          "for ro in ro rw; do user ./" DYNAFS
          "vol mnt -o $ro | grep \"uid 77.*-o uid=65534,gid=65534\"; user ./dynafs -u mnt; done;"
          "test -z \"$(user ./" DYNAFS
          "vol mnt -o uid=65534,gid=65534)\"; user grep words mnt/file; user ./dynafs -u mnt'");
    expect_line(0, "add -o allow_other", DYNAFS "vol mnt -o uid=4321");
}

static void uid_and_gid_lend_a_volume_and_leave_it_its_owners(void **state)
{
    (void)state;
    mount_for_all();
    shell("cd mnt && echo words >old && chmod 600 old && chown -R 77:78 . && touch roots && mkdir -m 1777 "
          "shared");
    unmount_volume();
    mount_volume("-o allow_other,suid,uid=4321,gid=4321");
    expect_line(0, "4321:4321", "ls -l mnt >/dev/null && stat -c %u:%g mnt mnt/* | uniq");
    shell("cd mnt && " AS_GUEST
          "sh -ec 'echo more >>old; chmod 640 old; mkdir dir; cp -p old new; chown 4321:4321 old roots'");
    expect_line(1, "not permitted", "chown 5 mnt/old");
    expect_line(1, "not permitted", "chgrp 5 mnt/old");
    shell("setpriv --reuid 5 --regid 6 --clear-groups env PATH=/usr/bin:/bin python3 -c "
          "'import os; os.open(\"mnt/shared/trap\", os.O_CREAT, 0o6755)'");
    unmount_volume();
    mount_for_all();
    expect_line(0, "77:78:640,77:78:755,77:78:640,0:0:644,5:6:755",
                "cd mnt && stat -c %u:%g:%a old dir new roots shared/trap | paste -sd,");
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
        mount_test(allow_root_keeps_others_out_whatever_is_cached),
        mount_test(a_mount_that_locks_its_user_out_names_the_options_that_mend_it),
        mount_test(uid_and_gid_lend_a_volume_and_leave_it_its_owners),
        mount_test(an_acl_is_enforced_and_follows_the_mode),
        mount_test(a_default_acl_is_inherited_in_place_of_the_umask),
        mount_test(a_setgid_folder_passes_its_group_on),
        mount_test(extended_attributes_keep_any_value),
        mount_test(labels_are_unsupported_only_while_there_are_none),
        mount_test(trusted_attributes_are_for_root_alone),
    };
    return run_mount_tests(tests);
}
