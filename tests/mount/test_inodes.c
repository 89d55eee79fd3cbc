/* Names, inodes and their attributes, as they are at once and after a remount. */
#include <dirent.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/un.h>

#include "fs/fuse/daemon.h"
#include "tests/mount/files.h"

#define DESCRIBE_TREE "find mnt -printf '%%p %%y %%m %%U %%G %%n %%i %%s %%b %%A@ %%T@ %%C@ %%l\\n' | sort"

static void assert_tree_lasts(void)
{
    shell(DESCRIBE_TREE " >before");
    remount();
    shell(DESCRIBE_TREE " | diff before -");
}

static void every_kind_of_inode_survives_a_remount(void **state)
{
    (void)state;
    mount_volume("");
    shell("cd mnt && mkdir -m 1750 folder folder/inner && echo words >folder/file && ln folder/file link && "
          "chmod 4711 link && ln -s folder/file symlink && ln -s $(printf %%04095d 0) long && mkfifo fifo");
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    succeeds(bind(fd, (struct sockaddr *)&(struct sockaddr_un){AF_UNIX, "mnt/socket"},
                  sizeof(struct sockaddr_un)));
    close(fd);
    assert_tree_lasts();
    assert_int_equal(stat_of("mnt/folder").st_mode, S_IFDIR | 01750);
    assert_int_equal(stat_of("mnt/folder").st_nlink, 3);
    assert_int_equal(stat_of("mnt/link").st_mode, S_IFREG | 04711);
    assert_int_equal(stat_of("mnt/link").st_nlink, 2);
    assert_int_equal(stat_of("mnt/link").st_ino, stat_of("mnt/folder/file").st_ino);
    assert_int_equal(stat_of("mnt/long").st_size, 4095);
    assert_true(S_ISFIFO(stat_of("mnt/fifo").st_mode) && S_ISSOCK(stat_of("mnt/socket").st_mode));
    assert_true(file_holds("mnt/symlink", "words\n", 6));
}

static void devices_and_owners_survive_a_remount(void **state)
{
    (void)state;
    need_root();
    mount_volume("");
    shell("cd mnt && mknod char c 4095 1048575 && mknod block b 240 1 && ln -s char symlink && "
          "chown -h 4000000000:77 char symlink");
    assert_tree_lasts();
    assert_int_equal(stat_of("mnt/char").st_rdev, makedev(4095, 1048575));
    assert_true(S_ISCHR(stat_of("mnt/char").st_mode) && S_ISBLK(stat_of("mnt/block").st_mode));
    assert_int_equal(stat_of("mnt/symlink").st_uid, 4000000000);
    assert_int_equal(stat_of("mnt/symlink").st_gid, 77);
}

static void times_before_1970_and_after_2262_keep_their_nanoseconds(void **state)
{
    (void)state;
    static const struct timespec times[] = {{-5000000000, 123456789}, {INT64_C(300000000000), 999999999}};
    static const char *const paths[] = {"mnt/file", "mnt/folder", "mnt/symlink"};
    mount_volume("");
    shell("echo words >mnt/file && mkdir mnt/folder && ln -s file mnt/symlink");
    for (size_t i = 0; i < DFS_COUNT(paths); i++)
        succeeds(utimensat(AT_FDCWD, paths[i], times, AT_SYMLINK_NOFOLLOW));
    assert_tree_lasts();
    for (size_t i = 0; i < DFS_COUNT(paths); i++) {
        struct stat st = stat_of(paths[i]);
        assert_memory_equal(&st.st_atim, &times[0], sizeof *times);
        assert_memory_equal(&st.st_mtim, &times[1], sizeof *times);
    }
}

static void a_late_flush_keeps_the_mtime_that_was_set(void **state)
{
    (void)state;
    mount_volume("");
    shell("seq 100000 >old && touch -d @1000000000.5 old && cp -p old mnt/copy");
    int fd = open_file("mnt/open", O_WRONLY | O_CREAT);
    write_at(fd, "dirty", 5, 0);
    succeeds(futimens(fd, (struct timespec[]){{0, UTIME_OMIT}, {1000000000, 500000000}}));
    succeeds(close(fd));
    assert_tree_lasts();
    expect_line(0, "1000000000.5", "stat -c %.1Y mnt/copy mnt/open | uniq");
}

static void every_change_of_contents_moves_the_mtime(void **state)
{
    (void)state;
    mount_volume("");
    shell("cd mnt && mkdir folder && for name in write cut empty punch direct; do seq 9999 >$name; done && "
          "touch -d @1000 *");
    remount();
    shell("cd mnt && echo >>write && truncate -s 5 cut && : >empty && fallocate -p -l 5 punch && "
          "echo | dd of=direct oflag=direct conv=notrunc && touch folder/file");
    assert_tree_lasts();
    expect(1, "", "stat -c %Y mnt/* | grep -x 1000");
}

static void names_are_bytes(void **state)
{
    (void)state;
    char longest[4 + DFS_NAME_MAX + 2] = "mnt/";
    memset(longest + 4, 'n', DFS_NAME_MAX);
    const char *paths[] = {"mnt/\xff\xfe", "mnt/\xc3\xa9", "mnt/e\xcc\x81", "mnt/a",  "mnt/A",  "mnt/a ",
                           "mnt/1",        "mnt/01",       "mnt/1.0",       "mnt/\n", "mnt/'%", longest};
    mount_volume("");
    for (size_t i = 0; i < DFS_COUNT(paths); i++)
        write_file(paths[i], &i, sizeof i);
    assert_tree_lasts();
    for (size_t i = 0; i < DFS_COUNT(paths); i++)
        assert_true(file_holds(paths[i], &i, sizeof i));
    longest[4 + DFS_NAME_MAX] = 'n';
    fails_with(ENAMETOOLONG, mkdir(longest, 0755));
    struct statvfs st;
    succeeds(statvfs("mnt", &st));
    assert_int_equal(st.f_namemax, DFS_NAME_MAX);
}

enum { ENTRIES = 1500 };

/* Lists "mnt" once, and asserts that each of the numbered files turns up once. */
static void list_while(void (*change)(const char *name))
{
    unsigned seen[ENTRIES] = {0};
    DIR *dir = opendir("mnt");
    assert_non_null(dir);
    succeeds(chdir("mnt"));
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        unsigned long number = strtoul(entry->d_name, NULL, 10);
        if (number >= 1 && number <= ENTRIES && seen[number - 1]++ == 0)
            change(entry->d_name);
    }
    succeeds(chdir(".."));
    if (dir)
        closedir(dir);
    for (unsigned i = 0; i < ENTRIES; i++)
        assert_int_equal(seen[i], 1);
}

static void leave_alone(const char *name)
{
    assert_true(S_ISREG(stat_of(name).st_mode));
}

static void lengthen(const char *name)
{
    char longer[DFS_NAME_MAX + 2];
    snprintf(longer, sizeof longer, "%s+", name);
    succeeds(rename(name, longer));
}

static void delete (const char *name)
{
    succeeds(unlink(name));
}

static void no_entry_is_skipped_or_repeated_while_others_change(void **state)
{
    (void)state;
    mount_volume("");
    shell("cd mnt && seq %d | xargs touch", ENTRIES);
    list_while(lengthen);
    remount();
    list_while(leave_alone); /* The next listing starts from the kernel's copy of this one. */
    list_while(delete);
    remount();
    expect(1, "", "ls -A mnt | grep .");
}

enum { LINKERS = 4, LINKS = 200 };

/* Leaves every other link. */
static bool link_and_unlink(unsigned linker)
{
    for (unsigned i = 0; i < LINKS; i++) {
        char path[64];
        struct stat st;
        snprintf(path, sizeof path, "mnt/%u/%u", linker, i);
        if (link("mnt/file", path) || stat(path, &st) || (i % 2 && unlink(path)))
            return false;
    }
    return true;
}

static void link_counts_stay_right_under_parallel_links(void **state)
{
    (void)state;
    mount_volume("");
    shell("cd mnt && touch file && mkdir $(seq 0 %d)", LINKERS - 1);
    in_parallel(LINKERS, link_and_unlink);
    assert_int_equal(stat_of("mnt/file").st_nlink, 1 + LINKERS * LINKS / 2);
    assert_tree_lasts();
}

static int move(const char *from, const char *to, unsigned flags)
{
    return renameat2(AT_FDCWD, from, AT_FDCWD, to, flags);
}

static void rename_replaces_refuses_and_exchanges(void **state)
{
    (void)state;
    mount_volume("");
    shell("cd mnt && echo a >a && echo b >b && mkdir -p left/folder/inner right empty");
    fails_with(EEXIST, move("mnt/a", "mnt/b", RENAME_NOREPLACE));
    fails_with(ENOTEMPTY, move("mnt/empty", "mnt/left", 0));
    succeeds(move("mnt/a", "mnt/right/a", RENAME_NOREPLACE));
    succeeds(move("mnt/left/folder", "mnt/right/a", RENAME_EXCHANGE));
    succeeds(move("mnt/left/folder", "mnt/b", 0));
    succeeds(move("mnt/right/a/inner", "mnt/empty", 0));
    assert_tree_lasts();
    assert_true(file_holds("mnt/b", "a\n", 2));
    expect_line(0, "mnt 5,mnt/b 1,mnt/empty 2,mnt/left 2,mnt/right 3,mnt/right/a 2",
                "find mnt -printf '%p %n\\n' | LC_ALL=C sort | paste -sd,");
}

static void rename_can_leave_a_whiteout(void **state)
{
    (void)state;
    need_root();
    mount_volume("");
    write_file("mnt/old", "x", 1);
    succeeds(move("mnt/old", "mnt/new", RENAME_WHITEOUT));
    assert_tree_lasts();
    assert_int_equal(stat_of("mnt/old").st_mode, S_IFCHR);
    assert_int_equal(stat_of("mnt/old").st_rdev, 0);
    assert_true(file_holds("mnt/new", "x", 1));
}

static void inode_numbers_never_recur(void **state)
{
    (void)state;
    mount_volume("");
    ino_t last = stat_of("mnt").st_ino;
    for (unsigned i = 0; i < 4; i++) {
        write_file("mnt/file", "", 0);
        assert_true(stat_of("mnt/file").st_ino > last);
        last = stat_of("mnt/file").st_ino;
        succeeds(unlink("mnt/file"));
        if (i % 2)
            remount();
    }
}

static void o_tmpfile_works_where_libfuse_offers_it(void **state)
{
    (void)state;
    mount_volume("");
    if (FUSE_VERSION < FUSE_MAKE_VERSION(3, 17)) {
        fails_with(EOPNOTSUPP, open("mnt", O_TMPFILE | O_RDWR, 0644));
        return;
    }
    int kept = open_file("mnt", O_TMPFILE | O_RDWR), dropped = open_file("mnt", O_TMPFILE | O_RDWR);
    write_at(kept, "kept", 4, 0);
    write_at(dropped, "dropped", 7, 0);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", kept);
    succeeds(linkat(AT_FDCWD, path, AT_FDCWD, "mnt/file", AT_SYMLINK_FOLLOW));
    succeeds(close(kept));
    succeeds(close(dropped));
    assert_tree_lasts();
    assert_true(file_holds("mnt/file", "kept", 4));
    assert_int_equal(status_number("inodes"), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mount_test(every_kind_of_inode_survives_a_remount),
        mount_test(devices_and_owners_survive_a_remount),
        mount_test(times_before_1970_and_after_2262_keep_their_nanoseconds),
        mount_test(a_late_flush_keeps_the_mtime_that_was_set),
        mount_test(every_change_of_contents_moves_the_mtime),
        mount_test(names_are_bytes),
        mount_test(no_entry_is_skipped_or_repeated_while_others_change),
        mount_test(link_counts_stay_right_under_parallel_links),
        mount_test(rename_replaces_refuses_and_exchanges),
        mount_test(rename_can_leave_a_whiteout),
        mount_test(inode_numbers_never_recur),
        mount_test(o_tmpfile_works_where_libfuse_offers_it),
    };
    return run_mount_tests(tests);
}
