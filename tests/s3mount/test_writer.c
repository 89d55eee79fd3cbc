/* A writable mount of a bucket: what it promises about fsync, crashes, other writers and its cache. */
#include <signal.h>

#include "tests/s3mount/rig.h"

static void files_come_back_without_the_cache(void **state)
{
    (void)state;
    need_bucket();
    shell(DYNAFS "$URL/ mnt");
    shell("test \"$(findmnt -no SOURCE mnt)\" = $URL && test $(stat -fc %%a mnt) -gt 0");
    shell("mkdir mnt/folder && echo words >mnt/folder/file");
    write_big("mnt/big", 3, 1);
    shell("sync mnt && df -B 1M --output=used mnt | tail -n 1 | grep -Ex ' *[3-6]'");
    expect(0, "to upload:", "dynafs --status mnt");
    expect(0, "dynafs_bucket_requests_total", "dynafs --status --prometheus mnt");
    shell("for form in '' --json --prometheus; do dynafs --status $form mnt; done >said && "
          "! grep -F -e \"$AWS_SECRET_ACCESS_KEY\" -e secret-words said");
    unmount_bucket("mnt");

    mount_bucket("other", "ro");
    shell("grep -x words other/folder/file && ! touch other/new");
    assert_true(big_holds("other/big", 3, 1));
    assert_int_equal(number_of("other", "put_requests"), 0);
    unmount_bucket("other");
    shell(FSCK "$URL");
}

static void options_that_do_not_fit_are_refused(void **state)
{
    (void)state;
    need_bucket();
    expect(2, "only for a volume at s3://", DYNAFS "-o cache_size=1G vol mnt");
    expect(2, "cannot go with ro", DYNAFS "-o ro,takeover $URL mnt");
    expect(2, "fsync", DYNAFS "-o fsync=never $URL mnt");
    expect_line(1, "one inside the other", DYNAFS "-o cache=mnt/cache $URL mnt");
    expect_line(1, "there is no volume", DYNAFS "$URL-absent mnt");
    shell(NOT_MOUNTED " && rm -rf mnt/cache");

    shell("ln -s \"$(command -v dynafs)\" mount.fuse.dynafs && ./mount.fuse.dynafs $URL mnt -n "
          "-o rw,_netdev,passfile=pw,cache=cache,cache_size=64M,fsync=local,grace=5m,outage=20m");
    assert_int_equal(number_of("mnt", "cache_size"), 64 * MIB);
    assert_int_equal(number_of("mnt", "grace_ms"), 5 * 60 * 1000);
    assert_int_equal(number_of("mnt", "outage_ms"), 20 * 60 * 1000);
    expect(0, "(fsync=local)", "dynafs --status mnt");
    unmount_bucket("mnt");
}

/* The daemon is killed at once, so what it publishes by itself a few seconds later does not count. */
static void what_is_synced_survives_the_machine(void **state)
{
    (void)state;
    static const struct {
        const char *options, *change, *check;
    } cases[] = {
        {"", "echo 1 >mnt/file && sync mnt/file", "grep -x 1 mnt/file"},
        {"", "mv mnt/file mnt/moved && sync mnt", "test -f mnt/moved"},
        {"", "echo 2 | dd of=mnt/file oflag=sync", "grep -x 2 mnt/file"},
        {"sync", "chmod 600 mnt/file", "test $(stat -c %a mnt/file) = 600"},
        {"dirsync", "mkdir mnt/folder", "test -d mnt/folder"},
        {"fsync=local", "dynafs-snapshot create mnt one", "test -f mnt/.dynafs/snapshots/one/file"},
        {"fsync=local", "dynafs-snapshot delete mnt one", "! test -e mnt/.dynafs/snapshots/one"},
    };
    need_bucket();
    const char *check = "true";
    for (size_t i = 0; i < sizeof cases / sizeof *cases; check = cases[i++].check) {
        char options[64];
        snprintf(options, sizeof options, "takeover,%s", cases[i].options);
        mount_bucket("mnt", options);
        shell("%s && %s", check, cases[i].change);
        crash("mnt");
        shell("rm -r mnt.cache");
    }
    mount_bucket("mnt", "takeover");
    shell("%s", check);
    unmount_bucket("mnt");
    shell(FSCK "$URL");
}

static void a_crashed_writer_resumes_from_its_cache(void **state)
{
    (void)state;
    need_bucket();
    mount_bucket("mnt", "fsync=local");
    s3_pause(&server);
    write_big("mnt/file", 2, 1);
    shell("sync mnt/file");
    assert_true(number_of("mnt", "unpublished_bytes") >= 2 * MIB);
    crash("mnt");
    s3_resume(&server);

    mount_bucket("mnt", "");
    assert_true(big_holds("mnt/file", 2, 1));
    unmount_bucket("mnt");
    mount_bucket("other", "ro");
    assert_true(big_holds("other/file", 2, 1));
    unmount_bucket("other");
}

static void a_writer_that_is_replaced_fails_and_keeps_its_changes(void **state)
{
    (void)state;
    need_bucket();
    pid_t first = mount_bucket("mnt", "");
    shell("echo early >mnt/early && sync mnt/early");
    shell("! " ELSEWHERE DYNAFS "$URL other 2>why; cat why; grep -F \"$(hostname)\" why && "
          "grep 'last commit' why && grep takeover why");
    pid_t second = mount_bucket("other", "takeover");
    shell("grep -x early other/early && echo second >other/second && sync other/second");

    shell("echo late >mnt/late && ! sync mnt/late && ! touch mnt/refused");
    shell("dynafs --status mnt | tee said && grep -x 'state: *failed' said && grep -x 'health: *failed' said "
          "&& "
          "grep -F \"dynafs-fsck --extract DIR $PWD/mnt.cache\" said");
    eventually("grep 'has failed.*dynafs-fsck --extract' mnt.log");
    expect_line(1, "dynafs-fsck --extract DIR", "dynafs --unmount mnt");
    assert_int_equal(await_process(first), 1);
    shell(FSCK "--extract saved mnt.cache && grep -x late saved/late && grep -x early saved/early");

    shell("! test -e other/late && dynafs --unmount other");
    assert_int_equal(await_process(second), 0);
    shell(FSCK "$URL");
}

/* The daemon is stopped for each look, or du could count both a file and the one that replaces it. */
static void watch_cache_size(pid_t pid)
{
    shell("rm -f enough stopped; { until test -e enough; do sleep 0.1; kill -STOP %d; du -sk mnt.cache; "
          "kill -CONT %d; done; touch stopped; } >sizes 2>/dev/null &",
          pid, pid);
}

static void assert_cache_stayed_within(unsigned kib)
{
    eventually("test -s sizes && touch enough && test -e stopped");
    shell("sort -n sizes | tail -n 1 | awk '{ print; exit $1 > %u }'", kib);
}

static void the_cache_is_small_secret_and_expendable(void **state)
{
    (void)state;
    enum { SIZE_MIB = 100, LIMIT_KIB = 32 * 1024 };
    need_bucket();
    watch_cache_size(mount_bucket("mnt", "cache_size=32M"));
    write_big("mnt/big", SIZE_MIB, 1);
    assert_cache_stayed_within(LIMIT_KIB);
    shell("yes telltale-contents | head -c 100000 >mnt/telltale-name");
    unmount_bucket("mnt");
    watch_cache_size(mount_bucket("mnt", "cache_size=32M"));
    assert_true(big_holds("mnt/big", SIZE_MIB, 1));
    assert_cache_stayed_within(LIMIT_KIB);
    shell("grep -q telltale mnt/telltale-name");
    unmount_bucket("mnt");
    shell("! grep -r telltale mnt.cache && ! find mnt.cache | grep telltale");

    shell("for file in $(find mnt.cache/kept -type f -size +8); do "
          "printf rot | dd of=$file bs=1 seek=5000 conv=notrunc status=none; done");
    mount_bucket("mnt", "cache_size=32M");
    shell("yes telltale-contents | head -c 100000 | cmp - mnt/telltale-name");
    assert_true(big_holds("mnt/big", SIZE_MIB, 1));
    assert_true(number_of("mnt", "refetched") > 0);
    assert_untroubled("mnt");
    unmount_bucket("mnt");
}

static int sync_file(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? fd : fsync(fd);
}

static void fsyncs_share_records_and_idleness_costs_none(void **state)
{
    (void)state;
    enum { CALLERS = 40 };
    need_bucket();
    mount_bucket("mnt", "");
    uint64_t puts = number_of("mnt", "put_requests");
    shell("ls mnt && sync mnt && dynafs --status mnt");
    assert_int_equal(number_of("mnt", "put_requests"), puts);

    shell("echo first >mnt/first && sync mnt/first");
    uint64_t record = number_of("mnt", "record");
    pid_t callers[CALLERS];
    s3_pause(&server);
    for (unsigned i = 0; i < CALLERS; i++) {
        char path[32];
        snprintf(path, sizeof path, "mnt/%u", i);
        write_file(path, "text", 4);
        callers[i] = start_call(sync_file, path);
    }
    shell("test $(ls /proc/%d/task | wc -l) -lt %d", daemon_pid(), CALLERS);
    s3_resume(&server);
    for (unsigned i = 0; i < CALLERS; i++)
        assert_int_equal(await_process(callers[i]), 0);
    assert_in_range(number_of("mnt", "record") - record, 1, CALLERS / 4);
    unmount_bucket("mnt");
}

static void every_way_of_ending_publishes(void **state)
{
    (void)state;
    need_bucket();
    pid_t pid = mount_bucket("mnt", "fsync=local");
    shell("echo 1 >mnt/signal");
    succeeds(kill(pid, SIGTERM));
    assert_int_equal(await_process(pid), 0);

    shell("rm -r mnt.cache");
    pid = mount_bucket("mnt", "fsync=local");
    int held = open_file("mnt/forced", O_WRONLY | O_CREAT);
    write_at(held, "2\n", 2, 0);
    shell("dynafs --unmount --force mnt");
    assert_int_equal(await_process(pid), 0);
    close(held);

    shell("dynafs --unmount mnt && rm -r mnt.cache");
    shell(DYNAFS
          "--idle 1s -o cache=mnt.cache $URL mnt && cd mnt && echo 3 >idle && dynafs --status --json . | "
          "grep pid | tr -dc 0-9 >../pid");
    assert_int_equal(await_process(rigged_pid()), 0);

    mount_bucket("other", "");
    shell("test \"$(cat other/signal other/forced other/idle | xargs)\" = '1 2 3'");
    unmount_bucket("other");
}

static void the_bucket_shrinks_when_snapshots_and_grace_allow(void **state)
{
    (void)state;
    enum { SIZE_MIB = 12 };
    need_bucket();
    mount_bucket("mnt", "grace=0");
    write_big("mnt/file", SIZE_MIB, 1);
    shell("dynafs-snapshot create mnt before");
    /* The snapshot holds whole segments, so its last one must get no more. */
    unmount_bucket("mnt");
    mount_bucket("mnt", "grace=0");
    for (uint64_t seed = 2; seed <= 4; seed++) {
        write_big("mnt/file", SIZE_MIB, seed);
        shell("sync mnt/file");
    }
    expect(0, "grace period", "dynafs --compact mnt");
    unmount_bucket("mnt");
    assert_in_range(bucket_bytes(), 2 * SIZE_MIB * MIB, 3 * SIZE_MIB * MIB);

    shell("rm -r mnt.cache");
    mount_bucket("mnt", "grace=0");
    assert_true(big_holds("mnt/.dynafs/snapshots/before/file", SIZE_MIB, 1));
    shell("dynafs-snapshot delete mnt before && dynafs --compact mnt && dynafs-fsck mnt");
    assert_untroubled("mnt");
    unmount_bucket("mnt");
    assert_in_range(bucket_bytes(), SIZE_MIB * MIB, SIZE_MIB * MIB * 5 / 4);
    mount_bucket("other", "ro");
    assert_true(big_holds("other/file", SIZE_MIB, 4));
    unmount_bucket("other");
}

static void a_bucket_whose_cache_is_in_another_mount_is_locked_first(void **state)
{
    (void)state;
    need_bucket();
    shell(MKFS "outer && " DYNAFS "outer other && " DYNAFS "-o cache=other/cache,cache_size=32M $URL mnt");
    int held = open_file("mnt/file", O_WRONLY | O_CREAT);
    write_at(held, "words", 5, 0);
    shell("dynafs --unmount --force other");
    expect_line(1, "locked by --unmount --force", "dynafs --status mnt");
    close(held);
    shell("dynafs --unmount other && dynafs --unmount mnt");
    mount_bucket("mnt", "");
    assert_true(file_holds("mnt/file", "words", 5));
    unmount_bucket("mnt");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bucket_test(files_come_back_without_the_cache),
        bucket_test(options_that_do_not_fit_are_refused),
        bucket_test(what_is_synced_survives_the_machine),
        bucket_test(a_crashed_writer_resumes_from_its_cache),
        bucket_test(a_writer_that_is_replaced_fails_and_keeps_its_changes),
        bucket_test(the_cache_is_small_secret_and_expendable),
        bucket_test(fsyncs_share_records_and_idleness_costs_none),
        bucket_test(every_way_of_ending_publishes),
        bucket_test(a_bucket_whose_cache_is_in_another_mount_is_locked_first),
        bucket_test(the_bucket_shrinks_when_snapshots_and_grace_allow),
    };
    return run_bucket_tests(tests);
}
