/* Real crashes under a running workload: the daemon is killed, or its disk stops without flushing.
 * DYNAFS_CRASH_ROUNDS sets how often each happens to one volume. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "tests/mount/files.h"

enum { DEFAULT_ROUNDS = 3, MIN_STEPS = 4, SLOTS = 8 };
enum { RECORD_LEN = 5003, MAX_FILE_LEN = 200 * KIB, MAX_DELAY_US = 150000 };

/* The writer shares this with the test. */
static struct {
    atomic_uint synced; /* Steps. */
    atomic_bool power_off;
} * progress;

static uint8_t bytes[MIB];

static size_t file_len(unsigned step)
{
    return 1 + (size_t)step * 40503 % MAX_FILE_LEN;
}

static void name_file(char path[static 32], unsigned step)
{
    snprintf(path, 32, "mnt/file-%u", step % SLOTS);
}

static bool put(const char *path, int flags, size_t len, off_t off)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0644);
    return fd >= 0 && pwrite(fd, bytes, len, off) == (ssize_t)len && fsync(fd) == 0 && close(fd) == 0;
}

/* Appends a record, overwrites one that shares its chunks with others, and replaces a file by renaming. */
static bool take_step(int root, unsigned step)
{
    char path[32];
    name_file(path, step);
    fill(bytes, MAX_FILE_LEN, step);
    return put("mnt/journal", 0, RECORD_LEN, (off_t)step * RECORD_LEN) &&
           put("mnt/slots", 0, RECORD_LEN, (off_t)(step % SLOTS) * RECORD_LEN) &&
           put("mnt/draft", O_TRUNC, file_len(step), 0) && rename("mnt/draft", path) == 0 && fsync(root) == 0;
}

static void write_and_sync(void)
{
    int root = open("mnt", O_RDONLY | O_CLOEXEC);
    while (take_step(root, progress->synced) && !progress->power_off)
        progress->synced++;
}

/* Keeps unsynced data in flight, and the cleaner at work. */
static void write_without_syncing(void)
{
    int fd = open("mnt/noise", O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    fill(bytes, MIB, 0);
    for (off_t i = 0; pwrite(fd, bytes, MIB / 2, i * 700001 % (8 * MIB)) > 0 && close(dup(fd)) == 0; i++)
        usleep(2000);
}

static pid_t start(void (*work)(void))
{
    pid_t pid = fork();
    succeeds(pid);
    if (pid == 0) {
        work();
        _exit(0);
    }
    return pid;
}

static bool file_is_of_step(unsigned step)
{
    char path[32];
    name_file(path, step);
    fill(bytes, file_len(step), step);
    return file_holds(path, bytes, file_len(step));
}

/* The step that was under way may have replaced the oldest record and the oldest file. */
static void assert_synced_steps_survive(void)
{
    unsigned done = progress->synced;
    int journal = open_file("mnt/journal", O_RDONLY), slots = open_file("mnt/slots", O_RDONLY);
    for (unsigned step = 0; step < done; step++) {
        fill(bytes, RECORD_LEN, step);
        assert_true(range_holds(journal, bytes, RECORD_LEN, (off_t)step * RECORD_LEN));
        if (step + SLOTS > done)
            assert_true(range_holds(slots, bytes, RECORD_LEN, (off_t)(step % SLOTS) * RECORD_LEN));
        if (step + SLOTS >= done)
            assert_true(file_is_of_step(step) || (step + SLOTS == done && file_is_of_step(done)));
    }
    close(journal);
    close(slots);
}

static void run_rounds(void (*crash)(void), const char *restart)
{
    const char *asked = getenv("DYNAFS_CRASH_ROUNDS");
    unsigned rounds = asked ? strtoul(asked, NULL, 10) : DEFAULT_ROUNDS;
    assert_true(rounds > 0);
    progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(progress != MAP_FAILED);
    mount_volume("");
    for (unsigned round = 0; round < rounds; round++) {
        unsigned before = progress->synced;
        progress->power_off = false;
        pid_t writer = start(write_and_sync), noise = start(write_without_syncing);
        for (unsigned waited_ms = 0; progress->synced < before + MIN_STEPS && waited_ms < 30000; waited_ms++)
            usleep(1000);
        assert_true(progress->synced > before);
        usleep(round * 37813 % MAX_DELAY_US);
        crash();
        assert_int_equal(await_process(writer), 0);
        assert_int_equal(await_process(noise), 0);
        clear_dead_mount();
        shell("%s && " FSCK "vol", restart);
        mount_volume("");
        assert_synced_steps_survive();
    }
    unmount_volume();
    print_message("%u crashes, %u fsynced steps\n", rounds, progress->synced);
    munmap(progress, sizeof *progress);
}

static void a_killed_daemon_loses_nothing_that_was_fsynced(void **state)
{
    (void)state;
    run_rounds(kill_daemon, "true");
}

/* What xfs_io's shutdown does, without the wait for a program to start. ext4 may report success for the sync
 * that it cuts off, which nobody would hear after a real power cut. So a step that ends later does not count.
 */
static void stop_disk(void)
{
    const uint32_t without_log_flush = 2;
    int disk = open_file("disk", O_RDONLY);
    progress->power_off = true;
    succeeds(ioctl(disk, _IOR('X', 125, uint32_t), &without_log_flush));
    close(disk);
    kill_daemon();
}

static void run_rounds_on(const char *type)
{
    use_loop_disk(type, 600);
    run_rounds(stop_disk, "umount disk && mount -o loop image disk");
}

static void a_power_cut_on_ext4_loses_nothing_that_was_fsynced(void **state)
{
    (void)state;
    run_rounds_on("ext4");
}

static void a_power_cut_on_xfs_loses_nothing_that_was_fsynced(void **state)
{
    (void)state;
    run_rounds_on("xfs");
}

static void changes_commit_by_themselves(void **state)
{
    (void)state;
    mount_volume("");
    /* The generation alone would not say which commit holds the last change; a copy of the volume does. */
    shell("mkdir mnt/folder && echo unsynced >mnt/folder/file && mkdir view");
    eventually("rm -rf copy && cp -r vol copy && " DYNAFS "-o ro copy view && "
               "{ grep unsynced view/folder/file; found=$?; dynafs --unmount view && [ $found = 0 ]; }");
    kill_daemon();
    clear_dead_mount();
    mount_volume("");
    expect_line(0, "unsynced", "cat mnt/folder/file");
}

static void an_unlinked_open_file_is_reaped_after_a_crash(void **state)
{
    (void)state;
    mount_volume("");
    fill(bytes, MIB, 1);
    int fd = open_file("mnt/file", O_RDWR | O_CREAT);
    write_at(fd, bytes, MIB, 0);
    succeeds(unlink("mnt/file"));
    succeeds(fsync(fd));
    assert_int_equal(status_number("live_bytes"), MIB);
    kill_daemon();
    close(fd);
    clear_dead_mount();
    mount_volume("");
    while (status_number("inodes") > 1)
        usleep(10000);
    assert_int_equal(status_number("live_bytes"), 0);
    unmount_volume();
}

static void inode_numbers_lost_in_a_crash_do_not_recur(void **state)
{
    (void)state;
    mount_volume("");
    succeeds(mkdir("mnt/uncommitted", 0755));
    ino_t shown = stat_of("mnt/uncommitted").st_ino;
    kill_daemon();
    clear_dead_mount();
    mount_volume("");
    succeeds(mkdir("mnt/later", 0755));
    assert_true(stat_of("mnt/later").st_ino > shown);
}

static void a_synchronous_mount_commits_before_it_answers(void **state)
{
    (void)state;
    static const char *const changes[][2] = {
        {"mkdir mnt/folder", "test -d mnt/folder"},
        {"echo words >mnt/file", "grep words mnt/file"},
        {"mv mnt/file mnt/folder", "test -f mnt/folder/file"},
        {"chmod 600 mnt/folder/file", "stat -c %a mnt/folder/file | grep 600"},
        {"truncate -s 2 mnt/folder/file", "stat -c %s mnt/folder/file | grep -x 2"},
        {"fallocate -l 77 mnt/folder/file", "stat -c %s mnt/folder/file | grep -x 77"},
    };
    mount_volume("-o sync");
    for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
        shell("%s", changes[i][0]);
        kill_daemon();
        clear_dead_mount();
        mount_volume("-o sync");
        shell("%s", changes[i][1]);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        mount_test(a_killed_daemon_loses_nothing_that_was_fsynced),
        mount_test(a_power_cut_on_ext4_loses_nothing_that_was_fsynced),
        mount_test(a_power_cut_on_xfs_loses_nothing_that_was_fsynced),
        mount_test(changes_commit_by_themselves),
        mount_test(an_unlinked_open_file_is_reaped_after_a_crash),
        mount_test(inode_numbers_lost_in_a_crash_do_not_recur),
        mount_test(a_synchronous_mount_commits_before_it_answers),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return run_mount_tests(tests);
}
