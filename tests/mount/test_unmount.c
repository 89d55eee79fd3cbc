/* Unmounting tells the truth, and the control channel that carries it. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/xattr.h>

#include "fs/base/call.h"
#include "fs/fuse/control.h"
#include "kernels/bytes.h"
#include "tests/mount/files.h"

/* The commit that --unmount asks for first has nothing to do, so only the daemon's very last one fails. */
static void a_failure_of_the_very_last_commit_is_heard(void **state)
{
    (void)state;
    pid_t pid = mount_rigged("");
    shell("echo words >mnt/file && sync mnt/file && touch unsyncable");
    expect_line(1, "could not be committed", "dynafs --unmount mnt");
    assert_int_equal(await_process(pid), 1);
}

static void a_daemon_that_dies_during_the_unmount_is_no_success(void **state)
{
    (void)state;
    pid_t pid = mount_rigged("");
    shell("echo words >mnt/file && touch hold-sync");
    /* The second line with the channel's name is the command's connection. */
    expect(1, "without confirming its last commit",
           "name=$(python3 -c 'import os; print(os.getxattr(\"mnt\", \"" DFS_CHANNEL_XATTR "\").decode())');"
           "dynafs --unmount mnt & until [ $(grep -c $name /proc/net/unix) = 2 ]; do sleep 0.01; done;"
           "kill -9 $(cat pid); wait $!");
    assert_int_equal(await_process(pid), 128 + SIGKILL);
}

/* Leaves a change that was accepted and cannot be committed, because of the file `trouble`. */
static pid_t mount_with_waiting_change(const char *options, const char *trouble)
{
    pid_t pid = mount_rigged(options);
    int fd = open_file("mnt/file", O_WRONLY | O_CREAT);
    /* The daemon may commit by itself between the write and the trouble. */
    for (unsigned tries = 0;; tries++) {
        assert_true(tries < 100);
        write_at(fd, "words", 5, 0);
        write_file(trouble, "", 0);
        if (fsync(fd))
            break;
        succeeds(unlink(trouble));
    }
    succeeds(close(fd));
    return pid;
}

static void assert_change_kept(pid_t pid)
{
    assert_int_equal(await_process(pid), 0);
    shell(NOT_MOUNTED " && rm log");
    mount_volume("");
    assert_true(file_holds("mnt/file", "words", 5));
    unmount_volume();
}

static void assert_state(const char *name)
{
    shell("dynafs --status mnt | tee status && grep -x 'state: *%s' status && grep '^cause: *[^ ]' status",
          name);
    shell("dynafs --status --json mnt | tee status && grep '\"state\": \"%s\"' status && "
          "grep -F \"$(sed -n 's/.*\"cause\": \"\\(..*\\)\",/\\1/p' status | grep . || echo no cause)\" log",
          name);
}

static void a_mount_whose_changes_wait_stays_and_says_why(void **state)
{
    (void)state;
    static const struct {
        const char *trouble, *state, *remedy;
    } cases[] = {{"full", "full", "free space"},
                 {"broken", "stalled", "working again"},
                 {"unsyncable", "stalled", "SIGTERM twice"}};
    for (size_t i = 0; i < DFS_COUNT(cases); i++) {
        pid_t pid = mount_with_waiting_change("", cases[i].trouble);
        assert_state(cases[i].state);
        expect_line(1, "still mounted", "dynafs --unmount mnt");
        expect_line(1, cases[i].remedy, "dynafs --unmount mnt");
        succeeds(unlink(cases[i].trouble));
        shell("dynafs --unmount mnt");
        assert_change_kept(pid);
    }
}

static void a_daemon_whose_mount_is_taken_away_keeps_trying_to_commit(void **state)
{
    (void)state;
    static const char *const ways[] = {"kill $(cat pid)", "fusermount3 -u mnt",
                                       "fusermount3 -u mnt && kill $(cat pid)"};
    for (size_t i = 0; i < DFS_COUNT(ways); i++) {
        pid_t pid = mount_with_waiting_change("", "full");
        shell("%s", ways[i]);
        eventually("grep 'keeps trying' log");
        expect_line(1, "only in memory", "dynafs --status mnt");
        expect_line(1, "only in memory", "dynafs --unmount mnt");
        succeeds(unlink("full"));
        assert_change_kept(pid);
    }
}

static void a_second_signal_gives_up_the_changes_that_wait(void **state)
{
    (void)state;
    pid_t pid = mount_with_waiting_change("", "full");
    succeeds(kill(pid, SIGTERM));
    eventually("grep 'keeps trying' log");
    succeeds(kill(pid, SIGTERM));
    assert_int_equal(await_process(pid), 1);
    shell("grep 'could not be committed' log && " FSCK "vol");
}

static void an_idle_mount_waits_for_its_commit(void **state)
{
    (void)state;
    pid_t pid = mount_with_waiting_change("--idle 10h", "full");
    shell("touch slept");
    eventually("grep 'staying mounted although it is idle' log");
    shell("mountpoint mnt && rm full");
    assert_change_kept(pid);
}

static void assert_loss_is_told(pid_t pid, const char *name)
{
    assert_state(name);
    shell("touch slept");
    eventually("grep 'staying mounted although it is idle' log");
    expect_line(1, "unmounted, but some changes could not be committed", "dynafs --unmount mnt");
    assert_int_equal(await_process(pid), 1);
    shell(NOT_MOUNTED);
}

static void a_failed_mount_stays_until_an_unmount_has_told_of_it(void **state)
{
    (void)state;
    assert_loss_is_told(mount_with_waiting_change("--idle 10h", "doomed"), "failed");
}

static void a_dropped_store_fails_the_unmount_although_commits_work(void **state)
{
    (void)state;
    use_loop_disk("ext4", 96);
    pid_t pid = mount_rigged("--idle 10h");
    const size_t len = (size_t)128 * MIB;
    int fd = open_file("mnt/file", O_RDWR | O_CREAT);
    succeeds(ftruncate(fd, (off_t)len));
    uint8_t *map = mmap(NULL, len, PROT_WRITE, MAP_SHARED, fd, 0);
    assert_true(map != MAP_FAILED);
    memset(map, 'x', len);
    fails_with(ENOSPC, msync(map, len, MS_SYNC));
    succeeds(munmap(map, len));
    close(fd);
    shell("rm mnt/file && sync mnt");
    assert_loss_is_told(pid, "dropped");
    shell(FSCK "vol");
}

enum { MAPPED_LEN = 8 * MIB };
static uint8_t mapped[MAPPED_LEN];

/* Every other page, so that each needs a request of its own. Closing first leaves nothing that waits for
 * them. */
static void store_through_a_mapping(void)
{
    int fd = open_file("mnt/file", O_RDWR | O_CREAT);
    succeeds(ftruncate(fd, MAPPED_LEN));
    uint8_t *map = mmap(NULL, MAPPED_LEN, PROT_WRITE, MAP_SHARED, fd, 0);
    assert_true(map != MAP_FAILED);
    succeeds(close(fd));
    for (size_t off = 0; off < MAPPED_LEN; off += (size_t)2 * PAGE) {
        fill(mapped + off, PAGE, off);
        memcpy(map + off, mapped + off, PAGE);
    }
    succeeds(munmap(map, MAPPED_LEN));
}

static void mapped_stores_survive_an_unmount_from_a_slow_disk(void **state)
{
    (void)state;
    for (unsigned by_signal = 0; by_signal < 2; by_signal++) {
        shell("touch slow");
        pid_t pid = mount_rigged("");
        store_through_a_mapping();
        if (by_signal)
            succeeds(kill(pid, SIGTERM));
        else
            shell("dynafs --unmount mnt");
        assert_int_equal(await_process(pid), 0);
        mount_volume("");
        assert_true(file_holds("mnt/file", mapped, MAPPED_LEN));
        shell("rm mnt/file log");
        unmount_volume();
    }
}

static void a_bind_mount_that_remains_fails_the_unmount_of_a_writer(void **state)
{
    (void)state;
    need_root();
    mount_volume("");
    shell("mkdir bound && mount --bind mnt bound");
    expect_line(1, "bind mount", "dynafs --unmount mnt");
    shell("dynafs --unmount bound");
    mount_volume("-o ro");
    shell("mount --bind mnt bound && dynafs --unmount mnt && dynafs --unmount bound");
}

static void a_daemon_out_of_reach_is_unmounted_but_not_vouched_for(void **state)
{
    (void)state;
    need_root();
    mount_volume("");
    pid_t pid = daemon_pid();
    expect_line(1, "another network namespace", "unshare -n dynafs --unmount mnt");
    assert_int_equal(await_process(pid), 0);
}

static char channel[DFS_CHANNEL_NAME_MAX];

static int answer_to(const char *command)
{
    struct dfs_call call;
    struct dfs_answer answer;
    if (dfs_call_open(&call, channel))
        return 1;
    int err = dfs_call_ask(&answer, &call, command, -1);
    dfs_call_close(&call);
    return err ? 1 : answer.err;
}

static bool guest_is_refused(unsigned index)
{
    (void)index;
    return setuid(GUEST) == 0 && answer_to(DFS_COMMAND_COMMIT) == -EACCES &&
           answer_to(DFS_COMMAND_STATE) == -EACCES;
}

static void only_the_owner_and_root_may_send_commands(void **state)
{
    (void)state;
    need_root();
    mount_volume("-o allow_other");
    succeeds(getxattr("mnt", DFS_CHANNEL_XATTR, channel, sizeof channel - 1));
    in_parallel(1, guest_is_refused);
    expect_line(1, "as the user who mounted it",
                "cp \"$(command -v dynafs)\" . && " AS_GUEST "./dynafs --unmount mnt");
    struct dfs_call silent;
    assert_int_equal(dfs_call_open(&silent, channel), 0);
    for (unsigned i = 0; i < 100; i++)
        assert_int_equal(answer_to(DFS_COMMAND_COMMIT), 0);
    assert_int_equal(answer_to("dance"), -ENOSYS);
    unmount_volume();
    struct dfs_answer answer;
    assert_int_equal(dfs_call_listen(&answer, &silent, 0), 0);
    assert_true(answer.kind == DFS_ANSWER_FAREWELL && answer.err == 0);
    dfs_call_close(&silent);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mount_test(a_failure_of_the_very_last_commit_is_heard),
        mount_test(a_daemon_that_dies_during_the_unmount_is_no_success),
        mount_test(a_mount_whose_changes_wait_stays_and_says_why),
        mount_test(a_daemon_whose_mount_is_taken_away_keeps_trying_to_commit),
        mount_test(a_second_signal_gives_up_the_changes_that_wait),
        mount_test(an_idle_mount_waits_for_its_commit),
        mount_test(a_failed_mount_stays_until_an_unmount_has_told_of_it),
        mount_test(a_dropped_store_fails_the_unmount_although_commits_work),
        mount_test(mapped_stores_survive_an_unmount_from_a_slow_disk),
        mount_test(a_bind_mount_that_remains_fails_the_unmount_of_a_writer),
        mount_test(a_daemon_out_of_reach_is_unmounted_but_not_vouched_for),
        mount_test(only_the_owner_and_root_may_send_commands),
    };
    return run_mount_tests(tests);
}
