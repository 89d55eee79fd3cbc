/* dynafs-key rotate, as a user runs it. */
#include <unistd.h>

#include "tests/cli/shell.h"
#include "tests/rotate/rotor.h"
#include "tools/cli/unlock.h"

#define KEYS " --passfile password --new-passfile new-password --kdf-time 1 "
#define ROTATE "dynafs-key rotate" KEYS
#define FINGERPRINT                                                                                          \
    "(cd old && find . -printf '%p %s %T@\\n' | sort && find . -type f | sort | xargs cat | cksum)"

static void take_sample(const char *name)
{
    char command[1024];
    snprintf(command, sizeof command,
             "rm -rf old new && cp -r '" SAMPLES "/%s' old && chmod -R u+w old && cp '" SAMPLES
             "/password' . && echo " NEW_PASSWORD " >new-password",
             name);
    expect(0, "", command);
}

struct opened {
    struct dfs_unlocked unlocked;
    struct dfs_volume *volume;
};

static void open_volume(struct opened *opened, const char *path, const char *passfile, bool writable)
{
    struct dfs_opening opening = {.path = path, .access = writable ? DFS_FOLDER_WRITE : DFS_FOLDER_READ};
    struct dfs_volume_options options = {
        .engine = rig_cpu(), .read_only = !writable, .sizes.ballast_piece = 4 * KIB};
    struct dfs_error error;
    if (dfs_cli_unlock(&opened->unlocked, &opening, &(struct dfs_key_source){DFS_OPT_PASSFILE, passfile},
                       &error) ||
        dfs_volume_open(&opened->volume, opened->unlocked.storage, &opened->unlocked.identity, &options,
                        &error))
        fail_msg("%s", error.text);
}

static void close_volume(struct opened *opened)
{
    assert_ok(dfs_volume_close(opened->volume));
    assert_ok(dfs_cli_close(&opened->unlocked, 0, NULL));
}

static void assert_new_is_old(void)
{
    expect(0, "", "dynafs-fsck --passfile new-password new && ! ls new | grep rotation");
    struct opened old, new;
    open_volume(&old, "old", "password", false);
    open_volume(&new, "new", "new-password", false);
    assert_same_volumes(old.volume, new.volume);
    close_volume(&old);
    close_volume(&new);
}

static void every_released_sample_rotates_and_stays_as_it_was(void **state)
{
    (void)state;
    static const char *const samples[] = {"closed",       "crashed", "incoming",
                                          "large-xattrs", "patched", "snapshots"};
    for (size_t i = 0; i < DFS_COUNT(samples); i++) {
        take_sample(samples[i]);
        expect(0, "", FINGERPRINT " >before");
        expect(0, "Wrote and verified", ROTATE "old new");
        expect(0, "", FINGERPRINT " | cmp - before");
        assert_new_is_old();
    }
}

static void it_says_what_was_dropped_and_what_to_destroy(void **state)
{
    (void)state;
    take_sample("closed");
    expect(0, "", "mkdir new && dynafs-key" KEYS "rotate old new >said");
    expect(0, "", "dynafs-key list old | sed -n '/^Slot/,$p' >slots && ! grep -vxFf said slots");
    expect(0, "destroy:\n  - the old volume, old\n", "cat said");
    expect(0, "", "grep -q \"$(cd old && ls -d volume-*)\" said");
    expect(0, "dynafs-key recovery --passfile new-password new", "cat said");

    /* No old key opens it, and the old header with its password does not either. */
    expect(12, "wrong password", "dynafs-key recovery --passfile password new");
    expect(12, "wrong password", "dynafs-key recovery --passfile '" SAMPLES "/recovery-key' new");
    expect(12, "wrong key file", "dynafs-key recovery --keyfile '" SAMPLES "/keyfile' new");
    expect(1, "", "cp old/header* new && dynafs-snapshot list --passfile password new");
}

static void it_can_change_the_cipher_and_the_chunk_size(void **state)
{
    (void)state;
    take_sample("snapshots");
    expect(0, "", ROTATE "--json --cipher aes-256-gcm-siv --chunk-size 64K --kdf-memory 2 old new >said");
    expect(0, "\"cipher\": \"aes-256-gcm-siv\",\n  \"chunk_size\": 65536", "cat said");
    expect(0, "\"snapshots\": 13,\n  \"resumed\": false", "cat said");
    expect(0, "\"dropped_slots\": [\n    {\"slot\": 0", "cat said");
    expect(0, "2 MiB", "dynafs-key list new");
    assert_new_is_old();
}

static void mistakes_are_refused_and_leave_nothing(void **state)
{
    (void)state;
    take_sample("closed");
    expect(0, "", "ln -s old link && mkdir full && touch full/mine && " FINGERPRINT " >before");
    expect_line(2, "takes a volume, and", ROTATE "old");
    expect_line(2, "--allow-weak-cipher", ROTATE "--cipher meaa-bare old new");
    expect_line(2, "unknown cipher", ROTATE "--cipher rot13 old new");
    expect_line(2, "--engine takes", ROTATE "--engine fast old new");
    expect_line(2, "only for a volume at s3://", ROTATE "-o takeover old new");
    expect_line(2, "cannot supply both keys", "dynafs-key rotate old new");
    expect_line(2, " old new", ROTATE "new old");
    expect_line(2, "dynafs-key rotate old new", "dynafs-key old rotate new");
    expect_line(1, "lies inside it", ROTATE "old old");
    expect_line(1, "lies inside it", ROTATE "old link/data/new");
    expect_line(1, "lies inside it", ROTATE "link old/new/");
    expect_line(1, "not empty (it contains 'mine')", ROTATE "old full");
    expect_line(1, "not empty", ROTATE "old .");
    expect_line(1, "check that its parent exists", ROTATE "old absent/new");
    expect_line(1, "already a finished volume", "cp -r old twin && " ROTATE "old twin");
    expect_line(12, "old: wrong password",
                "dynafs-key rotate --passfile new-password --new-passfile password old new");
    expect_line(1, "also opens the old volume",
                "dynafs-key rotate --passfile password --new-passfile password old new");
    expect_line(1, "also opens the old volume",
                "dynafs-key rotate --passfile password --new-keyfile '" SAMPLES "/keyfile' old new");
    expect(0, "", FINGERPRINT " | cmp - before");
    expect(1, "the old volume is damaged", "rm \"$(ls old/meta/*.b | tail -1)\" && " ROTATE "old new");
    assert_int_equal(access("new", F_OK), -1);
}

static void a_volume_that_is_being_written_is_refused(void **state)
{
    (void)state;
    take_sample("closed");
    struct opened old;
    open_volume(&old, "old", "password", true);
    expect_line(1, "unmount it first", ROTATE "old new");
    close_volume(&old);
    open_volume(&old, "old", "password", false);
    expect(0, "Wrote and verified", ROTATE "old new");
    close_volume(&old);
}

/* The limit on the size of a file kills it with SIGXFSZ as soon as a segment has grown a little. */
static void kill_a_run(void)
{
    take_sample("closed");
    struct opened old;
    open_volume(&old, "old", "password", true);
    struct rig rig = {.volume = old.volume, .fs = dfs_volume_fs(old.volume)};
    rig_put(&rig, "large", 3 * DFS_MIB, 1);
    close_volume(&old);
    expect(0, "XFSZ", "(ulimit -f 2500; " ROTATE "old new); kill -l $?");
}

static void an_unfinished_volume_is_good_only_for_resuming(void **state)
{
    (void)state;
    kill_a_run();
    expect(1, "rotate has not finished", "mkdir mnt && dynafs --passfile new-password new mnt");
    expect(8, "rotate has not finished", "dynafs-fsck --repair --passfile new-password new");
    expect(1, "rotate has not finished", "dynafs-key list new");
    expect(0, "rotate has not finished", "! dynafs-copy new copy");
    expect(0, "neither empty nor a volume", "! dynafs-copy old new");
    expect(1, "not empty", "dynafs-mkfs --passfile new-password" QUICK "new");
    expect_line(12, "wrong new password", "echo other | dynafs-key rotate --passfile password old new");
    expect_line(1, "the interrupted rotation uses", ROTATE "--chunk-size 1M old new");
    expect(0, "\"resumed\": true", ROTATE "--json old new");
    assert_new_is_old();
}

static void a_run_that_could_not_report_can_be_repeated(void **state)
{
    (void)state;
    take_sample("closed");
    expect(1, "cannot print the outcome", ROTATE "old new >/dev/full");
    expect(0, "These keys were dropped", ROTATE "old new");
    assert_new_is_old();
}

static void a_terminal_gets_a_progress_bar_and_a_recovery_key(void **state)
{
    (void)state;
    take_sample("closed");
    struct terminal terminal;
    terminal_start(&terminal, "dynafs-key rotate --passfile password --kdf-time 1 old new");
    terminal_answer(&terminal, "New password: ", NEW_PASSWORD "\n");
    terminal_answer(&terminal, ": ", NEW_PASSWORD "\n");
    assert_ok(terminal_finish(&terminal));
    assert_non_null(strstr(terminal.screen, "copy      ["));
    const char *key = strstr(terminal.screen, "only once.\r\n    ");
    assert_non_null(key);
    char command[256];
    snprintf(command, sizeof command, "echo %.*s | dynafs-fsck new", DFS_RECOVERY_TEXT_LEN - 1,
             key + strlen("only once.\r\n    "));
    expect(0, "", command);
    assert_new_is_old();
}

static void a_redirected_report_does_not_lose_the_recovery_key_unnoticed(void **state)
{
    (void)state;
    take_sample("closed");
    struct terminal terminal;
    terminal_start(&terminal, ROTATE "old new | cat >said");
    assert_ok(terminal_finish(&terminal));
    assert_non_null(strstr(terminal.screen, "This recovery key"));
    expect(0, "recovery key", "! grep -E '[0-9A-Z]{5}-[0-9A-Z]{5}-' said && dynafs-key list new");
    expect_line(0, "make one with dynafs-key recovery", ROTATE "old unwatched >/dev/null");
}

static void a_terminal_can_resume_and_gets_the_recovery_key_then(void **state)
{
    (void)state;
    kill_a_run();
    struct terminal terminal;
    terminal_start(&terminal, "dynafs-key rotate --json --passfile password old new >said");
    terminal_answer(&terminal, "Password: ", "a slip\n");
    terminal_answer(&terminal, "Password: ", "\n");
    terminal_answer(&terminal, "Password: ", NEW_PASSWORD "\n");
    assert_ok(terminal_finish(&terminal));
    assert_non_null(strstr(terminal.screen, "It replaces any that an interrupted run showed"));
    expect(0, "\"has_recovery_key\": true", "! grep 'This recovery key' said && cat said");
    expect(0, "recovery key", "dynafs-key list new");
}

static void a_gpu_gets_large_jobs_in_both_directions(void **state)
{
    (void)state;
    expect(0, "",
           "echo old >password && echo new >new-password && dynafs-mkfs --passfile password" QUICK "old");
    struct opened old;
    open_volume(&old, "old", "password", true);
    struct rig rig = {.volume = old.volume, .fs = dfs_volume_fs(old.volume)};
    rig_put(&rig, "large", 5 * DFS_MIB, 1);
    close_volume(&old);
#define ROTATE_ON_GPU                                                                                        \
    "DYNAFS_EMULATOR_JOBS=$PWD/jobs '" DYNAFS_EMULATED "/dynafs-key' rotate --engine gpu" KEYS
    expect(0, "Wrote and verified", ROTATE_ON_GPU "old new");
    assert_new_is_old();
    expect(0, "seal 4194304", "cat jobs");
    /* What a GPU has sealed, it can open too. */
    expect(0, "", "rm -r old jobs && mv new old && mv new-password password && echo newer >new-password");
    expect(0, "Wrote and verified", ROTATE_ON_GPU "old new");
    assert_new_is_old();
    expect(0, "open 4194304 apart", "cat jobs");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_released_sample_rotates_and_stays_as_it_was),
        scratch_test(it_says_what_was_dropped_and_what_to_destroy),
        scratch_test(it_can_change_the_cipher_and_the_chunk_size),
        scratch_test(mistakes_are_refused_and_leave_nothing),
        scratch_test(a_volume_that_is_being_written_is_refused),
        scratch_test(an_unfinished_volume_is_good_only_for_resuming),
        scratch_test(a_run_that_could_not_report_can_be_repeated),
        scratch_test(a_terminal_gets_a_progress_bar_and_a_recovery_key),
        scratch_test(a_redirected_report_does_not_lose_the_recovery_key_unnoticed),
        scratch_test(a_terminal_can_resume_and_gets_the_recovery_key_then),
        scratch_test(a_gpu_gets_large_jobs_in_both_directions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
