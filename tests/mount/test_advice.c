/* Mistakes on the command line get advice that works when it is pasted. */
#include "tests/mount/rig.h"

#define PASTE "eval \"$(sed 's/.*did you mean: //' said)\""

static void expect_advice(int status, const char *meant, const char *command)
{
    char words[512], line[512];
    snprintf(words, sizeof words, "; did you mean: %s\n", meant);
    snprintf(line, sizeof line, "%s 2>said; status=$?; cat said; exit $status", command);
    expect_line(status, words, line);
}

static void a_swapped_mount_gets_the_right_command(void **state)
{
    (void)state;
    need_fuse();
    expect_advice(2, "dynafs vol absent", "dynafs absent vol");
    expect_advice(2, "dynafs s3://bucket/path mnt", "dynafs mnt s3://bucket/path");
    expect_advice(2, "dynafs --extpass COMMAND vol mnt", "dynafs --extp 'echo secret-words' mnt vol");
    expect_advice(2, "dynafs --extpass COMMAND vol mnt", "dynafs mnt vol --extpass='echo secret-words'");
    expect_advice(2, "dynafs -o ro,extpass=COMMAND,noexec vol mnt",
                  "dynafs mnt vol -o 'ro,extpass=echo secret\\,words,noexec'");
    shell("mv vol \"./-it's \\$(false)\" && mkdir 'my mnt'");
    expect_advice(2, "dynafs --passfile pw -o ro -- '-it'\\''s $(false)' 'my mnt'",
                  DYNAFS "-o ro -- 'my mnt' -it*");
    shell(PASTE " && dynafs -u 'my mnt'");
}

static void no_mount_ends_up_on_top_of_a_volume(void **state)
{
    (void)state;
    mount_volume("");
    expect_line(1, "already mounted here", MKFS "mnt");
    expect_advice(2, "dynafs vol mnt", "dynafs mnt vol");
    shell("[ -z \"$(ls -A mnt)\" ] && " MKFS "mnt/inner");
    unmount_volume();
    shell(MKFS "mnt");
    expect_line(1, "itself a volume", DYNAFS "mnt vol");
    expect_line(1, "itself a volume", DYNAFS "vol mnt");
    shell(DYNAFS "-o nonempty vol mnt && dynafs -u mnt");
}

static void words_that_are_no_subcommands_get_the_right_command(void **state)
{
    (void)state;
    mount_volume("");
    expect_advice(2, "dynafs --status mnt --json", "dynafs status mnt --json");
    expect_advice(2, "dynafs --status --json mnt", "dynafs --json status mnt");
    expect_advice(2, "dynafs-key add --new-passfile pw vol",
                  "touch key; dynafs key add --new-passfile pw vol");
    expect_advice(2, "dynafs --passfile pw vol mnt", DYNAFS "mount vol mnt");
    expect_advice(2, "./dynafs-fsck vol", "ln -s \"$(command -v dynafs)\" . && ./dynafs fsck vol");
    expect_advice(2, "dynafs --unmount --force mnt", "dynafs lock mnt");
    expect_advice(2, "dynafs-key change vol", "dynafs passwd vol");
    expect_advice(2, "dynafs-key rotate vol new", "dynafs rotate vol new");
    expect_advice(2, "dynafs --unmount mnt", "dynafs unmount mnt");
    shell(PASTE " && mv vol status && " DYNAFS "status mnt && dynafs -u status");
    expect(2, "dynafs ~/.vault ~/vault", "dynafs");
    shell("for name in mkfs key snapshot copy fsck bench; do "
          "dynafs 2>&1 | grep dynafs-$name && dynafs --help | grep dynafs-$name || exit; done");
}

static void the_other_commands_notice_swapped_arguments(void **state)
{
    (void)state;
    mount_volume("");
    expect_advice(2, "dynafs-key list vol", "dynafs-key vol list");
    expect_advice(2, "dynafs-snapshot create mnt first", "dynafs-snapshot mnt create first");
    expect_advice(2, "dynafs-snapshot create ./mnt first", "dynafs-snapshot create first ./mnt");
    shell(PASTE);
    expect_advice(2, "dynafs-snapshot diff mnt first second", "dynafs-snapshot diff first second mnt");
    expect_advice(1, "dynafs-copy mnt backup", "dynafs-copy backup mnt");
    shell(PASTE);
    expect_advice(3, "dynafs-copy mnt backup", "dynafs-copy backup mnt");
    shell("[ -z \"$(ls mnt)\" ]");
    unmount_volume();
    expect_line(1, "if it is the source, mount it", "dynafs-copy mnt backup");
    expect_advice(16, "dynafs-fsck '--extract=out' vol", "dynafs-fsck --extract=vol out");
    expect_advice(16, "dynafs-fsck --passfile pw --extract out vol", FSCK "--extract vol out");
    shell(PASTE);
}

static void a_mount_is_found_by_its_volume_or_a_path_inside_it(void **state)
{
    (void)state;
    mount_volume("");
    shell("mkdir -p mnt/a/b && touch mnt/a/file mnt/a/b/file && ln -s vol link && " MKFS "mnt/inner");
    shell("for path in vol link/ mnt/a/b mnt/a/file; do dynafs --status $path && dynafs --compact $path || "
          "exit; "
          "done");
    expect_line(1, "No such file", "dynafs --unmount mnt/absent");
    expect_line(1, "not mounted", "dynafs --unmount mnt/inner");
    shell("(cd mnt/a && exec dynafs --unmount .) && " NOT_MOUNTED);
    expect_line(1, "not mounted", "dynafs --status vol");
    shell("mkdir second && " DYNAFS "-o ro vol mnt && " DYNAFS "-o ro vol second");
    expect_line(1, "in 2 places", "dynafs --unmount vol");
    shell("dynafs --unmount second/a && dynafs --unmount vol && " NOT_MOUNTED);
    mount_volume("");
    kill_daemon();
    expect_line(1, "its daemon had died", "dynafs --unmount mnt/a/b");
    shell(DYNAFS "vol mnt && dynafs --unmount --force mnt/a && dynafs --unmount vol && " NOT_MOUNTED);
}

static void an_inner_mount_point_does_not_stand_for_the_outer_mount(void **state)
{
    (void)state;
    need_root();
    mount_volume("");
    shell("mkdir mnt/inner && " MKFS "second");
    expect_line(1, "mounted on this empty folder", "dynafs --status mnt/inner");
    shell(DYNAFS "second mnt/inner && dynafs --status mnt/inner && dynafs --unmount mnt/inner");
    expect_line(1, "/mnt\n", "dynafs --unmount mnt/inner");
    expect_line(1, "/mnt\n", "dynafs --unmount --force mnt/inner");
    shell("dynafs --status mnt");
}

static void any_folder_stands_for_a_mount_that_can_hold_no_other(void **state)
{
    (void)state;
    shell_as_user(
        DYNAFS
        "-o uid=65534 vol mnt; mkdir mnt/empty; dynafs --status mnt/empty; dynafs -u mnt/empty;" NOT_MOUNTED);
}

static void another_filesystem_inside_a_mount_does_not_stand_for_it(void **state)
{
    (void)state;
    need_root();
    mount_volume("");
    shell("mkdir mnt/tmp && mount -t tmpfs none mnt/tmp && mkdir mnt/tmp/folder");
    expect_line(1, "no dynafs volume", "dynafs --status mnt/tmp/folder");
    shell("umount mnt/tmp");
}

static void every_command_gives_a_terminal_three_tries(void **state)
{
    (void)state;
    need_fuse();
    static const char *const commands[] = {"exec dynafs-fsck vol", "exec dynafs-snapshot list vol",
                                           "dynafs vol mnt && dynafs -u mnt"};
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        struct terminal terminal;
        terminal_start(&terminal, commands[i]);
        terminal_answer(&terminal, "Password: ", "secret\r");
        terminal_answer(&terminal, "wrong password", "");
        terminal_answer(&terminal, "Password: ", "words\r");
        terminal_answer(&terminal, "Password: ", "secret-words\r");
        assert_int_equal(terminal_finish(&terminal), 0);
    }
}

static void a_stray_enter_or_arrow_key_costs_only_one_try(void **state)
{
    (void)state;
    struct terminal terminal;
    terminal_start(&terminal, "exec dynafs-fsck vol");
    terminal_answer(&terminal, "Password: ", "\r");
    terminal_answer(&terminal, "Password: ", "secret-wrds\033[D\r");
    terminal_answer(&terminal, "Password: ", "secret-words\r");
    assert_int_equal(terminal_finish(&terminal), 0);
}

/* The script runs from a checkout of its own, in which there is nothing to build or install. */
static void quickstart_asks_twice(void **state)
{
    (void)state;
    need_fuse();
    shell("mkdir scripts build && cp '" DYNAFS_SOURCE "/scripts/quickstart' scripts && "
          "echo 'root=$PWD; need_packages() { :; }; cmake() { :; }' >scripts/common.sh && "
          "ln -s \"$(dirname \"$(command -v dynafs)\")\" build/bin");
    for (int mistyped = 1; mistyped >= 0; mistyped--) {
        shell("test ! -e new");
        struct terminal terminal;
        terminal_start(&terminal, "exec scripts/quickstart" QUICK "new mnt");
        terminal_answer(&terminal, "New password: ", " a\\b \r");
        terminal_answer(&terminal, "Repeat it: ", mistyped ? "a\\b\r" : " a\\b \r");
        assert_int_equal(terminal_finish(&terminal), mistyped);
        assert_non_null(strstr(terminal.screen, mistyped ? "differ" : "This recovery key"));
    }
    shell("dynafs -u mnt && printf '%%s\\n' ' a\\b ' | dynafs-fsck new");
    shell(DYNAFS
          "vol mnt && dynafs -u --force mnt && scripts/quickstart vol mnt <pw && ls mnt && dynafs -u mnt");
    expect_line(1, "second line", "cat pw pw >twice; scripts/quickstart other mnt <twice");
    expect_advice(2, "scripts/quickstart --passfile pw vol mnt", "scripts/quickstart --passfile pw mnt vol");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mount_test(a_swapped_mount_gets_the_right_command),
        mount_test(no_mount_ends_up_on_top_of_a_volume),
        mount_test(words_that_are_no_subcommands_get_the_right_command),
        mount_test(the_other_commands_notice_swapped_arguments),
        mount_test(a_mount_is_found_by_its_volume_or_a_path_inside_it),
        mount_test(an_inner_mount_point_does_not_stand_for_the_outer_mount),
        mount_test(any_folder_stands_for_a_mount_that_can_hold_no_other),
        mount_test(another_filesystem_inside_a_mount_does_not_stand_for_it),
        mount_test(every_command_gives_a_terminal_three_tries),
        mount_test(a_stray_enter_or_arrow_key_costs_only_one_try),
        mount_test(quickstart_asks_twice),
    };
    return run_mount_tests(tests);
}
