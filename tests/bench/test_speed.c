/* What `speed` runs, checks and reports. No test here depends on how fast anything is. */
#include <errno.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "crypto/seam.h"
#include "tests/emulator/emulator.h"
#include "tools/bench/targets.h"
#include "tools/bench/trial.h"

static void baselines_give_their_published_vectors(void **state)
{
    (void)state;
    for (enum dfs_baseline_id id = 0; id < DFS_BASELINE_COUNT; id++)
        assert_true(dfs_baseline_is_sound(id));
}

/* The vectors reach only a message's first block. */
static void each_block_of_a_message_is_its_own_counter_encrypted(void **state)
{
    (void)state;
    enum { LEN = 1500 };
    for (enum dfs_baseline_id id = DFS_BASELINE_AES; id < DFS_BASELINE_COUNT; id++) {
        struct dfs_baseline *baseline = dfs_baseline_new(id, &(struct dfs_key){{1, 2, 3}});
        uint8_t plain[LEN], whole[LEN], blocks[LEN];
        memset(plain, 'p', LEN);
        struct dfs_baseline_chunk chunk = {.out = whole, .in = plain, .len = LEN};
        assert_int_equal(dfs_baseline_run(baseline, &chunk), 0);
        for (size_t off = 0; off < LEN; off += DFS_BLOCK_LEN) {
            chunk.out = blocks + off;
            chunk.len = LEN - off < DFS_BLOCK_LEN ? LEN - off : DFS_BLOCK_LEN;
            dfs_baseline_counter(chunk.counter, baseline, off);
            assert_int_equal(dfs_baseline_run(baseline, &chunk), 0);
        }
        assert_memory_equal(whole, blocks, LEN);
        assert_memory_not_equal(whole, whole + DFS_BLOCK_LEN, DFS_BLOCK_LEN);
        dfs_baseline_free(baseline);
    }
}

static struct dfs_engine *new_engine(struct dfs_device *device)
{
    struct dfs_engine *engine;
    struct dfs_engine_options options = {device ? DFS_ENGINE_GPU : DFS_ENGINE_CPU, .threads = 1};
    assert_int_equal(dfs_engine_new_on(&engine, NULL, 0, &options, device), 0);
    return engine;
}

static size_t count_rows(const struct dfs_speed_results *results, enum dfs_speed_place place)
{
    size_t count = 0;
    for (size_t i = 0; i < results->count; i++) {
        const struct dfs_speed_row *row = &results->rows[i];
        assert_true(row->seal.rate > 0 && isfinite(row->seal.rate));
        assert_int_equal(row->open.rate > 0, row->place != DFS_RESIDENT);
        count += row->place == place;
    }
    return count;
}

static void every_subject_is_timed_at_ragged_sizes_and_on_shared_requests(void **state)
{
    (void)state;
    struct dfs_engine *engine = new_engine(NULL);
    struct dfs_speed_plan plan = {
        .sizes = {3, {1, 20001, DFS_SPEED_BATCH_LEN + 5}}, .rounds = 1, .slice_ns = 1};
    dfs_speed_plan_complete(&plan, &(struct dfs_speed_list){2, {1, 3}}, DFS_ENGINE_CPU, false);
    struct dfs_speed_results results;
    assert_int_equal(dfs_speed_measure(&results, &plan, engine, NULL), 0);
    size_t subjects = DFS_BASELINE_COUNT + DFS_PAPER_COUNT + DFS_SUITE_GCM_SIV_FK;
    assert_int_equal(count_rows(&results, DFS_ON_CPU), subjects * 3 * 2);
    for (size_t i = 0; i < results.count; i++) {
        const struct dfs_speed_row *row = &results.rows[i], *reference = row - i % (subjects * 2);
        assert_true(row->seal.vs_openssl == row->seal.rate / reference->seal.rate);
        assert_true(row->open.speedup == row->open.rate / (row - i % 2)->open.rate);
        assert_int_equal(row->shared, row->len > DFS_SPEED_BATCH_LEN);
    }
    free(results.rows);
    dfs_engine_free(engine);
}

static void print_json(FILE *out, const struct dfs_speed_results *results)
{
    assert_int_equal(dfs_speed_print_json(out, results), 0);
}

static void assert_prints(void (*print)(FILE *, const struct dfs_speed_results *),
                          const struct dfs_speed_results *results, const char *words)
{
    char *text;
    size_t len;
    FILE *out = open_memstream(&text, &len);
    print(out, results);
    fclose(out);
    assert_non_null(strstr(text, words));
    free(text);
}

static void measure_on_the_emulator(struct dfs_speed_results *results, struct dfs_speed_plan *plan)
{
    struct dfs_engine *engine = new_engine(dfs_emulator_new());
    plan->resident_sizes = (struct dfs_speed_list){1, {16 << 10}};
    plan->rounds = 1;
    plan->slice_ns = 1;
    dfs_speed_plan_complete(plan, &(struct dfs_speed_list){2, {1, 2}}, DFS_ENGINE_AUTO, true);
    assert_int_equal(dfs_speed_measure(results, plan, engine, NULL), 0);
    dfs_engine_free(engine);
}

static void runs_with_a_gpu_answer_every_target(void **state)
{
    (void)state;
    struct dfs_speed_plan papers = {
        dfs_subjects_named("alone") | dfs_subjects_named("meaa+gcm") | dfs_subjects_named("maa+gcm"),
        .sizes = {2, {16 << 10, DFS_SPEED_BATCH_LEN}},
        .chunk_size = 16 << 10,
    };
    struct dfs_speed_plan mounts = {
        dfs_subjects_named("maa+gcm") | dfs_subjects_named("aes-256-gcm") | dfs_subjects_named("fastest-gcm"),
        .sizes = {1, {128 << 10}},
    };
    struct dfs_speed_results results, of_mounts;
    measure_on_the_emulator(&results, &papers);
    measure_on_the_emulator(&of_mounts, &mounts);
    assert_int_equal(count_rows(&results, DFS_HOST_TO_HOST), 4 * 2 * 2); /* MAA has no kernel. */
    assert_int_equal(count_rows(&results, DFS_RESIDENT), 2 + 4);
    of_mounts.vaes_beside_old_openssl = true;
    struct dfs_speed_target target, other;
    for (size_t i = 0;
         dfs_speed_target_at(&target, &results, i) && dfs_speed_target_at(&other, &of_mounts, i); i++)
        assert_true(target.seal > 0 || other.seal > 0);
    assert_prints(dfs_speed_print, &results, "\nGPU, resident, 16 KiB");
    assert_prints(dfs_speed_print, &results, "\nGPU, host to host, 1 MiB");
    assert_prints(print_json, &results, "\"place\": \"resident\", \"kind\": \"ceiling\"");
    free(results.rows);
    free(of_mounts.rows);
}

/* The check seals and opens the request, has the CPU open it too, and changes its last byte. */
static void a_request_of_more_jobs_than_fly_at_once_passes_its_check(void **state)
{
    (void)state;
    struct dfs_engine *engine = new_engine(NULL);
    const size_t len = 5 * dfs_engine_job_len(engine) + 4097;
    struct dfs_trial_request request;
    assert_int_equal(dfs_trial_request_init(&request, engine, len, DFS_MIN_CHUNK_SIZE), 0);
    /* Jobs are the same on any engine, and the CPU's are the shortest. */
    struct dfs_trial trial = {{DFS_SUBJECT_SUITE, .id = DFS_SUITE_MEAA_GCM}, engine, 1, .requests = &request};
    assert_int_equal(dfs_trial_begin(&trial), 0);
    assert_int_equal(dfs_trial_check(&trial), 0);
    struct dfs_engine_status status;
    dfs_engine_status(&status, engine);
    assert_int_equal(status.cpu_sealed, len);
    dfs_trial_end(&trial);
    dfs_trial_request_free(&request, engine);
    dfs_engine_free(engine);
}

static void a_gpu_adds_a_size_of_several_jobs_that_is_not_the_resident_one(void **state)
{
    (void)state;
    struct dfs_speed_plan plan = {0};
    dfs_speed_plan_complete(&plan, &(struct dfs_speed_list){0}, DFS_ENGINE_AUTO, true);
    assert_int_equal(plan.sizes.values[plan.sizes.count - 1], DFS_SPEED_JOBS_LEN);
    assert_int_equal(plan.resident_sizes.count, 1);
    assert_true(plan.resident_sizes.values[0] > DFS_SPEED_JOBS_LEN);
}

static void a_faulty_gpu_gets_no_figures(void **state)
{
    (void)state;
    static const char *const names[] = {"meaa+gcm", "plbc"};
    for (size_t i = 0; i < 4; i++) {
        struct dfs_device *device = dfs_emulator_new();
        struct dfs_engine *engine = new_engine(device);
        bool silent = i % 2;
        dfs_emulator_fail_after(device, silent ? DFS_FAULT_SILENT : DFS_FAULT_ERROR, 0);
        struct dfs_speed_plan plan = {
            dfs_subjects_named(names[i / 2]), {1, {4096}}, .gpu_threads = {1, {1}}, .rounds = 1};
        struct dfs_speed_results results;
        struct dfs_error error;
        assert_int_not_equal(dfs_speed_measure(&results, &plan, engine, &error), 0);
        /* The engine itself checks a suite's bytes, but not those of a paper's cipher alone. */
        assert_non_null(strstr(error.text, silent && i / 2 ? "its result is wrong" : "the GPU failed"));
        free(results.rows);
        dfs_engine_free(engine);
    }
}

static void a_size_beyond_memory_is_refused_before_any_run(void **state)
{
    (void)state;
    struct dfs_engine *engine = new_engine(NULL);
    struct dfs_speed_plan plan = {dfs_subjects_named("maa"), {2, {4096, UINT64_C(1) << 50}}, .rounds = 1};
    struct dfs_speed_results results;
    struct dfs_error error;
    assert_int_equal(dfs_speed_measure(&results, &plan, engine, &error), -ENOMEM);
    assert_non_null(strstr(error.text, "choose --sizes up to"));
    assert_int_equal(results.count, 0);
    dfs_engine_free(engine);
}

static struct dfs_speed_target find_target(const struct dfs_speed_results *results, const char *text)
{
    struct dfs_speed_target target;
    size_t index = 0;
    do
        assert_true(dfs_speed_target_at(&target, results, index++));
    while (!strstr(target.text, text));
    return target;
}

static void a_target_takes_the_right_row_and_needs_both_directions(void **state)
{
    (void)state;
    struct dfs_speed_row rows[] = {
        {DFS_ON_CPU, .name = "maa", .len = 16 << 10, .threads = 1, .seal.vs_openssl = 1.5,
         .open.vs_openssl = 0.9},
        {DFS_ON_CPU, .name = "maa", .len = 16 << 10, .threads = 2, .seal.vs_openssl = 3,
         .open.vs_openssl = 3},
        {DFS_ON_CPU, .name = "plbc", .len = 16 << 10, .threads = 2, .seal.rate = 9, .open.rate = 9},
        {DFS_ON_CPU, .name = "plbc", .len = 48 << 20, .threads = 1, .seal.rate = 2, .open.rate = 2},
        {DFS_ON_CPU, .name = "plbc", .len = 48 << 20, .threads = 2, .seal.rate = 3, .open.rate = 4},
        {DFS_HOST_TO_HOST, .name = "meaa+gcm", .len = 1 << 20, .threads = 4, .seal.rate = 30,
         .open.rate = 26},
        {DFS_HOST_TO_HOST, .name = "meaa+gcm", .len = 1 << 20, .threads = 8, .seal.rate = 20,
         .open.rate = 28},
        {DFS_RESIDENT, .name = "meaa", .len = 3 << 20, .seal.vs_ceiling = 0.99, .open.vs_ceiling = NAN},
        {DFS_RESIDENT, .name = "meaa", .len = 192 << 20, .seal.vs_ceiling = 0.95, .open.vs_ceiling = NAN},
    };
    struct dfs_speed_results results = {
        .chunk_size = 16 << 10, .rows = rows, .count = sizeof rows / sizeof *rows};
    struct dfs_speed_target target = find_target(&results, "MAA alone");
    assert_true(target.seal == 1.5 && !target.met);
    target = find_target(&results, "PLBC, GB/s (paper");
    assert_true(target.seal == 3 && target.open == 4 && target.goal == 3.2 && !target.met);
    target = find_target(&results, "1 MiB: default suite, GB/s");
    assert_true(target.seal == 30 && target.open == 28 && target.met);
    target = find_target(&results, "MEAA / copy");
    assert_true(target.seal == 0.95 && target.met);
    target = find_target(&results, "ORSCA / copy");
    assert_true(isnan(target.seal) && !target.met);
    results.chunk_size = 4 << 10;
    assert_true(isnan(find_target(&results, "MAA alone").seal));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(baselines_give_their_published_vectors),
        cmocka_unit_test(each_block_of_a_message_is_its_own_counter_encrypted),
        cmocka_unit_test(every_subject_is_timed_at_ragged_sizes_and_on_shared_requests),
        cmocka_unit_test(runs_with_a_gpu_answer_every_target),
        cmocka_unit_test(a_request_of_more_jobs_than_fly_at_once_passes_its_check),
        cmocka_unit_test(a_gpu_adds_a_size_of_several_jobs_that_is_not_the_resident_one),
        cmocka_unit_test(a_faulty_gpu_gets_no_figures),
        cmocka_unit_test(a_size_beyond_memory_is_refused_before_any_run),
        cmocka_unit_test(a_target_takes_the_right_row_and_needs_both_directions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
