/* dynafs-copy on real folders and mounts. */

#include "fs/log/folder.h"
#include "fs/log/readers.h"
#include "tests/mount/files.h"

#define COPY "dynafs-copy "
#define DATA_MIB(folder) "$(du -sm " folder "/data | cut -f1)"

/* Replaces "busy" over and over. Each version is one byte repeated, and is whole once it has that name. */
static _Noreturn void keep_writing(void)
{
    static uint8_t bytes[300 * KIB];
    for (unsigned round = 0; access("stop", F_OK); round++) {
        memset(bytes, (int)('a' + round % 26), sizeof bytes);
        int fd = open("mnt/draft", O_WRONLY | O_CREAT | O_TRUNC, 0644);
        if (fd < 0 || write(fd, bytes, sizeof bytes) != sizeof bytes || (round % 4 == 0 && fsync(fd)) ||
            close(fd) || rename("mnt/draft", "mnt/busy"))
            _exit(1);
        usleep(5000);
    }
    _exit(0);
}

static void a_busy_mount_is_copied_with_all_that_was_written_before(void **state)
{
    (void)state;
    mount_volume("");
    pid_t writer = fork();
    if (!writer)
        keep_writing();
    eventually("test -e mnt/busy");
    shell("mkdir shown");
    for (unsigned round = 0; round < 4; round++) {
        shell("echo %u >mnt/round && " COPY "%s copy && " FSCK "copy", round, round % 2 ? "vol" : "mnt");
        shell(DYNAFS "copy shown && [ $(cat shown/round) = %u ] && [ $(stat -c %%s shown/busy) = 307200 ] && "
                     "[ -z \"$(tr -d $(head -c1 shown/busy) <shown/busy)\" ] && dynafs -u shown",
              round);
    }
    shell("touch stop");
    assert_int_equal(await_process(writer), 0);
    unmount_volume();
    shell(COPY "vol copy");
    expect(0, "\"outcome\": \"unchanged\"", COPY "--json vol copy");
}

static void a_reader_of_the_copy_keeps_working_and_is_a_source_too(void **state)
{
    (void)state;
    mount_volume("");
    shell("head -c 6M /dev/urandom >first && cp first mnt/file && " COPY "mnt copy && mkdir shown && " DYNAFS
          "-o ro copy shown");
    for (unsigned round = 0; round < 2; round++) {
        shell("rm mnt/file && head -c 6M /dev/urandom >mnt/file");
        expect(0, "kept for readers", COPY "mnt copy");
        shell("[ " DATA_MIB("copy") " -le 14 ]");
    }
    shell("cmp first shown/file && " FSCK "copy && " COPY "shown third && dynafs -u shown");
    shell(DYNAFS "-o ro third shown && cmp first shown/file && dynafs -u shown");

    /* A reader that leaves no mark may need anything. */
    expect(0, "\"deleted_files\": 0", "flock --shared copy " COPY "--json mnt copy");
    shell(COPY "mnt copy && [ " DATA_MIB("copy") " -le 8 ] && [ ! -e copy/incoming ] && " FSCK "copy");
    unmount_volume();
}

static void assert_marks(struct dfs_storage *copy, const char *expected)
{
    struct dfs_array marks = {0};
    char text[16] = "";
    assert_int_equal(dfs_readers_list(&marks, copy), 0);
    for (uint64_t generation = 0; generation < 10; generation++) {
        bool marked = false;
        for (size_t i = 0; i < marks.count; i++)
            marked |= ((uint64_t *)marks.items)[i] == generation;
        text[strlen(text)] = marked ? (char)('0' + generation) : '\0';
    }
    assert_string_equal(text, expected);
    free(marks.items);
}

static void a_copy_sees_each_mark_and_excludes_other_copies(void **state)
{
    (void)state;
    struct dfs_storage *copy, *readers[2];
    assert_int_equal(dfs_folder_open(&copy, "vol", DFS_FOLDER_RECEIVE, NULL), 0);
    assert_marks(copy, "");
    for (unsigned i = 0; i < 2; i++)
        assert_int_equal(dfs_folder_open(&readers[i], "vol", DFS_FOLDER_READ, NULL), 0);
    dfs_readers_narrow(readers[0], 7);
    assert_marks(copy, "07");
    dfs_readers_narrow(readers[1], 3);
    assert_int_equal(dfs_readers_mark(readers[1], 4), 0);
    assert_marks(copy, "347");
    dfs_readers_unmark(readers[1], 3);
    readers[0]->ops->free(readers[0]);
    assert_marks(copy, "4");
    readers[1]->ops->free(readers[1]);
    assert_marks(copy, "");
    expect(1, "", "flock --nonblock vol true");
    copy->ops->free(copy);

    shell(COPY "vol copy");
    expect_line(5, "another copy", "flock copy/volume-* " COPY "vol copy");
}

static void a_killed_copy_lets_go_of_its_hold_and_is_resumed(void **state)
{
    (void)state;
    mount_volume("");
    shell("head -c 8M /dev/urandom >mnt/file");
    expect_line(1, "File too large", "prlimit --fsize=1000000 " COPY "mnt copy");
    /* A kill during the check for leaks would leave the sanitizer's helper process behind, complaining. */
    shell("export ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0; for delay in 0.005 0.02 0.05; do "
          "timeout --foreground -s KILL $delay " COPY "mnt copy; done; true");
    shell(COPY "mnt copy && " FSCK "copy");
    shell("rm mnt/file");
    eventually("[ " DATA_MIB("vol") " -le 1 ]");
    unmount_volume();
}

static void each_refusal_has_its_status_and_one_line(void **state)
{
    (void)state;
    mount_volume("");
    shell(COPY "mnt old && echo new >mnt/file && mkdir full && touch full/letter && ln -s vol link && " MKFS
               "other");
    expect_line(2, "give a SOURCE and a DEST", COPY "mnt");
    expect_line(1, "not a dynafs volume", COPY "full copy");
    expect_line(1, "its parent", COPY "mnt no/such");
    expect_line(3, "inside", COPY "mnt mnt/backup");
    expect_line(3, "inside", COPY "mnt link/data/backup");
    expect_line(3, "it is the source", COPY "vol link");
    expect_line(3, "neither empty nor a volume", COPY "mnt full");
    expect_line(3, "another volume", COPY "mnt other");
    shell("cp -a old piped && marker=$(ls piped/volume-*) && rm $marker && mkfifo $marker");
    expect_line(1, "not a regular file", COPY "mnt piped");
    expect_line(5, "mounted for writing", COPY "old vol");
    unmount_volume();
    expect(3, "\"outcome\": \"newer\"", COPY "--json old vol");
    shell("[ ! -e copy ] && [ $(ls full) = letter ] && rm vol/data/00/*");
    expect(4, "is missing", COPY "vol old");
}

static void no_link_is_followed_on_either_side(void **state)
{
    (void)state;
    mount_volume("");
    shell("echo one >mnt/file && " COPY
          "mnt copy && echo two >mnt/file && mkdir outside && echo mine >victim");
    unmount_volume();
    shell("for file in vol/data/00/*; do ln -sf $PWD/victim copy/${file#vol/}; ln -s $PWD/victim "
          "copy/${file#vol/}.new; "
          "done; ln -s ../victim copy/head.new && ln -s ../victim copy/incoming");
    shell(COPY "vol copy && " FSCK "copy && [ $(cat victim) = mine ]");
    shell("rm -r copy/data/00 && ln -s ../../outside copy/data/00");
    expect_line(1, "symbolic link", COPY "vol copy");
    shell("file=$(ls vol/data/00/* | tail -n1) && mv $file moved && ln -s $PWD/moved $file");
    expect_line(1, "follows no symbolic link", COPY "vol second");
    shell("rmdir outside");
}

static void a_terminal_shows_progress(void **state)
{
    (void)state;
    struct terminal terminal;
    terminal_start(&terminal, COPY "vol copy");
    terminal_answer(&terminal, "copying", "");
    assert_int_equal(terminal_finish(&terminal), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mount_test(a_busy_mount_is_copied_with_all_that_was_written_before),
        mount_test(a_reader_of_the_copy_keeps_working_and_is_a_source_too),
        mount_test(a_copy_sees_each_mark_and_excludes_other_copies),
        mount_test(a_killed_copy_lets_go_of_its_hold_and_is_resumed),
        mount_test(each_refusal_has_its_status_and_one_line),
        mount_test(no_link_is_followed_on_either_side),
        mount_test(a_terminal_shows_progress),
    };
    return run_mount_tests(tests);
}
