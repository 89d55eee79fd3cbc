/* Every command but the mount, on a volume in a bucket. */
#include <signal.h>

#include "tests/s3/commands.h"

#define NOTHING_CACHED "! find a -type f -size +8k | grep ."
/* It has claimed the bucket by the time that it reads the new password. */
#define WAITING_WRITER ADD_KEY "--new-passfile fifo $URL"

static struct s3_server minio;

static void a_new_volume_takes_every_command(void **state)
{
    (void)state;
    use_server(&minio, "minio");
    expect_line(8, "there is no volume here", FSCK "$URL");
    expect(0, "dynafs --passfile pw s3://bucket/", MKFS "$URL");
    expect_line(1, "is already a volume", MKFS "$URL//");
    expect_line(1, "other objects", MKFS "${URL%/v}");
    expect(0, "Slot 1", ADD_KEY "--new-passfile pw2 $URL");
    expect(0, "first", SNAPSHOT("create") "$URL first");
    succeed(ELSEWHERE "dynafs-snapshot rollback --passfile pw2 $URL first");
    succeed(SNAPSHOT("prune") "--keep-last 1 $URL");
    succeed(FSCK "--repair $URL");

    size_t objects = count_objects();
    expect_line(12, "", "echo wrong | dynafs-snapshot create $URL second");
    assert_int_equal(count_objects(), objects);
    use_read_only(&minio, true);
    expect(0, "clean", FSCK "$URL");
    expect(0, "no damage", "dynafs-fsck --no-key $URL");
    expect(0, "\"serial\": 2", "dynafs-key list --json $URL");
    expect(0, "rollback", SNAPSHOT("list") "$URL");
    expect_line(1, "s3:PutObject", SNAPSHOT("create") "$URL second");
}

static void options_are_checked(void **state)
{
    (void)state;
    expect_line(2, "unknown option 'password'", "dynafs-copy -o password=words a b");
    expect_line(2, "at least 32M", MKFS "-o cache_size=1M vol");
    expect_line(2, "bucket or local", "dynafs-key list -o fsync=never vol");
    expect_line(16, "above 0", FSCK "-o outage=0 vol");
    expect_line(1, "only for a volume at s3://", MKFS "-o takeover vol");
    succeed("test ! -e vol && " MKFS "vol");
    expect_line(1, "only for a volume at s3://", "dynafs-copy -o grace=1h vol copy");
    expect_line(1, "only for a volume at s3://", SNAPSHOT("list") "-o takeover vol");
}

static void credentials_in_a_url_are_refused_and_not_repeated(void **state)
{
    (void)state;
    succeed("for command in 'dynafs --status' dynafs-mkfs 'dynafs-fsck --json' 'dynafs-key list' "
            "'dynafs-snapshot list' 'dynafs-copy --json s3://key:hunter@bucket'; do "
            "! $command s3://key:hun/hunter@bucket/v >said 2>&1 && grep 'cannot contain credentials' said && "
            "! grep hunter said || exit; done");
}

static void copies_go_to_a_bucket_and_between_buckets_and_back(void **state)
{
    (void)state;
    use_server(&minio, "minio");
    in_folder_volume(FILL " && dynafs-copy mnt $URL");
    expect(0, "Already up to date", "dynafs-copy vol $URL >/dev/null && dynafs-copy vol $URL");
    in_folder_volume("echo more >mnt/more");
    expect(0, "files sent (0.", "dynafs-copy vol $URL");
    succeed("dynafs-copy $URL $URL-2 && " ELSEWHERE "dynafs-copy $URL-2 back && " HAS_BIG("back"));
    succeed("diff -r -x ballast vol back && " NOTHING_CACHED);

    expect_line(3, "inside the other", "dynafs-copy $URL $URL/inner");
    size_t objects = count_objects();
    expect(3, "another volume", MKFS "other && dynafs-copy other $URL");
    assert_int_equal(count_objects(), objects);
    expect(3, "newer", SNAPSHOT("create") "$URL there && dynafs-copy vol $URL");
    succeed(ELSEWHERE SNAPSHOT("delete") "$URL there");
}

static void a_copy_to_a_bucket_that_is_cut_short_goes_on_later(void **state)
{
    (void)state;
    use_server(&minio, "minio");
    in_folder_volume(FILL);
    /* The limit on a file's size stops it while it fills its cache. */
    expect(1, "", "ulimit -f 2500; dynafs-copy vol $URL");
    expect_line(8, "run that again", ELSEWHERE FSCK "$URL");
    succeed("dynafs-copy vol $URL && cp big old");

    in_folder_volume(FILL);
    expect(1, "", "ulimit -f 2500; dynafs-copy vol $URL");
    succeed(ELSEWHERE FSCK "--extract got $URL && cmp old got/big");
    succeed(ELSEWHERE "dynafs-copy vol $URL && " HAS_BIG("$URL"));
}

static void a_copy_heals_its_bucket(void **state)
{
    (void)state;
    use_server(&minio, "minio");
    in_folder_volume(FILL);
    succeed("dynafs-copy -o grace=0 vol $URL");
    harm_largest_object(FLIP_A_BIT);
    expect(0, "Already up to date", "dynafs-copy vol $URL");
    expect(4, "/big", FSCK "$URL");
    expect(4, "checksum", "dynafs-fsck --no-key $URL");
    expect(4, "checksum", "dynafs-copy $URL back");
    expect(0, " 1 files sent", "dynafs-copy --verify -o grace=0 vol $URL");
    succeed(FSCK "$URL");

    harm_largest_object(DELETE_IT);
    expect(4, "/big", FSCK "$URL");
    expect(0, " 1 files sent", "dynafs-copy -o grace=0 vol $URL");
    succeed(HAS_BIG("$URL"));

    harm_largest_object(DELETE_IT);
    expect(1, "repaired", FSCK "--repair $URL");
    succeed(FSCK "$URL && " ELSEWHERE FSCK "$URL && " NOTHING_CACHED);
}

static void a_signal_leaves_no_claim_and_a_kill_one_that_this_machine_resumes(void **state)
{
    (void)state;
    static const int signals[] = {SIGINT, SIGTERM};
    use_server(&minio, "minio");
    succeed(MKFS "$URL && dynafs-copy $URL vol");
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        struct waiting writer = start_waiting(WAITING_WRITER);
        expect_line(5, "takeover", ELSEWHERE "dynafs-copy vol $URL");
        assert_int_equal(end_waiting(writer, signals[i]), 128 + signals[i]);
        succeed(ELSEWHERE "dynafs-copy vol $URL");
    }
    assert_int_equal(end_waiting(start_waiting(WAITING_WRITER), SIGKILL), 128 + SIGKILL);
    expect_line(1, "takeover", ELSEWHERE SNAPSHOT("create") "$URL one");
    succeed("find " WRITER_CACHE " -type f | sort | xargs md5sum >before && " FSCK "$URL");
    expect_line(8, "did not upload", FSCK "-o cache=$(echo " WRITER_CACHE ") $URL");
    succeed("find " WRITER_CACHE " -type f | sort | xargs md5sum | cmp - before");
    succeed(SNAPSHOT("create") "$URL one && " ELSEWHERE SNAPSHOT("create") "$URL two");
}

static void eight_readers_and_a_writer_share_a_machine(void **state)
{
    (void)state;
    use_server(&minio, "minio");
    succeed("echo fifo-words >pw && " MKFS "$URL");
    struct waiting writer = start_waiting(ADD_KEY "--new-keyfile fifo $URL"), readers[8];
    for (size_t i = 0; i < 8; i++)
        readers[i] = start_waiting("dynafs-fsck --passfile fifo $URL");
    assert_int_equal(end_waiting(writer, 0), 0);
    expect(0, "8\n", "ls a/cache/dynafs/commands | wc -l");

    /* Those that began before this have not seen the bucket go back. */
    succeed(SNAPSHOT("create") "$URL later");
    for (size_t i = 0; i < 8; i++)
        assert_int_equal(end_waiting(readers[i], 0), 0);
}

static void a_replaced_writer_fails_and_its_cache_can_be_read(void **state)
{
    (void)state;
    use_server(&minio, "minio");
    in_folder_volume(FILL);
    succeed("dynafs-copy vol $URL");
    struct waiting writer = start_waiting(WAITING_WRITER);
    succeed(ELSEWHERE SNAPSHOT("create") "-o takeover $URL theirs");
    assert_int_equal(end_waiting(writer, 0), 1);
    expect(0, "/a/state/dynafs/writers/", "! grep Slot out && cat out");

    expect(12, "", "echo fifo-words | dynafs-snapshot list $URL");
    succeed("echo fifo-words | dynafs-fsck --extract got " WRITER_CACHE " && cmp big got/big");
    expect_line(8, "s3://bucket/", FSCK "--repair " WRITER_CACHE);
    expect_line(1, "s3://bucket/", "dynafs-copy vol " WRITER_CACHE);
    expect_line(1, "s3://bucket/", MKFS WRITER_CACHE);
    expect_line(1, "--extract DIR /tmp/", SNAPSHOT("create") "$URL ours");
    succeed("rm -r " WRITER_CACHE " && " SNAPSHOT("create") "$URL ours");
}

static void a_cache_is_private_and_bound(void **state)
{
    (void)state;
    use_server(&minio, "minio");
    succeed("mkdir -m 755 full c,d && touch full/mine");
    expect_line(1, "neither empty nor a cache (it contains 'mine')", MKFS "-o cache=full $URL");
    expect(0, "755 mine", "echo $(stat -c %a full) $(ls -A full)");
    expect(0, "700", MKFS "-o 'cache=c\\,d,grace=1m' $URL && mv c,d c && stat -c %a c");
    succeed(FSCK "-o cache=c $URL");
    expect_line(1, "is the cache of s3://bucket/", MKFS "-o cache=c $URL-2");
    expect_line(8, "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL=$AWS_ENDPOINT_URL/other " FSCK "-o cache=c $URL");
    succeed("cp -a c moved && sed -Ei 's/(\"machine\": ?\")./\\1x/' moved/dynafs-cache");
    expect_line(8, "another machine's", FSCK "-o cache=moved $URL");

    /* The default cache follows the URL to a new volume, and one that the user named does not. */
    succeed(SNAPSHOT("create") "$URL old");
    delete_objects("");
    succeed(ELSEWHERE MKFS "$URL");
    expect_line(8, "no longer in the bucket", FSCK "-o cache=c $URL");
    succeed(SNAPSHOT("create") "$URL old");

    assert_int_equal(end_waiting(start_waiting(WAITING_WRITER), SIGKILL), 128 + SIGKILL);
    delete_objects("");
    expect_line(1, "remove that folder to discard them", MKFS "$URL");
}

static void the_home_folder_serves_without_the_variables(void **state)
{
    (void)state;
    use_server(&minio, "minio");
    succeed("export HOME=$PWD/home XDG_STATE_HOME=relative && unset XDG_CACHE_HOME && " MKFS "$URL && " FSCK
            "$URL");
    expect(0, "700\n700\n700\n",
           "stat -c %a home/.local/state/dynafs/seen home/.*/*/*/writers/* home/.cache/*/*/*");
    expect_line(8, "set XDG_STATE_HOME", "XDG_STATE_HOME=$PWD/pw " FSCK "$URL");
}

static void a_bucket_that_has_gone_back_is_refused(void **state)
{
    (void)state;
    use_server(&minio, "minio");
    succeed(MKFS "$URL && dynafs-copy $URL vol");
    replace_objects("-old", "");
    succeed(SNAPSHOT("create") "$URL newer && rm -r a/cache " WRITER_CACHE);
    replace_objects("", "-old");
    size_t objects = count_objects();
    expect_line(1, "accept_older", "dynafs-key list $URL");
    expect(3, "\"gone_back\"", "dynafs-copy --json vol $URL");
    expect_line(8, "accept_older", FSCK "--repair $URL");
    assert_int_equal(count_objects(), objects);

    /* Records are easily made. Only the key shows that the volume is still the older one. */
    succeed("for _ in 1 2 3; do " ELSEWHERE "dynafs-copy vol $URL || exit; done; dynafs-key list $URL");
    objects = count_objects();
    expect_line(1, "has seen generation", SNAPSHOT("create") "$URL other");
    expect_line(8, "has seen generation", FSCK "$URL");
    assert_int_equal(count_objects(), objects);
    succeed(FSCK "-o accept_older $URL && " FSCK "$URL && dynafs-copy vol $URL");

    expect_line(8, "is damaged", "for file in a/state/dynafs/seen/*; do echo >$file; done; " FSCK "$URL");
    succeed(FSCK "-o accept_older $URL && " FSCK "$URL");
}

static void a_repair_gives_up_commits_only_when_asked(void **state)
{
    (void)state;
    use_server(&minio, "minio");
    succeed(MKFS "$URL && " SNAPSHOT("create") "$URL one");
    replace_objects("-old", "");
    succeed(SNAPSHOT("create") "$URL two && " ELSEWHERE FSCK "$URL");
    lose_objects_since("-old");
    expect(4, "bad-head", FSCK "$URL");
    expect(12, "add -o accept_older", FSCK "--repair $URL");
    expect(1, "repaired", FSCK "--repair -o accept_older $URL");
    succeed(FSCK "$URL");
    expect_line(8, "has seen generation", ELSEWHERE FSCK "$URL");
}

static void an_emptied_bucket_takes_a_new_volume_but_not_the_old_one_unasked(void **state)
{
    (void)state;
    use_server(&minio, "minio");
    succeed(MKFS "vol && dynafs-copy vol $URL && " ELSEWHERE FSCK "$URL");
    delete_objects("");
    expect_line(8, "has been emptied", FSCK "$URL");
    expect_line(3, "has been emptied", "dynafs-copy vol $URL");
    succeed("dynafs-copy -o accept_older vol $URL && dynafs-copy vol $URL");
    expect_line(8, "accept_older", ELSEWHERE FSCK "$URL");

    replace_objects("-old", "");
    delete_objects("");
    succeed(MKFS "$URL && " FSCK "$URL && " ELSEWHERE FSCK "$URL");
    replace_objects("", "-old");
    expect_line(8, "accept_older", FSCK "$URL");
}

static void a_command_fails_unless_the_bucket_has_its_change(void **state)
{
    (void)state;
    use_server(&minio, "minio");
    succeed(MKFS "$URL");
    struct waiting writer = start_waiting(WAITING_WRITER " -o outage=100ms");
    s3_kill(&minio);
    assert_int_equal(end_waiting(writer, 0), 1);
    expect(0, "only in the cache", "! grep Slot out && cat out");
    s3_restart(&minio);
    expect_line(1, "run the command again", SNAPSHOT("create") "$URL one");
    succeed("echo fifo-words | " ELSEWHERE "dynafs-snapshot create $URL one");
}

#define ROTATE "dynafs-key rotate --passfile pw --new-passfile pw2" QUICK
#define ROTATE_BACK "dynafs-key rotate --passfile pw2 --new-passfile pw" QUICK

static void a_rotation_goes_to_a_bucket_and_between_buckets_and_back(void **state)
{
    (void)state;
    use_server(&minio, "minio");
    in_folder_volume(FILL " && dynafs-snapshot create mnt first");
    /* The limit on a file's size kills it while it fills its cache. */
    expect(0, "XFSZ", "(ulimit -f 2500; " ROTATE "vol $URL); kill -l $?");
    expect(0, "\"resumed\": true", ROTATE "--json vol $URL");
    expect_line(1, "lies inside it", ROTATE_BACK "$URL $URL/inner");

    size_t objects = count_objects();
    expect(0, "Wrote and verified", ELSEWHERE ROTATE_BACK "$URL ${URL}2");
    assert_int_equal(count_objects(), objects);
    use_read_only(&minio, true);
    expect(0, "older versions of its objects", ROTATE "${URL}2 back");
    succeed("dynafs-fsck --passfile pw2 --extract got --snapshot first back && cmp big got/big");
}

static void a_rotation_refuses_a_bucket_that_has_or_gets_a_writer(void **state)
{
    (void)state;
    use_server(&minio, "minio");
    succeed(MKFS "$URL");
    struct waiting writer = start_waiting(ELSEWHERE WAITING_WRITER);
    expect_line(1, "is writing to it", ROTATE "$URL new");
    assert_int_equal(end_waiting(writer, SIGTERM), 128 + SIGTERM);

    struct waiting rotation =
        start_waiting("dynafs-key rotate --passfile pw --new-passfile fifo" QUICK "$URL new");
    succeed(ELSEWHERE SNAPSHOT("create") "$URL late");
    assert_int_equal(end_waiting(rotation, 0), 1);
    expect(0, "opened for writing during the rotation", "test ! -e new/header && cat out");
}

static void a_url_stands_for_its_mount(void **state)
{
    (void)state;
    use_server(&minio, "minio");
    need_mounts();
    succeed(MKFS "$URL && dynafs --passfile pw -o fsync=local $URL mnt && " FILL);
    succeed("dynafs-copy mnt back && " HAS_BIG("back"));
    succeed(
        "echo more >mnt/more && dynafs-copy $URL/ $URL-2 && " HAS_BIG("$URL-2") " && cmp mnt/more got/more");
    succeed("dynafs-snapshot create $URL one && test -d mnt/.dynafs/snapshots/one && dynafs-fsck $URL");
    succeed("env -u AWS_ACCESS_KEY_ID -u AWS_SECRET_ACCESS_KEY dynafs-snapshot list $URL | grep one");
    expect_line(1, "", "AWS_ENDPOINT_URL=$AWS_ENDPOINT_URL/other dynafs-snapshot delete $URL one");
    expect_line(1, "credentials",
                "AWS_ENDPOINT_URL=$AWS_ENDPOINT_URL/other env -u AWS_ACCESS_KEY_ID -u AWS_SECRET_ACCESS_KEY "
                "dynafs-snapshot delete $URL one");
    expect_line(1, "AWS_CA_BUNDLE", "AWS_CA_BUNDLE=absent dynafs-snapshot delete $URL one");
    succeed("test -d mnt/.dynafs/snapshots/one");

    /* Given a key, or --no-key, a check reads the bucket itself. */
    succeed(ADD_KEY "--new-passfile pw2 $URL && " ELSEWHERE "dynafs-fsck --passfile pw2 $URL");
    succeed("echo last >mnt/last && dynafs-snapshot create mnt two");
    use_read_only(&minio, true);
    succeed(ELSEWHERE FSCK "--snapshot two --extract two $URL && cmp mnt/last two/last");
    succeed(ELSEWHERE "dynafs-fsck --no-key $URL");
    use_read_only(&minio, false);
    succeed("dynafs -u mnt && dynafs --passfile pw -o ro $URL mnt && " SNAPSHOT("delete") "$URL one");
    succeed("dynafs-copy mnt back && ! " SNAPSHOT("list") "back | grep one");
}

static void a_bucket_that_is_being_written_is_not_copied(void **state)
{
    (void)state;
    use_server(&minio, "minio");
    need_mounts();
    succeed(MKFS
            "$URL && dynafs --passfile pw $URL mnt && echo kept | dd status=none conv=fsync of=mnt/file");
    succeed("kill -KILL $(dynafs --status --json mnt | sed -En 's/.*\"pid\": ([0-9]+).*/\\1/p') && "
            "fusermount3 -uz mnt");
    expect_line(3, "run the copy on the machine that has it mounted", ELSEWHERE "dynafs-copy $URL back");
    expect(0, "kept", "dynafs --passfile pw -o ro " WRITER_CACHE " mnt && cat mnt/file && dynafs -u mnt");
    succeed(FSCK "--repair $URL && " ELSEWHERE "dynafs-copy $URL back");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        command_test(a_new_volume_takes_every_command),
        command_test(options_are_checked),
        command_test(credentials_in_a_url_are_refused_and_not_repeated),
        command_test(copies_go_to_a_bucket_and_between_buckets_and_back),
        command_test(a_copy_to_a_bucket_that_is_cut_short_goes_on_later),
        command_test(a_copy_heals_its_bucket),
        command_test(a_signal_leaves_no_claim_and_a_kill_one_that_this_machine_resumes),
        command_test(eight_readers_and_a_writer_share_a_machine),
        command_test(a_replaced_writer_fails_and_its_cache_can_be_read),
        command_test(a_cache_is_private_and_bound),
        command_test(the_home_folder_serves_without_the_variables),
        command_test(a_bucket_that_has_gone_back_is_refused),
        command_test(a_repair_gives_up_commits_only_when_asked),
        command_test(an_emptied_bucket_takes_a_new_volume_but_not_the_old_one_unasked),
        command_test(a_command_fails_unless_the_bucket_has_its_change),
        command_test(a_rotation_goes_to_a_bucket_and_between_buckets_and_back),
        command_test(a_rotation_refuses_a_bucket_that_has_or_gets_a_writer),
        command_test(a_url_stands_for_its_mount),
        command_test(a_bucket_that_is_being_written_is_not_copied),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    s3_stop(&minio);
    return failed;
}
