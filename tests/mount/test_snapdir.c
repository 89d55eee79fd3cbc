/* Snapshots as a mount shows them, in .dynafs/snapshots. */
#include <sys/mman.h>
#include <sys/xattr.h>

#include "tests/mount/files.h"

#define CREATE "dynafs-snapshot create mnt "
#define DELETE "dynafs-snapshot delete mnt "
#define DIR "mnt/.dynafs/snapshots"

static void everyday_tools_work_on_snapshots(void **state)
{
    (void)state;
    mount_volume("");
    shell("mkdir -p src/a/b && cd src && head -c 5000000 /dev/urandom >big && ln big a/twin && ln -s big "
          "link && "
          "mkfifo pipe && truncate -s 9M sparse && echo end >>sparse && (cd a/b && touch $(seq 700)) && cp "
          "-a . ../mnt");
    succeeds(setxattr("mnt/big", "user.a", "old", 3, 0));
    shell(CREATE "one && " CREATE "two && echo changed >mnt/big && rm -r mnt/a");
    succeeds(setxattr("mnt/big", "user.a", "new", 3, 0));
    for (unsigned round = 0; round < 2; round++) {
        shell("! ls -A mnt | grep dynafs && test \"$(ls -A mnt/.dynafs)\" = snapshots && diff -r -x pipe "
              "src " DIR "/one");
        shell("test -p " DIR "/two/pipe && test " DIR "/one/big -ef " DIR "/one/a/twin");
        shell(
            "find mnt mnt/.dynafs ! -name twin -printf '%%i\\n' >numbers && test $(wc -l <numbers) = 1421 && "
            "test -z \"$(sort numbers | uniq -d)\"");
        shell("cd " DIR "/one/a/b && test \"$(env pwd -P)\" = \"$OLDPWD/" DIR "/one/a/b\"");
        char text[16];
        assert_int_equal(getxattr(DIR "/one/big", "user.a", text, sizeof text), 3);
        assert_memory_equal(text, "old", 3);
        assert_int_equal(listxattr(DIR "/one/big", text, sizeof text), sizeof "user.a");
        int fd = open_file(DIR "/one/sparse", O_RDONLY);
        assert_int_equal(lseek(fd, 0, SEEK_DATA), 9 * MIB);
        close(fd);
        unmount_volume();
        mount_volume(round ? "" : "-o ro");
        if (!round)
            expect_line(1, "read-only", CREATE "three");
    }
    shell("! diff -q mnt/big " DIR "/two/big && cp -a " DIR "/two/. mnt && diff -r -x pipe src mnt");
    unmount_volume();
}

static void nothing_in_it_can_be_changed(void **state)
{
    (void)state;
    mount_volume("");
    shell("mkdir mnt/dir && echo words >mnt/file && " CREATE "s");
    fails_with(EROFS, open(DIR "/s/new", O_WRONLY | O_CREAT, 0600));
    fails_with(EROFS, open(DIR "/s/file", O_WRONLY | O_TRUNC));
    fails_with(EROFS, mkdir(DIR "/new", 0700));
    fails_with(EROFS, mkfifo("mnt/.dynafs/new", 0600));
    fails_with(EROFS, symlink("file", DIR "/s/new"));
    fails_with(EROFS, link("mnt/file", DIR "/s/new"));
    fails_with(EXDEV, link(DIR "/s/file", "mnt/new"));
    fails_with(EROFS, unlink(DIR "/s/file"));
    fails_with(EROFS, rmdir(DIR "/s"));
    fails_with(EROFS, rmdir("mnt/.dynafs"));
    fails_with(EROFS, rename("mnt/.dynafs", "mnt/new"));
    fails_with(EROFS, rename(DIR "/s/file", "mnt/new"));
    fails_with(EROFS, rename("mnt/file", DIR "/s/file"));
    fails_with(EROFS, renameat2(AT_FDCWD, "mnt/dir", AT_FDCWD, "mnt/.dynafs", RENAME_EXCHANGE));
    fails_with(EROFS, chmod(DIR "/s/file", 0600));
    fails_with(EROFS, setxattr(DIR "/s/file", "user.a", "", 0, 0));
    fails_with(EROFS, removexattr(DIR "/s/file", "user.a"));
    unmount_volume();
}

/* A kernel that has been told to skip OPEN lets programs store into a snapshot's cached pages. It would be
 * told so at the first open, which here comes before the first snapshot. */
static void its_files_cannot_be_opened_or_mapped_for_writing(void **state)
{
    (void)state;
    mount_volume("");
    shell("echo words >mnt/file && cat mnt/file && " CREATE "s");
    fails_with(EROFS, open(DIR "/s/file", O_WRONLY));
    fails_with(EROFS, open(DIR "/s/file", O_RDWR));
    int fd = open_file(DIR "/s/file", O_RDONLY);
    char *map = mmap(NULL, 6, PROT_READ, MAP_SHARED, fd, 0);
    assert_ptr_not_equal(map, MAP_FAILED);
    fails_with(EACCES, mprotect(map, 6, PROT_READ | PROT_WRITE));
    assert_memory_equal(map, "words\n", 6);
    munmap(map, 6);
    close(fd);
    unmount_volume();
}

static void modes_and_acls_are_those_of_the_snapshot(void **state)
{
    (void)state;
    need_root();
    need_program("setfacl");
    mount_volume("-o allow_other");
    shell("cd mnt && chmod 755 . && mkdir -m 700 shut && for f in open secret granted denied shut/f; do echo "
          "words >$f; "
          "done && chmod 644 open denied && chmod 600 secret granted && setfacl -m u:4321:r granted && "
          "setfacl -m u:4321:- denied && cd .. && " CREATE "s && setfacl -Rb mnt && chmod -R a+rX mnt");
    shell(AS_GUEST "cat mnt/secret " DIR "/s/open " DIR "/s/granted");
    expect_line(1, "Permission denied", AS_GUEST "cat " DIR "/s/secret");
    expect_line(1, "Permission denied", AS_GUEST "cat " DIR "/s/denied");
    expect_line(1, "Permission denied", AS_GUEST "cat " DIR "/s/shut/f");
    shell("chmod 700 mnt");
    expect_line(1, "Permission denied", AS_GUEST "cat " DIR "/s/open");
    unmount_volume();
    mount_volume("-o allow_other,uid=4321,gid=4321");
    shell(AS_GUEST "cat " DIR "/s/secret " DIR "/s/shut/f");
    assert_int_equal(stat_of(DIR).st_uid, GUEST);
    unmount_volume();
}

static void caches_follow_creating_deleting_and_reusing_a_name(void **state)
{
    (void)state;
    mount_volume("");
    shell("echo 1 >mnt/file && ! test -e " DIR "/s && " CREATE "s && ! test -e " DIR "/t && ! test -e " DIR
          "/s/later");
    expect_line(0, "s\n", "ls " DIR);
    assert_true(file_holds(DIR "/s/file", "1\n", 2));
    shell(CREATE "t && test -e " DIR "/t && test \"$(ls " DIR " | xargs)\" = 's t' && " DELETE
                 "s && ! test -e " DIR "/s/file");
    expect_line(0, "t\n", "ls " DIR);
    shell("grep 1 " DIR "/t/file && echo 2 >mnt/file && touch mnt/later && " DELETE "t && " CREATE
          "t && " CREATE "s");
    assert_true(file_holds(DIR "/s/file", "2\n", 2) && file_holds(DIR "/t/file", "2\n", 2));
    shell("test -e " DIR "/s/later && " DELETE "s && " DELETE "t && test -z \"$(ls -A " DIR " 2>&1)\"");
    unmount_volume();
}

static void an_open_file_of_a_deleted_snapshot_is_stale(void **state)
{
    (void)state;
    mount_volume("");
    shell("echo 1 >mnt/file && " CREATE "s");
    int fd = open_file(DIR "/s/file", O_RDONLY), dir = open_file(DIR "/s", O_RDONLY);
    shell(DELETE "s && echo 2 >mnt/file && " CREATE "s && grep 2 " DIR "/s/file");
    char byte;
    fails_with(ESTALE, read(fd, &byte, 1));
    fails_with(ESTALE, openat(dir, "other", O_RDONLY));
    succeeds(close(fd));
    succeeds(close(dir));
    unmount_volume();
}

static void a_real_entry_of_that_name_wins(void **state)
{
    (void)state;
    mount_volume("");
    shell("echo real >mnt/.dynafs && " CREATE "s && grep real mnt/.dynafs && ls -A mnt | grep dynafs");
    shell("rm mnt/.dynafs && grep real " DIR "/s/.dynafs");
    shell("mkdir mnt/dir mnt/dir/.dynafs && mv -T mnt/dir mnt/.dynafs && touch mnt/.dynafs/f && ! test "
          "-e " DIR);
    remount();
    shell("test -e mnt/.dynafs/f && mv mnt/.dynafs mnt/away && test -d " DIR "/s && test -e mnt/away/f");
    unmount_volume();
}

static void a_file_handle_leads_to_its_own_snapshot_after_a_remount(void **state)
{
    (void)state;
    need_root();
    mount_volume("");
    shell("mkdir -p mnt/a/b && echo 1 >mnt/a/b/f && " CREATE "gone && " CREATE "s && echo 2 >mnt/a/b/f");
    struct file_handle *handle = malloc(sizeof *handle + MAX_HANDLE_SZ);
    assert_non_null(handle);
    handle->handle_bytes = MAX_HANDLE_SZ;
    succeeds(name_to_handle_at(AT_FDCWD, DIR "/s/a/b/f", handle, &(int){0}, 0));
    shell(DELETE "gone");
    remount();
    int root = open_file("mnt", O_RDONLY), fd = open_by_handle_at(root, handle, O_RDONLY);
    succeeds(fd);
    assert_true(range_holds(fd, "1\n", 2, 0));
    close(fd);
    close(root);
    free(handle);
    unmount_volume();
}

enum { MANY = 12 };

static bool read_every_snapshot(unsigned index)
{
    bool right = true;
    for (unsigned i = 0; i < MANY && right; i++) {
        char path[64], text[8];
        unsigned number = (i + index) % MANY;
        snprintf(path, sizeof path, DIR "/%u/%u", number, index);
        right = file_holds(path, text, snprintf(text, sizeof text, "%u\n", number));
    }
    return right;
}

static void more_snapshots_than_views_can_be_read_at_once(void **state)
{
    (void)state;
    mount_volume("");
    shell("for s in $(seq 0 %d); do for f in $(seq 0 15); do echo $s >mnt/$f; done; " CREATE
          "$s || exit; done",
          MANY - 1);
    in_parallel(16, read_every_snapshot);
    unmount_volume();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mount_test(everyday_tools_work_on_snapshots),
        mount_test(nothing_in_it_can_be_changed),
        mount_test(its_files_cannot_be_opened_or_mapped_for_writing),
        mount_test(modes_and_acls_are_those_of_the_snapshot),
        mount_test(caches_follow_creating_deleting_and_reusing_a_name),
        mount_test(an_open_file_of_a_deleted_snapshot_is_stale),
        mount_test(a_real_entry_of_that_name_wins),
        mount_test(a_file_handle_leads_to_its_own_snapshot_after_a_remount),
        mount_test(more_snapshots_than_views_can_be_read_at_once),
    };
    return run_mount_tests(tests);
}
