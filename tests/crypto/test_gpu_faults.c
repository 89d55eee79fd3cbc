/* Whatever a GPU does wrong, callers get the right bytes, and the log and the status say what happened. */
#include "tests/crypto/gpu_rig.h"

#include "crypto/batch.h"
#include "crypto/resident.h"

#include <errno.h>
#include <stdlib.h>

#define DIFFERS "differ from the CPU's"
#define NO_ANSWER "did not answer"

enum way { SEAL, OPEN_APART, OPEN_IN_PLACE, WAYS };

static const size_t mixed_lens[] = {20000, 1, 8192, 4097};

static struct job_rig *new_mixed_job(struct dfs_engine *engine)
{
    return job_rig_new(engine, DFS_COUNT(mixed_lens), 0, mixed_lens);
}

static void run_way(struct job_rig *rig, const char *cipher, enum way way)
{
    if (way == SEAL)
        job_rig_seal(rig, cipher);
    else
        job_rig_open(rig, way == OPEN_IN_PLACE);
}

/* Returns the reason for which the engine refuses the device. */
static const char *refusal_of(struct dfs_device *device)
{
    static char why[256];
    struct dfs_engine *engine;
    struct dfs_engine_options options = {.mode = DFS_ENGINE_GPU};
    assert_int_equal(dfs_engine_new_on(&engine, why, sizeof why, &options, device), -ENODEV);
    return why;
}

static void a_faulty_gpu_fails_its_exam(void **state)
{
    (void)state;
    static const struct {
        enum dfs_emulator_fault fault;
        const char *words;
    } cases[] = {
        {DFS_FAULT_ERROR, "injected fault"},
        {DFS_FAULT_UNUSABLE, "update it"},
        {DFS_FAULT_SILENT, DIFFERS},
        {DFS_FAULT_WRONG_BYTE, DIFFERS},
        {DFS_FAULT_SKIPPED_BLOCK, "did not run"},
        {DFS_FAULT_WRONG_PAD, DIFFERS},
        {DFS_FAULT_WRONG_KEYSTREAM, DIFFERS},
    };
    for (size_t i = 0; i < DFS_COUNT(cases); i++) {
        struct dfs_device *device = dfs_emulator_new();
        dfs_emulator_fail_after(device, cases[i].fault, 0);
        assert_non_null(strstr(refusal_of(device), cases[i].words));
    }
}

static void the_exam_finds_a_fault_in_any_one_stream(void **state)
{
    (void)state;
    for (unsigned stream = 0; stream < DFS_DEVICE_STREAMS; stream++) {
        struct dfs_device *device = dfs_emulator_new();
        dfs_emulator_confine_faults(device, stream);
        dfs_emulator_fail_after(device, DFS_FAULT_WRONG_BYTE, 0);
        assert_non_null(strstr(refusal_of(device), DIFFERS));
    }
}

/* Takes the GPU past the bytes that are compared whole. */
static void serve_probation(struct dfs_engine *engine, const char *cipher, enum way way)
{
    struct job_rig *rig = job_rig_new(engine, 2, PROBATION_LEN / 2, NULL);
    job_rig_seal(rig, cipher);
    if (way != SEAL)
        job_rig_open(rig, false);
    job_rig_free(rig);
    assert_true(status_of(engine).gpu_active);
}

static void samples_catch_a_fault_that_starts_late(void **state)
{
    (void)state;
    static const struct {
        enum dfs_emulator_fault fault;
        enum way way;
        const char *cipher, *words;
    } cases[] = {
        {DFS_FAULT_WRONG_PAD, SEAL, "meaa", "spot checks may have missed"},
        {DFS_FAULT_WRONG_PAD, OPEN_IN_PLACE, "meaa", DIFFERS},
        {DFS_FAULT_WRONG_KEYSTREAM, SEAL, "aes-256-gcm", DIFFERS},
        {DFS_FAULT_WRONG_KEYSTREAM, OPEN_APART, "aes-256-gcm", DIFFERS},
        {DFS_FAULT_SKIPPED_BLOCK, SEAL, "meaa", "did not run"},
        {DFS_FAULT_SKIPPED_BLOCK, OPEN_IN_PLACE, "orsca", "did not run"},
    };
    for (size_t i = 0; i < DFS_COUNT(cases); i++) {
        struct dfs_device *device;
        struct dfs_engine *engine = new_emulated(&device, DFS_ENGINE_GPU);
        serve_probation(engine, cases[i].cipher, cases[i].way);
        struct job_rig *rig = job_rig_new(engine, 3, 100001, NULL);
        job_rig_seal(rig, cases[i].cipher);
        struct dfs_engine_status before = status_of(engine);
        dfs_emulator_fail_after(device, cases[i].fault, 0);
        run_way(rig, cases[i].cipher, cases[i].way);
        assert_retired(engine, cases[i].words);
        assert_int_equal(status_of(engine).gpu_sealed, before.gpu_sealed);
        assert_int_equal(status_of(engine).gpu_opened, before.gpu_opened);
        job_rig_free(rig);
        dfs_engine_free(engine);
    }
}

/* A sample has one chance in 255 of meeting the one wrong byte, so this passes by whole comparison alone. */
static void check_one_wrong_byte_is_caught(struct dfs_engine *engine, struct dfs_device *device, enum way way)
{
    struct job_rig *rig = job_rig_new(engine, 1, 1 << 20, NULL);
    if (way != SEAL)
        job_rig_seal(rig, "meaa");
    dfs_emulator_fail_after(device, DFS_FAULT_WRONG_BYTE, 0);
    run_way(rig, "meaa", way);
    assert_non_null(strstr(status_of(engine).gpu, DIFFERS));
    job_rig_free(rig);
    dfs_engine_free(engine);
}

static void the_first_batches_are_compared_whole(void **state)
{
    (void)state;
    for (enum way way = 0; way < WAYS; way++) {
        struct dfs_device *device;
        struct dfs_engine *engine = new_emulated(&device, DFS_ENGINE_GPU);
        check_one_wrong_byte_is_caught(engine, device, way);
    }
}

static void a_checker_has_every_byte_confirmed(void **state)
{
    (void)state;
    struct dfs_device *device = dfs_emulator_new();
    struct dfs_engine *engine;
    struct dfs_engine_options options = {DFS_ENGINE_GPU, .threads = 1, .confirm_all = true};
    assert_int_equal(dfs_engine_new_on(&engine, NULL, 0, &options, device), 0);
    serve_probation(engine, "meaa", OPEN_APART);
    check_one_wrong_byte_is_caught(engine, device, OPEN_IN_PLACE);

    options.mode = DFS_ENGINE_AUTO;
    assert_int_equal(dfs_engine_new_on(&engine, NULL, 0, &options, dfs_emulator_new()), 0);
    assert_non_null(strstr(status_of(engine).gpu, "confirm every byte"));
    dfs_engine_free(engine);
}

static void the_cpu_overrules_a_false_rejection(void **state)
{
    (void)state;
    for (enum way way = OPEN_APART; way < WAYS; way++) {
        struct dfs_device *device;
        struct dfs_engine *engine = new_emulated(&device, DFS_ENGINE_GPU);
        struct job_rig *rig = new_mixed_job(engine);
        job_rig_seal(rig, "meaa");
        dfs_emulator_fail_after(device, DFS_FAULT_SILENT, 0);
        run_way(rig, "meaa", way);
        assert_retired(engine, "rejected data that is intact");
        job_rig_free(rig);
        dfs_engine_free(engine);
    }
}

static struct dfs_device_ops emulator_ops, spying_ops;

static void spy_on(struct dfs_device *device)
{
    spying_ops = emulator_ops = *device->ops;
    device->ops = &spying_ops;
}

static _Atomic uint64_t spied_nonce;
static atomic_bool refuse, outputs_were_blank;

/* The drain runs the copies that came before the kernel, so that its output is as the kernel would find it.
 */
static const char *spy_on_launch(struct dfs_device *device, unsigned stream, enum dfs_gpu_kernel kernel,
                                 unsigned blocks, const struct dfs_gpu_job *job)
{
    spied_nonce = job->nonce_low;
    emulator_ops.drain(device, stream);
    for (size_t off = 0; off < job->len; off++)
        if (job->out[off])
            outputs_were_blank = false;
    return refuse ? "refused" : emulator_ops.launch(device, stream, kernel, blocks, job);
}

static struct dfs_engine *new_spied_on(struct dfs_device **device)
{
    *device = dfs_emulator_new();
    spy_on(*device);
    spying_ops.launch = spy_on_launch;
    refuse = false;
    outputs_were_blank = true;
    return new_engine_on(*device, DFS_ENGINE_GPU);
}

static void a_kernel_that_does_not_run_leaves_only_zeros(void **state)
{
    (void)state;
    struct dfs_device *device;
    struct dfs_engine *engine = new_spied_on(&device);
    struct job_rig *rig = new_mixed_job(engine);
    job_rig_seal(rig, "meaa");
    job_rig_seal(rig, "plbc");
    job_rig_open(rig, true);
    assert_int_equal(status_of(engine).cpu_sealed + status_of(engine).cpu_opened, 0);
    assert_true(outputs_were_blank);
    job_rig_free(rig);
    dfs_engine_free(engine);
}

static void a_redo_has_a_new_nonce_and_leaves_the_gpu_blank(void **state)
{
    (void)state;
    struct dfs_device *device;
    struct dfs_engine *engine = new_spied_on(&device);
    struct job_rig *rig = job_rig_new(engine, 1, 5000, NULL);
    job_rig_seal(rig, "aes-256-gcm");
    assert_int_equal(spied_nonce, dfs_load64(rig->batches[0].nonce.bytes));
    refuse = true;
    job_rig_seal(rig, "aes-256-gcm");
    assert_int_not_equal(spied_nonce, dfs_load64(rig->batches[0].nonce.bytes));
    assert_string_equal(status_of(engine).gpu, "the GPU failed: refused");
    await(!dfs_emulator_status(device).open);
    assert_true(dfs_emulator_is_blank(device));
    job_rig_free(rig);
    dfs_engine_free(engine);
}

/* Lets a GPU that was given up do all that it still had queued, after the caller has reused its memory. */
static void check_late_work_changes_nothing(struct job_rig *rig, struct dfs_device *device)
{
    uint8_t *reused = new_pattern(rig->len), *buffers[] = {rig->plain, rig->sealed, rig->opened};
    for (size_t i = 0; i < DFS_COUNT(buffers); i++)
        memcpy(buffers[i], reused, rig->len);
    dfs_emulator_fail_after(device, DFS_FAULT_NONE, 0);
    await(!dfs_emulator_status(device).open);
    for (size_t i = 0; i < DFS_COUNT(buffers); i++)
        assert_true(memcmp(buffers[i], reused, rig->len) == 0);
    free(reused);
}

/* Runs a job with a fault after `calls` calls. Returns whether the fault was met. */
static bool survive_fault(enum dfs_emulator_fault fault, unsigned calls, enum way way)
{
    struct dfs_device *device;
    struct dfs_engine *engine = new_emulated(&device, DFS_ENGINE_GPU);
    struct job_rig *rig = job_rig_new(engine, 1, 2 * (64 << 10) + 9, NULL);
    job_rig_seal(rig, "meaa");
    dfs_emulator_fail_after(device, fault, calls);
    run_way(rig, "meaa", way);

    bool met = !status_of(engine).gpu_active;
    assert_int_equal(rig->batches[0].suite, met && way == SEAL ? DFS_SUITE_MAA_GCM : DFS_SUITE_MEAA_GCM);
    if (met) {
        job_rig_seal(rig, "meaa");
        job_rig_open(rig, way == OPEN_IN_PLACE);
        assert_retired(engine, fault == DFS_FAULT_HANG ? NO_ANSWER : "injected fault");
        check_late_work_changes_nothing(rig, device);
    }
    dfs_emulator_fail_after(device, DFS_FAULT_NONE, 0);
    job_rig_free(rig);
    dfs_engine_free(engine);
    return met;
}

static void check_every_call(enum dfs_emulator_fault fault)
{
    for (enum way way = 0; way < WAYS; way++) {
        unsigned calls = 0;
        while (survive_fault(fault, calls, way))
            calls++;
        assert_true(calls >= 7);
    }
}

static void a_failure_at_any_call_fails_no_request(void **state)
{
    (void)state;
    check_every_call(DFS_FAULT_ERROR);
}

static void a_hang_at_any_call_fails_no_request_and_spoils_no_memory(void **state)
{
    (void)state;
    check_every_call(DFS_FAULT_HANG);
}

/* One stream hangs with its piece, while the others deliver theirs. */
static void jobs_in_flight_survive_a_hang_in_one_stream(void **state)
{
    (void)state;
    enum { JOBS = DFS_DEVICE_STREAMS + 4 };
    struct dfs_device *device;
    struct dfs_engine *engine = new_emulated(&device, DFS_ENGINE_GPU);
    struct job_rig *rigs[JOBS];
    for (size_t i = 0; i < JOBS; i++) {
        rigs[i] = new_mixed_job(engine);
        job_rig_seal(rigs[i], "meaa");
    }
    dfs_emulator_confine_faults(device, 3);
    dfs_emulator_fail_after(device, DFS_FAULT_HANG, 0);
    while (status_of(engine).gpu_active) {
        for (size_t i = 0; i < JOBS; i++)
            job_rig_submit_open(rigs[i], i % 2);
        for (size_t i = JOBS; i-- > 0;) {
            assert_int_equal(dfs_engine_complete(engine, &rigs[i]->job), 0);
            job_rig_check_opened(rigs[i]);
        }
    }
    assert_retired(engine, NO_ANSWER);
    dfs_emulator_fail_after(device, DFS_FAULT_NONE, 0);
    await(!dfs_emulator_status(device).open);
    for (size_t i = 0; i < JOBS; i++) {
        job_rig_check_opened(rigs[i]);
        job_rig_free(rigs[i]);
    }
    dfs_engine_free(engine);
}

static atomic_bool destroyed;

static void note_destruction(struct dfs_device *device)
{
    emulator_ops.destroy(device);
    destroyed = true;
}

static struct dfs_device *new_watched_device(void)
{
    struct dfs_device *device = dfs_emulator_new();
    spy_on(device);
    spying_ops.destroy = note_destruction;
    destroyed = false;
    return device;
}

/* The engine has gone without waiting for the device. If that ever answers, it is still cleaned up. */
static void check_left_behind(struct dfs_device *device)
{
    assert_false(destroyed);
    assert_true(dfs_emulator_status(device).blocked_calls > 0);
    dfs_emulator_fail_after(device, DFS_FAULT_NONE, 0);
    await(destroyed);
}

static void a_hang_in_opening_the_device_refuses_the_gpu(void **state)
{
    (void)state;
    struct dfs_device *device = new_watched_device();
    dfs_emulator_fail_after(device, DFS_FAULT_HANG, 0);
    assert_non_null(strstr(refusal_of(device), NO_ANSWER));
    check_left_behind(device);
}

static void a_hang_holds_up_neither_memory_nor_timing_nor_shutdown(void **state)
{
    (void)state;
    enum { ALLOC, RESIDENT, SHUTDOWN, PLACES };
    for (unsigned place = 0; place < PLACES; place++) {
        struct dfs_device *device = new_watched_device();
        struct dfs_engine *engine = new_engine_on(device, DFS_ENGINE_GPU);
        struct job_rig *rig = new_mixed_job(engine);
        dfs_emulator_fail_after(device, DFS_FAULT_HANG, 0);
        if (place == ALLOC)
            job_rig_free(new_mixed_job(engine));
        if (place == RESIDENT)
            assert_int_equal(dfs_resident_time(engine, &(double){0}, DFS_RESIDENT_COPY, 4096, 4096, 1), -EIO);
        if (place != SHUTDOWN)
            assert_retired(engine, NO_ANSWER);
        job_rig_free(rig);
        dfs_engine_free(engine);
        check_left_behind(device);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_faulty_gpu_fails_its_exam),
        cmocka_unit_test(the_exam_finds_a_fault_in_any_one_stream),
        cmocka_unit_test(samples_catch_a_fault_that_starts_late),
        cmocka_unit_test(the_first_batches_are_compared_whole),
        cmocka_unit_test(a_checker_has_every_byte_confirmed),
        cmocka_unit_test(the_cpu_overrules_a_false_rejection),
        cmocka_unit_test(a_kernel_that_does_not_run_leaves_only_zeros),
        cmocka_unit_test(a_redo_has_a_new_nonce_and_leaves_the_gpu_blank),
        cmocka_unit_test(a_failure_at_any_call_fails_no_request),
        cmocka_unit_test(a_hang_at_any_call_fails_no_request_and_spoils_no_memory),
        cmocka_unit_test(jobs_in_flight_survive_a_hang_in_one_stream),
        cmocka_unit_test(a_hang_in_opening_the_device_refuses_the_gpu),
        cmocka_unit_test(a_hang_holds_up_neither_memory_nor_timing_nor_shutdown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
