/* Every route by which a key reaches a command. `dynafs-key recovery` stands for any that needs one. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "tests/cli/shell.h"
#include "tools/cli/cli.h"
#include "tools/cli/source.h"

static void one_password_opens_by_every_route(void **state)
{
    (void)state;
    make_header("caf\u00e9 au lait ");
    expect(0, "",
           "set -e; for form in 'caf\u00e9 au lait ' 'cafe\u0301 au lait \\n' '\ufeffcaf\u00e9 au lait "
           "\\r\\n'; do"
           "  printf \"$form\" >pw;"
           "  dynafs-key recovery --passfile pw vol;"
           "  dynafs-key recovery --extpass 'cat pw' vol;"
           "  cat pw | dynafs-key recovery vol;"
           "done");
    expect_line(12, "vol: wrong password", "echo 'caf\u00e9 au lait' | dynafs-key recovery vol");
    expect_line(12, "spaces are part of a password", "echo ' caf\u00e9 au lait ' | dynafs-key recovery vol");

    struct terminal terminal;
    terminal_start(&terminal, "exec dynafs-key recovery vol");
    terminal_answer(&terminal, "Password: ", "cafe\u0301 au lait \u00fc\177\r");
    assert_int_equal(terminal_finish(&terminal), 0);
    assert_null(strstr(terminal.screen, "lait"));
}

/* Types wrong passwords, and then `last`. */
static void mistype(struct terminal *terminal, unsigned wrong, const char *last)
{
    terminal_start(terminal, "exec dynafs-key add --new-passfile new" QUICK "'my vol'");
    for (unsigned i = 0; i < wrong; i++)
        terminal_answer(terminal, "Password: ", "wrong\r");
    terminal_answer(terminal, "Password: ", last);
}

static void a_terminal_gets_three_tries_and_then_a_pointer_to_the_recovery_key(void **state)
{
    (void)state;
    make_header("pw");
    expect(0, "", "mv vol 'my vol' && echo new >new");
    struct terminal terminal;
    mistype(&terminal, 2, "wrong\r");
    assert_int_equal(terminal_finish(&terminal), 12);
    assert_non_null(strstr(terminal.screen, "has no recovery key"));
    expect(0, "", "echo pw | dynafs-key recovery 'my vol'");
    mistype(&terminal, 2, "wrong\r");
    assert_int_equal(terminal_finish(&terminal), 12);
    assert_non_null(strstr(terminal.screen, "type your recovery key"));
    assert_non_null(strstr(terminal.screen, ": dynafs-key change 'my vol'\r\n"));
    mistype(&terminal, 2, "pw\r");
    assert_int_equal(terminal_finish(&terminal), 0);
    expect_line(12, "wrong password", "printf 'wrong\\npw\\n' | dynafs-key recovery 'my vol'");
}

static void only_a_new_password_must_be_alone_in_its_file(void **state)
{
    (void)state;
    make_header("pw");
    expect(0, "",
           "printf 'pw\\nnotes\\n' >pw; printf '# vault password\\nnew\\n' >comment; "
           "{ echo new; yes '' | head -n 40000; echo late; } >long; printf 'new\\r\\n\\r\\n \\t\\n' >blank");
    expect_line(1, "'comment' has a second line", "dynafs-key add --passfile pw --new-passfile comment vol");
    expect_line(1, "second line", "dynafs-key change --passfile pw --new-passfile long vol");
    expect_line(1, "second line", "dynafs-key change --passfile pw vol <comment");
    expect_line(1, "second line", "dynafs-mkfs --passfile comment other");
    expect_line(1, "second line", "cat comment | dynafs-mkfs --passfile /dev/stdin other");
    expect(0, "", "test ! -e other && dynafs-mkfs --extpass 'cat pw'" QUICK "other");
    expect(0, "", "cat pw | dynafs-mkfs" QUICK "piped && echo pw | dynafs-key recovery piped");
    expect(0, "", "dynafs-key change --passfile pw --new-passfile blank" QUICK "other");
    expect(0, "", "echo new | dynafs-key recovery other");
}

static void a_passfile_leaves_standard_input_unread(void **state)
{
    (void)state;
    make_header("pw");
    expect_line(0, "unread",
                "echo pw >pw; echo unread | { dynafs-key recovery --passfile pw vol >out 2>&1 && cat; }");
}

static void a_pipe_that_stays_open_is_not_waited_for(void **state)
{
    (void)state;
    make_header("pw");
    expect(0, "", "mkfifo pipe; exec 3<>pipe; echo pw >&3; dynafs-key recovery vol <pipe");
}

static void no_key_is_not_a_wrong_key(void **state)
{
    (void)state;
    make_header("pw");
    expect_line(1, "no terminal", "dynafs-key recovery vol");
    expect_line(1, "no terminal", "dynafs-key recovery vol <&-");
    expect_line(1, "empty", "echo | dynafs-key recovery vol");
    expect_line(1, "'absent': No such file", "dynafs-key recovery --passfile absent vol");
    expect_line(1, "Is a directory", "dynafs-key recovery --keyfile . vol");
    expect_line(1, "status 3", "dynafs-key recovery --extpass 'echo pw; exit 3' vol");
    expect_line(1, "UTF-16", "printf 'p\\0w\\0' >pw; dynafs-key recovery --passfile pw vol");
    expect_line(2, "only one", "dynafs-key recovery --passfile a --keyfile b vol");
}

static void endless_sources_are_refused(void **state)
{
    (void)state;
    make_header("pw");
    expect_line(1, "--keyfile", "dynafs-key recovery --passfile /dev/zero vol");
    expect_line(1, "8 MiB", "dynafs-key recovery --keyfile /dev/zero vol");
    expect(1, "4 KiB", "tr '\\0' x </dev/zero | dynafs-key recovery vol");
    expect(1, "4 KiB", "dynafs-key recovery --extpass 'tr -c x x </dev/zero' vol");
    expect_line(1, "8 MiB", "truncate -s 8388609 key; dynafs-key recovery --keyfile key vol");
    expect_line(12, "wrong key file", "truncate -s 8388608 key; dynafs-key recovery --keyfile key vol");
    expect_line(1, "empty", ": >key; dynafs-key recovery --keyfile key vol");
}

static void leaving_the_prompt_restores_the_terminal(void **state)
{
    (void)state;
    make_header("pw");
    struct terminal terminal;
    terminal_start(&terminal, "exec dynafs-key recovery vol");
    terminal_answer(&terminal, "Password: ", "half\003");
    assert_int_equal(terminal_finish(&terminal), 128 + SIGINT);

    terminal_start(&terminal, "exec dynafs-key recovery vol");
    terminal_answer(&terminal, "Password: ", "");
    kill(terminal.pid, SIGTERM);
    assert_int_equal(terminal_finish(&terminal), 128 + SIGTERM);

    terminal_start(&terminal, "exec dynafs-key recovery vol");
    terminal_answer(&terminal, "Password: ", "\004");
    assert_int_equal(terminal_finish(&terminal), 1);
}

static void a_terminal_never_cuts_a_password_short(void **state)
{
    (void)state;
    make_header("pw");
    char line[5002] = {0};
    memset(line, 'x', 5000);
    line[5000] = '\r';
    struct terminal terminal;
    terminal_start(&terminal, "exec dynafs-key recovery vol");
    terminal_answer(&terminal, "Password: ", line);
    assert_int_equal(terminal_finish(&terminal), 1);
    assert_non_null(strstr(terminal.screen, "too long"));
}

static void a_folder_that_is_no_volume_asks_for_nothing(void **state)
{
    (void)state;
    expect_line(1, "a\\x0ab: not a dynafs volume",
                "mkdir 'a\nb'; dynafs-key recovery --extpass 'touch asked' a?b");
    expect(0, "", "test ! -e asked && rmdir a?b");
}

static void mount_options_name_the_same_sources(void **state)
{
    (void)state;
    struct dfs_key_source source = {0};
    assert_int_equal(dfs_key_source_set_mount_option(&source, "passfiles=x", NULL), 0);
    assert_int_equal(dfs_key_source_set_mount_option(&source, "ro", NULL), 0);
    assert_int_equal(dfs_key_source_set_mount_option(&source, "extpass=echo a=b", NULL), 1);
    assert_int_equal(dfs_key_source_set_mount_option(&source, "keyfile=x", NULL), -EINVAL);
    struct dfs_secret secret;
    assert_int_equal(dfs_key_source_read(&secret, &source, NULL), 0);
    assert_int_equal(secret.len, 3);
    assert_memory_equal(secret.bytes, "a=b", 3);
    dfs_secret_free(&secret);
}

static void hardening_forbids_core_dumps(void **state)
{
    (void)state;
    dfs_cli_harden();
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_CORE, &limit), 0);
    assert_int_equal(limit.rlim_max, 0);
    assert_int_equal(prctl(PR_GET_DUMPABLE), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(one_password_opens_by_every_route),
        scratch_test(a_terminal_gets_three_tries_and_then_a_pointer_to_the_recovery_key),
        scratch_test(only_a_new_password_must_be_alone_in_its_file),
        scratch_test(a_passfile_leaves_standard_input_unread),
        scratch_test(a_pipe_that_stays_open_is_not_waited_for),
        scratch_test(no_key_is_not_a_wrong_key),
        scratch_test(endless_sources_are_refused),
        scratch_test(leaving_the_prompt_restores_the_terminal),
        scratch_test(a_terminal_never_cuts_a_password_short),
        scratch_test(a_folder_that_is_no_volume_asks_for_nothing),
        cmocka_unit_test(mount_options_name_the_same_sources),
        cmocka_unit_test(hardening_forbids_core_dumps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
