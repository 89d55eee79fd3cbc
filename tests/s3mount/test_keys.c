/* dynafs-key and the advice of dynafs, on a volume in a bucket that is mounted. */
#include "tests/s3mount/rig.h"

static void the_bucket_has_a_change_of_keys_once_the_command_returns(void **state)
{
    (void)state;
    need_bucket();
    mount_bucket("mnt", "fsync=local");
    shell("echo one >one && echo two >two");
    expect(0, "Slot 1", "dynafs-key add --passfile pw --new-passfile one" QUICK "$URL/");
    expect(0, "Slot 0", "dynafs-key change --passfile pw --new-passfile two" QUICK "mnt");
    shell("dynafs-key list --json mnt >shown && dynafs-key list --json $URL | diff shown -");
    shell("dynafs --status $URL/ && ! dynafs --status $URL-other");
    expect_line(2, "did you mean", "dynafs other $URL");
    crash("mnt");
    shell(ELSEWHERE "dynafs-key list --json $URL | diff shown -");
    expect(12, "wrong password", ELSEWHERE DYNAFS "-o ro $URL other");
    shell(ELSEWHERE "dynafs --passfile two -o ro $URL other && dynafs --unmount $URL");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bucket_test(the_bucket_has_a_change_of_keys_once_the_command_returns),
    };
    return run_bucket_tests(tests);
}
