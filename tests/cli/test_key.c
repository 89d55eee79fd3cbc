/* dynafs-key, as a user meets it. */
#include "fs/log/folder.h"
#include "tests/cli/shell.h"

static void start(void)
{
    make_header("one");
    expect(0, "", "for word in one two three; do echo $word >$word; done; cp -r vol before");
}

static void assert_unchanged(void)
{
    expect(0, "", "diff -r before vol");
}

static void keys_are_added_changed_and_removed(void **state)
{
    (void)state;
    start();
    expect(0, "Slot 1", "dynafs-key add --passfile one --new-passfile two" QUICK "vol");
    expect(0, "Slot 1", "dynafs-key change --passfile two" QUICK "vol <three");
    assert_int_equal(try_passfile("one"), 0);
    assert_int_equal(try_passfile("two"), -EKEYREJECTED);
    assert_int_equal(try_passfile("three"), 0);
    expect(0, "backup of the header", "dynafs-key remove --passfile one vol");
    assert_int_equal(try_passfile("one"), -EKEYREJECTED);
    expect_line(1, "last key", "dynafs-key remove --passfile three vol");
    assert_int_equal(try_passfile("three"), 0);
    expect(0, "", "cmp vol/header vol/header.bak");
}

static void every_byte_of_a_key_file_counts(void **state)
{
    (void)state;
    start();
    expect(0, "key file", "printf 'a\\n\\0b\\n' >key; dynafs-key add --new-keyfile key" QUICK "vol <one");
    expect_line(12, "wrong key file", "printf 'a\\n\\0b' >near; dynafs-key remove --keyfile near vol");
    expect_line(1, "slot 5 is empty", "dynafs-key remove --keyfile key --slot 5 vol");
    expect(0, "password in slot 0", "dynafs-key remove --keyfile key --slot 0 vol");
    expect_line(12, "has no password", "dynafs-key remove --passfile one vol");
}

static void the_recovery_key_replaces_a_forgotten_password(void **state)
{
    (void)state;
    start();
    expect(0, "", "dynafs-key recovery --passfile one vol >first");
    expect(0, "Slot 0", "tr 'A-Z-' 'a-z ' <first | dynafs-key change --new-passfile two" QUICK "vol");
    assert_int_equal(try_passfile("one"), -EKEYREJECTED);
    assert_int_equal(try_passfile("two"), 0);
    expect(0, "", "dynafs-key recovery --passfile first vol >second");
    expect_line(12, "this volume's newest", "sed 's/^/    /' first | dynafs-key recovery vol");
    expect(0, "Slot 2", "dynafs-key add --passfile second --new-passfile three" QUICK "vol");
    expect_line(1, "--slot", "dynafs-key change --passfile second --new-passfile one vol");
    expect(0, "Slot 2", "dynafs-key change --passfile second --new-passfile one --slot 2" QUICK "vol");
    assert_int_equal(try_passfile("three"), -EKEYREJECTED);
    assert_int_equal(try_passfile("one"), 0);
}

static void refusals_change_nothing(void **state)
{
    (void)state;
    start();
    expect_line(12, "wrong password", "dynafs-key change --passfile two --new-passfile three vol");
    expect_line(1, "already opens slot 0", "dynafs-key add --passfile one --new-passfile one vol");
    expect_line(1, "empty", "dynafs-key change --passfile one --new-passfile /dev/null vol");
    expect_line(1, "cannot print", "dynafs-key recovery --passfile one vol >/dev/full");
    expect_line(2, "both keys", "cat one two | dynafs-key change vol");
    expect_line(2, "unknown command 'renew'", "dynafs-key renew vol");
    expect_line(2, "only add and change", "dynafs-key remove --passfile one --new-passfile two vol");
    expect_line(2, "0 to 15", "dynafs-key remove --slot 16 vol");
    expect_line(2, "'--password';", "dynafs-key remove --password=one vol");
    expect_line(2, "two dashes", "dynafs-key remove -passfile one vol");
    expect_line(2, "'-x';", "dynafs-key remove -x");
    expect_line(2, "needs a value", "dynafs-key remove vol --slot");
    assert_unchanged();
}

static void the_seventeenth_key_is_refused(void **state)
{
    (void)state;
    start();
    expect(0, "Slot 15", "for n in $(seq 15); do echo $n | dynafs-key add --passfile one" QUICK "vol; done");
    expect_line(1, "all 16", "dynafs-key add --passfile one --new-passfile two vol");
    expect(0, "Slot 15", "echo 15 | dynafs-key change --new-passfile two" QUICK "vol");
}

static void only_list_works_beside_a_writer_that_is_no_daemon(void **state)
{
    (void)state;
    start();
    struct dfs_storage *storage;
    assert_int_equal(dfs_folder_open(&storage, "vol", DFS_FOLDER_WRITE, NULL), 0);
    expect(0, "aes-256-gcm", "dynafs-key list vol");
    expect(0, "{\"slot\": 0, \"kind\": \"password\"", "dynafs-key list --json vol");
    expect_line(1, "already mounted", "dynafs-key recovery --passfile one vol");
    storage->ops->free(storage);
    assert_unchanged();
    expect(0, "header is missing", "rm vol/header; dynafs-key list vol");
}

static void a_terminal_is_asked_twice_for_the_new_password(void **state)
{
    (void)state;
    start();
    for (int mistyped = 1; mistyped >= 0; mistyped--) {
        assert_unchanged();
        struct terminal terminal;
        terminal_start(&terminal, "exec dynafs-key change" QUICK "vol");
        terminal_answer(&terminal, "Password: ", "one\r");
        terminal_answer(&terminal, "New password: ", "two\r");
        terminal_answer(&terminal, "Repeat it: ", mistyped ? "tow\r" : "two\r");
        assert_int_equal(terminal_finish(&terminal), mistyped);
    }
    assert_int_equal(try_passfile("two"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(keys_are_added_changed_and_removed),
        scratch_test(every_byte_of_a_key_file_counts),
        scratch_test(the_recovery_key_replaces_a_forgotten_password),
        scratch_test(refusals_change_nothing),
        scratch_test(the_seventeenth_key_is_refused),
        scratch_test(only_list_works_beside_a_writer_that_is_no_daemon),
        scratch_test(a_terminal_is_asked_twice_for_the_new_password),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
