/* Volumes in folders that others change, and on stores that lack something. */
#include "tests/mount/rig.h"

#define RCLONE "rclone mount --config /dev/null --cache-dir cache --daemon "

static void links_and_fifos_in_the_volume_reach_nothing_outside(void **state)
{
    (void)state;
    shell("mkdir out && echo mail | tee out/1 out/lock && cp -a out before && rm -rf vol/ballast vol/lock");
    shell("ln -s ../out vol/ballast && ln -s ../out/lock vol/lock && ln -s ../out/2 vol/head.new && "
          "ln -s ../out/1 vol/probe.new && rm vol/head.bak vol/header.bak && mkfifo vol/head.bak "
          "vol/header.bak");
    mount_volume("");
    shell("seq 200000 >precious && cp precious mnt");
    unmount_volume();
    shell("diff -r before out");

    shell("mv vol/data out/data && ln -s ../out/data vol/data");
    expect_line(1, "data is a symbolic link", DYNAFS "vol mnt");
    expect(8, "data is a symbolic link", FSCK "--repair vol");
    shell("rm vol/data && mv out/data vol/data && set -- vol/data/*/* && mv $1 out/moved && ln -s "
          "$PWD/out/moved $1");
    expect(8, "is a symbolic link", FSCK "--repair vol");
}

static void a_store_that_cannot_read_what_it_writes_is_refused_for_writing(void **state)
{
    (void)state;
    need_fuse();
    need_program("rclone");
    shell("mkdir far near && mv vol far && ln -s near/vol vol && " RCLONE "far near");
    expect_line(1, "--vfs-cache-mode writes", DYNAFS "vol mnt");
    expect_line(1, "--vfs-cache-mode writes", MKFS "near/new");
    shell("[ \"$(ls near)\" = vol ]");
    mount_volume("-o ro");
    unmount_volume();

    shell("fusermount3 -uz near && " RCLONE "--vfs-cache-mode writes far near");
    mount_volume("");
    shell("seq 200000 >precious && cp precious mnt && sync mnt/precious");
    shell("dd if=mnt/precious iflag=nocache count=0 && cmp precious mnt/precious");
    unmount_volume();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mount_test(links_and_fifos_in_the_volume_reach_nothing_outside),
        mount_test(a_store_that_cannot_read_what_it_writes_is_refused_for_writing),
    };
    return run_mount_tests(tests);
}
