/* The daemon's life: its terminal, signals, idleness and death. */
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "fs/base/clock.h"
#include "fs/fuse/control.h"
#include "fs/fuse/idle.h"
#include "kernels/bytes.h"
#include "tests/mount/files.h"

static void unmounting_and_mounting_at_once_loses_nothing(void **state)
{
    (void)state;
    mount_volume("");
    /* Unlike dynafs --unmount, this returns before the daemon has committed. */
    for (unsigned i = 1; i <= 100; i++)
        shell("echo %u >>mnt/file && fusermount3 -u mnt && " DYNAFS "vol mnt", i);
    shell("seq 100 | cmp - mnt/file");
    unmount_volume();
}

static void sigterm_commits_and_unmounts(void **state)
{
    (void)state;
    mount_volume("");
    pid_t pid = daemon_pid();
    write_file("mnt/file", "words", 5);
    succeeds(kill(pid, SIGTERM));
    assert_int_equal(await_process(pid), 0);
    shell(NOT_MOUNTED);
    mount_volume("");
    assert_true(file_holds("mnt/file", "words", 5));
}

/* Looks from this process, since a child would write the open files back as it closed its copies. */
static void await_detachment(void)
{
    char mountpoint[PATH_MAX], source[PATH_MAX];
    assert_int_equal(dfs_mounts_resolve(mountpoint, "mnt"), 0);
    for (unsigned waited_ms = 0; dfs_mounts_find(source, mountpoint, NULL) == 0; waited_ms++) {
        assert_true(waited_ms < 30000);
        usleep(1000);
    }
}

static int terminate_with_an_open_file(pid_t *pid)
{
    mount_volume("");
    *pid = daemon_pid();
    int fd = open_file("mnt/file", O_RDWR | O_CREAT);
    write_at(fd, "before", 6, 0);
    succeeds(kill(*pid, SIGTERM));
    await_detachment();
    return fd;
}

static void after_sigterm_open_files_work_until_they_are_closed(void **state)
{
    (void)state;
    pid_t pid;
    int fd = terminate_with_an_open_file(&pid);
    write_at(fd, "after", 5, 6);
    succeeds(close(fd));
    assert_int_equal(await_process(pid), 0);
    mount_volume("");
    assert_true(file_holds("mnt/file", "beforeafter", 11));
}

static void after_sigterm_every_command_names_the_daemon_that_still_serves(void **state)
{
    (void)state;
    static const char *const commands[] = {"dynafs --status mnt", "dynafs --unmount mnt", DYNAFS "vol mnt",
                                           FSCK "vol || exit 1"};
    pid_t pid;
    int fd = terminate_with_an_open_file(&pid);
    char words[256];
    snprintf(
        words, sizeof words,
        "no longer mounted, but its daemon still serves files that are open; close them, or send it SIGTERM "
        "again (the daemon is process %d)",
        pid);
    for (size_t i = 0; i < DFS_COUNT(commands); i++)
        expect_line(1, words, commands[i]);
    succeeds(close(fd));
    assert_int_equal(await_process(pid), 0);
    expect_line(1, "no dynafs volume is mounted", "dynafs --status mnt");
}

static void a_second_sigterm_does_not_wait_and_spares_the_next_mount(void **state)
{
    (void)state;
    pid_t pid;
    int fd = terminate_with_an_open_file(&pid);
    shell(MKFS "other && " DYNAFS "other mnt");
    succeeds(kill(pid, SIGTERM));
    assert_int_equal(await_process(pid), 0);
    close(fd);
    shell("dynafs --unmount mnt");
    mount_volume("");
    assert_true(file_holds("mnt/file", "before", 6));
}

static void a_busy_mount_stays_and_says_why(void **state)
{
    (void)state;
    mount_volume("");
    int fd = open_file("mnt/file", O_RDWR | O_CREAT);
    expect_line(1, "in use", "dynafs --unmount mnt");
    write_at(fd, "words", 5, 0);
    succeeds(close(fd));
    assert_lasting("mnt/file", "words", 5);
}

/* A busy machine may leave a mount idle for long enough by accident, which these tests allow for. */
#define IDLE "--idle 700ms "
#define IDLE_NS (700 * DFS_MS)

static int mount_for_idling(void)
{
    mount_volume("");
    write_file("mnt/file", "", 0);
    unmount_volume();
    for (unsigned tries = 0; tries < 20; tries++) {
        mount_volume(IDLE);
        int fd = open("mnt/file", O_RDWR | O_CLOEXEC);
        if (fd >= 0)
            return fd;
    }
    return open_file("mnt/file", O_RDWR);
}

static void an_idle_mount_ends_once_nothing_is_open_or_in_use(void **state)
{
    (void)state;
    int fd = mount_for_idling();
    pid_t pid = daemon_pid();
    write_at(fd, "words", 5, 0);
    usleep(2 * IDLE_NS / 1000);
    shell("mountpoint mnt");
    uint64_t start = dfs_now_ns(), used = start;
    succeeds(close(fd));
    /* The kernel's cache could serve these reads alone. */
    for (uint64_t now; (now = dfs_now_ns()) < start + 2 * IDLE_NS && file_holds("mnt/file", "words", 5);) {
        used = now;
        usleep(20000);
    }
    assert_true(dfs_now_ns() >= dfs_min(start + 2 * IDLE_NS, used + IDLE_NS));
    assert_int_equal(await_process(pid), 0);
    shell(NOT_MOUNTED);
    mount_volume("");
    assert_true(file_holds("mnt/file", "words", 5));
}

static void time_spent_suspended_counts_as_idle(void **state)
{
    (void)state;
    pid_t pid = mount_rigged("--idle 10h");
    shell("echo words >mnt/file && touch slept");
    assert_int_equal(await_process(pid), 0);
    shell(NOT_MOUNTED);
}

static void idleness_is_counted_from_the_last_use(void **state)
{
    (void)state;
    static const struct {
        struct dfs_idle_sample now;
        bool due;
    } steps[] = {
        {{0, 99, 99}, false},    {{1, 150, 150}, false},                         /* Used. */
        {{1, 249, 249}, false},  {{1, 250, 250}, true},  {{2, 251, 251}, false}, /* Used again. */
        {{2, 252, 400}, true},                                                   /* Suspended. */
        {{3, 253, 600}, true},   /* Used, and suspended before the next sample. */
        {{4, 900, 1247}, false}, /* Used while the samples were held up. */
    };
    struct dfs_idle idle = {0};
    for (size_t i = 0; i < DFS_COUNT(steps); i++)
        assert_int_equal(dfs_idle_is_due(&idle, steps[i].now, 100), steps[i].due);
}

static void the_daemon_follows_a_mount_that_has_moved(void **state)
{
    (void)state;
    need_fuse();
    shell("mkdir -p old/mnt && rmdir mnt && ln -s old/mnt mnt");
    mount_volume("");
    pid_t pid = daemon_pid();
    succeeds(rename("old", "new"));
    succeeds(kill(pid, SIGTERM));
    assert_int_equal(await_process(pid), 0);
    shell("! grep -F $PWD /proc/self/mounts");
    shell(DYNAFS IDLE "vol new/mnt && mv new old");
    eventually("! grep -F $PWD /proc/self/mounts");
}

/* The daemon gets a /dev of its own, in which this test's socket is the system log. */
static void the_daemon_logs_to_syslog(void **state)
{
    (void)state;
    need_root();
    shell("mkdir dev && mount -t tmpfs none dev && cp -a /dev/fuse /dev/null dev");
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    succeeds(
        bind(fd, (struct sockaddr *)&(struct sockaddr_un){AF_UNIX, "dev/log"}, sizeof(struct sockaddr_un)));
    shell("unshare -m sh -c 'mount --bind dev /dev && " DYNAFS "vol mnt && dynafs --unmount mnt'");
    static const char *const expected[] = {"/mnt at generation ", "/vol: unmounted"};
    for (size_t i = 0; i < DFS_COUNT(expected); i++) {
        char line[1024] = "";
        assert_int_equal(poll(&(struct pollfd){fd, POLLIN, 0}, 1, 30000), 1);
        succeeds(recv(fd, line, sizeof line - 1, 0));
        assert_memory_equal(line, "<30>", 4); /* LOG_DAEMON and LOG_INFO. */
        assert_non_null(strstr(line, " dynafs["));
        assert_non_null(strstr(line, expected[i]));
    }
}

static void the_daemon_holds_no_pipe_of_its_caller(void **state)
{
    (void)state;
    need_fuse();
    shell("cat pw | dynafs vol mnt 2>&1 3>&1 9>&1 | timeout 30 cat");
    unmount_volume();
    shell("dynafs --passfile /dev/fd/7 vol mnt 7<pw <&- >&- 2>&-");
    unmount_volume();
}

static void the_daemon_takes_a_password_from_a_terminal_and_outlives_it(void **state)
{
    (void)state;
    need_fuse();
    struct terminal terminal;
    terminal_start(&terminal, "dynafs vol mnt");
    terminal_answer(&terminal, "assword", "secret-words\n");
    assert_int_equal(terminal_finish(&terminal), 0);
    assert_null(strstr(terminal.screen, "secret-words"));
    pid_t pid = daemon_pid();
    assert_int_equal(getsid(pid), pid);
    succeeds(kill(pid, SIGHUP));
    write_file("mnt/file", "words", 5);
    unmount_volume();
}

static void ctrl_c_at_the_prompt_restores_the_terminal(void **state)
{
    (void)state;
    need_fuse();
    struct terminal terminal;
    terminal_start(&terminal, "exec dynafs vol mnt");
    terminal_answer(&terminal, "assword", "half\003");
    assert_int_equal(terminal_finish(&terminal), 128 + SIGINT);
    shell(NOT_MOUNTED);
}

/* A full pipe holds the daemon at its warning of a stray file. */
static void a_mount_interrupted_after_the_prompt_is_no_success(void **state)
{
    (void)state;
    need_fuse();
    expect(128 + SIGTERM, "",
           "touch mnt/stray; mkfifo errors; exec 3<>errors; dd if=/dev/zero of=errors bs=4K oflag=nonblock;"
           "dynafs --extpass 'echo $PPID >pid; cat pw' vol mnt 2>&3 &"
           "timeout 60 sh -c 'until grep -qs \"SigBlk.*4003$\" /proc/$(cat pid)/status; do sleep 0.01; done' "
           "2>&-; kill $!; wait $!");
    shell(NOT_MOUNTED);
}

static void a_mount_that_is_stuck_starting_heeds_sigterm(void **state)
{
    (void)state;
    shell("touch hold-open");
    start_rigged("");
    eventually("test -e held");
    succeeds(kill(rigged_pid(), SIGTERM));
    assert_int_equal(await_process(rigged_pid()), 128 + SIGTERM);
    mount_volume("");
    unmount_volume();
}

static void ctrl_c_in_the_foreground_commits_and_unmounts(void **state)
{
    (void)state;
    need_fuse();
    struct terminal terminal;
    terminal_start(&terminal, "exec " DYNAFS "-f vol mnt");
    terminal_answer(&terminal, "is mounted on", "");
    write_file("mnt/file", "words", 5);
    terminal_answer(&terminal, "root hash", "\003");
    assert_int_equal(terminal_finish(&terminal), 0);
    shell(NOT_MOUNTED);
    mount_volume("");
    assert_true(file_holds("mnt/file", "words", 5));
}

static void a_dead_mount_names_the_command_that_clears_it(void **state)
{
    (void)state;
    mount_volume("");
    kill_daemon();
    expect_line(1, "dead", "dynafs --status mnt/");
    expect_line(1, "clear it with: dynafs --unmount /", DYNAFS "vol mnt/");
    expect_line(1, "unmounted, but its daemon had died",
                "eval \"$(" DYNAFS "vol mnt 2>&1 | sed 's/.*clear it with: //')\"");
    mount_volume("");
}

static void no_secret_reaches_the_command_line_a_core_dump_or_a_file(void **state)
{
    (void)state;
    need_fuse();
    shell("mkdir tmp; ulimit -c unlimited; TMPDIR=$PWD/tmp dynafs vol mnt <pw");
    pid_t pid = daemon_pid();
    shell("yes plain-words | head -99999 >mnt/plain-name && sync mnt/plain-name");
    shell("grep -q mnt /proc/%d/cmdline && ! grep secret-words /proc/%d/cmdline", pid, pid);
    shell("grep 'core file size  *0  *0 ' /proc/%d/limits", pid);
    succeeds(kill(pid, SIGQUIT));
    int status;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_true(WIFSIGNALED(status) && !WCOREDUMP(status));
    expect(1, "", "grep -r -e secret-words -e plain-words -e plain-name vol tmp");
}

int main(void)
{
    signal(SIGQUIT, SIG_DFL); /* Ignored if the tests run in the background. */
    const struct CMUnitTest tests[] = {
        mount_test(unmounting_and_mounting_at_once_loses_nothing),
        mount_test(sigterm_commits_and_unmounts),
        mount_test(after_sigterm_open_files_work_until_they_are_closed),
        mount_test(after_sigterm_every_command_names_the_daemon_that_still_serves),
        mount_test(a_second_sigterm_does_not_wait_and_spares_the_next_mount),
        mount_test(a_busy_mount_stays_and_says_why),
        mount_test(an_idle_mount_ends_once_nothing_is_open_or_in_use),
        mount_test(time_spent_suspended_counts_as_idle),
        cmocka_unit_test(idleness_is_counted_from_the_last_use),
        mount_test(the_daemon_follows_a_mount_that_has_moved),
        mount_test(the_daemon_logs_to_syslog),
        mount_test(the_daemon_holds_no_pipe_of_its_caller),
        mount_test(the_daemon_takes_a_password_from_a_terminal_and_outlives_it),
        mount_test(ctrl_c_at_the_prompt_restores_the_terminal),
        mount_test(a_mount_interrupted_after_the_prompt_is_no_success),
        mount_test(a_mount_that_is_stuck_starting_heeds_sigterm),
        mount_test(ctrl_c_in_the_foreground_commits_and_unmounts),
        mount_test(a_dead_mount_names_the_command_that_clears_it),
        mount_test(no_secret_reaches_the_command_line_a_core_dump_or_a_file),
    };
    return run_mount_tests(tests);
}
