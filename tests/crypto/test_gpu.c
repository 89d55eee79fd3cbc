/* The GPU engine when all is well. The tests run on the emulator, and again on a real GPU where there is one.
 */
#include "tests/crypto/gpu_rig.h"

#include "crypto/batch.h"
#include "crypto/gpu_piece.h"
#include "crypto/resident.h"

#include <errno.h>
#include <pthread.h>
#include <sys/resource.h>

static const char *const gpu_ciphers[] = {"meaa", "aes-256-gcm", "meaa-bare", "orsca", "plbc"};

/* Makes another device of the kind that the group runs on. */
static struct dfs_device *(*new_device)(void);
static struct dfs_engine *group_engine;

static int use_emulator(void **state)
{
    new_device = dfs_emulator_new;
    *state = group_engine = new_engine_on(new_device(), DFS_ENGINE_GPU);
    return 0;
}

static struct dfs_device_ops cuda_ops, patient_ops;

static uint64_t slow_clock(struct dfs_device *device)
{
    return cuda_ops.clock(device) / 100;
}

/* Under compute-sanitizer a kernel can take longer than the engine would wait, so its clock is slowed. */
static struct dfs_device *new_cuda_device(void)
{
    struct dfs_device *device;
    const char *absence = dfs_cuda_find(&device);
    if (absence) {
        print_message("No GPU: %s\n", absence);
        return NULL;
    }
    if (!cuda_ops.clock) {
        patient_ops = cuda_ops = *device->ops;
        patient_ops.clock = slow_clock;
    }
    device->ops = &patient_ops;
    return device;
}

/* Only the lack of a GPU skips. One that is there and cannot be used, or fails its exam, fails the group. */
static int use_cuda(void **state)
{
    new_device = new_cuda_device;
    struct dfs_device *device = new_device();
    if (!device)
        return 0;
    char why[256];
    int err = dfs_engine_new_on(&group_engine, why, sizeof why,
                                &(struct dfs_engine_options){.mode = DFS_ENGINE_GPU}, device);
    *state = group_engine;
    if (err)
        print_message("No GPU: %s\n", why);
    return err && !strstr(why, "CUDA shows no GPU") ? err : 0;
}

static int free_engine(void **state)
{
    (void)state;
    dfs_engine_free(group_engine);
    group_engine = NULL;
    return 0;
}

static struct dfs_engine *engine_or_skip(void **state)
{
    if (!*state)
        skip();
    return *state;
}

static void kernels_give_the_known_answers(void **state)
{
    check_paper_answers(engine_or_skip(state));
}

static void long_messages_match_the_cpu(void **state)
{
    enum { LEN = (5 << 20) + 77 };
    struct rig rig;
    rig_begin(&rig, engine_or_skip(state), LEN, DFS_MAX_CHUNK_SIZE, 0, true);
    for (unsigned cipher = 0; cipher < DFS_PAPER_COUNT; cipher++) {
        struct dfs_tables *tables;
        assert_int_equal(dfs_paper_tables_new(&tables, cipher, &(struct dfs_paper_secret){{1}},
                                              &(struct dfs_paper_nonce){{2}}, LEN),
                         0);
        uint8_t mac[DFS_MAC_LEN], expected_mac[DFS_MAC_LEN];
        struct dfs_span span = {rig.opened, rig.plain, LEN, cipher == DFS_PAPER_ORSCA ? 0 : UINT32_MAX - 1003,
                                false};
        assert_int_equal(dfs_paper_run(NULL, expected_mac, tables, &span), 0);
        span.out = rig.sealed;
        assert_int_equal(dfs_paper_run(rig.engine, mac, tables, &span),
                         cipher == DFS_PAPER_MAA ? -ENOTSUP : 0);
        if (cipher != DFS_PAPER_MAA) {
            assert_true(memcmp(rig.sealed, rig.opened, LEN) == 0);
            assert_memory_equal(mac, expected_mac, sizeof mac);
        }
        dfs_paper_tables_free(tables);
    }
    rig_end(&rig);
}

static void check_batch(struct dfs_engine *engine, const char *cipher, size_t len, uint32_t chunk_size,
                        uint64_t first_chunk, uint64_t choices)
{
    struct dfs_engine_status before = status_of(engine);
    struct rig rig;
    rig_begin(&rig, engine, len, chunk_size, first_chunk, choices & 1);
    rig_seal(&rig, cipher);
    assert_int_equal(rig.batch.suite, dfs_cipher_by_name(cipher)->gpu_suite);
    rig_compare_with_cpu(&rig);
    assert_int_equal(rig_open(&rig, engine, choices & 2), 0);
    rig_end(&rig);
    assert_int_equal(status_of(engine).gpu_sealed - before.gpu_sealed, len);
    assert_int_equal(status_of(engine).gpu_opened - before.gpu_opened, len);
}

static void batches_match_the_cpu_at_every_edge(void **state)
{
    struct dfs_engine *engine = engine_or_skip(state);
    static const size_t edges[] = {8, 16, 32, 48, 256, 1024, 1040, 4096, 16384, 16384 + 4096};
    uint64_t seed = 4;
    for (size_t i = 0; i < DFS_COUNT(gpu_ciphers); i++) {
        for (size_t k = 0; k < 3 * DFS_COUNT(edges); k++)
            check_batch(engine, gpu_ciphers[i], edges[k / 3] + k % 3 - 1, 16384, k % 4, draw(&seed));
        for (uint32_t size = DFS_MIN_CHUNK_SIZE; size <= DFS_MAX_CHUNK_SIZE; size *= 16) {
            uint64_t last_of_epoch = (UINT64_C(3) << 35) / size - 1;
            check_batch(engine, gpu_ciphers[i], size + 1 + draw(&seed) % 50000, size, last_of_epoch,
                        draw(&seed));
        }
    }
    check_batch(engine, "meaa", (8 << 20) + 5, 65536, 1, 1);
}

/* The filesystem's largest batch, and then one that overfills a piece. */
static void many_of_the_smallest_chunks_match_the_cpu(void **state)
{
    struct dfs_engine *engine = engine_or_skip(state);
    for (size_t i = 0; i < DFS_COUNT(gpu_ciphers); i++)
        check_batch(engine, gpu_ciphers[i], (1 << 20) - i, DFS_MIN_CHUNK_SIZE, 1, i);
    check_batch(engine, "meaa", DFS_GPU_PIECE_LEN + 4097, DFS_MIN_CHUNK_SIZE, 1, 1);
}

static void tampering_is_caught_and_not_blamed_on_the_gpu(void **state)
{
    check_tampering_is_caught(engine_or_skip(state));
    assert_true(status_of(*state).gpu_active);
}

static void the_cpu_opens_what_maa_sealed(void **state)
{
    struct dfs_engine *gpu = engine_or_skip(state), *cpu = new_cpu_engine(1);
    struct rig rig;
    rig_begin(&rig, cpu, 50000, 16384, 0, false);
    rig_seal(&rig, "meaa");
    assert_int_equal(rig.batch.suite, DFS_SUITE_MAA_GCM);
    uint64_t before = status_of(gpu).cpu_opened;
    assert_int_equal(rig_open(&rig, gpu, false), 0);
    assert_int_equal(status_of(gpu).cpu_opened - before, 50000);
    rig_end(&rig);
    dfs_engine_free(cpu);
}

static void *seal_often(void *arg)
{
    struct rig *rig = arg;
    for (unsigned i = 0; i < 4; i++)
        if (dfs_engine_seal(rig->engine, &rig->batch, dfs_cipher_by_name("meaa")))
            return arg;
    return NULL;
}

static void more_callers_than_streams_all_get_their_turn(void **state)
{
    enum { CALLERS = DFS_DEVICE_STREAMS + 4 };
    struct rig rigs[CALLERS];
    pthread_t threads[CALLERS];
    for (size_t i = 0; i < CALLERS; i++)
        rig_begin(&rigs[i], engine_or_skip(state), 40000 + i, 16384, i, i % 2);
    for (size_t i = 0; i < CALLERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, seal_often, &rigs[i]), 0);
    for (size_t i = 0; i < CALLERS; i++) {
        void *failed;
        pthread_join(threads[i], &failed);
        assert_null(failed);
        assert_int_equal(rigs[i].batch.suite, DFS_SUITE_MEAA_GCM);
        rig_compare_with_cpu(&rigs[i]);
        rig_end(&rigs[i]);
    }
}

static void every_resident_work_runs(void **state)
{
    for (unsigned work = 0; work < DFS_RESIDENT_COUNT; work++) {
        double seconds = -1;
        uint32_t chunk_size = work % 2 ? DFS_MAX_CHUNK_SIZE : DFS_MIN_CHUNK_SIZE;
        assert_int_equal(dfs_resident_time(engine_or_skip(state), &seconds, work, 300001, chunk_size, 2), 0);
        assert_true(seconds >= 0);
    }
}

static void jobs_of_many_files_and_sizes_complete_in_any_order(void **state)
{
    enum { JOBS = 3 };
    struct dfs_engine *engine = engine_or_skip(state);
    struct dfs_engine_status before = status_of(engine);
    struct job_rig *rigs[JOBS];
    uint64_t seed = 9, total_len = 0;
    for (size_t i = 0; i < JOBS; i++) {
        size_t lens[MAX_BATCHES], count = MAX_BATCHES >> 2 * i;
        for (size_t k = 0; k < count; k++) {
            lens[k] = k % 7 < 3 ? 4096U << k % 3 : 1 + draw(&seed) % (k % 50 == 5 ? 700000 : 5000);
            total_len += lens[k];
        }
        rigs[i] = job_rig_new(engine, count, 0, lens);
        job_rig_submit_seal(rigs[i], gpu_ciphers[2 * i]);
    }
    for (size_t i = JOBS; i-- > 0;) {
        assert_int_equal(dfs_engine_complete(engine, &rigs[i]->job), 0);
        job_rig_check_sealed(rigs[i]);
        job_rig_submit_open(rigs[i], i % 2 == 0);
    }
    for (size_t i = 0; i < JOBS; i++) {
        assert_int_equal(dfs_engine_complete(engine, &rigs[i]->job), 0);
        job_rig_check_opened(rigs[i]);
        job_rig_free(rigs[i]);
    }
    assert_int_equal(status_of(engine).gpu_sealed - before.gpu_sealed, total_len);
    assert_int_equal(status_of(engine).gpu_opened - before.gpu_opened, total_len);
}

static void a_bad_batch_fails_alone_in_its_job(void **state)
{
    struct job_rig *rig = job_rig_new(engine_or_skip(state), 5, 9000, NULL);
    job_rig_seal(rig, "meaa");
    rig->sealed[rig->offs[1] + 5000] ^= 1;
    rig->batches[3].suite = 0;
    for (int in_place = 0; in_place <= 1; in_place++) {
        job_rig_submit_open(rig, in_place);
        assert_int_equal(dfs_engine_complete(rig->engine, &rig->job), -EBADMSG);
        for (size_t i = 0; i < rig->job.count; i++) {
            assert_int_equal(rig->batches[i].err, i % 2 ? -EBADMSG : 0);
            if (i % 2)
                assert_zeroed(rig->opened + rig->offs[i], 9000);
            else
                assert_memory_equal(rig->opened + rig->offs[i], rig->plain + rig->offs[i], 9000);
        }
    }
    assert_true(status_of(rig->engine).gpu_active);
    job_rig_free(rig);
}

/* Either side may win the timing. With the group's engine gone, this also opens the device a second time. */
static void auto_examines_and_times_the_gpu(void **state)
{
    engine_or_skip(state);
    free_engine(state);
    struct dfs_device *device = new_device();
    size_t batch_len = device->trial_len / 2;
    struct dfs_engine *engine = new_engine_on(device, DFS_ENGINE_AUTO);
    struct job_rig *rig = job_rig_new(engine, 16, batch_len, NULL);
    struct dfs_engine_status status;
    do {
        job_rig_seal(rig, "meaa");
        status = status_of(engine);
    } while (strstr(status.gpu, "bulk work") || strstr(status.gpu, "being tested"));
    print_message("auto: %s, with jobs of %zu MiB\n", status.gpu, dfs_engine_job_len(engine) >> 20);
    job_rig_seal(rig, "meaa");
    job_rig_open(rig, true);
    assert_int_equal(warnings, 0);
    assert_true(status.gpu_active || strstr(status.gpu, "the CPU is faster"));
    job_rig_free(rig);
    dfs_engine_free(engine);
}

static void the_exam_runs_at_a_real_gpus_size(void **state)
{
    (void)state;
    struct dfs_device *device = dfs_emulator_new();
    device->trial_len = DFS_GPU_PIECE_LEN;
    struct dfs_engine *engine = new_engine_on(device, DFS_ENGINE_GPU);
    assert_true(status_of(engine).gpu_active);
    dfs_engine_free(engine);
}

static void a_limit_on_file_sizes_only_leaves_memory_unpinned(void **state)
{
    (void)state;
    struct dfs_device *device;
    struct dfs_engine *engine = new_emulated(&device, DFS_ENGINE_GPU);
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, before.rlim_max}), 0);
    struct job_rig *rig = job_rig_new(engine, 1, 8192, NULL);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &before), 0);
    job_rig_seal(rig, "meaa");
    assert_int_equal(status_of(engine).gpu_sealed, 8192);
    job_rig_free(rig);
    dfs_engine_free(engine);
}

static void an_idle_gpu_holds_nothing(void **state)
{
    (void)state;
    struct dfs_device *device;
    struct dfs_engine *engine = new_emulated(&device, DFS_ENGINE_GPU);
    for (size_t i = 0; i < DFS_COUNT(gpu_ciphers); i++) {
        check_batch(engine, gpu_ciphers[i], 20001, 4096, 0, i);
        assert_true(dfs_emulator_is_blank(device));
    }
    dfs_engine_free(engine);
}

int main(void)
{
    const struct CMUnitTest on_any_gpu[] = {
        cmocka_unit_test(kernels_give_the_known_answers),
        cmocka_unit_test(long_messages_match_the_cpu),
        cmocka_unit_test(batches_match_the_cpu_at_every_edge),
        cmocka_unit_test(many_of_the_smallest_chunks_match_the_cpu),
        cmocka_unit_test(tampering_is_caught_and_not_blamed_on_the_gpu),
        cmocka_unit_test(the_cpu_opens_what_maa_sealed),
        cmocka_unit_test(more_callers_than_streams_all_get_their_turn),
        cmocka_unit_test(jobs_of_many_files_and_sizes_complete_in_any_order),
        cmocka_unit_test(a_bad_batch_fails_alone_in_its_job),
        cmocka_unit_test(every_resident_work_runs),
        cmocka_unit_test(auto_examines_and_times_the_gpu), /* It ends the group's engine, so it comes last. */
    };
    const struct CMUnitTest on_the_emulator[] = {
        cmocka_unit_test(the_exam_runs_at_a_real_gpus_size),
        cmocka_unit_test(a_limit_on_file_sizes_only_leaves_memory_unpinned),
        cmocka_unit_test(an_idle_gpu_holds_nothing),
    };
    int failed = cmocka_run_group_tests_name("emulated GPU", on_any_gpu, use_emulator, free_engine);
    failed += cmocka_run_group_tests_name("the emulator alone", on_the_emulator, NULL, NULL);
    return failed + cmocka_run_group_tests_name("real GPU", on_any_gpu, use_cuda, free_engine);
}
