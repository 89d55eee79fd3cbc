/* A mount whose bucket is out of reach: callers wait, can be freed, and find all well afterwards. */
#include <signal.h>

#include "fs/base/call.h"
#include "fs/fuse/control.h"
#include "tests/s3mount/rig.h"
#include "tools/cli/unlock.h"

/* The names take so many pages that a mount reads few of them by itself. */
enum { NAMES = 600, NAME_LEN = 200 };

struct path {
    char text[NAME_LEN + 32];
};

static struct path name_of(unsigned index)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "mnt/names/%0*u", NAME_LEN, index);
    return path;
}

static void prepare_files(void)
{
    mount_bucket("mnt", "");
    write_big("mnt/big", 8, 1);
    shell("mkdir mnt/names mnt/warm && echo old >mnt/warm/file");
    for (unsigned i = 0; i < NAMES; i++)
        write_file(name_of(i).text, "", 0);
    unmount_bucket("mnt");
}

static void lose_cached_bytes(void)
{
    shell("find mnt.cache/kept -type f -exec truncate -s 0 {} +");
}

/* Leaves a mount that can change mnt/warm without the bucket, but cannot read mnt/big. */
static void mount_cold(const char *options)
{
    prepare_files();
    shell("rm -r mnt.cache");
    mount_bucket("mnt", options);
    shell("echo more >>mnt/warm/file && stat mnt/big && sync mnt");
}

static int look_up(const char *path)
{
    return access(path, F_OK);
}

static int read_directly(const char *path)
{
    static _Alignas(PAGE) char bytes[PAGE];
    int fd = open(path, O_RDONLY | O_DIRECT | O_CLOEXEC);
    return fd < 0 ? fd : (int)pread(fd, bytes, sizeof bytes, 5 * (off_t)MIB);
}

static int read_through(const char *path)
{
    static char bytes[MIB];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd;
    while (got > 0)
        got = read(fd, bytes, sizeof bytes);
    return (int)got;
}

static int overwrite(const char *path)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? fd : (int)write(fd, "new", 3);
}

static int sync_file(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? fd : fsync(fd);
}

static int make_folder(const char *path)
{
    return mkdir(path, 0755);
}

/* A process may handle its signal on the way to the call that gets stuck, so it is sent again. That changes
 * nothing once it is stuck, as the signal then stays pending. */
static void assert_ends(pid_t pid, int signal_number, int status)
{
    for (unsigned tries = 0; tries < 3000 && is_running(pid); tries++) {
        succeeds(kill(pid, signal_number));
        usleep(10000);
    }
    assert_int_equal(await_process(pid), status);
}

static void callers_that_wait_for_contents_can_be_freed(void **state)
{
    (void)state;
    need_bucket();
    mount_cold("");
    s3_pause(&server);
    shell("echo more >>mnt/warm/file");
    pid_t syncer = start_call(sync_file, "mnt/warm/file");
    pid_t patient = start_call(sync_file, "mnt/warm");
    pid_t writer = start_call(overwrite, "mnt/big");
    succeeds(kill(patient, SIGUSR1));
    succeeds(kill(writer, SIGINT));
    assert_ends(syncer, SIGINT, EINTR);
    assert_ends(writer, SIGINT, EINTR);
    assert_ends(start_call(read_through, "mnt/big"), SIGKILL, 128 + SIGKILL);
    pid_t reader = start_call(read_through, "mnt/big"), direct = start_call(read_directly, "mnt/big");
    succeeds(kill(reader, SIGINT));
    assert_ends(direct, SIGTERM, 128 + SIGTERM);
    assert_ends(reader, SIGINT, EINTR);
    assert_true(is_running(patient));

    s3_resume(&server);
    assert_int_equal(await_process(patient), 0);
    assert_true(big_holds("mnt/big", 8, 1));
    assert_untroubled("mnt");
    unmount_bucket("mnt");
}

/* The first lookup holds the filesystem's lock, and more requests queue behind it than there are threads. */
static void callers_behind_the_lock_can_be_freed_and_change_nothing(void **state)
{
    (void)state;
    enum { CROWD = 150 };
    need_bucket();
    prepare_files();
    mount_bucket("mnt", "");
    shell("! test -e mnt/warm/late && ls -ld mnt/names mnt/warm mnt/warm/file");
    lose_cached_bytes();
    s3_kill(&server);
    pid_t holder = start_call(look_up, name_of(NAMES / 2).text), crowd[CROWD];
    eventually("dynafs --status mnt | grep ^trouble:");
    pid_t writer = start_call(overwrite, "mnt/warm/file");
    for (unsigned i = 0; i < CROWD; i++)
        crowd[i] = start_call(look_up, name_of(i).text);
    pid_t maker = start_call(make_folder, "mnt/warm/late");
    expect(0, "trouble:", "dynafs --status mnt");
    shell("timeout 20 sh -c ': <mnt/warm/file'");

    succeeds(kill(writer, SIGINT));
    assert_ends(maker, SIGINT, EINTR);
    assert_ends(writer, SIGINT, EINTR);
    assert_ends(crowd[0], SIGKILL, 128 + SIGKILL);
    assert_ends(crowd[CROWD - 1], SIGTERM, 128 + SIGTERM);
    assert_true(is_running(holder));
    assert_ends(holder, SIGINT, EINTR);

    s3_restart(&server);
    for (unsigned i = 1; i < CROWD - 1; i++)
        assert_int_equal(await_process(crowd[i]), 0);
    assert_untroubled("mnt");
    unmount_bucket("mnt");
    mount_bucket("mnt", "ro");
    shell("grep -x old mnt/warm/file && ! test -e mnt/warm/late");
    unmount_bucket("mnt");
}

static void a_change_that_is_made_is_never_called_interrupted(void **state)
{
    (void)state;
    need_bucket();
    mount_bucket("mnt", "dirsync");
    shell("mkdir mnt/a mnt/b mnt/c");
    s3_pause(&server);
    uint64_t inodes = number_of("mnt", "inodes");
    pid_t handled = start_call(make_folder, "mnt/a/new"), killed = start_call(make_folder, "mnt/b/new");
    while (number_of("mnt", "inodes") < inodes + 2)
        usleep(1000);
    succeeds(kill(handled, SIGINT));
    assert_ends(killed, SIGKILL, 128 + SIGKILL);
    shell("test -d mnt/b/new");
    /* This takes as long as the first would have taken, had it been interrupted. */
    assert_ends(start_call(sync_file, "mnt/c"), SIGINT, EINTR);
    assert_true(is_running(handled));
    s3_resume(&server);
    assert_int_equal(await_process(handled), 0);
    unmount_bucket("mnt");
}

static void waits_end_with_the_outage_option_and_the_mount_recovers(void **state)
{
    (void)state;
    need_bucket();
    mount_cold("outage=1s");
    s3_kill(&server);
    shell("echo more >>mnt/warm/file");
    pid_t syncer = start_call(sync_file, "mnt/warm/file"), reader = start_call(read_directly, "mnt/big");
    expect_line(1, "still mounted: recent changes are only in the cache", "dynafs --unmount mnt");
    assert_int_equal(await_process(syncer), EIO);
    assert_int_equal(await_process(reader), EIO);

    s3_restart(&server);
    eventually("sync mnt/warm/file && cat mnt/big");
    assert_true(big_holds("mnt/big", 8, 1));
    assert_untroubled("mnt");
    unmount_bucket("mnt");
}

static void a_server_that_hangs_is_trouble_before_any_request_has_failed(void **state)
{
    (void)state;
    need_bucket();
    mount_bucket("mnt", "");
    s3_pause(&server);
    shell("echo words >mnt/file");
    pid_t syncer = start_call(sync_file, "mnt/file");
    eventually("dynafs --status mnt | grep '^trouble:.*has not answered for [12]\\?[0-9] s'");
    s3_resume(&server);
    assert_int_equal(await_process(syncer), 0);
    eventually("! dynafs --status mnt | grep ^trouble:");
    unmount_bucket("mnt");
}

static void an_unmount_waits_and_a_second_signal_keeps_the_changes_in_the_cache(void **state)
{
    (void)state;
    need_bucket();
    pid_t pid = mount_bucket("mnt", "");
    s3_pause(&server);
    shell("echo 1 >mnt/first; { dynafs --unmount mnt; echo $? >result; } >said 2>&1 &");
    eventually("dynafs --status --json mnt | grep '\"unpublished_ms\": [1-9]'");
    shell("! test -e result");
    s3_resume(&server);
    assert_int_equal(await_process(pid), 0);
    eventually("grep -x 0 result");

    pid = mount_bucket("mnt", "");
    s3_pause(&server);
    int held = open_file("mnt/second", O_WRONLY | O_CREAT);
    succeeds(kill(pid, SIGTERM));
    eventually(NOT_MOUNTED);
    write_at(held, "2\n", 2, 0);
    assert_ends(pid, SIGTERM, 1);
    close(held);
    shell("cat mnt.log; grep \"only in the cache.*$PWD/mnt.cache\" mnt.log && ! grep fsck mnt.log");
    s3_resume(&server);
    mount_bucket("mnt", "");
    shell("grep -x 1 mnt/first && grep -x 2 mnt/second");
    unmount_bucket("mnt");
}

static void a_forced_unmount_waits_for_the_bucket_except_before_sleep(void **state)
{
    (void)state;
    need_bucket();
    pid_t pid = mount_bucket("mnt", "outage=1s");
    int held = open_file("mnt/file", O_RDWR | O_CREAT);
    s3_kill(&server);
    write_at(held, "words", 5, 0);
    expect_line(1, "still mounted: recent changes are only in the cache", "dynafs --unmount --force mnt");
    assert_true(range_holds(held, "words", 5, 0));

    /* This is what --all asks of each daemon. The option itself would reach those of other programs too. */
    char mountpoint[PATH_MAX];
    struct dfs_call call;
    struct dfs_error error;
    assert_int_equal(dfs_mounts_resolve(mountpoint, "mnt"), 0);
    assert_int_equal(dfs_call_open_mount(&call, mountpoint, &error), 0);
    assert_int_equal(dfs_call_run(&error, &call, DFS_COMMAND_FORCE, NULL, 0, NULL), 0);
    dfs_call_close(&call);
    assert_int_equal(await_process(pid), 1);
    expect_line(1, "locked by --unmount --force", "dynafs --status mnt");
    close(held);

    s3_restart(&server);
    mount_bucket("mnt", "");
    assert_true(file_holds("mnt/file", "words", 5));
    unmount_bucket("mnt");
}

/* Searches the daemon's stacks and small heaps. It skips the test unless we may read them, as root may. */
static bool memory_has_key(pid_t pid, const struct dfs_master_key *key)
{
    char path[64], *line = NULL;
    snprintf(path, sizeof path, "/proc/%d/mem", pid);
    int memory = open(path, O_RDONLY | O_CLOEXEC);
    if (memory < 0 && (errno == EACCES || errno == EPERM))
        skip();
    snprintf(path, sizeof path, "/proc/%d/maps", pid);
    FILE *maps = fopen(path, "re");
    assert_true(memory >= 0 && maps);

    static char bytes[4 << 20];
    bool found = false;
    for (size_t size = 0; !found && getline(&line, &size, maps) > 0;) {
        char *dash;
        size_t start = strtoull(line, &dash, 16), len = strtoull(dash + 1, NULL, 16) - start;
        if (!strstr(line, " rw-p ") || len > sizeof bytes)
            continue;
        ssize_t got = pread(memory, bytes, len, (off_t)start); /* It may have been unmapped meanwhile. */
        found = got > 0 && memmem(bytes, (size_t)got, key, sizeof *key);
    }
    free(line);
    fclose(maps);
    close(memory);
    return found;
}

static void the_master_key_is_wiped_before_the_last_upload(void **state)
{
    (void)state;
#ifdef __SANITIZE_ADDRESS__
    skip(); /* AddressSanitizer may move local variables to a mapping too large to search. */
#endif
    need_bucket();
    struct dfs_unlocked copy;
    shell("dynafs-copy $URL copy");
    assert_int_equal(dfs_cli_unlock(&copy, &(struct dfs_opening){.path = "copy", .access = DFS_FOLDER_READ},
                                    &(struct dfs_key_source){DFS_OPT_PASSFILE, "pw"}, NULL),
                     0);
    struct dfs_master_key key = copy.identity.master;
    assert_int_equal(dfs_cli_close(&copy, 0, NULL), 0);

    pid_t pid = mount_bucket("mnt", "");
    assert_true(memory_has_key(pid, &key));
    s3_pause(&server);
    shell("echo 1 >mnt/file");
    succeeds(kill(pid, SIGTERM));
    for (int tries = 0; memory_has_key(pid, &key); tries++) {
        assert_true(tries < 3000);
        usleep(20 * 1000);
    }
    s3_resume(&server);
    assert_int_equal(await_process(pid), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bucket_test(a_forced_unmount_waits_for_the_bucket_except_before_sleep),
        bucket_test(the_master_key_is_wiped_before_the_last_upload),
        bucket_test(callers_that_wait_for_contents_can_be_freed),
        bucket_test(callers_behind_the_lock_can_be_freed_and_change_nothing),
        bucket_test(a_change_that_is_made_is_never_called_interrupted),
        bucket_test(waits_end_with_the_outage_option_and_the_mount_recovers),
        bucket_test(a_server_that_hangs_is_trouble_before_any_request_has_failed),
        bucket_test(an_unmount_waits_and_a_second_signal_keeps_the_changes_in_the_cache),
    };
    return run_bucket_tests(tests);
}
