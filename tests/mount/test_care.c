/* Looking after a mount: dynafs-fsck on it, its health and figures, and dynafs --compact. */
#include <signal.h>
#include <sys/wait.h>

#include "tests/mount/files.h"

/* Asserts something of the JSON on standard input, which it knows as `j`. */
#define JSON(claim) " | python3 -c 'import json, sys; j = json.load(sys.stdin); assert " claim ", j'"
#define STATUS "dynafs --status --json mnt"
#define CHECKSUMS "find vol/ -type f -exec cksum {} + | sort"
#define ODD_NAME "\"mnt/dir/$(printf 'odd\\377\\033')\""

static void mount_with_a_file(const char *options)
{
    mount_volume(options);
    shell("mkdir mnt/dir && seq 100000 >" ODD_NAME);
    remount();
}

static void spoil(const char *pattern, unsigned off)
{
    shell("printf rotten | dd of=\"$(ls -S %s | head -n 1)\" bs=1 seek=%u conv=notrunc status=none", pattern,
          off);
}

static void a_mount_is_checked_without_a_key_and_without_a_change(void **state)
{
    (void)state;
    mount_with_a_file("");
    shell(CHECKSUMS " >before");
    shell(STATUS JSON("j[\"health\"] == \"ok\" and j[\"last_check\"] is None and j[\"last_commit\"] > 0"));
    expect(0, "588895 bytes verified\nmnt: clean\n", "dynafs-fsck --limit 1G mnt");
    shell(STATUS JSON("j[\"last_check_result\"] == \"clean\" and j[\"last_check\"] > 0"));
    shell(CHECKSUMS " | diff before -");
    shell("echo more >mnt/new && dynafs-fsck --json mnt" JSON(
        "j[\"verified_bytes\"] == 588900 and not j[\"problems\"]"));
    expect_line(8, "it is a mount point", FSCK "mnt");
    expect_line(16, "--limit is for", "dynafs-fsck --limit 1M vol");
    expect_line(16, "--limit takes", "dynafs-fsck --limit 0 mnt");
    unmount_volume();
}

static void damage_shows_in_the_status_and_its_paths_only_to_the_owner(void **state)
{
    (void)state;
    need_root();
    shell("chmod a+rx . && cp \"$(command -v dynafs)\" \"$(command -v dynafs-fsck)\" .");
    mount_with_a_file("-o allow_other");
    spoil("vol/data/*/*", 5000);
    expect(4, "lost-bytes: /dir/odd\\xff\\x1b: bytes", "dynafs-fsck mnt");
    expect(4, "unmount the volume, and then", "dynafs-fsck --repair mnt");
    shell("dynafs-fsck --json mnt" JSON(
        "j[\"status\"] == 4 and j[\"problems\"][1][\"path\"] == \"/dir/odd\\udcff\\x1b\""));
    expect(0, "health:      damaged\ncause:       a check found", "dynafs --status mnt");
    expect(0, "affected:    /dir/odd\\xff\\x1b\n", "dynafs --status mnt");
    shell(STATUS JSON("j[\"affected\"] == [\"/dir/odd\\udcff\\x1b\"] and j[\"damage_errors\"] > 0"));
    shell(AS_GUEST "./" STATUS JSON("j[\"health\"] == \"damaged\" and j[\"affected\"] is None"));
    shell("! { " AS_GUEST "./dynafs --status mnt; dynafs --status --prometheus mnt; } | grep odd");
    shell("dynafs --status --prometheus mnt | grep 'health=\"damaged\"} 1$'");
    expect(8, "", AS_GUEST "./dynafs-fsck mnt");
    expect(1, "", AS_GUEST "./dynafs --compact mnt");
    shell("rm " ODD_NAME " && dynafs --compact mnt && dynafs-fsck mnt");
    shell(STATUS JSON("j[\"health\"] == \"ok\" and j[\"cause\"] is None and j[\"affected\"] == []"));
    unmount_volume();
}

static void damage_that_only_snapshots_have_is_told_by_their_names(void **state)
{
    (void)state;
    mount_with_a_file("");
    shell("dynafs-snapshot create mnt one && dynafs-snapshot create mnt two && rm -r mnt/dir");
    spoil("vol/data/*/*", 5000);
    shell("dynafs-fsck --json mnt" JSON("j[\"problems\"][-1][\"snapshots\"] == [\"one\", \"two\"]"));
    shell(STATUS JSON("j[\"health\"] == \"damaged\" and j[\"affected\"] == []"));
    shell("dynafs --unmount mnt");
}

static void damage_met_by_reading_a_snapshot_shows_in_the_status(void **state)
{
    (void)state;
    mount_with_a_file("");
    shell("dynafs-snapshot create mnt one && rm -r mnt/dir");
    spoil("vol/data/*/*", 5000);
    expect(1, "Input/output error", "cat mnt/.dynafs/snapshots/one/dir/* >/dev/null");
    expect(0, "health:      damaged\ncause:       in a snapshot: ", "dynafs --status mnt");
    shell(STATUS JSON("j[\"damage_errors\"] > 0 and j[\"affected\"] == []"));
    shell("dynafs-snapshot delete mnt one && dynafs --compact mnt && dynafs-fsck mnt");
    shell(STATUS JSON("j[\"health\"] == \"ok\""));
    unmount_volume();
}

static void a_follower_keeps_its_health_and_last_check_when_it_moves(void **state)
{
    (void)state;
    need_fuse();
    shell("mv vol orig && mkdir src && " DYNAFS "orig src && seq 100000 >src/file && dynafs-copy src vol");
    mount_volume("-o ro,follow");
    spoil("vol/data/*/*", 5000);
    expect(4, "lost-bytes", "dynafs-fsck mnt");
    shell("touch src/later && dynafs-copy src vol");
    eventually("test -e mnt/later");
    shell(STATUS JSON("j[\"health\"] == \"damaged\" and j[\"affected\"] == [\"/file\"] and "
                      "j[\"damage_errors\"] > 0 and j[\"last_check_result\"] == \"damaged\""));
    expect(1, "Input/output error", "cat mnt/file >/dev/null");
    shell("dynafs-copy --verify src vol && dynafs --unmount src && dynafs-fsck mnt");
    shell(STATUS JSON("j[\"health\"] == \"ok\""));
    shell("seq 100000 | cmp - mnt/file");
    unmount_volume();
}

/* The user mounts, so in this program's own mount table /dev/fuse becomes what the fuse3 package makes it. */
static void a_users_mount_obeys_that_user_and_root_and_nobody_else(void **state)
{
    (void)state;
    need_root();
    shell("mkdir bin nodes && for part in '' -snapshot -copy -fsck; do cp \"$(command -v dynafs$part)\" bin; "
          "done && "
          "chown -R 65534:65534 . && mount -t tmpfs none nodes && cp -a /dev/fuse nodes && chmod 666 "
          "nodes/fuse");
    shell("PATH=$PWD/bin:$PATH unshare -m sh -exc 'mount --bind nodes/fuse /dev/fuse; trap \"umount -lq mnt "
          "|| true\" EXIT;"
          "user() { setpriv --reuid 65534 --regid 65534 --clear-groups \"$@\"; };"
          "user " DYNAFS "vol mnt -o uid=65534,gid=65534; user cp pw mnt/file;"
          "for who in user env; do $who dynafs-snapshot create mnt $who; $who dynafs-copy mnt copy;"
          "$who dynafs-fsck mnt; $who dynafs --compact mnt; done;"
          "for command in \"dynafs-snapshot list mnt\" \"dynafs-copy mnt other\" \"dynafs-fsck mnt\" "
          "\"dynafs --compact mnt\"; do " AS_GUEST
          "$command 2>&1 | grep \"as the user who mounted it\"; done;"
          "user cmp pw mnt/.dynafs/snapshots/env/file; user " FSCK "copy; user dynafs -u mnt'");
}

static void a_repair_heals_a_twin_and_a_header_in_place(void **state)
{
    (void)state;
    mount_with_a_file("");
    spoil("vol/meta/*.b", 100);
    spoil("vol/header", 100);
    expect(4, "run dynafs-fsck --repair on the mount", "dynafs-fsck mnt");
    expect(1, "found and repaired", "dynafs-fsck --repair mnt");
    shell("dynafs-fsck mnt && " STATUS JSON("j[\"health\"] == \"ok\""));
    unmount_volume();
}

/* Changing the disk's image leaves the kernel's cached copy of the stored file as it was. */
static void it_reads_the_disk_and_not_the_kernels_cache(void **state)
{
    (void)state;
    use_loop_disk("ext4", 64);
    mount_with_a_file("");
    shell("dynafs-fsck mnt && sync -f disk && cksum vol/data/*/* >cached");
    shell("python3 -c 'import mmap, sys; image = open(\"image\", \"r+b\"); disk = mmap.mmap(image.fileno(), "
          "0); "
          "disk[disk.find(open(sys.argv[1], \"rb\").read(32))] ^= 1' vol/data/*/*");
    expect(4, "lost-bytes", "dynafs-fsck mnt");
    shell("dynafs --unmount mnt");
}

/* Starts two checks that would take days. One is refused, which shows that the other is under way. */
static pid_t start_slow_check(void)
{
    pid_t pids[2];
    for (size_t i = 0; i < 2; i++) {
        shell("env --default-signal=INT dynafs-fsck --limit 1 mnt >>said 2>&1 & echo $! >pid");
        char text[16] = "";
        int fd = open_file("pid", O_RDONLY);
        succeeds(read(fd, text, sizeof text - 1));
        close(fd);
        pids[i] = (pid_t)strtol(text, NULL, 10);
    }
    size_t ended = 0;
    for (; !waitpid(pids[ended], NULL, WNOHANG); ended = !ended)
        usleep(1000);
    shell("grep 'another check' said");
    return pids[!ended];
}

static void ctrl_c_or_an_unmount_ends_a_slow_check(void **state)
{
    (void)state;
    mount_with_a_file("");
    for (unsigned unmounting = 0; unmounting < 2; unmounting++) {
        pid_t pid = start_slow_check();
        shell("echo more >mnt/file && sync mnt/file");
        if (unmounting)
            unmount_volume();
        else
            succeeds(kill(pid, SIGINT));
        assert_int_equal(await_process(pid), unmounting ? 8 : 128 + SIGINT);
        if (!unmounting)
            eventually("dynafs-fsck mnt");
    }
    shell("grep 'unmounted meanwhile' said");
}

static void a_volume_that_refuses_writes_is_full_and_can_be_compacted(void **state)
{
    (void)state;
    use_loop_disk("ext4", 64);
    mount_volume("");
    shell("for i in $(seq 40); do seq 10000 >mnt/file$i; done; sync mnt; rm mnt/file*[02468]");
    expect(1, "No space left", "dd if=/dev/zero of=mnt/large bs=1M count=100");
    shell(STATUS JSON(
        "j[\"health\"] == \"full\" and j[\"no_room_errors\"] > 0 and j[\"state\"] == \"read-write\""));
    expect(0, "Nothing that was deleted is left", "dynafs --compact mnt");
    shell(
        "dynafs-fsck mnt && rm mnt/large && dynafs --compact mnt && " STATUS JSON("j[\"health\"] == \"ok\""));
    unmount_volume();
}

static void compacting_frees_the_reclaimable_and_says_what_remains(void **state)
{
    (void)state;
    mount_volume("");
    shell("seq 300000 >mnt/kept && seq 100000 >mnt/deleted && seq 1000 >mnt/open && sync mnt && rm "
          "mnt/deleted");
    int fd = open_file("mnt/open", O_RDONLY | O_CLOEXEC);
    shell("rm mnt/open && echo old >vol/header.aside-1");
    shell("dynafs --compact --json mnt" JSON(
        "not j[\"complete\"] and j[\"freed_bytes\"] > 500000 and j[\"unused_paths\"] == [\"header.aside-1\"] "
        "and "
        "j[\"remains\"] == [{\"cause\": \"open-file\", \"count\": 1, \"bytes\": 3893}]"));
    shell(STATUS JSON(
        "j[\"files_bytes\"] == 1992788 and j[\"reclaimable_bytes\"] < 200000 and j[\"metadata_bytes\"]"));
    close(fd);
    shell("rm vol/header.aside-1 && dynafs-snapshot create mnt then && rm mnt/kept");
    expect(0, "kept by snapshots", "dynafs --compact mnt");
    shell(STATUS JSON("j[\"snapshots_bytes\"] > 1900000"));
    shell("dynafs-snapshot delete mnt then && dynafs --compact --json mnt" JSON("j[\"complete\"]"));
    shell("test -z \"$(find vol/data -type f)\"");
    unmount_volume();
    mount_volume("-o ro");
    expect_line(1, "read-only", "dynafs --compact mnt");
    expect_line(2, "--prometheus goes with", "dynafs --compact --prometheus mnt");
    expect_line(2, "not both", "dynafs --status --json --prometheus mnt");
    shell("dynafs-fsck mnt");
    unmount_volume();
}

/* Each metric has its help and its type once, before its samples, and no series comes twice. */
static void the_figures_for_prometheus_are_well_formed(void **state)
{
    (void)state;
    mount_volume("");
    shell("dynafs --status --prometheus mnt >figures && grep -c '^dynafs_health{.* 1$' figures | grep -x 1");
    shell("! grep -vE '^(# HELP [a-z_]+ [^\\\\]+|# TYPE [a-z_]+ (gauge|counter)|"
          "dynafs_[a-z_]+\\{volume=\"[0-9a-f]{32}\"(,[a-z]+=\"[a-z_]+\")?\\} [0-9]+)$' figures");
    shell("awk '$2 == \"TYPE\" { name = $3; bad += typed[name]++ } /^d/ { bad += seen[$1]++ + (index($1, "
          "name \"{\") != 1) } "
          "END { exit bad }' figures");
    unmount_volume();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mount_test(a_mount_is_checked_without_a_key_and_without_a_change),
        mount_test(damage_shows_in_the_status_and_its_paths_only_to_the_owner),
        mount_test(damage_that_only_snapshots_have_is_told_by_their_names),
        mount_test(damage_met_by_reading_a_snapshot_shows_in_the_status),
        mount_test(a_follower_keeps_its_health_and_last_check_when_it_moves),
        mount_test(a_users_mount_obeys_that_user_and_root_and_nobody_else),
        mount_test(a_repair_heals_a_twin_and_a_header_in_place),
        mount_test(it_reads_the_disk_and_not_the_kernels_cache),
        mount_test(ctrl_c_or_an_unmount_ends_a_slow_check),
        mount_test(a_volume_that_refuses_writes_is_full_and_can_be_compacted),
        mount_test(compacting_frees_the_reclaimable_and_says_what_remains),
        mount_test(the_figures_for_prometheus_are_well_formed),
    };
    return run_mount_tests(tests);
}
