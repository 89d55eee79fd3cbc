/* Readers of a bucket beside its writer. The writer is on "mnt", and the reader on "other". */
#include <signal.h>

#include "tests/s3mount/rig.h"

enum { SIZE_MIB = 4 };

static pid_t mount_reader(const char *options)
{
    s3_use_read_only(&server);
    pid_t pid = mount_bucket("other", options);
    s3_use_full_access(&server);
    return pid;
}

static void a_follower_sees_changes_through_the_kernels_caches(void **state)
{
    (void)state;
    need_bucket();
    mount_bucket("mnt", "");
    write_big("mnt/unread", 24, 1);
    shell("echo old >mnt/changed && echo kept >mnt/deleted && mkdir mnt/folder && sync mnt");
    mount_reader("ro,follow");
    shell("cat other/changed && ls -lR other && ! test -e other/folder/new");
    int deleted = open_file("other/deleted", O_RDONLY);

    write_big("mnt/unread", 24, 2);
    shell(
        "echo new >mnt/changed && rm mnt/deleted && touch mnt/folder/new && dynafs-snapshot create mnt one");
    eventually("grep -x new other/changed && ls other/folder | grep new && test -e other/folder/new && "
               "! test -e other/deleted && test -d other/.dynafs/snapshots/one");
    assert_true(range_holds(deleted, "kept\n", 5, 0));
    close(deleted);

    /* A small commit leaves the heads where they are. */
    shell("echo newer >mnt/changed && sync mnt/changed");
    crash("mnt");
    eventually("grep -x newer other/changed");
    assert_in_range(number_of("other", "received_bytes"), 1, 8 * MIB);
    assert_int_equal(number_of("other", "put_requests") + number_of("other", "delete_requests"), 0);
    assert_untroubled("other");
    unmount_bucket("other");
}

/* The writer's unmount deletes at once whatever has had its grace. */
static void replace_and_clean(uint64_t seed)
{
    mount_bucket("mnt", "grace=0");
    write_big("mnt/file", SIZE_MIB, seed);
    write_big("mnt/another", SIZE_MIB, seed);
    shell("rm -f mnt/doomed && dynafs --compact mnt");
    unmount_bucket("mnt");
}

static void a_follower_that_has_fallen_behind_catches_up_unnoticed(void **state)
{
    (void)state;
    need_bucket();
    mount_bucket("mnt", "");
    write_big("mnt/file", SIZE_MIB, 1);
    write_big("mnt/still", SIZE_MIB, 7);
    write_big("mnt/doomed", SIZE_MIB, 8);
    unmount_bucket("mnt");
    pid_t follower = mount_reader("ro,follow");
    int file = open_file("other/file", O_RDONLY), doomed = open_file("other/doomed", O_RDONLY);
    /* The first close is the only one that the kernel tells of, and it must not find the daemon stopped. */
    shell("head -c 1 other/still");
    succeeds(kill(follower, SIGSTOP));
    replace_and_clean(2);
    succeeds(kill(follower, SIGCONT));
    static uint8_t wanted[MIB];
    fill(wanted, MIB, 2 * 1000 + 2);
    assert_true(range_holds(file, wanted, MIB, 2 * (off_t)MIB));
    assert_true(big_holds("other/still", SIZE_MIB, 7));
    fails_with(ESTALE, pread(doomed, wanted, PAGE, 2 * (off_t)MIB));
    close(file);
    close(doomed);
    assert_true(number_of("other", "stale_reads") > 0);
    assert_untroubled("other");
    unmount_bucket("other");
}

static void reads_never_fail_while_the_writer_overwrites_and_cleans(void **state)
{
    (void)state;
    need_bucket();
    mount_bucket("mnt", "grace=0");
    write_big("mnt/file", SIZE_MIB, 1);
    write_big("mnt/still", 40, 7);
    shell("mkdir mnt/names && cd mnt/names && seq -f %%0200g 300 | xargs touch && sync .");
    mount_reader("ro,follow,cache_size=32M");
    shell("{ while ! test -e enough && dd if=other/still iflag=direct bs=1M of=/dev/null status=none && "
          "cat other/file >/dev/null && ls -l other/names >/dev/null; do :; done; test -e enough; "
          "echo $? >result; } >said 2>&1 &");
    enum { LAST = 4 };
    for (uint64_t seed = 2; seed <= LAST; seed++) {
        write_big("mnt/file", SIZE_MIB, seed);
        shell("dd if=mnt/still of=mnt/still bs=1M count=1 skip=%d seek=%d conv=notrunc status=none && "
              "dynafs --compact mnt",
              (int)seed * 5, (int)seed * 5);
    }
    shell("touch mnt/done && sync mnt");
    eventually("test -e other/done && cmp mnt/file other/file");
    shell("touch enough");
    eventually("test -s result");
    shell("cat said; grep -x 0 result");
    assert_true(big_holds("other/still", 40, 7));
    assert_untroubled("other");
    unmount_bucket("other");
    unmount_bucket("mnt");
}

static void a_reader_that_does_not_follow_is_told_to(void **state)
{
    (void)state;
    need_bucket();
    replace_and_clean(1);
    mount_reader("ro");
    replace_and_clean(2);
    expect(1, "Input/output error", "cat other/file >/dev/null");
    eventually("grep ro,follow other.log");
    assert_untroubled("other");
    unmount_bucket("other");
}

static void remove_all_but(const struct dfs_array *kept)
{
    struct dfs_remote *remote = s3_open(getenv("URL"));
    struct dfs_array all = bucket_objects();
    const struct dfs_listed_object *objects = all.items, *old = kept->items;
    for (size_t i = 0, k = 0; i < all.count; i++) {
        if (k < kept->count && strcmp(objects[i].key, old[k].key) == 0)
            k++;
        else
            assert_int_equal(remote->ops->remove(remote, objects[i].key, NULL), 0);
    }
    free(all.items);
    remote->ops->free(remote);
}

static void a_bucket_that_goes_back_is_not_followed(void **state)
{
    (void)state;
    need_bucket();
    struct dfs_array first = bucket_objects();
    mount_bucket("mnt", "");
    shell("echo seen >mnt/file");
    unmount_bucket("mnt");
    mount_reader("ro,follow");
    shell("grep -x seen other/file");
    uint64_t record = number_of("other", "record"), generation = number_of("other", "generation");
    remove_all_but(&first);
    free(first.items);
    eventually("grep 'has gone back' other.log");

    /* Nor is it once another history has grown longer than the one that was seen. */
    shell("rm -r mnt.cache");
    mount_bucket("mnt", "accept_older");
    while (number_of("mnt", "record") <= record || number_of("mnt", "generation") <= generation)
        shell("echo another >mnt/file && sync mnt/file");
    eventually("grep 'has diverged' other.log");
    shell("grep -x seen other/file");
    assert_int_equal(number_of("other", "generation"), generation);
    unmount_bucket("other");
    unmount_bucket("mnt");
}

static void a_follower_ends_while_the_server_is_silent(void **state)
{
    (void)state;
    need_bucket();
    replace_and_clean(1);
    mount_reader("ro,follow");
    s3_pause(&server);
    shell("timeout 0.3 cat other/file >/dev/null; test $? = 124");
    eventually("dynafs --status other");
    pid_t pid = (pid_t)number_of("other", "pid");
    succeeds(kill(pid, SIGTERM));
    assert_int_equal(await_process(pid), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bucket_test(a_follower_sees_changes_through_the_kernels_caches),
        bucket_test(a_follower_that_has_fallen_behind_catches_up_unnoticed),
        bucket_test(reads_never_fail_while_the_writer_overwrites_and_cleans),
        bucket_test(a_reader_that_does_not_follow_is_told_to),
        bucket_test(a_bucket_that_goes_back_is_not_followed),
        bucket_test(a_follower_ends_while_the_server_is_silent),
    };
    return run_bucket_tests(tests);
}
