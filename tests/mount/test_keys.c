/* dynafs-key on a volume that is mounted. */
#include <limits.h>
#include <signal.h>

#include "fs/base/call.h"
#include "fs/header/exchange.h"
#include "tests/mount/rig.h"

#define KEY(command) "dynafs-key " command " --passfile pw "

static void make_passwords(void)
{
    shell("for word in one two three; do echo $word >$word; done");
}

static void assert_opens(const char *passfile, bool opens)
{
    char command[128];
    snprintf(command, sizeof command, "rm -rf probe && cp -r vol probe && dynafs-fsck --passfile %s probe",
             passfile);
    expect(opens ? 0 : 8, opens ? "" : "wrong password", command);
}

static void every_command_works_given_the_volume_or_the_mount_point(void **state)
{
    (void)state;
    make_passwords();
    mount_logged("");
    shell("echo words >mnt/file && sync mnt/file");
    expect(0, "Slot 1", KEY("add") "--new-passfile one" QUICK "vol");
    expect(0, "Slot 1", "dynafs-key change --passfile one --new-passfile two" QUICK "mnt");
    shell("dynafs-key recovery --passfile two mnt >recovery");
    expect(0, "Slot 3", "dynafs-key add --passfile recovery --new-passfile three" QUICK "mnt/");
    expect(0, "password in slot 3", KEY("remove") "--slot 3 vol");
    shell("dynafs-key list --json vol >stored && dynafs-key list --json mnt | diff stored -");
    shell("cmp vol/header vol/header.bak && [ $(grep -c 'keys were changed' log) = 5 ]");
    shell("dynafs-fsck mnt && echo more >>mnt/file");
    unmount_volume();
    assert_opens("one", false);
    assert_opens("three", false);
    assert_opens("recovery", true);
    expect(0, "words\nmore", "dynafs --passfile two vol mnt && cat mnt/file");
}

static void a_mount_is_no_substitute_for_a_current_key(void **state)
{
    (void)state;
    make_passwords();
    mount_volume("");
    expect(0, "Slot 0", KEY("change") "--new-passfile one" QUICK "mnt");
    shell("cp vol/header before");
    expect_line(12, "wrong password", KEY("add") "--new-passfile two mnt");
    expect_line(1, "no terminal", "dynafs-key recovery mnt");
    expect_line(1, "last key", "dynafs-key remove --passfile one mnt");

    struct dfs_header_offer offer;
    struct dfs_call call;
    struct dfs_error said;
    char mountpoint[PATH_MAX];
    int fd = open("before", O_RDONLY | O_CLOEXEC);
    assert_int_equal(read(fd, offer.base, sizeof offer.base), sizeof offer.base);
    struct dfs_header next;
    assert_int_equal(dfs_header_parse(&next, offer.base, sizeof offer.base, NULL), 0);
    next.serial++;
    assert_int_equal(dfs_header_encode(offer.next, &next, &(struct dfs_master_key){0}), 0);
    assert_non_null(realpath("mnt", mountpoint));
    assert_int_equal(dfs_call_open_mount(&call, mountpoint, NULL), 0);
    struct dfs_argument argument = {&offer, sizeof offer};
    assert_int_equal(dfs_call_run(&said, &call, DFS_COMMAND_KEYS, &argument, 1, NULL), -EKEYREJECTED);
    memcpy(offer.next, offer.base, sizeof offer.next);
    assert_int_equal(dfs_call_run(&said, &call, DFS_COMMAND_KEYS, &argument, 1, NULL), -EKEYREJECTED);
    argument.len--;
    assert_int_equal(dfs_call_run(&said, &call, DFS_COMMAND_KEYS, &argument, 1, NULL), -EPROTO);
    dfs_call_close(&call);
    shell("cmp before vol/header && cmp before vol/header.bak");
}

/* Runs `other` while `command` is at its first prompt, and so has read the header already. */
static void overtake(int status, const char *words, const char *command, const char *password,
                     const char *other)
{
    struct terminal terminal;
    terminal_start(&terminal, command);
    terminal_answer(&terminal, "Password: ", "");
    shell("%s", other);
    terminal_answer(&terminal, "", password);
    assert_int_equal(terminal_finish(&terminal), status);
    assert_non_null(strstr(terminal.screen, words));
}

static void race_for_the_keys(void)
{
    make_passwords();
    overtake(0, "Slot 2", "exec dynafs-key add --new-passfile two" QUICK "vol", "secret-words\r",
             KEY("add") "--new-passfile one" QUICK "vol");
    overtake(1, "already opens slot 3", "exec dynafs-key add --new-passfile three" QUICK "vol", "one\r",
             KEY("add") "--new-passfile three" QUICK "vol");
    overtake(12, "removed the key that you gave", "exec dynafs-key remove --slot 0 vol", "three\r",
             KEY("remove") "--slot 3 vol");
    overtake(1, "just put a password in slot 2", "exec dynafs-key remove --slot 2 vol", "one\r",
             "dynafs-key change --passfile two --new-passfile three" QUICK "vol");
    overtake(1, "just put a recovery key", "exec dynafs-key recovery vol", "one\r",
             KEY("recovery") "vol >recovery");
    shell("for n in 1 2 3 4 5 6; do echo $n | " KEY("add") QUICK "vol & done; wait");
    expect_line(0, "9", "dynafs-key list vol | grep -c password");
    shell("for n in 1 2 3 4 5 6; do echo $n | dynafs-key remove vol & done; wait");
    expect_line(0, "3", "dynafs-key list vol | grep -c password");
    shell("for key in one three recovery; do dynafs-key remove --passfile $key vol || exit; done");
}

static void changes_at_once_through_a_daemon_lose_nothing(void **state)
{
    (void)state;
    mount_volume("");
    race_for_the_keys();
    unmount_volume();
}

static void changes_at_once_beside_a_reader_lose_nothing(void **state)
{
    (void)state;
    mount_volume("-o ro,follow");
    race_for_the_keys();
    expect(0, "Slot 1", KEY("add") "--new-passfile one" QUICK "mnt");
    expect(0, "Serial:      23", "dynafs-key list mnt");
    shell("dynafs-fsck mnt");
    unmount_volume();
}

static void checks_and_copies_go_on_and_a_copy_tells_of_the_change(void **state)
{
    (void)state;
    make_passwords();
    mount_volume("");
    expect_line(0, "Up to date", "head -c 1M /dev/urandom >mnt/file && dynafs-copy mnt copy");
    shell("{ until [ -e stop ]; do dynafs-fsck --repair mnt && dynafs-copy mnt copy || touch failed; done; "
          "touch stopped; } >said 2>&1 &");
    shell("for _ in 1 2 3 4 5; do " KEY("recovery") "mnt || exit; done; touch stop");
    eventually("test -e stopped");
    shell("[ ! -e failed ] || ! cat said");
    shell(KEY("change") "--new-passfile one" QUICK "mnt");
    expect(0, "has the new keys", "dynafs-copy mnt copy");
    expect_line(0, "to date", "dynafs-copy mnt copy");
    shell("dynafs-fsck --passfile one copy");
    expect(8, "wrong password", FSCK "copy");
}

static void a_daemon_that_fails_or_dies_leaves_the_old_keys(void **state)
{
    (void)state;
    make_passwords();
    pid_t pid = mount_rigged("");
    shell("touch full");
    expect_line(1, "keep both", KEY("change") "--new-passfile one" QUICK "mnt");
    shell("rm full && touch hold-sync");
    shell("{ " KEY("change") "--new-passfile one" QUICK "mnt; echo $? >status; } >said 2>&1 &");
    eventually("test -e held");
    succeeds(kill(pid, SIGKILL));
    assert_int_equal(await_process(pid), 128 + SIGKILL);
    eventually("test -s status");
    expect(0, "keep both", "grep 1 status && cat said");
    expect_line(1, "dynafs --unmount", KEY("recovery") "mnt");
    expect(0, "Slot 1", KEY("add") "--new-passfile one" QUICK "vol");
    clear_dead_mount();
    shell(FSCK "vol");
}

static void only_the_volume_that_was_named_is_changed(void **state)
{
    (void)state;
    make_passwords();
    mount_volume("");
    shell(MKFS "other && cp -r other/. mnt && cp vol/header before");
    expect(0, "Slot 1", KEY("add") "--new-passfile one" QUICK "mnt");
    shell("cmp before vol/header && ! cmp other/header mnt/header && rm -r mnt/*");
    shell("mv vol moved && mv other vol");
    expect(0, "Slot 1", KEY("add") "--new-passfile one" QUICK "vol");
    shell("cmp before moved/header && ! cmp before vol/header");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mount_test(every_command_works_given_the_volume_or_the_mount_point),
        mount_test(a_mount_is_no_substitute_for_a_current_key),
        mount_test(changes_at_once_through_a_daemon_lose_nothing),
        mount_test(changes_at_once_beside_a_reader_lose_nothing),
        mount_test(checks_and_copies_go_on_and_a_copy_tells_of_the_change),
        mount_test(a_daemon_that_fails_or_dies_leaves_the_old_keys),
        mount_test(only_the_volume_that_was_named_is_changed),
    };
    return run_mount_tests(tests);
}
