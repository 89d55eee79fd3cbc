/* The dynafs command: its refusals, paths, options and status. */
#include <inttypes.h>
#include <sys/statvfs.h>

#include "tests/mount/files.h"

#define FINGERPRINT "find vol -mindepth 1 -printf '%%p %%T@\\n' -type f -exec cksum {} + | sort"

/* Asserts one line of complaint, and that neither the volume nor the mount table has changed. */
static void expect_refusal(int status, const char *words, const char *command)
{
    shell("{ " FINGERPRINT "; grep -F $PWD /proc/self/mounts; true; } >before");
    expect_line(status, words, command);
    shell("{ " FINGERPRINT "; grep -F $PWD /proc/self/mounts; true; } | diff before -");
}

static void a_refusal_is_one_line_and_changes_nothing(void **state)
{
    (void)state;
    need_fuse();
    shell("mkdir empty");
    expect_refusal(12, "password", "echo wrong | dynafs vol mnt");
    expect_refusal(1, "no terminal", "dynafs vol mnt");
    expect_refusal(1, "dynafs-mkfs", DYNAFS "empty mnt");
    expect(1, "", "ls -A empty | grep .");
    expect_refusal(1, "absent: No such file", DYNAFS "absent mnt");
    expect_refusal(1, "make the folder with mkdir", DYNAFS "vol absent");
    expect_refusal(1, "not a folder", DYNAFS "vol pw");
    expect_refusal(1, "no usable GPU", "CUDA_VISIBLE_DEVICES= " DYNAFS "--engine gpu vol mnt");
    expect_refusal(1, "no usable GPU", "CUDA_VISIBLE_DEVICES= " DYNAFS "vol mnt -o engine=gpu");
    expect_refusal(1, "no dynafs volume is mounted", "dynafs --unmount mnt");
    expect_refusal(1, "no dynafs volume is mounted", "dynafs --status mnt");
}

static void wrong_usage_is_named(void **state)
{
    (void)state;
    expect_refusal(2, "unknown mount option 'fast'", DYNAFS "vol mnt -o ro,fast");
    expect_refusal(2, "unknown mount option 'password=';", DYNAFS "vol mnt -o password=words");
    expect_refusal(2, "unmount it and mount it again", DYNAFS "vol mnt -o remount,ro");
    expect_refusal(2, "auto, gpu or cpu", DYNAFS "--engine tpu vol mnt");
    expect_refusal(2, "uid must be a number", DYNAFS "vol mnt -o uid=ada");
    expect_refusal(2, "gid must be a number", DYNAFS "vol mnt -o gid=4294967295");
    expect_refusal(2, "duration", DYNAFS "--idle soon vol mnt");
    expect_refusal(2, "a volume and a mount point", DYNAFS "vol");
    expect_refusal(2, "--json goes with", "dynafs --json --unmount mnt");
}

static void every_kind_of_key_mounts_by_every_route(void **state)
{
    (void)state;
    need_fuse();
    static const char *const commands[] = {
        "dynafs --passfile saved vol mnt",
        "dynafs vol mnt <saved",
        "dynafs --extpass 'cat saved' vol mnt",
        "dynafs --keyfile key vol mnt",
        "dynafs vol mnt -o keyfile=key",
        "tr A-Z- 'a-z ' <recovery | dynafs vol mnt",
        "echo unread | { dynafs --passfile pw vol mnt && grep unread; }",
    };
    shell("printf '\\357\\273\\277secret-words\\r\\n' >saved && head -c 64 /dev/urandom >key && "
          "dynafs-key add --passfile pw --new-keyfile key vol && dynafs-key recovery --passfile pw vol "
          ">recovery");
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++)
        shell("%s && dynafs --unmount mnt", commands[i]);
    expect_refusal(12, "key", "dynafs --keyfile saved vol mnt");
    expect_refusal(1, "--keyfile", "printf '\\377\\376s\\0e\\0' | dynafs vol mnt");
    expect_refusal(1, "empty", "echo | dynafs vol mnt");
}

static void min_generation_refuses_a_volume_that_was_put_back(void **state)
{
    (void)state;
    shell("cp -r vol older");
    mount_volume("");
    shell("touch mnt/file && sync mnt/file");
    uint64_t seen = status_number("generation");
    unmount_volume();
    shell("echo min_generation=%" PRIu64 " >option && " DYNAFS "vol mnt -o $(cat option) && dynafs -u mnt",
          seen);
    expect_refusal(1, "below min_generation", DYNAFS "older mnt -o $(cat option)");
    expect_refusal(1, "below min_generation", DYNAFS "older mnt -o ro,$(cat option)");
}

static void either_side_of_a_fork_mounts_read_only(void **state)
{
    (void)state;
    shell("cp -r vol other");
    need_fuse();
    shell("for side in vol other; do " DYNAFS "$side mnt && touch mnt/$side && dynafs -u mnt && " FSCK
          "$side | sed -n 's/^generation .*, branch //p' >$side.id || exit; done; cp -r other/. vol");
    expect_line(1, " UTC on ", DYNAFS "vol mnt");
    expect_refusal(2, "needs ro", DYNAFS "vol mnt -o line=$(cat vol.id)");
    expect_refusal(2, "16 hex digits", DYNAFS "vol mnt -o ro,line=12");
    shell("for side in vol other; do " DYNAFS "vol mnt -o ro,line=$(cat $side.id) && seen=$(ls mnt) && "
          "dynafs -u mnt && test \"$seen\" = $side || exit; done");
}

static void a_mounted_volume_is_not_mounted_again(void **state)
{
    (void)state;
    mount_volume("");
    shell("mkdir second && " MKFS "other");
    expect_line(1, "/mnt; use it there", DYNAFS "vol second");
    expect_line(1, "already mounted here", DYNAFS "other mnt");
    shell("! mountpoint -q second && echo words >mnt/file");
    assert_lasting("mnt/file", "words\n", 6);
}

static void files_under_the_mount_point_draw_a_warning(void **state)
{
    (void)state;
    need_fuse();
    shell("test -z \"$(" DYNAFS "vol mnt 2>&1)\" && dynafs -u mnt && echo words >mnt/.stray");
    expect_line(0, "not encrypted", DYNAFS "vol mnt && dynafs -u mnt");
    shell("test -z \"$(" DYNAFS "vol mnt -o nonempty 2>&1)\" && dynafs -u mnt && grep words mnt/.stray");
}

static void a_missing_device_is_named(void **state)
{
    (void)state;
    need_root();
    expect_refusal(1, "/dev/fuse: No such file or directory; run 'modprobe fuse'",
                   "unshare -m sh -c 'mount -t tmpfs none /dev && " DYNAFS "vol mnt'");
}

static void nesting_is_refused_even_through_a_symlink(void **state)
{
    (void)state;
    need_fuse();
    shell("ln -s vol/data inside && ln -s . here");
    expect_refusal(1, "mount point lies inside the volume", DYNAFS "vol inside");
    expect_refusal(1, "mount point lies inside the volume", DYNAFS "vol vol");
    expect_refusal(1, "volume lies inside the mount point", DYNAFS "vol here");
    shell("mkdir vol2 && " DYNAFS "vol vol2 && dynafs -u vol2");
}

static void paths_may_hold_anything(void **state)
{
    (void)state;
    need_fuse();
    expect(0, "words",
           "set -e; v='v,suid \\040\\ é\t#'; m='-m,dev \\ x\n'\"'\"; mv vol \"$v\"; mkdir -- \"$m\";"
           "ln -s \"$v\" to-volume; ln -s -- \"$m\" to-mount; cd mnt;"
           "dynafs --passfile ../pw ../to-volume/ ../to-mount/.; cd ..; echo words >\"./$m/file\";"
           "grep -F $PWD /proc/self/mounts | grep -q nosuid,nodev; dynafs --unmount -- \"$m/\";" DYNAFS
           "-- \"$v\" \"$m\"; dynafs --status to-mount >status; cat to-mount/file; dynafs -u to-mount");
    shell("! grep -F $PWD /proc/self/mounts");
}

static void the_mount_point_may_be_the_current_folder(void **state)
{
    (void)state;
    need_fuse();
    shell("cd mnt && dynafs --passfile ../pw ../vol . && mountpoint ../mnt");
    expect_line(1, "in use", "cd mnt && dynafs --unmount .");
    unmount_volume();
}

static unsigned long flags_with(const char *options)
{
    struct statvfs st;
    shell("dynafs vol mnt -o %s", options);
    succeeds(statvfs("mnt", &st));
    unmount_volume();
    return st.f_flag & (ST_RDONLY | ST_NOSUID | ST_NODEV | ST_NOEXEC | ST_SYNCHRONOUS);
}

static void options_reach_the_kernel_and_nosuid_nodev_is_the_default(void **state)
{
    (void)state;
    need_fuse();
    const unsigned long safe = ST_NOSUID | ST_NODEV;
    assert_int_equal(flags_with("passfile=pw"), safe);
    assert_int_equal(flags_with("'extpass=cat pw',ro,noexec,engine=cpu,idle=1h"),
                     safe | ST_RDONLY | ST_NOEXEC);
    assert_int_equal(flags_with("defaults,ro,rw,relatime,nofail,x-systemd.automount -o passfile=pw,sync"),
                     safe | ST_SYNCHRONOUS);
    shell("cp pw a,b");
    assert_int_equal(flags_with("'passfile=a\\,b',suid,dev"), geteuid() ? safe : 0);
}

static void a_mount_by_root_raises_its_read_ahead(void **state)
{
    (void)state;
    need_root();
    if (access("/sys/class/bdi", W_OK))
        skip();
    mount_volume("");
    expect_line(0, "4096", "cat /sys/class/bdi/$(mountpoint -d mnt)/read_ahead_kb");
}

static void status_shows_what_the_mount_has_done(void **state)
{
    (void)state;
    static uint8_t data[MIB];
    mount_volume("--engine cpu");
    uint64_t generation = status_number("generation");
    write_file("mnt/file", data, MIB);
    shell("sync mnt/file");
    assert_true(status_number("generation") > generation);
    assert_int_equal(status_number("cpu_sealed_bytes"), MIB);
    remount();
    assert_true(file_holds("mnt/file", data, MIB));
    assert_true(status_number("cpu_opened_bytes") >= MIB);
    assert_int_equal(status_number("gpu_opened_bytes"), 0);
    shell("dynafs --status mnt >status && for line in 'cipher: *meaa' 'engine: *cpu' 'GPU: *none: .' "
          "'generation: *[1-9]' 'root hash: *[0-9a-f]\\{64\\}' space: sealed: opened:; do "
          "grep \"^$line\" status || exit; done");
    shell("dynafs --status --json mnt | python3 -c 'import json, os, sys; s = json.load(sys.stdin); "
          "assert s[\"volume\"] == os.path.realpath(\"vol\") and s[\"gpu\"] is None and s[\"inodes\"] == 2'");
    expect_line(1, "No space left", "dynafs --status mnt >/dev/full");
}

/* In this program's own mount table, /dev/fuse becomes what the fuse3 package makes it. */
static void a_user_who_is_not_root_mounts_and_unmounts(void **state)
{
    (void)state;
    need_root();
    expect(0, "words",
           "cp \"$(command -v dynafs)\" \"$(command -v dynafs-mkfs)\" . && rm -r vol && "
           "chown -R 65534:65534 . && mkdir nodes && unshare -m sh -ec '"
           "mount -t tmpfs none nodes; cp -a /dev/fuse nodes; chmod 666 nodes/fuse;"
           "mount --bind nodes/fuse /dev/fuse; trap \"umount -lq mnt || true\" EXIT;"
           "user() { setpriv --reuid 65534 --regid 65534 --clear-groups \"$@\"; };"
           "user ./" MKFS "vol; user ./" DYNAFS
           "vol mnt; user sh -c \"echo words >mnt/file\"; user ./dynafs --status mnt;"
           "user ./dynafs -u mnt; user ./" DYNAFS "vol mnt; user cat mnt/file; ./dynafs -u mnt;"
           "user ./" DYNAFS "--idle 1s vol mnt; timeout 30 sh -c \"while grep -q $PWD/mnt /proc/mounts; do "
           "sleep 0.1; done\"'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mount_test(a_refusal_is_one_line_and_changes_nothing),
        mount_test(wrong_usage_is_named),
        mount_test(every_kind_of_key_mounts_by_every_route),
        mount_test(min_generation_refuses_a_volume_that_was_put_back),
        mount_test(either_side_of_a_fork_mounts_read_only),
        mount_test(a_mounted_volume_is_not_mounted_again),
        mount_test(files_under_the_mount_point_draw_a_warning),
        mount_test(a_missing_device_is_named),
        mount_test(nesting_is_refused_even_through_a_symlink),
        mount_test(paths_may_hold_anything),
        mount_test(the_mount_point_may_be_the_current_folder),
        mount_test(options_reach_the_kernel_and_nosuid_nodev_is_the_default),
        mount_test(a_mount_by_root_raises_its_read_ahead),
        mount_test(status_shows_what_the_mount_has_done),
        mount_test(a_user_who_is_not_root_mounts_and_unmounts),
    };
    return run_mount_tests(tests);
}
