/* What lies under a volume: full disks, read-only media, and copies. */
#include <signal.h>
#include <sys/statvfs.h>

#include "tests/mount/files.h"

#define CHECKSUMS "find vol/ -type f -exec cksum {} + | sort"

static void make_small_disk(void)
{
    use_loop_disk("ext4", 96);
    shell("seq 200000 >precious");
}

static void a_full_disk_gives_enospc_and_still_allows_rm(void **state)
{
    (void)state;
    make_small_disk();
    mount_volume("");
    shell("cp precious mnt");
    expect(1, "No space left", "dd if=/dev/zero of=mnt/large bs=1M count=100 conv=fsync");
    remount();
    shell("cmp precious mnt/precious && rm mnt/large");
    shell("dd if=/dev/zero of=mnt/next bs=1M count=20 conv=fsync");
    unmount_volume();
}

/* That program is root's, so it also takes the blocks that ext4 reserves. */
static void a_disk_that_another_program_filled_still_allows_mount_and_rm(void **state)
{
    (void)state;
    static const char fill_disk[] = "sync -f disk; cat /dev/zero >>disk/other; sync -f disk; "
                                    "dd if=/dev/zero bs=1k >>disk/other";
    make_small_disk();
    mount_volume("");
    shell("cp precious mnt && dd if=/dev/zero of=mnt/large bs=1M count=30 conv=fsync");
    expect(1, "No space left", fill_disk);
    expect(1, "No space left", "dd if=/dev/zero of=mnt/more bs=1M count=30 conv=fsync");
    unmount_volume();
    expect(1, "No space left", fill_disk);
    mount_volume("");
    shell("cmp precious mnt/precious && rm mnt/large");
    eventually("dd if=/dev/zero of=mnt/more bs=1M count=2 conv=fsync");
    remount();
    shell("cmp precious mnt/precious");
}

static void read_only_mounts_share_a_crashed_volume_and_change_no_byte(void **state)
{
    (void)state;
    mount_volume("");
    shell("seq 200000 >precious && cp precious mnt && sync mnt/precious");
    kill_daemon();
    clear_dead_mount();
    shell(CHECKSUMS " >before");
    shell("for i in 1 2 3 4; do mkdir view$i; " DYNAFS "-o ro vol view$i & done; wait");
    expect_line(1, "Read-only file system", "touch view1/file");
    shell("for view in view?; do cmp precious $view/precious && dynafs -u $view || exit; done");
    shell(CHECKSUMS " | diff before -");
}

static void read_only_media_mount_with_ro_and_otherwise_say_so(void **state)
{
    (void)state;
    make_small_disk();
    mount_volume("");
    shell("cp precious mnt && sync mnt/precious");
    kill_daemon();
    clear_dead_mount();
    shell("umount disk && mount -o loop,ro image disk");
    expect_line(1, "-o ro", DYNAFS "vol mnt");
    mount_volume("-o ro");
    shell("cmp precious mnt/precious && " FSCK "vol && dynafs --unmount mnt && umount disk");
}

static void deleting_returns_space_and_statfs_follows(void **state)
{
    (void)state;
    make_small_disk();
    mount_volume("");
    struct statvfs empty, used;
    succeeds(statvfs("mnt", &empty));
    assert_in_range(empty.f_blocks * empty.f_frsize, 48 * MIB, 96 * MIB);
    shell("dd if=/dev/zero of=mnt/large bs=1M count=24 conv=fsync");
    succeeds(statvfs("mnt", &used));
    assert_true((used.f_bavail + 20 * MIB / used.f_frsize) <= empty.f_bavail);
    assert_int_equal(used.f_files - used.f_ffree, 2);
    succeeds(unlink("mnt/large"));
    eventually("[ $(du -sm vol/data | cut -f1) -le 2 ]");
    unmount_volume();
}

static void a_mount_that_writes_heals_one_lost_copy_of_the_header_head_or_store(void **state)
{
    (void)state;
    static const char *const losses[] = {"rm vol/header",
                                         "echo junk >vol/header.bak",
                                         "rm vol/head",
                                         "echo junk >vol/head.bak",
                                         "rm vol/meta/*.a",
                                         "rm vol/meta/*.b",
                                         "truncate -s 100 vol/meta/*.b"};
    mount_volume("");
    shell("seq 200000 >precious && cp precious mnt");
    for (size_t i = 0; i < sizeof losses / sizeof *losses; i++) {
        unmount_volume();
        shell("%s && ! " FSCK "vol", losses[i]);
        mount_volume("");
        shell("cmp precious mnt/precious && touch mnt/precious");
    }
    unmount_volume();
}

static void a_degraded_mount_lets_lost_files_be_listed_replaced_and_removed(void **state)
{
    (void)state;
    mount_volume("");
    shell("seq 200000 >precious && cp precious mnt/a && cp precious mnt/b");
    unmount_volume();
    shell("find vol/data -type f -delete");
    mount_volume("-o degraded");
    expect(1, "Input/output error", "cat mnt/a");
    shell("ls -l mnt/a mnt/b && cp precious mnt/a && rm mnt/b");
    unmount_volume();
    mount_volume("");
    shell("cmp precious mnt/a");
}

static void a_half_copied_volume_is_refused_until_the_copy_is_whole(void **state)
{
    (void)state;
    mount_volume("");
    shell("seq 200000 >precious && cp precious mnt");
    unmount_volume();
    shell("mv vol original && cp -r original vol && find vol/data -type f -delete");
    expect_line(1, "segments are missing", DYNAFS "vol mnt");
    mount_volume("-o ro");
    expect(1, "Input/output error", "cat mnt/precious");
    shell("dynafs --unmount mnt && cp -r original/data vol");
    mount_volume("");
    shell("cmp precious mnt/precious");
}

static void a_forked_volume_mounts_only_read_only(void **state)
{
    (void)state;
    need_fuse();
    shell("cp -r vol twin && for copy in vol twin; do " DYNAFS
          "$copy mnt && echo $copy >mnt/file && dynafs -u mnt || exit; done; cp -r twin/data twin/meta vol");
    expect_line(1, "two branches of history diverge", DYNAFS "vol mnt");
    mount_volume("-o ro");
    expect_line(0, "vol", "cat mnt/file");
}

static void a_failed_disk_is_reported_by_fsync_status_and_unmount(void **state)
{
    (void)state;
    need_program("xfs_io");
    make_small_disk();
    mount_logged("");
    pid_t pid = daemon_pid();
    shell("cp precious mnt && sync mnt/precious && xfs_io -x -c shutdown disk");
    expect(1, "Input/output error", "mkdir mnt/lost && sync mnt/lost");
    expect(0, "stalled", "dynafs --status mnt");
    expect_line(1, "SIGTERM twice", "dynafs --unmount mnt");
    succeeds(kill(pid, SIGTERM));
    eventually("grep 'keeps trying' log");
    succeeds(kill(pid, SIGTERM));
    assert_int_equal(await_process(pid), 1);
    shell("umount disk && mount -o loop image disk");
    mount_volume("");
    shell("cmp precious mnt/precious");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mount_test(a_full_disk_gives_enospc_and_still_allows_rm),
        mount_test(a_disk_that_another_program_filled_still_allows_mount_and_rm),
        mount_test(read_only_mounts_share_a_crashed_volume_and_change_no_byte),
        mount_test(read_only_media_mount_with_ro_and_otherwise_say_so),
        mount_test(deleting_returns_space_and_statfs_follows),
        mount_test(a_mount_that_writes_heals_one_lost_copy_of_the_header_head_or_store),
        mount_test(a_degraded_mount_lets_lost_files_be_listed_replaced_and_removed),
        mount_test(a_half_copied_volume_is_refused_until_the_copy_is_whole),
        mount_test(a_forked_volume_mounts_only_read_only),
        mount_test(a_failed_disk_is_reported_by_fsync_status_and_unmount),
    };
    return run_mount_tests(tests);
}
