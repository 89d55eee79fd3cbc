/* Mounts whose GPU is the emulator, and goes wrong while they are in use. */
#include "tests/mount/files.h"

enum { LEN = 3 * MIB - 13 }; /* More than the emulator has compared whole, and enough to start it. */
static uint8_t model[LEN];

/* The fault sets in when the file "fault" appears, or with `at_once` is there from the start. */
static void mount_faulty(const char *engine, const char *fault, bool at_once)
{
    need_fuse();
    shell("rm -f fault log; DYNAFS_EMULATOR_JOBS=$PWD/jobs DYNAFS_EMULATOR_FAULT=%s %s '" DYNAFS_EMULATED
          "/dynafs' --passfile pw -f "
          "--engine %s vol mnt >log 2>&1 &",
          fault, at_once ? "" : "DYNAFS_EMULATOR_WHEN=$PWD/fault", engine);
    eventually("grep 'is mounted on' log || { cat log; false; }");
}

static void write_synced(const char *path, uint64_t seed)
{
    fill(model, LEN, seed);
    int fd = open_file(path, O_WRONLY | O_CREAT | O_TRUNC);
    write_at(fd, model, LEN, 0);
    succeeds(fsync(fd));
    succeeds(close(fd));
}

static void assert_holds(const char *path, uint64_t seed)
{
    fill(model, LEN, seed);
    assert_true(file_holds(path, model, LEN));
}

static bool status_says(const char *words)
{
    shell("if dynafs --status mnt | grep -q \"^GPU: *none: .*%s\"; then touch said; fi", words);
    return unlink("said") == 0;
}

static void assert_reported(const char *words)
{
    assert_true(status_says(words));
    shell("dynafs --status --json mnt | grep \"no_gpu_reason.*%s\"", words);
    shell("grep \"%s.*the CPU does all the work\" log && test $(grep -c 'the CPU does all' log) = 1", words);
}

static void check_late_fault_in_writing(const char *engine, const char *fault, const char *words)
{
    mount_faulty(engine, fault, false);
    while (status_number("gpu_sealed_bytes") < LEN) {
        assert_false(status_says("the GPU failed"));
        write_synced("mnt/before", 1);
    }
    shell("touch fault");
    write_synced("mnt/during", 2);
    assert_reported(words);
    write_synced("mnt/after", 3);
    unmount_volume();

    mount_volume("--engine cpu");
    assert_holds("mnt/before", 1);
    assert_holds("mnt/during", 2);
    assert_holds("mnt/after", 3);
    unmount_volume();
}

static void a_skipped_block_stores_no_wrong_byte(void **state)
{
    (void)state;
    check_late_fault_in_writing("gpu", "skipped-block", "did not run");
}

static void a_wrong_pad_stores_no_wrong_byte(void **state)
{
    (void)state;
    check_late_fault_in_writing("auto", "wrong-pad", "differ from the CPU's");
}

static void a_wrong_keystream_stores_no_wrong_byte(void **state)
{
    (void)state;
    shell("rm -r vol && " MKFS "--cipher aes-256-gcm vol");
    check_late_fault_in_writing("gpu", "wrong-keystream", "differ from the CPU's");
}

/* The emulator never answers again, and the daemon still ends well. */
static void a_hang_stops_neither_writes_nor_the_unmount(void **state)
{
    (void)state;
    check_late_fault_in_writing("auto", "hang", "did not answer");
}

static void a_wrong_pad_returns_no_wrong_byte(void **state)
{
    (void)state;
    mount_faulty("gpu", "none", true);
    write_synced("mnt/before", 1);
    write_synced("mnt/during", 2);
    unmount_volume();

    mount_faulty("gpu", "wrong-pad", false);
    assert_holds("mnt/before", 1);
    assert_true(status_number("gpu_opened_bytes") >= LEN);
    shell("touch fault");
    assert_holds("mnt/during", 2);
    assert_reported("differ from the CPU's");
    unmount_volume();

    /* Samples would miss a single wrong byte, and the checker must not. */
    shell("DYNAFS_EMULATOR_FAULT=wrong-byte DYNAFS_EMULATOR_WHEN=$PWD/out '" DYNAFS_EMULATED "/dynafs-fsck' "
          "--passfile pw --engine gpu --extract out vol 2>why && grep \"differ from the CPU's;\" why");
    assert_holds("out/before", 1);
    assert_holds("out/during", 2);
}

static void an_unusable_gpu_is_logged_once_with_the_remedy(void **state)
{
    (void)state;
    mount_faulty("auto", "unusable", true);
    assert_true(status_says("off until there is bulk work"));
    while (!status_says("too old"))
        write_synced("mnt/file", 1);
    write_synced("mnt/file", 1);
    assert_reported("too old; update it");
    unmount_volume();
    expect(1, "no usable GPU",
           "DYNAFS_EMULATOR_FAULT=wrong-pad '" DYNAFS_EMULATED "/dynafs' --passfile pw --engine gpu vol mnt");
}

/* Runs the command until the GPU has had that many large jobs at once, which depends on how threads meet.
 * tests/emulated/jobs.c describes the lines. */
static void repeat_until_in_flight(const char *command, const char *direction, unsigned jobs)
{
    shell("for try in $(seq 20); do rm -f jobs; %s || exit; "
          "if grep -q '^%s [0-9]* apart [%u-9]$' jobs; then exit; fi; done; cat jobs; false",
          command, direction, jobs);
}

static void bulk_work_keeps_several_large_jobs_in_flight(void **state)
{
    (void)state;
    /* The emulator is slow, so the CPU seals the long file, under a suite that a GPU opens. */
    shell("rm -r vol && " MKFS "--cipher aes-256-gcm vol");
    shell("head -c 40M /dev/urandom >long && head -c 16000001 long >source");
    mount_volume("--engine cpu");
    shell("cp long mnt");
    unmount_volume();

    mount_faulty("gpu", "none", true);
    repeat_until_in_flight("dd if=mnt/long iflag=nocache count=0 status=none && cmp long mnt/long", "open",
                           3);
    shell("rm mnt/long");
    repeat_until_in_flight("dd if=source of=mnt/file bs=1M conv=fsync status=none", "seal", 3);
    unmount_volume();
    repeat_until_in_flight("rm -rf out && DYNAFS_EMULATOR_JOBS=$PWD/jobs '" DYNAFS_EMULATED "/dynafs-fsck' "
                           "--passfile pw --engine gpu --extract out vol && cmp source out/file",
                           "open", 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mount_test(a_skipped_block_stores_no_wrong_byte),
        mount_test(a_wrong_pad_stores_no_wrong_byte),
        mount_test(a_wrong_keystream_stores_no_wrong_byte),
        mount_test(a_hang_stops_neither_writes_nor_the_unmount),
        mount_test(a_wrong_pad_returns_no_wrong_byte),
        mount_test(an_unusable_gpu_is_logged_once_with_the_remedy),
        mount_test(bulk_work_keeps_several_large_jobs_in_flight),
    };
    return run_mount_tests(tests);
}
