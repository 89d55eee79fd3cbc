/* A forced unmount loses nothing that was accepted, and leaves nothing to read and nowhere to write. */
#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "kernels/bytes.h"
#include "tests/mount/files.h"

#define FORCE "dynafs --unmount --force "
#define LOCKED "locked by --unmount --force"

static void force(void)
{
    pid_t pid = daemon_pid();
    shell(FORCE "mnt");
    assert_int_equal(await_process(pid), 0);
}

static void assert_unreadable(int fd)
{
    char byte;
    fails_with(ENOTCONN, pread(fd, &byte, 1, 0));
}

static void assert_bus_error(const volatile uint8_t *mapped)
{
    pid_t pid = fork();
    if (pid == 0) {
        signal(SIGBUS, _exit);
        _exit(*mapped ? 0 : 1);
    }
    assert_int_equal(await_process(pid), SIGBUS);
}

static void open_and_mapped_files_are_kept_and_cut_off(void **state)
{
    (void)state;
    uint8_t bytes[3 * PAGE];
    fill(bytes, sizeof bytes, 1);
    mount_volume("");
    int written = open_file("mnt/written", O_RDWR | O_CREAT),
        mapped = open_file("mnt/mapped", O_RDWR | O_CREAT);
    write_at(written, bytes, sizeof bytes, 0);
    assert_true(range_holds(written, bytes, sizeof bytes, 0));
    succeeds(ftruncate(mapped, sizeof bytes));
    uint8_t *map = mmap(NULL, sizeof bytes, PROT_READ | PROT_WRITE, MAP_SHARED, mapped, 0);
    assert_true(map != MAP_FAILED);
    memcpy(map, bytes, sizeof bytes);
    int kept = dup(mapped);
    expect_line(1, "in use", "dynafs --unmount mnt");
    memcpy(map, bytes, sizeof bytes);

    force();
    assert_unreadable(written);
    assert_unreadable(kept);
    assert_bus_error(map);
    fails_with(ENOTCONN, pwrite(written, bytes, 1, 0));

    mount_volume("");
    assert_true(file_holds("mnt/written", bytes, sizeof bytes) &&
                file_holds("mnt/mapped", bytes, sizeof bytes));
    assert_unreadable(written);
    succeeds(munmap(map, sizeof bytes));
    unmount_volume();
    shell(NOT_MOUNTED);
}

static void names_links_and_snapshots_leave_the_cache_too(void **state)
{
    (void)state;
    static const char *const options[] = {"", "--idle 1h", "-o ro,follow"};
    static const char *const folders[] = {"mnt/dir", "mnt/.dynafs/snapshots/old/dir"};
    mount_volume("");
    shell("mkdir mnt/dir && echo words >mnt/dir/file && ln -s file mnt/dir/link && dynafs-snapshot create "
          "mnt old");
    for (size_t option = 0; option < DFS_COUNT(options); option++) {
        if (option)
            mount_volume(options[option]);
        int dirs[2], files[2], links[2];
        char text[256];
        for (size_t i = 0; i < DFS_COUNT(folders); i++) {
            shell("ls -l %s && cat %s/link", folders[i], folders[i]);
            dirs[i] = open_file(folders[i], O_RDONLY);
            succeeds(files[i] = openat(dirs[i], "file", O_RDONLY));
            succeeds(links[i] = openat(dirs[i], "link", O_PATH | O_NOFOLLOW));
        }
        force();
        for (size_t i = 0; i < DFS_COUNT(folders); i++) {
            assert_unreadable(files[i]);
            fails_with(ENOTCONN, fstat(files[i], &(struct stat){0}));
            fails_with(ENOTCONN, openat(dirs[i], "file", O_RDONLY));
            fails_with(ENOTCONN, readlinkat(links[i], "", text, sizeof text));
            fails_with(ENOTCONN, getdents64(dirs[i], text, sizeof text));
        }
        expect(2, "not connected", "ls mnt");
    }
}

static void the_mount_point_stays_locked_until_the_next_mount_or_unmount(void **state)
{
    (void)state;
    mount_volume("");
    shell("echo words >mnt/file");
    force();
    shell("! touch mnt/new && ! mkdir mnt/dir && ! cat mnt/file && ls -l");
    expect_line(1, LOCKED, "dynafs --status mnt");
    expect_line(1, LOCKED, "dynafs-snapshot list mnt");
    shell(FORCE "mnt");
    expect_line(12, "", "echo wrong | dynafs vol mnt");
    expect_line(1, LOCKED, "dynafs --status mnt");

    /* To all else the volume is unmounted. */
    shell(FSCK "vol && dynafs-copy vol copy && mkdir other && " DYNAFS "vol other");
    shell("dynafs-snapshot create vol one && dynafs --unmount other");
    shell("dynafs --unmount mnt && " NOT_MOUNTED " && rmdir mnt");
}

/* A user may not give either option. The first fails before there is a mount, and the second after. */
static void a_mount_that_fails_leaves_the_mount_point_locked(void **state)
{
    (void)state;
    shell_as_user(DYNAFS "vol mnt;" FORCE "mnt; for option in context=absent nosymfollow; do " DYNAFS
                         "-o $option vol mnt 2>&1 | grep -e \"cannot mount\" -e \"needs root\";"
                         "touch mnt/autosave && exit 1; dynafs --status mnt 2>&1 | grep \"" LOCKED
                         "\"; done;" DYNAFS "vol mnt; dynafs --unmount mnt;" NOT_MOUNTED);
}

static void a_volume_or_an_inner_path_names_the_mount_and_several_may_ask_at_once(void **state)
{
    (void)state;
    mount_volume("");
    shell("mkdir mnt/dir && cd mnt/dir && touch file && " FORCE ".");
    expect_line(1, LOCKED, "dynafs --status vol");
    expect_line(1, LOCKED, "dynafs --status mnt/dir");
    for (unsigned round = 0; round < 3; round++) {
        mount_volume("");
        shell(FORCE "vol & first=$!; " FORCE "mnt & second=$!; " FORCE "mnt && wait $first && wait $second");
    }
    shell("dynafs --unmount vol && " NOT_MOUNTED);
}

static void a_volume_is_found_whatever_the_mount_table_escapes_in_its_name(void **state)
{
    (void)state;
    need_fuse();
    shell("name='#1 \\043,x' && " MKFS "\"$name\" && " DYNAFS "\"$name\" mnt && "
          "dynafs-snapshot create \"$name\" one && test -d mnt/.dynafs/snapshots/one && "
          "dynafs --unmount \"$name\" && " NOT_MOUNTED);
}

static void a_mount_whose_daemon_died_does_not_pass_for_locked(void **state)
{
    (void)state;
    mount_volume("");
    kill_daemon();
    expect_line(1, "is dead", FORCE "mnt");
    expect_line(1, "is dead", DYNAFS "vol mnt");
    clear_dead_mount();
}

/* Each racer counts in here what it has been told was done. */
static struct {
    _Atomic uint64_t written, stored, made;
} * done;

static void race_with_writes(void)
{
    int fd = open("mnt/written", O_WRONLY | O_CREAT, 0644);
    for (uint64_t n = 1; write(fd, &n, sizeof n) == sizeof n; n++)
        done->written = n;
}

static void race_with_stores(void)
{
    int fd = open("mnt/stored", O_RDWR | O_CREAT | O_TRUNC, 0644);
    volatile uint64_t *map =
        ftruncate(fd, PAGE) ? MAP_FAILED : mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (map == MAP_FAILED)
        return;
    for (uint64_t n = 1;; n++) {
        *map = n;
        done->stored = n;
        sched_yield();
    }
}

static void race_with_names(void)
{
    char from[32] = "mnt/0", to[32];
    for (uint64_t n = 1; n > 1 || mkdir(from, 0755) == 0; n++) {
        snprintf(to, sizeof to, "mnt/%ju", (uintmax_t)n);
        if (rename(from, to))
            return;
        done->made = n;
        memcpy(from, to, sizeof from);
    }
}

static void nothing_that_succeeded_is_lost_in_a_race(void **state)
{
    (void)state;
    static void (*const racers[])(void) = {race_with_writes, race_with_stores, race_with_names};
    done = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    mount_volume("");
    for (unsigned round = 0; round < 3; round++) {
        done->written = done->stored = done->made = 0;
        pid_t pids[DFS_COUNT(racers)];
        for (size_t i = 0; i < DFS_COUNT(racers); i++) {
            succeeds(pids[i] = fork());
            if (pids[i] == 0) {
                signal(SIGBUS, _exit);
                racers[i]();
                _exit(0);
            }
        }
        while (!done->written || !done->stored || !done->made)
            usleep(1000);
        force();
        for (size_t i = 0; i < DFS_COUNT(racers); i++)
            assert_int_equal(await_process(pids[i]), racers[i] == race_with_stores ? SIGBUS : 0);

        mount_volume("");
        uint64_t written = done->written, stored = done->stored;
        int fds[] = {open_file("mnt/written", O_RDONLY), open_file("mnt/stored", O_RDONLY)};
        assert_int_equal(stat_of("mnt/written").st_size, written * sizeof written);
        assert_true(range_holds(fds[0], &written, sizeof written, (written - 1) * sizeof written));
        assert_true(range_holds(fds[1], &stored, sizeof stored, 0));
        succeeds(close(fds[0]) | close(fds[1]));
        shell("rmdir mnt/%ju && rm mnt/written", (uintmax_t)done->made);
    }
    succeeds(munmap(done, PAGE));
    unmount_volume();
}

/* Leaves a change that was accepted and cannot be committed, since the disk is full. */
static int leave_change_waiting(void)
{
    int fd = open_file("mnt/file", O_RDWR | O_CREAT);
    /* The daemon may commit by itself between the write and the trouble. */
    for (unsigned tries = 0;; tries++) {
        assert_true(tries < 100);
        write_at(fd, "words", 5, 0);
        write_file("full", "", 0);
        if (fsync(fd))
            return fd;
        succeeds(unlink("full"));
    }
}

static void a_mount_that_cannot_commit_goes_on_working(void **state)
{
    (void)state;
    mount_rigged("");
    int fd = leave_change_waiting();
    expect_line(1, "still mounted: recent changes are only in memory", FORCE "mnt");
    assert_true(range_holds(fd, "words", 5, 0));
    succeeds(unlink("full"));
    force();
    mount_volume("");
    assert_true(file_holds("mnt/file", "words", 5));
    unmount_volume();
}

static void a_volume_inside_another_is_locked_first(void **state)
{
    (void)state;
    mount_volume("");
    shell(MKFS "mnt/vol && mkdir inner && " DYNAFS "mnt/vol inner");
    write_at(open_file("inner/file", O_WRONLY | O_CREAT), "words", 5, 0);
    force();
    expect_line(1, LOCKED, "dynafs --status inner");
    mount_volume("");
    shell(DYNAFS "mnt/vol inner && grep words inner/file && dynafs --unmount inner");
    unmount_volume();
}

/* Without a network namespace of its own, --all would reach the daemons of whoever else uses this machine. */
static void need_own_daemons(void)
{
    need_root();
    if (unshare(CLONE_NEWNET) == 0 && unshare(CLONE_NEWNS) == 0)
        return;
    print_message("This test needs namespaces.\n");
    skip();
}

static void all_mounts_are_locked_wherever_they_are(void **state)
{
    (void)state;
    need_own_daemons();
    shell(FORCE "--all");
    mount_rigged("");
    shell("for name in plain detached hidden; do " MKFS
          "$name.vol && mkdir $name || exit; done; mkdir bound inner");
    shell(DYNAFS "plain.vol plain && mount --bind plain bound && " DYNAFS "detached.vol detached");
    shell(MKFS "plain/vol && " DYNAFS "plain/vol inner && echo words >inner/file");
    int detached = open_file("detached/file", O_RDWR | O_CREAT);
    write_at(detached, "words", 5, 0);
    shell("umount -l detached");
    shell("unshare --mount sh -c '" DYNAFS
          "hidden.vol hidden && touch ready && until [ -e enough ]; do sleep 0.05; "
          "done' >/dev/null 2>&1 &");
    eventually("test -e ready");
    leave_change_waiting();

    expect(1, "/mnt: it is not locked", FORCE "--all");
    shell("touch enough && for name in plain detached hidden; do flock --nonblock $name.vol true || exit; "
          "done");
    assert_unreadable(detached);
    expect_line(1, LOCKED, "dynafs --status bound");
    expect_line(1, LOCKED, "dynafs --status inner");
    shell("rm full && " FORCE "--all");
    expect_line(1, LOCKED, "dynafs --status mnt");
    shell(DYNAFS "plain.vol plain && " DYNAFS "plain/vol inner && grep words inner/file && " FORCE "--all");
}

#define AS_USER "setpriv --reuid 65534 --regid 65534 --clear-groups "

/* The user mounts, so in this program's own mount table /dev/fuse becomes what the fuse3 package makes it. */
static void a_user_locks_their_own_mounts_and_root_everyones(void **state)
{
    (void)state;
    need_own_daemons();
    shell("cp \"$(command -v dynafs)\" . && chown -R 65534:65534 . && mkdir nodes roots && "
          "mount -t tmpfs none nodes && cp -a /dev/fuse nodes && chmod 666 nodes/fuse && "
          "mount --bind nodes/fuse /dev/fuse");
    shell(MKFS "roots.vol && " DYNAFS "roots.vol roots -o allow_other");
    const char *mount = AS_USER "./" DYNAFS "vol mnt -o uid=65534,gid=65534";
    shell("%s && " AS_USER "sh -c 'exec 3>mnt/file && echo words >&3 && ./" FORCE "--all'", mount);
    expect_line(1, LOCKED, AS_USER "./dynafs --status mnt");
    expect_line(1, "as root or as the user who mounted it", AS_USER "./" FORCE "roots");
    shell("! " AS_USER "touch mnt/new && ! touch mnt/new && dynafs --status roots");

    shell("%s && " AS_USER "grep words mnt/file && " FORCE "--all", mount);
    expect_line(1, LOCKED, "dynafs --status roots");
    expect_line(1, LOCKED, "dynafs --status mnt");
    shell(AS_USER "./dynafs --unmount mnt && " NOT_MOUNTED);
    shell("%s && " FORCE "mnt && dynafs --unmount mnt && " NOT_MOUNTED, mount);

    shell("%s", mount);
    kill_daemon();
    clear_dead_mount();
    shell("umount /dev/fuse");
}

static void the_options_go_only_with_unmount(void **state)
{
    (void)state;
    need_own_daemons();
    expect_line(2, "--force goes with --unmount", "dynafs --force vol mnt");
    expect_line(2, "--force goes with --unmount", "dynafs --status --force mnt");
    expect_line(2, "--all goes with", "dynafs --unmount --all");
    expect_line(2, "--all goes with", FORCE "--all mnt");
    expect_line(2, "one mount point", FORCE);
    expect_line(1, "no dynafs volume is mounted here", FORCE "mnt");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mount_test(open_and_mapped_files_are_kept_and_cut_off),
        mount_test(names_links_and_snapshots_leave_the_cache_too),
        mount_test(the_mount_point_stays_locked_until_the_next_mount_or_unmount),
        mount_test(a_mount_that_fails_leaves_the_mount_point_locked),
        mount_test(a_volume_or_an_inner_path_names_the_mount_and_several_may_ask_at_once),
        mount_test(a_volume_is_found_whatever_the_mount_table_escapes_in_its_name),
        mount_test(a_mount_whose_daemon_died_does_not_pass_for_locked),
        mount_test(nothing_that_succeeded_is_lost_in_a_race),
        mount_test(a_mount_that_cannot_commit_goes_on_working),
        mount_test(a_volume_inside_another_is_locked_first),
        mount_test(all_mounts_are_locked_wherever_they_are),
        mount_test(a_user_locks_their_own_mounts_and_root_everyones),
        mount_test(the_options_go_only_with_unmount),
    };
    return run_mount_tests(tests);
}
