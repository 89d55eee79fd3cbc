/* The GPU engine. The first tests run on the emulator, and again on a real GPU where there is one. */
#include "tests/crypto/rig.h"

#include "crypto/batch.h"
#include "crypto/gpu.h"
#include "crypto/resident.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

static const char *const gpu_ciphers[] = {"meaa", "aes-256-gcm", "meaa-bare", "orsca", "plbc"};
static atomic_uint warnings;

static void count_warning(const char *line)
{
    warnings += strstr(line, "GPU") != NULL;
}

static struct dfs_engine_status status_of(struct dfs_engine *engine)
{
    struct dfs_engine_status status;
    dfs_engine_status(&status, engine);
    return status;
}

static struct dfs_engine *new_emulated(struct dfs_device **device, enum dfs_engine_mode mode)
{
    struct dfs_engine *engine;
    struct dfs_engine_options options = {mode, 1, count_warning};
    *device = dfs_emulator_new();
    assert_int_equal(dfs_engine_new_on(&engine, NULL, 0, &options, *device), 0);
    warnings = 0;
    return engine;
}

static int use_emulator(void **state)
{
    struct dfs_device *device;
    *state = new_emulated(&device, DFS_ENGINE_GPU);
    return 0;
}

/* Only the lack of a GPU skips. One that is there and fails its known-answer test fails the group. */
static int use_cuda(void **state)
{
    struct dfs_device *device;
    const char *absence = dfs_cuda_open(&device);
    if (absence) {
        print_message("No GPU: %s\n", absence);
        return 0;
    }
    char why[256];
    struct dfs_engine *engine = NULL;
    int err = dfs_engine_new_on(&engine, why, sizeof why,
                                &(struct dfs_engine_options){.mode = DFS_ENGINE_GPU}, device);
    if (err)
        print_error("%s\n", why);
    *state = engine;
    return err;
}

static int free_engine(void **state)
{
    dfs_engine_free(*state);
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

static void auto_gives_the_gpu_only_large_batches(void **state)
{
    (void)state;
    struct dfs_device *device;
    struct dfs_engine *engine = new_emulated(&device, DFS_ENGINE_AUTO);
    size_t least = dfs_suite_by_id(DFS_SUITE_MEAA_GCM)->gpu_min_len;
    for (size_t len = least - 1; len <= least; len++) {
        struct rig rig;
        rig_begin(&rig, engine, len, 16384, 0, true);
        rig_seal(&rig, "meaa");
        assert_int_equal(rig.batch.suite, len == least ? DFS_SUITE_MEAA_GCM : DFS_SUITE_MAA_GCM);
        rig_end(&rig);
    }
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

static void a_gpu_with_wrong_answers_is_never_used(void **state)
{
    (void)state;
    for (enum dfs_engine_mode mode = DFS_ENGINE_AUTO; mode <= DFS_ENGINE_GPU; mode++) {
        struct dfs_device *device = dfs_emulator_new();
        dfs_emulator_fail_after(device, DFS_FAULT_SILENT, 0);
        struct dfs_engine *engine = NULL;
        char why[256] = "";
        int err =
            dfs_engine_new_on(&engine, why, sizeof why, &(struct dfs_engine_options){.mode = mode}, device);
        assert_int_equal(err, mode == DFS_ENGINE_GPU ? -ENODEV : 0);
        struct dfs_engine_status status = {.gpu_active = false};
        if (engine)
            status = status_of(engine);
        assert_false(status.gpu_active);
        assert_non_null(strstr(engine ? status.gpu : why, "known-answer"));
        dfs_engine_free(engine);
    }
}

/* Runs a batch of two pieces with a fault after `calls` calls. Returns whether the fault was met. */
static bool survive_fault(enum dfs_emulator_fault fault, unsigned calls, bool open, bool in_place)
{
    enum { CHUNK_SIZE = 4096, LEN = 2 * CHUNK_SIZE + 9 };
    struct dfs_device *device;
    struct dfs_engine *engine = new_emulated(&device, DFS_ENGINE_GPU);
    struct rig rig;
    rig_begin(&rig, engine, LEN, CHUNK_SIZE, (UINT64_C(1) << 35) / CHUNK_SIZE - 1, true);
    if (open)
        rig_seal(&rig, "meaa");
    dfs_emulator_fail_after(device, fault, calls);
    if (open)
        assert_int_equal(rig_open(&rig, engine, in_place), 0);
    else
        rig_seal(&rig, "meaa");

    bool met = !status_of(engine).gpu_active;
    assert_int_equal(rig.batch.suite, met && !open ? DFS_SUITE_MAA_GCM : DFS_SUITE_MEAA_GCM);
    rig_compare_with_cpu(&rig);
    if (met) {
        rig_seal(&rig, "meaa");
        assert_int_equal(rig_open(&rig, engine, in_place), 0);
    }
    assert_int_equal(warnings, met);
    rig_end(&rig);
    dfs_engine_free(engine);
    return met;
}

static void a_failure_at_any_call_fails_no_request(void **state)
{
    (void)state;
    for (unsigned way = 0; way < 3; way++) {
        unsigned calls = 0;
        while (survive_fault(DFS_FAULT_ERROR, calls, way > 0, way > 1))
            calls++;
        assert_true(calls > 10);
    }
}

static void the_cpu_overrules_a_false_rejection(void **state)
{
    (void)state;
    assert_true(survive_fault(DFS_FAULT_SILENT, 0, true, false));
    assert_true(survive_fault(DFS_FAULT_SILENT, 8, true, true));
}

static struct dfs_device_ops spying_ops;
static uint64_t spied_nonce;

static const char *refuse_launch(struct dfs_device *device, unsigned stream, enum dfs_gpu_kernel kernel,
                                 unsigned blocks, const struct dfs_gpu_job *job)
{
    (void)device, (void)stream, (void)kernel, (void)blocks;
    spied_nonce = job->nonce_low;
    return "refused";
}

static void a_redo_has_a_new_nonce_and_leaves_the_gpu_blank(void **state)
{
    (void)state;
    struct dfs_device *device;
    struct dfs_engine *engine = new_emulated(&device, DFS_ENGINE_GPU);
    spying_ops = *device->ops;
    spying_ops.launch = refuse_launch;
    device->ops = &spying_ops;
    struct rig rig;
    rig_begin(&rig, engine, 5000, 4096, 0, false);
    rig_seal(&rig, "aes-256-gcm");
    assert_true(spied_nonce != 0 && spied_nonce != dfs_load64(rig.batch.nonce.bytes));
    assert_true(dfs_emulator_is_blank(device));
    assert_string_equal(status_of(engine).gpu, "the GPU failed: refused");
    rig_end(&rig);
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
        cmocka_unit_test(every_resident_work_runs),
    };
    const struct CMUnitTest on_the_emulator[] = {
        cmocka_unit_test(auto_gives_the_gpu_only_large_batches),
        cmocka_unit_test(an_idle_gpu_holds_nothing),
        cmocka_unit_test(a_gpu_with_wrong_answers_is_never_used),
        cmocka_unit_test(a_failure_at_any_call_fails_no_request),
        cmocka_unit_test(the_cpu_overrules_a_false_rejection),
        cmocka_unit_test(a_redo_has_a_new_nonce_and_leaves_the_gpu_blank),
    };
    int failed = cmocka_run_group_tests_name("emulated GPU", on_any_gpu, use_emulator, free_engine);
    failed += cmocka_run_group_tests_name("faults", on_the_emulator, NULL, NULL);
    return failed + cmocka_run_group_tests_name("real GPU", on_any_gpu, use_cuda, free_engine);
}
