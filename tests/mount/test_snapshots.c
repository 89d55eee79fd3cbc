/* dynafs-snapshot, on a mount and on a volume that is not mounted. */
#include <limits.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/xattr.h>

#include "fs/base/call.h"
#include "fs/base/mounts.h"
#include "fs/fuse/snapshot_orders.h"
#include "tests/mount/files.h"

#define SNAPSHOT "dynafs-snapshot "
#define KEYED SNAPSHOT "--passfile pw "
/* Asserts something of the JSON on standard input, which it knows as `j`. */
#define JSON(claim) " | python3 -c 'import json, sys; j = json.load(sys.stdin); assert " claim ", j'"

static void assert_prints(const char *command, const char *text)
{
    write_file("expected", text, strlen(text));
    shell("%s >printed && diff expected printed", command);
}

static void exercise_commands(const char *target)
{
    setenv("T", target, 1);
    assert_prints(KEYED "create $T 'first ü'", "first ü\n");
    expect_line(1, "already", KEYED "create $T 'first ü'");
    shell(KEYED "create --json $T" JSON("j[\"name\"][:2] == \"20\" and j[\"file_bytes\"] == 6"));
    shell(KEYED "create $T --prefix auto- && " KEYED "create $T --prefix auto- && " KEYED "create $T auto-z");
    shell(KEYED "list $T | grep '6 B .* first ü$'");
    shell(KEYED "list --json $T" JSON(
        "len(j[\"snapshots\"]) == 5 and j[\"snapshots\"][4][\"name\"] == \"auto-z\""));
    shell(KEYED "diff --json $T auto-z" JSON("j == {\"changes\": [], \"complete\": True}"));
    expect_line(1, "no snapshot is named 'none'", KEYED "diff --json $T auto-z none");

    shell(KEYED "prune $T --prefix auto- --keep-last 1 --dry-run | grep -c '^would delete' | grep -x 2");
    shell(KEYED "prune $T --prefix auto- --keep-last 1 --json" JSON(
        "len(j[\"deleted\"]) == 2 and [(k[\"name\"], k[\"reasons\"]) for k in j[\"kept\"]] == [(\"auto-z\", "
        "[\"last\"])]"));
    shell(KEYED "delete --json $T auto-z" JSON("j == {\"deleted\": \"auto-z\"}"));
    expect_line(1, "no snapshot is named", KEYED "delete $T auto-z");
    shell(KEYED "prune $T --keep-last 1 | grep '^deleted .* first ü$'");
    shell(KEYED "list --json $T" JSON("len(j[\"snapshots\"]) == 1"));
}

static void commands_work_on_a_mount_and_need_no_key(void **state)
{
    (void)state;
    mount_volume("");
    shell("echo words >mnt/file");
    exercise_commands("mnt");
    assert_prints(SNAPSHOT "create vol/ by-folder", "by-folder\n");
    shell("test -d mnt/.dynafs/snapshots/by-folder");
    unmount_volume();
}

static void commands_work_on_an_unmounted_volume(void **state)
{
    (void)state;
    mount_volume("");
    shell("echo words >mnt/file");
    unmount_volume();
    exercise_commands("vol");
    shell(KEYED "create vol kept && cp -a vol before");
    expect(12, "", "echo wrong | " SNAPSHOT "list vol");
    shell("! " KEYED "create vol kept && ! " KEYED "delete vol none && ! " KEYED "rollback vol none && " KEYED
          "prune vol --keep-last 9 && diff -r vol before && " FSCK "vol");
}

static void wrong_usage_is_refused(void **state)
{
    (void)state;
    expect_line(2, "give a --keep option", SNAPSHOT "prune vol");
    expect_line(2, "give a --keep option", SNAPSHOT "prune vol --keep-last 0 --keep-daily 0");
    expect_line(2, "not empty", SNAPSHOT "prune vol --keep-last 1 --prefix ''");
    expect_line(2, "takes a number", SNAPSHOT "prune vol --keep-last -1");
    expect_line(2, "only prune", SNAPSHOT "delete vol name --dry-run");
    expect_line(2, "is not a valid name", SNAPSHOT "create vol a/b");
    expect_line(2, "is not a valid name", SNAPSHOT "create vol ..");
    expect_line(2, "\\x1b", SNAPSHOT "create vol \"$(printf 'a\\033b')\"");
    expect_line(2, "one or two names", SNAPSHOT "diff vol");
    expect_line(1, "name a mount point", SNAPSHOT "list nowhere");
}

static void a_snapshot_holds_what_was_written_and_survives_a_kill(void **state)
{
    (void)state;
    mount_volume("");
    int fd = open_file("mnt/file", O_RDWR | O_CREAT);
    write_at(fd, "written ......", 14, 0);
    char *map = mmap(NULL, 14, PROT_WRITE, MAP_SHARED, fd, 0);
    assert_ptr_not_equal(map, MAP_FAILED);
    memcpy(map + 8, (char[]){'m', 'a', 'p', 'p', 'e', 'd'}, 6);
    shell(SNAPSHOT "create mnt now");
    kill_daemon();
    munmap(map, 14);
    close(fd);
    expect_line(1, "the mount here is dead", SNAPSHOT "list mnt");
    clear_dead_mount();
    mount_volume("");
    assert_true(file_holds("mnt/.dynafs/snapshots/now/file", "written mapped", 14));
    unmount_volume();
}

static void diff_tells_each_kind_of_change(void **state)
{
    (void)state;
    mount_volume("");
    shell("cd mnt && mkdir -p gone/deep stays shut was-dir && ln -s a link && ln -s a same-link && "
          "for f in gone/deep/f stays/f was-dir/f was-file grown sly replaced mode dated labelled moved "
          "same; do "
          "echo words >$f; done");
    succeeds(setxattr("mnt/labelled", "user.a", "1", 1, 0));
    shell(
        SNAPSHOT
        "create mnt old && cd mnt && rm -r gone was-dir was-file && mkdir was-file && "
        "touch was-file/f was-dir \"$(printf 'new\\033\\377')\" && echo more >>grown && "
        "printf W | dd of=sly conv=notrunc status=none && touch -r .dynafs/snapshots/old/sly sly && "
        "echo other >tmp && touch -r replaced tmp && mv tmp replaced && chmod 600 mode && chmod 700 shut && "
        "touch -d 2001-01-01 dated && mv moved stays && ln -sf b link && chmod u+r same && cat same");
    succeeds(setxattr("mnt/labelled", "user.a", "2", 1, 0));
    const char *changes =
        "U dated\n- gone/\n- gone/deep/\n- gone/deep/f\nM grown\nU labelled\nM link\nU mode\n"
        "- moved\n+ new\\x1b\\xff\nM replaced\nU shut/\nM sly\n+ stays/moved\n"
        "- was-dir/\n- was-dir/f\n+ was-dir\n- was-file\n+ was-file/\n+ was-file/f\n";
    assert_prints(SNAPSHOT "diff mnt old", changes);
    shell(SNAPSHOT "create mnt new && rm mnt/same");
    assert_prints(SNAPSHOT "diff mnt old new", changes);
    shell(SNAPSHOT "diff --json mnt new old" JSON(
        "j[\"complete\"] and {\"change\": \"removed\", \"path\": \"new\\x1b\\udcff\"} in j[\"changes\"]"));
    remount();
    assert_prints(SNAPSHOT "diff mnt old new", changes);
    assert_prints(SNAPSHOT "diff mnt new", "- same\n");
    assert_int_equal(status_number("cpu_opened_bytes") + status_number("gpu_opened_bytes"), 0);
    unmount_volume();
    assert_prints(KEYED "diff vol old new", changes);

    struct terminal terminal;
    terminal_start(&terminal, KEYED "diff vol old new");
    terminal_answer(&terminal, "comparing [", "");
    assert_int_equal(terminal_finish(&terminal), 0);
}

static void a_rollback_needs_an_unmount_and_keeps_the_present(void **state)
{
    (void)state;
    mount_volume("");
    shell("echo 1 >mnt/f && " SNAPSHOT "create mnt one && echo 2 >mnt/f && " SNAPSHOT
          "create mnt two && echo 3 >mnt/f");
    expect_line(1, "dynafs --unmount", KEYED "rollback vol one");
    expect_line(1, "dynafs --unmount", KEYED "rollback mnt one");
    unmount_volume();
    expect(0, "in the snapshot before-rollback-", KEYED "rollback vol two");
    shell(KEYED
          "rollback --json vol one" JSON("j[\"restored\"] == \"one\" and j[\"saved\"][\"file_bytes\"] == 2"));
    mount_volume("");
    assert_prints("for s in mnt mnt/.dynafs/snapshots/*; do cat $s/f; done", "1\n3\n2\n1\n2\n");
    unmount_volume();
}

static void only_the_owner_and_root_may_manage_snapshots(void **state)
{
    (void)state;
    need_root();
    mount_volume("-o allow_other");
    shell("chmod 777 mnt && cp \"$(command -v dynafs-snapshot)\" .");
    expect_line(1, "as the user who mounted it", AS_GUEST "./dynafs-snapshot create mnt mine");
    expect_line(1, "as the user who mounted it", AS_GUEST "./dynafs-snapshot list vol");
    assert_prints(SNAPSHOT "list mnt", "");
    unmount_volume();
}

/* In another network namespace the channel's name is free, and here the test takes it as another user. */
static bool a_stand_in_is_refused(unsigned index)
{
    (void)index;
    char name[DFS_CHANNEL_NAME_MAX] = "", mountpoint[PATH_MAX];
    if (getxattr("mnt", DFS_CHANNEL_XATTR, name, sizeof name - 1) < 0 || !realpath("mnt", mountpoint) ||
        unshare(CLONE_NEWNET) || seteuid(GUEST))
        return false;
    struct sockaddr_un address;
    socklen_t len = dfs_channel_address(&address, name);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    struct dfs_error error;
    return fd >= 0 && bind(fd, (struct sockaddr *)&address, len) == 0 && listen(fd, 1) == 0 &&
           seteuid(0) == 0 && dfs_call_open_mount(&(struct dfs_call){0}, mountpoint, &error) &&
           strstr(error.text, "another user's");
}

static void commands_talk_only_to_the_mounts_own_daemon(void **state)
{
    (void)state;
    need_root();
    mount_volume("");
    in_parallel(1, a_stand_in_is_refused);
    unmount_volume();
}

/* The answer is larger than a socket holds, so the command waits for a caller that does not read. */
static void a_stalled_command_delays_neither_others_nor_the_unmount(void **state)
{
    (void)state;
    mount_volume("");
    shell(SNAPSHOT "create mnt empty && d=mnt$(printf '/%%0250d' $(seq 14)) && mkdir -p $d && cd $d && touch "
                   "$(seq 400)");
    char mountpoint[PATH_MAX];
    struct dfs_call call;
    struct dfs_error error;
    struct dfs_argument name = dfs_argument_text("empty");
    assert_non_null(realpath("mnt", mountpoint));
    assert_int_equal(dfs_call_open_mount(&call, mountpoint, &error), 0);
    assert_int_equal(dfs_call_run(&error, &call, DFS_COMMAND_SNAPSHOT_DELETE,
                                  &(struct dfs_argument){"empty\0x", 7}, 1, NULL),
                     -EINVAL);
    assert_int_equal(dfs_order_send(call.fd, DFS_COMMAND_SNAPSHOT_DIFF, &name, 1), 0);
    shell(SNAPSHOT "diff mnt empty | grep -cx '+ [0-9/]*' | grep -x 414 && " SNAPSHOT "delete mnt empty");
    unmount_volume();
    dfs_call_close(&call);
}

/* The period is long enough for several snapshots, if the machine is not busy. */
static void regular_snapshots_do_not_keep_an_idle_mount(void **state)
{
    (void)state;
    shell(DYNAFS "--idle 1s vol mnt && while " SNAPSHOT "create mnt; do sleep 0.1; done");
    eventually(NOT_MOUNTED " && " FSCK "vol");
}

static void deleting_works_on_a_full_disk(void **state)
{
    (void)state;
    use_loop_disk("ext4", 64);
    mount_volume("");
    shell("head -c 20M /dev/urandom >mnt/old && " SNAPSHOT "create mnt s && rm mnt/old && "
          "head -c 1 mnt/.dynafs/snapshots/s/old >byte && ! cat /dev/zero >mnt/filler");
    shell(SNAPSHOT "list --json mnt" JSON("j[\"snapshots\"][0][\"exclusive_bytes\"] >= 20 << 20"));
    shell(SNAPSHOT "delete mnt s && head -c 8M /dev/zero >mnt/new");
    unmount_volume();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mount_test(commands_work_on_a_mount_and_need_no_key),
        mount_test(commands_work_on_an_unmounted_volume),
        mount_test(wrong_usage_is_refused),
        mount_test(a_snapshot_holds_what_was_written_and_survives_a_kill),
        mount_test(diff_tells_each_kind_of_change),
        mount_test(a_rollback_needs_an_unmount_and_keeps_the_present),
        mount_test(only_the_owner_and_root_may_manage_snapshots),
        mount_test(commands_talk_only_to_the_mounts_own_daemon),
        mount_test(a_stalled_command_delays_neither_others_nor_the_unmount),
        mount_test(regular_snapshots_do_not_keep_an_idle_mount),
        mount_test(deleting_works_on_a_full_disk),
    };
    return run_mount_tests(tests);
}
