/* dynafs-mkfs, as a user meets it. */
#include <signal.h>
#include <stdio.h>

#include "fs/header/secret.h"
#include "tests/cli/shell.h"

#define MKFS "echo pw | dynafs-mkfs" QUICK

static void the_options_reach_the_header(void **state)
{
    (void)state;
    expect(0, "dynafs --passfile 'my pw' vol MOUNTPOINT",
           "echo pw >'my pw'; dynafs-mkfs --passfile 'my pw' --cipher aes-256-gcm --chunk-size 64K "
           "--kdf-memory 3 --kdf-time 1 vol");
    assert_int_equal(try_passfile("my pw"), 0);
    expect(0, "\"cipher\": \"aes-256-gcm\"", "dynafs-key list --json vol");
    expect(0, "\"chunk_size\": 65536", "dynafs-key list --json vol");
    expect(0, "\"memory_mib\": 3,", "dynafs-key list --json vol");
    expect(1, "", "dynafs-key list vol | grep recovery");
}

static void only_an_empty_folder_will_do(void **state)
{
    (void)state;
    expect(0, "cipher meaa", "mkdir -p disk/lost+found; " MKFS "disk && cp -r disk before");
    expect_line(1, "already a volume", MKFS "disk");
    expect(0, "", "diff -r before disk");
    expect_line(1, "not empty (it contains '.hidden')", "mkdir full; touch full/.hidden; " MKFS "full");
    expect_line(0, ".hidden", "ls -A full");
    expect_line(1, "Not a directory", MKFS "full/.hidden");
    expect_line(1, "its parent", MKFS "absent/vol");
}

static void bad_requests_make_nothing(void **state)
{
    (void)state;
    expect_line(2, "unknown cipher 'rot13'", MKFS "--cipher rot13 vol");
    expect_line(2, "--allow-weak-cipher", MKFS "--cipher meaa-bare vol");
    expect_line(2, "power of two", MKFS "--chunk-size 12K vol");
    expect_line(2, "power of two", MKFS "--chunk-size 2M vol");
    expect_line(2, "1 to 4096", MKFS "--kdf-memory 0 vol");
    expect_line(2, "exactly one", MKFS "vol extra");
    expect_line(1, "empty", "echo | dynafs-mkfs vol");
    expect_line(1, "no terminal", "dynafs-mkfs vol");
    expect(0, "meaa-bare", "dynafs-mkfs --cipher help");
    expect(1, "", "ls -A | grep .");
    expect(0, "neither secret nor authentic", MKFS "--cipher meaa-bare --allow-weak-cipher vol");
}

static void a_failed_write_is_undone(void **state)
{
    (void)state;
    expect_line(1, "vol: ", "ulimit -f 1; " MKFS "vol");
    expect(1, "", "test -e vol");
    expect_line(1, "disk: ", "mkdir -p disk/lost+found; ulimit -f 1; " MKFS "disk");
    expect_line(0, "lost+found", "ls -A disk");
}

static void a_terminal_is_shown_a_recovery_key_that_works(void **state)
{
    (void)state;
    struct terminal terminal;
    terminal_start(&terminal, "exec dynafs-mkfs" QUICK "vol");
    terminal_answer(&terminal, "New password: ", "hunter2\r");
    terminal_answer(&terminal, "Repeat it: ", "hunter2\r");
    terminal_answer(&terminal, "only once.\r\n    ", "");
    assert_int_equal(terminal_finish(&terminal), 0);
    assert_null(strstr(terminal.screen, "hunter2"));
    char command[128];
    snprintf(command, sizeof command, "echo hunter2 >pw; echo '%.*s' >recovery", DFS_RECOVERY_TEXT_LEN - 1,
             terminal.screen + terminal.seen);
    expect(0, "", command);
    assert_int_equal(try_passfile("pw"), 0);
    assert_int_equal(try_passfile("recovery"), 0);
}

static void leaving_the_prompt_makes_nothing(void **state)
{
    (void)state;
    for (int interrupted = 0; interrupted <= 1; interrupted++) {
        struct terminal terminal;
        terminal_start(&terminal, "exec dynafs-mkfs" QUICK "vol");
        terminal_answer(&terminal, "New password: ", "one\r");
        terminal_answer(&terminal, "Repeat it: ", interrupted ? "on\003" : "two\r");
        assert_int_equal(terminal_finish(&terminal), interrupted ? 128 + SIGINT : 1);
        expect(1, "", "test -e vol");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(the_options_reach_the_header),
        scratch_test(only_an_empty_folder_will_do),
        scratch_test(bad_requests_make_nothing),
        scratch_test(a_failed_write_is_undone),
        scratch_test(a_terminal_is_shown_a_recovery_key_that_works),
        scratch_test(leaving_the_prompt_makes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
