/* dynafs-fsck as a user or a script runs it. */
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "tests/check/folder.h"
#include "tests/check/history.h"

#define FSCK "dynafs-fsck --passfile pass "

/* The command's status, unless it changed the volume. */
#define UNCHANGED(command)                                                                                   \
    "rm -rf was; cp -r vol was; " command "; status=$?; diff -r was vol || exit 99; exit $status"

/* Python's parser is strict about UTF-8, and its names of files carry other bytes as the output does. */
#define JSON(options, test)                                                                                  \
    "dynafs-fsck --json " options " >json; status=$?; python3 -IS -X utf8 -c 'import json, os; "             \
    "o = json.load(open(\"json\")); p = {p[\"kind\"]: p for p in o[\"problems\"]}; "                         \
    "assert o[\"status\"] == '$status' and " test ", o' || exit 99; exit $status"

static void the_status_has_the_bits_of_fsck(void **state)
{
    export_volume(*state);
    expect(0, "6 inodes, 312300 bytes verified\nvol: clean\n", UNCHANGED(FSCK "vol"));
    expect(0, "vol: clean\n", UNCHANGED(FSCK "--repair vol"));
    expect(0, "vol: no damage found\n", UNCHANGED("dynafs-fsck --no-key vol"));
    spoil_chunk(*state, "dir/big", 2);
    export_volume(*state);
    expect(4, "lost-bytes: /dir/big: bytes 8192 to 12287: ", UNCHANGED(FSCK "vol"));
    expect(4, "bad-checksum: data/", UNCHANGED("dynafs-fsck --no-key vol"));
    expect(4, "lost bytes are zeros in the copy", UNCHANGED(FSCK "--extract out vol"));
    expect(1, "lost-bytes: /dir/big: bytes 8192 to 12287: ", FSCK "--repair vol");
    expect(0, "vol: clean\n", FSCK "vol");
    expect(12, "no commit survives", "rm vol/meta/*; " FSCK "--repair vol");
}

static void what_cannot_run_says_why_in_one_line(void **state)
{
    export_volume(*state);
    expect_line(8, "vol: ", UNCHANGED("echo wrong | dynafs-fsck --repair vol"));
    expect_line(8, "absent: ", FSCK "absent");
    expect_line(8, "empty: ", "mkdir empty; " FSCK "empty");
    expect_line(8, "not empty", FSCK "--extract was vol");
    expect_line(8, "inside the volume", UNCHANGED("ln -s vol/meta in; " FSCK "--extract in/out vol"));
    expect_line(8, "cannot extract to 'pass'", FSCK "--extract pass vol");
    expect_line(8, "cannot extract to 'no/where'", FSCK "--extract no/where vol");
    expect_line(8, "0123456789abcdef", FSCK "--keep 0123456789abcdef --extract out vol");
    assert_true(access("out", F_OK) != 0);
    expect_line(16, "exactly one volume", FSCK);
    expect_line(16, "exactly one volume", FSCK "vol vol");
    expect_line(16, "only one of", FSCK "--repair --extract out vol");
    expect_line(16, "neither a key", FSCK "--no-key vol");
    expect_line(16, "16 hex digits", FSCK "--keep 12 vol");
    expect_line(16, "auto, gpu or cpu", FSCK "--engine fast vol");
    expect_line(16, "--force", FSCK "--force vol");
}

static void a_repair_that_cannot_list_its_losses_changes_nothing(void **state)
{
    spoil_chunk(*state, "dir/big", 2);
    export_volume(*state);
    expect(12, "nothing was changed", UNCHANGED(FSCK "--repair vol >/dev/full"));
}

static void verdicts_claim_no_more_than_is_known(void **state)
{
    export_volume(*state);
    expect(4, "every file was copied", "rm vol/head; " FSCK "--extract out vol");
    export_volume(*state);
    expect(4, "it is truncated", "truncate -s 1000 vol/data/*/0000000000000001-*; dynafs-fsck --no-key vol");
    expect(4, "missing-segment: data/", "rm vol/data/*/0000000000000001-*; dynafs-fsck --no-key vol");
    rig_open(*state);
    rig_put(*state, "late", 10, 1);
    rig_sync(*state);
    rig_kill(*state);
    export_volume(*state);
    expect(0, "but a missing segment would not be noticed", "dynafs-fsck --no-key vol");
    rig_open(*state);
    rig_close(*state);
    export_volume(*state);
    expect(0, "but 1 unfinished file could not be verified", "dynafs-fsck --no-key vol");
}

static void a_size_limit_on_the_copy_costs_only_the_large_files(void **state)
{
    export_volume(*state);
    expect(4, "not-extracted: /dir/big: ", "ulimit -f 100; " FSCK "--extract out vol");
    expect(0, "5000", "wc -c out/twin");
}

static void a_fork_names_the_lines_to_choose_from(void **state)
{
    struct fork fork = make_fork(*state);
    export_volume(*state);
    char words[64], command[128];
    snprintf(words, sizeof words, "fork: branch %016" PRIx64, fork.lines[0]);
    expect(4, words, UNCHANGED(FSCK "--repair vol"));
    snprintf(command, sizeof command, FSCK "--repair --keep %016" PRIx64 " vol", fork.lines[0]);
    expect(1, "and repaired", command);
    expect(0, "out/here\n", FSCK "--extract out vol && echo out/*here");
}

static void names_stay_text_in_json_and_on_a_terminal(void **state)
{
    struct rig *rig = *state;
    char name[256] = "";
    for (unsigned byte = 1, len = 0; byte < 256; byte++) {
        if (byte != '/')
            name[len++] = (char)byte;
    }
    rig_open(rig);
    rig_put(rig, name, 10, 1);
    rig_close(rig);
    spoil_chunk(rig, name, 0);
    sim_replace(rig->sim, "\"\xc3\xa9\xed\xa0\x80\033[2J", "", 0);
    export_volume(rig);
    expect(
        4, "",
        JSON("--passfile pass vol",
             "os.fsencode(p[\"lost-bytes\"][\"path\"]) == b\"/\" + bytes(set(range(1, 256)) - {47}) and "
             "p[\"lost-bytes\"][\"length\"] == 10 and p[\"unknown-file\"][\"file\"] in os.listdir(\"vol\")"));
    expect(0, "\\x1b[2J", FSCK "vol >text; ! LC_ALL=C grep -a '[[:cntrl:]]' text && cat text");
}

static void json_is_whole_in_every_mode_and_after_a_failure(void **state)
{
    export_volume(*state);
    expect(0, "",
           JSON("--passfile pass vol", "not p and o[\"inodes\"] == 6 and len(o[\"root_hash\"]) == 64"));
    expect(0, "", JSON("--no-key vol", "o[\"generation\"] is None"));
    expect(0, "", JSON("--passfile pass --extract out vol", "o[\"verified_bytes\"] == 312300"));
    expect(1, "", "rm vol/head; " JSON("--passfile pass --repair vol", "o[\"changed\"] and p[\"bad-head\"]"));
    expect(8, "",
           JSON("--passfile pass 'no\"\nwhere'", "o[\"error\"] and o[\"volume\"] == \"no\\\"\\nwhere\""));
}

static void damage_to_snapshots_is_reported_with_their_names_and_the_remedy(void **state)
{
    struct rig *rig = *state;
    make_history(rig);
    spoil_snapshot_chunk(rig, "mon", "gone", 0);
    spoil_chunk(rig, "twin", 0);
    spoil_chunk(rig, "diary", 0);
    export_volume(rig);
    expect(4, "damaged-snapshot: snapshots 'mon' and 'tue': /gone: bytes 0 to 4095: ", FSCK "vol");
    expect(4, "damaged-snapshot: the 3 snapshots from 'mon' to 'wed': /", FSCK "vol");
    expect(4, "note: sound-version: snapshot 'wed': /diary: ", FSCK "vol");
    expect(4, "",
           JSON("--passfile pass vol",
                "p[\"lost-bytes\"][\"snapshots\"] == [] and p[\"damaged-snapshot\"][\"snapshots\"][:2] == "
                "[\"mon\", \"tue\"] and p[\"damaged-snapshot\"][\"remedy\"]"));
    expect(5, "only snapshots are still damaged", FSCK "--repair vol");
    expect(4, "with dynafs-snapshot delete", UNCHANGED(FSCK "--repair vol"));
}

static void one_path_or_one_snapshot_can_be_extracted(void **state)
{
    struct rig *rig = *state;
    make_history(rig);
    export_volume(rig);
#define LISTING(options)                                                                                     \
    "rm -rf out; " FSCK "--extract out " options " vol >text && "                                            \
    "echo = $(cd out && find . | LC_ALL=C sort) ="
    expect(0, "= . ./dir ./dir/sub ./dir/sub/small =", LISTING("--path /dir/sub"));
    expect(0, "750", "stat -c %a out/dir/sub");
    expect(0, "= . ./dir ./dir/big =", LISTING("--path ./dir//big"));
    expect(0, "= . ./link =", LISTING("--path link") " && test -L out/link");
    expect(0, "= . ./twin =", LISTING("--path twin --snapshot wed"));
    expect(0, "./dir/sub/small ./gone ./link ./twin =", LISTING("--snapshot mon --path /"));
    expect(0, "= . ./diary =", LISTING("--snapshot tue --path diary"));
    uint8_t *expected = rig_bytes(DAY_LEN, DAY_SEED + 1), copy[DAY_LEN + 1];
    FILE *file = fopen("out/diary", "r");
    assert_non_null(file);
    assert_int_equal(fread(copy, 1, sizeof copy, file), DAY_LEN);
    assert_memory_equal(copy, expected, DAY_LEN);
    fclose(file);
    free(expected);

#define REFUSED(options) FSCK "--extract none " options " vol; status=$?; test -e none || exit $status"
    expect_line(8, "no snapshot is named 'sun'", REFUSED("--snapshot sun"));
    expect_line(8, "'/' does not contain 'gone'", REFUSED("--snapshot wed --path gone"));
    expect_line(8, "'link' is a symbolic link", REFUSED("--path link/big"));
    expect_line(8, "'twin' is not a folder", REFUSED("--path twin/x"));
    expect_line(8, "'..' is not followed", REFUSED("--path ../pass"));
    expect_line(8, "at most 255", REFUSED("--path $(printf %0256d 0)"));
    expect_line(16, "go with --extract", FSCK "--snapshot mon vol");
    expect_line(16, "--path only once", REFUSED("--path dir --path twin"));
}

static void a_snapshot_is_extracted_whatever_else_is_damaged(void **state)
{
    struct rig *rig = *state;
    make_history(rig);
    spoil_snapshot_chunk(rig, "mon", "gone", 1);
    run_sql(rig, "DELETE FROM entry");
    export_volume(rig);
    expect(0, "vol: clean", UNCHANGED(FSCK "--extract wed --snapshot wed vol && test -s wed/diary"));
    expect(4, "lost-bytes: snapshot 'mon': /gone: bytes 4096 to 8191: ",
           FSCK "--extract mon --snapshot mon vol");
    struct dfs_array items = snapshot_pages_of(rig, "tue");
    lose_page(rig->sim, (struct dfs_map_item *)items.items + DFS_MAP_DEPTH); /* SQLite's first page. */
    free(items.items);
    export_volume(rig);
    expect(4, "lost-pages: snapshot 'tue': ", FSCK "--extract tue --snapshot tue vol");
    expect(0, "", "cmp tue/dir/big wed/dir/big");
}

static void the_bar_shows_on_a_terminal_only(void **state)
{
    export_volume(*state);
    expect(0, "", FSCK "vol >/dev/null 2>errors && test ! -s errors");
    struct terminal terminal;
    terminal_start(&terminal, "dynafs-fsck vol");
    terminal_answer(&terminal, "assword", RIG_PASSWORD "\n");
    assert_ok(terminal_finish(&terminal));
    assert_non_null(strstr(terminal.screen, "\rdata      ["));
    assert_non_null(strstr(terminal.screen, "%\r\033[Kgeneration "));
    terminal_start(&terminal, FSCK "--json vol");
    assert_ok(terminal_finish(&terminal));
    assert_null(strchr(terminal.screen, '%'));
}

#define MOUNTED(options, command)                                                                            \
    "dynafs --passfile pass " options " vol mnt || exit 99; " command "; status=$?; "                        \
    "dynafs --unmount mnt || exit 99; exit $status"

static void a_volume_that_is_mounted_for_writing_is_refused(void **state)
{
    int fuse = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    if (fuse < 0)
        skip();
    close(fuse);
    export_volume(*state);
    assert_ok(mkdir("mnt", 0700));
    expect_line(8, "mounted", MOUNTED("", FSCK "vol"));
    expect(8, "vol: clean\n", MOUNTED("-o ro", FSCK "vol && " FSCK "--repair vol"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(the_status_has_the_bits_of_fsck),
        folder_test(what_cannot_run_says_why_in_one_line),
        folder_test(a_repair_that_cannot_list_its_losses_changes_nothing),
        folder_test(verdicts_claim_no_more_than_is_known),
        folder_test(a_size_limit_on_the_copy_costs_only_the_large_files),
        folder_test(a_fork_names_the_lines_to_choose_from),
        folder_test(names_stay_text_in_json_and_on_a_terminal),
        folder_test(json_is_whole_in_every_mode_and_after_a_failure),
        folder_test(damage_to_snapshots_is_reported_with_their_names_and_the_remedy),
        folder_test(one_path_or_one_snapshot_can_be_extracted),
        folder_test(a_snapshot_is_extracted_whatever_else_is_damaged),
        folder_test(the_bar_shows_on_a_terminal_only),
        folder_test(a_volume_that_is_mounted_for_writing_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
