/* When `auto` starts the GPU, what it gives it, and when it lets it go. All times are the emulator's. */
#include "tests/crypto/gpu_rig.h"

#include "crypto/gpu.h"
#include "kernels/bytes.h"

enum { BATCH_LEN = TRIAL_LEN / 2, JOB_BATCHES = 16, JOB_LEN = JOB_BATCHES * BATCH_LEN };
enum { IDLE_S = DFS_GPU_IDLE_MS / 1000, REST_S = DFS_GPU_REST_MS / 1000 };

struct scene {
    struct dfs_device *device;
    struct dfs_engine *engine;
    struct job_rig *bulk;
};

static void begin_on(struct scene *scene, struct dfs_device *device)
{
    scene->device = device;
    scene->engine = new_engine_on(device, DFS_ENGINE_AUTO);
    scene->bulk = job_rig_new(scene->engine, JOB_BATCHES, BATCH_LEN, NULL);
}

static void begin(struct scene *scene, enum dfs_emulator_fault fault)
{
    struct dfs_device *device = dfs_emulator_new();
    dfs_emulator_fail_after(device, fault, 0);
    begin_on(scene, device);
}

static void end(struct scene *scene)
{
    job_rig_free(scene->bulk);
    dfs_engine_free(scene->engine);
}

static bool says(const struct scene *scene, const char *words)
{
    struct dfs_engine_status status = status_of(scene->engine);
    return strstr(status.gpu, words);
}

static bool gpu_seals(struct job_rig *rig)
{
    job_rig_seal(rig, "meaa");
    return rig->batches[0].suite == DFS_SUITE_MEAA_GCM;
}

/* Has the CPU do just enough to start the GPU. */
static void make_demand(struct scene *scene)
{
    for (size_t len = 0; len < PROBATION_LEN; len += JOB_LEN)
        assert_false(gpu_seals(scene->bulk));
}

static void start_gpu(struct scene *scene)
{
    make_demand(scene);
    await(!says(scene, "being tested"));
}

static void fall_idle(struct scene *scene)
{
    dfs_emulator_pass_time(scene->device, IDLE_S);
    await(!dfs_emulator_status(scene->device).open);
}

static void small_or_scattered_work_opens_no_context(void **state)
{
    (void)state;
    struct scene scene;
    begin(&scene, DFS_FAULT_NONE);
    struct job_rig *small = job_rig_new(scene.engine, MAX_BATCHES, TRIAL_LEN / 32 - 1, NULL);
    for (unsigned round = 0; round < 8; round++) {
        assert_false(gpu_seals(small));
        assert_false(gpu_seals(scene.bulk));
        dfs_emulator_pass_time(scene.device, 11);
    }
    assert_true(says(&scene, "off until there is bulk work"));
    assert_false(status_of(scene.engine).gpu_active);
    assert_int_equal(dfs_engine_job_len(scene.engine), DFS_CPU_JOB_LEN);
    assert_int_equal(dfs_emulator_status(scene.device).openings, 0);
    job_rig_free(small);
    end(&scene);
}

static void bulk_work_starts_the_gpu_and_idleness_ends_it(void **state)
{
    (void)state;
    struct scene scene;
    begin(&scene, DFS_FAULT_NONE);
    for (unsigned round = 1; round <= 2; round++) {
        start_gpu(&scene);
        assert_string_equal(status_of(scene.engine).gpu, "emulated GPU");
        assert_in_range(dfs_engine_job_len(scene.engine), 4 << 20, 16 << 20);
        assert_true(gpu_seals(scene.bulk));
        job_rig_open(scene.bulk, false);
        job_rig_open(scene.bulk, true); /* The GPU was not timed in place, so the CPU does this. */
        assert_int_equal(status_of(scene.engine).gpu_opened, round * JOB_LEN);

        fall_idle(&scene);
        assert_true(says(&scene, "off until there is bulk work"));
        assert_int_equal(dfs_emulator_status(scene.device).openings, round);
        assert_int_equal(dfs_emulator_status(scene.device).pinned_len, 0);
        assert_true(dfs_emulator_is_blank(scene.device));
    }
    assert_int_equal(warnings, 0);
    end(&scene);
}

static void a_gpu_that_comes_back_wrong_gets_no_data(void **state)
{
    (void)state;
    struct scene scene;
    begin(&scene, DFS_FAULT_NONE);
    start_gpu(&scene);
    assert_true(gpu_seals(scene.bulk));
    fall_idle(&scene);
    dfs_emulator_fail_after(scene.device, DFS_FAULT_WRONG_PAD, 0);
    start_gpu(&scene);
    assert_retired(scene.engine, "differ from the CPU's");
    assert_false(gpu_seals(scene.bulk));
    assert_int_equal(status_of(scene.engine).gpu_sealed, JOB_LEN);
    end(&scene);
}

static void an_unusable_gpu_gets_one_line_with_the_remedy(void **state)
{
    (void)state;
    struct scene scene;
    begin(&scene, DFS_FAULT_UNUSABLE);
    start_gpu(&scene);
    make_demand(&scene);
    assert_retired(scene.engine, "too old; update it");
    assert_int_equal(dfs_emulator_status(scene.device).openings, 1);
    end(&scene);
}

static void the_cpu_serves_while_the_device_does_not_open(void **state)
{
    (void)state;
    struct scene scene;
    begin(&scene, DFS_FAULT_HANG);
    make_demand(&scene);
    await(dfs_emulator_status(scene.device).blocked_calls);
    assert_false(gpu_seals(scene.bulk));
    assert_true(says(&scene, "being tested"));
    await(!says(&scene, "being tested"));
    assert_retired(scene.engine, "did not answer");
    dfs_emulator_fail_after(scene.device, DFS_FAULT_NONE, 0);
    await(!dfs_emulator_status(scene.device).blocked_calls);
    end(&scene);
}

static void a_slower_gpu_is_let_go_and_timed_again_later(void **state)
{
    (void)state;
    struct scene scene;
    begin(&scene, DFS_FAULT_NONE);
    start_gpu(&scene);
    assert_true(gpu_seals(scene.bulk));

    /* Another program starts to use the GPU. Each job now takes a fraction of the limit. */
    dfs_emulator_fail_after(scene.device, DFS_FAULT_SLOW, 0);
    while (gpu_seals(scene.bulk))
        continue;
    assert_true(says(&scene, "the CPU is faster"));
    fall_idle(&scene);
    make_demand(&scene);
    assert_true(says(&scene, "the CPU is faster"));
    assert_int_equal(dfs_emulator_status(scene.device).openings, 1);

    dfs_emulator_fail_after(scene.device, DFS_FAULT_NONE, 0);
    dfs_emulator_pass_time(scene.device, REST_S);
    start_gpu(&scene);
    assert_true(gpu_seals(scene.bulk));
    assert_int_equal(warnings, 0);
    end(&scene);
}

/* On the emulator's clock the CPU takes no time. Here the GPU takes some, for the launches that a test
 * chooses.
 */
static struct dfs_device_ops emulator_ops, timed_ops;
static _Atomic uint64_t late_ns;
static bool (*is_late)(const struct dfs_gpu_job *job);

static uint64_t late_clock(struct dfs_device *device)
{
    return emulator_ops.clock(device) + late_ns;
}

static const char *late_launch(struct dfs_device *device, unsigned stream, enum dfs_gpu_kernel kernel,
                               unsigned blocks, const struct dfs_gpu_job *job)
{
    late_ns += is_late(job) ? 1000 : 0;
    return emulator_ops.launch(device, stream, kernel, blocks, job);
}

static void begin_timed(struct scene *scene, bool (*late)(const struct dfs_gpu_job *job))
{
    struct dfs_device *device = dfs_emulator_new();
    timed_ops = emulator_ops = *device->ops;
    timed_ops.clock = late_clock;
    timed_ops.launch = late_launch;
    device->ops = &timed_ops;
    is_late = late;
    begin_on(scene, device);
    start_gpu(scene);
}

static bool always(const struct dfs_gpu_job *job)
{
    (void)job;
    return true;
}

static bool when_short_or_opening(const struct dfs_gpu_job *job)
{
    return job->len < BATCH_LEN / 4 || job->open;
}

static void a_gpu_that_loses_the_timing_gets_nothing(void **state)
{
    (void)state;
    struct scene scene;
    begin_timed(&scene, always);
    assert_true(says(&scene, "the CPU is faster"));
    assert_false(gpu_seals(scene.bulk));
    fall_idle(&scene);
    make_demand(&scene);
    assert_true(says(&scene, "the CPU is faster"));
    assert_int_equal(dfs_emulator_status(scene.device).openings, 1);
    assert_int_equal(warnings, 0);
    end(&scene);
}

static void the_gpu_gets_only_the_work_at_which_it_kept_up(void **state)
{
    (void)state;
    struct scene scene;
    begin_timed(&scene, when_short_or_opening);

    /* The GPU kept up with batches of 8 KiB, and so with jobs down to 24 KiB. */
    static const size_t lens[] = {BATCH_LEN / 4, BATCH_LEN / 4 - 1, 1, BATCH_LEN / 2};
    struct job_rig *mixed = job_rig_new(scene.engine, DFS_COUNT(lens), 0, lens);
    await(gpu_seals(mixed)); /* Until its memory is pinned. */
    for (size_t i = 0; i < DFS_COUNT(lens); i++)
        assert_int_equal(mixed->batches[i].suite,
                         lens[i] >= BATCH_LEN / 4 ? DFS_SUITE_MEAA_GCM : DFS_SUITE_MAA_GCM);
    job_rig_open(mixed, false);
    assert_int_equal(status_of(scene.engine).gpu_opened, 0);
    mixed->job.count--;
    assert_false(gpu_seals(mixed));
    job_rig_free(mixed);

    struct rig unpinned;
    rig_begin(&unpinned, scene.engine, JOB_LEN, DFS_MIN_CHUNK_SIZE, 0, false);
    rig_seal(&unpinned, "meaa");
    assert_int_equal(unpinned.batch.suite, DFS_SUITE_MAA_GCM);
    rig_end(&unpinned);
    end(&scene);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_or_scattered_work_opens_no_context),
        cmocka_unit_test(bulk_work_starts_the_gpu_and_idleness_ends_it),
        cmocka_unit_test(a_gpu_that_comes_back_wrong_gets_no_data),
        cmocka_unit_test(an_unusable_gpu_gets_one_line_with_the_remedy),
        cmocka_unit_test(the_cpu_serves_while_the_device_does_not_open),
        cmocka_unit_test(a_slower_gpu_is_let_go_and_timed_again_later),
        cmocka_unit_test(a_gpu_that_loses_the_timing_gets_nothing),
        cmocka_unit_test(the_gpu_gets_only_the_work_at_which_it_kept_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
